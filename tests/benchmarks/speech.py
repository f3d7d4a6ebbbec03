"""The figures of docs/speech.md: `python -m tests.benchmarks.speech PART...`.

The parts are `rooms`, `new`, `variants`, `noise`, `count`, `array`, `hour`, `live-hour` and `speed`.
They need pyroomacoustics.
"""

import hashlib
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.metadata import version
from itertools import product
from pathlib import Path

import numba
import numpy as np
import soundfile
from scipy.signal import resample_poly

import flowbss
from flowbss.compiler.cache import get_cache_directory
from tests.benchmarks import rooms
from tests.benchmarks.rooms import RATE, Scene, compute_improvement
from tests.conftest import DATA

HELD_OUT_SEEDS = range(1000, 1030)
"""No parameter was tuned on these. Seeds below 100 are for tuning."""
LAST_5_SECONDS = slice(-5 * RATE, None)
COLUMNS = "iva", "dereverb", "speech", "live", "ILRMA"


def run_graph(graph, mixture, rate=RATE, **params):
    return flowbss.run(graph, mixture, sample_rate=rate, overrides=params, save=[]).output


def score_scene(scene):
    result = flowbss.run("speech", scene.mixture, sample_rate=RATE, save=["iva", "dereverb"])
    stages = [compute_improvement(y, scene) for y in (*result.signals.values(), result.output)]
    return [
        *stages,
        compute_improvement(run_graph("speech-live", scene.mixture), scene, LAST_5_SECONDS),
        compute_ilrma_score(scene),
    ]


def compute_ilrma_score(scene):
    """Cached for each scene. If ILRMA fails on a singular matrix, it is retried with the next seed."""
    digest = hashlib.sha256(scene.mixture.tobytes()).hexdigest()[:16]
    path = get_cache_directory() / f"ilrma-{version('pyroomacoustics')}-{digest}.txt"
    for seed in range(10):
        if path.exists():
            break
        try:
            path.write_text(str(compute_improvement(rooms.run_ilrma(scene.mixture, seed), scene)))
        except np.linalg.LinAlgError:
            continue
    return float(path.read_text())


def print_table(columns, rows):
    print(f"{'SI-SDR improvement, dB':24}", *(f"{column:>9}" for column in columns))
    values = np.array(list(rows.values()))
    for name, row in {**rows, "mean": values.mean(0), "worst": values.min(0)}.items():
        print(f"{name:24}", *(f"{value:9.1f}" for value in row))


def benchmark_recorded_scenes():
    print_table(COLUMNS, {scene.name: score_scene(scene) for scene in rooms.load_recorded_scenes()})


def benchmark_held_out_scenes():
    print_table(
        COLUMNS, {scene.name: score_scene(scene) for scene in map(rooms.generate_scene, HELD_OUT_SEEDS)}
    )


def score_prefix(seconds, scene):
    prefix = Scene(scene.name, scene.mixture[: seconds * RATE], scene.talkers[: seconds * RATE])
    return compute_improvement(run_graph("speech", prefix.mixture), prefix)


def benchmark_noise():
    scenes = [rooms.generate_scene(seed) for seed in HELD_OUT_SEEDS]
    print("Noise, talkers: mean (worst) of speech, speech-live, and speech on the first 2 s")
    for snr_db, talkers in product((30, 20, 10, 5), (2, 3)):
        noisy_scenes = [
            (rooms.add_noise(s, snr_db), rooms.add_noise(s, snr_db, n).mixture)
            for n, s in enumerate(scenes)
            if s.talkers.shape[1] == talkers
        ]
        rows = [
            [
                score_prefix(10, s),
                compute_improvement(run_graph("speech-live", live_mixture), s, LAST_5_SECONDS),
                score_prefix(2, s),
            ]
            for s, live_mixture in noisy_scenes
        ]
        cells = (f"{column.mean():.1f} ({column.min():.1f})" for column in np.transpose(rows))
        print(f"| {snr_db} dB | {talkers} |", " | ".join(cells), "|")


def benchmark_counting():
    print("Talkers, microphones: the counts, then the mean gain with sources=auto and with the true count")
    for talkers, microphones in (1, 2), (1, 8), (2, 2), (2, 4), (2, 8), (3, 3), (3, 6), (4, 4), (4, 8):
        counts, gains = [], []
        for seed in HELD_OUT_SEEDS[:4]:
            rng = np.random.default_rng([seed, talkers, microphones])
            responses = rooms.simulate_responses(rng, talkers, microphones)
            scene = rooms.render_scene("", rng, rooms.load_voices(rng, talkers), responses)
            y = run_graph("speech", scene.mixture)
            counts.append(y.shape[1])
            expected = y if y.shape[1] == talkers else run_graph("speech", scene.mixture, sources=talkers)
            gains.append([compute_improvement(output, scene) for output in (y, expected)])
        print(talkers, microphones, counts, np.mean(gains, axis=0).round(1))


def benchmark_array():
    scene = rooms.add_rotated_copy(soundfile.read(DATA / "arrays" / "mc_wsj_8_microphones.flac")[0])
    rows = {
        f"{x.shape[1]} microphones": [
            compute_improvement(run_graph("speech", x, sources=sources), scene) for sources in ("auto", "all")
        ]
        for x in (scene.mixture, scene.mixture[:, ::2])
    }
    print_table(["auto", "all"], rows)


