"""The carrier frequency that a source's band is centered on.

Symbols that each advance by a further 1 / `symmetry` of a cycle are still valid symbols, so a carrier loop
locks equally well at every multiple of that frequency. Only an oversampled spectrum distinguishes them.
Frequencies are in cycles a symbol, and costs in nats for a bandwidth of one symbol rate.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from flowbss.arrays import Array
from flowbss.dsp.vectors import compute_power

FRAME_SYMBOLS = 64
ROLLOFFS = np.array([0.05, 0.15, 0.25, 0.35, 0.5, 0.7, 1.0])
STOPBAND_LEVELS = np.array([1e-4, 1e-3, 1e-2])
SMOOTHING_WIDTH = 0.2
MIN_MARGIN = 0.5
"""Multipath can favor a wrong frequency by about this much."""


def resolve_frequency(x: Array, y: Array, frequency: float, symmetry: int) -> tuple[float, bool]:
    """Which frequency equivalent to `frequency` the source y has in x, and whether that is unambiguous.

    x is samples x sensors, and y has a sample for each symbol. Without evidence, `frequency` is returned.
    """
    spectrum, variance = _estimate_source_spectrum(x, y)
    stride, bins = len(x) // len(y), np.arange(len(spectrum)) / FRAME_SYMBOLS

    def compute_cost(model: Array) -> Array:
        """Whittle's negative log likelihood. A fade costs little, and power in a stopband much."""
        return np.asarray((np.log(model + variance) + spectrum / (model + variance)).sum(-1) / FRAME_SYMBOLS)

    centroid = np.angle(spectrum @ np.exp(2j * np.pi * bins / stride)) * stride / (2 * np.pi)
    steps = round((centroid - frequency) * symmetry) + np.arange(-symmetry, symmetry)
    candidates = wrap_frequency(frequency + steps / symmetry, stride)
    pulses = _compute_pulse_spectra(wrap_frequency(bins - candidates[:, None], stride), stride)
    level = spectrum.sum() / FRAME_SYMBOLS
    costs = np.min([compute_cost(level * (pulses + floor)).min(0) for floor in STOPBAND_LEVELS], axis=0)
    best, second = np.argsort(costs)[:2]
    margin = costs[second] - costs[best]

    # The null hypothesis is a smooth spectrum with no band edges, whose peak says nothing of the carrier.
    kernel = np.exp(-0.5 * (wrap_frequency(bins, stride) / SMOOTHING_WIDTH) ** 2)
    smoothed = np.abs(np.fft.ifft(np.fft.fft(spectrum) * np.fft.fft(kernel / kernel.sum())))
    if compute_cost(smoothed) - costs[best] + 0.4 * margin < 1:
        return frequency, False
    is_current = np.abs(wrap_frequency(candidates - frequency, stride)) < 0.5 / symmetry
    if (costs[is_current] < costs[best] + MIN_MARGIN).any():
        return frequency, bool(margin > MIN_MARGIN)
    return float(candidates[best]), bool(margin > MIN_MARGIN)


def wrap_frequency(frequency: Array, period: float) -> Array:
    """The equivalent frequency that is nearest to zero."""
    return np.asarray(frequency - period * np.round(frequency / period))


def _estimate_source_spectrum(x: Array, y: Array) -> tuple[Array, Array]:
    """The power spectrum of the part of x that comes from y, and the variance of the estimate's error.

    This is Welch's cross-spectrum, in which noise, tones and other sources average out.
    """
    stride = len(x) // len(y)
    window = np.hanning(FRAME_SYMBOLS * stride + 1)[:-1]
    X = np.fft.fft(sliding_window_view(x, len(window), axis=0)[:: len(window) // 2] * window)
    Y = np.fft.fft(sliding_window_view(y, FRAME_SYMBOLS)[:: FRAME_SYMBOLS // 2] * window[::stride])
    variance = compute_power(X).mean(0).sum(0) * compute_power(Y).mean() / len(X)
    return compute_power((X * np.tile(Y.conj(), stride)[:, None]).mean(0)).sum(0), variance


def _compute_pulse_spectra(frequencies: Array, stride: int) -> Array:
    """Along a new first axis: a root-raised-cosine pulse for each of `ROLLOFFS`, then a rectangular one."""
    transition = np.clip((np.abs(frequencies) - 0.5) / ROLLOFFS[:, None, None], -0.5, 0.5)
    rectangular = (np.sinc(frequencies) / np.sinc(frequencies / stride)) ** 2
    return np.concatenate([0.5 - 0.5 * np.sin(np.pi * transition), rectangular[None]])
