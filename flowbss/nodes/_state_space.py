"""The checks that the state-space nodes share."""

import numpy as np
from numpy.typing import DTypeLike

from flowbss.arrays import Array
from flowbss.dsp.systems import compute_pole_radius
from flowbss.errors import NodeError
from flowbss.node import Node
from flowbss.parameters import format_shape

MAX_STATES, MAX_POLE_RADIUS = 4096, 1 - 1e-9


def check_shapes(**matrices: Array) -> None:
    """Reject A, B, C and an optional D and L whose shapes are inconsistent."""
    n, m, p = len(matrices["A"]), matrices["B"].shape[1], len(matrices["C"])
    for name, matrix in matrices.items():
        rows, columns = {"A": (n, n), "C": (p, n), "D": (p, m)}.get(name, (n, matrix.shape[1]))
        if matrix.shape != (rows, columns):
            message = f"{name} is {format_shape(matrix)}, but should be {rows} x {columns}."
            raise NodeError(message, parameter=name)


def build_covariance(node: Node, name: str, size: int, dtype: DTypeLike) -> Array:
    """From a parameter that is a matrix or a multiplier of I. Only `measurement_noise` can't be singular."""
    matrix: Array = getattr(node, name)
    if matrix.shape not in ((1, 1), (size, size)):
        message = f"{name} is {format_shape(matrix)}, but should be a scalar or {size} x {size}."
        raise NodeError(message, parameter=name)
    min_eigenvalue, is_definite = np.linalg.eigvalsh(matrix)[0], name == "measurement_noise"
    is_positive = min_eigenvalue > 0 if is_definite else min_eigenvalue >= -1e-12 * abs(matrix).max()
    if not (is_positive and np.allclose(matrix, matrix.conj().T) and np.can_cast(matrix.dtype, dtype)):
        raise NodeError(f"{name} should be a covariance: positive and symmetric.", parameter=name)
    return matrix * np.eye(size) if matrix.size == 1 else matrix


def check_state_count(count: int, limit: int, parameter: str, remedy: str) -> None:
    if count > limit:
        raise NodeError(f"it has {count:,} states, and the limit is {limit:,}. {remedy}", parameter=parameter)


def check_stability(A: Array, parameter: str) -> None:
    if (radius := compute_pole_radius(A)) >= MAX_POLE_RADIUS:
        message = f"{parameter} is unstable, with a pole of magnitude {radius:.4g}."
        raise NodeError(f"{message} Move its poles inside the unit circle.", parameter=parameter)
