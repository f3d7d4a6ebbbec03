"""MATLAB's MAT files: versions 4 to 7 through SciPy, which loads them entirely, and 7.3 through h5py."""

import math
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy.io

from flowbss.arrays import Array
from flowbss.io.base import File, Format, InputFile, OutputFile, Reader
from flowbss.io.variables import MAX_METADATA_VALUES, Variables, build_metadata_variables
from flowbss.signals import Signal

MAX_VERSION_5_BYTES = 2**31 - 2**10


def _require_h5py(file: File, alternative: str) -> None:
    if not find_spec("h5py"):
        raise file.build_error(
            "MAT 7.3 needs h5py. Install flowbss on Python 3.14, which includes it; or install the HDF5 "
            f"library and its headers, and then 'pip install h5py'; or {alternative}."
        )


def list_variables(file: InputFile) -> Variables:
    if scipy.io.matlab.matfile_version(str(file.path), appendmat=False)[0] == 2:
        _require_h5py(file, "save the file in MATLAB with -v7")
        from flowbss.io import mat_hdf5

        return mat_hdf5.list_variables(file)
    try:
        with warnings.catch_warnings(action="ignore"):
            variables = scipy.io.loadmat(str(file.path), appendmat=False)
    except OSError:
        raise EOFError("unexpected end of file") from None
    arrays, strings, unreadable_sizes = {}, {}, {}
    for name, array in _flatten_variables(variables):
        if not isinstance(array, np.ndarray):  # It is sparse.
            unreadable_sizes[name] = math.prod(array.shape)
        elif name == "__function_workspace__":  # It contains objects such as a timetable.
            unreadable_sizes["an object"] = array.size // 8
        elif array.dtype.kind in "biufc":
            arrays[name] = array
        elif array.dtype.kind == "U":
            strings[name] = tuple(string.rstrip() for string in array.flat)
        elif _is_string_cell(array):
            strings[name] = tuple("".join(cell.flat) for cell in array.flat)
        else:
            unreadable_sizes[name] = array.size
    shapes = {name: array.shape for name, array in arrays.items()}
    return Variables(file, shapes, arrays.__getitem__, strings, unreadable_sizes)


def _is_string_cell(array: Array) -> bool:
    return all(isinstance(cell, np.ndarray) and cell.dtype.kind == "U" for cell in array.flat)


def _flatten_variables(variables: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each variable, field and cell. Of a list of scalars, such as events, only the list is an entry."""
    for name, value in variables.items():
        if not hasattr(value, "shape") or isinstance(value, scipy.io.matlab.MatlabOpaque):
            continue
        if fields := value.dtype.names:
            if value.size == 1:
                yield from _flatten_variables({f"{name}.{key}": value.flat[0][key] for key in fields})
                continue
            if "labels" in fields:  # EEGLAB's chanlocs has an element for each channel.
                yield f"{name}.labels", value["labels"]
            cells = {f"{name}{{{i}}}.{key}": c for key in fields for i, c in enumerate(value[key].T.flat, 1)}
        else:
            yield name, value
            is_cell = value.dtype.hasobject and not _is_string_cell(value)
            cells = {f"{name}{{{i}}}": cell for i, cell in enumerate(value.T.flat, 1)} if is_cell else {}
        yield from _flatten_variables({key: cell for key, cell in cells.items() if _is_container(cell)})


def _is_container(cell: Any) -> bool:
    return hasattr(cell, "shape") and (cell.dtype.hasobject or math.prod(cell.shape) > MAX_METADATA_VALUES)


def _exceeds_version_5(signal: Signal) -> bool:
    return (signal.length or 0) * signal.channels * signal.dtype.itemsize > MAX_VERSION_5_BYTES


def check_signal(file: OutputFile, signal: Signal) -> None:
    if _exceeds_version_5(signal):
        _require_h5py(file, "use .npz, as MAT 5 is limited to 2 GB")
    elif file.options.hdf5:
        _require_h5py(file, f"write MAT 5 with --set {file.node}.hdf5=false")


def write_recording(file: OutputFile, recording: Reader) -> None:
    metadata = build_metadata_variables(recording.signal)
    if not (file.options.hdf5 or _exceeds_version_5(recording.signal)):
        write_array(file, recording.read_all(), metadata)
        return
    check_signal(file, recording.signal)  # A live signal's length is known only now.
    from flowbss.io import mat_hdf5

    mat_hdf5.write_recording(file.temporary_paths[0], recording, metadata)
    if not file.options.hdf5:
        file.add_note("it is MAT 7.3, as MAT 5 is limited to 2 GB.")


def write_array(file: OutputFile, array: Array, metadata: dict[str, Any]) -> None:
    cells = {name: np.array(value, object) for name, value in metadata.items() if isinstance(value, tuple)}
    variables = {"data": array, **metadata, **cells}
    scipy.io.savemat(str(file.temporary_paths[0]), variables, appendmat=False, oned_as="column")


FORMAT = Format(
    read=lambda file: list_variables(file).read_recording(is_matlab=True),
    write=write_recording,
    check_signal=check_signal,
    read_array=lambda file: list_variables(file).read_array(),
    write_array=write_array,
)
