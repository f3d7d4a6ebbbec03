"""Arrays that stay on disk. They are read, not mapped, as mapped pages would count as resident memory."""

import math
import os
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np

from flowbss.arrays import Array, get_signal_dtype
from flowbss.io.base import InputFile, Reader
from flowbss.signals import Signal

MAX_UNAMBIGUOUS_COLUMNS = 8
"""An array with more columns than this, and more columns than rows, is probably channels x samples."""


class LazyArray(Protocol):
    """An array that loads its rows when it is sliced. A NumPy array qualifies."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def transpose(self) -> LazyArray: ...
    def __getitem__(self, rows: slice, /) -> Array: ...


@dataclass(frozen=True)
class RawArray:
    """An uncompressed array in a file."""

    stream: IO[bytes]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int = 0
    is_column_major: bool = False

    def transpose(self) -> RawArray:
        return replace(self, shape=self.shape[::-1], is_column_major=not self.is_column_major)

    def __getitem__(self, rows: slice, /) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        column_count = math.prod(self.shape[1:])
        values = np.empty((stop - start) * column_count, self.dtype)
        if self.is_column_major and stop - start < self.shape[0]:
            for index, column in enumerate(values.reshape(column_count, stop - start)):
                self._read_into(column, index * self.shape[0] + start)
        else:
            self._read_into(values, start * column_count)
        return values.reshape((stop - start, *self.shape[1:]), order="F" if self.is_column_major else "C")

    def _read_into(self, values: Array, start: int) -> None:
        self.stream.seek(self.offset + start * self.dtype.itemsize)
        if self.stream.readinto(values.view(np.uint8)) < values.nbytes:  # type: ignore[attr-defined]
            raise EOFError("unexpected end of file")


class Spool:
    """Rows in a temporary file, which is deleted with `resources` or when the process exits."""

    def __init__(self, resources: ExitStack, signal: Signal, directory: Path | None = None) -> None:
        self.stream = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        resources.callback(self._close_stream)
        self.signal, self.length, self._directory = signal, 0, directory or tempfile.gettempdir()

    def _close_stream(self) -> None:
        with suppress(OSError):  # On a full disk, closing repeats the error that has been reported.
            self.stream.close()

    def append_rows(self, rows: Array) -> None:
        try:
            self.stream.seek(0, os.SEEK_END)
            self.stream.write(np.ascontiguousarray(rows, self.signal.dtype).reshape(-1).view(np.uint8).data)
            self.stream.flush()
        except OSError as error:
            raise OSError(error.errno, error.strerror, f"a temporary file in {self._directory}") from error
        self.length += len(rows)

    @property
    def array(self) -> RawArray:
        return RawArray(self.stream, (self.length, self.signal.channels), self.signal.dtype)

    def map_rows(self) -> Array:
        shape, dtype = (self.length, self.signal.channels), self.signal.dtype
        return np.memmap(self.stream, dtype, "r", shape=shape) if self.length else np.empty(shape, dtype)

    def create_reader(self) -> Reader:
        return Reader(replace(self.signal, length=self.length), create_reader(self.array).read)

    def split_channels(self, buffer: IO[bytes]) -> list[Reader]:
        """A reader for each channel. A column-major copy in `buffer` lets all of them take one pass."""
        reader, dtype = self.create_reader(), self.signal.dtype
        size = self.length * dtype.itemsize
        arrays = [RawArray(buffer, (self.length,), dtype, i * size) for i in range(self.signal.channels)]
        for index, block in enumerate(reader.read_blocks()):
            for array, column in zip(arrays, block.T, strict=True):
                buffer.seek(array.offset + index * reader.block_length * dtype.itemsize)
                buffer.write(column.tobytes())
        signals = [reader.signal.select_channels([index]) for index in range(len(arrays))]
        return [Reader(signals[index], create_reader(array).read) for index, array in enumerate(arrays)]


def create_reader(array: LazyArray) -> Reader:
    """A vector, or an array of samples x channels, as a recording."""
    signal = Signal(math.prod(array.shape[1:]), get_signal_dtype(array.dtype), length=array.shape[0])

    def read_rows(start: int, count: int) -> Array:
        rows = np.ascontiguousarray(array[start : start + count], signal.dtype)
        return rows.reshape(count, signal.channels)

    return Reader(signal, read_rows)


def is_transposed(file: InputFile, shape: tuple[int, ...]) -> bool:
    """Whether the array is channels x samples. If its shape suggests so, `transpose` is required."""
    if len(shape) not in (1, 2):
        raise file.build_error(f"the array has {len(shape)} dimensions. A recording is samples x channels.")
    if file.options.transpose is None and shape[-1] > max(shape[0], MAX_UNAMBIGUOUS_COLUMNS):
        message = f"it is {shape[0]:,} x {shape[1]:,}, which looks like channels x samples."
        raise file.build_error(message, transpose=("true", "read each row as a channel (false: each column)"))
    return bool(file.options.transpose)
