"""The lifecycle of a run. The command, `flowbss.run`, streams and sweeps all go through `Runtime`."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import TracebackType
from typing import Self

from flowbss.arrays import Array
from flowbss.engine.checkpoint.archive import Checkpoint
from flowbss.engine.checkpoint.restoring import Restorer
from flowbss.engine.checkpoint.saving import check_plugin_states, write_checkpoint
from flowbss.engine.chunking import choose_chunk_size, iterate_chunk_sizes
from flowbss.engine.observation import create_clock
from flowbss.engine.plan import Plan
from flowbss.engine.plugin_validation import make_read_only
from flowbss.engine.schedule import Schedule
from flowbss.engine.stages import Consumer
from flowbss.engine.swapping import find_unchanged_nodes, is_fit_reusable, transfer_state
from flowbss.engine.tuning import apply_parameters
from flowbss.errors import InputError, NodeError, RunError, SourceLocation
from flowbss.filesystem import commit_together, name_write_errors, write_atomically
from flowbss.graph.model import Edge, Graph, Port
from flowbss.interrupts import record_interrupts
from flowbss.node import Context, Results
from flowbss.plots import Plot
from flowbss.signals import Signal
from flowbss.state import State

type Progress = Callable[[str, int, int], None]
"""Called with the task, its completed sample count, and its total."""


@dataclass(frozen=True)
class Options:
    chunk_size: int | None = None
    checkpoint: Path | None = None
    """Where `close` saves the state."""
    resume: Checkpoint | None = None
    freeze: bool = False
    progress: Progress = lambda task, completed, total: None


@dataclass(frozen=True)
class RunResult:
    graph: Graph
    seed: int
    samples: int
    seconds: float
    nodes: dict[str, Results]
    """The results of each node that has any."""
    signals: dict[Port, Signal]
    schedule: Schedule

    def build_plots(self) -> dict[str, list[Plot]]:
        nodes, states, contexts = self.schedule.plan.nodes, self.schedule.states, self.schedule.contexts
        return {
            name: plots
            for name in self.graph.nodes
            if (plots := nodes[name].plots(states[name], contexts[name]))
        }


class Runtime:
    """A graph that is fitted or restored, and ready for its first sample.

    Output files replace their targets in `close`, all together. Leaving a `with` block without it, or an
    error inside a chunk, discards them.
    """

    def __init__(self, graph: Graph, options: Options, previous: Runtime | None = None) -> None:
        self.options = options
        self.sample_count = 0
        """How many samples of the sources this run has processed."""
        self.is_exhausted = False
        self._start_time = time.perf_counter()
        self._resources, self.is_open = ExitStack(), True
        try:
            self._checkpoint_file = options.checkpoint and self._resources.enter_context(
                write_atomically(options.checkpoint)
            )
            self.plan = Plan(graph, self._resources)
            unchanged = find_unchanged_nodes(previous.plan, self.plan) if previous else set()
            self.schedule = self._create_schedule(previous.plan if previous else None, unchanged)
            self._clock = create_clock(self.schedule)
            if previous:
                transfer_state(previous.schedule, self.schedule, unchanged)
                self.sample_count = previous.sample_count
            self.chunk_size = options.chunk_size or choose_chunk_size(self.schedule)
        except BaseException as error:
            self.abort(error)
            raise

    def advance(self, count: int) -> int:
        """Process up to `count` samples as one chunk, and return how many the sources had."""
        self.check_open()
        if (limit := self.plan.samples) is not None:
            count = max(0, min(count, limit - self.sample_count))
        try:  # No node has consumed anything yet, so a live source's error leaves the run intact.
            count = self.schedule.read_live_sources(count)
        except EOFError:
            self.is_exhausted = True
            return 0
        try:
            self._clock.advance_clock(count)
        except BaseException as error:  # Some nodes have had the chunk and others not.
            self.abort(error)
            raise
        self.sample_count += count
        self.is_exhausted = limit is not None and self.sample_count >= limit
        return count

    def set_parameters(self, graph: Graph) -> None:
        """Continue as `graph`, which may differ in tunable parameters only. The learned state stays."""
        self.check_open()
        apply_parameters(self.schedule, graph)

    def replace_graph(self, graph: Graph) -> Runtime:
        """The runtime that continues this one with any other graph. After an error, this one stays open."""
        self.check_open()
        successor = Runtime(graph, replace(self.options, resume=None), self)
        self.abort()
        return successor

    def find_port(self, name: str) -> Port:
        """The output that produces the signal `node` or `node.port`."""
        location, graph = SourceLocation(f"probe {name}"), self.plan.graph
        port = graph.find_output_port(name, location)
        return graph.resolve_junctions(Edge(port, port, 0, location, 0)).source

    def add_probe(self, name: str, callback: Consumer) -> Callable[[], None]:
        """Call back with each further chunk of a signal. The result removes the probe."""
        port = self.find_port(name)

        def forward_chunk(chunk: Array) -> None:
            callback(make_read_only(chunk))

        self.schedule.stage_by_node[port.node].connect_output(port, forward_chunk)
        return lambda: self.schedule.stage_by_node[port.node].consumers[port].remove(forward_chunk)

    def save_checkpoint(self, path: Path, remaining_count: int = 0) -> None:
        """With a `remaining_count`, it also keeps the sinks' samples, for the run that finishes this one."""
        self.check_open()
        with write_atomically(path, immediately=True) as temporary, name_write_errors(path):
            write_checkpoint(self.schedule, temporary, remaining_count)

    def collect_results(self, of_sinks: bool = False) -> dict[str, Results]:
        results, states, contexts = {}, self.schedule.states, self.schedule.contexts
        for name, node in self.plan.nodes.items():
            if node.is_sink == of_sinks:
                with self.plan.attach_error_location(name):
                    results[name] = node.results(states[name], contexts[name])
        return results

    def close(self) -> RunResult:
        """Save any checkpoint, flush the latency, and commit the output files."""
        self.check_open()
        self.is_open, plan, schedule = False, self.plan, self.schedule
        with commit_together():
            with self._resources:
                if self.options.checkpoint and self._checkpoint_file:
                    with name_write_errors(self.options.checkpoint):
                        write_checkpoint(schedule, self._checkpoint_file)
                    self._read_ahead()
                schedule.flush_stages()
                results = self.collect_results()
                for name, node in plan.nodes.items():
                    if node.get_output_paths():
                        node.write_files(schedule.states[name], schedule.contexts[name])
            results |= self.collect_results(of_sinks=True)  # A sink knows what it wrote once it is closed.
        for name, length in plan.recording_lengths.items():
            if length > min(plan.recording_lengths.values()):
                note = f"{results[name].get('note', '')} The run ended with a shorter recording."
                results[name] = results[name] | {"note": note.strip()}
        results = {name: results[name] for name in plan.nodes if results[name]}
        seconds = time.perf_counter() - self._start_time
        return RunResult(plan.graph, plan.seed, self.sample_count, seconds, results, plan.signals, schedule)

    def abort(self, error: BaseException | None = None) -> None:
        """Close the resources as after an error, so that no file is replaced."""
        self.is_open, error = False, error or RunError("the run was aborted.")
        self._resources.__exit__(type(error), error, error.__traceback__)

    def check_open(self) -> None:
        if not self.is_open:
            raise RunError("this run or stream has ended. Start a new one.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.abort(error)

    def _create_schedule(self, previous: Plan | None, unchanged: set[str]) -> Schedule:
        plan, options = self.plan, self.options
        if plan.samples is None and not plan.is_live:
            raise InputError(
                "the run has no length. Add 'samples: N', or give --samples.", plan.graph.document.location
            )
        if plan.samples == 0:
            raise InputError("the input has no samples.")
        restorer = options.resume and Restorer(options.resume, plan, options.freeze)

        def provide_fit(context: Context) -> State:
            if previous and is_fit_reusable(previous, plan, context.name, unchanged):
                return previous.fitted[context.name]
            return restorer.load_fit(context) if restorer else self._fit_node(context)

        plan.describe_signals(provide_fit)
        schedule = Schedule(plan, learn=not options.freeze)
        if restorer:
            restorer.restore_schedule(schedule)
        if options.checkpoint:
            check_plugin_states(schedule)
        return schedule

    def _read_ahead(self) -> None:
        """Give nodes with latency the samples that the next part will see, so that the parts join exactly."""
        plan = self.plan
        if not plan.is_live:
            remaining = [
                length - plan.start_indices.get(name, 0) for name, length in plan.recording_lengths.items()
            ]
            count = min(
                [self.schedule.limit_lookahead(), *(length - self.sample_count for length in remaining)]
            )
            for start in range(0, count, self.chunk_size):
                self.schedule.advance_clock(min(self.chunk_size, count - start))

    def _fit_node(self, context: Context) -> State:
        if self.plan.is_live:
            remedy = "Use flowbss.run, a -live graph, or resume= with a checkpoint."
            raise NodeError(f"it learns from a whole recording, so it can't stream. {remedy}")
        if self.options.freeze:
            raise NodeError("a frozen run can't fit. Give --resume a checkpoint of a run that did.")
        return self.plan.nodes[context.name].fit(
            context, _UpstreamRecording(self.plan, context.name, self.options)
        )


@dataclass(frozen=True)
class _UpstreamRecording:
    """A node's input for its fit. Each pass has its own state, so the run's is untouched."""

    plan: Plan
    name: str
    options: Options

    def __iter__(self) -> Iterator[tuple[Array, ...]]:
        schedule, total = Schedule(self.plan, fitted_node=self.name), self.plan.samples or 0
        chunks = schedule.collector.chunks
        sizes = iterate_chunk_sizes(schedule, self.options.chunk_size or choose_chunk_size(schedule))
        while schedule.clock < total:
            schedule.advance_clock(min(next(sizes), total - schedule.clock))
            self.options.progress(f"Fitting {self.name}", schedule.clock, total)
            yield from chunks
            chunks.clear()
        schedule.flush_stages()
        yield from chunks


def run_graph(graph: Graph, options: Options) -> RunResult:
    """Run until the sources end. With a checkpoint, an interrupt waits for the end of the chunk."""
    with Runtime(graph, options) as runtime:
        sizes, total = iterate_chunk_sizes(runtime.schedule, runtime.chunk_size), runtime.plan.samples or 0
        with record_interrupts(bool(options.checkpoint)) as interrupts:
            while not runtime.is_exhausted:
                if interrupts and options.checkpoint:
                    runtime.save_checkpoint(options.checkpoint, total - runtime.sample_count)
                    raise KeyboardInterrupt(
                        f"'{options.checkpoint}' holds the state and the output after "
                        f"{runtime.sample_count:,} samples. To finish, repeat the command with --resume."
                    )
                runtime.advance(next(sizes))
                options.progress("Running", runtime.sample_count, total)
        return runtime.close()


class _CheckComplete(Exception):
    """Closes the resources of a check as an error would, so that sinks discard their temporary files."""


def check_graph(graph: Graph) -> Plan:
    """Do all that a run does before its first sample, except to fit, and leave no file behind."""
    with suppress(_CheckComplete), ExitStack() as resources:
        plan = Plan(graph, resources)
        plan.describe_signals()
        Schedule(plan)
        raise _CheckComplete
    return plan
