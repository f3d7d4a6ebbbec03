"""What all measures share."""

from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from flowbss.errors import NodeError
from flowbss.node import Context, Node, Results
from flowbss.state import State

Measure = Literal["mse", "isi", "sir", "si_sdr", "amari", "ser"]


class MetricParameters(Node):
    role = "measure"
    inputs: ClassVar = {"input": "The outputs to score.", "reference": "The true sources."}
    outputs: ClassVar = {}
    score_key: ClassVar = "db"
    undefined_cause: ClassVar = "the reference or its output is silent, or it has no output"

    measure: Measure = Field("mse", description="What to score.")
    start: int = Field(0, ge=0, description="The index of the first sample that is scored.")
    window: int = Field(50, ge=1, le=10**12, description="Samples for each point of a curve.")
    lags: int = Field(
        50,
        ge=0,
        le=2**14,
        description="The last lag of SIR's two-sided filters, or of G(z). Left out, G(z) is whole.",
    )
    max_delay: int | None = Field(
        None, ge=0, le=2**15, description="An output's maximum lead or lag. Left out: 128, or 0 for si_sdr."
    )
    alignment: Literal["best", "none"] = Field(
        "best", description="For mse and ser: fit the order, delay and gain, or compare samples as they are."
    )

    @model_validator(mode="after")
    def _check_alignment(self) -> Self:
        if self.alignment == "none" and self.measure not in ("mse", "ser"):
            raise NodeError(
                "alignment none applies to the measures mse and ser. Remove it", parameter="alignment"
            )
        if self.alignment == "none" and self.max_delay:
            raise NodeError("alignment none fits no delay. Remove max_delay", parameter="max_delay")
        return self

    def describe(self, context: Context) -> tuple[()]:
        if self.alignment == "none":
            count = context.inputs["reference"].channels
            because = f"the reference of '{context.name}' has {count}. With alignment none, make them agree."
            context.expect("input", count, because)
        return ()

    def is_higher_better(self) -> bool:
        return self.measure in ("sir", "si_sdr")

    def results(self, state: State, context: Context) -> Results:
        if state.count <= self.start:
            note = f"No value: start is {self.start:,}, and the run has {state.count:,} samples."
            return {self.score_key: None, "note": note}
        results = self.compute_results(state, context)
        if "note" not in results and (is_undefined := np.isnan(results[self.score_key])).any():
            labels = ", ".join(context.inputs["reference"].labels[i] for i in np.flatnonzero(is_undefined))
            subject = "" if is_undefined.all() else f" for source {labels}"
            results["note"] = f"No value{subject}: {self.undefined_cause}."
        return {key: None if _is_undefined(value) else value for key, value in results.items()}

    def compute_results(self, state: State, context: Context) -> Results:
        """An undefined score is NaN."""
        raise NotImplementedError


def _is_undefined(value: object) -> bool:
    return isinstance(value, float | np.ndarray) and bool(np.isnan(value).all())
