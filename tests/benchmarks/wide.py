"""Every bundled graph and node, through each interface, at several sizes, on one thread.

python -m tests.benchmarks.wide [graphs] [nodes] [filters] [silence] [files] [NODE,NODE]

Times are microseconds per sample, from one run after one that compiles. The command's is seconds in all.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np

import flowbss
from flowbss.api.graphs import registry
from flowbss.io import create_recording, open_recording
from flowbss.sweep.workers import SINGLE_THREAD_ENVIRONMENT
from tests.benchmarks.cases import FILTERS, RATE, build_node_graph, generate_mixture

SAMPLE_COUNT = 40_000
PUSH_SAMPLE_COUNTS = {1: 2000, 64: SAMPLE_COUNT // 2, 4096: SAMPLE_COUNT // 2}
"""For each size of push, how many samples are timed."""
INTERFACES = "`run`", "Complex", "Ten times as long", "`push` 1", "64", "4,096", "Command, s"
FORMATS = "wav", "flac", "ogg", "npy", "npz", "csv", "edf", "sigmf", "cf32", "mat"


def time_call(function, *arguments, **options):
    start_time = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start_time


def time_run(graph, x, samples=SAMPLE_COUNT):
    """Without x the graph has its own sources."""
    options = {"sample_rate": RATE, "save": [], "samples": None if x is not None else samples}
    return time_call(flowbss.run, graph, x, **options) / (samples if x is None else len(x)) * 1e6


def time_pushes(graph, x, size):
    """Timed after the start-up transient."""
    stream, timed = (
        flowbss.Stream(graph, x.shape[1], sample_rate=RATE),
        x[SAMPLE_COUNT // 2 :][: PUSH_SAMPLE_COUNTS[size]],
    )
    stream.push(x[: SAMPLE_COUNT // 2])
    chunks = [timed[start : start + size] for start in range(0, len(timed), size)]
    return time_call(lambda: [stream.push(chunk) for chunk in chunks]) / len(timed) * 1e6


def time_command(graph, x):
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "graph.yaml").write_text(flowbss.load(graph).to_yaml())
        arguments = [
            "run",
            Path(directory, "graph.yaml"),
            "--sample-rate",
            str(RATE),
            "--samples",
            str(SAMPLE_COUNT),
        ]
        if x is not None:
            np.save(Path(directory, "x.npy"), x)
            arguments += ["-i", Path(directory, "x.npy")]
        arguments += ["-o", Path(directory, "y.npy")] if "output" in flowbss.load(graph).nodes else []
        return time_call(
            subprocess.run, [sys.executable, "-m", "flowbss", *arguments], capture_output=True, check=True
        )


def format_cell(measure, *arguments, warm_up=True):
    """Empty where the graph raises InputError: it exceeds a limit, or fits in a stream."""
    try:
        return f"{[measure(*arguments) for _ in range(1 + warm_up)][-1]:.3g}"
    except flowbss.InputError:
        return ""


def time_interfaces(graph, channels, echo_gain=0.3):
    if "input" not in flowbss.load(graph).nodes:
        baseline, long = (
            format_cell(time_run, graph, None),
            format_cell(time_run, graph, None, 10 * SAMPLE_COUNT, warm_up=False),
        )
        return baseline, "", long, "", "", "", format_cell(time_command, graph, None, warm_up=False)
    x = generate_mixture(10 * SAMPLE_COUNT, channels, echo_gain=echo_gain)
    if not (baseline := format_cell(time_run, graph, x[:SAMPLE_COUNT])):
        return ["exceeds a limit"]
    others = (
        format_cell(time_run, graph, generate_mixture(SAMPLE_COUNT, channels, True, echo_gain)),
        format_cell(time_run, graph, x, warm_up=False),
    )
    pushes = [format_cell(time_pushes, graph, x, size, warm_up=False) for size in PUSH_SAMPLE_COUNTS]
    return baseline, *others, *pushes, format_cell(time_command, graph, x[:SAMPLE_COUNT], warm_up=False)


def print_row(*cells, is_header=False):
    print(
        "|", " | ".join(map(str, cells)), "|" + ("\n" + "| --- " * len(cells) + "|") * is_header, flush=True
    )


def benchmark_graphs():
    print_row("Graph", "Channels", *INTERFACES, is_header=True)
    for name in registry.graphs:
        graph = flowbss.load(name)
        if "sweep" not in graph.document:
            for channels in (2, 8, 64) if "input" in graph.nodes else [""]:
                echo_gain = 0.3 * (name not in ("unmix", "unmix-live", "clean"))
                print_row(f"`{name}`", channels, *time_interfaces(name, channels, echo_gain))


def benchmark_nodes(node_types=None):
    print_row("Node", "Channels", *INTERFACES, is_header=True)
    node_types = node_types or sorted(registry.built_in.keys() - {"FileSource", "FileSink"})
    for node_type, channels in product(node_types, (2, 8, 64)):
        print_row(
            f"`{node_type}`", channels, *time_interfaces(build_node_graph(node_type, channels), channels)
        )


def benchmark_filters():
    """In brackets, the multiply-adds of the node's equations for each nanosecond. A complex one is four."""
    sizes = [(2, 8), (2, 128), (2, 1024), (8, 8), (8, 128), (8, 1024), (64, 8), (64, 128)]
    print_row("Channels x order", *(f"{channels} x {order:,}" for channels, order in sizes), is_header=True)
    for (title, (build_graph, count_operations)), is_complex in product(FILTERS.items(), (False, True)):
        cells = []
        for channels, order in sizes:
            operation_count, graph = (
                count_operations(channels, order) * 4**is_complex,
                build_graph(channels, order),
            )
            samples = int(np.clip(4e9 / operation_count, 100, 400_000))
            cell_text = format_cell(
                time_run, graph, generate_mixture(max(samples, channels), channels, is_complex)
            )
            cells.append(cell_text and f"{cell_text} ({operation_count / float(cell_text) / 1000:.1f})")
        print_row(title + ", complex" * is_complex, *cells)


