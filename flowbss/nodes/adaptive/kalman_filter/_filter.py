"""The estimate of x(k) from the measurements up to k."""

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.systems import compute_impulse_response
from flowbss.dsp.vectors import copy_vector
from flowbss.node import Context
from flowbss.nodes.adaptive.kalman_filter._parameters import KalmanParameters, correct_state, predict_state
from flowbss.state import State


class CausalKalmanFilter(KalmanParameters):
    @staticmethod
    def step(s: State, y: Array, u: Array, estimate: Array) -> None:
        correct_state(s, y)
        copy_vector(estimate, s.x)
        predict_state(s, u)

    def build_state_space(self, state: State, context: Context) -> tuple[Array, Array, Array, Array]:
        (A, _, C), K = self.build_system(), self.compute_gain(state)
        correction = np.eye(len(A)) - K @ C
        return A @ correction, A @ K, correction, K

    def response(self, state: State, context: Context, lags: int) -> Array:
        return compute_impulse_response(*self.build_state_space(state, context), lags)
