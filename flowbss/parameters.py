"""Types for parameters that several nodes share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StrictInt,
    TypeAdapter,
    WithJsonSchema,
)

from flowbss.arrays import MAX_ARRAY_BYTES, MAX_CHANNELS, Array
from flowbss.errors import LocatedString
from flowbss.filesystem import check_path

MAX_LAG = 2**20
StepSize = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Schedule(BaseModel):
    """A step size of final + (initial - final) d(k / time_constant) at update k, counted from 0."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    schedule: Literal["inverse_time", "exponential"] = Field(description="d(t) is 1 / (1 + t), or exp(-t).")
    initial: StepSize = Field(description="The step size of the first update.")
    final: StepSize = Field(0.0, description="The step size that it approaches.")
    time_constant: float = Field(gt=0, description="In updates: one for each output sample.")


def resolve_path(value: Any) -> Path:
    """A path as written: relative to the graph file that holds it, or else to the current directory."""
    if not isinstance(value, str | Path) or not str(value):
        raise ValueError("it should be the path of a file")
    directory = value.location.directory if isinstance(value, LocatedString) else Path()
    return check_path(directory / Path(value).expanduser())


def parse_array(value: Any) -> Array:
    """Numbers in double precision, from nested lists (with text such as `1+2j`) or from a file."""
    if isinstance(value, str | Path) and not _is_number(value):
        from flowbss.io import read_array

        value = read_array(resolve_path(value))
    try:
        array = np.asarray(value)
        if array.dtype.kind == "U":
            array = np.vectorize(_parse_number, otypes=[complex])(array)
            array = array if array.imag.any() else array.real
    except ValueError:
        raise ValueError("it should hold only numbers, in rows of one length") from None
    if array.dtype.kind not in "iufc" or array.size == 0 or not np.isfinite(array).all():
        raise ValueError("it should hold finite numbers, such as [[1, 0.5], [0, 1]]")
    return np.array(array, np.result_type(array.dtype, np.float64), order="C")


def parse_matrix(value: Any) -> Array:
    matrix = np.atleast_2d(parse_array(value))
    if matrix.ndim != 2:
        raise ValueError(f"it should be a matrix, but has {matrix.ndim} dimensions")
    return matrix


def parse_taps(value: Any) -> Array:
    """Lags x rows x columns, from `{lag: matrix}`, a list of matrices, or one channel's list of numbers."""
    if not isinstance(value, dict):
        taps = parse_array(value)
        if taps.ndim > 3:
            raise ValueError(f"it should be lags x rows x columns, but has {taps.ndim} dimensions")
        return taps[None] if taps.ndim == 2 else taps if taps.ndim == 3 else taps.reshape(-1, 1, 1)
    if not value or not all(str(lag).isdecimal() and int(lag) <= MAX_LAG for lag in value):
        raise ValueError(f"its keys should be lags: integers from 0 to {MAX_LAG:,}")
    matrices = {int(lag): parse_matrix(matrix) for lag, matrix in value.items()}
    first = next(iter(matrices.values()))
    if (max(matrices) + 1) * first.nbytes > MAX_ARRAY_BYTES:
        raise ValueError(f"lag {max(matrices):,} takes it past the limit of {MAX_ARRAY_BYTES // 2**30} GB")
    taps = np.zeros((max(matrices) + 1, *first.shape), np.result_type(*matrices.values()))
    for lag, matrix in matrices.items():
        if matrix.shape != first.shape:
            raise ValueError(f"lag {lag} is {format_shape(matrix)}, but the first is {format_shape(first)}")
        taps[lag] = matrix
    return taps


def parse_learning_rate(value: Any) -> float | Schedule:
    """Choosing by the value's type gives the errors of that one alternative."""
    if isinstance(value, Mapping | Schedule):
        return Schedule.model_validate(value)
    return _STEP_SIZE_ADAPTER.validate_python(value)


def format_shape(array: Array) -> str:
    return " x ".join(map(str, array.shape))


def _parse_number(text: object) -> complex:
    return complex(str(text).replace(" ", "").replace("i", "j"))


def _is_number(text: object) -> bool:
    try:
        _parse_number(text)
    except ValueError:
        return False
    return True


def _wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _build_schema(title: str, *types: str) -> WithJsonSchema:
    return WithJsonSchema({"title": title, "type": list(types)})


FilePath = Annotated[Path, PlainValidator(resolve_path), _build_schema("path", "string")]
Matrix = Annotated[
    Array, PlainValidator(parse_matrix), _build_schema("matrix or path", "array", "number", "string")
]
Taps = Annotated[
    Array, PlainValidator(parse_taps), _build_schema("taps or path", "object", "array", "string")
]
Channels = Annotated[int, Field(ge=1, le=MAX_CHANNELS)]
ChannelSelection = Annotated[
    tuple[StrictInt | str, ...],
    BeforeValidator(_wrap_in_list, json_schema_input_type=list[int | str] | int | str),
]
"""Channels by name or by index: a list, or a single one."""
_STEP_SIZE_ADAPTER = TypeAdapter[float](StepSize, config=ConfigDict(defer_build=True))
LearningRate = Annotated[
    Annotated[float | Schedule, PlainValidator(parse_learning_rate, StepSize | Schedule)] | None,
    Field(
        description="The step size of the published rule: a number, or `{schedule: inverse_time, initial: "
        "1e-2, final: 1e-4, time_constant: 2000}`, or `exponential`. Left out, the node adapts its step size."
    ),
]
STEP_REMEDY = "Lower its learning_rate, or leave that out so that the node adapts its step size."
