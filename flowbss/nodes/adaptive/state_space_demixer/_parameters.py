"""The parameters, ports and output equation of both rules."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from flowbss.arrays import Array
from flowbss.compiler.array_views import slice_last_axis
from flowbss.compiler.jit import inline
from flowbss.compiler.simd import allocate_padded, copy_padded
from flowbss.dsp.scores import Score, apply_score, get_score_code
from flowbss.dsp.simd_kernels import matvec
from flowbss.dsp.structured import compress_matrix
from flowbss.dsp.systems import compute_impulse_response
from flowbss.dsp.vectors import copy_vector
from flowbss.errors import ParameterConflictError
from flowbss.node import Context, InternalDiagram, Node, PortResponses, Results
from flowbss.nodes._diagrams import build_demixer_diagram
from flowbss.nodes._state_space import MAX_STATES
from flowbss.parameters import STEP_REMEDY, Channels, LearningRate, Matrix
from flowbss.plots import Plot, Responses
from flowbss.signals import Signal
from flowbss.state import State


class DemixerBase(Node):
    role = "separator"
    inputs: ClassVar = {"input": "The sensors u.", "state": "An estimate of x(k), in place of equation (4)."}
    record_outputs = ("innovation",)
    outputs: ClassVar = {
        "output": "The separated signals y.",
        "innovation": "For an estimator, a record of x, u, r, phi, eta, and C from before the update.",
        "weights": "The matrix [C D] after each update, row by row.",
    }
    optional = ("state", "innovation", "weights")
    tunable_parameters = ("learning_rate",)
    remedy = STEP_REMEDY

    rule: Literal["online", "batch"] = Field(
        "online", description="Adapt C and D at each sample, or fit A, B, C and D to the recording."
    )
    order: int = Field(10, ge=1, le=MAX_STATES, description="The number of lags in the state.")
    sources: Channels | Literal["auto", "all"] = Field(
        "auto", description="For rule batch: a count, auto to estimate it, or all for one for each sensor."
    )
    score: Score = Field("cubic", description="phi: cubic for sub-Gaussian sources, tanh for super-Gaussian.")
    learning_rate: LearningRate = None
    A: Matrix | None = Field(None, description="States x states. With B, it replaces `order`.")
    B: Matrix | None = Field(None, description="States x sensors.")
    C: Matrix | None = Field(None, description="The initial C: outputs x states. Zero by default.")
    D: Matrix | None = Field(None, description="The initial D: outputs x sensors. The identity by default.")

    @model_validator(mode="after")
    def _reject_unused_parameters(self) -> Self:
        for name in ("score", "learning_rate", *"ABCD") if self.rule == "batch" else ("sources",):
            if not np.array_equal(vars(self)[name], type(self).model_fields[name].default):
                message = f"rule {self.rule} does not use {name}. Remove that, or change the rule"
                raise ParameterConflictError(message, [name], ["rule"])
        return self

    def build_system(self, context: Context) -> tuple[Array, Array, Array, Array]:
        """A, B, and the initial C and D."""
        raise NotImplementedError

    def describe(self, context: Context) -> tuple[Signal, Signal]:
        A, B, C, D = self.build_system(context)
        (n, m), p = B.shape, len(D)
        context.expect("state", n, f"'{context.name}' has {n} states. Connect an estimator to it.")
        y = context.input.mixed(p, A, B, C, D)
        fields = {"x": (n,), "u": (m,), "r": (p,), "phi": (p,), "eta": (), "C": (p, n)}
        return y, y.describe_record(fields, A=A, B=B)

    def count_weights(self, context: Context) -> int:
        _, _, C, D = self.build_system(context)
        return C.size + D.size

    def initial_state(self, context: Context) -> State:
        A, B, C, D = self.build_system(context)
        dtype, column_count = context.input.mixed(None, A, B, C, D).double, sum(B.shape)
        state = State(W=copy_padded(np.hstack([C, D]), dtype), next_state=np.zeros(len(A), dtype))
        state.add_transient(A=compress_matrix(A), B=compress_matrix(B), score=get_score_code(self.score))
        y, xu = np.zeros(len(D), dtype), allocate_padded((column_count,), dtype)
        return state.add_transient(xu=xu, y=y, phi=y.copy()).mark_padded(W=column_count)

    def results(self, state: State, context: Context) -> Results:
        A, B, _, _ = self.build_system(context)
        C, D = state.W[:, : len(A)], state.W[:, len(A) : sum(B.shape)]
        return {"A": A, "B": B, "C": C.copy(), "D": D.copy()}

    def response(self, state: State, context: Context, lags: int) -> Array:
        return compute_impulse_response(**DemixerBase.results(self, state, context), lags=lags)

    def compute_port_responses(self, state: State, context: Context, lags: int) -> PortResponses:
        """Of the record, only x and u, which come first. Frozen, r and eta are zero."""
        n, m = len(state.next_state), context.input.channels
        if "state" not in context.inputs:
            return super().compute_port_responses(state, context, lags)
        W, record = state.W[None], np.eye(n + m + (2 + n) * len(state.W) + 1, n + m)[None]
        return {
            ("output", "state"): W[:, :, :n],
            ("output", "input"): W[:, :, n : n + m],
            ("innovation", "state"): record[:, :, :n],
            ("innovation", "input"): record[:, :, n:],
        }

    def plots(self, state: State, context: Context) -> list[Plot]:
        return [Responses("The demixer W(z)", self.response(state, context, 51), "W")]

    def build_internal_diagram(self) -> InternalDiagram:
        return build_demixer_diagram()


@inline
def compute_output(s: State, u: Array, estimate: Array, output: Array) -> Array:
    """y = W xu and phi(y), where W = [C D] and xu = [x; u]. Returns x: the estimate, if one is connected."""
    x: Array = slice_last_axis(s.xu, 0, len(s.next_state))
    if len(estimate):
        copy_vector(x, estimate)
    else:
        copy_vector(x, s.next_state)
    copy_vector(slice_last_axis(s.xu, len(x), len(u)), u)
    matvec(s.y, s.W, s.xu)
    for i in range(len(s.y)):
        output[i], s.phi[i] = s.y[i], apply_score(s.score, s.y[i])
    return x


@inline
def fill_record(innovation: Any, s: State, x: Array, u: Array, eta: float) -> None:
    """Every field but r."""
    copy_vector(innovation.x, x)
    copy_vector(innovation.u, u)
    innovation.eta[0] = eta
    for i in range(len(s.y)):
        copy_vector(innovation.C[i], s.W[i])
        innovation.phi[i] = s.phi[i]
