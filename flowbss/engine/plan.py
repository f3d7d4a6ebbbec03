"""The signal on every edge of a graph, from each node's `describe`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from flowbss.arrays import Array
from flowbss.errors import ChannelCountError, InputError, NodeError, SignalError
from flowbss.graph.model import Edge, Graph, Input, Port
from flowbss.node import Context, Node
from flowbss.signals import Signal, concatenate_signals
from flowbss.state import State

MAX_LOOP_NODES = 256
"""A feedback loop compiles as one function, in about 0.15 s a node."""
MAX_RELATIVE_RATE = 2**16
MAX_SAMPLE_BYTES = 2**24
"""On one edge, for each sample of the sources."""


class Plan:
    """A graph's signals. Those downstream of a missing input or a pending fit stay unknown."""

    def __init__(self, graph: Graph, resources: ExitStack) -> None:
        self.graph = graph
        self.nodes = {name: instantiate_algorithm(node) for name, node in graph.nodes.items()}
        self.seed = graph.seed
        self.sample_rate = graph.sample_rate
        self.samples = graph.samples
        self.is_resumed = False
        self.clock = 0
        self.is_live = any(node.is_live for node in self.nodes.values())
        self.signals: dict[Port, Signal] = {}
        self.inputs: dict[str, dict[str, Signal]] = {}
        """For each node that has been described."""
        self.fitted: dict[str, State] = {}
        self._exit_stack = resources
        self._resources: dict[str, Any] = {}
        for name, node in self.nodes.items():
            if not node.inputs and not isinstance(node, Input):
                self._describe_node(name, {})
        self.recording_lengths = {
            port.node: s.length for port, s in self.signals.items() if s.length is not None
        }
        self.seek_recordings({})

    def seek_recordings(self, start_indices: dict[str, int]) -> None:
        """Start recordings at these samples. The run ends with its shortest recording, at the latest."""
        self.start_indices = start_indices
        limits = [length - start_indices.get(name, 0) for name, length in self.recording_lengths.items()]
        self.samples = min([*limits, self.graph.samples] if self.graph.samples else limits, default=None)

    def open_resource[T](self, name: str, opener: Callable[[], AbstractContextManager[T]]) -> T:
        if name not in self._resources:
            self._resources[name] = self._exit_stack.enter_context(opener())
        resource: T = self._resources[name]
        return resource

    def compute_response(self, name: str, start: str, end: str, lags: int | None, is_initial: bool) -> Array:
        raise NodeError("there is no response before the nodes have their state.")

    def create_context(self, name: str, inputs: dict[str, Signal] | None = None) -> Context:
        inputs = self.inputs[name] if inputs is None else inputs
        return Context(name, inputs, self, self.fitted.get(name) or State())

    def describe_signals(self, fit: Callable[[Context], State] | None = None) -> None:
        """Describe the nodes in order, first calling `fit` for each that needs it."""
        for component in self.graph.components:
            edges = self.graph.get_external_edges(component)
            name, node = component[0], self.nodes[component[0]]
            if name in self.inputs or not node.inputs or any(e.source not in self.signals for e in edges):
                continue
            self._check_rates(edges)
            if self.graph.is_loop(component):
                self._describe_loop(component)
                continue
            inputs = self._collect_inputs(name)
            if node.fits:
                if fit is None:
                    continue
                with self.attach_error_location(name):
                    self.fitted[name] = fit(self.create_context(name, inputs))
            self._describe_node(name, inputs)

    @contextmanager
    def attach_error_location(self, name: str) -> Iterator[None]:
        try:
            yield
        except (NodeError, SignalError) as error:
            raise self.locate_error(name, error) from None

    def locate_error(self, name: str, error: NodeError | SignalError) -> InputError:
        """A node's error at the location of its parameter or edge in the graph file."""
        port, parameter = (
            (error.port, error.parameter or "") if isinstance(error, NodeError) else ("input", "")
        )
        edges = self.graph.get_incoming_edges(name, port) if port else []
        written = self.graph.parameters[name]
        location = edges[0].location if edges else written.locate_key(parameter)
        if not edges and written.locate_value(parameter).source != location.source:
            location = written.locate_value(parameter)  # A param that was set from outside this file.
        if (
            isinstance(error, ChannelCountError)
            and edges
            and all(edge.source in self.signals for edge in edges)
        ):
            count = sum(self.signals[edge.source].channels for edge in edges)
            return InputError(
                f"'{edges[0].source}' gives {count} channel{'s' * (count != 1)}, but {error}", location, name
            )
        return InputError(f"'{name}': {error}", location, name)

    def _collect_inputs(self, name: str) -> dict[str, Signal]:
        node, inputs = self.nodes[name], {}
        for port in node.inputs:
            signals = [
                signal.mark_modified("a delay") if edge.delay else signal
                for edge in self.graph.get_incoming_edges(name, port)
                if (signal := self.signals.get(edge.source))
            ]
            if signals:
                is_multiple = node.accepts_multiple_edges and port == "input"
                inputs[port] = concatenate_signals(signals) if is_multiple else signals[0]
        return inputs

    def _describe_node(self, name: str, inputs: dict[str, Signal]) -> None:
        with self.attach_error_location(name):
            signals = describe_outputs(self.nodes[name], self.create_context(name, inputs))
            for signal in signals.values():
                limit = min(
                    MAX_RELATIVE_RATE, MAX_SAMPLE_BYTES // max(1, signal.channels * signal.dtype.itemsize)
                )
                if signal.relative_rate > max(1, limit):
                    raise NodeError(
                        f"its output runs at {float(signal.relative_rate):,.0f} times the source rate, "
                        f"and the limit is {limit:,}. Upsample less."
                    )
        model = inputs["input"].mixing_model if "input" in inputs else None
        for port, signal in signals.items():
            is_passed_on = model is not None and signal.mixing_model is model
            self.signals[port] = signal.mark_modified(f"'{name}'") if is_passed_on else signal
        self.inputs[name] = inputs

    def _describe_loop(self, component: list[str]) -> None:
        """Iterate to a fixed point. At first a feedback port is unconnected or, if required, like another."""
        if len(component) > MAX_LOOP_NODES:
            message = f"its feedback loop has {len(component)} nodes, and the limit is {MAX_LOOP_NODES}."
            raise self.locate_error(
                component[0], NodeError(f"{message} Combine some in a StateSpaceChannel.")
            )
        for name in component:
            if self.nodes[name].fits:
                raise self._build_loop_error(name, "learns from the whole recording")
        previous_shapes = None
        for _ in range(len(component) + 3):
            for name in component:
                node, inputs = self.nodes[name], self._collect_inputs(name)
                if inputs:
                    guess = next(iter(inputs.values()))
                    self._describe_node(
                        name, {p: guess for p in node.inputs if p not in node.optional} | inputs
                    )
            shapes = {
                port: (s.channels, s.dtype) for port, s in self.signals.items() if port.node in component
            }
            if shapes and shapes == previous_shapes:
                break
            previous_shapes = shapes
        else:
            raise self._build_loop_error(component[0], "gets no fixed channel count from outside")
        for name in component:
            node, context = self.nodes[name], self.create_context(name)
            rate = next(iter(context.inputs.values())).relative_rate
            if node.choose_step(context) is None:
                raise self._build_loop_error(name, "works on chunks of samples")
            if node.latency(context) or any(
                self.signals[Port(name, p)].relative_rate != rate for p in node.outputs
            ):
                raise self._build_loop_error(name, "has latency or changes the rate")

    def _build_loop_error(self, name: str, reason: str) -> InputError:
        return self.locate_error(
            name, NodeError(f"it {reason}, so it can't be in a feedback loop. Move it out.")
        )

    def _check_rates(self, edges: list[Edge]) -> None:
        for edge in edges[1:]:
            first, signal = self.signals[edges[0].source], self.signals[edge.source]
            if signal.relative_rate != first.relative_rate:
                difference = f"{signal.relative_rate / first.relative_rate} times the rate of"
            elif (
                signal.sample_rate
                and first.sample_rate
                and abs(signal.sample_rate / first.sample_rate - 1) > 1e-6
            ):
                difference = f"{signal.sample_rate:g} Hz, against {first.sample_rate:g} Hz for"
            else:
                continue
            raise InputError(
                f"'{edge.source}' runs at {difference} '{edges[0].source}'. Both need one rate.",
                edge.location,
                edge.target.node,
            )


def instantiate_algorithm(node: Node) -> Node:
    algorithm = node.select_algorithm()
    return node if algorithm is type(node) else algorithm.model_construct(node.model_fields_set, **dict(node))


def describe_outputs(node: Node, context: Context) -> dict[Port, Signal]:
    described = node.describe(context)
    signals = described if isinstance(described, tuple) else (described,)
    if (weight_count := node.count_weights(context)) is not None:
        weights = replace(signals[0].mixed(weight_count), dtype=signals[0].double)
        signals = *signals[: len(node.outputs) - 1], weights
    return {Port(context.name, port): signal for port, signal in zip(node.outputs, signals, strict=True)}
