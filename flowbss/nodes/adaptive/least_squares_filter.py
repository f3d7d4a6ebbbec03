"""The supervised bound on a linear filter."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from flowbss.arrays import Array
from flowbss.dsp.convolution import convolve_chunk, create_convolver
from flowbss.dsp.least_squares import fit_filter, sum_correlations
from flowbss.errors import NodeError
from flowbss.node import Context, InternalDiagram, Node, Recording, Results
from flowbss.nodes._diagrams import build_fir_diagram
from flowbss.plots import Plot, Responses
from flowbss.signals import Signal
from flowbss.state import State

MAX_WEIGHTS, MAX_DELAY, MAX_CHANNEL_DELAY = 4096, 2**14, 128


class LeastSquaresFilter(Node):
    """The FIR filter that best turns its input into a desired signal: the supervised bound.

    With y(k) = sum of W_p x(k-p), it minimizes the sum of |d(k - delay) - y(k)|^2 over the whole run, so no
    fixed filter of that order does better there. Where several do equally well, it takes the smallest.

    `delay: auto` tries 0 to `order` + 128 for each output, and keeps 0 unless another is significantly
    better. Results: `delays`, and `weights` as lags x outputs x inputs.

    Example:
        samples: 1000
        nodes:
          source: {type: Source, signal: binary}
          channel: {type: FIRChannel, taps: [0.4, 1, 0.3]}
          bound: {type: LeastSquaresFilter, order: 10}
        edges:
          - source -> channel -> bound -> output
          - source -> bound.desired
    """

    role = "separator"
    inputs: ClassVar = {"input": "The signal to filter.", "desired": "d, with a channel for each output."}
    outputs: ClassVar = {"output": "y, the estimate of d(k - delay)."}
    fitted_shapes: ClassVar = {"taps": "lags outputs channels", "delays": "outputs"}

    order: int = Field(31, ge=0, lt=MAX_WEIGHTS, description="The last lag.")
    delay: Annotated[int, Field(ge=0, le=MAX_DELAY)] | Literal["auto"] = Field(
        "auto", description="The lag of the output behind the desired signal, in samples."
    )

    def fit(self, context: Context, recording: Recording) -> State:
        x, d = context.input, context.inputs["desired"]
        if (weight_count := (self.order + 1) * x.channels) > MAX_WEIGHTS:
            message = f"each output would have {weight_count:,} weights, and the limit is {MAX_WEIGHTS:,}."
            raise NodeError(f"{message} Lower its order.", parameter="order")
        min_delay, max_delay = (
            (0, self.order + MAX_CHANNEL_DELAY) if self.delay == "auto" else [self.delay] * 2
        )
        chunks, dtype = map(np.hstack, recording), np.result_type(x.double, d.double)
        correlations = sum_correlations(chunks, x.channels + d.channels, max(self.order, max_delay), dtype)
        if (surplus := correlations.sample_count - weight_count - min_delay) < 1:
            raise NodeError(
                f"too few samples: the input has {correlations.sample_count:,}, and {weight_count:,} weights "
                f"need more than {weight_count + min_delay:,}. Use a longer input or a lower order.",
                port="input",
            )
        # A delay that left few samples of d to fit would have a small error by chance.
        candidates = range(min_delay, min(max_delay, min_delay + surplus // 2) + 1)
        taps, delays = fit_filter(correlations, x.channels, self.order, candidates)
        return State(taps=taps, delays=delays)

    def describe(self, context: Context) -> Signal:
        return context.input.mixed(context.fitted.taps.shape[1], context.fitted.taps)

    def initial_state(self, context: Context) -> State:
        return create_convolver(context.fitted.taps, context.input.double)

    def process(self, state: State, context: Context, x: Array, d: Array) -> Array:
        return convolve_chunk(state, x)

    def response(self, state: State, context: Context, lags: int) -> Array:
        return np.asarray(context.fitted.taps[:lags])

    def results(self, state: State, context: Context) -> Results:
        return {"delays": context.fitted.delays, "weights": context.fitted.taps}

    def plots(self, state: State, context: Context) -> list[Plot]:
        return [Responses("The filter W(z)", context.fitted.taps, "W")]

    def build_internal_diagram(self) -> InternalDiagram:
        return build_fir_diagram("W", list(range(self.order + 1)))
