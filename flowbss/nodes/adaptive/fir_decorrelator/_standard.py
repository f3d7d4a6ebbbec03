"""The standard gradient: equations (17) and (18) of Choi, Cichocki and Amari."""

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.simd_kernels import axpby_conjugate, store_lane
from flowbss.dsp.vectors import dot, dot_conjugate
from flowbss.node import Context
from flowbss.nodes.adaptive.fir_decorrelator._parameters import (
    Decorrelator,
    apply_network,
    compute_step_size,
    emit_weights,
)
from flowbss.state import State


class StandardGradient(Decorrelator):
    def initial_state(self, context: Context) -> State:
        W0_x, x_W0_W0, next_W0_row = np.zeros((3, context.input.channels), context.input.double)
        return (
            super().initial_state(context).add_transient(W0_x=W0_x, x_W0_W0=x_W0_W0, next_W0_row=next_W0_row)
        )

    @staticmethod
    def step(s: State, x: Array, output: Array, weights: Array, learn: bool) -> None:
        past_x = apply_network(s, x, output, learn)  # (6): y(k) = sum of W_p x(k-p)
        if not learn:
            emit_weights(weights, s.W)
            return
        W, m, eta = s.W, len(x), compute_step_size(s, x)
        for i in range(m):
            s.W0_x[i] = dot(W[i, :, 0], x)
        for j in range(m):
            s.x_W0_W0[j] = dot_conjugate(W[:, j, 0], s.W0_x)  # x' W_0' W_0
        for i in range(m):
            Gamma = 1.0 if s.holonomic else s.phi[i] * s.W0_x[i].conjugate()
            for j in range(m):  # (17): dW_0 = eta (Gamma - phi(y) x' W_0') W_0
                s.next_W0_row[j] = W[i, j, 0] + eta * (Gamma * W[i, j, 0] - s.phi[i] * s.x_W0_W0[j])
            axpby_conjugate(W[i], 1.0, -eta * s.phi[i], past_x)  # (18): dW_p = -eta phi(y) x(k-p)'
            for j in range(m):  # The SIMD kernel applied (18) to lag 0 too.
                store_lane(W, (i, j, 0), 0, s.next_W0_row[j])
        emit_weights(weights, W)
