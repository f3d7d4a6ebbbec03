"""A graph to the model of its diagram."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import chain, pairwise, product
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from flowbss.graph.diagram import find_labeled_port, read_diagram
from flowbss.graph.edges import ENDPOINTS
from flowbss.graph.model import Edge, Graph, Port
from flowbss.node import InternalDiagram
from flowbss.signals import Signal
from flowbss.visualization.diagram.model import (
    CIRCLES,
    ROLE_COLORS,
    Box,
    DiagramEdge,
    DiagramModel,
    is_main_port,
)
from flowbss.visualization.text import truncate_label

MAX_PARAMETERS = 4
MAX_LABEL_LENGTH = 60
CIRCLE_TITLES = {"sum": "\N{GREEK CAPITAL LETTER SIGMA}", "product": "\N{MULTIPLICATION SIGN}"}


def build_model(
    graph: Graph, signals: Mapping[Port, Signal], expand: bool, hide_parameters: bool = False
) -> DiagramModel:
    file = read_diagram(graph.resolved)
    labels = {
        find_labeled_port(graph, key, graph.resolved.location): truncate_label(text, MAX_LABEL_LENGTH)
        for key, text in file.labels.items()
    }
    return _Builder(graph, signals, expand, labels, not hide_parameters and file.parameters).build_level("")


class _Builder(NamedTuple):
    graph: Graph
    signals: Mapping[Port, Signal]
    expand: bool
    labels: Mapping[Port, str]
    show_parameters: bool | list[str]

    def build_level(self, prefix: str) -> DiagramModel:
        """The graph's top level or, with a `prefix` such as `separator/`, a block's."""

        def is_at_level(name: str) -> bool:
            return name.startswith(prefix) and "/" not in name.removeprefix(prefix)

        def get_local_port(port: Port) -> Port | None:
            """A block's `input` and `output` are its ports at the parent's level, and boxes at its own."""
            block, _, local_name = port.node.rpartition("/")
            name = block if local_name in ENDPOINTS and local_name == port.name else port.node
            return Port(name.removeprefix(prefix), port.name) if is_at_level(name) else None

        graph, model = self.graph, DiagramModel({}, [])
        for name in filter(is_at_level, [*graph.nodes, *graph.blocks, *graph.junctions]):
            model.boxes[name.removeprefix(prefix)] = self.build_box(name, prefix)
        ports, incoming = {}, defaultdict(list)
        for edge in graph.written_edges:
            if (source := get_local_port(edge.source)) and (target := get_local_port(edge.target)):
                ports[edge] = source, target
                incoming[target].append(edge)
        feedback_edges = _find_feedback_edges(ports)
        for edge, (source, target) in ports.items():
            label, target_label = (self.labels.get(Port(prefix + n, p), "") for n, p in (source, target))
            signal = self.signals.get(graph.resolve_junctions(edge).source)
            channel_count = signal.channels if signal and signal.channels > 1 and not signal.fields else None
            drawn = DiagramEdge(source, target, label, channel_count, edge in feedback_edges)
            if edge.delay:
                # Forward edges share equal delays of one signal. Each return path has its own.
                delay = f"delay {len(model.boxes)}" if drawn.is_feedback else f"delay {source} {edge.delay}"
                if delay not in model.boxes:
                    model.boxes[delay] = Box("delay", f"z^-{edge.delay}")
                    model.edges.append(drawn._replace(target=Port(delay, "input")))
                drawn = drawn._replace(source=Port(delay, "output"), label="", channel_count=None)
            box, index = model.boxes[target.node], incoming[target].index(edge)
            if box.shape == "sum":
                drawn = drawn._replace(sign=_format_sign(dict(enumerate(box.weights)).get(index, 1)))
            if box.shape in CIRCLES:  # Its inputs commute, so they need no name or number.
                drawn = drawn._replace(target=Port(target.node, "input"))
            elif len(incoming[target]) > 1:
                drawn = drawn._replace(ordinal=index + 1)
            model.edges.append(drawn._replace(target_label="" if index else target_label))
        return model

    def build_box(self, name: str, prefix: str) -> Box:
        graph, title = self.graph, truncate_label(name.removeprefix(prefix), 40)
        if title in ENDPOINTS:
            return Box("port" if prefix else "endpoint", title)
        if name in graph.junctions:
            return Box("bypassed", title, truncate_label(graph.junctions[name], 40), ["bypassed"])
        box = self.build_block_box(name, title) if name in graph.blocks else self.build_node_box(name, title)
        shown = self.show_parameters
        if not (name in shown if isinstance(shown, list) else shown):
            box.parameters, box.annotation = (), ""
        return box

    def build_block_box(self, name: str, title: str) -> Box:
        members = [node for member, node in self.graph.nodes.items() if member.startswith(f"{name}/")]
        role = next((role for role in ROLE_COLORS if any(node.role == role for node in members)), "utility")
        entries = self.graph.resolved["nodes"].get(name, {}).items()
        parameters = _format_parameters({k: v for k, v in entries if k not in ("graph", "bypass")}, {})
        box = Box("block", title, truncate_label(Path(self.graph.blocks[name]).name, 40), parameters, role)
        if self.expand:
            box.subdiagram = self.build_level(f"{name}/")
        else:
            box.is_adaptive = any(node.describe_symbol().shape == "adaptive" for node in members)
        return box

    def build_node_box(self, name: str, title: str) -> Box:
        node = self.graph.nodes[name]
        shape, weights = node.describe_symbol()
        if shape == "gain":  # A matrix shows the node's name in place of its value.
            value, annotation = (_format_number(weights[0]), title) if weights else (title, "")
            return Box("triangle", value, role=node.role, annotation=annotation)
        if shape in ("sum", "product"):
            return Box(shape, CIRCLE_TITLES[shape], role=node.role, annotation=title, weights=weights)
        parameters = _format_parameters(self.graph.parameters[name], dict(node))
        box = Box("node", title, type(node).__name__, parameters, node.role)
        if self.expand and (internal := node.build_internal_diagram()):
            connected = {p.name for e in self.graph.edges for p in (e.source, e.target) if p.node == name}
            unconnected = {*node.inputs, *node.outputs} - connected
            internal = next((d for port, d in internal.alternatives.items() if port in connected), internal)
            if unconnected.issuperset(set(node.outputs) & {b for _, b, _ in internal.links}):
                unconnected.discard("output")  # Otherwise no part would remain.
            box.subdiagram = _build_subdiagram(internal, node.role, unconnected, shape == "adaptive")
        else:
            box.is_adaptive = shape == "adaptive"
        return box


def _find_feedback_edges(ports: Mapping[Edge, tuple[Port, Port]]) -> set[Edge]:
    """One edge of each loop: a delayed one if possible, but none on the shortest path to `output`."""
    network: nx.DiGraph[str] = nx.DiGraph((a.node, b.node) for a, b in ports.values() if is_main_port(b))
    paths = nx.single_target_shortest_path(network, "output") if "output" in network else {}
    forward = {pair for name, path in paths.items() if not network.pred[name] for pair in pairwise(path)}
    pairs = {edge: (source.node, target.node) for edge, (source, target) in ports.items()}
    dag: nx.DiGraph[str] = nx.empty_graph(chain(*pairs.values()), nx.DiGraph)
    feedback_edges = set()
    for edge in sorted(pairs, key=lambda edge: (pairs[edge] not in forward, edge.delay > 0)):
        if nx.has_path(dag, *reversed(pairs[edge])):
            feedback_edges.add(edge)
        else:
            dag.add_edge(*pairs[edge])
    return feedback_edges


def _format_number(value: complex) -> str:
    return f"{value if value.imag else value.real:.4g}"


def _format_sign(weight: complex) -> str:
    """`+`, `-`, or a weight of another magnitude with its sign."""
    text = _format_number(weight)
    return {"1": "+", "-1": "-"}.get(text, text if text.startswith("-") else f"+{text}")


def _format_parameters(written: Mapping[str, Any], parsed: Mapping[str, Any]) -> list[str]:
    texts = {key: _abbreviate_value(value, parsed.get(key)) for key, value in written.items()}
    lines = [f"{truncate_label(key, 24)} = {truncate_label(text, 24)}" for key, text in texts.items() if text]
    omitted_count = len(lines) - MAX_PARAMETERS
    return [*lines[:MAX_PARAMETERS], f"and {omitted_count} more"] if omitted_count > 1 else lines


def _abbreviate_value(value: Any, parsed: Any = None) -> str:
    """`value` as written, or "" if it is empty. A matrix shows its shape, and a path its file name."""
    match value:
        case str() | Path():
            return str(value) if isinstance(parsed, str) else Path(value).name
        case list() | dict() | np.ndarray() if isinstance(parsed, np.ndarray) and parsed.size > 1:
            return f"[{' × '.join(map(str, parsed.shape))}]"  # noqa: RUF001
        case dict():
            return ", ".join(f"{key}: {_abbreviate_value(item)}" for key, item in value.items())
        case list() | np.ndarray():
            return ", ".join(map(_abbreviate_value, (value if isinstance(value, list) else value.flat)[:16]))
        case float() | complex():
            return f"{value:g}"
    return "" if value is None else str(value).lower()


def _build_subdiagram(
    internal: InternalDiagram, role: str, unconnected: set[str], is_adaptive: bool
) -> DiagramModel:
    """Omits the parts that serve only an `unconnected` port, and the sums that are left with one term."""
    network: nx.DiGraph[str] = nx.DiGraph((a, b, {"label": label}) for a, b, label in internal.links)
    for view in network, network.reverse(copy=False):
        roots = [name for name in view if not view.pred[name] and name not in unconnected]
        network.remove_nodes_from(set(network).difference(*nx.bfs_layers(view, roots)))
    for name, (shape, _) in internal.parts.items():
        if shape == "sum" and name in network and network.in_degree(name) == 1:
            network.add_edges_from(product(network.pred[name], network.succ[name]), label="")
            network.remove_node(name)
    parts: dict[str, Any] = {name: internal.parts.get(name, ("port", name)) for name in network}
    boxes = {name: Box(shape, title, role=role) for name, (shape, title) in parts.items()}
    for name, box in boxes.items():
        box.is_adaptive = is_adaptive and box.shape == "gain" and name not in internal.fixed_parts
    edges = []
    for (a, b), label in nx.get_edge_attributes(network, "label").items():
        edge = DiagramEdge(Port(a, "output"), Port(b, "input"))
        if label in ("+", "-"):
            edges.append(edge._replace(sign=label))
        elif boxes[a].shape == "port":  # Its branches may carry different fields of a record.
            edges.append(edge._replace(target_label=label))
        else:
            edges.append(edge._replace(label=label))
    return DiagramModel(boxes, edges, internal.grid)
