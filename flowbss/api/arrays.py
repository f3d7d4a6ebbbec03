"""Arrays as the endpoints of a graph."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from flowbss.arrays import MAX_CHANNELS, Array, get_signal_dtype
from flowbss.errors import InputError, NodeError
from flowbss.node import Context, Node
from flowbss.signals import Signal
from flowbss.state import State

HUGE_PAGE_BYTES = 2**21


class ArraySource(Node):
    """An array from Python."""

    role = "source"
    inputs: ClassVar = {}

    samples: Any
    names: tuple[str, ...] | None = None

    def describe(self, context: Context) -> Signal:
        length, channels = self.samples.shape
        return Signal(
            channels, get_signal_dtype(self.samples.dtype), context.runtime.sample_rate, length, self.names
        )

    def initial_state(self, context: Context) -> State:
        return State(dtype=get_signal_dtype(self.samples.dtype))

    def process(self, state: State, context: Context, span: range) -> Array:
        return np.asarray(self.samples[span.start : span.stop], state.dtype, order="C")


class ArraySink(Node):
    """Keeps a signal for Python."""

    role = "sink"
    outputs: ClassVar = {}
    is_sink = True

    max_bytes: int | None = None
    truncate: bool = False
    """Whether to keep the start of a signal that exceeds `max_bytes`, or none of it."""

    def initial_state(self, context: Context) -> State:
        signal, row_count = context.input, context.samples or 0
        row_bytes = signal.channels * signal.dtype.itemsize
        capacity = row_count if self.max_bytes is None else min(row_count, self.max_bytes // row_bytes)
        if capacity < row_count and not self.truncate:
            return State(buffer=None, count=0)
        try:
            return State(buffer=_allocate_samples(capacity, signal), count=0)
        except MemoryError:
            raise NodeError(f"{row_count:,} samples don't fit in memory. Write them to a file.") from None

    def process(self, state: State, context: Context, x: Array) -> None:
        if state.buffer is not None:
            x = x[: len(state.buffer) - state.count]
            state.buffer[state.count : state.count + len(x)] = x
            state.count += len(x)

    def export_samples(self, state: State, context: Context) -> Array | None:
        return state.buffer[: state.count] if self.max_bytes is None else None

    def import_samples(self, state: State, context: Context, samples: Array) -> None:
        if state.buffer is not None:
            earlier_count = math.ceil(context.runtime.clock * context.input.relative_rate)
            state.buffer = _allocate_samples(earlier_count + len(state.buffer), context.input)
            self.process(state, context, samples)

    @staticmethod
    def get_samples(state: State, signal: Signal) -> Array:
        """A record's samples become a structured array, with its fields by name."""
        samples: Array = state.buffer[: state.count]
        fields = [(name, signal.dtype, shape) for name, shape in signal.fields.items()]
        return samples.view(fields)[:, 0] if fields else samples


def convert_to_samples(x: ArrayLike) -> Array:
    """Samples x channels. One dimension is one channel."""
    try:
        samples = np.asarray(x)
    except ValueError:
        raise InputError("the input's rows differ in length. Give an array of samples x channels.") from None
    if samples.dtype.kind not in "biufc":
        raise InputError(f"the input should hold numbers, but holds {samples.dtype}.")
    if type(x) is not np.ndarray and np.ma.is_masked(x):
        raise InputError("the input has masked values. Fill or remove them.")
    if samples.ndim not in (1, 2):
        raise InputError(f"the input should be samples x channels, but has {samples.ndim} dimensions.")
    return samples[:, None] if samples.ndim == 1 else samples


def create_array_source(x: ArrayLike) -> ArraySource:
    samples = convert_to_samples(x)
    rows, channels = samples.shape
    if not samples.size:
        raise InputError("the input has no samples.")
    if channels > max(rows, 64) or channels > MAX_CHANNELS:
        cause = "looks like channels x samples, not samples x channels. Pass its transpose"
        cause = cause if rows < channels else f"is too wide. The limit is {MAX_CHANNELS:,} channels"
        raise InputError(f"the input is {rows:,} x {channels:,}, which {cause}.")
    columns = getattr(x, "columns", None)  # a data frame
    return ArraySource(samples=samples, names=None if columns is None else tuple(map(str, columns)))


def _allocate_samples(row_count: int, signal: Signal) -> Array:
    """On huge pages if it fills half of one, since faulting in small ones takes longer than most nodes do.

    NumPy requests them for any array of two or more.
    """
    byte_count = row_count * signal.channels * signal.dtype.itemsize
    if byte_count < HUGE_PAGE_BYTES // 2:
        return np.empty((row_count, signal.channels), signal.dtype)
    memory = np.empty(byte_count + 2 * HUGE_PAGE_BYTES, np.uint8)
    start = -memory.ctypes.data % HUGE_PAGE_BYTES
    return memory[start : start + byte_count].view(signal.dtype).reshape(row_count, signal.channels)
