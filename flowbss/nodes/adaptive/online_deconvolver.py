"""Causal blind deconvolution, for a channel of any phase."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from flowbss.arrays import Array
from flowbss.dsp.deconvolution.diagnostics import MAX_ECHO_FRACTION, compute_echo_fraction
from flowbss.dsp.deconvolution.frames import SAMPLES_PER_TAP
from flowbss.dsp.deconvolution.tracking import create_tracker, track_chunk
from flowbss.dsp.gaussianity import find_gaussian_outputs
from flowbss.dsp.ring_buffer import get_last_rows
from flowbss.dsp.screening import find_usable_samples
from flowbss.errors import NodeError
from flowbss.node import Context, Node, Results, Symbol
from flowbss.nodes._deconvolution import FAILURE_CAUSES, MIN_EXPLAINED_FRACTION, check_tap_count
from flowbss.plots import Plot, Responses
from flowbss.signals import Signal
from flowbss.state import State

DEFAULT_WINDOW, ECHO_LAGS = 2**16, 20


class OnlineDeconvolver(Node):
    """Recovers independent, white sources after a changing channel of any phase, with a decision delay.

    Each output starts as one of the `estimates`, `delay` samples late. Linear prediction gives those soon,
    but they are right only for a minimum-phase channel. Once a source is statistically significant, the
    filter of `FIRDeconvolver` and `ChannelRefiner` replaces the output that resembles it most:

        y_i(k) = (1 - a_i) sum of w_ip . x(k - d_i - p) + a_i estimate_i(k - delay)

    The weight a_i is 1 without a filter, or if the estimate is within the filter's estimation error of it.
    The filters are refitted on past samples whenever the window has about doubled. The window shrinks
    while the channel drifts, and restarts when it jumps. Pauses leave the filters unchanged.

    An output that is already 80% one source keeps its position, sign or phase, and delay. Any other is
    delayed by `delay` from its source's strongest path, or more if the best filter needs that. Outputs have
    unit power, and are limited to a magnitude of 100. The input must have no offset.

    Results: the `count` of outputs that have a filter; `shares`, their sources' fractions of the sensors'
    power; the last fit's `window` in samples; the number of `changes` that restarted it; and a `warning` if
    over 20% of the power is unexplained and the other outputs are Gaussian or fail `EchoCheck`'s test.

    Example:
        samples: 5000
        nodes:
          source: {type: Source, signal: binary, channels: 1}
          channel: {type: FIRChannel, taps: [0.4, 1, -0.3]}
          decorrelator: {type: RLSDecorrelator, order: 12}
          deconvolver: {type: OnlineDeconvolver, order: 12}
        edges:
          - source -> channel -> deconvolver -> output
          - channel -> decorrelator -> deconvolver.estimates
    """

    role = "separator"
    inputs: ClassVar = {"input": "The sensors.", "estimates": "A first estimate of each output."}
    outputs: ClassVar = {"output": "The sources.", "weights": "The filters: lags x outputs x sensors."}
    optional = ("weights",)

    order: int = Field(20, ge=1, le=2047, description="The filters' last lag: about 5 times the channel's.")
    delay: int | None = Field(
        None, ge=0, le=2047, description="The decision delay in samples. Left out: 3/4 of the order."
    )
    window: int | None = Field(
        None, ge=4096, le=2**20, description="The most samples in a fit: 65,536, or 80 for each tap if more."
    )

    def describe(self, context: Context) -> Signal:
        check_tap_count(context.input.channels, self.order)
        if self.window and self.window < (minimum := self._get_min_window(context)):
            message = f"{context.input.channels} channels at order {self.order} need a window of {minimum:,}."
            raise NodeError(f"{message} Raise window, or lower order.", parameter="window")
        estimates = context.inputs["estimates"]
        return context.input.mixed(estimates.channels, np.zeros(0, estimates.dtype))

    def _get_min_window(self, context: Context) -> int:
        return 4 * SAMPLES_PER_TAP * context.input.channels * (self.order + 1)

    def describe_symbol(self) -> Symbol:
        return Symbol("adaptive")

    def _get_delay(self) -> int:
        return 3 * self.order // 4 if self.delay is None else self.delay

    def count_weights(self, context: Context) -> int:
        lag_count = 2 * self.order + self._get_delay() + 1
        return lag_count * context.inputs["estimates"].channels * context.input.channels

    def get_weights(self, state: State, context: Context) -> Array:
        taps = np.zeros((state.margin + 1, len(state.taps), context.input.channels), state.taps.dtype)
        for index, (row, padding) in enumerate(zip(state.taps, state.paddings, strict=True)):
            taps[padding : padding + self.order + 1, index] = row.reshape(self.order + 1, -1)[::-1]
        return taps

    def initial_state(self, context: Context) -> State:
        output, window = self.describe(context), max(DEFAULT_WINDOW, self._get_min_window(context))
        layout = context.input.channels, output.channels, self.order, self._get_delay(), self.window or window
        return create_tracker(*layout, output.double).add_transient(output_dtype=output.dtype)

    def process(self, state: State, context: Context, x: Array, estimates: Array) -> Array:
        return track_chunk(state, x, estimates, context.learn).astype(state.output_dtype, copy=False)

    def response(self, state: State, context: Context, lags: int) -> Array:
        taps = np.zeros((lags + state.margin + 1, len(state.taps), context.input.channels), state.taps.dtype)
        taps[: state.margin + 1] = self.get_weights(state, context) * (1 - state.estimate_weights[:, None])
        if state.estimate_weights.any():
            first = context.compute_response("input", "estimates", lags)
            taps[state.delay :][: len(first)] += state.estimate_weights[:, None] * first
        return taps[:lags]

    def results(self, state: State, context: Context) -> Results:
        has_filter, window = state.taps.any(axis=1), state.fitted_blocks * len(state.y)
        results: Results = {"count": int(has_filter.sum()), "shares": state.power_fractions}
        results |= {"window": min(window, len(state.history.rows)), "changes": state.change_count}
        return results | _diagnose_estimates(state, has_filter)

    def plots(self, state: State, context: Context) -> list[Plot]:
        return (
            [Responses("Inverse filter", self.get_weights(state, context), "W")] if state.taps.any() else []
        )


def _diagnose_estimates(state: State, has_filter: Array) -> Results:
    """A warning or note about the outputs that have no filter."""
    y = get_last_rows(state.estimate_history)[:, ~has_filter]
    y = y[find_usable_samples(y)] if y.size else y
    if len(y) < 50 * ECHO_LAGS or not (y := y[:, y.std(axis=0) > 0]).size:
        return {}
    outputs = f"output{'s' * int(sum(~has_filter) > 1)} {', '.join(map(str, np.flatnonzero(~has_filter)))}"
    if state.power_fractions.sum() > MIN_EXPLAINED_FRACTION:
        return {"note": f"It found no source for {outputs}, which may be noise or a mixture."}
    if find_gaussian_outputs(y).all():
        message = f"No separation: there is only Gaussian noise in {outputs}."
    elif compute_echo_fraction(y, ECHO_LAGS) > MAX_ECHO_FRACTION:
        message = f"No separation in time: intersymbol interference remains in {outputs}."
    else:
        return {}
    return {"warning": f"{message} The sources {FAILURE_CAUSES}"}
