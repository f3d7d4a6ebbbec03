"""The node contract."""

import inspect
import math
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
from pydantic import BaseModel, ConfigDict

from flowbss.arrays import Array
from flowbss.errors import ChannelCountError
from flowbss.filesystem import is_same_file
from flowbss.plots import Plot
from flowbss.signals import Signal
from flowbss.state import Entries, State

Role = Literal["source", "channel", "separator", "estimator", "utility", "measure", "sink"]
type Results = dict[str, Any]
type PortResponses = dict[tuple[str, str], Array]
type Step = Callable[..., None]
type Recording = Iterable[tuple[Array, ...]]
"""A node's whole input in chunks, an array for each input port. Each pass runs the upstream nodes again."""


class RuntimeServices(Protocol):
    """What the engine provides to nodes."""

    seed: int
    sample_rate: float | None
    samples: int | None
    is_resumed: bool
    clock: int

    def open_resource[T](self, name: str, opener: Callable[[], AbstractContextManager[T]]) -> T: ...
    def compute_response(
        self, name: str, start: str, end: str, lags: int | None, is_initial: bool
    ) -> Array: ...


@dataclass
class Context:
    """A node's environment in one run."""

    name: str
    inputs: Mapping[str, Signal]
    """The input ports that are connected."""
    runtime: RuntimeServices
    fitted: State = field(default_factory=State)
    """What `fit` returned."""
    learn: bool = True
    """False in a frozen run."""

    @property
    def input(self) -> Signal:
        return self.inputs["input"]

    @property
    def samples(self) -> int | None:
        """The maximum sample count of the main input, if it is known."""
        return self.runtime.samples and math.ceil(self.runtime.samples * self.input.relative_rate)

    @property
    def training_length(self) -> int | None:
        """The length of the recording, if it is all that this node has to learn from."""
        return self.input.length if self.learn and not self.runtime.is_resumed else None

    @cached_property
    def random(self) -> np.random.Generator:
        """This node's generator, from the seed and its name. Draw so that chunk sizes don't matter."""
        key = tuple(self.name.encode())
        return np.random.default_rng(np.random.SeedSequence(self.runtime.seed, spawn_key=key))

    def expect(self, port: str, channels: int, because: str) -> None:
        """Reject another channel count. `because` ends the sentence "'source' gives 3 channels, but ..."."""
        if port in self.inputs and self.inputs[port].channels != channels:
            raise ChannelCountError(because, port=port)

    def open_resource[T](self, opener: Callable[[], AbstractContextManager[T]]) -> T:
        """Open this node's resource, once in a run. It is closed at the end, and sees any error."""
        return self.runtime.open_resource(self.name, opener)

    def compute_response(self, start: str, end: str, lags: int | None, is_initial: bool = False) -> Array:
        """The current response, lags x outputs x inputs, from the signal at port `start` to that at `end`.

        It has up to `lags` lags or, with None, all until it has decayed. With `is_initial`, a node that
        fits, or that starts with no weights, passes its input on. Raises NodeError if there is no response.
        """
        return self.runtime.compute_response(self.name, start, end, lags, is_initial)


class Symbol(NamedTuple):
    """A node's shape in a diagram: `adaptive` is a box with a diagonal arrow, and `gain` is a triangle."""

    shape: Literal["box", "adaptive", "sum", "product", "gain"] = "box"
    weights: Sequence[complex] = ()
    """A gain's factor if it is a scalar, or a sum's factor for each incoming edge."""


class InternalDiagram(NamedTuple):
    """A node's structure, for `draw --expand`. Links join parts or the node's ports, and have a label."""

    parts: Mapping[str, tuple[Literal["gain", "sum", "delay", "gap"], str]]
    links: Iterable[tuple[str, str, str]]
    grid: Sequence[str] = ()
    """Rows of the names of parts and ports, with `.` for no name, and at least one between two. Optional."""
    fixed_parts: Collection[str] = ()
    """The gains that don't adapt. In an adaptive node, the others get the diagonal arrow."""
    alternatives: Mapping[str, InternalDiagram] = {}
    """For an optional port, the diagram to show instead while that is connected."""


