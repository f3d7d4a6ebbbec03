import tracemalloc
from functools import cache

import numba
import numpy as np
import pytest
from scipy.signal import lfilter, resample_poly

import flowbss
from flowbss.errors import InputError
from tests.benchmarks.rooms import (
    Scene,
    add_noise,
    compute_improvement,
    compute_si_sdr,
    find_best_permutation,
    load_recorded_scenes,
)

RATE = 8000
GRAPHS = ["speech", "speech-live"]
STEADY_STATE = slice(-4 * RATE, None)


@cache
def simulate_scene(seed=0, talkers=2, microphones=2, seconds=8, active_talker=None, angles=None):
    """If `active_talker` is an index, the other talkers are silent."""
    gain = np.diag([float(active_talker in (None, n)) for n in range(talkers)])
    nodes = {
        "voices": {"type": "Voices", "talkers": talkers},
        "gain": {"type": "Gain", "gain": gain.tolist()},
        "room": {"type": "Room", "rt60": 0.25, "microphones": microphones, "angles": angles and list(angles)},
        "noise": {"type": "NoiseAdder", "snr_db": 40},
    }
    graph = {"nodes": nodes, "edges": ["voices -> gain -> room -> noise -> output"]}
    result = flowbss.run(graph, samples=seconds * RATE, sample_rate=RATE, seed=seed, save=["room.talkers"])
    return Scene("", result.output, result.signals["room.talkers"])


def run_graph(graph, x, rate=RATE, **overrides):
    return flowbss.run(graph, x, sample_rate=rate, overrides=overrides, save=[]).output


def score_steady_state(graph, x, **overrides):
    return compute_improvement(run_graph(graph, x, **overrides), simulate_scene(), STEADY_STATE)


@cache
def get_baseline_score(graph):
    return score_steady_state(graph, simulate_scene().mixture)


def compute_error_db(y, talkers):
    """The relative error without scale invariance."""
    return 10 * np.log10(
        ((y[:, find_best_permutation(y, talkers)] - talkers) ** 2).sum() / (talkers**2).sum()
    )


def test_the_demo_graph_needs_no_input():
    assert min(flowbss.run("speech-demo").nodes["score"]["db"]) > 14


@pytest.mark.parametrize(("seed", "talkers"), [(1, 2), (2, 2), (3, 3)])
def test_each_stage_raises_the_si_sdr(seed, talkers):
    scene = simulate_scene(seed, talkers, talkers)
    result = flowbss.run("speech", scene.mixture, sample_rate=RATE, save=["iva", "dereverb"])
    iva, dereverb, wiener = (compute_improvement(y, scene) for y in (*result.signals.values(), result.output))
    assert 10 < iva < dereverb - 1 < wiener - 1
    assert compute_improvement(run_graph("speech-live", scene.mixture), scene, STEADY_STATE) > 8


def apply_spectral_tilt(scene):
    """Concentrate the power at low frequencies, as in real speech, so that noise dominates the rest."""
    return Scene("", *(lfilter([1], [1, -0.97], x, axis=0) for x in (scene.mixture, scene.talkers)))


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize(("talkers", "snr_db", "min_db"), [(2, 5, 4.5), (3, 10, 4)])
def test_si_sdr_improves_at_a_low_snr(graph, talkers, snr_db, min_db):
    scenes = [
        add_noise(apply_spectral_tilt(simulate_scene(seed, talkers, talkers)), snr_db) for seed in (1, 2, 3)
    ]
    gains = [compute_improvement(run_graph(graph, scene.mixture), scene, STEADY_STATE) for scene in scenes]
    assert min(gains) > 0
    assert np.mean(gains) > min_db


def test_si_sdr_improves_on_recorded_voices(data):
    scenes = list(load_recorded_scenes())
    offline = [compute_improvement(run_graph("speech", s.mixture, 16000), s) for s in scenes]
    last_half = slice(80000, None)
    live = [compute_improvement(run_graph("speech-live", s.mixture, 16000), s, last_half) for s in scenes]
    assert np.mean(offline) > 15.5
    assert np.mean(live) > 11
    assert min(offline + live) > 7


