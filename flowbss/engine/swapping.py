"""Continuing a run with another graph. Nodes that are unchanged, with unchanged inputs, keep their state."""

from collections.abc import Iterator

import networkx as nx
import numpy as np

from flowbss.engine.plan import Plan
from flowbss.engine.schedule import Schedule
from flowbss.graph.fingerprint import compute_fingerprint
from flowbss.graph.model import Port


def find_unchanged_nodes(old: Plan, new: Plan) -> set[str]:
    old_nodes, new_nodes = (compute_fingerprint(plan.graph, encode_path=str)["nodes"] for plan in (old, new))
    return {name for name, node in new_nodes.items() if old_nodes.get(name) == node}


def is_fit_reusable(old: Plan, new: Plan, name: str, unchanged: set[str]) -> bool:
    """Whether the node and all that feeds it are as they were."""
    names = {name, *nx.ancestors(new.graph.build_network(new.graph.edges), name)}
    return names <= unchanged and all(
        [edge[:3] for edge in old.graph.get_incoming_edges(other)]
        == [edge[:3] for edge in new.graph.get_incoming_edges(other)]
        for other in names
    )


def transfer_state(old: Schedule, new: Schedule, unchanged: set[str]) -> None:
    """The samples that a replaced node held back become zeros, so that parallel branches stay aligned."""
    new.clock, old_pending = old.clock, old.count_pending_by_port()
    kept = {
        name for name in unchanged if list(_describe_formats(old, name)) == list(_describe_formats(new, name))
    }
    kept = {name for name in kept if old.plan.fitted.get(name) is new.plan.fitted.get(name)}
    for name in kept:
        state, context, node = old.states[name], old.contexts[name], new.plan.nodes[name]
        if not node.is_sink:
            new.states[name] = state
            new.contexts[name].random.bit_generator.state = context.random.bit_generator.state
        elif (samples := node.export_samples(state, context)) is not None:
            node.import_samples(new.states[name], new.contexts[name], samples)
    old_buffers = {
        edge[:3]: samples for stage in old.stages for edge, samples in stage.export_buffers().items()
    }
    for stage in new.stages:
        old_stage = old.stage_by_node[stage.name] if stage.name in kept else None
        if old_stage and old_stage.component == stage.component:
            stage.step_count, stage.output_count = old_stage.step_count, old_stage.output_count
            for edge, initial in stage.export_buffers().items():
                if (samples := old_buffers.get(edge[:3])) is not None and samples.shape[1] == initial.shape[
                    1
                ]:
                    stage.import_buffer(edge, samples.astype(initial.dtype))
        pending = new.count_pending_by_port()
        backlogs = [
            queue.ready_count + pending[e.source] for e, queue in zip(stage.edges, stage.queues, strict=True)
        ]
        target = max(backlogs, default=0)
        if old_stage and old_stage.edges:
            target = max(target, old_stage.queues[0].ready_count + old_pending[old_stage.edges[0].source])
        for edge, queue, backlog in zip(stage.edges, stage.queues, backlogs, strict=True):
            signal = new.plan.signals[edge.source]
            queue.put_chunk(np.zeros((target - backlog, signal.channels), signal.dtype))


def _describe_formats(schedule: Schedule, name: str) -> Iterator[object]:
    plan = schedule.plan
    outputs = [plan.signals[Port(name, port)] for port in plan.nodes[name].outputs]
    for signal in *outputs, *filter(None, [plan.inputs[name].get("input")]):
        yield signal.channels, signal.dtype, signal.relative_rate, signal.fields
