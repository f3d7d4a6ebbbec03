"""The steps of one node, or of one feedback loop, as a generated and compiled loop over samples.

The source depends on the steps, their edges, and sizes up to `MAX_CONSTANT_SIZE`. It holds no other size
and no value, so changing one compiles nothing. No text from a graph file enters it.
"""

import functools
import math
import time
from collections import namedtuple
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from flowbss.arrays import Array, allocate_zeros
from flowbss.compiler import jit, loop_intrinsics
from flowbss.compiler.denormals import FLUSH_TO_ZERO, set_denormal_mode
from flowbss.engine.plan import Plan
from flowbss.engine.plugin_validation import build_compilation_error, check_state, check_step, is_plugin
from flowbss.graph.model import Edge, Port
from flowbss.node import Step
from flowbss.signals import Signal
from flowbss.state import State

MAX_CONSTANT_SIZE = 4
"""A loop over so few channels costs more to set up than to run, unless their count is a constant."""
INTRINSICS = "borrow_array", "declare_no_aliasing", "view_field", "record_failure", "copy_at", "nan"


class Loop:
    """`inputs` are the edges from other stages, and `outputs` the ports that are read outside the loop."""

    def __init__(
        self, plan: Plan, steps: Mapping[str, Step], states: Mapping[str, State], inputs: list[Edge]
    ) -> None:
        self.plan, self.steps, self.states, self.inputs = plan, steps, states, inputs
        self.names = list(steps)
        self.plugin_steps = [step for step in steps.values() if is_plugin(step)]
        self.delay_buffers: dict[Edge, Array] = {}
        for name in steps:
            for edge in plan.graph.get_incoming_edges(name):
                if edge.delay and edge.source.node in steps:
                    signal = plan.signals[edge.source]
                    with plan.attach_error_location(name):
                        self.delay_buffers[edge] = allocate_zeros((edge.delay, signal.channels), signal.dtype)
        first = self.names[0]
        input_rates = [signal.relative_rate for signal in plan.inputs[first].values()]
        output_rates = [plan.signals[Port(first, port)].relative_rate for port in plan.nodes[first].outputs]
        ratio = output_rates[0] / input_rates[0] if input_rates and output_rates else 1
        self.input_chunk_size, self.output_chunk_size = ratio.denominator, ratio.numerator
        """The samples that one step consumes from each input, and produces for each output."""
        self.seconds = 0.0
        """With a plug-in's step: the duration of the last call, without compilation."""
        self.bind_outputs([])

    def bind_outputs(self, outputs: list[Port]) -> None:
        """The next call generates the source again, and binds the current states."""
        self.outputs = outputs
        self._function: Callable[..., int] | None = None
        self._arguments: tuple[Any, ...] = ()

    def run_steps(self, count: int, clock: int, learn: bool, buffers: list[Array]) -> int:
        """Fill the outputs, which follow the inputs in `buffers`, one row for each step.

        Returns -1, or `step_index * len(names) + node_index` for the first output that diverged.
        """
        if self._function is None:
            self._function = self._compile_loop(buffers)
        start_time = time.perf_counter() if self.plugin_steps else 0
        try:
            failure = self._function(count, clock, learn, *buffers, *self._arguments)
        except Exception:  # A plug-in's step skipped the end of the loop.
            jit.restore_denormal_mode()
            raise
        if self.plugin_steps:
            self.seconds = time.perf_counter() - start_time
        return failure

    def _compile_loop(self, buffers: list[Array]) -> Callable[..., int]:
        generator = _SourceGenerator(self, buffers)
        source = generator.generate_source()
        self._arguments = tuple(generator.arguments)
        title = " and ".join(type(self.plan.graph.nodes[name]).__name__ for name in self.names)
        try:
            return jit.compile_source(
                title, source, generator.globals, (0, 0, True, *buffers, *self._arguments)
            )
        except Exception as error:  # Numba's exceptions have no common base.
            if self.plugin_steps:
                raise build_compilation_error(error, title, self.plugin_steps) from None
            raise


