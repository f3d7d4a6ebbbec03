"""Test signals."""

from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, PlainValidator, WithJsonSchema, field_validator, model_validator

from flowbss.arrays import MAX_CHANNELS, Array
from flowbss.compiler.jit import compiled
from flowbss.dsp import rng, waveforms
from flowbss.dsp.constellations import MAX_SYMBOLS, NAMES, build_constellation
from flowbss.errors import NodeError, ParameterConflictError, suggest_name
from flowbss.node import Context, Node
from flowbss.parameters import Channels, parse_array
from flowbss.signals import Signal
from flowbss.state import State

PERIODIC_VARIANCES = {"sine": 0.5, "square": 1.0, "sawtooth": 1 / 3, "chirp": 0.5}
CONTINUOUS_VARIANCES = {"uniform": 1 / 3, "gaussian": 1.0, "laplace": 1.0, "autoregressive": 1.0}
CONTINUOUS_VARIANCES |= PERIODIC_VARIANCES
UNIFORM, GAUSSIAN, LAPLACE, SYMBOLS = range(4)
DISTRIBUTION_CODES = {
    "uniform": UNIFORM,
    "gaussian": GAUSSIAN,
    "autoregressive": GAUSSIAN,
    "laplace": LAPLACE,
}
DEFAULT_SIZES = {"pam": 4, "psk": 4, "qam": 16}
SIGNALS_BY_PARAMETER = {
    "symbols": list(DEFAULT_SIZES),
    "frequency": list(PERIODIC_VARIANCES),
    "sweep_length": ["chirp"],
    "poles": ["autoregressive"],
}
DEFAULT_SWEEP_LENGTH, MAX_POLES = 1000, 16


def _parse_poles(value: Any) -> list[Array]:
    rows = [parse_array(row).ravel() for row in (value if isinstance(value, list) and value else [value])]
    if any(len(row) > MAX_POLES or abs(row).max() >= 1 - 1e-9 for row in rows):
        raise ValueError(f"a channel should have at most {MAX_POLES} poles, each of magnitude below 1")
    return rows


Poles = Annotated[
    list[Array],
    PlainValidator(_parse_poles),
    WithJsonSchema({"title": "number or list", "type": ["number", "string", "array"]}),
]


