"""The description of the signal on an edge."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, Self

import numpy as np

from flowbss.arrays import Array
from flowbss.errors import NodeError, suggest_name
from flowbss.metadata import MixingModel, RecordingMetadata, merge_metadata

FLOAT64 = np.dtype(np.float64)
NO_METADATA = RecordingMetadata()


@dataclass(frozen=True)
class Signal:
    """The description of an edge. Its samples are arrays of samples x channels."""

    channels: int
    dtype: np.dtype[Any] = FLOAT64
    """float32, float64, complex64 or complex128."""
    sample_rate: float | None = None
    length: int | None = None
    """Set by a source that ends, such as a file. `Context.samples` is the length of the run."""
    names: tuple[str, ...] | None = None
    units: tuple[str, ...] | None = None
    relative_rate: Fraction = Fraction(1)
    """Samples on this edge for each sample of the graph's sources."""
    fields: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """For a record: the shape of each field. A row holds them one after another."""
    about: Mapping[str, Array] = field(default_factory=dict)
    """For a record: its constant matrices, such as a demixer's A and B."""
    recording: RecordingMetadata = NO_METADATA
    mixing_model: MixingModel | None = None
    edge_channel_counts: tuple[int, ...] = ()
    """At an input that accepts multiple edges: the channel count of each."""

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    @property
    def double(self) -> np.dtype[Any]:
        """The dtype for state that learns from this signal: real or complex as it is, in double precision."""
        return np.result_type(self.dtype, np.float64)

    @property
    def labels(self) -> tuple[str, ...]:
        """The channels' names, or else their indices."""
        return self.names or tuple(map(str, range(self.channels)))

    def mixed(self, channels: int | None = None, *weights: Array) -> Self:
        """The signal after its channels are combined: without names or units, and complex if a weight is."""
        is_complex = any(np.iscomplexobj(weight) for weight in weights)
        dtype = np.result_type(self.dtype, np.complex64) if is_complex else self.dtype
        return self._replace_channels(self.channels if channels is None else channels, dtype=dtype)

    def resampled(self, ratio: Fraction | int) -> Self:
        """The signal at `ratio` times the rate."""
        sample_rate = self.sample_rate and float(self.sample_rate * ratio)
        return replace(self, relative_rate=self.relative_rate * ratio, sample_rate=sample_rate)

    def select_channels(self, indices: Sequence[int]) -> Self:
        """A subset of the channels, with their names and units."""
        names, units = (labels and tuple(labels[i] for i in indices) for labels in (self.names, self.units))
        return self._replace_channels(len(indices), names=names, units=units)

    def describe_record(self, fields: Mapping[str, tuple[int, ...]], **about: Array) -> Self:
        """A record with the same timing. A step sees each field as an array of its shape."""
        channels = sum(math.prod(shape) for shape in fields.values())
        return self._replace_channels(channels, dtype=self.double, fields=fields, about=about)

    def describe_components(self, model: MixingModel) -> Self:
        """The signal that carries the model's components."""
        return self._replace_channels(len(model.components), names=model.components, mixing_model=model)

    def mark_modified(self, cause: str) -> Self:
        """The signal after `cause`, which keeps the channels and changes their samples."""
        return replace(self, mixing_model=self.mixing_model and self.mixing_model._replace(modified_by=cause))

    def mark_unmodified(self) -> Self:
        """The output of a node that changes no sample. The engine marks only the input's own model object."""
        return replace(self, mixing_model=self.mixing_model and self.mixing_model._replace())

    def scale_components(self, gain: complex) -> Self:
        """The signal times a scalar, with its names, and with a model that includes the gain."""
        model = self.mixing_model if gain else None
        model = model and model._replace(unmixing=gain * model.unmixing, mixing=model.mixing / gain)
        return replace(self.mixed(None, np.asarray(gain)), names=self.names, mixing_model=model)

    def _replace_channels(self, channels: int, **changes: Any) -> Self:
        cleared: dict[str, Any] = {
            "names": None,
            "units": None,
            "fields": {},
            "about": {},
            "mixing_model": None,
        }
        return replace(self, channels=channels, **cleared | changes)


def get_mixing_model(signal: Signal) -> MixingModel:
    """The signal's model or, if its channels are not components, the identity."""
    if signal.mixing_model and signal.mixing_model.components == signal.names:
        return signal.mixing_model
    identity = np.eye(signal.channels)
    return MixingModel(signal.labels, signal.labels, identity, identity, np.zeros(signal.channels))


def concatenate_signals(signals: Sequence[Signal]) -> Signal:
    """The signals' channels side by side. They have names only if all do."""
    units = tuple(unit for signal in signals for unit in signal.units or [""] * signal.channels)
    names = tuple(name for signal in signals for name in signal.names or ())
    return signals[0]._replace_channels(
        len(units),
        dtype=np.result_type(*(signal.dtype for signal in signals)),
        sample_rate=next((signal.sample_rate for signal in signals if signal.sample_rate), None),
        names=names if len(names) == len(units) else None,
        units=units if any(units) else None,
        recording=merge_metadata([signal.recording for signal in signals]),
        edge_channel_counts=tuple(signal.channels for signal in signals),
    )


def find_channels(
    selection: Iterable[int | str], labels: Sequence[str], parameter: str | None = None, noun: str = "channel"
) -> list[int]:
    """The index of each selected channel. Without an exact match, a name's case and padding are ignored."""
    indices = []
    for key in selection:
        if isinstance(key, int):
            matches = [key] if 0 <= key < len(labels) else []
        else:
            matches = [i for i, label in enumerate(labels) if label == key]
            matches = matches or [
                i for i, label in enumerate(labels) if _normalize_label(label) == _normalize_label(key)
            ]
        if not matches:
            limits = f"They are numbered from 0 to {len(labels) - 1}."
            hint = limits if isinstance(key, int) else suggest_name(key, labels)
            raise NodeError(f"there is no {noun} {key!r}. {hint}", parameter=parameter)
        if len(matches) > 1:
            raise NodeError(f"{noun}s {matches} are all named {key!r}. Give an index.", parameter=parameter)
        indices += matches
    return indices


def _normalize_label(label: str) -> str:
    return label.strip(". ").casefold()
