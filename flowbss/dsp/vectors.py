"""Kernels on unpadded vectors, real or complex. The first array sets the length."""

from typing import Any

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import inline


@inline
def is_complex(value: Any) -> bool:
    return isinstance(value, (np.complex64, np.complex128))


@inline
def compute_power(value: Any) -> Any:
    """|value|^2."""
    return (value * value.conjugate()).real


@inline
def scale_by_real(value: Any, factor: Any) -> Any:
    """value factor, for a real factor, which Numba would first convert to complex."""
    if isinstance(value, (np.complex64, np.complex128)):
        return complex(value.real * factor, value.imag * factor)
    return value * factor


@inline
def compute_energy(a: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += compute_power(a[i])
    return total


@inline
def dot(a: Array, b: Array) -> Any:
    """The sum of a b."""
    total = a.dtype.type(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inline
def dot_conjugate(a: Array, b: Array) -> Any:
    """The sum of a conj(b)."""
    total = a.dtype.type(0)
    for i in range(len(a)):
        total += a[i] * b[i].conjugate()
    return total


@inline
def copy_vector(target: Array, source: Array) -> None:
    """`target[:] = source`, which in Numba checks for overlap and takes seconds to compile."""
    for i in range(len(target)):
        target[i] = source[i]


@inline
def swap_vectors(a: Array, b: Array) -> None:
    for i in range(len(a)):
        a[i], b[i] = b[i], a[i]


@inline
def add_scaled(target: Array, factor: Any, source: Array) -> None:
    """target += factor source."""
    for i in range(len(target)):
        target[i] += factor * source[i]


@inline
def add_scaled_conjugate(target: Array, factor: Any, source: Array) -> None:
    """target += factor conj(source)."""
    for i in range(len(target)):
        target[i] += factor * source[i].conjugate()


@inline
def matvec(target: Array, matrix: Array, vector: Array) -> None:
    """target = matrix vector."""
    for i in range(len(target)):
        target[i] = dot(matrix[i], vector)


@inline
def symmetrize_matrix(matrix: Array) -> None:
    """matrix = (matrix + matrix') / 2."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            mean = scale_by_real(matrix[i, j] + matrix[j, i].conjugate(), 0.5)
            matrix[i, j], matrix[j, i] = mean, mean.conjugate()
