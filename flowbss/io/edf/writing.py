"""Writing EDF+ and BDF+ (Kemp and Olivan, 2003), a few data records at a time.

No library is used, as edfio needs the entire recording in memory, and EDFlib limits annotations and lengths.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from itertools import batched

import numpy as np

from flowbss.io.base import OutputFile, Reader, format_list
from flowbss.io.edf.calibration import choose_calibrations, format_number, mask_status_flags, scale_to_digital
from flowbss.metadata import Annotation, Calibration
from flowbss.signals import Signal

PADDING_ANNOTATION = "BAD_padding"
"""Marks samples that only fill the last record. MNE excludes a segment whose annotation starts with BAD."""
MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
UNKNOWN_START = datetime(1985, 1, 1)
"""The standard's value for an unknown or anonymized date."""
MAX_RECORD_VALUES = 2**19
RECOMMENDED_RECORD_BYTES = 61440
"""The standard's limit. Current readers accept more, so an exact rate and length have priority."""
MAX_RECORDS = 10**8 - 1
DATE_PATTERN = r"(X|\d\d-[A-Z]{3}-\d{4})"


def check_signal(file: OutputFile, signal: Signal) -> None:
    file.require_real(signal)
    if not 1e-6 <= (rate := file.require_sample_rate(signal)) <= 1e9:
        raise file.build_error(f"this format can't store a rate of {rate:g} Hz. Use .npz or .sigmf.")
    if (signal.length or 0) > MAX_RECORDS * _compute_max_record_length(signal, rate):
        raise file.build_error(f"{signal.length:,} samples need more than {MAX_RECORDS:,} records. Use .npz.")


