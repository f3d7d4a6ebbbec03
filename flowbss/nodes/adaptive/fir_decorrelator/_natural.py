"""The natural gradient: equation (26) of Choi, Cichocki and Amari."""

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.array_views import swap_axes
from flowbss.compiler.jit import inline
from flowbss.dsp.delay_line import create_delay_line, push_rows
from flowbss.dsp.scores import apply_score
from flowbss.dsp.simd_kernels import axpby_conjugate, matvec
from flowbss.node import Context
from flowbss.nodes.adaptive.fir_decorrelator._parameters import (
    Decorrelator,
    apply_network,
    compute_step_size,
    emit_weights,
)
from flowbss.state import State


class NaturalGradient(Decorrelator):
    def initial_state(self, context: Context) -> State:
        state, channels, dtype = super().initial_state(context), context.input.channels, context.input.double
        state.past_y_conjugate = create_delay_line(self.order + 1, 1, dtype, channels, is_newest_first=False)
        state.past_u = create_delay_line(self.order + 1, 1, dtype, channels)
        return state.add_transient(y_conjugate=np.zeros(channels, dtype), u=np.zeros(channels, dtype))

    @staticmethod
    def step(s: State, x: Array, output: Array, weights: Array, learn: bool) -> None:
        apply_network(s, x, output, learn)  # (6): y(k) = sum of W_p x(k-p)
        past_y_conjugate = _apply_adjoint(s)  # u(k) = sum of W_(L-r)' y(k-r)
        past_u = push_rows(s.past_u, s.u, True)
        if learn:
            eta = compute_step_size(s, x)
            for i in range(len(x)):
                Lambda = 1.0 if s.holonomic else (s.phi[i] * s.y_conjugate[i]).real  # (23) or (25)
                delayed_phi = apply_score(s.score, past_y_conjugate[i, 0].conjugate())  # phi(y(k-L))
                # (26), in row i of every W_p: W_p = (1 + eta Lambda) W_p - eta phi(y(k-L)) u(k-p)'
                axpby_conjugate(s.W[i], 1 + eta * Lambda, -eta * delayed_phi, past_u)
        emit_weights(weights, s.W)


@inline
def _apply_adjoint(s: State) -> Array:
    """Compute u(k), as the conjugate of a plain product. Returns conj(y(k-L+p)), as channels x lags."""
    for i in range(len(s.y)):
        s.y_conjugate[i] = s.y[i].conjugate()
    past_y_conjugate = push_rows(s.past_y_conjugate, s.y_conjugate, False)
    matvec(s.u, swap_axes(s.W), past_y_conjugate)
    for i in range(len(s.u)):
        s.u[i] = s.u[i].conjugate()
    return past_y_conjugate
