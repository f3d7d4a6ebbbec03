"""A bounded set of samples to fit, drawn from a recording of any length."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.bursts import find_bursts
from flowbss.dsp.screening import BLOCK_LENGTH, find_constant_runs, find_usable_samples, select_rows
from flowbss.errors import SignalError
from flowbss.signals import Signal

MAX_ROWS = 2**18
MAX_VALUES = 2**24
SAMPLES_PER_CHANNEL = 10
SEGMENT_LENGTH = 1024
"""A long recording is subsampled in segments of this many samples, for a fit that needs time structure."""

type Intervals = Sequence[tuple[int, int]]
"""The start and stop index of each."""


def check_sample_count(samples: int, channels: int) -> None:
    """Reject an input that is too short to fit."""
    if samples < channels:
        raise SignalError(
            f"the input has {samples:,} samples of {channels:,} channels, so it looks like channels x "
            "samples. Transpose it: signals are samples x channels."
        )
    if samples < (minimum := max(BLOCK_LENGTH, SAMPLES_PER_CHANNEL * channels)):
        raise SignalError(
            f"too few samples: the input has {samples:,}, and {channels:,} channels need at least "
            f"{minimum:,}. Use a longer recording or fewer channels."
        )


def list_bad_intervals(signal: Signal) -> Intervals:
    """The samples under annotations whose text starts with BAD, in any case: the convention of MNE."""
    rate = signal.relative_rate
    return [
        (math.floor(start * rate), math.ceil((start + (length or 0)) * rate))
        for start, length, text, _ in signal.recording.annotations
        if text.lower().startswith("bad")
    ]


def collect_training_samples(chunks: Iterable[Array], channels: int, excluded: Intervals = ()) -> Array:
    """The subsampled recording, without silence, clicks, bursts of noise and the `excluded` intervals."""
    x, indices = subsample_recording(chunks, channels)
    return select_rows(x, _screen_samples(x, indices, excluded))


def collect_training_segments(
    chunks: Iterable[Array], channels: int, excluded: Intervals = ()
) -> list[Array]:
    """As `collect_training_samples`, but as segments of consecutive samples, in order and of any length."""
    x, indices = subsample_recording(chunks, channels, SEGMENT_LENGTH)
    is_usable = _screen_samples(x, indices, excluded)
    return np.split(select_rows(x, is_usable), np.flatnonzero(np.diff(indices[is_usable]) > 1) + 1)


def subsample_recording(
    chunks: Iterable[Array], channels: int, block_length: int = BLOCK_LENGTH
) -> tuple[Array, Array]:
    """The samples in double precision, and their indices.

    Beyond `MAX_ROWS` or `MAX_VALUES`, only evenly distributed blocks are retained.
    """
    retained: list[tuple[Array, Array]] = []
    fraction, sample_count, retained_count = 1.0, 0, 0

    def select_fraction(rows: Array, indices: Array) -> tuple[Array, Array]:
        if fraction == 1:
            return rows, indices
        # Multiples of the golden ratio are equidistributed, and alias with no period of the signal.
        keys = indices // block_length * 0.6180339887498949
        is_retained = keys - np.floor(keys) < fraction
        return select_rows(rows, is_retained), select_rows(indices, is_retained)

    for chunk in chunks:
        retained.append(select_fraction(chunk, np.arange(sample_count, sample_count + len(chunk))))
        sample_count += len(chunk)
        retained_count += len(retained[-1][0])
        while retained_count > min(MAX_ROWS, MAX_VALUES // channels):
            fraction /= 2
            retained = [select_fraction(*pair) for pair in retained]
            retained_count = sum(len(rows) for rows, _ in retained)
    check_sample_count(sample_count, channels)
    rows, indices = zip(*retained, strict=True)
    return np.concatenate(rows, dtype=np.result_type(rows[0], np.float64)), np.concatenate(indices)


def _screen_samples(x: Array, indices: Array, excluded: Intervals) -> Array:
    """A mask of the samples to fit."""
    is_usable, min_count = np.ones(len(x), bool), SAMPLES_PER_CHANNEL // 2 * x.shape[1]
    for start, stop in np.searchsorted(indices, excluded):
        is_usable[start:stop] = False
    if is_usable.sum() < min_count:
        raise SignalError(
            f"too few samples: all but {is_usable.sum():,} are annotated as BAD. Use a longer recording, or "
            "remove annotations."
        )
    # Bursts go first: relative to a strong one, the signal would be silence.
    is_usable &= ~find_bursts(x, is_usable & ~find_constant_runs(x))
    is_usable[np.flatnonzero(is_usable)] = find_usable_samples(select_rows(x, is_usable))
    if not is_usable.any():
        raise SignalError("the input is silent: every channel is constant. Check the recording.")
    if is_usable.sum() < min_count:
        raise SignalError(
            f"too few samples: all but {is_usable.sum():,} are silence. Use a longer recording."
        )
    return is_usable