def _compute_max_record_length(signal: Signal, rate: float) -> int:
    return max(1, min(MAX_RECORD_VALUES // signal.channels, math.ceil(1000 * rate)))


def write_recording(file: OutputFile, recording: Reader) -> None:
    if not recording.length:
        raise file.build_error("there are no samples to write.")
    signal, sample_bytes = recording.signal, 3 if file.extension == "bdf" else 2
    rate, full_scale = file.require_sample_rate(signal), 2 ** (8 * sample_bytes - 1)
    recording = recording if file.extension == "bdf" else mask_status_flags(file, recording)
    calibrations, outliers = choose_calibrations(file, recording, full_scale)
    record_length, duration = _choose_record_length(file, recording, rate, sample_bytes)
    record_count = math.ceil(recording.length / record_length)
    start_time = signal.recording.start_time or UNKNOWN_START
    offset = Decimal(start_time.microsecond) / 10**6
    annotations = _encode_annotations(file, recording, outliers, -recording.length % record_length, offset)
    # An annotation may be in any record, so they are distributed evenly to keep the records small.
    groups = batched(annotations, math.ceil(len(annotations) / record_count) or 1, strict=False)
    texts = dict(enumerate(map(b"".join, groups)))
    timestamp_bytes = len(str(math.ceil(record_count * duration + 1))) + len("+.1234567\x14\x14\0")
    text_length = math.ceil((timestamp_bytes + max(map(len, texts.values()), default=0)) / sample_bytes)
    all_calibrations = [*calibrations, Calibration(-1, 1, -full_scale, full_scale - 1)]
    lengths, index = [record_length] * signal.channels + [text_length], 0
    with file.temporary_paths[0].open("wb") as stream:
        stream.write(_encode_header(file, signal, start_time, record_count, duration))
        stream.write(_encode_signal_headers(file, signal, all_calibrations, lengths))
        for block in recording.read_blocks(record_length * max(1, recording.block_length // record_length)):
            block = np.pad(block, ((0, -len(block) % record_length), (0, 0)), mode="edge")
            digital = (
                np.rint(scale_to_digital(block, calibrations)).clip(-full_scale, full_scale - 1).astype("<i4")
            )
            records = np.ascontiguousarray(digital.reshape(-1, record_length, signal.channels).mT)
            for record in records.view(np.uint8).reshape(len(records), -1, 4)[:, :, :sample_bytes]:
                text = f"{offset + index * duration:+f}\x14\x14\0".encode() + texts.get(index, b"")
                stream.write(record.tobytes() + text.ljust(text_length * sample_bytes, b"\0"))
                index += 1


def _choose_record_length(
    file: OutputFile, recording: Reader, rate: float, sample_bytes: int
) -> tuple[int, Decimal]:
    """A record's sample count, and its duration, which must fit 8 characters.

    The criteria, in order: an exact rate, the least padding, the recommended size, and a duration near 1 s.
    """
    max_length = _compute_max_record_length(recording.signal, rate)
    lengths = np.arange(min(max_length, math.ceil(recording.length / MAX_RECORDS)), max_length + 1)
    scales = 10.0 ** (6 - np.floor(np.log10(np.maximum(lengths / rate, 1))))
    durations = np.maximum(np.rint(lengths / rate * scales), 1) / scales
    errors = np.maximum(np.abs(durations * rate / lengths - 1), 1e-13)
    rates = lengths / durations  # As a reader computes it: 7 samples in 0.07 s give 99.99999999999999.
    is_oversized = lengths * recording.signal.channels * sample_bytes > RECOMMENDED_RECORD_BYTES - 2**10
    padding = -recording.length % lengths
    best = np.lexsort((np.abs(np.log(durations)), is_oversized, rates != rate, padding, errors))[0]
    if errors[best] > 1e-9:
        file.add_note(f"the format can't store {rate:.12g} Hz, so the file has {rates[best]:.12g} Hz.")
    return int(lengths[best]), Decimal(np.format_float_positional(durations[best], trim="-"))


def _encode_annotations(
    file: OutputFile, recording: Reader, outliers: Sequence[Annotation], padding: int, offset: Decimal
) -> list[bytes]:
    rate = file.require_sample_rate(recording.signal)
    annotations = [
        (*item[:2], item.text or "unlabelled") for item in [*recording.list_annotations(), *outliers]
    ]
    if padding:
        annotations.append((recording.length, padding, PADDING_ANNOTATION))
        file.add_note(
            f"{recording.length:,} samples at {rate:.9g} Hz don't fill an integer number of records, so the "
            f"last sample is repeated {padding} times, under the annotation {PADDING_ANNOTATION}."
        )
    encoded = []
    for start, length, text in annotations:
        onset = (offset + Decimal(f"{start / rate:.9f}")).normalize()
        duration = "" if length is None else f"\x15{Decimal(f'{length / rate:.9f}').normalize():f}"
        encoded.append(f"{onset:+f}{duration}\x14{re.sub('[\0\x14\x15]', ' ', text)}\x14\0".encode())
    return encoded


def _convert_to_ascii(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", text).replace("\u03bc", "u").replace("°", "deg")
    return re.sub(r"[^ -~]", "_", "".join(c for c in decomposed if not unicodedata.combining(c)))


def _encode_fields(*groups: tuple[int, Iterable[object]]) -> bytes:
    """Each group is a field size and the values of that size."""
    fields = (_convert_to_ascii(str(value))[:size].ljust(size) for size, values in groups for value in values)
    return "".join(fields).encode()


def _encode_header(file: OutputFile, signal: Signal, start: datetime, count: int, duration: Decimal) -> bytes:
    has_date = UNKNOWN_START.date() < start.date() and start.year < 2085
    date = f"{start.day:02}-{MONTHS[start.month - 1]}-{start.year}" if has_date else "X"
    patient, recording = signal.recording.identification
    # Plain EDF has free text here, which EDF+ allows only after its own subfields.
    if not re.match(rf"\S+ [FMX] {DATE_PATTERN} \S", patient):
        patient = f"X X X X {patient}"
    subfields = re.match(rf"Startdate {DATE_PATTERN} (\S+ \S+ \S.*)", recording)
    return (b"\xffBIOSEMI" if file.extension == "bdf" else b"0       ") + _encode_fields(
        (80, [patient, f"Startdate {date} {subfields[2] if subfields else f'X X X {recording}'}"]),
        (8, [f"{start if has_date else UNKNOWN_START:%d.%m.%y}", f"{start:%H.%M.%S}"]),
        (8, [256 * (signal.channels + 2)]),
        (44, [f"{file.extension.upper()}+C"]),
        (8, [count, f"{duration:f}"]),
        (4, [signal.channels + 1]),
    )


def _encode_signal_headers(
    file: OutputFile, signal: Signal, calibrations: Sequence[Calibration], record_lengths: Sequence[int]
) -> bytes:
    """Each field for all signals in turn. The last signal is the annotation channel."""
    reserved_label, units = f"{file.extension.upper()} Annotations", signal.units or ("",) * signal.channels
    labels = [name.replace(" ", "_") if name.startswith(reserved_label) else name for name in signal.labels]
    if changes := [
        f"'{text}' to '{stored}'"
        for size, texts in ((16, labels), (8, units))
        for text in dict.fromkeys(texts)
        if (stored := _convert_to_ascii(text)[:size]) != text
    ]:
        file.add_note(f"labels have 16 ASCII characters and units 8, changing {format_list(changes, 3)}.")
    minima, maxima, digital_minima, digital_maxima, transducers, prefilters = zip(*calibrations, strict=True)
    return _encode_fields(
        (16, [*labels, reserved_label]),
        (80, transducers),
        (8, [*units, "", *(format_number(value, ROUND_FLOOR) for value in minima)]),
        (8, [*(format_number(value, ROUND_CEILING) for value in maxima), *digital_minima, *digital_maxima]),
        (80, prefilters),
        (8, record_lengths),
        (32, [""] * len(calibrations)),
    )
