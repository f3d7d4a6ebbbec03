import numpy as np
import pytest

import flowbss
from flowbss.errors import InputError
from tests.instantaneous import generate_mixture, measure_blink_amplitude, read_eeg


@pytest.fixture
def recording():
    """Four sensors with offsets, without and with a strong artifact."""
    sources = generate_mixture(0, ("uniform", "laplace", "sine", "sparse"))[0]
    sources -= sources.mean(axis=0)
    expected = sources[:, :3] @ np.random.default_rng(0).normal(size=(3, 4)) + [10, 20, 30, 40]
    return expected, expected + np.outer(sources[:, 3], [9, 6, 2, 1])


def test_only_the_artifact_is_removed(recording):
    expected, x = recording
    y = flowbss.run("clean", x, overrides={"drop": [0]}).output
    assert np.std(y - expected) < 0.02 * np.std(x - expected)


def test_components_match_those_of_unmix(recording):
    _, x = recording
    components = flowbss.run("unmix", x)
    removed = components.output[:, [1, 3]] @ components.nodes["ica"]["mixing"][:, [1, 3]].T
    np.testing.assert_allclose(flowbss.run("clean", x, overrides={"drop": [3, 1]}).output, x - removed)


def test_output_equals_input_without_drop(recording):
    _, x = recording
    result = flowbss.run("clean", x, overrides={"sources": 2})
    np.testing.assert_array_equal(result.output, x)
    assert "No component was dropped" in result.nodes["remover"]["note"]


def test_excluded_channel_passes_unchanged(recording):
    expected, x = recording
    trigger = np.arange(len(x)) % 100
    y = flowbss.run("clean", np.column_stack([trigger, x]), overrides={"drop": 0, "exclude": [0]}).output
    np.testing.assert_array_equal(y[:, 0], trigger)
    assert np.std(y[:, 1:] - expected) < 0.1


def test_blinks_are_removed_and_edf_metadata_is_preserved(data, tmp_path):
    path, cleaned = data / "eeg" / "64_channels.edf", tmp_path / "clean.edf"
    result = flowbss.run("clean", path, output=cleaned, overrides={"drop": [0]})
    (x, before), (y, after) = read_eeg(path), read_eeg(cleaned)
    assert result.nodes["ica"]["strongest"][0].startswith("Fp")
    fp1 = before.names.index("Fp1.")
    assert measure_blink_amplitude(y[:, fp1], x[:, fp1]) < 0.12 * measure_blink_amplitude(
        x[:, fp1], x[:, fp1]
    )
    assert (after.names, after.units, after.sample_rate) == (before.names, before.units, before.sample_rate)
    assert after.recording.annotations == before.recording.annotations


def test_unknown_component_is_rejected(recording):
    with pytest.raises(InputError, match=r"no component 4\. They are numbered from 0 to 3"):
        flowbss.run("clean", recording[1], overrides={"drop": [4]})
