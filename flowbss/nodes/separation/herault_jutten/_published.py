"""The rule of Herault and Jutten."""

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.elimination import solve_linear_system
from flowbss.dsp.scores import apply_score, get_score_code
from flowbss.dsp.vectors import copy_vector, matvec
from flowbss.node import Context
from flowbss.nodes._adaptation import advance_step_size, create_step_size, emit_matrix
from flowbss.nodes.separation.herault_jutten._parameters import NetworkParameters
from flowbss.state import State


class PublishedNetwork(NetworkParameters):
    def initial_state(self, context: Context) -> State:
        U = np.eye(context.input.channels, dtype=context.input.double)
        mean, y, g = np.zeros((3, len(U)), U.dtype)
        state = State(C=np.zeros_like(U), U=U, step_size=create_step_size(self.learning_rate))
        state.add_transient(score=self.choose_score_code(), second_score=get_score_code(self.second_score))
        return state.add_transient(mean=mean, y=y, g=g, scratch=np.zeros_like(U))

    @staticmethod
    def step(s: State, x: Array, output: Array, weights: Array, learn: bool) -> None:
        C, U, y = s.C, s.U, s.y
        matvec(y, U, x)  # y = x - C y
        copy_vector(output, y)
        if learn:
            eta = advance_step_size(s.step_size)
            for j in range(len(y)):
                s.g[j] = apply_score(s.second_score, y[j])
            for i in range(len(y)):
                f = apply_score(s.score, y[i])
                for j in range(len(y)):
                    if i != j:
                        C[i, j] += eta * f * s.g[j].conjugate()  # C_ij += eta f(y_i) conj(g(y_j))
                    s.scratch[i, j], U[i, j] = C[i, j] + (i == j), i == j
            solve_linear_system(s.scratch, U)  # U = (I + C)^-1
        emit_matrix(weights, C)

    def compute_mixing(self, state: State) -> Array:
        return np.asarray(np.eye(len(state.C)) + state.C)
