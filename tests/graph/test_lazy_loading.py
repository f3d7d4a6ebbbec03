"""What the loader defers or reuses must not change what it finds."""

import importlib
import pkgutil

import flowbss
import flowbss.nodes
from flowbss.api.graphs import registry
from flowbss.graph.registry import _list_node_types


def test_the_index_of_class_statements_finds_every_type_that_importing_finds():
    names = [module.name for module in pkgutil.walk_packages(flowbss.nodes.__path__, "flowbss.nodes.")]
    node_types = {item for name in names for item in _list_node_types(importlib.import_module(name))}
    assert set(registry.built_in.values()) == {item for item in node_types if "._" not in item.__module__}


def test_changing_a_loaded_document_does_not_affect_the_next_load():
    graph = flowbss.load("fir-decorrelation")
    expected = graph.to_yaml()
    graph.document["nodes"]["channel"]["taps"]["0"][0][0] = 7
    graph.document["edges"].clear()
    assert flowbss.load("fir-decorrelation").to_yaml() == expected
