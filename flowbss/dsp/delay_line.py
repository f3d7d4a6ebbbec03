"""The last few samples of a signal as one contiguous window, for the kernels in `simd_kernels`.

Each sample is stored twice, a period apart, so that the window never wraps and nothing is shifted. A new
sample is written as part of the same vector that will be read, for the reason that `store_lane` gives.
"""

import math
from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from flowbss.arrays import Array
from flowbss.compiler.array_views import slice_last_axis
from flowbss.compiler.jit import inline
from flowbss.compiler.simd import (
    allocate_padded,
    broadcast_scalar,
    count_lanes,
    load_vector,
    round_up_to_lanes,
    splice_vectors,
    store_vector,
)
from flowbss.dsp.simd_kernels import store_lane
from flowbss.state import Entries, State


class DelayLine(State):
    """A checkpoint stores only its window."""

    def export_entries(self, is_compiled: bool = False) -> Entries:
        return {"window": self.slice_window(self.samples, int(self.head[0]))}

    def import_entries(self, entries: Mapping[str, Array | None], is_compiled: bool = False) -> Self:
        self.head[0] = 0
        self.slice_window(self.samples, 0)[...] = entries["window"]
        if self.is_newest_first:
            self.slice_window(self.samples, self.period)[...] = entries["window"]
        return self

    def slice_window(self, samples: Array, head: int) -> Array:
        start = head if self.is_newest_first else head + self.period + 1 - self.size
        return samples[:, start : start + self.size]


def create_delay_line(
    size: int, stride: int, dtype: DTypeLike, rows: int = 1, is_newest_first: bool = True
) -> DelayLine:
    """Rows of zeros, each with a window of `size` elements that advances by `stride` with each sample."""
    period = stride * math.ceil((round_up_to_lanes(size, dtype) + round_up_to_lanes(1, dtype)) / stride)
    samples = allocate_padded((rows, 2 * period + round_up_to_lanes(1, dtype)), dtype)
    return DelayLine(
        samples=samples, head=np.zeros(1, np.int64), size=size, period=period, is_newest_first=is_newest_first
    )


@inline
def push_sample(line: State, x: Array) -> Array:
    """Add a sample to a line of one row, and return the window."""
    samples = line.samples[0]
    line.head[0] = head = (line.head[0] or line.period) - len(x)
    if len(x) <= count_lanes(samples):
        newest = load_vector(samples, head)
        for i in range(len(x) - 1, -1, -1):
            newest = splice_vectors(broadcast_scalar(x[i], samples), i + 1, newest)
        store_vector(samples, head, newest)
    for i in range(len(x)):
        if len(x) > count_lanes(samples):
            samples[np.uint64(head + i)] = x[i]
        samples[np.uint64(head + line.period + i)] = x[i]
    return get_window(line)


@inline
def get_window(line: State) -> Array:
    """Element `p * channels + i` is channel i, p samples ago."""
    window: Array = slice_last_axis(line.samples[0], line.head[0], line.size)
    return window


@inline
def push_rows(line: State, x: Array, is_newest_first: bool) -> Array:
    """Add a channel's sample to each row, and return the window as channels x lags."""
    samples, previous_head = line.samples, line.head[0]
    if is_newest_first:
        head = start = (previous_head or line.period) - 1
        newest_index, mirror_index = 0, head + line.period
    else:
        head = previous_head + 1 if previous_head + 1 < line.period else 0
        start, newest_index, mirror_index = head + line.period + 1 - line.size, line.size - 1, head
    line.head[0] = head
    lane = newest_index & (count_lanes(samples) - 1)
    for i in range(len(x)):
        store_lane(samples, (i, start + newest_index - lane), lane, x[i])
        samples[i, np.uint64(mirror_index)] = x[i]
    window: Array = slice_last_axis(samples, start, line.size)
    return window
