"""Everything that is wrong with a graph's text, and as much of the graph as is right."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import networkx as nx

from flowbss.api.graphs import registry
from flowbss.engine.runtime import check_graph
from flowbss.errors import InputError, SourceLocation
from flowbss.graph.diagnostics import Diagnostic, ErrorHandler
from flowbss.graph.loader import load_partial_graph
from flowbss.graph.model import Graph, Port
from flowbss.graph.syntax import parse_document
from flowbss.node import Node
from flowbss.signals import Signal


class Validation(NamedTuple):
    graph: Graph | None
    """None if the text is no mapping of YAML. With diagnostics, it can be drawn but not run."""
    signals: Mapping[Port, Signal]
    diagnostics: list[Diagnostic]


def validate_graph(text: str, path: Path, source: Node | None = None) -> Validation:
    """`text` is the content of the graph file at `path`, and `source` the node at its `input`.

    Nothing is written, and no sink is opened.
    """
    diagnostics: list[Diagnostic] = []
    errors, graph = ErrorHandler(diagnostics), None
    location = SourceLocation(path.name, 1, 1, path.absolute().parent)
    with errors.capture_error():
        graph = load_partial_graph(parse_document(text, location), location, path.stem, registry, errors)
    if graph is None:
        return Validation(None, {}, diagnostics)
    valid = graph.attach_nodes({"input": source}) if source and "input" in graph.nodes else graph
    excluded = {item.node for item in diagnostics} | {
        name for name, node in graph.nodes.items() if node.is_sink
    }
    while True:  # Each pass finds the first error upstream, and leaves out what depends on it.
        try:
            valid = _remove_nodes(valid, excluded)
            return Validation(graph, check_graph(valid).signals, diagnostics)
        except InputError as error:
            errors.report_error(error)
            if error.node is None or error.node in excluded:
                return Validation(graph, {}, diagnostics)
            excluded.add(error.node)


def _remove_nodes(graph: Graph, names: set[str | None]) -> Graph:
    """Without these nodes and all that is downstream. A name may also be that of a block or a junction."""
    network = nx.DiGraph([(edge.source.node, edge.target.node) for edge in graph.written_edges])
    network.add_nodes_from(graph.nodes)
    roots = [name for name in network if name in names or name.partition("/")[0] in names]
    removed = {name for layer in nx.bfs_layers(network, roots) for name in layer}
    return replace(
        graph,
        nodes={name: node for name, node in graph.nodes.items() if name not in removed},
        written_edges=tuple(edge for edge in graph.written_edges if edge.target.node not in removed),
    )
