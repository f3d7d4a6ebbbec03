"""The coherence of a separator's outputs, which are rows. It is zero for independent sources."""

from typing import NamedTuple

import numpy as np

from flowbss.arrays import Array

MAX_FRAME_LENGTH = 256
MAX_FRAME_COUNT = 512
MIN_DEPENDENCE = 0.05
MIN_QUADRATURE = 0.1
MIN_AUDIO_RATE = 8000
WHITE_FLATNESS = 0.9
MIN_SPEECH_KURTOSIS = 4
MIN_HEARTBEAT_KURTOSIS = 7
MAX_HEARTBEAT_FLATNESS = 0.5


class Coherence(NamedTuple):
    """The fraction of each output that filters of the others predict, beyond chance."""

    weighted: Array
    """For each output, the fraction of its power."""
    unweighted: Array
    """For each output, the mean over frequencies."""
    quadrature: Array
    """For each frequency, the part that needs a phase shift, in the median output."""
    flatness: Array
    """For each output, the geometric mean of its spectrum over the arithmetic mean."""


def measure_coherence(y: Array) -> Coherence:
    n, sample_count = y.shape
    length = max(min(MAX_FRAME_LENGTH, sample_count // max(2 * n, 32)), 4)
    frame_count = min(2 * sample_count // length - 1, MAX_FRAME_COUNT)
    starts = np.linspace(0, sample_count - length, frame_count).astype(int)
    frames = np.lib.stride_tricks.sliding_window_view(y, length, axis=1)[:, starts]
    spectra = (np.fft.fft if np.iscomplexobj(y) else np.fft.rfft)(frames * np.hanning(length + 1)[:-1])
    powers, residuals, in_phase = _compute_residual_fractions(spectra)
    # Shifting each output in time measures the chance level, which is high for sparse or periodic signals.
    shifted = np.array([np.roll(rows, i * frame_count // n, axis=0) for i, rows in enumerate(spectra)])
    _, chance, chance_in_phase = _compute_residual_fractions(shifted)
    weights = powers / powers.sum(axis=0)
    return Coherence(
        1 - np.sum(weights * residuals, axis=0) / np.sum(weights * chance, axis=0),
        1 - residuals.sum(axis=0) / chance.sum(axis=0),
        np.median(1 - (residuals / in_phase) / (chance / chance_in_phase), axis=1),
        np.exp(np.log(weights * len(weights)).mean(axis=0)),
    )


def detect_convolution(y: Array, coherence: Coherence, sample_rate: float | None) -> bool:
    """Whether the outputs show a mixture with delays or echoes.

    Coherence alone does not: sensor noise makes colored sources coherent, but in phase, and the components of
    a heartbeat or of a brain rhythm are coherent in any recording.
    """
    if np.median(coherence.weighted) < MIN_DEPENDENCE:
        return False
    flatness, kurtosis = coherence.flatness.min(), np.mean(np.abs(y) ** 4, axis=1)
    if flatness > WHITE_FLATNESS:
        return True
    if (sample_rate or 0) >= MIN_AUDIO_RATE:  # Equal delays in both directions have no quadrature.
        is_speech = coherence.weighted.min() > MIN_DEPENDENCE and kurtosis.min() > MIN_SPEECH_KURTOSIS
        return bool(is_speech or np.percentile(coherence.quadrature, 75) > MIN_QUADRATURE)
    is_impulsive = flatness < MAX_HEARTBEAT_FLATNESS and kurtosis.max() > MIN_HEARTBEAT_KURTOSIS
    return not is_impulsive and bool(np.median(coherence.quadrature) > MIN_QUADRATURE)


def _compute_residual_fractions(spectra: Array) -> tuple[Array, Array, Array]:
    """Bins x outputs: the power, and the fraction that complex and that real weights fail to predict."""
    spectra = np.ascontiguousarray(spectra.transpose(2, 0, 1))
    cross_spectra = spectra @ spectra.conj().mT
    powers = np.linalg.diagonal(cross_spectra).real.clip(1e-100)
    coherency = cross_spectra / np.sqrt(powers[:, :, None] * powers[:, None]) + 1e-6 * np.eye(
        spectra.shape[1]
    )
    residuals, in_phase = (
        1 / np.linalg.diagonal(np.linalg.inv(part)).real for part in (coherency, coherency.real)
    )
    return powers, residuals, in_phase
