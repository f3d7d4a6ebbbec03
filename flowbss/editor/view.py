"""A graph's text to all that the page shows of it: boxes, edges, forms and diagnostics."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from flowbss.api.graphs import registry
from flowbss.api.validation import Validation
from flowbss.editor import layout
from flowbss.editor.catalog import Parameter, list_parameters, list_params
from flowbss.editor.forms import Json, build_fields, resolve_reference
from flowbss.editor.workspace import Positions
from flowbss.errors import InputError
from flowbss.graph.diagnostics import Diagnostic
from flowbss.graph.edges import parse_chain
from flowbss.graph.loader import GraphFile
from flowbss.graph.model import Edge, Graph, Port
from flowbss.graph.overrides import SETTINGS
from flowbss.graph.syntax import FLOAT
from flowbss.node import Node, parse_docstring
from flowbss.signals import Signal
from flowbss.visualization.diagram.builder import build_model
from flowbss.visualization.diagram.model import Box, DiagramEdge

MAX_SUMMARY_LINES = 3
ENDPOINT_HELP = {
    "input": "The recording that the graph reads.",
    "output": "The signal that the graph delivers.",
}


def build_view(validation: Validation, path: Path, text: str, positions: Positions) -> Json:
    """`diagram` is None if the text is not YAML, and the page then keeps the previous one."""
    graph = validation.graph
    return {
        "diagnostics": [_describe_diagnostic(item, path, graph) for item in validation.diagnostics],
        "diagram": graph and _build_diagram(graph, validation.signals, text, positions),
    }


def _describe_diagnostic(diagnostic: Diagnostic, path: Path, graph: Graph | None) -> Json:
    """An error in another file is shown at the block that includes it."""
    message, location, node = diagnostic
    node = node and node.partition("/")[0]
    if location and location.source != path.name:
        message, location = f"{location}: {message}" if location.source else message, None
    if not location and graph and node in graph.document["nodes"]:
        location = graph.document["nodes"].locate_key(node)
    line, column = location[1:3] if location else (0, 0)
    return {"message": message, "node": node, "line": line, "column": column}


def _build_diagram(graph: Graph, signals: Mapping[Port, Signal], text: str, positions: Positions) -> Json:
    model, document = build_model(graph, {}, False), graph.document
    boxes = {name: box for name, box in model.boxes.items() if box.shape != "delay"}
    boxes.setdefault("output", Box("endpoint", "output"))
    if all(node.inputs for node in graph.nodes.values()):
        boxes.setdefault("input", Box("endpoint", "input"))
    nodes = {name: _describe_node(graph, name, box) for name, box in boxes.items()}
    edges = list(_describe_edges(graph, signals, nodes))
    outlines = tuple(
        layout.Outline(
            name, node["extent"], *(tuple(p["name"] for p in node[k]) for k in ("inputs", "outputs"))
        )
        for name, node in nodes.items()
    )
    geometry = layout.compute_layout(
        outlines,
        tuple(DiagramEdge(edge.source, edge.target, is_feedback=edge.is_feedback) for edge in model.edges),
        tuple((edge["source"], edge["target"]) for edge in edges),
        tuple(positions.items()),
    )
    params = document.get("params", {})
    settings = [
        item for item in list_parameters(GraphFile) if item.name in ("name", "description", *SETTINGS)
    ]
    return {
        "nodes": [
            node | {"origin": geometry.origins[name], "is_mirrored": name in geometry.mirrored}
            for name, node in nodes.items()
        ],
        "edges": [
            edge | {"route": geometry.routes[index], "is_branch": index in geometry.branch_indices}
            for index, edge in enumerate(edges)
        ],
        "settings": build_fields(settings, [], document, params),
        "params": build_fields(
            [item._replace(default="") for item in list_params(text)] if params else [],
            ["params"],
            params,
            {},
        ),
        "samples": graph.samples,
        "sample_rate": next((item.sample_rate for item in signals.values() if item.relative_rate == 1), None),
        "has_input": "input" in graph.nodes,
        "has_output": "output" in graph.nodes,
        "has_sweep": "sweep" in document,
        "component_selection": _find_component_selection(graph),
    }


def _describe_node(graph: Graph, name: str, box: Box) -> Json:
    written = graph.document["nodes"].get(name)
    written = written if isinstance(written, dict) else {}
    resolved = graph.resolved["nodes"].get(name) if written else None
    resolved = resolved if isinstance(resolved, dict) else {}
    label = str(resolved.get("type", resolved.get("graph", "")))
    node_type = registry.types.get(label) if "type" in resolved else None
    # A bypassed node keeps the ports of its type.
    ports: type[Node] | Node = graph.nodes.get(name) or node_type or Node
    inputs = {} if name == "input" else ports.inputs
    outputs = {} if name == "output" else ports.outputs
    parameters, help_text = [], ENDPOINT_HELP.get(name, "")
    if node_type:
        parameters, help_text = list_parameters(node_type), parse_docstring(node_type)[0]
    elif "graph" in resolved:
        parameters = _list_block_parameters(graph, name, label)
    summary = list(box.parameters)[:MAX_SUMMARY_LINES]
    lengths = [1.35 * len(name), 1.1 * len(label), *map(_measure_summary_line, summary)]
    port_rows = max(len(inputs), len(outputs), 1) - 1
    if port_rows:
        lengths.append(sum(max(map(len, list(side)[1:]), default=0) for side in (inputs, outputs)) + 2)
    tunable = node_type.tunable_parameters if node_type else ()
    return {
        "name": name,
        "label": label,
        "kind": "endpoint" if box.shape == "endpoint" else "block" if "graph" in written else "node",
        "role": node_type.role if node_type else box.role,
        "is_adaptive": box.is_adaptive,
        "is_bypassed": box.shape == "bypassed",
        "is_unused": box.shape == "endpoint" and name not in graph.nodes,
        "help": help_text,
        "summary": summary,
        "extent": layout.measure_box(max(lengths), port_rows + len(summary)),
        "inputs": _describe_ports(inputs),
        "outputs": _describe_ports(outputs),
        "fields": build_fields(
            parameters, ["nodes", name], written, graph.document.get("params", {}), tunable
        ),
    }


def _measure_summary_line(line: str) -> int:
    """A number has a nominal length, so that moving a slider moves no box."""
    key, _, value = line.partition(" = ")
    return len(key) + 3 + (6 if FLOAT.fullmatch(value) else len(value))


def _list_block_parameters(graph: Graph, name: str, graph_name: str) -> list[Parameter]:
    with suppress(InputError, OSError, ValueError, AttributeError):  # The diagnostics report a bad file.
        path = registry.find_graph_path(graph_name, graph.document["nodes"].locate_key(name))
        return list_params(path.read_text(encoding="utf-8"))
    return []


def _describe_ports(ports: Mapping[str, str]) -> list[Json]:
    return [
        {"name": name, "help": help_text, "offset": layout.get_port_offset(index)}
        for index, (name, help_text) in enumerate(ports.items())
    ]


def _describe_edges(
    graph: Graph, signals: Mapping[Port, Signal], nodes: Mapping[str, Json]
) -> Iterator[Json]:
    """Each has its index among the written edges, which is how `GraphDocument` identifies it."""
    links: list[Any] = []
    chains = graph.document.get("edges")
    for chain in chains if isinstance(chains, list) else ():
        with suppress(InputError):
            links += list(parse_chain(chain, graph.document.location))
    for index, (*references, delay) in enumerate(links):
        ports = []
        for reference, side in zip(references, ("outputs", "inputs"), strict=True):
            names = [port["name"] for port in nodes.get(reference.node, {}).get(side, ())]
            ports += [Port(reference.node, name) for name in names if reference.port in ("", name)][:1]
        if len(ports) == 2:
            signal = _find_signal(graph, signals, str(references[0]))
            yield {
                "index": index,
                "source": ports[0],
                "target": ports[1],
                "signal": str(ports[0]),
                "delay": delay,
                "label": _format_signal(signal) if signal else "",
                "channel_count": signal and signal.channels,
                "is_complex": bool(signal and signal.is_complex),
            }


def _find_signal(graph: Graph, signals: Mapping[Port, Signal], reference: str) -> Signal | None:
    with suppress(InputError, KeyError):  # A bypassed node of an unfinished graph may have no input.
        port = graph.find_output_port(reference, graph.document.location)
        return signals.get(graph.resolve_junctions(Edge(port, port, 0, graph.document.location, 0)).source)
    return None


def _format_signal(signal: Signal) -> str:
    lines = ["record" if signal.fields else f"{signal.channels} ch"]
    if rate := signal.sample_rate:
        lines.append(
            f"{rate / 1e6:.3g}MHz"
            if rate >= 1e6
            else f"{rate / 1e3:.3g}kHz"
            if rate >= 1e3
            else f"{rate:.3g}Hz"
        )
    elif signal.relative_rate != 1:
        lines.append(f"\N{MULTIPLICATION SIGN}{signal.relative_rate}")
    return "\n".join(lines)


def _find_component_selection(graph: Graph) -> Json | None:
    """The list that a click on a component edits: the `drop` of a node with a `components` input."""
    for name, written in graph.document["nodes"].items():
        if name in graph.nodes and "drop" in type(graph.nodes[name]).model_fields:
            sources = {edge.target.name: edge.source for edge in graph.get_incoming_edges(name)}
            if {"input", "components"} <= sources.keys():
                params = graph.document.get("params", {})
                path, value = resolve_reference(["nodes", name, "drop"], written.get("drop"), params)
                items = value if isinstance(value, list) else [value]
                return {
                    "path": path,
                    "indices": [item for item in items if isinstance(item, int)],
                    "classes": [item for item in items if isinstance(item, str) and isinstance(value, list)],
                    "node": sources["components"].node,
                    "before": str(sources["input"]),
                    "after": name,
                }
    return None
