"""NumPy's NPZ archives. Arrays of Python objects are skipped, so nothing is ever unpickled."""

import math
import shutil
import tempfile
import zipfile
from typing import Any

import numpy as np

from flowbss.arrays import Array
from flowbss.io import base, npy
from flowbss.io.base import Format, InputFile, OutputFile, Reader
from flowbss.io.disk_arrays import LazyArray
from flowbss.io.variables import Variables, build_metadata_variables

MAX_STRING_BYTES = 2**20


def list_variables(file: InputFile) -> Variables:
    archive = file.resources.enter_context(zipfile.ZipFile(file.path))
    shapes, strings, unreadable_sizes = {}, {}, {}
    for name in (member[:-4] for member in archive.namelist() if member.endswith(".npy")):
        with archive.open(f"{name}.npy") as stream:
            shape, _, dtype = npy.read_header(stream)
            if dtype.kind in "biufc":
                shapes[name] = shape or (1,)
            elif dtype.kind in "SU" and 0 < math.prod(shape) * dtype.itemsize < MAX_STRING_BYTES:
                items = np.frombuffer(stream.read(MAX_STRING_BYTES), dtype).tolist()
                strings[name] = tuple(s.decode(errors="replace") if dtype.kind == "S" else s for s in items)
            elif dtype.kind in "OV":
                unreadable_sizes[name] = archive.getinfo(f"{name}.npy").file_size // 8

    def extract_array(name: str) -> LazyArray:
        """A copy on disk, since a compressed member has no random access."""
        copy = file.resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with archive.open(f"{name}.npy") as stream:
            shutil.copyfileobj(stream, copy, base.BLOCK_VALUES)
        copy.seek(0)
        return npy.open_array(file, copy)

    return Variables(file, shapes, extract_array, strings, unreadable_sizes)


def write_recording(file: OutputFile, recording: Reader) -> None:
    with zipfile.ZipFile(file.temporary_paths[0], "w") as archive:
        with archive.open("data.npy", "w", force_zip64=True) as stream:
            npy.write_stream(stream, recording)
        for name, value in build_metadata_variables(recording.signal).items():
            with archive.open(f"{name}.npy", "w") as stream:
                np.save(stream, value, allow_pickle=False)


def write_array(file: OutputFile, array: Array, labels: dict[str, Any]) -> None:
    with file.temporary_paths[0].open("wb") as stream:
        np.savez(stream, data=array, **labels)


FORMAT = Format(
    read=lambda file: list_variables(file).read_recording(is_matlab=False),
    write=write_recording,
    read_array=lambda file: list_variables(file).read_array(),
    write_array=write_array,
)
