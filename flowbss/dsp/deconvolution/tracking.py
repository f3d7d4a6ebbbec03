"""Causal deconvolution: when to refit the filters, and on how many past samples.

Samples are filtered as they arrive, and examined in blocks. The window grows while the channel is constant,
so fits become rare. It shrinks when successive blocks ask for the same correction, and restarts when an
output loses its non-Gaussianity. `refit.py` has the fit.
"""

import math

import numpy as np
from numpy.typing import DTypeLike

from flowbss.arrays import Array, allocate_zeros
from flowbss.dsp.deconvolution.block_filter import correlate_rows, filter_rows, render_outputs
from flowbss.dsp.deconvolution.bussgang import compute_target
from flowbss.dsp.deconvolution.frames import get_frame_size
from flowbss.dsp.deconvolution.refit import drop_filters, refit_filters
from flowbss.dsp.ring_buffer import append_rows, create_ring_buffer
from flowbss.state import State

MIN_BLOCK_LENGTH, FIRST_FIT_BLOCKS, DIAGNOSED_LENGTH = 1024, 2, 2**14
WINDOW_GROWTH, SEARCH_INTERVAL, REFIT_INTERVAL = 1.9, 4, 32
"""A fit is due after this growth, or this many maximum windows: without a filter to monitor, and with one."""
MAX_POWER_RATIO, POWER_DECAY = 20.0, 0.99
"""A block this far below the reference power is a pause, and one this far above is a new signal."""
MAX_WINDOW_ERROR = 0.02
"""A window never shrinks so far that a filter's estimation error would exceed this."""


def create_tracker(channels: int, count: int, order: int, delay: int, window: int, dtype: DTypeLike) -> State:
    """For `count` outputs. Stacked lags are oldest first, as they lie in `x`."""
    block_length, tap_count = max(MIN_BLOCK_LENGTH, get_frame_size(order)), channels * (order + 1)
    margin = 2 * order + delay
    return State(
        history=create_ring_buffer(window, channels, dtype),
        estimate_history=create_ring_buffer(DIAGNOSED_LENGTH, count, dtype),
        x=allocate_zeros((margin + block_length, channels), dtype),  # the current block, after a margin
        estimates=allocate_zeros((delay + block_length, count), dtype),
        y=allocate_zeros((block_length, count), dtype),
        sample_index=0,  # in the block
        taps=allocate_zeros((count, tap_count), dtype),  # zero for an output that has no filter
        paddings=allocate_zeros(count, np.int64),  # the delay after each filter
        estimate_weights=np.ones(count),
        exponents=np.ones(count),
        noise_powers=np.ones(count),  # of each filter's target, at the fit
        power_fractions=allocate_zeros(count),  # of each filter's source at the sensors
        miss_counts=allocate_zeros(count, np.int64),  # consecutive blocks that were too Gaussian
        basis=allocate_zeros((tap_count, tap_count), dtype),  # whitens a correlation with the stacked lags
        whitened_taps=allocate_zeros((count, tap_count), dtype),
        gradient_sums=allocate_zeros((2, count, tap_count), dtype),
        gradient_moments=allocate_zeros((2, 2, count)),  # the sums of their energies, and of those squared
        power=0.0,
        window_blocks=0,  # since the last change, so it may exceed the history
        fitted_blocks=0,
        gradient_count=0,
        next_fit_blocks=FIRST_FIT_BLOCKS,
        change_count=0,
    ).add_transient(order=order, delay=delay, margin=margin, max_blocks=math.ceil(window / block_length))


def track_chunk(s: State, x: Array, estimates: Array, learn: bool) -> Array:
    y, start = np.empty(estimates.shape, s.y.dtype), 0
    while start < len(x):
        first = s.sample_index
        count = min(len(x) - start, len(s.y) - first)
        rows, s.sample_index = slice(start, start + count), first + count
        s.x[s.margin + first :][:count], s.estimates[s.delay + first :][:count] = x[rows], estimates[rows]
        render_outputs(s.y, first, count, s.x, s.taps, s.paddings, s.estimates, s.estimate_weights)
        y[rows], start = s.y[first : first + count], start + count
        if s.sample_index == len(s.y):
            if learn:
                _learn_from_block(s)
            s.x[: s.margin], s.estimates[: s.delay] = s.x[len(s.y) :], s.estimates[len(s.y) :]
            s.sample_index = 0
    return y


