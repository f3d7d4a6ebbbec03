"""NumPy's NPY files. Only numbers are read, so nothing is ever unpickled."""

import math
import os
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from flowbss.arrays import Array
from flowbss.io.base import ArrayLabels, Format, InputFile, OutputFile, Reader
from flowbss.io.disk_arrays import RawArray, create_reader, is_transposed


def read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The shape, whether the order is column-major, and the dtype."""
    is_version_1 = npy_format.read_magic(stream) == (1, 0)
    return (npy_format.read_array_header_1_0 if is_version_1 else npy_format.read_array_header_2_0)(stream)


def open_array(file: InputFile, stream: IO[bytes] | None = None) -> RawArray:
    stream = stream or file.resources.enter_context(file.path.open("rb"))
    shape, is_column_major, dtype = read_header(stream)
    if dtype.kind not in "biufc":
        content = "pickled Python objects, which are never loaded" if dtype.hasobject else f"dtype {dtype}"
        raise file.build_error(f"it has {content}. Save a numeric array of samples x channels.")
    offset = stream.tell()
    value_count = (stream.seek(0, os.SEEK_END) - offset) // dtype.itemsize
    if value_count < math.prod(shape):
        evidence = f"it has {value_count:,} of its {math.prod(shape):,} values"
        if not shape or (len(shape) > 1 and is_column_major != bool(file.options.transpose)):
            raise file.build_error(f"the file is truncated: {evidence}, and entire channels are lost.")
        file.report_truncation(evidence)
        order = -1 if is_column_major else 1
        inner_shape = shape[::order][1:]
        shape = (value_count // math.prod(inner_shape), *inner_shape)[::order]
    return RawArray(stream, shape or (1,), dtype, offset, is_column_major)


def read_recording(file: InputFile) -> Reader:
    array = open_array(file)
    return create_reader(array.transpose() if is_transposed(file, array.shape) else array)


def write_stream(stream: IO[bytes], recording: Reader) -> None:
    shape = (recording.length, recording.signal.channels)
    header = {"descr": recording.signal.dtype.str, "fortran_order": False, "shape": shape}
    npy_format.write_array_header_1_0(stream, header)
    stream.writelines(block.tobytes() for block in recording.read_blocks())


def write_recording(file: OutputFile, recording: Reader) -> None:
    with file.temporary_paths[0].open("wb") as stream:
        write_stream(stream, recording)


def write_array(file: OutputFile, array: Array, labels: ArrayLabels) -> None:
    with file.temporary_paths[0].open("wb") as stream:
        np.save(stream, array, allow_pickle=False)


FORMAT = Format(read_recording, write_recording, read_array=open_array, write_array=write_array)
