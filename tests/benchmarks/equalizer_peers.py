"""The constant-modulus rule, 21 taps in complex64, against GNU Radio (1 x 1) and OptiCommPy (2 x 2).

    python -m tests.benchmarks.equalizer_peers [--gnuradio PYTHON] [--opticommpy PYTHON]

Each peer runs in the interpreter that has it, on the same samples with the same step, on one thread.
Times are the best of several runs, after one that warms up.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SAMPLE_COUNT, TAP_COUNT, STEP_SIZE, RUN_COUNT = 1_000_000, 21, 1e-3, 5
TOLERANCE_DB = 0.5


def measure_best_time(run):
    """Seconds and output. `run` returns them both."""
    run()
    return min((run() for _ in range(RUN_COUNT)), key=lambda result: result[0])


def time_call(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def run_gnuradio(x):
    from gnuradio import blocks, digital, gr

    def run_flowgraph():
        rule = digital.adaptive_algorithm_cma(digital.constellation_qpsk().base(), STEP_SIZE, 1)
        equalizer = digital.linear_equalizer(TAP_COUNT, 1, rule)
        equalizer.set_taps(np.eye(TAP_COUNT)[TAP_COUNT // 2].astype(complex).tolist())
        top, source, sink = gr.top_block(), blocks.vector_source_c(x[:, 0]), blocks.vector_sink_c(1, len(x))
        top.connect(source, equalizer, sink)
        return time_call(top.run)[0], np.array(sink.data())[:, None]

    return measure_best_time(run_flowgraph)


def run_opticommpy(x, fft_size):
    from optic.dsp.equalization import mimoAdaptEqualizer
    from optic.utils import parameters

    settings = parameters()
    vars(settings).update(
        nTaps=TAP_COUNT, SpS=1, alg=["cma"], mu=[STEP_SIZE], M=4, domain="freq", prgsBar=False
    )
    settings.Nfft = fft_size
    seconds, y = measure_best_time(lambda: time_call(mimoAdaptEqualizer, x, settings))
    return seconds, np.roll(y, TAP_COUNT // 2, axis=0)  # It removes the delay of the middle tap.


PEERS = {
    "GNU Radio": run_gnuradio,
    "OptiCommPy": lambda x: run_opticommpy(x, 128),  # Its default.
    "OptiCommPy, Nfft 512": lambda x: run_opticommpy(x, 512),
}


def run_flowbss(x):
    import flowbss

    node = {
        "type": "Equalizer",
        "rule": "cma",
        "order": TAP_COUNT - 1,
        "constellation": "qpsk",
        "learning_rate": STEP_SIZE,
    }
    graph = {"nodes": {"equalizer": node}, "edges": ["input -> equalizer -> output"]}
    return measure_best_time(lambda: time_call(lambda: flowbss.run(graph, x).output))


def run_in_interpreter(python, peer, x):
    """A peer's seconds and output, or None if that interpreter doesn't have it."""
    module = "gnuradio.digital" if peer == "GNU Radio" else "optic"
    if (
        not Path(python).exists()
        or subprocess.run([python, "-c", f"import {module}"], capture_output=True).returncode
    ):
        return None
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
    with tempfile.TemporaryDirectory() as directory:
        np.save(Path(directory, "x.npy"), x)
        subprocess.run(
            [python, "-P", __file__, "--serve", peer, directory], check=True, env=os.environ | threads
        )
        with np.load(Path(directory, "y.npz")) as saved:
            return float(saved["seconds"]), saved["y"]


def compare_peers(gnuradio_python="/usr/bin/python3", opticommpy_python=sys.executable):
    from tests.graphs.links import draw_complex_gaussian, measure_error_db, transmit_symbols

    for peer, channel_count, python in zip(
        PEERS, (1, 2, 2), (gnuradio_python, *[opticommpy_python] * 2), strict=True
    ):
        rng = np.random.default_rng(channel_count)
        taps = 0.15 * draw_complex_gaussian(rng, 5, channel_count, channel_count)
        taps[2] += np.eye(channel_count)
        symbols, x = transmit_symbols(rng, "qpsk", taps, SAMPLE_COUNT)
        x = (x / x.std()).astype(np.complex64)
        runs = {"flowbss": run_flowbss(x)}
        if peer_result := run_in_interpreter(python, peer, x):
            runs[peer] = peer_result
        errors = {}
        for name, (seconds, y) in runs.items():
            starts = range(len(x) - 30_000, len(x) - 10_000, 2000)  # The rule lets the phase drift.
            errors[name] = np.mean([measure_error_db(symbols, y, k, k + 2000) for k in starts])
            label = f"{channel_count} x {channel_count} {name}"
            print(f"{label}: {seconds / SAMPLE_COUNT * 1e9:.1f} ns a sample, {errors[name]:.1f} dB")
        if not peer_result:
            print(f"  {peer} is not installed for {python}")
        elif errors["flowbss"] > errors[peer] + TOLERANCE_DB:
            raise SystemExit(f"flowbss is less accurate than {peer}, so the times don't compare.")
        else:
            print(f"  flowbss is {peer_result[0] / runs['flowbss'][0]:.1f} times as fast")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gnuradio", default="/usr/bin/python3", metavar="PYTHON")
    parser.add_argument("--opticommpy", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        name, directory = options.serve
        seconds, y = PEERS[name](np.load(Path(directory, "x.npy")))
        np.savez(Path(directory, "y.npz"), seconds=seconds, y=y)
    else:
        compare_peers(options.gnuradio, options.opticommpy)
