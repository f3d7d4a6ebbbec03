"""The header and the data records of an EDF or BDF file, with the deviations that recorders write."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

import edfio
import numpy as np

from flowbss.io.base import InputFile
from flowbss.io.edf.writing import UNKNOWN_START

BATCH_BYTES = 2**20
HEADER_BYTES = 256
"""The size of the fixed header, and of each signal's header."""
START_FIELDS, RESERVED_FIELD, RECORD_COUNT_FIELD = slice(168, 184), slice(192, 236), slice(236, 244)
DURATION_FIELD, SIGNAL_COUNT_FIELD = slice(244, 252), slice(252, 256)
PHYSICAL_RANGE_OFFSET, DIGITAL_RANGE_OFFSET, SAMPLE_COUNT_OFFSET = 104, 120, 216
"""Of a field within the signal headers, per signal."""
ANNOTATION_LABELS = (b"EDF Annotations", b"BDF Annotations")


class DataRecords:
    """The header and any range of records form a small file that edfio can parse."""

    def __init__(self, file: InputFile) -> None:
        self.stream = file.resources.enter_context(file.path.open("rb"))
        self.header = bytearray(self.stream.read(HEADER_BYTES))
        self.is_bdf = self.header[0] == 255 or self.header[1:8] == b"BIOSEMI"
        if not (count_field := re.match(rb" *\+?(\d+)[ \0]", self.header[SIGNAL_COUNT_FIELD] + b" ")):
            raise ValueError("its header has no signal count")
        self.signal_count = int(count_field[1])
        self.header += self.stream.read(HEADER_BYTES * self.signal_count)
        if len(self.header) < HEADER_BYTES * (self.signal_count + 1):
            raise EOFError("it ends within its header")
        self._normalize_header(file)
        sample_counts = [int(self.header[field]) for field in self._locate_fields(SAMPLE_COUNT_OFFSET)]
        offsets = np.cumsum([0, *sample_counts]) * (3 if self.is_bdf else 2)
        labels = [self.header[field].strip() for field in self._locate_fields(0, size=16)]
        self.annotation_fields = [
            slice(*offsets[i : i + 2].tolist())
            for i, label in enumerate(labels)
            if label in ANNOTATION_LABELS
        ]
        self.record_bytes = int(offsets[-1])
        self.batch_size = max(1, BATCH_BYTES // self.record_bytes)
        self.count, remainder = divmod(file.path.stat().st_size - len(self.header), self.record_bytes)
        declared = int(self.header[RECORD_COUNT_FIELD])  # It is -1 or stale until the recorder stops.
        if self.count < declared:
            file.report_truncation(f"it has {self.count:,} complete records of {declared:,}")
        elif self.count > declared > 0:
            file.add_note(f"it declares {declared:,} records, and all {self.count:,} that it has were read.")
        elif remainder and declared <= 0:
            file.add_note("its recording was not stopped, and its incomplete last record was ignored.")

    def _locate_fields(self, offset: int, field_count: int = 1, size: int = 8) -> list[slice]:
        start = HEADER_BYTES + offset * self.signal_count
        return [
            slice(start + i * size, start + (i + 1) * size) for i in range(field_count * self.signal_count)
        ]

    def _normalize_header(self, file: InputFile) -> None:
        """Correct null padding, decimal commas, integers with decimals, and the other format's label."""
        header = self.header
        physical_fields = self._locate_fields(PHYSICAL_RANGE_OFFSET, 2)
        integer_fields = [RECORD_COUNT_FIELD, *self._locate_fields(DIGITAL_RANGE_OFFSET, 2)]
        integer_fields += self._locate_fields(SAMPLE_COUNT_OFFSET)
        for field in [DURATION_FIELD, *physical_fields, *integer_fields]:
            header[field] = header[field].partition(b"\0")[0].replace(b",", b".").ljust(8)
        for field in integer_fields:
            header[field] = b"%-8d" % round(float(header[field]))
        header[:] = header.replace(b"\0", b" ")
        header[SIGNAL_COUNT_FIELD] = b"%-4d" % self.signal_count
        for field in self._locate_fields(0, size=16):
            if header[field].strip() in ANNOTATION_LABELS:
                header[field] = ANNOTATION_LABELS[self.is_bdf].ljust(16)
        header[:8] = b"\xffBIOSEMI" if self.is_bdf else b"0       "
        if not float(header[DURATION_FIELD]):
            header[DURATION_FIELD] = b"1       "
            file.add_note("its record duration is 0, and 1 s was assumed (--sample-rate overrides the rate).")

    def _read_records(self, start: int, count: int) -> bytes:
        self.stream.seek(len(self.header) + start * self.record_bytes)
        return self.stream.read(min(count, self.count - start) * self.record_bytes)

    def parse_records(self, start: int, count: int) -> Any:
        content, header = self._read_records(start, count), self.header.copy()
        header[RECORD_COUNT_FIELD] = b"%-8d" % (len(content) // self.record_bytes)
        read = edfio.read_bdf if self.is_bdf else edfio.read_edf
        return read(bytes(header) + content, header_encoding="latin-1")

    def iterate_annotation_bytes(self) -> Iterator[bytes]:
        """For each record, the content of its annotation signals."""
        for start in range(0, self.count if self.annotation_fields else 0, self.batch_size):
            batch = memoryview(self._read_records(start, self.batch_size))
            for offset in range(0, len(batch), self.record_bytes):
                yield b"\0".join([batch[offset:][field] for field in self.annotation_fields])

    def parse_start_time(self) -> datetime | None:
        """To the second. An invalid date becomes the standard's unknown date."""
        fields = self.header[START_FIELDS]
        date, time = (
            [int(digits) for digits in re.findall(rb"\d+", part)] for part in (fields[:8], fields[8:])
        )
        start = UNKNOWN_START
        with suppress(ValueError):
            day, month, year = date
            full_year = re.match(rb"Startdate \d\d-\w{3}-(\d{4})", self.header[88:168])
            start = datetime(int(full_year[1]) if full_year else 1985 + (year - 85) % 100, month, day)
        with suppress(ValueError):
            hour, minute, second = time
            return start.replace(hour=hour, minute=minute, second=second)
        return None if start == UNKNOWN_START else start
