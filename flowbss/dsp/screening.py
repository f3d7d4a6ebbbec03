"""Detection of silence, clicks and baseline jumps, which a fit must exclude."""

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.pca import compute_covariance, compute_principal_axes, remove_mean

BLOCK_LENGTH = 32
"""Silence is detected, and a long recording is subsampled, in blocks of this many samples."""
SILENCE_THRESHOLD_DB = -16
"""Relative to the power of the active signal."""


def find_usable_samples(x: Array) -> Array:
    """A mask of the samples that are neither silence nor a click, at any scale, offset and rank."""
    is_usable = ~find_constant_runs(x)
    if len(rows := np.flatnonzero(is_usable)):  # A large click would corrupt the whitening, so it goes first.
        channels = select_rows(x, is_usable).T.copy()
        medians = np.median(channels[:, :: 1 + len(rows) // 64].real, axis=1, keepdims=True)
        is_usable[rows[_find_outliers(np.abs(channels - medians), 10)]] = False
    if len(rows := np.flatnonzero(is_usable)):
        _, centered = remove_mean(select_rows(x, is_usable))
        z = compute_principal_axes(compute_covariance(centered)).whitening @ centered.T
        if not len(z):
            return np.zeros(len(x), bool)
        is_usable[rows[_find_outliers(np.linalg.norm(z, axis=0)[None], 2.5) | _find_silence(z)]] = False
    return is_usable


def select_rows(x: Array, mask: Array) -> Array:
    """A faster `x[mask]` for few columns, with no copy if every row is selected."""
    return x if mask.all() else x.compress(mask, axis=0)


def find_jumps(x: Array) -> Array:
    """Whether each first difference is an outlier, in any channel."""
    return _find_outliers(np.abs(np.diff(x.T)), 2.5)


def _find_changes(x: Array) -> Array:
    return np.flatnonzero((x[1:] != x[:-1]) @ np.ones(x.shape[1], bool)) + 1


def find_constant_runs(x: Array) -> Array:
    """Runs of `BLOCK_LENGTH` or more equal samples, unless the signal is mostly piecewise constant."""
    lengths = np.diff(_find_changes(x), prepend=0, append=len(x))
    is_long = lengths >= BLOCK_LENGTH
    is_piecewise_constant = len(lengths) > 3 and np.sum(~is_long) < 3 * np.sum(is_long)
    # Silence always has the same value.
    if is_piecewise_constant and len(_find_changes(x[np.cumsum(lengths)[is_long] - 1])) > 2:
        return np.zeros(len(x), bool)
    return np.repeat(is_long, lengths)


def _find_outliers(magnitudes: Array, factor: float) -> Array:
    """Columns that exceed `factor` times the peak of all but a few blocks, in any row.

    Recurring spikes are signal. The larger a spike is, the more often it must recur.
    """
    starts = np.arange(0, magnitudes.shape[1], BLOCK_LENGTH)
    peaks = np.sort(np.maximum.reduceat(magnitudes, starts, axis=1))[:, ::-1]
    rare, frequent = (peaks[:, min(len(starts) // 2, rank + len(starts) // 256)] for rank in (3, 32))
    limits = np.minimum(factor * rare, np.where(frequent > 1e-9 * peaks[:, 0], 1000 * frequent, np.inf))
    return np.asarray((magnitudes > limits[:, None]).any(axis=0))


def _find_silence(z: Array) -> Array:
    """Blocks in which the whitened rows are on average far below their active power, and adjacent blocks."""
    block_count, remainder = divmod(z.shape[1], BLOCK_LENGTH)
    if block_count < 8:
        return np.zeros(z.shape[1], bool)
    powers = z[:, : block_count * BLOCK_LENGTH].reshape(len(z), block_count, BLOCK_LENGTH).var(axis=2)
    is_active = powers >= powers.mean(axis=1, keepdims=True) / 2
    levels = powers / np.mean(powers, axis=1, where=is_active, keepdims=True).clip(1e-30)
    is_low = 10 * np.log10(levels.clip(1e-3)).mean(axis=0) < SILENCE_THRESHOLD_DB
    # Silence is 8 consecutive blocks: shorter gaps belong to a sparse source.
    is_silent = np.convolve(is_low, np.ones(8), "same") == 8
    is_silent = np.convolve(is_silent, np.ones(min(11, block_count)), "same") > 0
    return np.pad(np.repeat(is_silent & ~is_silent.all(), BLOCK_LENGTH), (0, remainder), "edge")
