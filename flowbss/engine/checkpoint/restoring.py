"""A checkpoint to a schedule."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import networkx as nx
import numpy as np

from flowbss.engine.checkpoint import format1
from flowbss.engine.checkpoint.archive import Checkpoint
from flowbss.engine.checkpoint.entries import (
    StateMismatchError,
    check_fitted_shapes,
    convert_array,
    load_entries,
)
from flowbss.engine.checkpoint.saving import describe_sources, list_checkpointed_nodes
from flowbss.engine.plan import Plan
from flowbss.engine.plugin_validation import is_plugin
from flowbss.engine.schedule import Schedule
from flowbss.engine.tuning import is_tunable
from flowbss.graph.fingerprint import compare_fingerprints, compute_fingerprint, encode_edge
from flowbss.node import Context, Node
from flowbss.state import Entries, State

log = logging.getLogger("flowbss")


class Restorer:
    """Rejects another graph, and gives the plan its seed and its position in each recording."""

    def __init__(self, checkpoint: Checkpoint, plan: Plan, freeze: bool) -> None:
        self.checkpoint, self.header, self.plan = checkpoint, checkpoint.header, plan
        self.sources = describe_sources(plan)
        self.names = list_checkpointed_nodes(plan)
        if self.header.format == 1:  # It omitted plug-ins by their role.
            self.names = [name for name in self.names if plan.nodes[name].role != "sink"]
        start_indices = {
            name: stored.position
            for name, stored in self.header.sources.items()
            if stored.position < plan.recording_lengths.get(name, 0)
            and stored.digests == self.sources[name].digests
        }
        self.resets_history = freeze and bool(plan.recording_lengths) and not start_indices
        """Frozen on a new recording, into which the last samples of the old one must not leak."""
        for difference in self._list_differences():
            raise checkpoint.build_error(
                f"this checkpoint is from another graph: {difference}. Use the settings that it had."
            )
        plan.seed, plan.is_resumed = self.header.seed, True
        plan.seek_recordings(start_indices)
        is_same_input = start_indices.keys() == plan.recording_lengths.keys() and not plan.is_live
        self.interruption = self.header.interruption if is_same_input else None
        if self.interruption and self.interruption.requested_count == plan.graph.samples:
            plan.samples = min(plan.samples or 0, self.interruption.remaining_count)

    def load_fit(self, context: Context) -> State:
        with self._explain_mismatch(context.name):
            entries = self._migrate_entries(context)[1]
            check_fitted_shapes(entries, self.plan.nodes[context.name].fitted_shapes, context.input.channels)
            return State().import_entries(entries)

    def restore_schedule(self, schedule: Schedule) -> None:
        schedule.clock = self.header.clock
        for name in self.names:
            node = self.plan.nodes[name]
            if not self.resets_history or (node.adapts and not node.fits):
                with self._explain_mismatch(name):
                    self._restore_node(schedule, name)
        with self._explain_mismatch("edges"):
            if not self.resets_history:
                self._restore_buffers(schedule)
        continued_sinks = self._restore_sinks(schedule)
        # Pending samples belong to the old recording, or were flushed into the output of the earlier part.
        skips_pending = self.header.is_flushed or not self.plan.is_live
        for stage in schedule.stages:
            for edge, queue in zip(stage.edges, stage.queues, strict=True):
                source = schedule.stage_by_node[edge.source.node]
                if self.resets_history:
                    queue.discard_count = source.count_pending_samples(edge.source)
                elif (
                    skips_pending
                    and stage.node.is_sink
                    and source.edges
                    and stage.name not in continued_sinks
                ):
                    due_count = int(schedule.clock * self.plan.signals[edge.source].relative_rate)
                    queue.skip_count = max(0, due_count - source.output_count)

    def _list_differences(self) -> Iterator[str]:
        plan, graph = self.plan, self.plan.graph
        fingerprint = compute_fingerprint(graph, plan.nodes.keys() - self.names)
        for difference in compare_fingerprints(self.header.fingerprint, fingerprint, graph):
            if is_tunable(difference, graph):
                log.info("Resuming with another value: %s.", difference.message)
            elif not (self.resets_history and difference.node) or self._affects_learning(difference.node):
                yield difference.message
        for name, source in self.sources.items():
            stored = self.header.sources.get(name)
            if (old_format := stored and stored.describe_format()) != source.describe_format():
                yield f"'{name}' had {old_format}, and now has {source.describe_format()}"
            for index, label in enumerate(source.names):
                if stored and label in stored.names and stored.names[index] != label:
                    old_index = stored.names.index(label)
                    yield f"channel '{label}' of '{name}' moved from index {old_index} to {index}"
        if "seed" in graph.resolved and plan.seed != self.header.seed:
            yield f"the seed was {self.header.seed}, and is now {plan.seed}"

    def _affects_learning(self, name: str) -> bool:
        graph = self.plan.graph
        names = {name, *nx.descendants(graph.build_network(graph.edges), name)}.intersection(self.names)
        return any(self.plan.nodes[name].adapts or self.plan.nodes[name].fits for name in names)

    def _migrate_entries(self, context: Context) -> tuple[Entries, Entries]:
        """A node's state entries and fitted entries, in its current `state_version`."""
        name, node = context.name, self.plan.nodes[context.name]
        entries = self.checkpoint.select_arrays(f"state:{name}:")
        fitted = self.checkpoint.select_arrays(f"fitted:{name}:")
        if (version := self.header.nodes[name].state_version) == node.state_version:
            return entries, fitted
        if type(node).migrate_state is Node.migrate_state and (version, node.state_version) == (0, 1):
            return entries, fitted
        if version > node.state_version or type(node).migrate_state is Node.migrate_state:
            raise StateMismatchError(
                f"its state has version {version}, and this node reads {node.state_version}"
            )
        entries = node.migrate_state(
            entries | {f"fitted.{key}": a for key, a in fitted.items()}, version, context
        )
        keys = [key for key in entries if key.startswith("fitted.")]
        return entries, {key.removeprefix("fitted."): entries.pop(key) for key in keys}

    def _restore_node(self, schedule: Schedule, name: str) -> None:
        node, record, stage = self.plan.nodes[name], self.header.nodes[name], schedule.stage_by_node[name]
        state, context, is_compiled = (
            schedule.states[name],
            schedule.contexts[name],
            schedule.is_compiled(name),
        )
        entries, variable_keys = self._migrate_entries(context)[0], set(record.variable_keys)
        if record.state_version != node.state_version:  # An array that starts empty is one that grows.
            variable_keys |= {
                key for key, a in state.export_entries().items() if not a.size and key in entries
            }
        if record.state_version == 0 and is_plugin(node) and not is_compiled:
            variable_keys = set(entries)
        elif record.state_version == 0:
            entries = format1.trim_entries(entries, state, is_compiled)
        load_entries(state, entries, variable_keys, is_compiled)
        if record.generator_state:
            context.random.bit_generator.state = record.generator_state
        if stage.name == name:
            if not record.counts:
                raise StateMismatchError("its sample counts are missing")
            stage.step_count, stage.output_count = record.counts

    def _restore_sinks(self, schedule: Schedule) -> set[str]:
        """Start each sink with the samples that it had when the run was interrupted."""
        names = set()
        for key, samples in self.checkpoint.select_arrays("sink:").items():
            name, _, type_name = key.rpartition(":")
            if self.interruption and type(self.plan.nodes.get(name)).__name__ == type_name:
                with self._explain_mismatch(name):
                    self.plan.nodes[name].import_samples(
                        schedule.states[name], schedule.contexts[name], samples
                    )
                names.add(name)
            else:
                log.warning("This run omits the checkpoint's %d samples for '%s'.", len(samples), name)
        return names

    def _restore_buffers(self, schedule: Schedule) -> None:
        for stage in schedule.stages:
            for edge, initial in stage.export_buffers().items():
                if (key := encode_edge(edge)) in self.header.buffered_edges:
                    samples = self.checkpoint.arrays[f"edge:{self.header.buffered_edges.index(key)}"]
                    row_count = max(len(samples), edge.delay) if edge in stage.edges else edge.delay
                    like = np.empty((row_count, initial.shape[1]), initial.dtype)
                    stage.import_buffer(
                        edge, convert_array(f"the buffer after '{edge.source}'", samples, like)
                    )
                elif edge.delay and (stage.name in self.names or stage.name == "output"):
                    raise StateMismatchError(f"the delay after '{edge.source}' is missing")
        if self.header.format == 1:
            format1.check_buffers(
                schedule, {name: r.counts for name, r in self.header.nodes.items() if r.counts}
            )

    @contextmanager
    def _explain_mismatch(self, name: str) -> Iterator[None]:
        """A migration may index any entry of a damaged file, so its exceptions count as mismatches too."""
        try:
            yield
        except (StateMismatchError, LookupError, TypeError, ValueError) as error:
            cause = f"the entry {error} is missing" if isinstance(error, KeyError) else error
            raise self.checkpoint.build_error(
                f"'{name}' can't be restored: {cause}. The checkpoint is damaged, or that node has changed."
            ) from None
