"""A convolutive mixture."""

from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, PlainValidator, WithJsonSchema, model_validator

from flowbss.arrays import Array, allocate_zeros
from flowbss.compiler.jit import inline
from flowbss.compiler.simd import copy_padded
from flowbss.dsp.convolution import convolve_chunk, create_convolver
from flowbss.dsp.delay_line import create_delay_line, push_sample
from flowbss.dsp.simd_kernels import matvec
from flowbss.errors import NodeError, ParameterConflictError
from flowbss.node import Context, InternalDiagram, Node, PortResponses, Results, Step
from flowbss.nodes._diagrams import build_fir_diagram
from flowbss.parameters import MAX_LAG, Channels, format_shape, parse_taps, resolve_path
from flowbss.plots import Plot, Responses
from flowbss.signals import Signal
from flowbss.state import State

AUDIO_SUFFIXES = (".wav", ".flac")
MAX_DIRECT_LAGS = 256
"""Past this many lags, the filter runs on chunks by FFT."""


class RoomResponses(NamedTuple):
    """An audio file for each source, with a channel for each microphone."""

    paths: list[Path]
    taps: Array
    sample_rate: float | None


def _parse_channel(value: Any) -> Array | RoomResponses | Literal["random"]:
    if isinstance(value, RoomResponses) or (isinstance(value, str) and value == "random"):
        return value if isinstance(value, RoomResponses) else "random"
    names = value if isinstance(value, list) and value else [value]
    if not all(
        isinstance(name, str | Path) and Path(name).suffix.lower() in AUDIO_SUFFIXES for name in names
    ):
        return parse_taps(value)
    from flowbss.io import open_recording

    paths, responses, formats = [resolve_path(name) for name in names], [], set()
    for path in paths:
        with open_recording(path) as reader:
            if (reader.signal.length or 0) > MAX_LAG:
                raise ValueError(f"'{path.name}' exceeds the limit of {MAX_LAG:,} lags")
            responses.append(reader.read(0, reader.signal.length or 0))
            formats.add((reader.signal.channels, reader.signal.sample_rate))
    if len(formats) > 1:
        raise ValueError("the files should agree in sample rate and channel count")
    length = max(map(len, responses))
    taps = np.stack([np.pad(response, [(0, length - len(response)), (0, 0)]) for response in responses], -1)
    return RoomResponses(paths, parse_taps(taps), formats.pop()[1])


ChannelTaps = Annotated[
    Any,
    PlainValidator(_parse_channel),
    WithJsonSchema({"title": "taps, path or random", "type": ["object", "array", "string"]}),
]


