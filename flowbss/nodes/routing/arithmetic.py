"""Scaling and adding signals."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from flowbss.arrays import Array
from flowbss.dsp.vectors import add_scaled, matvec
from flowbss.errors import NodeError
from flowbss.node import Context, Node, Symbol
from flowbss.parameters import Matrix, format_shape
from flowbss.signals import Signal
from flowbss.state import State


class Gain(Node):
    """Multiplies by a number, or by a matrix of outputs x inputs.

    Example:
        samples: 100
        nodes:
          source: {type: Source, signal: laplace, channels: 2}
          mixer: {type: Gain, gain: [[1, 0.5], [0.3, 1], [-1, 1]]}
        edges:
          - source -> mixer -> output
    """

    adapts = False
    tunable_parameters = ("gain",)

    gain: Matrix = Field(description="A number, or a matrix with a column for each input channel.")

    def describe(self, context: Context) -> Signal:
        if self.gain.size == 1:
            return context.input.scale_components(self.gain.item())
        columns = self.gain.shape[1]
        because = f"the gain of '{context.name}' is {format_shape(self.gain)} and takes {columns}."
        context.expect("input", columns, f"{because} Give it a column for each channel.")
        return context.input.mixed(len(self.gain), self.gain)

    def initial_state(self, context: Context) -> State:
        return State().add_transient(gain=self.gain.astype(np.result_type(self.gain, context.input.double)))

    @staticmethod
    def step(s: State, x: Array, y: Array) -> None:
        if s.gain.size == 1:
            for i in range(len(x)):
                y[i] = s.gain[0, 0] * x[i]
        else:
            matvec(y, s.gain, x)

    def response(self, state: State, context: Context, lags: int) -> Array:
        return (self.gain * np.eye(context.input.channels) if self.gain.size == 1 else self.gain)[None]

    def describe_symbol(self) -> Symbol:
        return Symbol("gain", [self.gain.item()] if self.gain.size == 1 else ())


class Sum(Node):
    """Adds the signals of all its incoming edges.

    Example:
        samples: 100
        nodes:
          source: {type: Source, signal: gaussian}
          sum: {type: Sum, weights: [1, -0.9]}
        edges:
          - source -> sum -> output
          - sum -> z^-1 -> sum
    """

    inputs: ClassVar = {"input": "Any number of edges, with equal channel counts."}
    accepts_multiple_edges = True
    tunable_parameters = ("weights",)

    weights: list[float] | None = Field(None, description="One for each incoming edge, in their order.")

    def describe(self, context: Context) -> Signal:
        channel_counts = context.input.edge_channel_counts
        if len(set(channel_counts)) > 1:
            counts = ", ".join(map(str, channel_counts))
            raise NodeError(f"its incoming edges have {counts} channels. Make them agree.", port="input")
        return context.input.mixed(channel_counts[0])

    def initial_state(self, context: Context) -> State:
        edge_count = len(context.input.edge_channel_counts)
        if self.weights is not None and len(self.weights) != edge_count:
            raise NodeError(
                f"give a weight for each of its {edge_count} incoming edges.", parameter="weights"
            )
        return State().add_transient(weights=np.array(self.weights or [1.0] * edge_count))

    @staticmethod
    def step(s: State, x: Array, y: Array) -> None:
        y.fill(0)
        for edge in range(len(s.weights)):
            add_scaled(y, s.weights[edge], x[edge * len(y) :])

    def response(self, state: State, context: Context, lags: int) -> Array:
        return np.kron(state.weights, np.eye(context.input.edge_channel_counts[0]))[None]

    def describe_symbol(self) -> Symbol:
        return Symbol("sum", self.weights or ())
