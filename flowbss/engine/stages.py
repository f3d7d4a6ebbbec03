"""A stage runs one strongly connected component: it consumes its queues and feeds those of later stages."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from flowbss.arrays import Array, build_invalid_sample_error, find_invalid_sample
from flowbss.engine.loop import Loop
from flowbss.engine.plan import Plan
from flowbss.engine.plugin_validation import build_unfilled_output_error, is_plugin, make_read_only
from flowbss.engine.queue import Queue
from flowbss.errors import DivergedError, FlowbssError, RunError
from flowbss.graph.model import Edge, Port
from flowbss.node import Context, Step
from flowbss.signals import Signal
from flowbss.state import State

type Consumer = Callable[[Array], None]


class Stage(ABC):
    def __init__(self, plan: Plan, component: list[str]) -> None:
        self.plan, self.component, self.name = plan, component, component[0]
        self.node = plan.nodes[self.name]
        self.edges = plan.graph.get_external_edges(component)
        with plan.attach_error_location(self.name):
            self.queues = [Queue(plan.signals[edge.source], edge.delay) for edge in self.edges]
        self.consumers: dict[Port, list[Consumer]] = {}
        self.input_chunk_size = 1
        self.step_count = self.output_count = 0

    def connect_output(self, port: Port, consumer: Consumer) -> None:
        self.consumers.setdefault(port, []).append(consumer)

    def rebind_nodes(self) -> None:
        """Take up the nodes and states that a change of parameters has replaced."""
        self.node = self.plan.nodes[self.name]

    @abstractmethod
    def process_span(self, span: range) -> None:
        """Process all that the queues hold. `span` is the sample indices that sources produce now."""

    def flush_outputs(self) -> None:
        """Finish, once the inputs have ended."""
        self.process_span(range(0))

    def count_pending_samples(self, port: Port, further_count: int = 0) -> int:
        """How many samples of this output are due, for the input consumed so far and `further_count` more."""
        input_rate = self.plan.signals[self.edges[0].source].relative_rate if self.edges else 1
        input_count = (self.step_count + further_count // self.input_chunk_size) * self.input_chunk_size
        return int(input_count * self.plan.signals[port].relative_rate / input_rate) - self.output_count

    def export_buffers(self) -> dict[Edge, Array]:
        """The samples in transit, for a checkpoint."""
        return {edge: queue.copy_samples() for edge, queue in zip(self.edges, self.queues, strict=True)}

    def import_buffer(self, edge: Edge, samples: Array) -> None:
        self.queues[self.edges.index(edge)].reset_samples(samples)

    def take_edge_chunks(self) -> list[Array]:
        """An array for each edge, with as many whole steps as all of them have, or none."""
        size, queues = self.input_chunk_size, self.queues
        if len(queues) == 1:
            count = queues[0].ready_count // size * size
            return [queues[0].take_samples(count)] if count else []
        count = min([queue.ready_count for queue in queues], default=0) // size * size
        return [queue.take_samples(count) for queue in queues] if count else []

    def take_port_chunks(self) -> list[Array]:
        """The same for each input port of a single node."""
        if not (chunks := self.take_edge_chunks()):
            return chunks
        parts = {port: [np.zeros((len(chunks[0]), 0), "f")] for port in self.node.inputs}
        for edge, chunk in zip(self.edges, chunks, strict=True):
            parts[edge.target.name].append(chunk)
        return [p[1] if len(p) == 2 else np.hstack(p) for p in parts.values()]

    def build_divergence_error(self, name: str, sample_index: int) -> DivergedError:
        type_name, remedy = type(self.plan.graph.nodes[name]).__name__, self.plan.nodes[name].remedy
        return DivergedError(
            f"'{name}' ({type_name}) diverged at sample {sample_index}. {remedy}", None, name
        )


class StepStage(Stage):
    """One node with a step, or a whole feedback loop."""

    def __init__(
        self, plan: Plan, steps: Mapping[str, Step], states: Mapping[str, State], context: Context
    ) -> None:
        super().__init__(plan, list(steps))
        self.context, self.learn = context, context.learn
        self.latency = self.node.latency(context)
        self.loop = Loop(plan, steps, states, self.edges)
        self.input_chunk_size = self.loop.input_chunk_size
        self._outputs: list[tuple[Signal, list[Consumer]]] = []

    def connect_output(self, port: Port, consumer: Consumer) -> None:
        super().connect_output(port, consumer)
        self._outputs = [(self.plan.signals[port], consumers) for port, consumers in self.consumers.items()]
        self.loop.bind_outputs(list(self.consumers))

    def rebind_nodes(self) -> None:
        super().rebind_nodes()
        self.loop.bind_outputs(list(self.consumers))

    def process_span(self, span: range) -> None:
        if inputs := self.take_edge_chunks():
            self._run_steps(len(inputs[0]) // self.input_chunk_size, inputs, self.learn)
        elif span and not self.queues:
            self._run_steps(len(span), [], self.learn)

    def flush_outputs(self) -> None:
        super().flush_outputs()
        if not self.latency:
            return
        if (tail := self.node.flush(self.loop.states[self.name], self.context)) is not None:
            outputs = dict(zip(self.node.outputs, tail if isinstance(tail, tuple) else (tail,), strict=False))
            count = len(next(iter(outputs.values())))
            self.output_count += count
            for port, consumers in self.consumers.items() if count else ():
                for consumer in consumers:
                    consumer(_conform_output(outputs[port.name], count, port, self.plan.signals[port]))
        else:
            count = -(-self.latency // self.loop.output_chunk_size)
            signals = [self.plan.signals[edge.source] for edge in self.edges]
            zeros = [np.zeros((count * self.input_chunk_size, s.channels), s.dtype) for s in signals]
            self._run_steps(count, zeros, False, excess=count * self.loop.output_chunk_size - self.latency)

    def export_buffers(self) -> dict[Edge, Array]:
        return super().export_buffers() | self.loop.delay_buffers

    def import_buffer(self, edge: Edge, samples: Array) -> None:
        if edge in self.loop.delay_buffers:
            self.loop.delay_buffers[edge][...] = samples
        else:
            super().import_buffer(edge, samples)

    def _run_steps(self, count: int, inputs: list[Array], learn: bool, excess: int = 0) -> None:
        loop, size = self.loop, self.loop.output_chunk_size
        row_count = count * size
        outputs = [np.empty((row_count, signal.channels), signal.dtype) for signal, _ in self._outputs]
        buffers = (list(map(make_read_only, inputs)) if loop.plugin_steps else inputs) + outputs
        if self.input_chunk_size != size:
            buffers = [buffer.reshape(count, -1) for buffer in buffers]
        try:
            failure = loop.run_steps(count, self.step_count, learn, buffers)
        except (IndexError, ArithmeticError, AssertionError) as error:
            raise RunError(
                f"the step of '{self.name}' failed: {error}. Check its indices and channel counts."
            ) from error
        if failure >= 0:
            step_index, node_index = divmod(failure, len(self.component))
            name = self.component[node_index]
            if self.step_count + step_index == 0 and loop.steps[name] in loop.plugin_steps:
                raise build_unfilled_output_error(loop.steps[name])
            raise self.build_divergence_error(name, (self.step_count + step_index) * size)
        start = self.latency and max(0, self.latency - self.step_count * size)
        self.step_count += count
        if start + excess < row_count:
            self.output_count += row_count - start - excess
            for _, consumers in self._outputs:
                output = outputs.pop(0)
                for consumer in consumers:
                    consumer(output[start : row_count - excess] if start or excess else output)


class ChunkStage(Stage):
    """A node with `process`."""

    def __init__(self, plan: Plan, states: Mapping[str, State], context: Context) -> None:
        super().__init__(plan, [context.name])
        self.states, self.context = states, context
        self.ports = [Port(self.name, port) for port in self.node.outputs]
        self._outputs = [
            (port, plan.signals[port], self.consumers.setdefault(port, [])) for port in self.ports
        ]
        has_weights = self.node.count_weights(context) is not None
        self._weight_consumers = self._outputs.pop()[2] if has_weights else []
        self._has_one_edge_per_port = [edge.target.name for edge in self.edges] == list(self.node.inputs)
        self._protects_inputs = bool(self.queues) and is_plugin(self.node)
        self.rebind_nodes()

    def rebind_nodes(self) -> None:
        super().rebind_nodes()
        self._process = self.node.process  # Attribute access on a pydantic model is slow.

    def process_span(self, span: range) -> None:
        inputs: list[Any]
        if self.queues:
            inputs = self.take_edge_chunks() if self._has_one_edge_per_port else self.take_port_chunks()
        elif self.name in self.plan.recording_lengths:
            start = self.plan.start_indices.get(self.name, 0) + self.output_count
            inputs = [range(start, start + len(span))] if span else []
        else:
            inputs = [span] if span else []
        if inputs and self._weight_consumers and self.context.learn and not self.node.fits:
            for t in range(len(inputs[0])):
                self._process_chunk([x[t : t + 1] for x in inputs])
        elif inputs:
            self._process_chunk(inputs)

    def _process_chunk(self, inputs: list[Any]) -> None:
        self.step_count += len(inputs[0])
        inputs = list(map(make_read_only, inputs)) if self._protects_inputs else inputs
        result = self._process(self.states[self.name], self.context, *inputs)
        if result is not None and self.ports:
            self.emit_outputs(result, inputs[0])

    def flush_outputs(self) -> None:
        super().flush_outputs()
        if (result := self.node.flush(self.states[self.name], self.context)) is not None and self.ports:
            self.emit_outputs(result, None)
        if self.ports and (pending := self.count_pending_samples(self.ports[0])):
            due_count = self.output_count + pending
            raise RunError(
                f"'{self.name}' gave {self.output_count:,} samples where {due_count:,} are due. "
                "Return them from process(), or those that it buffered from flush()."
            )

    def emit_outputs(self, result: Array | tuple[Array, ...], main_input: Any) -> int:
        outputs = result if isinstance(result, tuple) else (result,)
        count = len(outputs[0]) if outputs else 0
        if not count:
            return 0
        if len(outputs) != len(self._outputs):
            raise RunError(
                f"'{self.name}' gave {len(outputs)} arrays for {len(self._outputs)} outputs. "
                "Return one for each from process()."
            )
        for index, output in enumerate(outputs):
            port, signal, consumers = self._outputs[index]
            if (
                output.shape != (count, signal.channels)
                or output.dtype != signal.dtype
                or not output.flags.carray
            ):
                output = _conform_output(output, count, port, signal)
            if output is not main_input and (position := find_invalid_sample(output)):
                raise self._build_sample_error(output, position, main_input)
            for consumer in consumers:
                consumer(output)
        for consumer in self._weight_consumers:
            weights = self.node.get_weights(self.states[self.name], self.context).reshape(1, -1)
            consumer(weights.astype(self.plan.signals[self.ports[-1]].dtype).repeat(count, axis=0))
        self.output_count += count
        return count

    def _build_sample_error(self, output: Array, index: tuple[int, int], span: Any) -> FlowbssError:
        row, channel = index
        if self.queues:
            return self.build_divergence_error(self.name, self.output_count + row)
        names = self.plan.signals[self.ports[0]].names
        label = f"{channel} ({names[channel]})" if names else str(channel)
        return build_invalid_sample_error(self.name, output[index], span.start + row, label)


class LiveStage(ChunkStage):
    """A source that sets the clock: the others produce only as many samples as it has delivered."""

    surplus_count = 0
    """How far it is ahead of the clock, which waits for the slowest live source."""

    def read_samples(self, clock: int, count: int) -> int:
        if self.surplus_count < count:
            span = range(clock + self.surplus_count, clock + count)
            self.surplus_count += self.emit_outputs(
                self._process(self.states[self.name], self.context, span), span
            )
        return count if count <= self.surplus_count else self.surplus_count


class CollectorStage(Stage):
    """Collects a node's input for its `fit`."""

    def __init__(self, plan: Plan, name: str) -> None:
        super().__init__(plan, [name])
        self.chunks: list[tuple[Array, ...]] = []

    def process_span(self, span: range) -> None:
        if inputs := self.take_port_chunks():
            self.chunks.append(tuple(inputs))


def _conform_output(output: Array, count: int, port: Port, signal: Signal) -> Array:
    if output.shape != (count, signal.channels) or (output.dtype.kind == "c" and not signal.is_complex):
        raise RunError(
            f"'{port}' gave {output.dtype} of shape {output.shape}, but it is described as "
            f"{signal.channels} channels of {signal.dtype}. Make describe() and process() agree."
        )
    return np.array(output, signal.dtype, order="C")
