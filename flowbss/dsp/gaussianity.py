"""Tests of Gaussianity. Two Gaussian sources are not identifiable from independence alone."""

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.pca import remove_mean

BATCH_COUNT = 8
NO_SEPARATION = (
    "No separation: every output looks like Gaussian noise, so the outputs may be any mixture. Gaussian "
    "sources can be separated only if their spectra differ, by the graph unmix or by SOBI. The sources may "
    "also be too many for the sensors, or the recording too short."
)


def measure_non_gaussianity(y: Array) -> Array:
    """For each channel, the deviation from a Gaussian distribution, in standard errors.

    This is the largest of three statistics: the skewness, the kurtosis and the mean of exp(-|y|^2 / 2).
    Their standard errors allow for a colored signal, whose samples are not independent.
    """
    y = np.ascontiguousarray(remove_mean(y)[1].T)
    y = y / np.sqrt(np.mean(np.abs(y) ** 2, axis=1, keepdims=True)).clip(1e-150)
    u, length = np.abs(y) ** 2, y.shape[1]
    spectrum = np.abs(np.fft.fft(y[:, : 2**14], axis=1)) ** 2
    autocorrelation = np.abs(np.fft.ifft(spectrum, axis=1)[:, : max(2, min(length // 8, 2**11))])
    correlation = autocorrelation[:, 1:] / autocorrelation[:, :1].clip(1e-150)
    cubes = correlation * correlation * correlation
    error3, error4 = (np.sqrt((1 + 2 * terms.sum(axis=1)) / length) for terms in (cubes, cubes * correlation))
    # The Gaussian expectations depend on |E y^2|^2: 1 for a real signal, and 0 for a circular one.
    impropriety = np.abs(np.mean(y * y, axis=1)) ** 2
    kurtosis = np.mean(u * u, axis=1)
    error = np.sqrt(4 + 16 * impropriety + 4 * impropriety**2) * error4
    if length >= 8 * BATCH_COUNT:  # A sine is fully autocorrelated, yet its kurtosis is constant.
        influence = (u * (u - 2 * kurtosis[:, None]))[:, : length // BATCH_COUNT * BATCH_COUNT]
        batches = influence.reshape(len(y), BATCH_COUNT, -1).mean(axis=2)
        error = np.minimum(error, 2 * batches.std(axis=1, ddof=1) / np.sqrt(BATCH_COUNT) + 1 / length)
    kernel_mean = np.mean(np.exp(-u / 2), axis=1) - (2.25 - impropriety / 4) ** -0.5
    statistics = [
        (kurtosis - 2 - impropriety) / error,
        kernel_mean / ((0.0786 + 0.0433 * impropriety) * error4),
    ]
    if not np.iscomplexobj(y):
        statistics.append(np.mean(u * y, axis=1) / (np.sqrt(6) * error3))
    return np.where(u.any(axis=1), np.abs(statistics).max(axis=0), 0)


def compute_gaussian_threshold(sample_count: int, n: int) -> float:
    """The non-Gaussianity that a fit of n components finds in Gaussian noise, by chance and overfitting."""
    return float(3.5 + 1.2 * np.sqrt(n) + 0.6 * n**2 / np.sqrt(sample_count))


def find_gaussian_outputs(y: Array) -> Array:
    """A mask of a separator's outputs that are indistinguishable from Gaussian noise."""
    return measure_non_gaussianity(y) < compute_gaussian_threshold(*y.shape)
