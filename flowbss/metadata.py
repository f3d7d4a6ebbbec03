"""Metadata that travels with a signal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from flowbss.arrays import Array

type ChannelType = Literal["trigger", "counter", "auxiliary"]


class Annotation(NamedTuple):
    """An event in a recording. Its unit is samples, so it stays valid if the rate is overridden."""

    start: float
    length: float | None
    text: str
    extra: dict[str, Any] | None = None
    """Fields that only SigMF can store."""


class Calibration(NamedTuple):
    """An EDF channel's mapping from integers to physical values, and its header fields."""

    physical_min: float
    physical_max: float
    digital_min: int
    digital_max: int
    transducer: str = ""
    prefiltering: str = ""


@dataclass(frozen=True)
class RecordingMetadata:
    """A recording's metadata from its file. It passes through every node, from the main input."""

    annotations: tuple[Annotation, ...] = ()
    start_time: datetime | None = None
    identification: tuple[str, str] = ("", "")
    """EDF's patient and recording fields."""
    calibrations: Mapping[str, Calibration] = field(default_factory=dict)
    """By channel name, so each applies only while its channel keeps that name."""
    channel_types: Mapping[str, ChannelType] = field(default_factory=dict)
    """By name, for the channels that are not sensors."""
    float_bits: int = 32
    """The size of the floating-point samples that store this audio without loss."""
    sigmf_fields: Mapping[str, Any] = field(default_factory=dict)
    sigmf_captures: tuple[Mapping[str, Any], ...] = ()

    def rename_channels(self, new_names: Mapping[str, str]) -> RecordingMetadata:
        """Only the channels in `new_names` keep their calibration and type."""
        return replace(
            self,
            calibrations={new_names[name]: c for name, c in self.calibrations.items() if name in new_names},
            channel_types={new_names[name]: t for name, t in self.channel_types.items() if name in new_names},
        )

    def skip_samples(self, count: float, sample_rate: float | None) -> RecordingMetadata:
        """The metadata of the part that starts at sample `count`. An annotation across it is shortened."""
        if not count:
            return self
        annotations = tuple(
            Annotation(max(0, start - count), length and length - max(0, count - start), text, extra)
            for start, length, text, extra in self.annotations
            if start >= count or start + (length or 0) > count
        )
        start_time = None
        if self.start_time and sample_rate:
            start_time = self.start_time + timedelta(seconds=count / sample_rate)
        captures = [dict(entry) for entry in self.sigmf_captures]
        while captures[1:] and captures[1]["core:sample_start"] <= count:
            del captures[0]
        for capture in captures:
            skipped_count = max(0, round(count) - capture["core:sample_start"])
            capture["core:sample_start"] += skipped_count - round(count)
            if "core:global_index" in capture:
                capture["core:global_index"] += skipped_count
            if skipped_count:  # The writer derives the first capture's time from `start_time`.
                capture.pop("core:datetime", None)
        return replace(self, annotations=annotations, start_time=start_time, sigmf_captures=tuple(captures))


def merge_metadata(parts: Sequence[RecordingMetadata]) -> RecordingMetadata:
    """The metadata of recordings side by side. In a conflict, the earlier recording has priority."""
    merged = parts[0]
    for part in parts[1:]:
        known = set(map(repr, merged.annotations))  # The files of one session repeat its events.
        annotations = [*merged.annotations, *(item for item in part.annotations if repr(item) not in known)]
        merged = RecordingMetadata(
            annotations=tuple(sorted(annotations, key=lambda item: item.start)),
            start_time=merged.start_time or part.start_time,
            identification=merged.identification if any(merged.identification) else part.identification,
            calibrations={**part.calibrations, **merged.calibrations},
            channel_types={**part.channel_types, **merged.channel_types},
            float_bits=max(merged.float_bits, part.float_bits),
            sigmf_fields={**part.sigmf_fields, **merged.sigmf_fields},
            sigmf_captures=merged.sigmf_captures or part.sigmf_captures,
        )
    return merged


class MixingModel(NamedTuple):
    """components = unmixing (sensors - mean), and `mixing` maps them back.

    It passes through a node that keeps the channels as they are, and is dropped by any other.
    """

    sensors: tuple[str, ...]
    components: tuple[str, ...]
    unmixing: Array
    mixing: Array
    mean: Array
    modified_by: str | None = None
    """What has changed the samples since they were the components. The engine sets it."""

    def append_stage(self, prefix: str, unmixing: Array, mixing: Array, mean: Array) -> MixingModel:
        """The model after the stage unmixing (components - mean). Its outputs are `prefix` and an index."""
        names = tuple(f"{prefix}{index}" for index in range(len(unmixing)))
        sensor_mean = self.mean + self.mixing @ mean  # `mixing` is a right inverse of `unmixing`.
        return MixingModel(self.sensors, names, unmixing @ self.unmixing, self.mixing @ mixing, sensor_mean)