class Source(Node):
    """Independent test signals: white or coloured noise, digital symbols, or periodic waveforms.

    `uniform` lies in (-1, 1), and `binary` is -1 or 1. `sine`, `square`, `sawtooth` and `chirp` have
    amplitude 1 and a random phase. The others have unit variance. PSK and QAM are complex. A `chirp` rises
    linearly from 0 to its `frequency`, and repeats. `autoregressive` is Gaussian noise through an all-pole
    filter, stationary from the first sample.

    Each channel has its own default frequency, or its own resonance of radius 0.9. A list such as
    `signal: [sine, sawtooth, laplace]` gives each channel its own signal, and sets `channels`.

    Example:
        samples: 1000
        nodes:
          source: {type: Source, signal: [qam16, square, chirp, autoregressive]}
        edges:
          - source -> output
    """

    role = "source"
    inputs: ClassVar = {}
    outputs: ClassVar = {"output": "The sources."}
    tunable_parameters = ("variance",)

    signal: str | Annotated[list[str], Field(min_length=1, max_length=MAX_CHANNELS)] = Field(
        "binary",
        description=f"{', '.join(CONTINUOUS_VARIANCES)}, {NAMES}. Or one for each channel.",
        examples=["binary", *CONTINUOUS_VARIANCES, "pam4", "qpsk", "psk8", "qam16"],
    )
    channels: Channels = Field(1, description="The number of sources.")
    variance: float | None = Field(None, ge=0, le=1e40, description="Scales the signal to this mean power.")
    symbols: int | None = Field(
        None, ge=2, le=MAX_SYMBOLS, description="The size of plain pam, psk or qam: 4, 4 or 16 by default."
    )
    frequency: Annotated[list[float], Field(min_length=1)] | float | None = Field(
        None,
        description="Of each waveform: in Hz if the graph has a sample_rate, or else in cycles per sample.",
    )
    sweep_length: int | None = Field(
        None,
        ge=2,
        le=10**12,
        description=f"A chirp's period in samples: {DEFAULT_SWEEP_LENGTH:,} by default.",
    )
    poles: Poles | None = Field(
        None,
        description="A pole or a list of poles for each channel, or one for all: `[0.9, [0.5, 0.7j]]`. "
        "A complex pole implies its conjugate.",
    )
    complex: bool = Field(False, description="Adds an imaginary part: independent, or in quadrature.")

    @field_validator("signal")
    @classmethod
    def _check_signals(cls, signal: str | list[str]) -> str | list[str]:
        return _check_signal(signal) if isinstance(signal, str) else list(map(_check_signal, signal))

    @model_validator(mode="after")
    def _check_parameters(self) -> Self:
        signals = self._list_signals()
        if "channels" in self.model_fields_set and self.channels != len(signals):
            message = (
                f"'signal' lists {len(signals)} signals, but 'channels' is {self.channels}. Omit 'channels'"
            )
            raise ParameterConflictError(message, ["channels"], ["signal"])
        for name, (*others, last) in SIGNALS_BY_PARAMETER.items():
            if getattr(self, name) is not None and not {*others, last} & set(signals):
                message = f"'{name}' goes with signal: {', '.join(others)}{' or ' * bool(others)}{last}"
                raise ParameterConflictError(message, [name], ["signal"])
        if isinstance(self.frequency, list) and len(self.frequency) != len(signals):
            message = f"give a frequency for each of the {len(signals)} channels"
            raise NodeError(message, parameter="frequency")
        if self.poles and len(self.poles) not in (1, len(signals)):
            message = f"give poles for each of the {len(signals)} channels, or one list for all: [[0.9, 0.5]]"
            raise NodeError(message, parameter="poles")
        self._choose_dtype()
        return self

    def _list_signals(self) -> list[str]:
        return [self.signal] * self.channels if isinstance(self.signal, str) else self.signal

    def _build_symbols(self, signal: str) -> Array:
        """The constellation, which is empty for a continuous signal."""
        if signal in DEFAULT_SIZES:
            return build_constellation(f"{signal}{self.symbols or DEFAULT_SIZES[signal]}")
        return np.zeros(0) if signal in CONTINUOUS_VARIANCES else build_constellation(signal)

    def _choose_dtype(self) -> np.dtype[Any]:
        symbols = map(self._build_symbols, set(self._list_signals()))
        return np.result_type(np.complex128 if self.complex else np.float64, *symbols)

    def describe(self, context: Context) -> Signal:
        return Signal(len(self._list_signals()), self._choose_dtype(), context.runtime.sample_rate)

    def initial_state(self, context: Context) -> State:
        """One signal has one random stream for all its channels, and each signal of a list has its own."""
        if isinstance(self.signal, str):
            return self._create_generator(self.signal, np.arange(self.channels), context.random, context)
        state = State()
        for i, random in enumerate(context.random.spawn(len(self.signal))):
            vars(state)[f"channel{i}"] = self._create_generator(
                self.signal[i], np.array([i]), random, context
            )
        return state

    def _create_generator(
        self, signal: str, channel_indices: Array, random: np.random.Generator, context: Context
    ) -> State:
        symbols, variance = self._build_symbols(signal), CONTINUOUS_VARIANCES.get(signal, 1.0)
        part_count = 2 if self.complex and np.isrealobj(symbols) else 1
        scale = np.sqrt((variance if self.variance is None else self.variance) / variance / part_count)
        state = State()
        if signal == "autoregressive":
            poles = [self._choose_poles(i) for i in channel_indices.repeat(part_count)]
            state.filter = waveforms.create_autoregression(poles, random)
        state.stream = rng.export_generator_state(random)
        if signal in PERIODIC_VARIANCES:
            frequencies = self._choose_frequencies(channel_indices, context.runtime.sample_rate)
            state.add_transient(frequencies=frequencies, phases=random.random(len(channel_indices)))
        state.add_transient(signal=signal, column_count=len(channel_indices) * part_count)
        return state.add_transient(symbols=symbols, part_count=part_count, scale=scale)

    def _choose_poles(self, channel_index: int) -> Array:
        if self.poles:
            return self.poles[channel_index % len(self.poles)]
        # Multiples of the golden ratio spread evenly, for any number of channels.
        angle = np.pi * (0.05 + 0.9 * ((0.1 + channel_index * (5**0.5 - 1) / 2) % 1))
        return np.array([0.9 * np.exp(1j * angle)])

    def _choose_frequencies(self, channel_indices: Array, sample_rate: float | None) -> Array:
        if self.frequency is None:
            return np.asarray(0.01 + (0.0379 * np.sqrt(channel_indices + 1.0)) % 0.45)  # incommensurate
        frequencies = np.broadcast_to(self.frequency, len(self._list_signals())) / (sample_rate or 1)
        if abs(frequencies).max() > 0.5:
            cause = "a frequency is above half the sample rate."
            raise NodeError(f"{cause} Lower it, or set the graph's sample_rate.", parameter="frequency")
        return np.asarray(frequencies[channel_indices])

    def process(self, state: State, context: Context, indices: range) -> Array:
        if isinstance(self.signal, str):
            return self._generate_samples(state, indices)
        return np.hstack([self._generate_samples(generator, indices) for generator in vars(state).values()])

    def _generate_samples(self, state: State, indices: range) -> Array:
        if state.signal in PERIODIC_VARIANCES:
            time = np.arange(indices.start, indices.stop)[:, None]
            if state.signal == "chirp":
                time = waveforms.compute_chirp_time(time, self.sweep_length or DEFAULT_SWEEP_LENGTH)
            x = waveforms.compute_waveform(
                state.signal, time * state.frequencies + state.phases, self.complex
            )
        else:
            x = np.empty((len(indices), state.column_count), state.symbols.dtype)
            distribution = DISTRIBUTION_CODES.get(state.signal, SYMBOLS)
            _draw_signal(x.reshape(-1), state.stream, distribution, state.symbols)
        if state.signal == "autoregressive":
            waveforms.apply_autoregression(x, state.filter.a, state.filter.gains, state.filter.past)
        if state.scale != 1:
            x *= state.scale
        return x.view(np.complex128) if state.part_count == 2 else x


def _check_signal(signal: str) -> str:
    signal = signal.lower()
    if signal not in (*CONTINUOUS_VARIANCES, *DEFAULT_SIZES, "binary", "bpsk", "qpsk"):
        if signal.isalpha():
            hint = suggest_name(signal, ["binary", *CONTINUOUS_VARIANCES, *DEFAULT_SIZES, "qpsk"])
            raise ValueError(f"there is no such signal. {hint}")
        build_constellation(signal)
    return signal


@compiled
def _draw_signal(x: Array, stream: Array, distribution: int, symbols: Array) -> None:
    if distribution == SYMBOLS:
        for i in range(len(x)):
            x[i] = symbols[np.uint64(rng.draw_index(stream, len(symbols)))]
    elif distribution == UNIFORM:
        for i in range(len(x)):
            x[i] = 2 * rng.draw_uniform(stream) - 1
    else:
        for i in range(len(x)):
            x[i] = (
                rng.draw_gaussian(stream) if distribution == GAUSSIAN else 0.5**0.5 * rng.draw_laplace(stream)
            )
