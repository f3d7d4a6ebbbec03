"""A long multichannel FIR filter, a chunk at a time."""

import numpy as np
from numpy.typing import DTypeLike

from flowbss.arrays import Array, allocate_zeros
from flowbss.compiler.jit import compiled
from flowbss.dsp.vectors import compute_power
from flowbss.state import State

MAX_SPARSE_LAGS = MAX_DIRECT_SAMPLES = 16
MIN_RELATIVE_POWER = 1e-10
"""An FFT's rounding error follows its largest input, so an input far below that gets an FFT of its own."""


def create_convolver(taps: Array, dtype: DTypeLike) -> State:
    """`taps` is lags x outputs x inputs. `cache` holds them as one matrix, and their FFT at each size."""
    past = allocate_zeros((len(taps) - 1, taps.shape[2]), np.result_type(dtype, taps))
    return State(past=past).add_transient(taps=taps, lags=np.flatnonzero(taps.any(axis=(1, 2))), cache={})


def convolve_chunk(state: State, x: Array) -> Array:
    """By overlap-save, or directly where the taps are sparse or the chunk is short."""
    order, count = len(state.past), len(x)
    x = np.concatenate([state.past, x])
    state.past = x[count:]
    if len(state.lags) <= MAX_SPARSE_LAGS:
        y = np.zeros((count, state.taps.shape[1]), x.dtype)
        for lag in state.lags:
            y += x[order - lag : order - lag + count] @ state.taps[lag].T
        return y
    if count <= MAX_DIRECT_SAMPLES:
        if "matrix" not in state.cache:
            state.cache["matrix"] = state.taps[::-1].transpose(1, 0, 2).reshape(state.taps.shape[1], -1)
        return np.array([state.cache["matrix"] @ x[t : t + order + 1].ravel() for t in range(count)])
    return _convolve_by_fft(state, x)


def _convolve_by_fft(state: State, x: Array) -> Array:
    """The outputs after the first `order`. Silence gives exact zeros, wherever the chunk begins and ends."""
    order, first_lag, last_lag = len(state.past), state.lags[0], state.lags[-1]
    size = 1 << (len(x) - 1).bit_length()
    forward, inverse = (np.fft.fft, np.fft.ifft) if np.iscomplexobj(x) else (np.fft.rfft, np.fft.irfft)
    if size not in state.cache:
        state.cache[size] = forward(state.taps.transpose(1, 2, 0), size)
    y = inverse(np.einsum("oif,if->of", state.cache[size], forward(x.T, size)))[:, order : len(x)].T
    used = x[order - last_lag : len(x) - first_lag]
    for start, stop in _find_low_power_runs(
        x, order - last_lag, len(x) - first_lag, last_lag - first_lag + 1
    ):
        segment = np.pad(used[start:stop], [(order - last_lag, first_lag), (0, 0)])
        is_silent = not segment.any()
        y[start : start + len(segment) - order] = 0 if is_silent else _convolve_by_fft(state, segment)
    return y


@compiled
def _find_low_power_runs(x: Array, first: int, end: int, min_length: int) -> list[tuple[int, int]]:
    """The start and stop, in x[first:end], of each run of `min_length` or more samples far below x's peak."""
    powers = np.zeros(len(x))
    for t in range(len(x)):
        for value in x[t]:
            powers[t] += compute_power(value)
    threshold, start, runs = MIN_RELATIVE_POWER * powers.max(), 0, []
    for t in range(end - first + 1):
        if t == end - first or not powers[first + t] < threshold:
            if t - start >= min_length:
                runs.append((start, t))
            start = t + 1
    return runs