class FIRChannel(Node):
    """A convolutive mixture: x(k) = sum of H_p s(k - p).

    Each H_p is sensors x sources. `taps` is `{lag: matrix}`, a list of matrices, a file of lags x sensors x
    sources, or a list of WAV or FLAC room responses, one for each source. `random` draws Gaussian taps from
    the seed, with unit mean energy on each path. Past 256 lags it runs by FFT, outside feedback loops.

    From sample `change_at` the channel moves to `new_taps`: at once (a jump), or linearly over `change_over`
    samples (a drift). A random channel draws its new taps too, and its result `taps` is the H_p at the end
    of the run.

    Example:
        samples: 1000
        nodes:
          source: {type: Source, signal: binary, channels: 2}
          channel: {type: FIRChannel, taps: random, order: 4, sensors: 3, change_at: 400, change_over: 200}
        edges:
          - source -> channel -> output
    """

    role = "channel"

    taps: ChannelTaps = Field(description="The matrices H_p, or 'random'.")
    order: int = Field(4, ge=0, le=MAX_LAG, description="The last lag of random taps.")
    sensors: Channels | None = Field(None, description="The rows of random taps. By default, one per source.")
    decay_db: float = Field(0, ge=0, description="The power decay of random taps, in dB per lag.")
    complex: bool = Field(False, description="Makes random taps complex for a real signal too.")
    new_taps: ChannelTaps = Field(None, description="The taps after the change.")
    change_at: int | None = Field(None, ge=0, le=10**12, description="The sample at which the change begins.")
    change_over: int = Field(0, ge=0, le=10**12, description="The change's duration, in samples.")

    @model_validator(mode="after")
    def _check_parameters(self) -> Self:
        is_random = isinstance(self.taps, str)
        for name in "order", "sensors", "decay_db", "complex":
            if name in self.model_fields_set and not (is_random or isinstance(self.new_taps, str)):
                raise ParameterConflictError(f"'{name}' goes with taps: random", [name], ["taps"])
        if self.change_at is None and (self.new_taps is not None or self.change_over):
            raise ValueError("a change needs 'change_at', the sample at which it begins")
        if self.change_at is not None and self.new_taps is None and not is_random:
            raise NodeError("a change needs 'new_taps'", parameter="change_at")
        return self

    def _list_channels(self) -> list[Any]:
        """`taps`, and with a change `new_taps`."""
        new_taps = "random" if self.new_taps is None else self.new_taps
        return [self.taps] if self.change_at is None else [self.taps, new_taps]

    def _list_taps(self) -> list[Array | None]:
        """The taps of each channel, or None where they are random."""
        arrays = (item.taps if isinstance(item, RoomResponses) else item for item in self._list_channels())
        return [None if isinstance(taps, str) else taps for taps in arrays]

    def _count_lags(self) -> int:
        return max(self.order + 1 if taps is None else len(taps) for taps in self._list_taps())

    def describe(self, context: Context) -> Signal:
        x, fixed = context.input, [taps for taps in self._list_taps() if taps is not None]
        for taps in fixed:
            if taps.shape[1:] != fixed[0].shape[1:]:
                message = f"new_taps should be {format_shape(fixed[0][0])}, as taps are."
                raise NodeError(message, parameter="new_taps")
            because = f"the taps of '{context.name}' are {format_shape(taps[0])} and take {taps.shape[2]}."
            context.expect("input", taps.shape[2], f"{because} Each tap needs a column for each source.")
        for rate in (item.sample_rate for item in self._list_channels() if isinstance(item, RoomResponses)):
            if x.sample_rate not in (None, rate):
                cause = f"the responses are at {rate:g} Hz and the signal at {x.sample_rate:g} Hz."
                raise NodeError(f"{cause} Resample one.", parameter="taps")
        sensors = fixed[0].shape[1] if fixed else self.sensors
        return x.mixed(sensors, *fixed, np.array(1j if self.complex else 1))

    def initial_state(self, context: Context) -> State:
        output, sources, lag_count = self.describe(context), context.input.channels, self._count_lags()
        parts = [self._draw_taps(context, output) if taps is None else taps for taps in self._list_taps()]
        # The taps after a change are further outputs, and the change is a crossfade to them.
        taps = allocate_zeros((lag_count, len(parts) * output.channels, sources), np.result_type(*parts))
        for index, part in enumerate(parts):
            taps[: len(part), index * output.channels : (index + 1) * output.channels] = part
        state = State(k=np.zeros(1, np.int64))
        if not self.choose_step(context):
            state.filter = create_convolver(taps, output.double)
            return state
        state.past = create_delay_line(lag_count * sources, sources, output.double)
        return state.add_transient(
            H=copy_padded(taps.transpose(1, 0, 2).reshape(taps.shape[1], -1), output.double),
            filtered=np.zeros(taps.shape[1], output.double),
            change_at=self.change_at or 0,
            change_over=self.change_over,
        )

    def _draw_taps(self, context: Context, output: Signal) -> Array:
        taps = allocate_zeros((self.order + 1, output.channels, context.input.channels), output.double)
        context.random.standard_normal(out=taps.view(np.float64))
        profile = 10 ** (-self.decay_db / 10 * np.arange(self.order + 1))
        taps *= np.sqrt(profile / profile.sum() / (2 if output.is_complex else 1))[:, None, None]
        return taps

    def choose_step(self, context: Context) -> Step | None:
        return self.step if self._count_lags() <= MAX_DIRECT_LAGS else None

    @staticmethod
    def step(s: State, source: Array, x: Array) -> None:
        matvec(s.filtered, s.H, push_sample(s.past, source))
        for i in range(len(x)):
            value = s.filtered[i]
            if len(s.filtered) > len(x):
                value += _compute_fade(s.k[0], s.change_at, s.change_over) * (s.filtered[len(x) + i] - value)
            x[i] = value
        s.k[0] += 1

    def process(self, state: State, context: Context, source: Array) -> Array:
        k = state.k[0] + np.arange(len(source))
        state.k += len(source)
        return self._apply_crossfade(convolve_chunk(state.filter, source), k[:, None])

    def _apply_crossfade(self, filtered: Array, k: Any) -> Array:
        if self.change_at is None:
            return filtered
        old, new = np.split(filtered, 2, axis=1)
        return np.asarray(old + _compute_fade(k, self.change_at, self.change_over) * (new - old))

    def response(self, state: State, context: Context, lags: int) -> Array:
        if self.choose_step(context):
            rows = state.H[:, : state.past.size]
            taps = rows.reshape(len(rows), -1, context.input.channels).transpose(1, 0, 2)
        else:
            taps = state.filter.taps
        return self._apply_crossfade(taps[:lags], state.k[0] - 1)

    def compute_port_responses(self, state: State, context: Context, lags: int) -> PortResponses:
        """Every tap, since a gap of zeros would look like the end."""
        return super().compute_port_responses(state, context, self._count_lags())

    def results(self, state: State, context: Context) -> Results:
        is_random = any(taps is None for taps in self._list_taps())
        return {"taps": self.response(state, context, self._count_lags()).copy()} if is_random else {}

    def plots(self, state: State, context: Context) -> list[Plot]:
        return [Responses("The channel H(z)", self.response(state, context, self._count_lags()), "H")]

    def build_internal_diagram(self) -> InternalDiagram:
        fixed = [taps for taps in self._list_taps() if taps is not None]
        lags = np.flatnonzero(fixed[0].any(axis=(1, 2))).tolist() if fixed else list(range(self.order + 1))
        return build_fir_diagram("H", lags or [0])


@inline
def _compute_fade(k: Any, change_at: int, change_over: int) -> Any:
    """The weight of the new taps at sample k, from 0 to 1."""
    return np.minimum(np.maximum((k - change_at + 1) / max(change_over, 1), 0.0), 1.0)