def benchmark_silence():
    print_row("Node or graph", "Signal", "Then ten times as much silence", is_header=True)
    x = generate_mixture(11 * SAMPLE_COUNT, 2).astype(np.float32)
    with_silence = x * (np.arange(len(x)) < SAMPLE_COUNT)[:, None]
    decaying = ("Filter", "StateSpaceChannel", "FIRDecorrelator", "KalmanEstimator", "Conditioner")
    live = {name: name for name in ("unmix-live", "deconvolve-live", "equalize", "speech-live")}
    for name, graph in ({node_type: build_node_graph(node_type, 2) for node_type in decaying} | live).items():
        print_row(
            f"`{name}`",
            format_cell(time_run, graph, x),
            format_cell(time_run, graph, with_silence, warm_up=False),
        )


def benchmark_files():
    """Nanoseconds per value, for 8 channels or, in raw IQ, one."""

    def write_recording(path, x):
        with create_recording(path, flowbss.Signal(x.shape[1], x.dtype, RATE)) as writer:
            writer.write(x)

    def read_recording(path):
        with open_recording(path, sample_rate=RATE) as reader:
            reader.read(0, reader.signal.length)

    print_row("ns per value", *FORMATS, is_header=True)
    x, times = 0.2 * generate_mixture(10 * SAMPLE_COUNT, 8), []
    with tempfile.TemporaryDirectory() as directory:
        for path in (Path(directory, f"x.{suffix}") for suffix in FORMATS):
            samples = x.reshape(-1, 2).view(complex) if path.suffix == ".cf32" else x
            write_recording(path, samples[:RATE])  # Imports are not timed.
            times.append((time_call(write_recording, path, samples), time_call(read_recording, path)))
    for title, figures in zip(("Write", "Read"), np.transpose(times) / x.size * 1e9, strict=True):
        print_row(title, *(f"{figure:.0f}" for figure in figures))


if __name__ == "__main__":
    if (
        not SINGLE_THREAD_ENVIRONMENT.items() <= os.environ.items()
    ):  # Libraries read these as they load, so start again.
        os.execve(sys.executable, sys.orig_argv, os.environ | SINGLE_THREAD_ENVIRONMENT)
    warnings.simplefilter("ignore")  # Speech graphs warn that these signals aren't speech.
    functions = benchmark_graphs, benchmark_nodes, benchmark_filters, benchmark_silence, benchmark_files
    sections = {function.__name__.removeprefix("benchmark_"): function for function in functions}
    for name in sys.argv[1:] or sections:
        print()
        sections[name]() if name in sections else benchmark_nodes(name.split(","))
