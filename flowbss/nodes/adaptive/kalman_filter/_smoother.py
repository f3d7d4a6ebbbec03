"""The estimate of x(k) from the measurements up to k + L, by the modified Bryson-Frazier recursion.

It inverts no state covariance, so Q may be singular. With C P C' + R = S S', H = S^-1 C, V = H P and the
whitened innovation e = S^-1 (y - C x), it runs back from a = 0 at the newest sample:

    b = a + H' (e - V a),  and for the sample before, a = A' b

A sample's smoothed state is its filtered state plus (P - V' V) a.
"""

import numpy as np

from flowbss.arrays import Array, allocate_zeros
from flowbss.compiler.jit import inline
from flowbss.dsp.cholesky import solve_lower
from flowbss.dsp.vectors import add_scaled_conjugate, copy_vector, dot, matvec
from flowbss.node import Context
from flowbss.nodes.adaptive.kalman_filter._parameters import KalmanParameters, correct_state, predict_state
from flowbss.state import State


class FixedLagSmoother(KalmanParameters):
    def latency(self, context: Context) -> int:
        return self.smoothing_lag

    def initial_state(self, context: Context) -> State:
        """Each array of `history` has sample k in row k modulo L + 1."""
        state = super().initial_state(context)
        (p, n), dtype = state.C.shape, state.C.dtype
        shapes = {"x": (n,), "P": (n, n), "e": (p,), "V": (p, n), "H": (p, n)}
        state.history = State(
            {k: allocate_zeros((self.smoothing_lag + 1, *shapes[k]), dtype) for k in shapes}
        )
        state.sample_count = np.zeros(1, np.int64)
        a, b = np.zeros((2, n), dtype)
        return state.add_transient(A_adjoint=np.array(self.A.conj().T, dtype, order="C"), a=a, b=b)

    @staticmethod
    def step(s: State, y: Array, u: Array, estimate: Array) -> None:
        correct_state(s, y)
        row = s.sample_count[0] % len(s.history.x)
        _store_sample(s, row)
        predict_state(s, u)
        s.a.fill(0)
        for _ in range(len(s.history.x) - 1):
            _step_backward(s, row)
            row = (row or len(s.history.x)) - 1
        _smooth_state(estimate, s, row)

    def flush(self, state: State, context: Context) -> Array:
        rows = self._list_rows(state)[: self.smoothing_lag]
        estimates, state.a[:] = np.zeros((len(rows), len(state.a)), state.a.dtype), 0
        for estimate, row in zip(estimates, rows, strict=True):
            _smooth_state(estimate, state, row)
            _step_backward(state, row)
        return estimates[::-1]

    def compute_covariance(self, state: State) -> Array:
        """That of the newest estimate that has all its later measurements."""
        history, (*newer_rows, oldest_row) = state.history, self._list_rows(state) or [0]
        a_covariance = np.zeros_like(state.A_adjoint)
        for H, V in zip(history.H[newer_rows], history.V[newer_rows], strict=True):
            G = np.eye(len(self.A)) - H.conj().T @ V
            a_covariance = state.A_adjoint @ (G @ a_covariance @ G.conj().T + H.conj().T @ H) @ self.A
        P = history.P[oldest_row]
        return np.asarray(P - P @ a_covariance @ P)

    def _list_rows(self, state: State) -> list[int]:
        """The filled rows of `history`, newest first."""
        return [k % len(state.history.x) for k in range(state.sample_count[0])[::-1][: len(state.history.x)]]


@inline
def _store_sample(s: State, row: int) -> None:
    f, history = s.filter, s.history
    s.sample_count[0] += 1
    copy_vector(history.x[row], s.x)
    copy_vector(history.e[row], f.e)
    for i in range(len(s.C)):
        copy_vector(history.V[row, i], f.V[i])
        copy_vector(history.H[row, i], s.C[i])
    for j in range(len(s.a)):
        copy_vector(history.P[row, j], s.posterior_P[j])
        solve_lower(f.S, history.H[row, :, j])


@inline
def _step_backward(s: State, row: int) -> None:
    copy_vector(s.b, s.a)
    for i in range(len(s.C)):
        add_scaled_conjugate(s.b, s.history.e[row, i] - dot(s.a, s.history.V[row, i]), s.history.H[row, i])
    matvec(s.a, s.A_adjoint, s.b)


@inline
def _smooth_state(estimate: Array, s: State, row: int) -> None:
    for i in range(len(estimate)):
        estimate[i] = s.history.x[row, i] + dot(s.a, s.history.P[row, i])
