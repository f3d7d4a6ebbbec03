"""What the gradient rules and the receiver share."""

from fractions import Fraction
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from flowbss.arrays import Array
from flowbss.dsp.constellations import Constellation
from flowbss.dsp.radio.modulation import FREQUENCY, PHASE, Modulation, Rule, create_modulation
from flowbss.dsp.training_set import check_sample_count
from flowbss.errors import NodeError
from flowbss.node import Context, Node, Results
from flowbss.nodes._validation import check_source_count
from flowbss.parameters import STEP_REMEDY, Channels, LearningRate
from flowbss.plots import Constellations, Plot
from flowbss.signals import Signal
from flowbss.state import State

DEFAULT_SPAN = 24
RECENT_COUNT = 1024
"""For the results and the plot, `state.recent` has symbol k, counted from 1, in row k modulo this."""


class EqualizerParameters(Node):
    role = "separator"
    outputs: ClassVar = {
        "output": "The estimates, before the slicer.",
        "decisions": "The nearest symbols.",
        "weights": "The forward taps W_p after each update: lags x outputs x inputs.",
    }
    optional = ("decisions", "weights")
    tunable_parameters = ("learning_rate",)
    remedy = STEP_REMEDY
    default_phase_gain: ClassVar = 0.0

    constellation: Constellation | None = Field(
        None, description="Such as pam4 or qam16. Left out: binary for a real signal, qpsk for a complex one."
    )
    sources: Channels | Literal["all"] = Field("all", description="The output count; all: one a sensor.")
    rule: Rule = Field("decision", description="The error that it learns from.")
    order: int | None = Field(
        None, ge=0, le=4096, description=f"The last lag, in input samples. Left out: {DEFAULT_SPAN} symbols."
    )
    feedback: int = Field(16, ge=0, le=1024, description="How many lags of decisions `decision` feeds back.")
    samples_per_symbol: int = Field(1, ge=1, le=64, description="Input samples for each output sample.")
    phase_gain: float | None = Field(
        None, ge=0, le=0.5, description="Carrier loop gain. Left out: 0.05, or 0 (off) with a learning_rate."
    )
    learning_rate: LearningRate = None

    @property
    def tap_count(self) -> int:
        return 1 + (DEFAULT_SPAN * self.samples_per_symbol if self.order is None else self.order)

    @property
    def feedback_lags(self) -> int:
        return self.feedback if self.rule == "decision" else 0

    def count_outputs(self, signal: Signal) -> int:
        return signal.channels if self.sources == "all" else self.sources

    def get_constellation_name(self, signal: Signal) -> str:
        return self.constellation or ("qpsk" if signal.is_complex else "binary")

    def get_modulation(self, signal: Signal) -> Modulation:
        gain = self.default_phase_gain if self.phase_gain is None else self.phase_gain
        return create_modulation(self.get_constellation_name(signal), signal.is_complex, gain, self.rule)

    def describe(self, context: Context) -> tuple[Signal, Signal]:
        signal, count = context.input, self.count_outputs(context.input)
        if signal.length and signal.length < signal.channels:
            check_sample_count(signal.length, signal.channels)
        check_source_count(count, signal.channels, "sources")
        if np.iscomplexobj(self.get_modulation(signal).points) and not signal.is_complex:
            raise NodeError(
                f"{self.constellation} is complex, but the input is real. Give it complex baseband samples; "
                "if two channels are I and Q, join them as I + jQ.",
                parameter="constellation",
            )
        output = signal.mixed(count).resampled(Fraction(1, self.samples_per_symbol))
        return output, output

    def count_weights(self, context: Context) -> int:
        return self.tap_count * self.count_outputs(context.input) * context.input.channels

    def initial_state(self, context: Context) -> State:
        recent = np.zeros((RECENT_COUNT, self.count_outputs(context.input)), context.input.dtype)
        return State(recent=recent, count=np.zeros(1, np.int64))

    def format_response(self, W: Array, state: State, lags: int) -> Array:
        """From outputs x (lags x channels), oldest first and on the carrier."""
        return self.format_taps(W * state.carriers[:, PHASE, None].conj())[:lags]

    def format_taps(self, W: Array) -> Array:
        """Lags x outputs x channels, from outputs x (lags x channels), oldest first."""
        return np.asarray(W.reshape(len(W), self.tap_count, -1).transpose(1, 0, 2)[::-1])

    def format_results(self, noise: Array, state: State, context: Context) -> Results:
        results = {
            "snr_db": 10 * np.log10(1 / np.maximum(noise, 1e-30)),
            "weights": self.get_weights(state, context).copy(),
        }
        if (modulation := self.get_modulation(context.input)).phase_gain:
            results["carrier_offset"] = np.angle(state.carriers[:, FREQUENCY]) / (2 * np.pi)
            results["carrier_ambiguity"] = np.full(len(noise), 1 / modulation.symmetry)
        return results

    def plots(self, state: State, context: Context) -> list[Plot]:
        y = get_recent_outputs(state)
        return [Constellations(f"The last {len(y):,} symbols", y, self.get_modulation(context.input).points)]


def get_recent_outputs(state: State) -> Array:
    return np.array(state.recent if state.count[0] >= RECENT_COUNT else state.recent[1 : state.count[0] + 1])
