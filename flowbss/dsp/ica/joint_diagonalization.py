"""Approximate joint diagonalization by Jacobi rotations (Cardoso and Souloumiac).

A set of matrices is an array of rows x columns x matrices, so that a rotation's inner loop is contiguous.
"""

import math
from typing import Any

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled, inline
from flowbss.dsp.vectors import compute_power, scale_by_real

MAX_SWEEPS = 300


def diagonalize_jointly(matrices: Array, min_angle: float) -> tuple[Array, bool]:
    """The unitary W that minimizes the off-diagonal energy of all W M W^H, and whether it converged."""
    matrices, W = np.array(matrices, order="C"), np.eye(len(matrices), dtype=matrices.dtype)
    phases = list_rotation_phases(W.dtype)
    return W, any(_sweep_pairs(matrices, W, phases, min_angle) == 0 for _ in range(MAX_SWEEPS))


def list_rotation_phases(dtype: np.dtype[Any]) -> Array:
    """A complex pair is rotated twice, in the real and the imaginary plane. Each angle has a closed form."""
    return np.array([1, 1j] if dtype.kind == "c" else [1], dtype)


@inline
def sweep_pairs(M: Array, W: Array, phases: Array, min_angle: float) -> int:
    """Rotate each pair of indices of M, and those rows of W, by its best angle. Returns the count."""
    rotation_count = 0
    for p in range(len(M)):
        for q in range(p + 1, len(M)):
            for phase in phases:
                angle = _find_angle(M, p, q, phase)
                if abs(angle) > min_angle:
                    cosine, sine = math.cos(angle), math.sin(angle) * phase
                    _rotate_vectors(W[p], W[q], cosine, sine)
                    for i in range(len(M)):
                        _rotate_vectors(M[p, i], M[q, i], cosine, sine)
                    for i in range(len(M)):
                        _rotate_vectors(M[i, p], M[i, q], cosine, sine.conjugate())
                    rotation_count += 1
    return rotation_count


@compiled
def _sweep_pairs(M: Array, W: Array, phases: Array, min_angle: float) -> int:
    return sweep_pairs(M, W, phases, min_angle)


@inline
def _find_angle(M: Array, p: int, q: int, phase: Any) -> float:
    """The angle t that maximizes the sum of |M_pp - M_qq|^2, which becomes |a cos 2t + b sin 2t|^2."""
    difference = product = 0.0
    for k in range(M.shape[2]):
        a, b = M[p, p, k] - M[q, q, k], phase.conjugate() * M[p, q, k] + phase * M[q, p, k]
        difference += compute_power(a) - compute_power(b)
        product += (a * b.conjugate()).real
    return math.atan2(2 * product, difference) / 4


@inline
def _rotate_vectors(a: Array, b: Array, cosine: float, sine: Any) -> None:
    for k in range(len(a)):
        first, second = a[k], b[k]
        a[k] = scale_by_real(first, cosine) + sine * second
        b[k] = scale_by_real(second, cosine) - sine.conjugate() * first
