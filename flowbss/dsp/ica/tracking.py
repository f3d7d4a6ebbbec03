"""Online ICA without a step size: repeated maximum-likelihood fits of a window of past samples.

The window grows while the mixture is stationary, so the error decreases as fast as a batch fit's. When the
newest outputs appear dependent, a fit of those samples is compared with the current model on held-out data.
If it is better, the window is truncated. The previous model is restored if it soon proves better again, as
when a source only paused. Every decision falls on a fixed sample index, so chunk sizes have no effect.
"""

import math

import numpy as np
from numpy.typing import DTypeLike

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled
from flowbss.dsp.gaussianity import compute_gaussian_threshold, find_gaussian_outputs, measure_non_gaussianity
from flowbss.dsp.ica.dependence import compute_contrast, detect_dependence
from flowbss.dsp.ica.unmixing import FitOptions, Unmixing, fit_unmixing
from flowbss.dsp.overload import MAX_OUTPUT, OVERLOAD_LENGTH, REDUCED_OUTPUT
from flowbss.dsp.ring_buffer import append_rows, create_ring_buffer, get_last_rows
from flowbss.dsp.screening import BLOCK_LENGTH, find_usable_samples, select_rows
from flowbss.dsp.vectors import compute_power, matvec
from flowbss.state import State

TEST_SPANS = (1, 4, 16)
"""The lengths of the segments that are tested for a change, in hops."""
ROLLBACK_HOPS = 32
"""A truncation can be reverted for this many hops."""


def create_tracker(channels: int, sources: int, max_window: int, dtype: DTypeLike) -> State:
    hop = 512 * min(math.ceil(channels / 8), 8)  # The samples between two tests. More channels need more.
    mean, U = np.zeros(channels, dtype), np.zeros((sources, channels), dtype)
    return State(
        mean=mean,
        U=U,
        A=U.T.copy(),
        history=create_ring_buffer(max_window, channels, dtype),
        window=0,  # The newest samples of the history, which belong to the current mixture.
        unfitted_count=0,
        low_power_samples=create_ring_buffer(min(4 * hop, max_window), channels, dtype),
        block=np.zeros((hop, channels), dtype),
        block_index=0,
        previous=np.zeros((1, channels), dtype),
        repeat_count=0,
        overloads=np.zeros((sources, 2)),  # Each output's overloaded samples in this block, and their peak.
        max_output=MAX_OUTPUT,
        hop_count=0,
        change_count=0,
        previous_model=State(mean=mean.copy(), U=U.copy(), window=0, remaining_hops=0),
    )


def track_chunk(state: State, x: Array, options: FitOptions) -> Array:
    """The outputs for a chunk. Each comes from a fit of earlier samples only."""
    y, t = np.empty((len(x), len(state.U)), x.dtype), 0
    while t < len(x):
        block = state.block[: max(state.history.count, BLOCK_LENGTH)]  # Short at first, for a fast start.
        start = t
        t, state.block_index, state.repeat_count = _unmix_and_buffer(
            y, x, state.U, state.mean, state.previous, block, (t, state.block_index, state.repeat_count)
        )
        _limit_outputs(y[start:t], state.overloads, state.max_output)
        if state.block_index == len(block):
            state.block_index = 0
            _learn_block(state, block, options)
            state.overloads[:] = 0
    return y


@compiled
def _unmix_and_buffer(
    y: Array, x: Array, U: Array, mean: Array, previous: Array, block: Array, counters: tuple[int, int, int]
) -> tuple[int, int, int]:
    """Continue until x ends or the block is full. A long run of equal samples is not buffered."""
    centered, (t, block_index, repeat_count) = np.empty_like(mean), counters
    while t < len(x) and block_index < len(block):
        has_changed = False
        for i in range(len(mean)):
            has_changed |= x[t, i] != previous[0, i]
            previous[0, i] = block[block_index, i] = x[t, i]
            centered[i] = x[t, i] - mean[i]
        matvec(y[t], U, centered)
        repeat_count = 0 if has_changed else repeat_count + 1
        t, block_index = t + 1, block_index + (repeat_count <= BLOCK_LENGTH)
    return t, block_index, repeat_count


@compiled
def _limit_outputs(y: Array, overloads: Array, max_output: float) -> None:
    """Clip each output or, if its overload lasts, attenuate it until the refit at the end of the block."""
    for t in range(len(y)):
        for i in range(y.shape[1]):
            if compute_power(y[t, i]) > max_output**2:
                overloads[i, 0] += 1
                overloads[i, 1] = max(overloads[i, 1], abs(y[t, i]))
                if overloads[i, 0] < OVERLOAD_LENGTH:
                    y[t, i] *= max_output / abs(y[t, i])
            if overloads[i, 0] >= OVERLOAD_LENGTH:
                y[t, i] *= REDUCED_OUTPUT / overloads[i, 1]


def get_active_model(state: State) -> Unmixing:
    """The model of the nonzero outputs. The others exceed the input's rank."""
    indices = state.U.any(axis=1).nonzero()[0]
    return Unmixing(state.mean, state.U.take(indices, 0), state.A.take(indices, 1))


def select_usable_history(state: State, length: int) -> Array:
    """The newest `length` samples, without silence and clicks."""
    x = get_last_rows(state.history, length)
    return select_rows(x, find_usable_samples(x)) if len(x) else x


