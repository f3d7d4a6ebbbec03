"""Tests for how a column of numbers increases. Each tolerates a few gaps, which are reported later."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from flowbss.arrays import Array

MAX_DELAY_ROWS = 512
"""A logger that stalls has caught up within this many rows."""
UNIX_SECONDS = (1e9, 4e9)
"""From 2001 to 2096."""


def estimate_resolution(values: Array) -> float:
    """The unit of the last decimal digit that the final values were written with."""
    values = values[-12:]
    for decimals in range(13):
        if np.all(np.abs(values - values.round(decimals)) <= 4 * np.spacing(np.abs(values))):
            return 10.0**-decimals
    return 0.0


def compute_max_deviation(steps: Array) -> float:
    """The maximum distance of the accumulated steps from the straight line between their ends."""
    return float(np.abs(np.cumsum(steps - steps.mean())).max()) if steps.size else 0.0


def _find_regular_steps(values: Array) -> Array | None:
    """The steps within half of the median, if nearly all are, and if at most one is negative."""
    steps = np.diff(values)
    if not steps.size or np.sum(steps < 0) > 1:
        return None
    regular: Array = steps[np.abs(steps - np.median(steps)) < np.median(steps) / 2]
    return regular if len(steps) - len(regular) <= (len(steps) + 3) // 10 else None


def is_uniform(values: Array) -> bool:
    """Whether the values are linear except for rounding, to decimal digits or to single precision."""
    if (steps := _find_regular_steps(values)) is None:
        return False
    peak, is_float32 = np.abs(values).max(), np.array_equal(values, values.astype(np.float32))
    spacing = float(np.spacing(np.float32(peak) if is_float32 else peak))
    resolution = max(estimate_resolution(values), 4 * spacing)
    tolerance = (len(values) - len(steps) + 0.01) * resolution + 1e-6 * float(steps[0])
    return compute_max_deviation(steps) <= tolerance


def is_approximately_uniform(values: Array) -> bool:
    """Whether the steps are rounded, or jitter as a logger's do. A slow sensor's change smoothly."""
    steps = _find_regular_steps(values)
    has_jitter = steps is not None and len(steps) > 2 and np.diff(steps).std() >= steps.std() / 2
    return bool(has_jitter) or is_rounded(values)


def is_rounded(values: Array) -> bool:
    """Whether nonuniform steps come from a linear ramp written with too few digits, and not from gaps."""
    steps = np.diff(values)
    if not steps.size or not np.all(steps >= 0):
        return False
    median = np.median(steps)
    is_systematic = np.sum(np.abs(steps - median) > median / 2) >= max(5, 0.03 * len(steps) if median else 0)
    return bool(is_systematic) and compute_max_deviation(steps) <= 1.01 * estimate_resolution(values)


def has_jitter(values: Array) -> bool:
    """Whether steps repeat a time or take many sizes. Rounding gives two sizes, and lost rows long steps."""
    steps = np.diff(values)
    if len(steps) < 8 or is_rounded(values) or (median := np.median(steps)) < 0:
        return False
    return bool(
        np.sum(steps == 0) >= 3 or len(np.unique(np.rint(100 * steps[steps < 1.4 * median] / median))) > 2
    )


def estimate_jitter(times: Array) -> tuple[float, float]:
    """The period, and the typical peak-to-peak deviation from it. Medians make both robust to a gap."""
    lag = len(times) // 4
    period = float(np.median(times[lag:] - times[:-lag])) / lag
    segments = np.array_split(times - period * np.arange(len(times)), 4)
    return period, float(np.median([np.ptp(segment) for segment in segments]))


def find_lasting_jumps(times: Array, period: float, jitter: float) -> Array:
    """For each step, whether it shifts all the times that follow. A delay shifts only a few."""
    delays = np.nan_to_num(times - period * np.arange(len(times)), nan=np.inf)
    padded = np.pad(delays, MAX_DELAY_ROWS - 1, constant_values=np.inf)
    minima = sliding_window_view(padded, MAX_DELAY_ROWS).min(axis=1)
    shifts, steps = minima[MAX_DELAY_ROWS:] - minima[: len(times) - 1], np.diff(times)
    tolerance = max(0.6 * period, 2 * jitter)
    is_forward = (shifts > tolerance) & (steps - period > tolerance)
    return np.asarray(is_forward | ((shifts < -tolerance) & (steps < -tolerance)))


def find_unix_time_unit(values: Array) -> float | None:
    """The unit in seconds, if the values are Unix times that increase by less than a month."""
    if (
        len(values) < 2
        or not 0 < values[-1] - values[0] < values[0] / 500
        or np.mean(np.diff(values) >= 0) < 0.9
    ):
        return None
    return next(
        (u for u in (1.0, 1e-3, 1e-6, 1e-9) if UNIX_SECONDS[0] < values[0] * u < UNIX_SECONDS[1]), None
    )


@np.errstate(all="ignore")
def find_wraparounds(values: Array, head: Array) -> Array:
    """For each step, whether a counter restarts: after 2^n - 1, or as it does repeatedly in `head`."""
    is_binary = (values[1:] == 0) & (values[:-1] >= 15) & (np.log2(values[:-1] + 1) % 1 == 0)
    is_periodic = np.sum(np.diff(head) == -np.ptp(head)) > 1 and np.ptp(head) >= 9
    return np.asarray(is_binary | (is_periodic & (np.diff(values) == -np.ptp(head))))


def is_counter(values: Array) -> bool:
    return len(values) > 1 and bool(np.mean((np.diff(values) == 1) | find_wraparounds(values, values)) >= 0.9)
