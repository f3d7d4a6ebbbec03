"""MAT 7.3: HDF5 after MATLAB's header, with each array's axes in reverse order."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from flowbss.arrays import Array
from flowbss.io.base import InputFile, Reader
from flowbss.io.variables import MAX_METADATA_VALUES, Variables

HEADER = b"MATLAB 7.3 MAT-file, written by flowbss. HDF5 schema 1.00 .".ljust(116) + bytes(8) + b"\0\2IM"
MAX_CHARACTERS = MAX_CELLS = 2**16


@dataclass(frozen=True)
class _DatasetArray:
    """A dataset in MATLAB's axis order or, transposed, in storage order."""

    dataset: Any
    is_reversed: bool = True

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.dataset.shape[:: -1 if self.is_reversed else 1])

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self.dataset.dtype
        return np.result_type(dtype["real"], np.complex64) if dtype.names else dtype

    def transpose(self) -> _DatasetArray:
        return _DatasetArray(self.dataset, not self.is_reversed)

    def __getitem__(self, rows: slice, /) -> Array:
        values: Array = self.dataset[..., rows].T if self.is_reversed else self.dataset[rows]
        return (values["real"] + 1j * values["imag"]).astype(self.dtype) if values.dtype.names else values


def list_variables(file: InputFile) -> Variables:
    root = file.resources.enter_context(h5py.File(file.path, "r", locking=False, rdcc_nbytes=2**24))
    arrays, strings, referenced_sizes = {}, {}, {}

    def visit_item(path: str, item: Any) -> None:
        if not _has_internal_data(item):
            return
        if path.startswith("#"):
            referenced_sizes[item.name] = item.size
            return
        name = path.replace("/", ".")
        is_numeric = item.dtype.kind in "biufc" or item.dtype.names == ("real", "imag")
        is_object = "MATLAB_object_decode" in item.attrs or "MATLAB_sparse" in item.parent.attrs
        if item.attrs.get("MATLAB_class") == b"char":
            strings[name] = _read_strings(item)
        elif h5py.check_ref_dtype(item.dtype) and item.size <= MAX_CELLS:
            cells = [root[reference] for reference in item[()].flat]
            strings[name] = tuple("".join(_read_strings(cell)) for cell in cells)
            for index, cell in enumerate(cells, 1):
                if _has_internal_data(cell) and cell.size > MAX_METADATA_VALUES and cell.dtype.kind != "O":
                    visit_item(f"{path}{{{index}}}", cell)
        elif is_object:
            referenced_sizes[item.name] = item.size
        elif is_numeric and item.shape:
            arrays[name] = _DatasetArray(item)

    root.visititems(visit_item)
    shapes = {name: array.shape for name, array in arrays.items()}
    strings = {name: texts for name, texts in strings.items() if any(texts)}
    listed = {array.dataset.name for array in arrays.values()}
    size = max((size for path, size in referenced_sizes.items() if path not in listed), default=0)
    return Variables(file, shapes, arrays.__getitem__, strings, {"an object or a nested cell": size})


def _has_internal_data(item: Any) -> bool:
    """External and virtual datasets are not part of a MAT file, and would read other files."""
    is_dataset = isinstance(item, h5py.Dataset)
    return is_dataset and not (item.external or item.is_virtual or item.attrs.get("MATLAB_empty"))


def _read_strings(item: Any) -> tuple[str, ...]:
    is_string = _has_internal_data(item) and item.attrs.get("MATLAB_class") == b"char"
    if not is_string or item.size > MAX_CHARACTERS:
        return ()
    return tuple(row.astype("<u2").tobytes().decode("utf-16-le", "replace").rstrip() for row in item[()].T)


def write_recording(path: Path, recording: Reader, metadata: dict[str, Any]) -> None:
    signal, real_dtype = recording.signal, np.finfo(recording.signal.dtype).dtype
    dtype = np.dtype([("real", real_dtype), ("imag", real_dtype)]) if signal.is_complex else real_dtype
    with h5py.File(path, "w", userblock_size=512, locking=False) as root:
        matlab_class = "single" if real_dtype == np.float32 else "double"
        shape = (signal.channels, signal.length)
        data = _create_variable(root, "data", matlab_class, shape=shape, dtype=dtype)
        for index, block in enumerate(recording.read_blocks()):
            start = index * recording.block_length
            data[:, start : start + len(block)] = block.view(dtype).T
        for name, value in metadata.items():
            if isinstance(value, tuple):
                cells = [_create_string(root, f"#refs#/{name}{i}", text).ref for i, text in enumerate(value)]
                _create_variable(root, name, "cell", data=np.array([cells], h5py.ref_dtype))
            else:
                _create_variable(root, name, "double", data=[[float(value)]])
    with path.open("r+b") as stream:
        stream.write(HEADER)


def _create_variable(root: Any, name: str, matlab_class: str, **arguments: Any) -> Any:
    dataset = root.create_dataset(name, **arguments)
    dataset.attrs["MATLAB_class"] = np.bytes_(matlab_class)
    return dataset


def _create_string(root: Any, name: str, text: str) -> Any:
    """A space replaces an empty string, which MATLAB would store in another layout."""
    code_units = np.frombuffer((text or " ").encode("utf-16-le"), "<u2")
    dataset = _create_variable(root, name, "char", data=code_units[:, None])
    dataset.attrs["MATLAB_int_decode"] = np.int32(2)
    return dataset
