"""The parameters, ports and filter that all rules share."""

from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from flowbss.arrays import Array
from flowbss.compiler.jit import inline
from flowbss.compiler.simd import allocate_padded
from flowbss.dsp.delay_line import create_delay_line
from flowbss.dsp.simd_kernels import matvec
from flowbss.errors import ParameterConflictError
from flowbss.node import Context, InternalDiagram, Node, PortResponses, Results
from flowbss.nodes._diagrams import build_fir_diagram
from flowbss.parameters import STEP_REMEDY, LearningRate
from flowbss.plots import Plot, Responses
from flowbss.signals import Signal
from flowbss.state import State


class AdaptiveFilterParameters(Node):
    role = "separator"
    inputs: ClassVar = {"input": "The signal to filter.", "desired": "d, with a channel for each output."}
    outputs: ClassVar = {
        "output": "y, the estimate of d.",
        "error": "The a priori error d - y.",
        "weights": "W after each update: lags x outputs x inputs.",
    }
    optional = ("error", "weights")
    tunable_parameters = ("learning_rate", "forgetting_factor")
    remedy = STEP_REMEDY

    rule: Literal["lms", "nlms", "rls"] = Field("nlms", description="How W learns.")
    order: int = Field(31, ge=0, le=2**16, description="The last lag.")
    learning_rate: LearningRate = None
    forgetting_factor: float | None = Field(
        None, ge=0.1, le=1, description="lambda. Left out: 1 - 1 / (1,000 + 100 x an output's weight count)."
    )
    regularization: float | None = Field(
        None, gt=0, description="delta. Left out, for any scale: 0 for nlms; for rls, 0.01 x the first u' u."
    )

    @model_validator(mode="after")
    def _reject_unused_parameters(self) -> Self:
        unused = {"lms": ["forgetting_factor", "regularization"], "nlms": ["forgetting_factor"]}
        for name in unused.get(self.rule, ["learning_rate"]):
            if getattr(self, name) is not None:
                message = f"rule {self.rule} does not use {name}. Remove that, or change the rule"
                raise ParameterConflictError(message, [name], ["rule"])
        if self.regularization and self.rule == "nlms" and self.learning_rate is None:
            message = "with rule nlms, regularization needs a learning_rate. Give both, or neither"
            raise ParameterConflictError(message, ["regularization"], ["learning_rate"])
        return self

    def describe(self, context: Context) -> tuple[Signal, Signal]:
        desired = context.inputs["desired"]
        y = context.input.mixed(desired.channels, np.zeros(0, desired.dtype))
        return y, y

    def count_weights(self, context: Context) -> int:
        return (self.order + 1) * context.inputs["desired"].channels * context.input.channels

    def initial_state(self, context: Context) -> State:
        y, m = self.describe(context)[0], context.input.channels
        size = (self.order + 1) * m
        state = State(
            W=allocate_padded((y.channels, size), y.double), past=create_delay_line(size, m, y.double)
        )
        return state.mark_padded(W=size).add_transient(e=np.zeros(y.channels, y.double))

    def response(self, state: State, context: Context, lags: int) -> Array:
        rows = state.W[:, : state.past.size]
        return np.array(rows.reshape(len(rows), -1, context.input.channels).transpose(1, 0, 2)[:lags])

    def compute_port_responses(self, state: State, context: Context, lags: int) -> PortResponses:
        W = self.response(state, context, lags)
        return {
            ("output", "input"): W,
            ("error", "input"): -W,
            ("error", "desired"): np.eye(W.shape[1])[None],
        }

    def results(self, state: State, context: Context) -> Results:
        return {"weights": self.response(state, context, self.order + 1)}

    def plots(self, state: State, context: Context) -> list[Plot]:
        return [Responses("The filter W(z)", self.response(state, context, self.order + 1), "W")]

    def build_internal_diagram(self) -> InternalDiagram:
        return build_fir_diagram("W", list(range(self.order + 1)))


@inline
def apply_filter(s: State, u: Array, d: Array, y: Array, error: Array) -> None:
    """y = W u and e = d - y."""
    matvec(s.e, s.W, u)
    for i in range(len(y)):
        y[i] = s.e[i]
        s.e[i] = d[i] - s.e[i]
        if len(error):
            error[i] = s.e[i]
