"""What `EASI` and `HeraultJutten` share: their parameters, and their form with an adaptive step size."""

from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from flowbss.arrays import Array
from flowbss.dsp.gaussianity import find_gaussian_outputs
from flowbss.dsp.ica.equivariant import create_network, get_recent_outputs
from flowbss.dsp.scores import Score, get_score_code
from flowbss.errors import ParameterConflictError
from flowbss.node import Context, Results
from flowbss.nodes.separation._instantaneous import InstantaneousSeparator, build_diagnostics
from flowbss.parameters import STEP_REMEDY, LearningRate
from flowbss.plots import Plot
from flowbss.state import State

MIN_TEST_SAMPLES = 64


class OnlineSeparator(InstantaneousSeparator):
    optional = ("weights",)
    remedy = STEP_REMEDY
    tunable_parameters = ("learning_rate",)
    outputs: ClassVar = {"output": "The components.", "weights": "U after each update, row by row."}

    learning_rate: LearningRate = None
    score: Score | Literal["auto"] = Field(
        "auto",
        description="The nonlinearity. With auto: the cubic if there is a learning_rate, or else tanh.",
    )

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        if self.learning_rate is not None and self.sources != "all":
            message = "the published rule has an output for each channel. Omit learning_rate, or sources"
            raise ParameterConflictError(message, ["learning_rate"], ["sources"])
        if self.learning_rate is None and self.score in ("linear", "sign"):
            raise ValueError(f"score {self.score} needs a learning_rate. Set that, or use tanh or cubic")
        return self

    def choose_score_code(self) -> int:
        default: Score = "tanh" if self.learning_rate is None else "cubic"
        return get_score_code(default if self.score == "auto" else self.score)

    def count_weights(self, context: Context) -> int:
        return self.count_components(context) * context.input.channels


class AdaptiveStepSeparator(OnlineSeparator):
    """A subclass defines `step`, which calls `step_network`."""

    def initial_state(self, context: Context) -> State:
        signal = context.input
        return create_network(
            signal.channels, self.count_components(context), self.choose_score_code(), signal.double
        )

    def compute_mixing(self, state: State) -> Array:
        return np.asarray(state.At.T)

    def results(self, state: State, context: Context) -> Results:
        results = super().results(state, context) | {"step_size": float(state.control.step_size[0])}
        if len(y := get_recent_outputs(state)) < MIN_TEST_SAMPLES:
            return results | {"warning": "No separation: the input was silent, or had too few samples."}
        diagnostics = build_diagnostics(find_gaussian_outputs(y))
        if state.rank[0] < len(state.U) and "warning" not in diagnostics:
            return results | {"note": f"The input has rank {state.rank[0]}, so the other outputs are zero."}
        return results | diagnostics

    def plots(self, state: State, context: Context) -> list[Plot]:
        y = get_recent_outputs(state)
        return self.plot_components(np.pad(y, [(0, 0), (0, len(state.U) - y.shape[1])]), state, context)
