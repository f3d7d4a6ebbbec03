"""A constant signal."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from flowbss.arrays import MAX_CHANNELS, Array
from flowbss.errors import NodeError
from flowbss.node import Context, Node
from flowbss.parameters import Channels, Matrix
from flowbss.signals import Signal
from flowbss.state import State


class Constant(Node):
    """The same real or complex value at every sample.

    Example:
        samples: 100
        nodes:
          source: {type: Source, signal: sine, channels: 2}
          offset: {type: Constant, value: [1, -0.5]}
          sum: {type: Sum}
        edges:
          - source -> sum -> output
          - offset -> sum
    """

    role = "source"
    inputs: ClassVar = {}
    outputs: ClassVar = {"output": "The value."}
    tunable_parameters = ("value",)

    value: Matrix = Field(1, validate_default=True, description="A number, or one for each channel.")
    channels: Channels | None = Field(None, description="The channel count. By default, that of `value`.")

    def describe(self, context: Context) -> Signal:
        channels = self.channels or min(self.value.size, MAX_CHANNELS)
        if self.value.size not in (1, channels):
            raise NodeError(f"'value' should be a number, or a list of {channels}.", parameter="value")
        return Signal(channels, self.value.dtype, context.runtime.sample_rate)

    def initial_state(self, context: Context) -> State:
        return State().add_transient(row=np.resize(self.value, (1, self.describe(context).channels)))

    def process(self, state: State, context: Context, indices: range) -> Array:
        return np.repeat(state.row, len(indices), axis=0)
