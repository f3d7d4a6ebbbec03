"""The Cholesky factorization A = L L^H and its solves, in place."""

import math

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled, inline
from flowbss.dsp.vectors import add_scaled_conjugate, compute_energy, dot, dot_conjugate, scale_by_real


@inline
def factorize_cholesky(L: Array, floor: float) -> None:
    """Replace a lower triangle by its factor. A pivot that rounding takes below `floor` is raised to it."""
    first_column = 0
    for a in range(len(L)):
        if a % 4 == 0:
            first_column = _factorize_four_rows(L, a) if 16 <= a <= len(L) - 4 else 0
        row = L[a]
        for b in range(first_column, a):
            row[b] = scale_by_real(row[b] - dot_conjugate(row[:b], L[b]), 1 / L[b, b].real)
        row[a] = math.sqrt(max(row[a].real - compute_energy(row[:a]), floor))


@inline
def _factorize_four_rows(L: Array, a: int) -> int:
    """The first `a` columns of four rows at once, which share each load of an earlier row."""
    for b in range(a):
        p, q, r, s = L[a, b], L[a + 1, b], L[a + 2, b], L[a + 3, b]
        for k in range(b):
            v = L[b, k].conjugate()
            p, q, r, s = p - L[a, k] * v, q - L[a + 1, k] * v, r - L[a + 2, k] * v, s - L[a + 3, k] * v
        for i, residual in enumerate((p, q, r, s)):
            L[a + i, b] = scale_by_real(residual, 1 / L[b, b].real)
    return a


@inline
def solve_lower(L: Array, x: Array) -> None:
    """x = L^-1 x."""
    for a in range(len(x)):
        x[a] = scale_by_real(x[a] - dot(x[:a], L[a]), 1 / L[a, a].real)


@inline
def solve_upper(L: Array, x: Array) -> None:
    """x = L^-H x."""
    for a in range(len(x) - 1, -1, -1):
        x[a] *= 1 / L[a, a].real
        add_scaled_conjugate(x[:a], -x[a], L[a])


@compiled
def solve_rows(L: Array, rows: Array) -> None:
    """x = (L L^H)^-1 x, for each row x."""
    for row in rows:
        solve_lower(L, row)
        solve_upper(L, row)
