"""A learning curve in bounded memory: squared errors and their counts, as sources x windows."""

from typing import Any

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled
from flowbss.dsp.vectors import compute_power
from flowbss.state import State

MAX_POINTS = 4096


def create_curve(window: int, source_count: int) -> State:
    errors, counts = np.zeros((2, source_count, 0))
    return State(window=window, errors=errors, counts=counts)


def extend_curve(curve: State, sample_count: int) -> None:
    """Add the points for `sample_count` samples. The window doubles to stay within `MAX_POINTS`."""
    while sample_count > MAX_POINTS * curve.window:
        curve.window *= 2
        pairs = np.arange(0, curve.errors.shape[1], 2)
        curve.errors, curve.counts = (np.add.reduceat(x, pairs, axis=1) for x in (curve.errors, curve.counts))
    if missing_count := -(-sample_count // curve.window) - curve.errors.shape[1]:
        zeros = np.zeros((len(curve.errors), missing_count))
        curve.errors, curve.counts = np.hstack([curve.errors, zeros]), np.hstack([curve.counts, zeros])


def compute_mean_errors(curve: State) -> Array:
    """Points x sources, with NaN for a window that has no sample."""
    return np.asarray(curve.errors / np.where(curve.counts > 0, curve.counts, np.nan)).T


@compiled
def add_errors(
    start: int, y: Array, s: Array, gain: Any, power: float, window: int, errors: Array, counts: Array
) -> None:
    """Add |gain y - s|^2 / power to the point of each sample from index `start`. No power adds nothing."""
    offset = 0
    while power and offset < len(s):
        point = (start + offset) // window
        estimates, targets, total = y[offset : (point + 1) * window - start], s[offset:], 0.0
        for t in range(len(estimates)):
            total += compute_power(gain * estimates[t] - targets[t])
        errors[point] += total / power
        counts[point] += len(estimates)
        offset += len(estimates)