def _learn_from_block(s: State) -> None:
    block = s.x[s.margin :]
    segments = block.reshape(8, -1)
    power = float(np.sort(np.vecdot(segments, segments).real)[3])
    if power * MAX_POWER_RATIO <= s.power:
        s.power *= POWER_DECAY if power else 1
        s.miss_counts[:] = 0
        return
    if power > MAX_POWER_RATIO * s.power:
        _resize_window(s, 0)
    s.power = max(power, POWER_DECAY * s.power)
    append_rows(s.history, block)
    append_rows(s.estimate_history, s.estimates[s.delay :])
    s.window_blocks, s.gradient_count = s.window_blocks + 1, s.gradient_count + 1
    if s.taps.any():
        _monitor_filters(s)
    if s.window_blocks >= s.next_fit_blocks:
        _fit_window(s, should_search=True)


def _resize_window(s: State, block_count: int) -> None:
    s.window_blocks, s.next_fit_blocks = block_count, FIRST_FIT_BLOCKS


def _fit_window(s: State, should_search: bool) -> None:
    block_count = min(s.window_blocks, s.max_blocks)
    if refit_filters(s, block_count * len(s.y), should_search):
        s.fitted_blocks = block_count
    _clear_gradients(s)
    latest = s.window_blocks + (REFIT_INTERVAL if s.taps.any() else SEARCH_INTERVAL) * s.max_blocks
    s.next_fit_blocks = min(round(WINDOW_GROWTH * s.window_blocks), latest)


def _clear_gradients(s: State) -> None:
    s.gradient_count, s.gradient_sums[...], s.gradient_moments[...] = 0, 0, 0


def _monitor_filters(s: State) -> None:
    x, indices = s.x[s.margin - s.order :], np.flatnonzero(s.taps.any(axis=1))
    y = filter_rows(x, s.taps[indices])
    rms = np.sqrt(np.vecdot(y, y).real / y.shape[1])[:, None]
    if not rms.all():
        return
    y /= rms
    targets = list(map(compute_target, y, s.exponents[indices], strict=True))

    # The correlation of an output with its target is zero for a Gaussian, with variance 1 / len(block).
    correlations = (1 + np.array([target.noise_power for target in targets])) ** -0.5
    is_miss = ~(correlations > 0.8 * (1 + s.noise_powers[indices]) ** -0.5 - 3 / math.sqrt(len(s.y)))
    s.miss_counts[indices] = (s.miss_counts[indices] + 1) * is_miss
    if (is_lost := s.miss_counts > 1).any():
        drop_filters(s, is_lost)
        _resize_window(s, 1)
        s.change_count += 1
    if is_miss.any():
        return

    # Two gradients, of zero mean for a constant channel: of the non-Gaussianity, and of second order.
    signals = np.concatenate([np.array([target.signal for target in targets]) - y, y])
    gradients = (correlate_rows(x, signals) @ s.basis).reshape(2, len(y), -1) / rms
    gradients[1] -= s.whitened_taps[indices]
    energies = np.vecdot(gradients, gradients).real
    s.gradient_sums[:, indices] += gradients
    s.gradient_moments[:, :, indices] += energies, energies**2
    if block_count := _measure_drift(s):
        shortest = s.noise_powers[indices].max() * s.taps.shape[1] / MAX_WINDOW_ERROR / len(s.y)
        block_count = max(min(block_count, s.fitted_blocks / 2 + 1), shortest, FIRST_FIT_BLOCKS + 1)
        s.window_blocks = min(s.window_blocks, math.ceil(block_count))
        _fit_window(s, should_search=False)
    elif s.gradient_count >= s.max_blocks:  # A long sum would dilute a new change.
        _clear_gradients(s)


def _measure_drift(s: State) -> float:
    """The number of blocks over which the gradients have had a significant mean, or else zero."""
    energy, squares = s.gradient_moments
    expected = energy * (1 + s.gradient_count / s.fitted_blocks)  # The fit's own error is in every block.
    threshold = 1 + 5 * math.sqrt(2 / s.taps.shape[1])
    is_drifting = np.vecdot(s.gradient_sums, s.gradient_sums).real > threshold * expected
    return float((energy[is_drifting] ** 2 / squares[is_drifting]).min()) if is_drifting.any() else 0.0
