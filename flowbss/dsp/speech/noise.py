"""Estimation and attenuation of the microphones' sensor noise in each frequency bin."""

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled
from flowbss.dsp.parallel import map_frequency_bins, map_ranges
from flowbss.dsp.speech.spectra import Whitening, project_to_planar
from flowbss.dsp.speech.stft import DC_BIN_COUNT
from flowbss.dsp.vectors import compute_power

GROUP_BINS = 32
TIME_QUANTILE, BIAS_CORRECTION = 0.1, 1.4
"""A group's estimate is this quantile of its power, times the ratio of mean to quantile for pure noise."""
FREQUENCY_QUANTILE = 0.05
"""This quantile over bins caps the estimate. A few bins, in a filter's stopband, may be lower."""
HALF_GAIN_SNR = 40
"""A time-frequency bin with this many times the noise power has a gain of 0.5 in the fit."""
MIN_RELIABLE_FRACTION = 0.01
"""An estimate below this fraction of the power may be reverberation, and is reduced in proportion."""
MIN_GAIN = 0.05
"""No component is removed completely, since a stationary source looks like noise."""


def estimate_noise_powers(spectra: Array, gains: Array, whitening: Whitening, speech_bins: int) -> Array:
    """For each bin, the power of the weakest principal component in low-power frames."""
    bins, powers = np.arange(len(spectra)), whitening.powers
    weakest = np.count_nonzero(powers, axis=1) - 1
    y = project_to_planar(whitening.matrix[bins, weakest, None], spectra, gains)
    scales = np.where(weakest > 0, powers[bins, weakest], 0)  # A sole component is speech.
    group_count = max(len(bins) // GROUP_BINS, 1)
    sizes = len(bins) // group_count + (np.arange(group_count) < len(bins) % group_count)
    means, ends = np.zeros((group_count, len(gains))), sizes.cumsum()
    map_ranges(lambda i, j: _average_powers(y, scales, sizes[i:j], ends[i:j], means[i:j]), group_count)
    noise = np.repeat(BIAS_CORRECTION * np.quantile(means, TIME_QUANTILE, axis=1), sizes)
    # Even that usually contains reverberation, so it is capped by a low quantile of the speech bins.
    noise = np.minimum(noise, np.quantile(noise[:speech_bins], FREQUENCY_QUANTILE))
    fraction = noise[DC_BIN_COUNT:].mean() / (powers[DC_BIN_COUNT:].mean() + 1e-300)
    return np.asarray(min(fraction / MIN_RELIABLE_FRACTION, 1) * noise)


def compute_wiener_gains(whitening: Whitening, noise: Array) -> Array:
    """Bins x components: the fraction of the power that is not noise, which is the MMSE gain."""
    return np.asarray(np.maximum(1 - noise[:, None] / (whitening.powers + 1e-300), MIN_GAIN))


def weight_by_snr(y: Array, spectra: Array, noise: Array) -> None:
    """Attenuate the time-frequency bins of low SNR, or the noise would be separated as a talker."""
    map_frequency_bins(_weight_bins, len(y), 1, y, spectra, HALF_GAIN_SNR * spectra.shape[1] * noise + 1e-300)


@compiled
def _average_powers(y: Array, scales: Array, sizes: Array, ends: Array, means: Array) -> None:
    for group in range(len(means)):
        for f in range(ends[group] - sizes[group], ends[group]):
            scale, real, imaginary = scales[f] / sizes[group], y[f, 0, 0], y[f, 0, 1]
            for t in range(means.shape[1]):
                means[group, t] += scale * (real[t] * real[t] + imaginary[t] * imaginary[t])


@compiled
def _weight_bins(start: int, stop: int, y: Array, spectra: Array, half_gain_powers: Array) -> None:
    weights = np.empty(min(y.shape[3], spectra.shape[2]))
    for f in range(start, stop):
        weights.fill(0)
        for microphone in range(spectra.shape[1]):
            for t in range(len(weights)):
                weights[t] += compute_power(spectra[f, microphone, t])
        for t in range(len(weights)):
            weights[t] = max(weights[t] / (weights[t] + half_gain_powers[f]), 1e-3)
        for row in range(y.shape[1]):
            for part in range(2):
                for t in range(len(weights)):
                    y[f, row, part, t] *= np.float32(weights[t])
