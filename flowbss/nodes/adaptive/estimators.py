"""The two ways in which Zhang and Cichocki estimate a demixer's state."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from flowbss.arrays import Array
from flowbss.compiler.simd import allocate_padded
from flowbss.dsp import kalman
from flowbss.dsp.structured import compress_matrix, compute_next_state
from flowbss.dsp.vectors import add_scaled_conjugate, copy_vector
from flowbss.errors import NodeError
from flowbss.node import Context, InternalDiagram, Node
from flowbss.nodes._diagrams import build_estimator_diagram
from flowbss.nodes._state_space import build_covariance
from flowbss.parameters import Matrix
from flowbss.signals import Signal
from flowbss.state import State


class _Estimator(Node):
    role = "estimator"
    inputs: ClassVar = {"input": "A StateSpaceDemixer's `innovation`."}
    outputs: ClassVar = {"output": "The next state, x(k+1)."}
    remedy = "Lower the demixer's learning_rate, or leave that out."

    def describe(self, context: Context) -> Signal:
        if "C" not in context.input.fields:
            raise NodeError("its input must be a record. Connect 'DEMIXER.innovation' to it.", port="input")
        return context.input.mixed(len(context.input.about["A"]))

    def initial_state(self, context: Context) -> State:
        A, B = context.input.about["A"], context.input.about["B"]
        x = allocate_padded((len(A),), context.input.dtype)
        return State().add_transient(A=compress_matrix(A), B=compress_matrix(B), x=x)

    def response(self, state: State, context: Context, lags: int) -> Array | None:
        """Equation (4), on the record's leading fields x and u. Frozen, r and eta make no correction."""
        if self.step not in (KalmanEstimator.step, BackpropEstimator.step):
            return None  # A subclass has another step, which the engine measures.
        A, B = context.input.about["A"], context.input.about["B"]
        return np.hstack([A, B, np.zeros((len(A), context.input.channels - sum(B.shape)))])[None]


class KalmanEstimator(_Estimator):
    """A Kalman filter that corrects a demixer's state with the hidden innovation r.

    Steps (1) to (5) of Zhang and Cichocki's section 4.1, from P(0) = I:

        K      = P C' (C P C' + R)^-1
        x(k+1) = A (x + K r) + B u
        P(k+1) = A (I - K C) P A' + Q

    Example:
        samples: 1000
        nodes:
          source: {type: Source, signal: uniform, channels: 2}
          demixer: {type: StateSpaceDemixer, order: 3}
          estimator: {type: KalmanEstimator, process_noise: 0.01}
        edges:
          - source -> demixer -> output
          - demixer.innovation -> estimator -> z^-1 -> demixer.state
    """

    tunable_parameters = ("process_noise", "measurement_noise")

    process_noise: Matrix = Field(0.01, validate_default=True, description="Q, or a scalar multiplier of I.")
    measurement_noise: Matrix = Field(1, validate_default=True, description="R, or a scalar multiplier of I.")

    def initial_state(self, context: Context) -> State:
        state, record = super().initial_state(context), context.input
        Q = build_covariance(self, "process_noise", record.fields["x"][0], record.dtype)
        R = build_covariance(self, "measurement_noise", record.fields["r"][0], record.dtype)
        state.filter = kalman.create_filter(record.about["A"], Q, R, record.dtype)
        return state

    @staticmethod
    def step(s: State, innovation: Any, next_state: Array) -> None:
        copy_vector(s.x[: len(next_state)], innovation.x)
        kalman.compute_gain(s.filter, innovation.C)
        kalman.apply_gain(s.filter, s.x, innovation.r)  # (1) to (3)
        compute_next_state(next_state, s.A, s.x, s.B, innovation.u)  # (4)
        kalman.predict_covariance(s.filter)  # (5)

    def build_internal_diagram(self) -> InternalDiagram:
        return build_estimator_diagram("K", "r(k)")


class BackpropEstimator(_Estimator):
    """Moves a demixer's state down the gradient of its cost.

    Equations (26) and (27) of Zhang and Cichocki, with the demixer's eta, and then equation (4):

        x(k+1) = A (x - eta C' phi(y)) + B u

    Example:
        samples: 1000
        nodes:
          source: {type: Source, signal: uniform, channels: 2}
          demixer: {type: StateSpaceDemixer, order: 3}
          estimator: {type: BackpropEstimator}
        edges:
          - source -> demixer -> output
          - demixer.innovation -> estimator -> z^-1 -> demixer.state
    """

    @staticmethod
    def step(s: State, innovation: Any, next_state: Array) -> None:
        x = s.x[: len(next_state)]
        copy_vector(x, innovation.x)
        for i in range(len(innovation.phi)):
            add_scaled_conjugate(x, -innovation.eta[0] * innovation.phi[i], innovation.C[i])  # (27)
        compute_next_state(next_state, s.A, x, s.B, innovation.u)  # (4)

    def build_internal_diagram(self) -> InternalDiagram:
        return build_estimator_diagram("-ηC^H", "φ(y)")
