"""A graph that is fed as the samples arrive."""

from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from flowbss.api.arrays import convert_to_samples
from flowbss.api.endpoints import load_with_endpoints
from flowbss.api.graphs import Graph, GraphSource, Overrides, Plugins, load
from flowbss.api.output_paths import check_output_paths
from flowbss.arrays import (
    MAX_CHANNELS,
    Array,
    build_invalid_sample_error,
    find_invalid_sample,
    get_signal_dtype,
)
from flowbss.engine.checkpoint.archive import read_checkpoint
from flowbss.engine.runtime import Options, Runtime
from flowbss.errors import InputError
from flowbss.node import Context, Node, Results
from flowbss.signals import Signal
from flowbss.state import State


class StreamSource(Node):
    role = "source"
    inputs: ClassVar = {}
    is_live = True

    channels: int
    dtype: Any

    def describe(self, context: Context) -> Signal:
        return Signal(self.channels, self.dtype, context.runtime.sample_rate)

    def process(self, state: State, context: Context, span: range) -> Any:
        return state.chunk


class StreamSink(Node):
    role = "sink"
    outputs: ClassVar = {}
    is_sink = True

    def initial_state(self, context: Context) -> State:
        return State(chunks=[], empty=np.empty((0, context.input.channels), context.input.dtype))

    def process(self, state: State, context: Context, x: Array) -> None:
        state.chunks.append(x)


class Stream:
    """Push chunks of any length. What `push` returns, followed by `flush`, is what `run` would give.

    The dtype is that of the first chunk, unless `dtype` is given. A graph with a node that fits needs
    `resume`: a checkpoint of a run on a recording.
    """

    def __init__(
        self,
        graph: GraphSource,
        channels: int,
        *,
        overrides: Overrides = None,
        sample_rate: float | None = None,
        seed: int | None = None,
        dtype: DTypeLike | None = None,
        resume: str | Path | None = None,
        freeze: bool = False,
        plugins: Plugins = (),
    ) -> None:
        if not 1 <= channels <= MAX_CHANNELS:
            raise InputError(f"a stream has 1 to {MAX_CHANNELS:,} channels, not {channels}.")
        self.channels = channels
        stored = read_checkpoint(Path(resume)) if resume else None
        self._options = Options(resume=stored, freeze=freeze)
        self._graph = load_with_endpoints(
            graph, None, None, overrides, plugins, stored, seed=seed, sample_rate=sample_rate
        )
        if not {"input", "output"} <= self._graph.nodes.keys():
            raise InputError(
                "a stream needs a graph with an 'input' and an 'output'.", self._graph.document.location
            )
        check_output_paths(self._graph, self._options)
        self._has_fixed_dtype = dtype is not None
        try:
            self._start_runtime(get_signal_dtype(dtype or float))
        except InputError as error:  # The graph or checkpoint may be for complex signals only.
            try:
                self._start_runtime(get_signal_dtype(dtype or complex))
            except InputError:
                raise error from None

    @property
    def latency(self) -> int:
        """The maximum lag of the output, in input samples."""
        return self._runtime.schedule.compute_latency("output")

    @property
    def nodes(self) -> dict[str, Results]:
        """Each node's results so far."""
        return {name: results for name, results in self._runtime.collect_results().items() if results}

    def push(self, chunk: ArrayLike) -> Array:
        """Take samples x channels, or one sample, and return the output that is ready.

        A chunk that is rejected leaves the stream as it was.
        """
        self._runtime.check_open()
        # The chunk is copied, since callers reuse their buffers.
        if (
            type(chunk) is np.ndarray
            and chunk.dtype == self._dtype
            and self.channels in chunk.shape[-1:]
            and chunk.ndim < 3
        ):
            x = chunk.copy() if chunk.ndim == 2 else chunk[None].copy()
        else:
            x = self._convert_chunk(chunk)
        runtime, size, parts = self._runtime, self._runtime.chunk_size, [x] if len(x) else []
        if len(x) > size:
            if index := find_invalid_sample(x):  # The runtime checks only a part at a time.
                raise build_invalid_sample_error(
                    "input", x[index], runtime.schedule.clock + index[0], str(index[1])
                )
            parts = np.split(x, range(size, len(x), size))
        for part in parts:
            self._has_fixed_dtype, self._source.chunk = True, part
            if runtime.advance(len(part)) < len(part):
                raise InputError("a recording in the graph has ended, so the stream takes no more samples.")
        return self._drain_output()

    def set_parameters(self, overrides: Overrides) -> None:
        """Change tunable parameters, such as `{"ica.learning_rate": 1e-4}`. What was learned stays."""
        graph = load(self._graph, overrides)
        self._runtime.set_parameters(self._attach_endpoints(graph, self._dtype))
        self._graph = graph

    def flush(self) -> Array:
        """End the stream, and return the output that was pending because of latency."""
        if self._runtime.is_open:
            self._runtime.close()
        return self._drain_output()

    def checkpoint(self, path: str | Path) -> None:
        """Save the whole state, for `resume`."""
        self._runtime.save_checkpoint(Path(path))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, traceback: object) -> None:
        self._runtime.abort(error) if error else self.flush()

    def _attach_endpoints(self, graph: Graph, dtype: np.dtype[Any]) -> Graph:
        endpoints = {"input": StreamSource(channels=self.channels, dtype=dtype), "output": StreamSink()}
        return replace(graph, samples=None).attach_nodes(endpoints)

    def _start_runtime(self, dtype: np.dtype[Any]) -> None:
        self._runtime, self._dtype = Runtime(self._attach_endpoints(self._graph, dtype), self._options), dtype
        self._source, self._sink = (self._runtime.schedule.states[name] for name in ("input", "output"))

    def _convert_chunk(self, chunk: ArrayLike) -> Array:
        x = convert_to_samples(np.atleast_1d(chunk) if isinstance(chunk, float | complex | int) else chunk)
        if not x.size:
            return x[:0]
        if x.shape == (self.channels, 1) and np.ndim(chunk) == 1:
            x = x.T
        if x.shape[1] != self.channels:
            raise InputError(
                f"a chunk should be samples x {self.channels} channels, but is {np.shape(chunk)}."
            )
        if not self._has_fixed_dtype and get_signal_dtype(x.dtype) != self._dtype:
            previous = self._runtime
            self._start_runtime(get_signal_dtype(x.dtype))
            previous.abort()
        if x.dtype.kind == "c" and self._dtype.kind != "c":
            raise InputError("this stream is real, and the chunk is complex. Start it with dtype=complex.")
        return np.array(x, self._dtype, order="C")

    def _drain_output(self) -> Array:
        """A copy, since a node may still refer to a chunk."""
        chunks, self._sink.chunks = self._sink.chunks, []
        chunk = chunks[0] if chunks else self._sink.empty
        return np.concatenate(chunks) if len(chunks) > 1 else chunk.copy()
