"""The node types and bundled graphs, as the palette and the forms show them."""

import re
from functools import cache
from typing import Any, NamedTuple

from pydantic import BaseModel

from flowbss.api.graphs import registry
from flowbss.errors import SourceLocation
from flowbss.graph.document import LocatedMapping, convert_to_plain
from flowbss.graph.syntax import dump_inline, parse_document
from flowbss.node import Node, parse_docstring
from flowbss.visualization.declarations import Schema, build_model_schema, flatten_union, get_summary

LIMIT_SYMBOLS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


class Parameter(NamedTuple):
    name: str
    help: str = ""
    default: str = ""
    """As YAML, like the choices."""
    is_required: bool = False
    choices: tuple[str, ...] = ()
    is_enumeration: bool = False
    """Whether the choices are its only values."""
    accepts_matrix: bool = False
    number: Schema | None = None
    """The schema of its numeric values."""

    def format_limits(self) -> str:
        number = self.number or {}
        return ", ".join(
            f"{symbol} {number[key]:.7g}" for key, symbol in LIMIT_SYMBOLS.items() if key in number
        )


@cache
def list_parameters(model: type[BaseModel]) -> list[Parameter]:
    schema, parameters = build_model_schema(model), []
    for name, field in schema["properties"].items():
        members = [member for member in flatten_union(field) if member.get("type") != "null"]
        choices = [_list_choices(member) for member in members]
        default = field.get("default")
        parameters.append(
            Parameter(
                name,
                field.get("description", ""),
                "" if default is None else dump_inline(default),
                name in schema.get("required", ()),
                tuple(dump_inline(choice) for group in choices for choice in group),
                all(choices),
                any(re.search("matrix|taps", member.get("title", "")) for member in members),
                next((member for member in members if member.get("type") in ("number", "integer")), None),
            )
        )
    return parameters


def list_params(text: str) -> list[Parameter]:
    """A graph's params, as the parameters of a block. The comment after each is its help."""
    content = parse_document(text, SourceLocation("graph", 1, 1))
    params, lines = content.get("params") or LocatedMapping(content.location), text.splitlines()
    return [
        Parameter(name, lines[params.locate_key(name).line - 1].partition(" # ")[2], dump_inline(value))
        for name, value in params.items()
    ]


def list_entries() -> list[dict[str, Any]]:
    """What the palette offers. `node` is the entry to write in the graph."""
    types = [
        {"name": name, "role": item.role, "summary": get_summary(item), "node": build_default_node(item)}
        for name, item in registry.types.items()
    ]
    return types + [
        {
            "name": graph["name"],
            "role": "block",
            "summary": graph["summary"],
            "node": {"graph": graph["name"]},
        }
        for graph in list_bundled_graphs()
        if graph["has_input"]
    ]


@cache
def list_bundled_graphs() -> list[dict[str, Any]]:
    graphs = []
    for name, path in registry.graphs.items():
        content = parse_document(path.read_bytes(), SourceLocation(name))
        graphs.append(
            {
                "name": name,
                "title": content.get("name", name),
                "summary": content.get("description", ""),
                "has_input": any(re.match(r"input\s*->", chain) for chain in content["edges"]),
            }
        )
    return graphs


@cache
def build_default_node(node_type: type[Node]) -> dict[str, Any]:
    """Required parameters take their values from the type's example, so that a new node is valid."""
    node = {"type": node_type.__name__}
    if required := [name for name, field in node_type.model_fields.items() if field.is_required()]:
        example = convert_to_plain(parse_document(parse_docstring(node_type)[1], SourceLocation(""))) or {}
        for written in example.get("nodes", {}).values():
            if written.get("type") == node["type"]:
                return node | {name: written[name] for name in required if name in written}
    return node


def _list_choices(schema: Schema) -> list[Any]:
    if schema.get("type") == "boolean":
        return [True, False]
    return [schema["const"]] if "const" in schema else schema.get("enum", [])
