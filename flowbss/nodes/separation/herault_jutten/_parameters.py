"""The parameters of `HeraultJutten`."""

from typing import ClassVar, Self

from pydantic import Field, model_validator

from flowbss.dsp.scores import Score
from flowbss.nodes.separation._online import OnlineSeparator


class NetworkParameters(OnlineSeparator):
    outputs: ClassVar = {"output": "The components.", "weights": "C after each update, row by row."}

    second_score: Score = Field("linear", description="The function g of the published rule.")

    @model_validator(mode="after")
    def _check_second_score(self) -> Self:
        if self.learning_rate is None and self.second_score != "linear":
            raise ValueError("second_score needs a learning_rate. Set that, or omit second_score")
        return self
