import numpy as np
import pytest
from scipy.signal import ShortTimeFFT

from flowbss.dsp.speech.stft import DC_BIN_COUNT, STFT


def resynthesize_frames(stft, state, frames):
    return stft.synthesize_samples(state, len(frames), lambda batch: stft.compute_spectra(frames[batch]))


@pytest.mark.parametrize("seed", range(20))
def test_reconstruction_is_exact_for_any_chunks_with_a_latency_below_one_window(seed):
    rng = np.random.default_rng(seed)
    stft = STFT(int(rng.integers(1, 20)), 1000)
    x = rng.standard_normal((int(10 ** rng.uniform(0, 3.5)), 2))
    state, outputs, input_count = stft.create_state(2, 2), [], 0
    for chunk in np.split(x, np.sort(rng.integers(0, len(x), 6))):
        outputs.append(resynthesize_frames(stft, state, stft.extract_frames(state, chunk)))
        input_count += len(chunk)
        assert 0 <= input_count - sum(map(len, outputs)) < stft.size
    outputs.append(resynthesize_frames(stft, state, stft.extract_final_frames(state)))
    np.testing.assert_allclose(np.concatenate(outputs), x, atol=1e-12)


def test_spectra_agree_with_scipy():
    stft, x = STFT(16, 1000), np.random.default_rng(0).standard_normal((640, 1))
    actual = stft.compute_spectra(stft.extract_frames(stft.create_state(1, 1), x))[3:, 0]
    expected = ShortTimeFFT(stft.window, 16, 1000, phase_shift=None).stft(x[:, 0], p0=2, p1=2 + len(actual))
    np.testing.assert_allclose(actual, expected.T, atol=1e-12)


def test_a_dc_offset_is_confined_to_the_dc_bins_even_at_the_ends():
    stft = STFT(16, 1000)
    state = stft.create_state(1, 1)
    frames = stft.extract_frames(state, np.full((100, 1), 5.0)), stft.extract_final_frames(state)
    spectra = stft.compute_spectra(np.concatenate(frames))
    assert abs(spectra[:, :, DC_BIN_COUNT:]).max() < 1e-12 < abs(spectra[:, :, DC_BIN_COUNT - 1]).min()


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 22050, 44100, 48000, 96000])
def test_the_window_duration_is_nearly_independent_of_the_sample_rate(rate):
    assert 0.215 < STFT.from_duration(0.224, rate).size / rate <= 0.224 + 0.5 / rate