class _SourceGenerator:
    def __init__(self, loop: Loop, buffers: list[Array]) -> None:
        self.loop, self.plan = loop, loop.plan
        self.globals: dict[str, Any] = {name: getattr(loop_intrinsics, name) for name in INTRINSICS}
        self.globals["set_denormal_mode"] = set_denormal_mode
        self.buffers = {key: f"buffer{i}" for i, key in enumerate([*loop.inputs, *loop.outputs])}
        self.arguments: list[Any] = []
        self.prologue = [] if loop.plugin_steps else ["declare_no_aliasing()"]
        for name, buffer in zip(self.buffers.values(), buffers, strict=True):
            channels = _format_size(buffer.shape[1], f"{name}.shape[1]")
            self.prologue.append(f"{name} = borrow_array({name}, (count, {channels}))")
        self.body: list[str] = []
        self.scratch_rows: dict[Port, str] = {}
        delays = {edge: self.add_argument(buffer) for edge, buffer in loop.delay_buffers.items()}
        self.delayed_rows = {edge: f"{name}[(clock + t) % len({name})]" for edge, name in delays.items()}

    def generate_source(self) -> str:
        for index, name in enumerate(self.loop.names):
            self.add_step_call(index, name)
        # Numba releases every live array on each exit, so an exit for each node would cost quadratic time.
        self.body.append("if failure >= 0: break")
        for edge, row in self.delayed_rows.items():
            self.body.append(f"copy_at({row}, 0, {self.format_output(edge.source)})")
        names = [
            "count",
            "clock",
            "learn",
            *self.buffers.values(),
            *(f"a{i}" for i in range(len(self.arguments))),
        ]
        lines = [
            *self.prologue,
            f"mode, failure = set_denormal_mode({FLUSH_TO_ZERO}), -1",
            "for t in range(count):",
        ]
        lines += [*(f"    {line}" for line in self.body), "set_denormal_mode(mode)", "return failure"]
        return f"def run({', '.join(names)}):\n" + "".join(f"    {line}\n" for line in lines)

    def add_step_call(self, index: int, name: str) -> None:
        node, step = self.plan.nodes[name], self.loop.steps[name]
        self.globals[f"step{index}"] = _inline_step(step)
        self.prologue.append(f"state{index} = {self.add_argument(self.loop.states[name])}")
        arguments = [f"state{index}", *(self.format_input(name, port) for port in node.inputs)]
        outputs = [Port(name, port) for port in node.outputs]
        for port in outputs:
            arguments.append(
                self.format_record(self.format_output(port), self.plan.signals[port], self.is_unread(port))
            )
        if is_plugin(step):
            check_step(node, step)
            with self.plan.attach_error_location(name):
                check_state(self.loop.states[name])
            self.body += [f"{self.format_output(port)}.fill(nan)" for port in outputs]
        takes_learn = jit.get_python_function(step).__code__.co_argcount > len(arguments)
        self.body.append(f"step{index}({', '.join(arguments + ['learn'] * takes_learn)})")
        for port in outputs:
            failure = f"t * {len(self.loop.names)} + {index}"
            self.body.append(f"failure = record_failure(failure, {self.format_output(port)}, {failure})")

    def add_argument(self, value: Any) -> str:
        """The expression for a piece of state, which reaches the loop as plain arguments."""
        if isinstance(value, State):
            return self.format_tuple({name: self.add_argument(item) for name, item in vars(value).items()})
        name = f"a{len(self.arguments)}"
        self.arguments.append(value)
        if isinstance(value, np.ndarray) and value.ndim:
            shape = "".join(
                f"{_format_size(size, f'{name}.shape[{i}]')}, " for i, size in enumerate(value.shape)
            )
            self.prologue.append(f"{name} = borrow_array({name}, ({shape}))")
        return name

    def format_tuple(self, fields: dict[str, str]) -> str:
        tuple_type = _create_tuple_type(tuple(fields) or ("empty",))
        self.globals[tuple_type.__name__] = tuple_type
        return f"{tuple_type.__name__}({', '.join(fields.values()) or 0})"

    def format_output(self, port: Port) -> str:
        if port in self.loop.outputs:
            return f"{self.buffers[port]}[t]"
        if port not in self.scratch_rows:  # Nothing outside reads it, so every sample reuses one row.
            signal = self.plan.signals[port]
            size = 0 if self.is_unread(port) else signal.channels * self.loop.output_chunk_size
            self.scratch_rows[port] = self.add_argument(np.zeros(size, signal.dtype))
        return self.scratch_rows[port]

    def is_unread(self, port: Port) -> bool:
        """Whether it is an optional output that nothing reads."""
        if port.name not in self.plan.nodes[port.node].optional or port in self.loop.outputs:
            return False
        return all(
            e.source != port for name in self.loop.names for e in self.plan.graph.get_incoming_edges(name)
        )

    def format_input(self, name: str, port: str) -> str:
        edges = self.plan.graph.get_incoming_edges(name, port)
        if not edges:
            return self.add_argument(np.zeros(0))
        signal = self.plan.inputs[name][port]
        rows = [
            self.delayed_rows.get(edge)
            or (f"{self.buffers[edge]}[t]" if edge in self.buffers else self.format_output(edge.source))
            for edge in edges
        ]
        if len(rows) == 1:
            return self.format_record(rows[0], signal)
        joined = self.add_argument(np.zeros(signal.channels, signal.dtype))
        self.body += [f"end = copy_at({joined}, {'end' if i else 0}, {row})" for i, row in enumerate(rows)]
        return joined

    def format_record(self, row: str, signal: Signal, is_empty: bool = False) -> str:
        """A record's row as a named tuple of its fields. Any other row stays as it is."""
        fields, offset = {}, 0
        for name, shape in signal.fields.items():
            sizes = [0 if is_empty else size for size in shape or (1,)]
            shape_text = "".join(f"{_format_size(size, self.add_argument(size))}, " for size in sizes)
            fields[name] = f"view_field({row}, {self.add_argument(offset)}, ({shape_text}))"
            offset += math.prod(sizes)
        return self.format_tuple(fields) if fields else row


def _format_size(size: int, variable: str) -> str:
    return str(size) if size <= MAX_CONSTANT_SIZE else variable


@functools.cache
def _create_tuple_type(fields: tuple[str, ...]) -> Any:
    return namedtuple(f"State_{'_'.join(fields)}", fields)


@functools.cache
def _inline_step(step: Step) -> Step:
    """A plug-in's step gets bounds checks, so that a wrong index is an error and not a wrong result."""
    return jit.inline(step, is_plugin(step)) if jit.get_python_function(step) is step else step
