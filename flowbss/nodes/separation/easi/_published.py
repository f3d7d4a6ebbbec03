"""The rule of Cardoso and Laheld."""

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.scores import apply_score
from flowbss.dsp.vectors import add_scaled, copy_vector, matvec
from flowbss.node import Context
from flowbss.nodes._adaptation import advance_step_size, create_step_size, emit_matrix
from flowbss.nodes.separation._online import OnlineSeparator
from flowbss.state import State


class PublishedEASI(OnlineSeparator):
    def initial_state(self, context: Context) -> State:
        U = np.eye(context.input.channels, dtype=context.input.double)
        mean, y, g, yH_U, gH_U = np.zeros((5, len(U)), U.dtype)
        state = State(U=U, step_size=create_step_size(self.learning_rate))
        return state.add_transient(score=self.choose_score_code(), mean=mean, y=y, g=g, yH_U=yH_U, gH_U=gH_U)

    @staticmethod
    def step(s: State, x: Array, output: Array, weights: Array, learn: bool) -> None:
        U, y, g = s.U, s.y, s.g
        matvec(y, U, x)  # y = U x
        copy_vector(output, y)
        if learn:  # U -= eta ((y + g) (y^H U) - y (g^H U) - U), which is O(n^2)
            eta = advance_step_size(s.step_size)
            s.yH_U.fill(0)
            s.gH_U.fill(0)
            for i in range(len(y)):
                g[i] = apply_score(s.score, y[i])
                add_scaled(s.yH_U, y[i].conjugate(), U[i])
                add_scaled(s.gH_U, g[i].conjugate(), U[i])
            for i in range(len(y)):
                for j in range(len(y)):
                    U[i, j] -= eta * ((y[i] + g[i]) * s.yH_U[j] - y[i] * s.gH_U[j] - U[i, j])
        emit_matrix(weights, U)

    def compute_mixing(self, state: State) -> Array:
        return np.linalg.pinv(state.U)
