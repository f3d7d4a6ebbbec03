"""Removal of selected components from a recording."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled
from flowbss.dsp.vectors import compute_power
from flowbss.errors import NodeError
from flowbss.node import Context, Node, Results
from flowbss.parameters import ChannelSelection
from flowbss.signals import Signal, find_channels, get_mixing_model
from flowbss.state import Entries, State

CONNECTION_REMEDY = "Connect them from a batch ICAStage, directly or through a Gain of one nonzero number."
OFFSET_THRESHOLD, SETTLING_LENGTH = 4.0, 1024
"""A mean is an offset if its square is over threshold + length / sample count, in units of the variance."""


class ComponentRemover(Node):
    """Subtracts selected components from the sensors, which keep their names, units and offsets.

    The output is x - A[:, drop] z[drop], where z are the components of a batch `ICAStage` and A is its mixing
    matrix. The other components are preserved, as is whatever a `PCACounter` or a `Select` excluded.

    Frozen on a recording with other offsets, z is not zero-mean. If its running mean is well beyond its
    standard deviation, that mean is subtracted first, causally, so these offsets are preserved too.

    Results: the components `dropped`, and the fraction of the power that was `removed`.

    Example:
        samples: 2000
        nodes:
          source: {type: Source, signal: laplace, channels: 2}
          channel: {type: FIRChannel, taps: [[1, 0.5], [0.3, 1]]}
          ica: {type: ICAStage, rule: batch}
          remover: {type: ComponentRemover, drop: [0]}
        edges:
          - source -> channel -> remover -> output
          - channel -> ica -> remover.components
    """

    adapts = False
    state_version = 2
    inputs: ClassVar = {"input": "The sensors.", "components": "Their components, from a batch ICAStage."}
    outputs: ClassVar = {"output": "The sensors without the dropped components."}

    drop: ChannelSelection = Field((), description="The indices of the components to remove, from 0.")

    def initial_state(self, context: Context) -> State:
        components, sensors = context.inputs["components"], context.input
        if (model := get_mixing_model(components)) is not components.mixing_model:
            raise NodeError(f"these components have no mixing matrix. {CONNECTION_REMEDY}", port="components")
        if model.modified_by:
            cause = f"{model.modified_by} changes the components, so subtracting them would not remove them."
            raise NodeError(f"{cause} {CONNECTION_REMEDY}", port="components")
        rows = list(range(sensors.channels))
        if model.sensors != sensors.labels:
            rows = find_channels(model.sensors, sensors.labels, "drop", "input channel")
        dropped = np.unique(np.array(find_channels(self.drop, components.labels, "drop", "component"), int))
        weights = np.zeros((sensors.channels, len(dropped)), model.mixing.dtype)
        weights[rows] = model.mixing[:, dropped]
        removed = float(np.linalg.norm(weights) / np.linalg.norm(model.mixing)) ** 2
        mean, counters = np.zeros(components.channels, components.double), np.zeros(2)
        state = State(mean=mean, counters=counters)  # The sample count, and the sum of squared deviations.
        return state.add_transient(dropped=dropped, weights=weights, removed=removed)

    def migrate_state(self, entries: Entries, version: int, context: Context) -> Entries:
        return self.initial_state(context).export_entries()

    def describe(self, context: Context) -> Signal:
        self.initial_state(context)  # It validates `drop` and the components.
        return context.input

    def process(self, state: State, context: Context, x: Array, z: Array) -> Array:
        selected = z[:, state.dropped]
        if not context.learn:
            _subtract_offset(selected, z, state.dropped, state.mean, state.counters)
        return np.asarray(x - selected @ state.weights.T, x.dtype)

    def results(self, state: State, context: Context) -> Results:
        results: Results = {"dropped": state.dropped.tolist(), "removed": state.removed}
        if not self.drop:
            results["note"] = (
                "No component was dropped, so the output equals the input. Inspect them with --report, then "
                "list those to remove, as in --set 'drop=[0]'."
            )
        return results


@compiled
def _subtract_offset(selected: Array, z: Array, indices: Array, mean: Array, counters: Array) -> None:
    """Subtract the running mean of z from its selected columns, where all of z shows that it is an offset."""
    for t in range(len(z)):
        counters[0] += 1
        rate, deviation_energy, mean_energy = 1 / counters[0], 0.0, 0.0
        for i in range(len(mean)):
            deviation = z[t, i] - mean[i]
            mean[i] += rate * deviation
            deviation_energy += compute_power(deviation)
            mean_energy += compute_power(mean[i])
        counters[1] += (1 - rate) * deviation_energy
        variance = max(rate * counters[1], len(mean))  # The components had unit power in the fit.
        weight = min(mean_energy / (variance * (OFFSET_THRESHOLD + SETTLING_LENGTH * rate)) - 1, 1.0)
        if weight > 0:
            for column in range(len(indices)):
                selected[t, column] -= weight * mean[indices[column]]
