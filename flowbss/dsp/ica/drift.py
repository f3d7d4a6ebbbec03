"""Baseline drift, which has high power but little information about the mixture, and so biases a fit.

A filter that is the same in every channel leaves the mixing matrix unchanged.
"""

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled
from flowbss.dsp.pca import compute_covariance, remove_mean
from flowbss.dsp.screening import find_jumps, select_rows

TREND_LENGTH = 8
BLOCK_COUNT = 32
MIN_BLOCK_LENGTH, MAX_BLOCK_LENGTH = 64, 2048
MIN_SLOW_GAIN = 100
"""The power of a very slow source over its power when high-passed."""


def remove_trend(x: Array) -> Array:
    """Each sample minus the mean of the previous `TREND_LENGTH`, except where those span a jump."""
    trend = sum(x[lag : lag - TREND_LENGTH] for lag in range(TREND_LENGTH)) / TREND_LENGTH
    return select_rows(
        x[TREND_LENGTH:] - trend, np.convolve(find_jumps(x), np.ones(TREND_LENGTH), "valid") == 0
    )


def measure_slow_fraction(z: Array) -> float:
    """The largest fraction of the power that is in the means of long blocks, in any direction of white z."""
    length = min(max(len(z) // BLOCK_COUNT, MIN_BLOCK_LENGTH), MAX_BLOCK_LENGTH)
    if (count := len(z) // length) < 8:
        return 0.0
    means = z[: count * length].reshape(count, length, -1).mean(axis=1)
    return float(np.linalg.eigvalsh(compute_covariance(means))[-1])


def apply_highpass(x: Array, starts: Array, time_constant: float) -> Array:
    """A first-order high-pass filter, which restarts at each jump and at the `starts` of segments."""
    bounds = np.union1d([*starts, len(x)], np.flatnonzero(find_jumps(x)) + 1)
    _subtract_running_mean(filtered := np.array(x, order="C"), bounds, float(time_constant))
    return remove_mean(filtered)[1]


def cancel_slow_leakage(W: Array, sample_count: int) -> Array:
    """Correct a fit of high-passed samples. W maps white z to outputs that have unit power when filtered.

    The filter hides a very slow source, so the fit leaves it in other outputs. Regression removes it,
    wherever that changes the fit by no more than its sampling error.
    """
    for index in np.argsort(-np.linalg.norm(W, axis=1)):
        if (power := np.vdot(W[index], W[index]).real) > MIN_SLOW_GAIN:
            weights = W @ W[index].conj() / power
            weights[np.abs(weights) ** 2 > min(20 / sample_count, 0.01)] = 0
            W = W - np.outer(weights, W[index])
    return W


@compiled
def _subtract_running_mean(x: Array, bounds: Array, time_constant: float) -> None:
    mean = np.empty(x.shape[1], x.dtype)
    for index in range(len(bounds) - 1):
        rows = x[bounds[index] : bounds[index + 1]]
        count = min(len(rows), int(time_constant))
        mean[:] = 0
        for t in range(count):  # Starting from the mean ahead avoids a transient.
            for i in range(len(mean)):
                mean[i] += rows[t, i] * (1 / count)
        for t in range(len(rows)):
            for i in range(len(mean)):
                rows[t, i] -= mean[i]
                mean[i] += rows[t, i] * (1 / time_constant)
