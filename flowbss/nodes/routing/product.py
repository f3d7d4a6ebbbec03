"""Multiplying signals."""

from typing import ClassVar

import numpy as np

from flowbss.arrays import Array
from flowbss.errors import NodeError
from flowbss.node import Context, Node, Symbol
from flowbss.signals import Signal
from flowbss.state import State


class Product(Node):
    """Multiplies the signals of all its incoming edges, channel by channel.

    An edge of one channel multiplies every channel.

    Example:
        samples: 100
        nodes:
          data: {type: Source, signal: binary, channels: 2}
          carrier: {type: Source, signal: sine, frequency: 0.1}
          mixer: {type: Product}
        edges:
          - data -> mixer -> output
          - carrier -> mixer
    """

    inputs: ClassVar = {"input": "Any number of edges, with equal channel counts or one channel."}
    accepts_multiple_edges = True
    remedy = "Lower the scale of its inputs."

    def describe(self, context: Context) -> Signal:
        channel_counts = context.input.edge_channel_counts
        if len({*channel_counts} - {1}) > 1:
            counts = ", ".join(map(str, channel_counts))
            raise NodeError(f"its incoming edges have {counts} channels. Make them agree.", port="input")
        return context.input.mixed(max(channel_counts))

    def initial_state(self, context: Context) -> State:
        return State().add_transient(channel_counts=np.array(context.input.edge_channel_counts))

    @staticmethod
    def step(s: State, x: Array, y: Array) -> None:
        y.fill(1)
        start = 0
        for count in s.channel_counts:
            for i in range(len(y)):
                y[i] *= x[start + min(i, count - 1)]
            start += count

    def describe_symbol(self) -> Symbol:
        return Symbol("product")
