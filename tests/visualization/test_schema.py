import json
from typing import Any

import jsonschema
import numpy as np
import pytest
import yaml
from pydantic import BaseModel, Field

from flowbss.api.graphs import registry
from flowbss.node import Node, parse_docstring
from flowbss.visualization.reference import render_node_help, render_reference
from flowbss.visualization.schema import build_graph_schema


class Band(BaseModel):
    low: float = Field(1.0, gt=0)


class NonJsonNode(Node):
    band: Band = Band()
    table: np.ndarray = np.ones(2)
    extra: Any = Field(None, description="One | two.")


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(json.dumps(build_graph_schema({**registry.built_in, "NonJsonNode": NonJsonNode})))
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def build_document(text):
    return yaml.safe_load(f"nodes:\n  a: {text}\nedges: [input -> a -> output]")


@pytest.mark.parametrize("name", registry.graphs)
def test_bundled_graphs_are_valid(validator, name):
    validator.validate(yaml.safe_load(registry.graphs[name].read_text(encoding="utf-8")))


@pytest.mark.parametrize("name", registry.built_in)
def test_examples_are_valid(validator, name):
    validator.validate(yaml.safe_load(parse_docstring(registry.built_in[name])[1]))


@pytest.mark.parametrize(
    "node",
    [
        "{type: FIRDecorrelator, learning_rate: 5e-4, order: $order, rule: $rule}",
        "{type: FIRChannel, taps: {0: [[1]], 5: [[1e-3]]}}",
        "{type: Sum, weights: [1e-3, $weight]}",
        "{type: Gain, bypass: true}",
        "{type: $type_name, anything: 1}",
        "{graph: unmix, sources: 2, bypass: $skip}",
        "{type: NonJsonNode, band: {low: 1e-3}, table: [1], extra: {}}",
    ],
)
def test_valid_nodes_are_accepted(validator, node):
    validator.validate(build_document(node))


@pytest.mark.parametrize(
    "node",
    [
        "{type: FIRDecorelator}",
        "{type: FIRDecorrelator, ordr: 3}",
        "{type: FIRDecorrelator, rule: naturel}",
        "{type: FIRDecorrelator, order: -1}",
        "{type: FIRDecorrelator, order: many}",
        "{type: Gain}",
        "{type: Gain, gain: 1, bypass: maybe}",
        "{type: Sum, graph: unmix}",
        "{order: 3}",
        "{type: NonJsonNode, band: {low: 0}}",
    ],
)
def test_invalid_nodes_are_rejected(validator, node):
    assert not validator.is_valid(build_document(node))


@pytest.mark.parametrize(
    "change", [{"sampels": 5}, {"samples": 0}, {"edges": ["a, b"]}, {"nodes": {"input": {"type": "Sum"}}}]
)
def test_invalid_top_level_keys_are_rejected(validator, change):
    graph = build_document("{type: Sum}") | {"samples": "$length"}
    assert validator.is_valid(graph) and not validator.is_valid(graph | change)


def test_schema_has_every_parameter_description(validator):
    for name, node_type in registry.built_in.items():
        for key, field in node_type.model_fields.items():
            assert (
                validator.schema["definitions"][name]["properties"][key]["description"] == field.description
            )


def test_node_help_has_ports_limits_defaults_and_the_example():
    node_type = registry.built_in["Split"]
    page = render_node_help(node_type)
    assert "| `rest` | out | The others. |" in page
    assert "| `first` | integer from 1 to 1,024 | `1` |" in page
    assert yaml.safe_load(page.split("```")[1].removeprefix("yaml"))["nodes"]["split"]["type"] == "Split"
    assert "| `gain` | matrix or path | required |" in render_node_help(registry.built_in["Gain"])


def test_plugin_without_a_docstring_has_help():
    assert r"| `extra` | anything |  | One \| two. |" in render_node_help(NonJsonNode)


def test_the_reference_lists_every_type_under_its_role():
    page = render_reference(registry.built_in)
    assert all(page.count(f"\n### {name}\n") == 1 for name in registry.built_in)
    assert page.index("## Estimators") < page.index("### KalmanEstimator") < page.index("## Measures")
