"""Users' text and nodes' results as short labels."""

import math
from typing import Any

import numpy as np

from flowbss.errors import escape_control_characters
from flowbss.node import Results

MAX_VALUES = 8
MAX_MATRIX_SIZE = 6


def truncate_label(text: str, max_length: int) -> str:
    line = escape_control_characters(text).replace("\n", " ")
    return line if len(line) <= max_length else line[: max_length - 1] + "…"


def format_results(results: Results) -> list[tuple[str, str]]:
    return [(key, format_value(value)) for key, value in results.items() if key not in ("note", "warning")]


def format_value(value: Any) -> str:
    """A small matrix has a line for each row. A larger one shows its shape, and a vector its start."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "no value"
    if (
        isinstance(value, np.ndarray)
        and value.ndim == 2
        and value.size
        and max(value.shape) <= MAX_MATRIX_SIZE
    ):
        rows = [list(map(format_value, row)) for row in value]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(f"[{'  '.join(map(str.rjust, row, widths, strict=True))}]" for row in rows)
    if isinstance(value, np.ndarray) and value.ndim != 1:
        return f"[{' x '.join(map(str, value.shape))}]" if value.ndim else format_value(value.item())
    if isinstance(value, np.ndarray | list | tuple):
        suffix = f", ... ({len(value)} in all)" if len(value) > MAX_VALUES else ""
        return ", ".join(map(format_value, value[:MAX_VALUES])) + suffix
    is_inexact = isinstance(value, float | complex | np.inexact)
    return f"{value:.4g}" if is_inexact else escape_control_characters(str(value))
