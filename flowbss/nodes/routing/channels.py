"""Selecting, merging and splitting channels."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field

from flowbss.arrays import Array
from flowbss.dsp.vectors import copy_vector
from flowbss.errors import NodeError
from flowbss.node import Context, Node, PortResponses, Results
from flowbss.parameters import Channels, ChannelSelection
from flowbss.signals import Signal, find_channels
from flowbss.state import State


class Select(Node):
    """Selects channels by name or by index from 0, in the order given.

    Names and units are kept. Case, and the dots and spaces that pad a name in some files, don't matter.
    With `sensors_only`, `channels: all` omits what the file's reader marked as a trigger, a counter or an
    auxiliary channel, and the result `note` lists those.

    Example:
        samples: 100
        nodes:
          source: {type: Source, signal: uniform, channels: 4}
          select: {type: Select, channels: [2, 0]}
        edges:
          - source -> select -> output
    """

    adapts = False
    outputs: ClassVar = {"output": "The selected channels."}

    channels: ChannelSelection = Field(("all",), description="The channels to keep, or all.")
    exclude: ChannelSelection = Field((), description="The channels to exclude.")
    sensors_only: bool = Field(False, description="Whether all omits triggers and other non-sensor channels.")

    def _list_omitted(self, signal: Signal) -> list[int]:
        types = signal.recording.channel_types if self.sensors_only and self.channels == ("all",) else {}
        indices = [index for index, name in enumerate(signal.names or ()) if name in types]
        return indices if len(indices) < signal.channels else []

    def _find_indices(self, signal: Signal) -> list[int]:
        keys = range(signal.channels) if self.channels == ("all",) else self.channels
        included = find_channels(keys, signal.labels, "channels")
        excluded = find_channels(self.exclude, signal.labels, "exclude") + self._list_omitted(signal)
        if indices := [index for index in included if index not in excluded]:
            return indices
        raise NodeError("no channel is left. Keep at least one.", parameter="exclude" if keys else "channels")

    def describe(self, context: Context) -> Signal:
        signal, indices = context.input, self._find_indices(context.input)
        if indices == list(range(signal.channels)):
            return signal.mark_unmodified()
        return replace(signal, names=signal.labels).select_channels(indices)

    def initial_state(self, context: Context) -> State:
        return State().add_transient(indices=np.array(self._find_indices(context.input)))

    def process(self, state: State, context: Context, x: Array) -> Array:
        return np.asarray(x.take(state.indices, axis=1))

    def response(self, state: State, context: Context, lags: int) -> Array:
        return np.eye(context.input.channels)[None, state.indices]

    def results(self, state: State, context: Context) -> Results:
        names = ", ".join(f"'{context.input.labels[index]}'" for index in self._list_omitted(context.input))
        remedy = f"To include them, use --set {context.name}.sensors_only=false."
        return (
            {"note": f"These channels are not sensors, and were omitted: {names}. {remedy}"} if names else {}
        )


class Merge(Node):
    """Concatenates the channels of all its incoming edges, in their order.

    Example:
        samples: 100
        nodes:
          bits: {type: Source, signal: binary}
          tones: {type: Source, signal: sine, channels: 2}
          merge: {type: Merge}
        edges:
          - bits -> merge -> output
          - tones -> merge
    """

    inputs: ClassVar = {"input": "Any number of edges."}
    accepts_multiple_edges = True

    @staticmethod
    def step(s: State, x: Array, y: Array) -> None:
        copy_vector(y, x)

    def response(self, state: State, context: Context, lags: int) -> Array:
        return np.eye(context.input.channels)[None]


class Split(Node):
    """Splits a signal's first channels from the rest.

    Example:
        samples: 100
        nodes:
          source: {type: Source, signal: uniform, channels: 4}
          split: {type: Split, first: 2}
          difference: {type: Sum, weights: [1, -1]}
        edges:
          - source -> split -> difference -> output
          - split.rest -> difference
    """

    outputs: ClassVar = {"output": "The first channels.", "rest": "The others."}

    first: Channels = Field(1, description="The channel count of the main output.")

    def describe(self, context: Context) -> tuple[Signal, ...]:
        x, count = context.input, context.input.channels
        if self.first >= count:
            raise NodeError(f"'first' should be less than the input's {count} channels.", parameter="first")
        return x.select_channels(range(self.first)), x.select_channels(range(self.first, count))

    @staticmethod
    def step(s: State, x: Array, first: Array, rest: Array) -> None:
        copy_vector(first, x)
        copy_vector(rest, x[len(first) :])

    def response(self, state: State, context: Context, lags: int) -> Array:
        return np.eye(self.first, context.input.channels)[None]

    def compute_port_responses(self, state: State, context: Context, lags: int) -> PortResponses:
        rest = np.eye(context.input.channels)[None, self.first :]
        return super().compute_port_responses(state, context, lags) | {("rest", "input"): rest}
