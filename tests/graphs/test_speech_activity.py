"""The speech graphs warn of an input that holds no talker, and only of that."""

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter

import flowbss

pytestmark = [
    pytest.mark.parametrize("graph", ["speech", "speech-live"]),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]


def get_warning(graph, x, sample_rate):
    return flowbss.run(graph, x, sample_rate=sample_rate).nodes["iva"].get("warning", "")


@pytest.mark.parametrize("pole", [0, 0.99])
def test_noise_is_reported(graph, pole):
    noise = lfilter([1], [1, -pole], np.random.default_rng(0).normal(size=(32000, 2)), axis=0)
    assert get_warning(graph, noise @ [[1, 0.5], [0.3, 1]], 8000).startswith("No separation")


def test_noisy_speech_before_a_long_pause_is_not_reported(graph, data):
    speech, sample_rate = soundfile.read(data / "arrays" / "sisec_3_talkers.flac", 64000)
    noise = speech.std() * np.random.default_rng(0).normal(size=(4 * len(speech), 2))
    assert not get_warning(graph, np.vstack([speech, 0 * noise[len(speech) :]]) + noise, sample_rate)
