"""Sample arrays: their dtypes, size limits and validity."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from flowbss.errors import InputError, NodeError

type Array = NDArray[Any]

MAX_CHANNELS = 1024
MAX_ARRAY_BYTES = 2**31
MAX_MAGNITUDE = 1e30
"""An input of this magnitude is rejected, and an output of this magnitude has diverged."""
MAX_BLAS_LENGTH = 8192
"""A longer dot product wakes BLAS threads, which then spin on the cores that the run needs."""


def get_signal_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """Single precision stays single, and all else becomes double."""
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        return np.dtype(np.complex64 if dtype.itemsize == 8 else np.complex128)
    return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)


def allocate_zeros(shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    """`np.zeros` for a shape that depends on parameters: it rejects more than `MAX_ARRAY_BYTES`."""
    shape = (shape,) if isinstance(shape, int) else shape
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    if byte_count > MAX_ARRAY_BYTES:
        raise NodeError(
            f"an array of {' x '.join(map(str, shape))} takes {byte_count / 2**30:,.1f} GB, and the limit is "
            f"{MAX_ARRAY_BYTES // 2**30} GB. Use a lower order or fewer channels."
        )
    return np.zeros(shape, dtype)


def find_invalid_sample(x: Array) -> tuple[int, int] | None:
    """The row and channel of the first value that is NaN, infinite or past `MAX_MAGNITUDE`."""
    if _compute_energy(x) < MAX_MAGNITUDE**2:
        return None
    indices = np.argwhere(~(abs(x) < MAX_MAGNITUDE))
    return (int(indices[0, 0]), int(indices[0, 1])) if len(indices) else None


def _compute_energy(x: Array) -> float:
    if x.size <= MAX_BLAS_LENGTH:
        return float(np.vdot(x, x).real)
    flat = x.ravel()
    return sum(_compute_energy(flat[i : i + MAX_BLAS_LENGTH]) for i in range(0, len(flat), MAX_BLAS_LENGTH))


def build_invalid_sample_error(name: str, value: complex, row: int, channel: str) -> InputError:
    text = (
        "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}, past {MAX_MAGNITUDE:g},"
    )
    return InputError(
        f"'{name}' holds {text} at row {row}, channel {channel}, counting from 0. "
        "Replace or remove that value."
    )
