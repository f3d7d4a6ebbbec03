"""The network and the step size, which both learning rules share."""

import math
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from flowbss.arrays import Array
from flowbss.compiler.jit import inline
from flowbss.compiler.simd import allocate_padded
from flowbss.dsp.delay_line import create_delay_line, push_rows
from flowbss.dsp.overload import OVERLOAD_LENGTH, limit_output
from flowbss.dsp.scores import Score, apply_score, get_score_code
from flowbss.dsp.simd_kernels import matvec
from flowbss.dsp.vectors import compute_energy
from flowbss.node import Context, InternalDiagram, Node, Results
from flowbss.nodes._adaptation import add_step_size_entries, advance_step_size, create_step_size, is_adaptive
from flowbss.nodes._diagrams import build_fir_diagram
from flowbss.parameters import STEP_REMEDY, LearningRate
from flowbss.plots import Plot, Responses
from flowbss.signals import Signal
from flowbss.state import Entries, State, rename_entries

NORMALIZED_STEP_SIZE = 0.075


class Decorrelator(Node):
    role = "separator"
    outputs: ClassVar = {
        "output": "The result.",
        "weights": "W_p after each update: lags x outputs x inputs.",
    }
    optional = ("weights",)
    state_version = 3
    remedy = STEP_REMEDY
    tunable_parameters = ("learning_rate",)

    order: int = Field(20, ge=0, le=2**16, description="L, the last lag.")
    rule: Literal["natural", "standard"] = Field("natural", description="Which gradient to follow.")
    score: Score = Field("linear", description="phi. Linear decorrelates; the others seek independence.")
    holonomic: bool = Field(False, description="Whether to fix the outputs' magnitude.")
    learning_rate: LearningRate = None

    def describe(self, context: Context) -> Signal:
        return context.input.mixed()

    def count_weights(self, context: Context) -> int:
        return (self.order + 1) * context.input.channels**2

    def initial_state(self, context: Context) -> State:
        channels, lag_count, dtype = context.input.channels, self.order + 1, context.input.double
        W = allocate_padded((channels, channels, lag_count), dtype)  # W_p is W[:, :, p].
        np.fill_diagonal(W[:, :, 0], 1)
        past_x = create_delay_line(lag_count, 1, dtype, channels)
        state = State(W=W, past_x=past_x, update_count=np.zeros(1), mean_magnitude=np.zeros(1))
        state.step_size, state.overload_count = create_step_size(self.learning_rate), np.zeros(1)
        return state.mark_padded(W=lag_count).add_transient(
            y=np.zeros(channels, dtype),
            phi=np.zeros(channels, dtype),
            score=get_score_code(self.score),
            holonomic=self.holonomic,
            max_click_length=lag_count + OVERLOAD_LENGTH,
            averaging_length=lag_count + 50,
        )

    def migrate_state(self, entries: Entries, version: int, context: Context) -> Entries:
        if version == 0:
            entries = rename_entries(entries, past_y_conjugate="past_y")
            entries |= {"update_count": entries["seen"][:1], "mean_magnitude": entries["seen"][1:]}
        return add_step_size_entries(entries) | {"overload_count": np.zeros(1)}

    def response(self, state: State, context: Context, lags: int) -> Array:
        return np.asarray(state.W[:, :, : min(lags, self.order + 1)].transpose(2, 0, 1))

    def results(self, state: State, context: Context) -> Results:
        return {"weights": self.response(state, context, self.order + 1).copy()}

    def plots(self, state: State, context: Context) -> list[Plot]:
        return [Responses("The decorrelator W(z)", self.response(state, context, self.order + 1), "W")]

    def build_internal_diagram(self) -> InternalDiagram:
        return build_fir_diagram("W", list(range(self.order + 1)))


@inline
def apply_network(s: State, x: Array, output: Array, learn: bool) -> Array:
    """Compute y(k) and phi(y(k)). Returns x(k-p), as channels x lags."""
    past_x = push_rows(s.past_x, x, True)
    matvec(s.y, s.W, past_x)
    is_self_scaling = s.holonomic and learn and is_adaptive(s.step_size)
    if is_self_scaling and limit_output(s.y, s.overload_count) and s.overload_count[0] > s.max_click_length:
        _reset_network(s, past_x)
    for i in range(len(x)):
        output[i] = s.y[i]
        s.phi[i] = apply_score(s.score, s.y[i])
    return past_x


@inline
def _reset_network(s: State, past_x: Array) -> None:
    """Replace a W that was learned at a far lower level by the identity, scaled to unit output power."""
    energy, lag_count = 0.0, s.max_click_length - OVERLOAD_LENGTH
    for row in past_x:
        energy += compute_energy(row[:lag_count])
    s.W.fill(0)
    for i in range(len(s.W)):
        s.W[i, i, 0] = math.sqrt(len(s.W) * lag_count / energy)
    s.update_count[0], s.overload_count[0] = 0, -2 * lag_count


@inline
def emit_weights(weights: Array, W: Array) -> None:
    m = len(W)
    for p in range(len(weights) // (m * m) if len(weights) else 0):
        for i in range(m):
            for j in range(m):
                weights[(p * m + i) * m + j] = W[i, j, p]


@inline
def compute_step_size(s: State, x: Array) -> float:
    """`learning_rate`, or else a step normalized by the order and the recent magnitude of the gradient."""
    if not is_adaptive(s.step_size):
        return advance_step_size(s.step_size)
    if s.overload_count[0] < 0:  # After a reset, until the old outputs have left the delay lines.
        s.overload_count[0] += 1
        return 0.0
    magnitude = math.sqrt(compute_energy(s.phi) * max(compute_energy(s.y), compute_energy(x)))
    if magnitude == 0:
        return 0.0
    s.update_count[0] += 1
    s.mean_magnitude[0] += (magnitude - s.mean_magnitude[0]) / min(s.update_count[0], s.averaging_length)
    floor = len(x) if s.holonomic else 0
    return float(NORMALIZED_STEP_SIZE / (s.averaging_length * max(s.mean_magnitude[0], floor)))