@pytest.mark.parametrize("graph", GRAPHS)
def test_outputs_are_projected_back_to_the_reference(graph):
    scene = simulate_scene()
    y = run_graph(graph, scene.mixture[:, ::-1], reference=1)
    assert compute_error_db(y[STEADY_STATE], scene.talkers[STEADY_STATE]) < -10


@pytest.mark.parametrize("graph", GRAPHS)
def test_si_sdr_at_48_khz_matches_the_baseline(graph):
    x = resample_poly(simulate_scene().mixture, 6, 1)
    y = run_graph(graph, x + 1e-4 * np.random.default_rng(0).standard_normal(x.shape), 48000)
    assert (
        compute_improvement(resample_poly(y, 1, 6), simulate_scene(), STEADY_STATE)
        > get_baseline_score(graph) - 1.5
    )


@pytest.mark.parametrize("graph", GRAPHS)
def test_output_is_independent_of_thread_count_and_chunk_size(graph, monkeypatch):
    outputs = []
    for threads, chunk in [(1, None), (3, None), (2, 777)]:
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        outputs.append(flowbss.run(graph, simulate_scene().mixture, sample_rate=RATE, chunk=chunk).output)
    np.testing.assert_array_equal(outputs[0], outputs[1])
    np.testing.assert_allclose(outputs[0], outputs[2], atol=1e-12)


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize(("sources", "channels"), [(2, 2), ("all", 5)])
def test_more_microphones_than_talkers(graph, sources, channels):
    scene = simulate_scene(microphones=5)
    y = run_graph(graph, scene.mixture, sources=sources)
    assert y.shape == (len(scene.mixture), channels)
    assert compute_improvement(y, scene, STEADY_STATE) > 9


def add_click(x):
    x = x.copy()
    x[5000] = [1, -1]
    return x


INPUT_DEFECTS = {
    "tiny amplitude": lambda x: 1e-20 * x,
    "huge amplitude, in single precision": lambda x: (1e20 * x).astype(np.float32),
    "16 bits": lambda x: (8000 * x).astype(np.int16),
    "DC offset": lambda x: x + np.array([0.5, -0.2]),
    "click": add_click,
    "leading silence": lambda x: np.pad(x, ((20 * RATE, 0), (0, 0))),
    "inner silence": lambda x: np.insert(x, [3 * RATE] * (20 * RATE), 0, axis=0),
    "a dead channel": lambda x: np.pad(x, ((0, 0), (0, 1))),
    "a duplicated channel": lambda x: x[:, [0, 1, 0]],
}


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("defect", INPUT_DEFECTS)
def test_input_defects_cost_less_than_2_db(graph, defect):
    assert (
        score_steady_state(graph, INPUT_DEFECTS[defect](simulate_scene().mixture), sources=2)
        > get_baseline_score(graph) - 2
    )


@pytest.mark.parametrize("graph", GRAPHS)
def test_a_dead_reference_is_replaced(graph):
    with pytest.warns(UserWarning, match="Microphone 0 is dead, so the reference is 1"):
        assert (
            score_steady_state(graph, np.pad(simulate_scene().mixture, ((0, 0), (1, 0))), sources=2)
            > get_baseline_score(graph) - 2
        )


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("second", [0, 1])
def test_mono_in_two_channels_passes_with_a_warning(graph, second):
    mono = simulate_scene().mixture[:, :1]
    with pytest.warns(UserWarning, match="only 1 distinct signal"):
        y = run_graph(graph, mono * [1, second])
    assert compute_error_db(y[STEADY_STATE, :1], mono[STEADY_STATE]) < -30


