"""Covariances at nonzero lags. Signals here are rows, with zero mean."""

from collections.abc import Sequence

import numpy as np

from flowbss.arrays import Array

BATCH_COUNT = 16
MIN_CONTRAST = 8
"""Two autocorrelations differ if their squared distance is this many times its sampling variance."""


def separate_segments(z: Array, lengths: Sequence[int], gap: int) -> Array:
    """z with `gap` zeros between its segments, so that no lag up to `gap` spans two of them."""
    return np.insert(z, np.repeat(np.cumsum(lengths)[:-1], gap), 0, axis=1) if len(lengths) > 1 else z


def sum_lagged_products(z: Array, lags: Sequence[int]) -> Array:
    """The sum of z(k + lag) z(k)^H over k, as signals x signals x lags."""
    conjugate = z.conj().T
    return np.stack([z[:, lag:] @ conjugate[:-lag] for lag in lags], axis=-1)


def find_equal_spectra(y: Array, lags: Sequence[int]) -> Array:
    """A mask of the rows whose autocorrelation at `lags` is indistinguishable from another row's.

    The sampling variance is estimated between batches, so it holds for any spectrum and distribution. A taper
    removes the error at a batch's ends, which would dominate for a sine.
    """
    length = y.shape[1] // BATCH_COUNT
    padded = np.zeros((len(y), y.shape[1] + max(lags)), y.dtype)
    padded[:, : y.shape[1]] = y

    def slice_batches(lag: int) -> Array:
        return padded[:, lag : lag + BATCH_COUNT * length].reshape(len(y), BATCH_COUNT, length)

    taper = np.sin(np.pi * (np.arange(length) + 0.5) / length) ** 2
    tapered = slice_batches(0) * (taper / np.sqrt(np.mean(taper**2)))
    products = np.array([np.vecdot(tapered, slice_batches(lag)) for lag in (0, *lags)])
    sums = products.sum(axis=-1, keepdims=True)
    variances = np.sum(np.abs(products - sums / sums[0].real.clip(1e-30) * products[0]) ** 2, axis=(0, 2))
    autocorrelations = np.array([np.vecdot(padded[:, :-lag], padded[:, lag:]) for lag in lags])
    distances = sum(np.abs(values[:, None] - values) ** 2 for values in autocorrelations)
    is_equal = distances <= MIN_CONTRAST * (variances[:, None] + variances)
    np.fill_diagonal(is_equal, False)
    return np.asarray(is_equal.any(axis=1))
