"""The JSON Schema of graph files. It is draft 7, which editors support best."""

from collections.abc import Mapping

from pydantic import BaseModel

from flowbss.graph.edges import ENDPOINTS
from flowbss.graph.loader import GraphFile
from flowbss.graph.overrides import SETTINGS
from flowbss.graph.syntax import FLOAT
from flowbss.node import Node, parse_docstring
from flowbss.visualization.declarations import Schema, build_model_schema, flatten_union, get_summary

PARAM = {"$ref": "#/definitions/param"}
NUMBER = {"$ref": "#/definitions/number"}
ANNOTATIONS = ("description", "default")


def build_graph_schema(types: Mapping[str, type[Node]]) -> Schema:
    param_error = "Expected a value of this parameter's type, or a $param."
    number_help = "Some YAML parsers read 5e-4 as a string."
    definitions: Schema = {
        "param": {"type": "string", "pattern": r"^\$.", "patternErrorMessage": param_error},
        "number": {"description": number_help, "type": "string", "pattern": f"^{FLOAT.pattern}$"},
        "node": _build_node_schema(types),
    }
    for name, node_type in types.items():
        schema = _widen_children(_register_model(node_type, definitions))
        schema["description"] = get_summary(node_type)
        schema["properties"] |= {"type": True, "bypass": True}
        if required := schema.pop("required", None):
            schema |= {"if": {"required": ["bypass"]}, "else": {"required": required}}
        definitions[name] = schema
    schema = {"$schema": "http://json-schema.org/draft-07/schema#"} | _register_model(GraphFile, definitions)
    fields = schema["properties"]
    fields |= {key: _widen_value(fields[key]) for key in SETTINGS}
    fields["name"] = {"description": fields["name"]["description"], "type": ["string", "number", "null"]}
    fields["nodes"] = {
        "description": fields["nodes"]["description"],
        "type": ["object", "null"],
        "propertyNames": {"not": {"enum": list(ENDPOINTS)}},
        "additionalProperties": {"$ref": "#/definitions/node"},
    }
    fields["edges"]["items"] = {
        "description": "A chain of node, node.port, input, output, and delays such as z^-1.",
        "type": "string",
        "pattern": r"\S\s*->\s*\S",
        "patternErrorMessage": "An edge is a chain such as 'a -> b -> c.port'.",
    }
    return schema | {"title": "flowbss graph", "definitions": definitions}


def _build_node_schema(types: Mapping[str, type[Node]]) -> Schema:
    names = {"enum": list(types), "markdownEnumDescriptions": [parse_docstring(t)[0] for t in types.values()]}
    graph_help = "A bundled graph or a file, as a block. The other keys set its params."
    return {
        "type": "object",
        "properties": {
            "type": {"description": "The node's type. 'flowbss nodes' lists them.", "anyOf": [names, PARAM]},
            "graph": {"description": graph_help, "type": "string"},
            "bypass": _widen_value({"description": "Passes the input on unchanged.", "type": "boolean"}),
        },
        "oneOf": [{"required": ["type"]}, {"required": ["graph"]}],
        "allOf": [
            {
                "if": {"properties": {"type": {"const": name}}, "required": ["type"]},
                "then": {"$ref": f"#/definitions/{name}"},
            }
            for name in types
        ],
    }


def _register_model(model: type[BaseModel], definitions: Schema) -> Schema:
    """Return the schema of `model`, and add those of its nested models to `definitions`."""
    schema = build_model_schema(model)
    for name, nested in schema.pop("$defs", {}).items():
        definitions[f"{model.__name__}.{name}"] = _widen_children(nested)
    return schema


def _widen_value(schema: Schema) -> Schema:
    """Also accept a `$param` and, for a number, a string that parses as one."""
    members = [_widen_children({k: m[k] for k in m if k not in ANNOTATIONS}) for m in flatten_union(schema)]
    is_number = any(member.get("type") in ("number", "integer") for member in members)
    annotations = {key: schema[key] for key in ANNOTATIONS if schema.get(key) is not None}
    return {**annotations, "anyOf": [*members, PARAM, *[NUMBER] * is_number]}


def _widen_children(schema: Schema) -> Schema:
    """Apply `_widen_value` to the elements of a list or a mapping."""
    keys = [key for key in ("items", "additionalProperties") if isinstance(schema.get(key), dict)]
    children = {key: _widen_value(schema[key]) for key in keys}
    if "properties" in schema:
        children["properties"] = {name: _widen_value(field) for name, field in schema["properties"].items()}
    return schema | children