@pytest.mark.parametrize("graph", GRAPHS)
def test_talkers_keep_their_channels_through_long_turns(graph):
    both, alone = simulate_scene(), [simulate_scene(5, seconds=16, active_talker=n) for n in range(2)]
    silence = Scene(
        "", 1e-4 * np.random.default_rng(0).standard_normal((16 * RATE, 2)), np.zeros((16 * RATE, 2))
    )
    turns = [both, alone[0], silence, alone[1], both]
    y = run_graph(graph, np.concatenate([turn.mixture for turn in turns]), **{"iva.memory": 8})
    first, zero, _, one, last = np.split(y, np.cumsum([len(turn.mixture) for turn in turns[:-1]]))
    permutation = find_best_permutation(first, both.talkers)
    assert compute_si_sdr(zero[:, permutation], alone[0].talkers[:, :1])[0] > 10
    assert compute_si_sdr(one[:, permutation], alone[1].talkers[:, 1:])[1] > 10
    assert compute_si_sdr(last[:, permutation], both.talkers).diagonal().min() > 7


@pytest.mark.parametrize("graph", GRAPHS)
def test_memory_does_not_grow_with_length(graph, tmp_path):
    peaks, overrides = [], {"iva.memory": 5} | ({"dereverb.block": 3} if graph == "speech" else {})
    run_graph(graph, simulate_scene().mixture)  # compiles
    for repeats in (2, 8):
        x = np.tile(simulate_scene().mixture, (repeats, 1))
        tracemalloc.start()
        flowbss.run(
            graph, x, sample_rate=RATE, overrides=overrides, save=[], output=tmp_path / "y.npy", chunk=4096
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + x.nbytes / 4


@pytest.mark.parametrize("rate", [8000, 16000, 22050, 44100, 48000])
def test_live_output_is_within_its_latency(rate):
    stream, output_count = flowbss.Stream("speech-live", channels=2, sample_rate=rate), 0
    assert stream.latency <= 0.26 * rate
    for count, chunk in enumerate(np.random.default_rng(0).standard_normal((rate // 100, 50, 2)), 1):
        output_count += len(stream.push(chunk))
        assert 50 * count - output_count <= stream.latency


def test_live_tracks_a_moving_talker():
    before, after = simulate_scene(), simulate_scene(6, seconds=16, angles=(-50, 5))
    y = run_graph("speech-live", np.concatenate([before.mixture, after.mixture]))
    assert compute_improvement(y, after, STEADY_STATE) > 8


def test_live_is_causal():
    x = simulate_scene().mixture
    full, truncated = (run_graph("speech-live", signal) for signal in (x, x[: 5 * RATE]))
    final_count = int(4.74 * RATE)
    np.testing.assert_allclose(full[:final_count], truncated[:final_count], atol=1e-12)


def test_live_passes_silence():
    assert not run_graph("speech-live", np.zeros((3 * RATE, 2))).any()


def test_a_short_recording_gets_a_shorter_window():
    scene = simulate_scene(seconds=2)
    assert compute_improvement(run_graph("speech", scene.mixture), scene) > 6


@pytest.mark.parametrize(
    ("shape", "rate", "overrides", "message"),
    [
        ((24000, 1), RATE, {}, "one channel.*two microphones"),
        ((24000, 2), None, {}, "no sample rate.*--sample-rate"),
        ((24000, 2), 250, {}, "250 Hz"),
        ((24000, 2), RATE, {"sources": 3}, r"more sources \(3\) than sensors \(2\)"),
        ((24000, 2), RATE, {"sources": 0}, "sources.*1"),
        ((24000, 20), RATE, {"sources": "all"}, "Set sources"),
        ((24000, 2), RATE, {"reference": 2}, "no microphone 2"),
        ((2, 500), RATE, {}, "[Tt]ranspose"),
    ],
)
@pytest.mark.parametrize("graph", GRAPHS)
def test_invalid_inputs_and_parameters_are_rejected(graph, shape, rate, overrides, message):
    with pytest.raises(InputError, match=message):
        run_graph(graph, np.random.default_rng(0).standard_normal(shape), rate, **overrides)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.eye(4000, 2), "too short: it lasts 0.5 s"),
        (np.eye(3, 2), "too short"),
        (np.zeros((24000, 2)), "silent"),
        (np.full((24000, 2), 0.3), "silent"),
        (1j * np.eye(24000, 2), "complex"),
    ],
)
def test_unusable_recordings_are_rejected(x, message):
    with pytest.raises(InputError, match=message):
        run_graph("speech", x)
