"""A node type's declarations, in the form that both the schema and the reference read."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from flowbss.node import Node, parse_docstring

type Schema = dict[str, Any]


def get_summary(node_type: type[Node]) -> str:
    return " ".join(parse_docstring(node_type)[0].partition("\n\n")[0].split())


def build_model_schema(model: type[BaseModel]) -> Schema:
    """Its JSON Schema, which refers to a nested model as `MODEL.NESTED` among the definitions."""
    template = f"#/definitions/{model.__name__}.{{model}}"
    return model.model_json_schema(ref_template=template, schema_generator=_LenientGenerator)


def flatten_union(schema: Schema) -> list[Schema]:
    members = schema.get("anyOf", [])
    return [leaf for member in members for leaf in flatten_union(member)] or [schema]


class _LenientGenerator(GenerateJsonSchema):
    """A plugin's parameter may have a type or default that JSON can't describe. It then accepts any value."""

    ignored_warning_kinds = GenerateJsonSchema.ignored_warning_kinds | {"non-serializable-default"}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False
