"""The parameters of `ICAStage`."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from flowbss.arrays import Array
from flowbss.dsp.scores import Score
from flowbss.errors import ParameterConflictError
from flowbss.node import Context
from flowbss.nodes.separation._instantaneous import InstantaneousSeparator
from flowbss.parameters import STEP_REMEDY, LearningRate
from flowbss.state import State


class ICAParameters(InstantaneousSeparator):
    outputs: ClassVar = {"output": "The components.", "weights": "U after each update, row by row."}
    optional = ("weights",)
    remedy = STEP_REMEDY
    tunable_parameters = ("learning_rate",)

    rule: Literal["online", "batch"] = Field("online", description="Learn causally, or fit the recording.")
    score: Score | Literal["auto"] = Field("auto", description="One score for all, or auto to fit each.")
    learning_rate: LearningRate = None
    detrend: bool | Literal["auto"] = Field(
        "auto", description="Fit high-passed samples. With auto, a batch fit does if that separates better."
    )
    window: int | None = Field(
        None, ge=1024, le=2**20, description="The longest online window: 16,384, or 256 a channel if more."
    )

    @model_validator(mode="after")
    def _check_published_rule(self) -> Self:
        is_set = {
            "rule": self.rule == "batch",
            "sources": self.sources != "all",
            "detrend": self.detrend is True,
        }
        if self.learning_rate is not None and (
            names := [key for key in is_set if is_set[key]] + ["window"] * bool(self.window)
        ):
            raise ParameterConflictError(
                "a learning_rate selects the published online rule, which has no batch form and no sources, "
                "detrend or window. Omit learning_rate, or those parameters",
                ["learning_rate"],
                names,
            )
        return self

    def count_weights(self, context: Context) -> int:
        count = len(context.fitted.U) if self.fits else self.count_components(context)
        return count * context.input.channels

    def get_weights(self, state: State, context: Context) -> Array:
        weights: Array = state.U
        return weights
