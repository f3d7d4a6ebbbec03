"""The last rows of a signal that comes in chunks."""

import numpy as np
from numpy.typing import DTypeLike

from flowbss.arrays import Array, allocate_zeros
from flowbss.state import State


def create_ring_buffer(rows: int, channels: int, dtype: DTypeLike) -> State:
    return State(rows=allocate_zeros((rows, channels), dtype), count=0)


def append_rows(buffer: State, x: Array) -> None:
    size = len(buffer.rows)
    buffer.count += len(x)
    x = x[-size:]
    start = (buffer.count - len(x)) % size
    first_count = min(size - start, len(x))
    buffer.rows[start : start + first_count] = x[:first_count]
    buffer.rows[: len(x) - first_count] = x[first_count:]


def get_last_rows(buffer: State, rows: int | None = None) -> Array:
    """A copy of the newest rows, oldest first: by default, all that it holds."""
    size = len(buffer.rows)
    rows = min(size if rows is None else rows, size, buffer.count)
    end = buffer.count % size
    return np.concatenate([buffer.rows[size - max(rows - end, 0) :], buffer.rows[max(end - rows, 0) : end]])
