"""FIR kernels on samples x channels. A filter is one row of stacked lags, oldest first."""

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.array_views import slice_last_axis
from flowbss.compiler.jit import compiled
from flowbss.dsp.vectors import compute_power, dot

MAX_AMPLITUDE = 100.0
"""Outputs have unit power. More than this is from a filter that was fitted to a much weaker signal."""


@compiled
def filter_rows(x: Array, taps: Array) -> Array:
    """Filters x samples, for each sample that has all its lags in `x`."""
    values, m, size = x.ravel(), x.shape[1], taps.shape[1]
    y = np.empty((len(taps), len(x) - size // m + 1), x.dtype)
    for i in range(len(taps)):
        for k in range(y.shape[1]):
            y[i, k] = dot(taps[i], slice_last_axis(values, k * m, size))
    return y


@compiled
def correlate_rows(x: Array, signals: Array) -> Array:
    """The mean of conj(stacked lags) times each signal, which is timed like an output of `filter_rows`."""
    m, length = x.shape[1], signals.shape[1]
    sums = np.zeros((len(signals), (len(x) - length + 1) * m), x.dtype)
    columns = np.ascontiguousarray(np.conj(x).T)
    for i in range(len(signals)):
        for a in range(sums.shape[1]):
            sums[i, a] = dot(signals[i], slice_last_axis(columns[a % m], a // m, length)) / length
    return sums


@compiled
def render_outputs(
    y: Array, first: int, count: int, x: Array, taps: Array, paddings: Array, estimates: Array, weights: Array
) -> None:
    """Fill `count` rows of `y` with a weighted mean of filters and estimates. `x` ends where `y` does."""
    values, m, size = x.ravel(), x.shape[1], taps.shape[1]
    for i in range(len(taps)):
        offset = (len(x) - len(y) + 1 - paddings[i]) * m - size
        for k in range(first, first + count):
            value = weights[i] * estimates[k, i]
            if weights[i] < 1:
                value += (1 - weights[i]) * dot(taps[i], slice_last_axis(values, offset + k * m, size))
            is_limited = compute_power(value) > MAX_AMPLITUDE**2
            y[k, i] = value * (MAX_AMPLITUDE / abs(value)) if is_limited else value
