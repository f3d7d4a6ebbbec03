"""SigMF recordings: a pair of files, or an archive of them.

The library handles the metadata. The samples are read as raw IQ, since it would round them to float32.
"""

import re
import tarfile
import tempfile
import warnings
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import sigmf
from sigmf.hashing import calculate_sha512

from flowbss.io.base import Format, InputFile, OutputFile, Reader
from flowbss.io.formats import SIGMF_PAIR, find_sigmf_dataset, list_recording_files
from flowbss.io.options import DATATYPE_PATTERN
from flowbss.io.raw import read_samples, write_samples
from flowbss.io.signatures import suggest_datatype
from flowbss.metadata import Annotation, RecordingMetadata

START, COUNT = "core:sample_start", "core:sample_count"
LAYOUT_FIELD = re.compile(
    r"core:(datatype|num_channels|sample_rate|sha512|offset|dataset|metadata_only|(header|trailing)_bytes|"
    r"version)|flowbss:.*"
)
"""The fields that describe the stored bytes, and so are regenerated. All others are preserved."""
UNKNOWN_DATE = date(1985, 1, 1)
"""EDF's placeholder."""
CLOCK_TOLERANCE = 1e-4
"""The relative drift between a receiver's sample clock and its timestamps."""
EXTENSION = {"name": "flowbss", "version": "1.0.0", "optional": True}
"""Declares flowbss:names and flowbss:units, as the core namespace has no such fields."""


def read_recording(file: InputFile) -> Reader:
    with warnings.catch_warnings(action="ignore"):  # The conditions that it warns of are checked below.
        metadata, path, byte_range = _open_archive(file) if file.extension == "sigmf" else _open_pair(file)
    fields, captures = metadata.get_global_info(), metadata.get_captures()
    datatype, offset = str(fields.get("core:datatype")), fields.get("core:offset", 0)
    if not re.match(DATATYPE_PATTERN, datatype):
        raise file.build_error(f"core:datatype is '{datatype}', which is not a SigMF type such as cf32_le.")
    channel_count, rate = fields.get("core:num_channels", 1), fields.get("core:sample_rate") or None
    if not isinstance(channel_count, int | float) or channel_count < 1 or channel_count % 1:
        raise file.build_error(f"core:num_channels is {channel_count!r}, which is not a positive integer.")
    if not isinstance(rate, int | float | None):
        raise file.build_error(f"core:sample_rate is {rate!r}, which is not a number.")
    reader = read_samples(file, path, datatype, int(channel_count), byte_range)
    annotations = tuple(_parse_annotation(entry, offset) for entry in metadata.get_annotations())
    if (end := max((start + (length or 0) for start, length, *_ in annotations), default=0)) > reader.length:
        file.report_truncation(f"it has {reader.length:,} samples, and its annotations end at {end:,}")
    _check_captures(file, captures, rate)
    recording = RecordingMetadata(
        annotations,
        _parse_capture_time(captures[0]) if captures else None,
        sigmf_fields=_remove_layout_fields(fields),
        sigmf_captures=tuple(entry | {START: max(0, entry.get(START, 0) - offset)} for entry in captures),
    )
    labels = {key: tuple(map(str, fields.get(f"flowbss:{key}", ()))) for key in ("names", "units")}
    labels = {key: strings for key, strings in labels.items() if len(strings) == channel_count}
    return reader.replace_signal(sample_rate=rate and float(rate), recording=recording, **labels)


def _remove_layout_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if not LAYOUT_FIELD.fullmatch(key)}


def _parse_capture_time(capture: Mapping[str, Any]) -> datetime | None:
    with suppress(KeyError, TypeError, ValueError):
        time = datetime.fromisoformat(capture["core:datetime"])
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    return None


def _open_archive(file: InputFile) -> tuple[Any, Path, range]:
    with tarfile.open(file.path, "r:") as archive:
        datasets = [member for member in archive if member.name.endswith(".sigmf-data")]
    if len(datasets) > 1:
        raise file.build_error(f"it has {len(datasets)} recordings. Extract it with tar, and give one.")
    metadata = sigmf.fromarchive(file.path, skip_checksum=True)
    for member in datasets:
        _verify_checksum(file, metadata, filename=file.path, offset=member.offset_data, size=member.size)
    return metadata, file.path, range(metadata.data_offset, metadata.data_offset + metadata.data_size_bytes)


def _open_pair(file: InputFile) -> tuple[Any, Path, range]:
    data_path, metadata_path = list_recording_files(file.path)
    if not metadata_path.exists():
        message = f"its metadata file, {metadata_path.name}, is missing."
        raise file.build_error(message, **suggest_datatype(file))
    metadata = sigmf.SigMFFile(metadata=metadata_path.read_text(encoding="utf-8-sig"))
    data_path = find_sigmf_dataset(metadata_path) or data_path
    if not data_path.is_file():
        raise file.build_error(f"its data file, {data_path.name}, is missing.")
    _verify_checksum(file, metadata, filename=data_path)
    header_bytes = sum(capture.get("core:header_bytes", 0) for capture in metadata.get_captures())
    trailing_bytes = metadata.get_global_field("core:trailing_bytes", 0)
    return metadata, data_path, range(header_bytes, data_path.stat().st_size - trailing_bytes)


