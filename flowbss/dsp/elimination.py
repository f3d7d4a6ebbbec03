"""Small linear systems inside a kernel. LAPACK takes a lock for each, so a second core would slow it."""

from flowbss.arrays import Array
from flowbss.compiler.jit import inline
from flowbss.dsp.vectors import add_scaled, compute_power, swap_vectors


@inline
def solve_linear_system(A: Array, B: Array) -> None:
    """B = A^-1 B, by Gauss-Jordan elimination with pivoting. A is overwritten."""
    for k in range(len(A)):
        for i in range(k + 1, len(A)):
            if compute_power(A[i, k]) > compute_power(A[k, k]):
                swap_vectors(A[i], A[k])
                swap_vectors(B[i], B[k])
        inverse = A[k, k].conjugate() * (1 / compute_power(A[k, k]))
        for row in A[k], B[k]:
            for j in range(len(row)):
                row[j] *= inverse
        for i in range(len(A)):
            if i != k:
                add_scaled(B[i], -A[i, k], B[k])
                add_scaled(A[i], -A[i, k], A[k])
