"""The model and the forward recursion, which the filter and the smoother share."""

import math
from typing import ClassVar

import numpy as np
from pydantic import Field

from flowbss.arrays import Array
from flowbss.compiler.array_views import flatten_array, slice_last_axis
from flowbss.compiler.jit import inline
from flowbss.compiler.simd import allocate_padded, copy_padded
from flowbss.dsp import kalman
from flowbss.dsp.structured import add_product, compress_matrix
from flowbss.dsp.vectors import compute_power, copy_vector, dot, symmetrize_matrix
from flowbss.errors import NodeError
from flowbss.node import Context, Node, Results
from flowbss.nodes._state_space import MAX_STATES, build_covariance, check_shapes, check_state_count
from flowbss.parameters import Matrix
from flowbss.signals import Signal
from flowbss.state import State

CONVERGENCE_TOLERANCE = 1e-14


class KalmanParameters(Node):
    role = "estimator"
    inputs: ClassVar = {"input": "The measurements y.", "control": "The known input u."}
    outputs: ClassVar = {"output": "The estimate of the state x."}
    optional = ("control",)
    tunable_parameters = ("process_noise", "measurement_noise")
    adapts = False
    remedy = "Check that C observes each unstable mode of A, and that initial_covariance is not too large."

    A: Matrix = Field(description="States x states.")
    B: Matrix | None = Field(None, description="States x inputs. The identity by default.")
    C: Matrix | None = Field(None, description="Measurements x states. The identity by default.")
    process_noise: Matrix = Field(1, validate_default=True, description="Q, or a scalar multiplier of I.")
    measurement_noise: Matrix = Field(1, validate_default=True, description="R, or a scalar multiplier of I.")
    initial_mean: Matrix = Field(
        0, validate_default=True, description="The mean of x(0): a number or a list."
    )
    initial_covariance: Matrix = Field(
        1, validate_default=True, description="The covariance of x(0), or a scalar multiplier of I."
    )
    smoothing_lag: int = Field(0, ge=0, le=2**14, description="The later measurements that an estimate uses.")

    def build_system(self) -> tuple[Array, Array, Array]:
        check_state_count(len(self.A), MAX_STATES, "A", "Use a smaller model.")
        B, C = (np.eye(len(self.A)) if matrix is None else matrix for matrix in (self.B, self.C))
        B = B.T if B.shape == (1, len(self.A)) else B  # A flat list is a column.
        check_shapes(A=self.A, B=B, C=C)
        return self.A, B, C

    def describe(self, context: Context) -> Signal:
        if context.input.fields:
            message = "it needs measurements of a known system. For a demixer's state, use KalmanEstimator."
            raise NodeError(message, port="input")
        A, B, C = self.build_system()
        context.expect(
            "input", len(C), f"C of '{context.name}' has {len(C)} rows. Give it one for each channel."
        )
        context.expect("control", B.shape[1], f"B of '{context.name}' takes {B.shape[1]}. Make them agree.")
        arrays = [value for _, value in self if isinstance(value, np.ndarray)]
        return context.input.mixed(len(A), *arrays, *(np.zeros(0, s.dtype) for s in context.inputs.values()))

    def initial_state(self, context: Context) -> State:
        (A, B, C), dtype = self.build_system(), self.describe(context).double
        n = len(A)
        if "control" in context.inputs or len(self.process_noise) not in (1, B.shape[1]):
            Q = build_covariance(self, "process_noise", n, dtype)
        else:
            Q = B @ build_covariance(self, "process_noise", B.shape[1], dtype) @ B.conj().T
        if self.initial_mean.size not in (1, n):
            raise NodeError(f"initial_mean should be a number, or a list of {n}.", parameter="initial_mean")
        R = build_covariance(self, "measurement_noise", len(C), dtype)
        state = State(x=allocate_padded((n,), dtype), filter=kalman.create_filter(A, Q, R, dtype))
        state.x[:n] = self.initial_mean.ravel()
        state.filter.P[:, :n] = build_covariance(self, "initial_covariance", n, dtype)
        return state.mark_padded(x=n).add_transient(
            A=compress_matrix(A),
            B=compress_matrix(B),
            C=np.array(C, dtype, order="C"),
            r=np.zeros(len(C), dtype),
            next_state=np.zeros(n, dtype),
            prior_P=copy_padded(state.filter.P, dtype),
            posterior_P=copy_padded(state.filter.P, dtype),
            is_converged=np.zeros(1, bool),
        )

    def compute_gain(self, state: State) -> Array:
        f = state.filter
        return np.asarray(f.V[:, : len(self.A)].conj().T @ np.linalg.pinv(np.tril(f.S)))

    def compute_covariance(self, state: State) -> Array:
        return np.array(state.posterior_P[:, : len(self.A)])

    def results(self, state: State, context: Context) -> Results:
        covariance = self.compute_covariance(state)
        return {
            "variances": covariance.diagonal().real,
            "covariance": covariance,
            "gain": self.compute_gain(state),
        }


@inline
def correct_state(s: State, y: Array) -> None:
    """x += K (y - C x), after advancing K and P unless they have converged."""
    if not s.is_converged[0]:
        _advance_covariance(s)
    for i in range(len(y)):
        s.r[i] = y[i] - dot(s.C[i], s.x)
    kalman.apply_gain(s.filter, s.x, s.r)


@inline
def predict_state(s: State, u: Array) -> None:
    """x = A x + B u."""
    s.next_state.fill(0)
    add_product(s.next_state, s.A, s.x)
    if len(u):
        add_product(s.next_state, s.B, u)
    copy_vector(slice_last_axis(s.x, 0, len(s.next_state)), s.next_state)


@inline
def _advance_covariance(s: State) -> None:
    P, prior_P = s.filter.P, s.prior_P
    copy_vector(flatten_array(prior_P), flatten_array(P))
    kalman.compute_gain(s.filter, s.C)  # K = P C' (C P C' + R)^-1, and P = (I - K C) P
    copy_vector(flatten_array(s.posterior_P), flatten_array(s.filter.P_hat[1:-1]))
    kalman.predict_covariance(s.filter)  # P = A P A' + Q
    symmetrize_matrix(P)  # An unstable A would amplify the asymmetry from rounding.
    for i in range(len(P)):
        for j in range(i + 1):
            limit = CONVERGENCE_TOLERANCE * math.sqrt(abs(P[i, i].real * P[j, j].real))
            if not math.sqrt(compute_power(P[i, j] - prior_P[i, j])) <= limit:
                return
    copy_vector(flatten_array(P), flatten_array(prior_P))  # A resumed run then computes the same K.
    s.is_converged[0] = True
