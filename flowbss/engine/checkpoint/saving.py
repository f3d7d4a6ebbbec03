"""A schedule to a checkpoint."""

from pathlib import Path

from flowbss.engine.checkpoint.archive import (
    FORMAT,
    Header,
    InterruptionRecord,
    NodeRecord,
    SourceRecord,
    write_archive,
)
from flowbss.engine.checkpoint.entries import find_variable_entries
from flowbss.engine.plan import Plan
from flowbss.engine.plugin_validation import check_state, is_plugin
from flowbss.engine.schedule import Schedule
from flowbss.graph.fingerprint import compute_fingerprint, encode_edge, hash_array
from flowbss.state import Entries, State

DIGEST_LENGTH = 4096
"""A recording is identified by this many samples at each end."""


def write_checkpoint(schedule: Schedule, path: Path, remaining_count: int = 0) -> None:
    """`remaining_count` is how many samples an interrupted run has left."""
    check_plugin_states(schedule)
    arrays: Entries = {}
    plan, records = schedule.plan, {}
    for name in list_checkpointed_nodes(plan):
        node, stage, is_compiled = plan.nodes[name], schedule.stage_by_node[name], schedule.is_compiled(name)
        entries = schedule.states[name].export_entries(is_compiled)
        arrays |= {f"state:{name}:{key}": array for key, array in entries.items()}
        arrays |= {
            f"fitted:{name}:{key}": a for key, a in plan.fitted.get(name, State()).export_entries().items()
        }
        generator = vars(schedule.contexts[name]).get("random")
        records[name] = NodeRecord(
            state_version=node.state_version,
            variable_keys=find_variable_entries(
                entries, schedule.recreate_initial_state(name, node), is_compiled
            ),
            generator_state=generator and generator.bit_generator.state,
            counts=(stage.step_count, stage.output_count) if stage.name == name else None,
        )
    buffers = [item for stage in schedule.stages for item in stage.export_buffers().items() if len(item[1])]
    sources = describe_sources(plan)
    for name in plan.recording_lengths:
        sources[name].position = plan.start_indices.get(name, 0) + schedule.stage_by_node[name].output_count
    header = Header(
        format=FORMAT,
        seed=plan.seed,
        clock=schedule.clock,
        is_flushed=not plan.is_live,
        fingerprint=compute_fingerprint(plan.graph, plan.nodes.keys() - records.keys()),
        bundled_sources=dict(plan.graph.bundled_sources),
        sources=sources,
        nodes=records,
        interruption=None,
        buffered_edges=[encode_edge(edge) for edge, _ in buffers],
    )
    if remaining_count:
        header.interruption = InterruptionRecord(
            requested_count=plan.graph.samples, remaining_count=remaining_count
        )
        for name, node in plan.nodes.items():
            if (samples := node.export_samples(schedule.states[name], schedule.contexts[name])) is not None:
                arrays[f"sink:{name}:{type(node).__name__}"] = samples
    write_archive(
        path, header, arrays | {f"edge:{index}": samples for index, (_, samples) in enumerate(buffers)}
    )


def list_checkpointed_nodes(plan: Plan) -> list[str]:
    """All but recordings, live sources and sinks, which may change between the parts of a run."""
    return [
        name for name, node in plan.nodes.items() if not (node.is_sink or _is_external_source(plan, name))
    ]


def check_plugin_states(schedule: Schedule) -> None:
    """Reject a plug-in whose state a checkpoint would store only in part."""
    for name in list_checkpointed_nodes(schedule.plan):
        if is_plugin(schedule.plan.nodes[name]):
            with schedule.plan.attach_error_location(name):
                check_state(schedule.states[name])


def describe_sources(plan: Plan) -> dict[str, SourceRecord]:
    return {
        port.node: SourceRecord(
            channels=signal.channels,
            is_complex=signal.is_complex,
            sample_rate=signal.sample_rate,
            names=list(signal.names or ()),
            digests=_compute_digests(plan, port.node) if port.node in plan.recording_lengths else [],
        )
        for port, signal in plan.signals.items()
        if _is_external_source(plan, port.node)
    }


def _is_external_source(plan: Plan, name: str) -> bool:
    return name in plan.recording_lengths or plan.nodes[name].is_live


def _compute_digests(plan: Plan, name: str) -> list[str]:
    node, context, length = plan.nodes[name], plan.create_context(name), plan.recording_lengths[name]
    spans = range(length)[:DIGEST_LENGTH], range(length)[-DIGEST_LENGTH:]
    return [
        str(length),
        *(hash_array(node.process(node.initial_state(context), context, span)) for span in spans),
    ]
