"""The stored record of one run, as JSON data."""

import base64
import json
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np

from flowbss.arrays import Array
from flowbss.node import Results
from flowbss.plots import Curves, Plot

MAX_LIST_COLUMNS = 8
MAX_CURVE_POINTS = 512
MESSAGE_KEYS = ("note", "warning")
STATUSES = ("ok", "diverged", "failed")

type Cell = float | int | str | None


class Curve(TypedDict):
    title: str
    x_label: str
    y_label: str
    points: str
    """x, then y, as little-endian float32 in base64."""


class Record(TypedDict):
    variant: list[str]
    seed: int
    status: Literal["ok", "diverged", "failed"]
    seconds: float | None
    message: str
    results: dict[str, Cell]
    curves: list[Curve]
    files: NotRequired[list[str]]
    """The names of the files that the run wrote. Format 1 lacks them."""


def create_failed_record(labels: tuple[str, ...], seed: int, message: str) -> Record:
    return Record(
        variant=list(labels), seed=seed, status="failed", seconds=None, message=message, results={}, curves=[]
    )


def parse_record(line: bytes) -> Record | None:
    """None for a damaged line, whose run is then repeated."""
    with suppress(ValueError, AttributeError):
        record: Record = json.loads(line)
        if record.keys() >= Record.__required_keys__ and record["status"] in STATUSES:
            return record
    return None


def flatten_results(nodes: Mapping[str, Results]) -> Iterator[tuple[str, Cell]]:
    """A column for each number or string. A list gives its mean and, if it is short, its elements."""
    for name, results in nodes.items():
        for key in (key for key in results if key not in MESSAGE_KEYS):
            column, value = f"{name}.{key}", results[key]
            if isinstance(value, str | None):
                yield column, value
                continue
            try:
                values = np.asarray(value)
            except ValueError:  # Rows of different lengths.
                continue
            if values.dtype.kind in "biuf" and values.ndim == 0:
                yield column, _encode_number(values.item())
            elif values.dtype.kind in "biuf" and values.ndim == 1:
                yield column, _encode_number(values.mean(dtype=float)) if values.size else None
                for index, item in enumerate(values.tolist() if 1 < values.size <= MAX_LIST_COLUMNS else ()):
                    yield f"{column}[{index}]", _encode_number(item)


def join_messages(nodes: Mapping[str, Results]) -> str:
    return " ".join(
        f"{name}: {text}" for name in nodes for text in map(nodes[name].get, MESSAGE_KEYS) if text
    )


def encode_curves(plots: Mapping[str, list[Plot]]) -> Iterator[Curve]:
    """Each plot of curves, as the mean of its lines."""
    for name, plot in ((node, plot) for node in plots for plot in plots[node]):
        if isinstance(plot, Curves) and len(plot.x):
            points = np.stack([plot.x, np.reshape(plot.y, (len(plot.x), -1)).real.mean(1)])
            decimated = points[:, :: math.ceil(len(plot.x) / MAX_CURVE_POINTS)]
            text = base64.b64encode(decimated.astype("<f4").tobytes()).decode()
            yield Curve(
                title=f"{name}: {plot.title}", x_label=plot.x_label, y_label=plot.y_label, points=text
            )


def decode_points(curve: Curve) -> Array:
    return np.frombuffer(base64.b64decode(curve["points"]), "<f4").reshape(2, -1)


def _encode_number(value: Any) -> Cell:
    if isinstance(value, int):
        return int(value)  # True counts as 1, so that its mean is a fraction.
    return float(value) if math.isfinite(value) else None