def _learn_block(state: State, block: Array, options: FitOptions) -> None:
    model = get_active_model(state)
    y = model.apply(block)
    powers = _compute_variances(y) if y.size else np.ones(1)
    if (
        powers.max() < 0.1
        and state.window >= len(state.low_power_samples.rows)
        and find_gaussian_outputs(y).all()
    ):
        _handle_low_power_block(state, block, options)
        return
    state.low_power_samples.count = 0
    _extend_history(state, block)
    state.hop_count += 1
    has_changed = _revert_truncation(state, block, y) or _truncate_at_change(state, model, y, options)
    is_growing = state.window < len(state.history.rows)
    has_level_rise = powers.min() > 100 and np.median(np.abs(y)) > 5  # The median ignores a click.
    has_level_rise |= state.overloads[:, 0].max() >= OVERLOAD_LENGTH
    if has_changed or has_level_rise or state.unfitted_count >= state.window // (4 if is_growing else 2):
        _refit_window(state, options, reinitialize=has_changed or state.window <= 4 * len(state.block))


def _compute_variances(y: Array) -> Array:
    """A faster `y.var(axis=0)` for few columns."""
    rows = np.ascontiguousarray(y.T)
    rows = rows - rows.sum(axis=1, keepdims=True) / len(y)
    return np.asarray(np.vecdot(rows, rows).real / len(y))


def _handle_low_power_block(state: State, block: Array, options: FitOptions) -> None:
    """Keep low-power noise from displacing the sources in the window, unless it proves to be a mixture."""
    append_rows(buffer := state.low_power_samples, block)
    if buffer.count < len(buffer.rows):
        return
    x, buffer.count = get_last_rows(buffer), 0
    y = fit_unmixing(x, options).apply(x)
    if (measure_non_gaussianity(y) > 1.5 * compute_gaussian_threshold(*x.shape)).any():
        _extend_history(state, x)
        _truncate_if_outdated(state, x, len(x), options)
        _refit_window(state, options, reinitialize=True)


def _extend_history(state: State, x: Array) -> None:
    append_rows(state.history, x)
    state.unfitted_count += len(x)
    for model in state, state.previous_model:
        model.window = min(model.window + len(x), len(state.history.rows))


def _truncate_at_change(state: State, model: Unmixing, newest: Array, options: FitOptions) -> bool:
    for span in TEST_SPANS:
        length = span * len(state.block)
        if not len(model.U) or 2 * length > state.window or state.hop_count % max(span // 2, 1):
            continue
        y = newest if length == len(newest) else model.apply(get_last_rows(state.history, length))
        if detect_dependence(y) and not _is_segment_too_short(y, span):
            x = select_usable_history(state, length)
            if len(x) > 0.75 * length and _truncate_if_outdated(state, x, length, options):
                return True
    return False


def _is_segment_too_short(y: Array, span: int) -> bool:
    """Whether an output varies too slowly, or pauses, for a valid test on `span` hops."""
    local_variances = y.reshape(8, -1, y.shape[1]).var(axis=1).mean(axis=0)
    is_slow, has_pause = (local_variances < 0.5 * y.var(axis=0)).any(), local_variances.min() < 0.01
    return bool((is_slow and span < TEST_SPANS[-1]) or (has_pause and span == TEST_SPANS[0]))


def _truncate_if_outdated(state: State, x: Array, length: int, options: FitOptions) -> bool:
    """Truncate the window to `length` if a fit of the first half of x is better on the second half."""
    training, held_out = np.array_split(x, 2)
    candidate, model = fit_unmixing(training, options), get_active_model(state)
    if not len(candidate.U) or not _is_more_independent(candidate.apply(held_out), model.apply(held_out)):
        return False
    if not (previous := state.previous_model).remaining_hops:
        previous.mean[:], previous.U[:] = state.mean, state.U
        previous.window, previous.remaining_hops = state.window, ROLLBACK_HOPS
        state.change_count += 1
    state.window = length
    return True


def _revert_truncation(state: State, block: Array, y: Array) -> bool:
    if not (previous := state.previous_model).remaining_hops:
        return False
    previous.remaining_hops -= 1
    is_usable = find_usable_samples(block)
    previous_y = (block[is_usable] - previous.mean) @ previous.U[previous.U.any(axis=1)].T
    if not y.size or is_usable.mean() < 0.75 or not _is_more_independent(previous_y, y[is_usable]):
        return False
    state.U[:], state.window, previous.remaining_hops = previous.U, previous.window, 0
    state.change_count -= 1
    return True


def _is_more_independent(y: Array, reference: Array) -> bool:
    """Whether y has a lower contrast than `reference`, significantly and in every quarter."""
    quarters = zip(np.array_split(y, 4), np.array_split(reference, 4), strict=True)
    gains = np.array([compute_contrast(old) - compute_contrast(new) for new, old in quarters])
    return bool(gains.min() > 0 and gains.mean() * len(y) > 4)


def _refit_window(state: State, options: FitOptions, reinitialize: bool) -> None:
    x = select_usable_history(state, state.window)
    if len(x) < min(BLOCK_LENGTH, 4 * x.shape[1]) or len(x) < 2 * x.shape[1]:
        return
    fit = fit_unmixing(x, options, None if reinitialize else get_active_model(state).U)
    # Greedy assignment: each output continues with its most correlated component, in the same phase.
    correlation = state.U @ fit.A
    correlation /= np.linalg.norm(correlation, axis=1, keepdims=True).clip(1e-150)
    magnitudes = np.abs(correlation)
    state.U[:], state.A[:], state.mean[:], state.unfitted_count = 0, 0, fit.mean, 0
    for _ in fit.U:
        output, component = np.unravel_index(magnitudes.argmax(), magnitudes.shape)
        phase = np.sign(correlation[output, component]) or 1
        state.U[output], state.A[:, output] = fit.U[component] * phase, fit.A[:, component] / phase
        magnitudes[output], magnitudes[:, component] = -1, -1