class Node(BaseModel):
    """A block of a diagram. Its fields are its parameters, and its docstring is its help.

    A node defines `step`, `process` or `select_algorithm`. All else has a default.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, arbitrary_types_allowed=True, allow_inf_nan=False
    )

    role: ClassVar[Role] = "utility"
    """Its colour in diagrams and its heading in the reference."""
    inputs: ClassVar[Mapping[str, str]] = {"input": "The signal."}
    """Ports and their help. The main one comes first, and is called `input`. A source has none."""
    outputs: ClassVar[Mapping[str, str]] = {"output": "The result."}
    optional: ClassVar[tuple[str, ...]] = ()
    """Inputs that may stay unconnected, and outputs that a step skips if unread. They have no channels."""
    record_outputs: ClassVar[tuple[str, ...]] = ()
    """Outputs that carry a record. Bypassing a node that reads one removes that node."""
    accepts_multiple_edges: ClassVar[bool] = False
    """Whether the main input takes several edges, side by side. See `Signal.edge_channel_counts`."""
    is_sink: ClassVar[bool] = False
    """Whether it delivers samples out of the graph. Checkpoints omit it, so it may change on resuming."""
    is_live: ClassVar[bool] = False
    """Whether it is a source that may return fewer samples than requested, and ends by raising EOFError."""
    output_parameters: ClassVar[tuple[str, ...]] = ()
    """The parameters that name files which it writes."""
    tunable_parameters: ClassVar[tuple[str, ...]] = ()
    """Those that may change during a run or on resuming. The state holds them only as transient entries."""
    adapts: ClassVar[bool] = True
    """False if the state holds only past samples. Frozen on a new recording, it is then reinitialized."""
    state_version: ClassVar[int] = 1
    """Increment it, and extend `migrate_state`, when the stored entries change."""
    fitted_shapes: ClassVar[Mapping[str, str]] = {}
    """The named axes of each entry that `fit` returns, such as "n channels", to validate a checkpoint."""
    chunk_bytes: ClassVar[int] = 2**19
    """Its preferred chunk size: what the processor's cache holds, or more to divide among threads."""
    remedy: ClassVar[str] = "Check its parameters, the scale of its input, and that it fills every output."
    """What to do when this node diverges."""

    def select_algorithm(self) -> type[Node]:
        """The class that runs, for a type whose parameters choose among algorithms. It has its fields."""
        return type(self)

    def describe(self, context: Context) -> Signal | tuple[Signal, ...]:
        """Check the inputs, and describe each output."""
        return tuple(context.input for _ in self.outputs)

    def initial_state(self, context: Context) -> State:
        """The state before the first sample: by default, the parameters that are numbers or arrays."""
        numeric = {
            name: value for name, value in self if isinstance(value, int | float | complex | np.ndarray)
        }
        tunable = {name: numeric.pop(name) for name in self.tunable_parameters if name in numeric}
        return State(**numeric).add_transient(**tunable)

    @staticmethod
    def step(*arguments: Any, **keywords: Any) -> None:
        """`step(state, *inputs, *outputs)` handles one sample, and is compiled by Numba.

        Each port is one row, and outputs are filled in place. A last argument called `learn` is False in
        a frozen run. Where the rate changes by p/q, a row holds q input or p output samples, oldest first.
        """
        raise NotImplementedError

    def choose_step(self, context: Context) -> Step | None:
        """The step to compile, or None for `process`. Override it to choose by the parameters or inputs."""
        return None if type(self).step is Node.step else type(self).step

    def process(self, *arguments: Any, **keywords: Any) -> Any:
        """`process(state, context, *inputs)` handles a chunk of any length from 1, outside loops.

        It returns a new array for each output (a tuple for several), or passes an input on, and never
        changes an input. A source gets the `range` of sample indices to produce.
        """
        raise NotImplementedError

    def latency(self, context: Context) -> int:
        """The maximum lag of the output, in samples. Edges stay aligned, whatever the latency.

        A step's output lags by exactly this: the engine drops the first samples, and at the end steps on
        zeros without learning. `process` instead returns only what is ready, and `flush` the rest.
        """
        return 0

    def flush(self, state: State, context: Context) -> Array | tuple[Array, ...] | None:
        """The output that is still due when the input ends. For a step, it replaces the steps on zeros."""
        return None

    @property
    def fits(self) -> bool:
        """Whether `fit` must see the whole input first. Override it where the parameters decide."""
        return type(self).fit is not Node.fit

    def fit(self, context: Context, recording: Recording) -> State:
        """Learn from the whole input, before `describe`. The result becomes `context.fitted`."""
        raise NotImplementedError

    def migrate_state(self, entries: Entries, version: int, context: Context) -> Entries:
        """Convert a checkpoint's entries from an older `state_version`. Fitted keys start with `fitted.`.

        Version 0 is checkpoint format 1, which also holds transient entries and padding. The loader removes
        both afterwards.
        """
        return entries

    def count_weights(self, context: Context) -> int | None:
        """The channel count of an adaptive node's last output, `weights`, which `describe` then omits.

        That port is optional. Row k holds the weights after the update at sample k: a matrix row by row, or
        a filter as lags x outputs x inputs. A step fills it, and `process` leaves it to `get_weights`.
        """
        return None

    def get_weights(self, state: State, context: Context) -> Array:
        """The current weights. While `weights` is read, a learning `process` gets one sample at a time."""
        raise NotImplementedError

    def inherit_state(self, state: State, previous: State) -> bool:
        """Take over what another algorithm of this type has learned, if a tunable parameter selects it."""
        return False

    def response(self, state: State, context: Context, lags: int) -> Array | None:
        """A linear node's current impulse response, up to `lags` x outputs x inputs, between main ports.

        It is delayed by the node's `latency`. Fewer lags mean that the response ends there.
        """
        return None

    def build_state_space(self, state: State, context: Context) -> tuple[Array, Array, Array, Array] | None:
        """A, B, C and D between the main ports, for a linear node whose `response` is infinite."""
        return None

    def compute_port_responses(self, state: State, context: Context, lags: int) -> PortResponses:
        """The same for each pair of an output and an input that it depends on, if the node has further ports.

        An output that is in no pair has no linear response.
        """
        taps = self.response(state, context, lags)
        return {} if taps is None else {(next(iter(self.outputs)), "input"): np.asarray(taps)}

    def choose_observation_period(self, sample_count: int) -> int:
        """For a node with `observe_graph`: its period in a run of at least `sample_count` source samples."""
        raise NotImplementedError

    def observe_graph(self, state: State, context: Context, clock: int, period: int) -> None:
        """Called at each multiple of `period`, when the nodes have had exactly `clock` source samples."""

    def results(self, state: State, context: Context) -> Results:
        """Numbers, text and arrays for `--json`. The user is shown a `note`, and warned of a `warning`."""
        return {}

    def is_higher_better(self) -> bool | None:
        """For a node whose first numeric result is a score: how a sweep ranks it."""
        return None

    def plots(self, state: State, context: Context) -> list[Plot]:
        """This node's part of the report."""
        return []

    def write_files(self, state: State, context: Context) -> None:
        """Write the files of `output_parameters` at the end of a run, with `write_atomically`."""

    def export_samples(self, state: State, context: Context) -> Array | None:
        """All that a sink has received, which the checkpoint of an interrupted run keeps for it."""
        return None

    def import_samples(self, state: State, context: Context, samples: Array) -> None:
        self.process(state, context, samples)

    def list_input_paths(self) -> list[Path]:
        """The files that it reads, beyond those that its parameters name."""
        return []

    def get_output_paths(self) -> dict[str, Path]:
        return {name: path for name in self.output_parameters if (path := getattr(self, name))}

    def would_overwrite(self, path: Path) -> bool:
        return any(is_same_file(path, output_path) for output_path in self.get_output_paths().values())

    def describe_symbol(self) -> Symbol:
        """By default, a node is adaptive if it has a tunable `learning_rate` and does not fit."""
        is_online = self.select_algorithm().fit is Node.fit
        return Symbol("adaptive" if is_online and "learning_rate" in self.tunable_parameters else "box")

    def build_internal_diagram(self) -> InternalDiagram | None:
        """The parts that `draw --expand` shows."""
        return None


def parse_docstring(node_type: type[Node]) -> tuple[str, str]:
    """A node's help, and the YAML of the graph under its `Example:`."""
    text, _, example = inspect.cleandoc(node_type.__doc__ or "").partition("\nExample:\n")
    return text.strip(), textwrap.dedent(example).strip()
