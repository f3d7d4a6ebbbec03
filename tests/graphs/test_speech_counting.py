"""`speech` counts the talkers, keeps each voice whole, and does not make a noisy or short scene worse."""

import numpy as np
import pytest
import soundfile
from scipy.signal import welch

import flowbss
from tests.benchmarks.rooms import Scene, add_noise, add_rotated_copy, compute_improvement, compute_si_sdr
from tests.benchmarks.rooms import generate_scene as generate_recorded_scene
from tests.graphs.test_speech import RATE, apply_spectral_tilt, run_graph, simulate_scene


@pytest.fixture
def circular_array(data):
    return soundfile.read(data / "arrays" / "mc_wsj_8_microphones.flac")[0]


@pytest.mark.parametrize(("talkers", "microphones"), [(1, 2), (1, 8), (2, 3), (2, 8), (3, 5), (4, 6)])
def test_the_default_is_an_output_for_each_talker(talkers, microphones):
    x = simulate_scene(7, talkers, microphones).mixture
    np.testing.assert_array_equal(run_graph("speech", x), run_graph("speech", x, sources=talkers))


@pytest.mark.parametrize(
    "defect",
    [
        lambda x: 1e-20 * x,
        lambda x: x + 0.5,
        lambda x: np.pad(x, ((0, 0), (0, 1))),
        lambda x: x[:, [0, 1, 2, 0]],
        lambda x: np.pad(x, ((10 * RATE, 0), (0, 0))),
    ],
    ids=["tiny amplitude", "DC offset", "dead channel", "duplicated channel", "leading silence"],
)
@pytest.mark.parametrize("talkers", [1, 2])
def test_input_defects_do_not_change_the_count(defect, talkers):
    assert run_graph("speech", defect(simulate_scene(7, talkers, 3).mixture)).shape[1] == talkers


def test_talkers_who_differ_only_in_level_are_counted():
    x = simulate_scene().talkers @ [[1, 0.4], [0.5, 1]]
    assert run_graph("speech", x).shape[1] == 2


def test_sources_all_keeps_each_voice_whole_and_outputs_the_residual():
    scene = simulate_scene(7, 2, 8)
    result = flowbss.run(
        "speech", scene.mixture, sample_rate=RATE, overrides={"sources": "all"}, save=["iva"]
    )
    assert compute_si_sdr(result.output[:, :2], scene.talkers).max(axis=0).min() > 15
    assert result.output.shape[1] == 8
    assert "warning" not in result.nodes["iva"]
    assert compute_si_sdr(result.signals["iva"].sum(axis=1, keepdims=True), scene.mixture[:, :1]) > 30


def test_two_talkers_on_a_real_array(circular_array):
    scene = add_rotated_copy(circular_array)
    y = run_graph("speech", scene.mixture, 16000)
    assert y.shape[1] == 2
    assert compute_improvement(y, scene) > 7


def test_a_sole_talker_on_a_real_array_keeps_every_band(circular_array):
    y = run_graph("speech", circular_array, 16000)
    assert y.shape[1] == 1
    frequencies, powers = welch(np.column_stack([y, circular_array[:, 0]]), 16000, nperseg=1024, axis=0)
    output, microphone = np.add.reduceat(powers, np.searchsorted(frequencies, [80, 300, 1000, 4000])).T
    assert abs(10 * np.log10(output / microphone)).max() < 1


def assert_no_stage_loses(scene, rate):
    overrides = {"sources": scene.talkers.shape[1]}
    result = flowbss.run(
        "speech", scene.mixture, sample_rate=rate, overrides=overrides, save=["iva", "dereverb"]
    )
    gains = [compute_improvement(y, scene) for y in (*result.signals.values(), result.output)]
    assert np.diff(gains, prepend=0).min() > -0.1


@pytest.mark.parametrize("seed", [0, 3, 6])
def test_no_stage_loses_on_2_seconds_of_recorded_voices_at_5_db(seed, data):
    scene = add_noise(generate_recorded_scene(seed), 5)
    assert_no_stage_loses(Scene("", scene.mixture[:32000], scene.talkers[:32000]), 16000)


@pytest.mark.parametrize(("talkers", "microphones"), [(1, 6), (2, 2), (3, 3)])
def test_no_stage_loses_at_5_db(talkers, microphones):
    assert_no_stage_loses(add_noise(apply_spectral_tilt(simulate_scene(7, talkers, microphones, 4)), 5), RATE)