def benchmark_variants():
    def score_at_48_khz(scene):
        x = resample_poly(scene.mixture, 3, 1)
        x += 1e-3 * x.std() * np.random.default_rng(0).standard_normal(x.shape)
        return compute_improvement(resample_poly(run_graph("speech", x, 3 * RATE), 1, 3), scene)

    rows = {
        s.name: [score_prefix(10, s), score_at_48_khz(s), score_prefix(5, s), score_prefix(2, s)]
        for s in rooms.load_recorded_scenes()
    }
    print_table(["16 kHz", "48 kHz", "first 5 s", "first 2 s"], rows)
    rows = {}
    for scene in (rooms.generate_scene(seed, extra_microphones=2) for seed in HELD_OUT_SEEDS[:9]):
        x, count = scene.mixture, scene.talkers.shape[1]
        outputs = (
            run_graph("speech", x, sources=count),
            run_graph("speech", x, sources="all"),
            run_graph("speech", x[:, :count]),
        )
        live = compute_improvement(run_graph("speech-live", x, sources=count), scene, LAST_5_SECONDS)
        rows[scene.name] = [*(compute_improvement(y, scene) for y in outputs), live]
    print_table(["sources=N", "all", "no extras", "live"], rows)


def generate_meeting(minutes):
    """Segments of 10 s with two talkers in the office. Their activity changes about once a minute."""
    rng = np.random.default_rng(HELD_OUT_SEEDS[0])
    responses, pair = rooms.load_measured_responses(rng), rooms.load_voices(rng, 2)
    is_active = np.array([1, 0])
    for index in range(6 * minutes):
        dry = [
            active * np.roll(v, rng.integers(len(v))) / 50 for active, v in zip(is_active, pair, strict=True)
        ]
        scene = rooms.render_scene(str(index), rng, dry, responses)
        yield is_active, scene._replace(mixture=scene.mixture + 1e-4 * rng.standard_normal((10 * RATE, 2)))
        if rng.random() < 0.15:
            is_active = rng.random(2) < 0.65


def benchmark_meeting(graph):
    script = "import sys, flowbss; flowbss.run(sys.argv[1], sys.argv[2], output=sys.argv[3], save=[])\n"
    script += "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    for minutes in (6, 60):
        with tempfile.TemporaryDirectory() as directory:
            mixture, voices = Path(directory) / "meeting.wav", Path(directory) / "voices.wav"
            with soundfile.SoundFile(mixture, "w", RATE, 2) as file:
                for _, scene in generate_meeting(minutes):
                    file.write(scene.mixture)
            peak = int(subprocess.check_output([sys.executable, "-c", script, graph, mixture, voices]))
            channels, gains = [[], []], []
            for (is_active, scene), y in zip(
                generate_meeting(minutes), soundfile.blocks(voices, 10 * RATE), strict=True
            ):
                for talker in np.flatnonzero(is_active):
                    channels[talker].append((scene.talkers[:, talker] @ y).argmax())
                if is_active.all():
                    gains.append(compute_improvement(y, scene))
            counts = [np.bincount(indices, minlength=2).tolist() for indices in channels]
            print(
                f"{graph}, {minutes} min: peak {peak / 1024:.0f} MB; segments by talker and channel "
                f"{counts}; together, mean {np.mean(gains):.1f} dB, worst {np.min(gains):.1f} dB"
            )


def measure_min_time(function, repeats=5):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def benchmark_speed():
    """Set OPENBLAS_NUM_THREADS=1 and OMP_NUM_THREADS=1, to keep ILRMA on one thread too."""
    cores, scenes = numba.config.NUMBA_NUM_THREADS, list(rooms.load_recorded_scenes())
    for scene in (scenes[0], scenes[-1]):
        x = scene.mixture
        parallel_time, _ = measure_min_time(lambda x=x: run_graph("speech", x))
        numba.config.NUMBA_NUM_THREADS = 1
        speech_time, y = measure_min_time(lambda x=x: run_graph("speech", x))
        live, _ = measure_min_time(lambda x=x: run_graph("speech-live", x))
        numba.config.NUMBA_NUM_THREADS = cores
        ilrma_time, ilrma_output = measure_min_time(lambda x=x: rooms.run_ilrma(x), 2)
        print(
            f"{scene.name}: speech {speech_time:.3f} s, {compute_improvement(y, scene):.1f} dB; "
            f"ILRMA {ilrma_time:.2f} s, {compute_improvement(ilrma_output, scene):.1f} dB; "
            f"ratio {ilrma_time / speech_time:.1f}. On {cores} cores {speech_time / parallel_time:.2f}x. "
            f"speech-live: {len(x) / RATE / live:.0f}x real time"
        )


PARTS = {
    "rooms": benchmark_recorded_scenes,
    "new": benchmark_held_out_scenes,
    "variants": benchmark_variants,
    "noise": benchmark_noise,
    "count": benchmark_counting,
    "array": benchmark_array,
    "hour": partial(benchmark_meeting, "speech"),
    "live-hour": partial(benchmark_meeting, "speech-live"),
    "speed": benchmark_speed,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
