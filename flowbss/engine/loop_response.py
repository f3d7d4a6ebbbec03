"""The response of a feedback loop, measured on a frozen copy of it.

This is for a node that reads a record and declares no response, such as a plug-in estimator. A record holds
weights beside signals, so such a node is linear only together with the node that fills the record.
"""

from typing import TYPE_CHECKING

import numpy as np

from flowbss.arrays import Array
from flowbss.engine.loop import Loop
from flowbss.engine.plugin_validation import make_read_only
from flowbss.engine.stages import Stage, StepStage
from flowbss.errors import NodeError
from flowbss.graph.model import Edge, Port

if TYPE_CHECKING:
    from flowbss.engine.schedule import Schedule

MAX_NONLINEARITY = 1e-2
"""The relative error that the test of superposition allows."""


def count_loop_states(stage: Stage) -> int:
    return sum(buffer.size for buffer in stage.export_buffers().values())


def measure_loop_response(
    schedule: Schedule, stage: Stage, edges: list[Edge], outputs: list[Port], lags: int
) -> Array:
    """Lags x channels of `outputs` x channels of `edges`: each impulse's output, minus that of silence."""
    assert isinstance(stage, StepStage)
    plan = schedule.plan
    states = {name: schedule.recreate_initial_state(name, plan.nodes[name]) for name in stage.component}
    loop = Loop(plan, stage.loop.steps, states, stage.edges)
    loop.bind_outputs(outputs)
    signals = [plan.signals[port] for port in [*(edge.source for edge in stage.edges), *outputs]]

    def run_loop(impulses: dict[tuple[Edge, int], float]) -> Array:
        for name, state in states.items():
            state.import_entries(schedule.states[name].export_entries(True), True)
        for buffer in loop.delay_buffers.values():
            buffer.fill(0)
        buffers = [np.zeros((lags, signal.channels), signal.dtype) for signal in signals]
        for (edge, channel), amplitude in impulses.items():
            buffers[stage.edges.index(edge)][0, channel] = amplitude
        inputs = list(map(make_read_only, buffers[: len(stage.edges)]))
        if loop.run_steps(lags, 0, False, inputs + buffers[len(inputs) :]) >= 0:
            raise NodeError(f"the feedback loop of '{stage.name}' diverges when it is frozen")
        return np.hstack(buffers[len(inputs) :])

    inputs = [(edge, channel) for edge in edges for channel in range(plan.signals[edge.source].channels)]
    baseline = run_loop({})
    taps = np.stack([run_loop({key: 1.0}) - baseline for key in inputs], axis=2)
    error = run_loop(dict.fromkeys(inputs, -2.0)) - baseline + 2 * taps.sum(axis=2)
    if np.linalg.norm(error) > MAX_NONLINEARITY * np.linalg.norm(taps):
        raise NodeError(f"the feedback loop of '{stage.name}' has no linear response")
    return taps
