"""The help of node types in Markdown, generated from their declarations."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from flowbss.node import Node, parse_docstring
from flowbss.visualization.declarations import Schema, build_model_schema, flatten_union, get_summary

ROLE_ORDER = ("source", "channel", "separator", "estimator", "measure", "utility", "sink")
INTRODUCTION = """\
# Nodes

A graph uses a node as `name: {type: TYPE, PARAMETER: VALUE}`. `flowbss nodes TYPE` prints one entry of this
page, and `flowbss nodes --markdown > docs/nodes.md` writes all of it from the nodes' own declarations."""
TYPE_NAMES = {"boolean": "true or false", "string": "text", "array": "list", "object": "mapping"}
BOUNDS = {"minimum": "at least", "exclusiveMinimum": "above"}
BOUNDS |= {"maximum": "at most", "exclusiveMaximum": "below"}


def render_reference(types: Mapping[str, type[Node]]) -> str:
    """An index of all types, and then their entries by role."""
    index_rows, sections = [], []
    for role in ROLE_ORDER:
        members = {name: node_type for name, node_type in types.items() if node_type.role == role}
        sections += ["## Utilities" if role == "utility" else f"## {role.title()}s"] * bool(members)
        for name, node_type in members.items():
            index_rows.append((f"[{name}](#{name.lower()})", role, get_summary(node_type)))
            sections.append(render_node_help(node_type, heading_level=3))
    index = _format_table(("Type", "Role", "What it does"), index_rows)
    return "\n\n".join([INTRODUCTION, index, *sections])


def render_node_help(node_type: type[Node], heading_level: int = 1) -> str:
    (text, example), schema = parse_docstring(node_type), build_model_schema(node_type)
    port_rows = [
        (f"`{port}`", "in, optional" if port in node_type.optional else "in", description)
        for port, description in node_type.inputs.items()
    ]
    port_rows += [(f"`{port}`", "out", description) for port, description in node_type.outputs.items()]
    parameter_rows = []
    for name, field in schema.get("properties", {}).items():
        default = "required" if name in schema.get("required", ()) else _format_literal(field.get("default"))
        parameter_rows.append((f"`{name}`", _describe_union(field), default, field.get("description", "")))
    sections = [
        f"{'#' * heading_level} {node_type.__name__}",
        text,
        _format_table(("Port", "Direction", "Carries"), port_rows),
        _format_table(("Parameter", "Values", "Default", "Meaning"), parameter_rows),
        example and f"```yaml\n{example}\n```",
    ]
    return "\n\n".join(filter(None, sections))


def _describe_union(schema: Schema) -> str:
    members = [member for member in flatten_union(schema) if member.get("type") != "null"]
    return "; or ".join(dict.fromkeys(map(_describe_type, members)))


def _describe_type(schema: Schema) -> str:
    if "enum" in schema or "const" in schema:
        return ", ".join(map(_format_literal, schema.get("enum") or [schema["const"]]))
    if "title" in schema or "$ref" in schema:
        return str(schema.get("title") or schema["$ref"].rpartition(".")[2])
    if schema.get("items"):
        items = _describe_union(schema["items"])
        return f"list of ({items})" if " " in items or items == "text" else f"list of {items}s"
    name = TYPE_NAMES.get(str(schema.get("type")), str(schema.get("type", "anything")))
    bounds = {key: _format_number(schema[key]) for key in BOUNDS if key in schema}
    if "minimum" in bounds and "maximum" in bounds:
        return f"{name} from {bounds['minimum']} to {bounds['maximum']}"
    return ", ".join([name, *(f"{BOUNDS[key]} {bound}" for key, bound in bounds.items())])


def _format_number(value: float) -> str:
    return f"{int(value):,}" if value == int(value) and abs(value) < 1e9 else f"{value:g}"


def _format_literal(value: Any) -> str:
    return "" if value is None else f"`{json.dumps(value, ensure_ascii=False)}`".replace('"', "")


def _format_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    table = [headings, ["---"] * len(headings), *rows] if rows else []
    escaped = ([" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in table)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in escaped)
