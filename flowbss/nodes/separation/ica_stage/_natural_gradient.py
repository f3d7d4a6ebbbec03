"""The natural-gradient rule of Choi, Cichocki and Amari."""

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.scores import apply_score, get_score_code
from flowbss.dsp.vectors import add_scaled, matvec
from flowbss.node import Context
from flowbss.nodes._adaptation import add_step_size_entries, advance_step_size, create_step_size, emit_matrix
from flowbss.nodes.separation.ica_stage._parameters import ICAParameters
from flowbss.state import Entries, State


class NaturalGradientICA(ICAParameters):
    state_version = 2

    def initial_state(self, context: Context) -> State:
        U = np.eye(context.input.channels, dtype=context.input.double)
        mean, z, zH_U = np.zeros((3, len(U)), U.dtype)
        score = get_score_code("cubic" if self.score == "auto" else self.score)
        state = State(U=U, step_size=create_step_size(self.learning_rate))
        return state.add_transient(score=score, mean=mean, z=z, zH_U=zH_U)

    def migrate_state(self, entries: Entries, version: int, context: Context) -> Entries:
        return add_step_size_entries(entries)

    def inherit_state(self, state: State, previous: State) -> bool:
        if np.linalg.matrix_rank(previous.U) == len(state.U):  # The rule could never raise a lower rank.
            state.U[:] = previous.U
        return True

    @staticmethod
    def step(state: State, y: Array, output: Array, weights: Array, learn: bool) -> None:
        U, z, zH_U = state.U, state.z, state.zH_U
        matvec(z, U, y)  # (28): z = U y
        for i in range(len(z)):
            output[i], zH_U[i] = z[i], 0
        if learn:  # (29): U += eta (I - f(z) z^H) U = eta (U - f(z) (z^H U)), which is O(n^2)
            eta = advance_step_size(state.step_size)
            for i in range(len(z)):
                add_scaled(zH_U, z[i].conjugate(), U[i])
            for i in range(len(z)):
                f = apply_score(state.score, z[i])
                for j in range(len(z)):
                    U[i, j] += eta * (U[i, j] - f * zH_U[j])
        emit_matrix(weights, U)

    def compute_mixing(self, state: State) -> Array:
        return np.linalg.pinv(state.U)
