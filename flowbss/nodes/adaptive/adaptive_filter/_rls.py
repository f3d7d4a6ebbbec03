"""Exponentially weighted recursive least squares."""

import math

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.array_views import slice_last_axis
from flowbss.compiler.jit import inline
from flowbss.compiler.simd import allocate_padded
from flowbss.dsp.delay_line import push_sample
from flowbss.dsp.simd_kernels import axpby_conjugate, matvec
from flowbss.dsp.vectors import compute_energy, dot_conjugate, scale_by_real, symmetrize_matrix
from flowbss.node import Context
from flowbss.nodes._adaptation import emit_taps
from flowbss.nodes.adaptive.adaptive_filter._parameters import AdaptiveFilterParameters, apply_filter
from flowbss.state import State

INITIAL_VARIANCE, REDUCED_VARIANCE, MAX_VARIANCE, RESTART_VARIANCE = 1e2, 1e6, 1e8, 1e11
"""Values on the diagonal of P, times the recent peak of u' u."""
MAX_ROUNDING_GAIN = 16.0
"""The asymmetry that rounding gives P grows by 1 / lambda at each update, up to this factor."""


class RLS(AdaptiveFilterParameters):
    remedy = "Raise its forgetting_factor, or leave that out."

    def initial_state(self, context: Context) -> State:
        state = super().initial_state(context)
        size, dtype = state.past.size, state.W.dtype
        state.P = allocate_padded((size, size), dtype)
        np.fill_diagonal(state.P, 1 / self.regularization if self.regularization else 0)
        state.peak_energy, state.rounding_gain = np.zeros(1), np.ones(1)
        forgetting_factor = self.forgetting_factor or 1 - 1 / (1000 + 100 * size)
        h = allocate_padded((size,), dtype)
        return state.mark_padded(P=size).add_transient(forgetting_factor=forgetting_factor, h=h)

    @staticmethod
    def step(s: State, x: Array, d: Array, y: Array, error: Array, weights: Array, learn: bool) -> None:
        u = push_sample(s.past, x)
        if learn:
            _limit_covariance(s, compute_energy(u))
        apply_filter(s, u, d, y, error)
        if learn:
            h = slice_last_axis(s.h, 0, len(u))
            matvec(h, s.P, u)
            scale = 1 / (s.forgetting_factor + dot_conjugate(h, u).real)  # g = scale h
            for i in range(len(y)):
                axpby_conjugate(s.W[i], 1.0, scale * s.e[i], h)  # W += e g'
            _downdate_covariance(s.P, h, scale, 1 / s.forgetting_factor)  # P = (P - g u' P) / lambda
            s.rounding_gain[0] /= s.forgetting_factor
            if s.rounding_gain[0] > MAX_ROUNDING_GAIN:
                symmetrize_matrix(s.P)
                s.rounding_gain[0] = 1
        emit_taps(weights, s.W, len(x))


@inline
def _downdate_covariance(P: Array, h: Array, scale: float, gain: float) -> None:
    """P = gain (P - scale h h')."""
    for i in range(len(P)):
        axpby_conjugate(P[i], gain, scale_by_real(h[i], -gain * scale), h)


@inline
def _limit_covariance(s: State, energy: float) -> None:
    """Forgetting makes P grow without bound in each direction that the input does not excite."""
    P, h = s.P, slice_last_axis(s.h, 0, len(s.P))
    if energy > 0:
        s.peak_energy[0] = max(energy, s.peak_energy[0] * s.forgetting_factor)
    peak, max_variance = s.peak_energy[0], 0.0
    for i in range(len(P)):
        max_variance = max(max_variance, P[i, i].real)
    if not 0 < max_variance * peak < RESTART_VARIANCE:  # The input has just started, or become far louder.
        if peak > 0 or math.isinf(max_variance * RESTART_VARIANCE**4):
            P.fill(0)
            s.W.fill(0)
            for i in range(len(P) if peak > 0 else 0):
                P[i, i] = INITIAL_VARIANCE / peak
    elif max_variance * peak > MAX_VARIANCE:
        symmetrize_matrix(P)
        for i in range(len(P)):
            if (
                P[i, i].real * peak > 2 * REDUCED_VARIANCE
            ):  # As if weight i were measured at its present value.
                for j in range(len(P)):
                    h[j] = P[i, j].conjugate()
                _downdate_covariance(P, h, 1 / (h[i].real + REDUCED_VARIANCE / peak), 1.0)
