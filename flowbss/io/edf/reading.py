"""Reading EDF and BDF. edfio parses one batch of data records at a time, so memory stays constant."""

import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import lru_cache
from operator import attrgetter
from typing import Any

import numpy as np

from flowbss.arrays import Array
from flowbss.io.base import InputFile, Reader, format_list
from flowbss.io.channel_types import TRIGGER_NAME
from flowbss.io.edf.records import RESERVED_FIELD, DataRecords
from flowbss.io.edf.writing import PADDING_ANNOTATION
from flowbss.metadata import Annotation, Calibration, RecordingMetadata
from flowbss.signals import Signal

CALIBRATION_FIELDS = attrgetter(*Calibration._fields[:4], "transducer_type", "prefiltering")
ANNOTATION_LIST = re.compile(rb"([-+]\d+(?:\.\d*)?)(?:\x15(\d+(?:\.\d*)?))?\x14([^\0]*)")
"""An onset, an optional duration, and texts. The first list of a record gives the record's time."""
LANCZOS_RADIUS = 16
"""In samples of the channel that is upsampled."""


def read_recording(file: InputFile) -> Reader:
    records = DataRecords(file)
    if not records.count or not (header := records.parse_records(0, 1)).signals:
        raise file.build_error(f"it contains {'only annotations, and ' if records.count else ''}no samples.")
    names = tuple(channel.label.strip() for channel in header.signals)
    indices = file.find_indices(file.options.channels, names)
    record_lengths = [header.signals[index].samples_per_data_record for index in indices]
    record_length = max(record_lengths)
    sample_rate = float(f"{record_length / header.data_record_duration:.15g}")
    _report_channels(file, [header.signals[index] for index in indices], sample_rate)
    annotations, start_offset = _read_annotations(file, records, header.data_record_duration, sample_rate)
    # A batch has a margin of records for upsampling, so that the result does not depend on the batches.
    margin = math.ceil(LANCZOS_RADIUS / min(record_lengths)) if min(record_lengths) < record_length else 0
    start_time = records.parse_start_time()
    length, batch_length = records.count * record_length, records.batch_size * record_length
    last = annotations[-1] if annotations else None
    if last and last.text == PADDING_ANNOTATION and 0 < length - last.start < record_length:
        length = round(annotations.pop().start)
    metadata = RecordingMetadata(
        tuple(annotations),
        start_time and start_time + timedelta(seconds=start_offset),
        (header.local_patient_identification, header.local_recording_identification),
        {channel.label.strip(): Calibration(*CALIBRATION_FIELDS(channel)) for channel in header.signals},
    )

    @lru_cache(maxsize=2)
    def read_batch(batch_index: int) -> Array:
        start = batch_index * records.batch_size
        first = max(0, start - margin)
        channels = records.parse_records(first, start - first + records.batch_size + margin).signals
        with warnings.catch_warnings(action="ignore"):  # An empty range has been reported in a note.
            columns = [_upsample_channel(channels[index], record_length) for index in indices]
        return np.array(columns).T[(start - first) * record_length :]

    def read_rows(start: int, count: int) -> Array:
        rows = np.empty((count, len(indices)))
        for offset in range(start - start % batch_length, start + count, batch_length):
            low, high = max(offset, start), min(offset + batch_length, start + count)
            batch = read_batch(offset // batch_length)
            rows[low - start : high - start] = batch[low - offset : high - offset]
        return rows

    units = tuple(header.signals[index].physical_dimension.strip() for index in indices)
    signal = Signal(len(names), sample_rate=sample_rate, length=length, names=names, recording=metadata)
    return Reader(replace(signal.select_channels(indices), units=units if any(units) else None), read_rows)


def _report_channels(file: InputFile, channels: Sequence[Any], sample_rate: float) -> None:
    slower = [c for c in channels if not math.isclose(c.sampling_frequency, sample_rate)]
    if slower:
        rates = format_list([f"'{c.label.strip()}' ({c.sampling_frequency:g} Hz)" for c in slower])
        file.add_note(f"slower channels were upsampled to {sample_rate:g} Hz: {rates}.")
    for channel in channels:
        if channel.physical_min == channel.physical_max or channel.digital_min == channel.digital_max:
            file.add_note(f"'{channel.label.strip()}' has an empty range, so its values are not calibrated.")


def _upsample_channel(channel: Any, record_length: int) -> Array:
    """Lanczos interpolation, which keeps the stored samples and a constant. A trigger is held instead."""
    values: Array = channel.data
    if (stored_length := channel.samples_per_data_record) == record_length:
        return values
    preceding, remainders = np.divmod(np.arange(record_length) * stored_length, record_length)
    indices = np.arange(0, len(values), stored_length)[:, None] + preceding
    if TRIGGER_NAME.search(channel.label):
        return np.asarray(values[indices].ravel())
    lags = np.arange(1 - LANCZOS_RADIUS, LANCZOS_RADIUS + 1)
    distances = lags[:, None] - remainders / record_length
    taps = np.sinc(distances) * np.sinc(distances / LANCZOS_RADIUS)
    upsampled = np.zeros(indices.shape)
    for lag, weights in zip(lags, taps / taps.sum(axis=0), strict=True):
        upsampled += weights * values.take(indices + lag, mode="clip")
    return upsampled.ravel()


def _read_annotations(
    file: InputFile, records: DataRecords, record_duration: float, rate: float
) -> tuple[list[Annotation], float]:
    """All annotations, sorted, and the time of the first record. The same pass reports the first gap."""
    annotations, start_offset, gap = [], 0.0, 0.0
    is_discontinuous, has_gap = records.header[RESERVED_FIELD][3:5] == b"+D", False
    for index, content in enumerate(records.iterate_annotation_bytes()):
        for position, (onset, duration, texts) in enumerate(ANNOTATION_LIST.findall(content)):
            is_timestamp = not position and texts[:1] in b"\x14"
            if is_timestamp and not index:
                start_offset = float(onset)
            elif is_timestamp and is_discontinuous:
                gap = round(float(onset) - start_offset - index * record_duration, 9)
                if not has_gap and (has_gap := abs(gap) > 0.5 / rate):
                    file.report_gap(f"{gap:.6g} s are missing after {index * record_duration:.9g} s")
            start = round(float(onset) - start_offset - gap, 12) * rate
            length = float(duration) * rate if duration else None
            for text in filter(None, texts.split(b"\x14")):
                annotations.append(Annotation(start, length, text.decode(file.options.encoding, "replace")))
    if any("\ufffd" in annotation.text for annotation in annotations):
        message = "its annotations are in another encoding, so some characters are lost."
        file.add_note(message, encoding=("latin-1", "read Western European text"))
    return sorted(annotations, key=lambda item: (item.text == PADDING_ANNOTATION, item.start)), start_offset
