"""A graph's nodes with their state, run a chunk at a time.

A graph means: for each sample, step every node in topological order. Running each strongly connected
component over a whole chunk before the next gives the same numbers, since none depends on a later one.
"""

import math
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from fractions import Fraction

import networkx as nx
import numpy as np

from flowbss.arrays import Array
from flowbss.engine.plan import Plan
from flowbss.engine.response import ResponseSolver
from flowbss.engine.stages import ChunkStage, CollectorStage, LiveStage, Stage, StepStage
from flowbss.errors import NodeError, SignalError
from flowbss.graph.model import Port
from flowbss.node import Context, Node
from flowbss.state import State

# glibc returns memory to the system unless it has seen a larger block freed. Each chunk's arrays would
# then page-fault again, which can take as long as the work on them.
np.empty(30 * 2**20, np.uint8)


class Schedule:
    """The stages of all that the plan has described or, for a fit, of what is upstream of `fitted_node`."""

    def __init__(self, plan: Plan, learn: bool = True, fitted_node: str | None = None) -> None:
        self.plan, self.graph = plan, plan.graph
        self.seed, self.sample_rate, self.samples = plan.seed, plan.sample_rate, plan.samples
        self.is_resumed = plan.is_resumed
        self.clock = 0
        """The sample count of the sources, across checkpoints."""
        self.contexts: dict[str, Context] = {}
        self.states: dict[str, State] = {}
        self.stages: list[Stage] = []
        self.stage_by_node: dict[str, Stage] = {}
        self._solvers: dict[tuple[Port, int | None], ResponseSolver] = {}
        graph = self.graph
        names = nx.ancestors(graph.build_network(graph.edges), fitted_node) if fitted_node else plan.inputs
        for component in graph.components:
            if component[0] in names:
                self._add_stage(self._create_stage(component, learn))
        if fitted_node:
            self.collector = CollectorStage(plan, fitted_node)
            self._add_stage(self.collector)
        self._live_stages = [stage for stage in self.stages if isinstance(stage, LiveStage)]
        self.clocked_stages = [stage for stage in self.stages if not isinstance(stage, LiveStage)]

    def read_live_sources(self, count: int) -> int:
        """Request `count` samples from each live source, and return how many all of them have delivered."""
        for stage in self._live_stages:
            count = stage.read_samples(self.clock, count)
        return count

    def advance_clock(self, count: int, stages: list[Stage] | None = None) -> None:
        """Run the stages, or only these, on `count` more samples of the sources."""
        span = range(self.clock, self.clock + count)
        self.clock += count
        for live_stage in self._live_stages:
            live_stage.surplus_count -= count
        try:
            for stage in self.clocked_stages if stages is None else stages:
                stage.process_span(span)
        except (NodeError, SignalError) as error:
            raise self.plan.locate_error(stage.name, error) from None

    def flush_stages(self) -> None:
        for stage in self.clocked_stages:
            with self.plan.attach_error_location(stage.name):
                stage.flush_outputs()

    def count_pending_by_port(self) -> dict[Port, int]:
        """How many samples each output would still give, if the sources ended now."""
        pending_counts: dict[Port, int] = {}
        for stage in self.stages:
            counts = [
                q.ready_count + pending_counts[e.source] - q.discard_count
                for e, q in zip(stage.edges, stage.queues, strict=True)
            ]
            for port in stage.consumers:
                pending_counts[port] = stage.count_pending_samples(port, max(0, min(counts, default=0)))
        return pending_counts

    def limit_lookahead(self) -> int:
        """Let further samples reach only the nodes with latency, and return how many those need.

        Every other node then gets the samples that a flush would give it, but computed from the real future.
        """
        pending_counts = self.count_pending_by_port()
        lookahead_stages = set()
        for stage in reversed(self.stages):
            if stage in lookahead_stages or stage.node.latency(self.contexts[stage.name]):
                lookahead_stages |= {self.stage_by_node[edge.source.node] for edge in stage.edges}
            else:
                for edge, queue in zip(stage.edges, stage.queues, strict=True):
                    queue.accept_count = pending_counts[edge.source]
        return max(self._compute_latencies().values())

    def compute_latency(self, name: str) -> int:
        """The maximum lag of this node's output, in samples of the sources."""
        return self._compute_latencies()[name]

    def _compute_latencies(self) -> dict[str, int]:
        latencies: dict[str, Fraction] = {}
        for stage in self.stages:
            total = max((latencies[edge.source.node] for edge in stage.edges), default=Fraction(0))
            for port in list(stage.node.outputs)[:1]:
                rate = self.plan.signals[Port(stage.name, port)].relative_rate
                total += stage.node.latency(self.contexts[stage.name]) / rate
            latencies.update(dict.fromkeys(stage.component, total))
        return {name: math.ceil(latency) for name, latency in latencies.items()}

    def recreate_initial_state(self, name: str, node: Node) -> State:
        """With a new context, so that the node draws the same random numbers as at the start."""
        with self.plan.attach_error_location(name):
            return node.initial_state(replace(self.contexts[name]))

    def is_compiled(self, name: str) -> bool:
        return isinstance(self.stage_by_node[name], StepStage)

    def open_resource[T](self, name: str, opener: Callable[[], AbstractContextManager[T]]) -> T:
        return self.plan.open_resource(name, opener)

    def compute_response(self, name: str, start: str, end: str, lags: int | None, is_initial: bool) -> Array:
        origin = self.graph.get_incoming_edges(name, start)[0].source
        if (origin, lags) not in self._solvers:
            self._solvers[origin, lags] = ResponseSolver(self.graph, origin, lags)
        edge = self.graph.get_incoming_edges(name, end)[0]
        return self._solvers[origin, lags].compute_response(self, edge, is_initial)

    def replace_stage(self, name: str) -> None:
        """For a single node without latency, whose algorithm has changed. Its queues and consumers stay."""
        old = self.stage_by_node[name]
        new = self.stage_by_node[name] = self._create_stage([name], self.contexts[name].learn)
        new.queues, new.step_count, new.output_count = old.queues, old.step_count, old.output_count
        for port, consumers in old.consumers.items():
            for consumer in consumers:
                new.connect_output(port, consumer)
        for stages in self.stages, self.clocked_stages:
            stages[stages.index(old)] = new

    def _create_stage(self, component: list[str], learn: bool) -> Stage:
        steps = {}
        for name in component:
            node, fitted = self.plan.nodes[name], self.plan.fitted.get(name) or State()
            # Without a reference cycle, a run's arrays are freed as soon as its result is.
            context = self.contexts[name] = Context(
                name, self.plan.inputs[name], weakref.proxy(self), fitted, learn
            )
            with self.plan.attach_error_location(name):
                self.states[name] = node.initial_state(context)
                if not isinstance(self.states[name], State):
                    raise NodeError("initial_state should return State(name=value, ...).")
            if step := node.choose_step(context):
                steps[name] = step
        if steps:
            return StepStage(self.plan, steps, self.states, self.contexts[component[0]])
        return (LiveStage if node.is_live else ChunkStage)(self.plan, self.states, context)

    def _add_stage(self, stage: Stage) -> None:
        for edge, queue in zip(stage.edges, stage.queues, strict=True):
            self.stage_by_node[edge.source.node].connect_output(edge.source, queue.put_chunk)
        self.stages.append(stage)
        self.stage_by_node.update(dict.fromkeys(stage.component, stage))
