"""Distinguishing a time or index column from a sensor."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from flowbss.arrays import Array
from flowbss.io import time_axis
from flowbss.io.base import InputFile, Reader, Remedy

WINDOW_ROWS = 2000
MIN_ROWS = 8
"""In fewer rows than this, a sensor may increase uniformly by chance."""
SECONDS_PER_UNIT = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millis", "millisecond", "milliseconds"], 1e-3),
    **dict.fromkeys(["us", "µs", "μs", "usec", "micros", "microseconds"], 1e-6),
    **dict.fromkeys(["ns", "nsec", "nanoseconds"], 1e-9),
    **dict.fromkeys(["min", "minutes"], 60.0),
    **dict.fromkeys(["h", "hours"], 3600.0),
}
TIME_WORDS = {"time", "times", "timestamp", "timestamps", "datetime", "elapsed", "zeit", "tiempo"}
INDEX_WORDS = {
    "index",
    "idx",
    "sample",
    "samples",
    "frame",
    "row",
    "counter",
    "n",
    "unnamed",
    "seq",
    "sequence",
    "packet",
}
OTHER_WORDS = {"t", "in", "stamp", "date", "unix", "utc", "number", "no", "nr", "num"}
AMBIGUOUS_NAME = re.compile(
    r"(?i)time|zeit|temp[so]|tijd|czas|sekund|se[cg][ou]nd|врем|[时時][间間刻]|clock|tick|step|epoch|count|"
    r"^(#|i|id|k|x|x_value|ts|tid)$"
)
"""Names that suggest a time or an index, though a sensor may have them too."""


class Column(NamedTuple):
    position: int
    name: str
    """Empty if it has none, or only digits."""
    unit: str
    head: Array
    """Its first finite values."""
    has_timestamps: bool
    """Whether its cells are text such as 12:00:01."""

    def __str__(self) -> str:
        return f"column '{self.name}'" if self.name else f"column {self.position}"

    @property
    def seconds_per_unit(self) -> float | None:
        words = sorted(_split_words(f"{self.name} {self.unit}") & SECONDS_PER_UNIT.keys())
        if self.has_timestamps:
            return 1.0
        return SECONDS_PER_UNIT[words[0]] if words else time_axis.find_unix_time_unit(self.head)

    @property
    def sensor_remedy(self) -> dict[str, Remedy]:
        return {} if self.has_timestamps else {"time_column": ("false", "read it as a sensor")}

    @property
    def is_index(self) -> bool:
        words = _split_words(self.name)
        return bool(words & INDEX_WORDS) and not words & TIME_WORDS and not self.seconds_per_unit


def _split_words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def is_time_name(name: str) -> bool:
    """Whether the entire name denotes a time or an index, as "Time (ms)" does and "T7" does not."""
    words, known_words = _split_words(name), {*TIME_WORDS, *INDEX_WORDS, *OTHER_WORDS, *SECONDS_PER_UNIT}
    return bool(words) and words <= known_words and ("unnamed" in words or not re.search(r"\d", name))


def find_time_columns(file: InputFile, table: Reader, timestamped: Collection[int] = ()) -> list[Column]:
    """The time and index columns, detected from their names and their first rows."""
    head, labels = table.read(0, min(table.length, WINDOW_ROWS)).real, table.signal.labels
    units = table.signal.units or [""] * len(labels)
    columns = [
        Column(i, "" if name.isdecimal() else name, unit, values[np.isfinite(values)], i in timestamped)
        for i, (name, unit, values) in enumerate(zip(labels, units, head.T, strict=True))
    ]
    key = file.options.time_column
    if key is False or key == "none":
        return [column for column in columns if column.has_timestamps]
    detected = {
        column.position
        for column in columns
        if column.has_timestamps or _is_row_index(column, labels) or _is_logger_column(column, columns)
    }
    if key is not None:
        detected.update(file.find_indices([0 if key is True else key], labels, "column"))
        detected.update(c.position for c in columns if c.is_index and time_axis.is_counter(c.head))
    else:
        detected.update(
            c.position for c in columns if c.position not in detected and _is_named_time_column(file, c)
        )
        has_time = any(not (columns[i].is_index or time_axis.is_counter(columns[i].head)) for i in detected)
        if len(head) >= MIN_ROWS and not has_time:
            others = [column for column in columns if column.position not in detected]
            detected.update(column.position for column in _find_unnamed_time_columns(file, others))
    return [columns[position] for position in sorted(detected)]


def _is_row_index(column: Column, labels: Sequence[str]) -> bool:
    """pandas and R leave the first name empty. pandas reads that as "Unnamed: 0", and may write it again."""
    label = labels[column.position]
    is_blank = not (column.position or label) and len(labels) > 1 and all(labels[1:])
    return is_blank or bool(re.fullmatch(r"Unnamed: 0(\.\d+)*|level_0", label))


def _is_logger_column(column: Column, columns: Sequence[Column]) -> bool:
    """A counter or a Unix time under any name, unless it is named like another column, as ch1 is like ch2."""
    values = column.head
    if len(values) < 2 * MIN_ROWS or len(columns) < 2 or column.unit:
        return False
    is_counter = 1 in np.diff(values[:4]) and not (values % 1).any() and time_axis.is_counter(values)
    if not is_counter and not (values[0] > 1e9 and time_axis.find_unix_time_unit(values)):
        return False
    stems = [re.sub(r"\d+", "", other.name) for other in columns]
    return not column.name or stems.count(stems[column.position]) == 1


def _is_named_time_column(file: InputFile, column: Column) -> bool:
    """A column named "time" must increase. One named "t" or "sample" is a sensor unless it is regular."""
    values, has_time_name = column.head, is_time_name(column.name)
    if has_time_name and _split_words(column.name) & TIME_WORDS:
        if len(values) > 1 and np.mean(np.diff(values) >= 0) < 0.7:
            raise file.build_error(
                f"{column} is named as a time, but does not increase.", **column.sensor_remedy
            )
        return True
    has_hint = AMBIGUOUS_NAME.search(column.name) or column.unit.lower() in SECONDS_PER_UNIT
    is_candidate = has_time_name or (has_hint and len(values) >= MIN_ROWS)
    if not is_candidate or (column.unit and not column.seconds_per_unit):
        return False
    if time_axis.is_uniform(values) or (column.is_index and time_axis.is_counter(values)):
        return True
    is_temperature = column.name == "T" and not column.seconds_per_unit
    is_arrival_time = (
        has_time_name
        and len(values) >= MIN_ROWS
        and bool(column.seconds_per_unit)
        and bool(np.all(np.diff(values) >= 0))
    )
    return (is_arrival_time and np.ptp(values) > 0) or (
        not is_temperature and time_axis.is_approximately_uniform(values)
    )


def _find_unnamed_time_columns(file: InputFile, columns: list[Column]) -> list[Column]:
    """The first or last columns that increase uniformly to the last digit, as no measurement does."""
    is_uniform = [time_axis.is_uniform(column.head) for column in columns]
    if all(is_uniform):
        return []
    leading = [column for column in columns[: is_uniform.index(False)] if not column.name]
    if unnamed := leading or [column for column in columns[-1:] if is_uniform[-1] and not column.name]:
        return unnamed
    first, stems = columns[0], [re.sub(r"\d+", "", column.name) for column in columns]
    is_increasing = is_uniform[0] or time_axis.is_approximately_uniform(first.head)
    resembles_sensor = first.name and (not is_uniform[0] or first.unit or stems[0] in stems[1:])
    if is_increasing and columns[1:] and not resembles_sensor:
        message = f"{first} increases steadily, so it may be a time or a sensor."
        raise file.build_error(message, time_column=(first.position, "read it as the time (false: sensor)"))
    for column, is_ramp in zip(columns, [is_increasing, *is_uniform[1:]], strict=True):
        if is_ramp:
            message = f"{column} increases steadily, and was read as a sensor."
            file.add_note(message, time_column=(column.position, "read it as the time"))
    return []
