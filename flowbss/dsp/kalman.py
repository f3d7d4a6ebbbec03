"""The Kalman filter's measurement update and time update, in place, on padded rows."""

import numpy as np
from numpy.typing import DTypeLike

from flowbss.arrays import Array
from flowbss.compiler import simd
from flowbss.compiler.array_views import flatten_array, swap_axes
from flowbss.compiler.jit import inline
from flowbss.compiler.simd import allocate_padded, copy_padded, load_vector, multiply_add
from flowbss.dsp.cholesky import factorize_cholesky, solve_lower
from flowbss.dsp.simd_kernels import add_matrix_product, add_scaled, axpby, axpby_conjugate
from flowbss.dsp.vectors import copy_vector, dot_conjugate
from flowbss.state import State


def create_filter(A: Array, Q: Array, R: Array, dtype: DTypeLike) -> State:
    """P starts as I. A is stored in compressed sparse rows, and also as a diagonal if it has only one."""
    state_count, output_count = len(A), len(R)
    rows, columns = np.nonzero(A)
    offsets = np.unique(columns - rows)
    diagonal = allocate_padded((state_count,), dtype)
    diagonal[rows] = A[rows, columns]
    learned = State(P=copy_padded(np.eye(state_count), dtype)).mark_padded(P=state_count)
    return learned.add_transient(
        Q=copy_padded(Q, dtype),
        R=np.array(R, dtype, order="C"),
        is_shift=len(offsets) == 1,
        offset=int(offsets.sum()),
        diagonal=diagonal,
        row_starts=np.searchsorted(rows, np.arange(state_count + 1)),
        columns=np.ascontiguousarray(columns),
        values=A[rows, columns].astype(dtype),
        P_hat=allocate_padded((state_count + 2, state_count), dtype),  # A shift reads the adjacent rows.
        S=np.zeros((output_count, output_count), dtype),
        V=allocate_padded((output_count, state_count), dtype),
        U=allocate_padded((output_count, state_count), dtype),
        e=np.zeros(output_count, dtype),
    )


@inline
def compute_gain(f: State, C: Array) -> None:
    """The gain K = P C' (C P C' + R)^-1 in factored form, and P_hat = (I - K C) P.

    With the Cholesky factor C P C' + R = S S' and V = S^-1 C P, the gain is V' S^-1 and P loses V' V,
    which keeps it symmetric.
    """
    S, V, U = f.S, f.V, f.U
    V.fill(0)
    add_matrix_product(V, V, C, f.P)
    for i in range(len(C)):
        for j in range(i + 1):
            S[i, j] = dot_conjugate(C[j], V[i]).conjugate() + f.R[i, j]
    factorize_cholesky(S, 0.0)
    for i in range(len(C)):
        for j in range(i):
            add_scaled(V[i], -S[i, j], V[j])
        axpby(V[i], 1 / S[i, i].real, 0.0, V[i])
        axpby_conjugate(U[i], 0.0, -1.0, V[i])
    add_matrix_product(f.P_hat[1:-1], f.P, swap_axes(U), V)


@inline
def apply_gain(f: State, x: Array, r: Array) -> None:
    """x += K r, for a padded x."""
    copy_vector(f.e, r)
    solve_lower(f.S, f.e)
    for i in range(len(f.e)):
        add_scaled(x, -f.e[i], f.U[i])


@inline
def predict_covariance(f: State) -> None:
    """P = A P_hat A' + Q."""
    P, Q, P_hat = f.P, f.Q, f.P_hat
    if f.is_shift:
        entries, stride = flatten_array(P_hat), P.shape[1]
        for i in range(len(P)):
            start = (min(max(i + f.offset, 0), len(P) - 1) + 1) * stride + f.offset
            zero, row_gain = simd.broadcast_scalar(0, P), simd.broadcast_scalar(f.diagonal[i], P)
            for t in range(0, stride, simd.count_lanes(P)):
                column_gains = simd.conjugate_vector(load_vector(f.diagonal, t))
                shifted = multiply_add(zero, column_gains, load_vector(entries, start + t))
                simd.store_vector(P, (i, t), multiply_add(load_vector(Q, (i, t)), row_gain, shifted))
        return
    P.fill(0)
    _add_sparse_product(P, f)
    for i in range(len(P)):
        for j in range(len(P)):
            P_hat[i + 1, j] = P[j, i].conjugate()
    copy_vector(flatten_array(P), flatten_array(Q))
    _add_sparse_product(P, f)


@inline
def _add_sparse_product(target: Array, f: State) -> None:
    """target += A P_hat."""
    for i in range(len(target)):
        for entry in range(f.row_starts[i], f.row_starts[i + 1]):
            add_scaled(target[i], f.values[entry], f.P_hat[f.columns[entry] + 1])
