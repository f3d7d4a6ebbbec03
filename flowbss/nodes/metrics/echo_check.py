"""A test for residual intersymbol interference in white signals."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from flowbss.arrays import Array
from flowbss.dsp import ring_buffer
from flowbss.dsp.deconvolution.diagnostics import MAX_ECHO_FRACTION, compute_echo_fraction
from flowbss.dsp.screening import find_usable_samples
from flowbss.node import Context, Node, Results
from flowbss.state import State

WINDOW_LENGTH = 2**14


class EchoCheck(Node):
    """Warns if white signals still contain their sources at several delays.

    Linear prediction whitens the output of any channel, but inverts only a minimum-phase one. The all-pass
    remainder correlates the power of samples at different lags. The result `echo` is the fraction of those
    fourth cumulants at nonzero lags, over the last 16,384 samples. Above 0.25 there is a `warning`.

    Example:
        samples: 2000
        nodes:
          source: {type: Source, signal: binary, channels: 2}
          check: {type: EchoCheck}
        edges:
          - source -> check -> output
    """

    adapts = False
    role = "measure"
    outputs: ClassVar = {"output": "The input."}

    lags: int = Field(20, ge=8, le=1024, description="The largest lag that is tested.")

    def initial_state(self, context: Context) -> State:
        return ring_buffer.create_ring_buffer(WINDOW_LENGTH, context.input.channels, context.input.double)

    def process(self, state: State, context: Context, y: Array) -> Array:
        ring_buffer.append_rows(state, y)
        return y

    def response(self, state: State, context: Context, lags: int) -> Array:
        return np.eye(context.input.channels)[None]

    def results(self, state: State, context: Context) -> Results:
        y = ring_buffer.get_last_rows(state)
        y = y[find_usable_samples(y)] if len(y) else y
        if len(y) < 50 * self.lags:
            return {"echo": None}
        echo = compute_echo_fraction(y[:, y.std(axis=0) > 0], self.lags)
        warning = (
            "No separation in time: the outputs are white, but still have intersymbol interference, as when "
            "the channel is not minimum phase. The graphs deconvolve and deconvolve-live take any phase."
        )
        return {"echo": echo, "warning": warning} if echo > MAX_ECHO_FRACTION else {"echo": echo}