def _verify_checksum(file: InputFile, metadata: Any, **location: Any) -> None:
    expected = metadata.get_global_field("core:sha512")
    if expected and expected.lower() != calculate_sha512(**location):
        file.report_truncation("or it was modified, since its checksum differs from core:sha512")


def _describe_gap(previous: dict[str, Any], capture: dict[str, Any], rate: float | None) -> str | None:
    """By the receiver's sample index or, without one, by the timestamps, to their last digit."""
    pair = previous, capture
    if "core:global_index" in capture:
        before, after = (entry.get("core:global_index", entry[START]) - entry[START] for entry in pair)
        return f"{after - before:,} samples were lost" if before != after else None
    first, second = map(_parse_capture_time, pair)
    if not (rate and first and second):
        return None
    duration = (capture[START] - previous[START]) / rate
    decimals = max(len("".join(re.findall(r"\.(\d+)", entry["core:datetime"]))) for entry in pair)
    gap = (second - first).total_seconds() - duration
    tolerance = max(10.0 ** -min(decimals, 6), 0.5 / rate) + CLOCK_TOLERANCE * duration
    return f"{gap:.6g} s are missing" if abs(gap) > tolerance else None


def _check_captures(file: InputFile, captures: list[dict[str, Any]], rate: float | None) -> None:
    if any(capture.get("core:header_bytes") for capture in captures[1:]):
        raise file.build_error("headers between samples (core:header_bytes) are not supported.")
    # A capture that only retunes may have neither index nor time.
    timed = [*captures[:1], *(c for c in captures[1:] if c.keys() & {"core:global_index", "core:datetime"})]
    for previous, capture in pairwise(timed):
        if gap := _describe_gap(previous, capture, rate):
            file.report_gap(f"{gap} before sample {capture[START]:,}")
            return
    if len({capture.get("core:frequency") for capture in captures} - {None}) > 1:
        file.add_note("the receiver was retuned during the recording, and its captures were concatenated.")


def _parse_annotation(entry: dict[str, Any], offset: int) -> Annotation:
    text = entry.get("core:label") or entry.get("core:comment") or ""
    extra = {key: entry[key] for key in entry if key not in (START, COUNT)}
    return Annotation(entry[START] - offset, entry.get(COUNT), str(text), extra)


def write_recording(file: OutputFile, recording: Reader) -> None:
    if file.extension != "sigmf":
        _write_pair(file, recording, *file.temporary_paths)
        return
    with tempfile.TemporaryDirectory(dir=file.temporary_paths[0].parent, prefix=".") as directory:
        paths = [Path(directory, f"{file.path.stem}.{extension}") for extension in SIGMF_PAIR]
        _write_pair(file, recording, *paths)
        with tarfile.open(file.temporary_paths[0], "w", format=tarfile.PAX_FORMAT) as archive:
            for path in paths:
                archive.add(path, f"{file.path.stem}/{path.name}", filter=_clear_owner)


def _clear_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def _write_pair(file: OutputFile, recording: Reader, data_path: Path, metadata_path: Path) -> None:
    signal = recording.signal
    datatype = f"{'c' if signal.is_complex else 'r'}f{np.finfo(signal.dtype).bits}_le"
    write_samples(file, recording, datatype, data_path)
    preserved: dict[str, Any] = {"core:recorder": "flowbss", **signal.recording.sigmf_fields}
    extensions = [entry for entry in preserved.pop("core:extensions", ()) if entry != EXTENSION]
    fields = {
        "core:datatype": datatype,
        "core:num_channels": signal.channels,
        "core:sha512": calculate_sha512(filename=data_path),
        "core:sample_rate": signal.sample_rate,
        "core:extensions": [*extensions, EXTENSION] if signal.names or signal.units else extensions,
        "flowbss:names": signal.names,
        "flowbss:units": signal.units,
    }
    fields = {key: value for key, value in fields.items() if value}
    metadata = sigmf.SigMFFile(global_info=preserved | fields)
    for index, capture in enumerate(signal.recording.sigmf_captures or [{START: 0}]):
        if (start := round(capture[START] * signal.relative_rate)) < max(1, recording.length):
            entry = _remove_layout_fields(capture)
            if "core:global_index" in entry:
                entry["core:global_index"] = round(entry["core:global_index"] * signal.relative_rate)
            if not index and (time := signal.recording.start_time) and time.date() != UNKNOWN_DATE:
                entry.setdefault("core:datetime", f"{time:%Y-%m-%dT%H:%M:%S.%f}Z")
            metadata.add_capture(start, entry | {START: start})
    for annotation in recording.list_annotations():
        start = min(max(0, round(annotation.start)), recording.length)
        count = min(round(annotation.length or 0), recording.length - start)
        extra = {"core:label": annotation.text} if annotation.extra is None else dict(annotation.extra)
        metadata.add_annotation(start, count or None, extra)
    metadata_path.write_text(metadata.dumps() + "\n", encoding="utf-8")


FORMAT = Format(read_recording, write_recording, stores_annotations=True)
