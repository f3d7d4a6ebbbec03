"""Choosing each channel's mapping to integers, so that codes stay exact and outliers cost no resolution."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

import numpy as np

from flowbss.arrays import Array
from flowbss.io.base import OutputFile, Reader, format_channel, format_list
from flowbss.metadata import Annotation, Calibration

CLIPPING_ANNOTATION = "BAD_clipped"
MIN_BULK_LEVELS = 2**10
"""The levels that the central 98% of a channel's values need. That is about 55 dB for Gaussian values."""
MAX_OUTLIER_SEGMENTS = 10
"""Peaks that recur more often are the signal, and are never clipped."""
QUANTILE_ROWS = 2000
STATUS_CODE_MASK = 2**16 - 1
"""BioSemi's Status has the trigger inputs in its low 16 bits, and the amplifier's flags above."""


def scale_to_digital(block: Array, calibrations: Sequence[Calibration]) -> Array:
    low, high, digital_min, digital_max = np.array([calibration[:4] for calibration in calibrations], float).T
    return np.asarray((block - low) * ((digital_max - digital_min) / (high - low)) + digital_min)


def mask_status_flags(file: OutputFile, recording: Reader) -> Reader:
    """For EDF's 16 bits: only the trigger codes of a 24-bit Status channel, if its flags vary too much."""
    signal, metadata = recording.signal, recording.signal.recording
    if "Status" not in signal.labels or metadata.channel_types.get("Status") != "trigger":
        return recording
    index, calibration = signal.labels.index("Status"), metadata.calibrations.get("Status")
    if not calibration or calibration.digital_max < 2**15 or calibration[0] == calibration[1]:
        return recording
    blocks = recording.select_channels([index]).read_blocks(recording.block_length)
    extremes = np.array([(block.min(), block.max()) for block in blocks])
    if calibration[:2] == calibration[2:4] and np.ptp(extremes) <= STATUS_CODE_MASK:
        return recording
    file.add_note("'Status' keeps its 16 trigger bits. Its amplifier flags need the 24 bits of .bdf.")

    def read_rows(start: int, count: int) -> Array:
        rows = recording.read(start, count).copy()
        rows[:, index] = (
            np.rint(scale_to_digital(rows[:, index], [calibration])).astype(int) & STATUS_CODE_MASK
        )
        return rows

    return replace(recording, read=read_rows)


