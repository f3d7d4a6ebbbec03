"""The fields of the inspector: a parameter's declaration, with its value in one graph."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from flowbss.editor.catalog import Parameter
from flowbss.errors import SourceLocation
from flowbss.graph.syntax import dump_inline, parse_document

type Json = dict[str, Any]

MAX_MATRIX_CELLS = 400
SLIDER_DECADES = 2
PLAIN_TEXT_PATHS = (["name"], ["description"])
"""Every other field holds YAML."""


def build_fields(
    parameters: Iterable[Parameter],
    path: list[str],
    written: Mapping[str, Any],
    params: Mapping[str, Any],
    tunable: Collection[str] = (),
) -> list[Json]:
    """`written` is the mapping at `path`. A grid or a slider edits the param that a `$name` refers to."""
    fields = []
    for parameter in parameters:
        name = parameter.name
        target, value = resolve_reference([*path, name], written.get(name), params)
        fields.append(
            {
                **parameter._asdict(),
                "limits": parameter.format_limits(),
                "path": [*path, name],
                "text": _format_field([*path, name], written[name]) if name in written else "",
                "matrices": _list_matrices(target, value),
                "slider": _build_slider(parameter, target, value) if name in tunable else None,
            }
        )
    return fields


def parse_field(path: list[str | int], text: str) -> Any:
    return text if path in PLAIN_TEXT_PATHS else parse_document(text, SourceLocation(str(path[-1])))


def _format_field(path: list[str], value: Any) -> str:
    return str(value or "") if path in PLAIN_TEXT_PATHS else dump_inline(value)


def resolve_reference(path: list[str], value: Any, params: Mapping[str, Any]) -> tuple[list[str], Any]:
    if isinstance(value, str) and value.startswith("$") and value[1:] in params:
        return ["params", value[1:]], params[value[1:]]
    return path, value


def _list_matrices(path: list[str], value: Any) -> list[Json]:
    """The value if it is a matrix, or its matrix at each lag."""
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    matrices: list[Json] = [
        {"label": f"lag {key}", "path": [*path, key], "rows": item} for key, item in items if _is_matrix(item)
    ]
    matrices += [{"label": "", "path": path, "rows": value}] * _is_matrix(value)
    if sum(len(row) for matrix in matrices for row in matrix["rows"]) > MAX_MATRIX_CELLS:
        return []
    return [matrix | {"rows": [list(map(dump_inline, row)) for row in matrix["rows"]]} for matrix in matrices]


def _is_matrix(value: Any) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(row, list) and row and not isinstance(row[0], list | dict) for row in value)
    )


def _build_slider(parameter: Parameter, path: list[str], value: Any) -> Json | None:
    """A positive quantity gets decades around its value, and any other a linear range."""
    try:
        value = float(parameter.default if value is None else value)
    except TypeError, ValueError, OverflowError:
        return None
    if not abs(value) < 1e100:
        return None
    number = parameter.number or {}
    lower: Any = number.get("minimum", number.get("exclusiveMinimum", -math.inf))
    upper: Any = number.get("maximum", number.get("exclusiveMaximum", math.inf))
    is_logarithmic = lower >= 0 and value > 0 and not (upper == 1 and value > 0.5)
    if is_logarithmic:
        exponent = round(math.log10(value))
        start, stop = 10.0 ** (exponent - SLIDER_DECADES), 10.0 ** (exponent + SLIDER_DECADES)
    else:
        radius = 10 * (1 - value) or 0.01 if upper == 1 and value > 0.5 else max(2 * abs(value), 1)
        start, stop = value - radius, value + radius
    return {
        "path": path,
        "value": value,
        "minimum": max(start, lower),
        "maximum": min(stop, upper),
        "is_logarithmic": is_logarithmic,
        "is_integer": number.get("type") == "integer",
    }
