"""Parsing cells with Arrow, which is faster than NumPy for long numbers and tolerates invalid cells."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowbss.arrays import Array
from flowbss.io.csv import tokens

PLAIN_NUMBER = r"^[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$"


def split_lines(text: str) -> Any:
    """An Arrow array of the lines. `pyarrow.array` would import pandas."""
    data = text.encode()
    buffers = map(pa.py_buffer, (np.array([0, len(data)], np.int64), data))
    return pc.split_pattern(pa.LargeStringArray.from_buffers(1, *buffers), "\n").flatten()


def split_cells(text: str, delimiter: str, column_count: int) -> Any:
    """All cells as one array, or None if a row is irregular. `pyarrow.csv` is slow for wide tables."""
    quoted = "".join(text.split('"')[1::2])
    if delimiter in quoted or "\n" in quoted:
        return None
    texts = split_lines(text.removesuffix("\n"))
    if delimiter == " ":
        rows = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(texts))
    else:
        rows = pc.split_pattern(texts, delimiter)
    is_regular = (np.from_dlpack(pc.list_value_length(rows)) == column_count).all()
    return pc.ascii_trim(rows.flatten(), '" \t') if is_regular else None


def parse_cells(cells: Any, decimal: str, column_count: int, timestamp_columns: Sequence[int]) -> Array:
    """Arrow parses the plain real numbers, and `tokens` the other cells."""
    numbers = cells
    if decimal == "comma":  # A point is then a thousands separator, which Arrow must reject.
        numbers = pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")
    if not timestamp_columns:
        with suppress(ValueError):
            numbers[:column_count].cast(pa.float64())  # A column of text fails sooner here.
            return np.from_dlpack(numbers.cast(pa.float64()))
    is_plain = pc.match_substring_regex(numbers, PLAIN_NUMBER)
    mask = np.from_dlpack(is_plain.cast(pa.uint8())).view(bool)
    is_timestamp = np.isin(np.arange(len(cells)) % column_count, timestamp_columns)
    parse_number = cache(partial(tokens.parse_number, decimal=decimal))  # Labels and empty cells repeat.
    others = zip(cells.filter(pc.invert(is_plain)).to_pylist(), is_timestamp[~mask].tolist(), strict=True)
    parsed = [(tokens.parse_timestamp if is_time else parse_number)(c.strip()) for c, is_time in others]
    other_values = np.array([np.nan if value is None else value for value in parsed])
    values = np.empty(len(cells), other_values.dtype)
    values[mask] = np.from_dlpack(numbers.filter(is_plain).cast(pa.float64()))
    values[~mask] = other_values
    values[mask & is_timestamp] = np.nan
    return values