def choose_calibrations(
    file: OutputFile, recording: Reader, full_scale: int
) -> tuple[list[Calibration], list[Annotation]]:
    """The calibrations, and an annotation for each clipped outlier.

    An unchanged channel keeps its calibration, and integers get a gain of 1. Any other spans its own range.
    """
    signal, invalid = recording.signal, Calibration(0, 1, -2 * full_scale, 2 * full_scale)
    originals = [signal.recording.calibrations.get(name, invalid) for name in signal.labels]
    candidates = [c if c[0] != c[1] and c.digital_min < c.digital_max else invalid for c in originals]
    digital_min, digital_max = np.array([candidate[2:4] for candidate in candidates]).T
    is_lossless = (digital_min >= -full_scale) & (digital_max < full_scale)
    is_integer, subsets = np.ones(signal.channels, bool), []
    minima, maxima = np.full(signal.channels, np.inf), np.full(signal.channels, -np.inf)
    for block in recording.read_blocks():
        minima, maxima = np.minimum(minima, block.min(axis=0)), np.maximum(maxima, block.max(axis=0))
        subsets.append(block[:: max(1, recording.length // QUANTILE_ROWS)].copy())
        if is_lossless.any():
            digital = scale_to_digital(block, candidates)
            is_lossless &= (abs(digital - np.rint(digital).clip(digital_min, digital_max)) < 1e-4).all(axis=0)
        is_integer[is_integer] = (block[:, is_integer] % 1 == 0).all(axis=0)
    bulk_ranges = np.quantile(np.vstack(subsets), [0.01, 0.99], axis=0, method="nearest").T.tolist()
    calibrations, annotations = [], []
    for index, (original, low, high) in enumerate(
        zip(originals, minima.tolist(), maxima.tolist(), strict=True)
    ):
        is_trigger = signal.recording.channel_types.get(signal.labels[index]) == "trigger"
        if is_lossless[index]:
            ranges = original[:4]
        elif is_integer[index] and (exact_ranges := _find_unit_gain_ranges(low, high, full_scale)):
            ranges = exact_ranges
        elif is_integer[index] and is_trigger:
            formats = ".bdf or .npz" if _find_unit_gain_ranges(low, high, 2**23) else ".npz"
            codes = f"the trigger codes of {format_channel(signal, index)}, from {low:.0f} to {high:.0f}"
            raise file.build_error(f"its integers can't store {codes}. Use {formats}.")
        else:
            limits, outliers = _find_outliers(
                file, recording, index, bulk_ranges[index], (low, high), full_scale
            )
            ranges = (*_round_range(*limits), -full_scale, full_scale - 1)
            annotations += outliers
        calibrations.append(Calibration(*ranges, *original[4:]))
    if annotations:
        outliers_text = format_list(
            [item.text.removeprefix(f"{CLIPPING_ANNOTATION} ") for item in annotations], 3
        )
        file.add_note(
            f"outliers would have left too few levels for the other samples, and were clipped and annotated "
            f"as {CLIPPING_ANNOTATION}: {outliers_text}. {'.bdf has more bits, and ' * (full_scale < 2**23)}"
            ".npz is exact."
        )
    return calibrations, annotations


def _find_unit_gain_ranges(low: float, high: float, full_scale: int) -> tuple[float, float, int, int] | None:
    """Physical and digital ranges of equal size, and identical if possible, as some readers assume."""
    if -full_scale <= low and high < full_scale:
        return -full_scale, full_scale - 1, -full_scale, full_scale - 1
    if (size := max(1, high - low)) < 2 * full_scale and low > -1e7 and low + size < 1e8:
        return low, low + size, -full_scale, int(size) - full_scale
    return None


def _find_outliers(
    file: OutputFile,
    recording: Reader,
    index: int,
    bulk_range: Sequence[float],
    value_range: tuple[float, float],
    full_scale: int,
) -> tuple[tuple[float, float], list[Annotation]]:
    """The range to store, and the segments outside it."""
    center, radius = float(np.mean(bulk_range)), float(np.ptp(bulk_range)) * full_scale / MIN_BULK_LEVELS
    # A bulk of round-off, as around an impulse, needs no resolution.
    if not np.ptp(value_range) * 1e-13 < radius < np.ptp(value_range) / 2:
        return value_range, []
    low, high, segments = center, center, list[list[float]]()
    for number, block in enumerate(recording.read_blocks()):
        values = block[:, index]
        is_outlier = np.abs(values - center) > radius
        low, high = values[~is_outlier].min(initial=low), values[~is_outlier].max(initial=high)
        for row in np.flatnonzero(is_outlier).tolist():
            position = number * recording.block_length + row
            if not segments or position > segments[-1][1] + (recording.signal.sample_rate or 0) / 10:
                segments.append([position, position, 0])
            segments[-1][1:] = position + 1, max(segments[-1][2], float(values[row]), key=abs)
        if len(segments) > MAX_OUTLIER_SEGMENTS:
            level_count = 2 * full_scale * np.ptp(bulk_range) / np.ptp(value_range)
            channel = format_channel(recording.signal, index)
            file.add_note(
                f"the peaks of {channel} leave {level_count:.0f} levels for the rest. .npz is exact."
            )
            return value_range, []
    label = recording.signal.labels[index]
    return (float(low), float(high)), [
        Annotation(start, stop - start, f"{CLIPPING_ANNOTATION} {peak:.7g} in channel {label}")
        for start, stop, peak in segments
    ]


def _round_range(low: float, high: float) -> tuple[float, float]:
    if high - low < 1e-90:  # A constant channel still needs a nonempty range.
        low, high = (low, low + abs(low)) if abs(low) > 1e-90 else (0, 1)
    return float(format_number(low, ROUND_FLOOR)), float(format_number(high, ROUND_CEILING))


def format_number(value: float, rounding: str) -> str:
    """The nearest number, in the direction of `rounding`, that fits a header field's 8 characters."""
    exact = Decimal(repr(float(value)))
    candidates = [Context(digits, rounding).plus(exact).normalize() for digits in range(8, 0, -1)]
    return next(text for number in candidates for text in (f"{number:f}", f"{number:e}") if len(text) <= 8)
