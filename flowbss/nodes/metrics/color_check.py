"""A test of the assumption that the sources are white."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from flowbss.arrays import Array
from flowbss.dsp import ring_buffer
from flowbss.dsp.deconvolution import diagnostics
from flowbss.node import Context, Node, Results
from flowbss.nodes._deconvolution import COLORED_ADVICE
from flowbss.state import State

MIN_SEGMENTS, MAX_CORRELATION = 4, 0.15
COLORED_GAIN_DB, STRONGLY_COLORED_GAIN_DB = 3.0, 5.0


class ColorCheck(Node):
    """Warns if a deconvolver was given colored sources, whose spectra it removes along with the channel.

    There is a `warning` in two cases:

    - The sensors are colored, and the outputs are not white within segments of 256 samples, as for speech,
      ECG and EEG.
    - Each output reaches every sensor through the same filter, so the mixture is instantaneous.

    A stationary autoregressive source after a convolutive channel is indistinguishable from a white source
    after a longer channel, so strongly colored sensors alone cause only a `note`.

    Results: the outputs' `correlation`, the sum of its squares over lags 1 to 32, which may be up to 0.15;
    and the sensors' `prediction_gain_db`, which is 0 for white ones, and counts as colored from 3.

    Example:
        samples: 2000
        nodes:
          source: {type: Source, signal: binary, channels: 1}
          channel: {type: FIRChannel, taps: [1, 0.5]}
          decorrelator: {type: RLSDecorrelator, order: 8}
          check: {type: ColorCheck}
        edges:
          - source -> channel -> decorrelator -> check -> output
          - channel -> check.sensors
    """

    adapts = False
    role = "measure"
    inputs: ClassVar = {"input": "The deconvolver's outputs.", "sensors": "Its inputs."}
    outputs: ClassVar = {"output": "The input."}

    window: int = Field(2**15, ge=2048, le=2**20, description="The number of final samples that are tested.")

    def initial_state(self, context: Context) -> State:
        return State(
            **{
                port: ring_buffer.create_ring_buffer(self.window, signal.channels, signal.double)
                for port, signal in context.inputs.items()
            }
        )

    def process(self, state: State, context: Context, y: Array, x: Array) -> Array:
        ring_buffer.append_rows(state.input, y)
        ring_buffer.append_rows(state.sensors, x)
        return y

    def response(self, state: State, context: Context, lags: int) -> Array:
        return np.eye(context.input.channels)[None]

    def results(self, state: State, context: Context) -> Results:
        x, y = diagnostics.select_segments(*map(ring_buffer.get_last_rows, (state.sensors, state.input)))
        if len(x) < MIN_SEGMENTS:
            return {"correlation": None, "prediction_gain_db": None}
        correlation, gain_db = (
            diagnostics.measure_short_time_correlation(y),
            diagnostics.measure_prediction_gain(x),
        )
        results: Results = {"correlation": correlation, "prediction_gain_db": gain_db}
        if correlation > MAX_CORRELATION and gain_db > COLORED_GAIN_DB:
            results["warning"] = (
                "The outputs are not white, so they are not the sources. Either the sources are colored, as "
                f"speech, ECG and EEG are, or the channel blocks part of their band. {COLORED_ADVICE}"
            )
        elif diagnostics.is_instantaneous_and_colored(x, y):
            results["warning"] = (
                "The sensors look like an instantaneous mixture of colored sources, and the outputs are "
                "whitened versions of those. To keep their spectra, use the graph unmix."
            )
        elif gain_db > STRONGLY_COLORED_GAIN_DB:
            results["note"] = (
                "The sensors are strongly colored. If that is due to the sources and not the channel, the "
                f"outputs are whitened versions of them. {COLORED_ADVICE}"
            )
        return results
