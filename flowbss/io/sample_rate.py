"""A table's sample rate, from its header or its time columns, which are checked for gaps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flowbss.arrays import Array
from flowbss.io import time_axis
from flowbss.io.base import InputFile, Reader
from flowbss.io.time_columns import WINDOW_ROWS, Column, is_time_name

RATE_TOLERANCE = 0.01
"""The relative difference up to which a header and a time column give the same rate."""


class _Timing(NamedTuple):
    duration: float
    step_count: int
    deviation: float
    """The maximum distance of a time from the uniform axis."""
    gap: str | None
    """The evidence of the first gap."""


def infer_sample_rate(
    file: InputFile, table: Reader, columns: Sequence[Column], header_rate: float | None = None
) -> float | None:
    """Check the time columns for gaps, and add a note for each. Only exact times overrule a header."""
    rates = [_measure_rate(file, table.select_channels([column.position]), column) for column in columns]
    source, override = None, file.options.sample_rate
    for column, rate in zip(columns, rates, strict=True):
        if rate and (not header_rate or _overrules_header(column, rate / header_rate)):
            source = column
            break
    sample_rate = rates[[column is source for column in columns].index(True)] if source else header_rate
    for column, rate in zip(columns, rates, strict=True):
        meaning = "an index" if column.is_index else "the time" if rate else "a time or an index"
        message = f"{column} is {meaning}, not a sensor."
        if rate and override:
            message += f" It gives {rate:.9g} Hz, and {override:.9g} Hz is used as requested."
        elif column is source:
            subject = "It" if column.seconds_per_unit else "Taken as seconds, it"
            message += f" {subject} sets the rate to {rate:.9g} Hz (--sample-rate overrides that)."
            message += f" The header's {header_rate:.9g} Hz contradicts it." if header_rate else ""
        elif rate and sample_rate and abs(rate / sample_rate - 1) > RATE_TOLERANCE:
            message += f" It suggests {rate:.9g} Hz, which is not used."
        elif not sample_rate and not override:
            message += " It gives no rate (--sample-rate does)."
        is_certain = file.options.time_column is not None or is_time_name(column.name)
        file.add_note(message, **({} if is_certain else column.sensor_remedy))
    if header_rate and not source and not override:
        file.add_note(f"a header line sets the rate to {header_rate:.9g} Hz (--sample-rate overrides that).")
    return sample_rate


def _overrules_header(column: Column, rate_ratio: float) -> bool:
    """As in a file that was decimated under its old header."""
    is_exact = bool(column.seconds_per_unit) and time_axis.is_uniform(column.head)
    return is_exact and abs(rate_ratio - 1) > RATE_TOLERANCE


def _measure_rate(file: InputFile, reader: Reader, column: Column) -> float | None:
    """The rate with the fewest digits that fits the column, if its unit is known or can only be seconds."""
    duration, step_count, deviation, gap = _measure_exact_times(reader, column)
    if gap and not column.is_index and time_axis.has_jitter(column.head):
        duration, step_count, deviation, gap = _measure_jittery_times(reader, column)
    if gap:
        file.report_gap(gap, **column.sensor_remedy)
    if duration <= 0 or column.is_index or (not column.seconds_per_unit and duration / step_count > 0.999):
        return None
    rate = step_count / duration / (column.seconds_per_unit or 1.0)
    candidates = (float(f"{rate:.{digits}g}") for digits in range(3, 18))
    return next(value for value in candidates if abs(value / rate - 1) <= max(2 * deviation / duration, 1e-9))


def _read_times(reader: Reader, start: int, stop: int) -> Array:
    times = reader.read(start, min(stop, reader.length) - start)[:, 0].real
    return np.where(np.isfinite(times), times, np.nan)


def _describe_gap(column: Column, times: Array, is_gap: Array, start: int, period: float) -> str | None:
    if not is_gap.any():
        return None
    row = int(np.argmax(is_gap))
    jump = f"{column} goes from {times[row]:.15g} to {times[row + 1]:.15g} at row {start + row + 1}"
    return f"{jump}, and its usual step is {period:.6g}"


def _measure_exact_times(reader: Reader, column: Column) -> _Timing:
    """Every step must be near the period, except for rounding and a counter's wraparound."""
    duration, step_count, deviation, period, gap = 0.0, 0, 0.0, 0.0, None
    for start in range(0, reader.length - 1, WINDOW_ROWS):
        times = _read_times(reader, start, start + WINDOW_ROWS + 1)
        steps, is_rounded = np.diff(times), not column.is_index and time_axis.is_rounded(times)
        if not start and (finite := steps[np.isfinite(steps)]).size:
            period = float(np.mean(finite) if is_rounded else np.quantile(finite, 0.5, method="lower"))
        # A format such as %g loses decimals as the time grows, until its resolution exceeds the period.
        resolution = time_axis.estimate_resolution(times) if start and not column.is_index else 0.0
        tolerance = 1.01 * resolution if resolution > 1.01 * period else 0.6 * period
        is_regular = (np.abs(steps - period) < tolerance) | is_rounded
        is_gap = ~(is_regular | np.isnan(steps))
        if period == 1 and is_gap.any():
            is_gap &= ~time_axis.find_wraparounds(times, column.head)
        gap = gap or _describe_gap(column, times, is_gap, start, period)
        duration, step_count = duration + float(steps[is_regular].sum()), step_count + int(is_regular.sum())
        deviation = max(deviation, time_axis.compute_max_deviation(steps[is_regular]))
    return _Timing(duration, step_count, deviation, gap)


def _measure_jittery_times(reader: Reader, column: Column) -> _Timing:
    """Times of arrival. Each window has a margin, so that a delay can be seen to end."""
    (period, jitter), margin = time_axis.estimate_jitter(column.head), time_axis.MAX_DELAY_ROWS
    duration, step_count, gap = 0.0, 0, None
    for start in range(0, reader.length - 1, WINDOW_ROWS):
        first = max(0, start - margin)
        times = _read_times(reader, first, start + WINDOW_ROWS + margin + 1)
        is_gap = time_axis.find_lasting_jumps(times, period, jitter)[start - first :][:WINDOW_ROWS]
        times = times[start - first :][: WINDOW_ROWS + 1]
        steps = np.diff(times)[~is_gap]
        gap = gap or _describe_gap(column, times, is_gap, start, period)
        duration, step_count = duration + float(np.nansum(steps)), step_count + int(np.isfinite(steps).sum())
    return _Timing(duration, step_count, jitter, gap)
