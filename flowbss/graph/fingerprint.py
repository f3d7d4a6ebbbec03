"""A graph's nodes, parameters and edges as JSON data. Checkpoints and sweeps resume only a matching graph."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np
from pydantic import BaseModel

from flowbss.arrays import Array
from flowbss.graph.document import convert_to_plain
from flowbss.graph.model import Edge, Graph


class NodeFingerprint(TypedDict):
    type: str
    parameters: dict[str, Any]


class EdgeFingerprint(TypedDict):
    source: str
    target: str
    delay: int


class Fingerprint(TypedDict):
    nodes: dict[str, NodeFingerprint]
    edges: list[EdgeFingerprint]


class Difference(NamedTuple):
    message: str
    node: str | None = None
    """The node whose type or parameter differs."""
    parameter: str | None = None


def compute_fingerprint(
    graph: Graph, excluded: Collection[str] = (), encode_path: Callable[[Path], Any] = lambda path: None
) -> Fingerprint:
    """Of all but the `excluded` nodes and the edges into them. The edge into `output` always counts."""

    def encode_value(value: Any) -> Any:
        if isinstance(value, BaseModel | Mapping):
            return {str(key): encode_value(item) for key, item in dict(value).items()}
        if isinstance(value, list | tuple):
            return [encode_value(item) for item in value]
        if isinstance(value, np.ndarray):
            return {"shape": list(value.shape), "sha256": hash_array(value)}
        value = encode_path(value) if isinstance(value, Path) else convert_to_plain(value)
        return value if isinstance(value, int | float | dict | None) else str(value)

    nodes = {name: node for name, node in graph.nodes.items() if name not in excluded}
    return {
        "nodes": {
            name: {"type": type(node).__name__, "parameters": encode_value(node)}
            for name, node in nodes.items()
        },
        "edges": [encode_edge(e) for e in graph.edges if e.target.node in nodes or e.target.node == "output"],
    }


def compare_fingerprints(stored: Fingerprint, current: Fingerprint, graph: Graph) -> Iterator[Difference]:
    """`current` is of `graph`. A parameter that is newer than `stored` matches if the graph leaves it out."""
    for name in stored["nodes"].keys() - current["nodes"].keys():
        yield Difference(f"it has a node '{name}', which this graph lacks")
    for name, node in current["nodes"].items():
        if not (old := stored["nodes"].get(name)):
            yield Difference(f"it has no node '{name}'")
        elif old["type"] != node["type"]:
            yield Difference(f"{name}.type was {old['type']}, and is now {node['type']}", name)
        else:
            for key, value in node["parameters"].items():
                old_value = old["parameters"].get(key)
                if old_value != value and (
                    key in old["parameters"] or key in graph.nodes[name].model_fields_set
                ):
                    yield Difference(f"{name}.{key} was {old_value}, and is now {value}", name, key)
    old_sources, sources = _format_sources(stored), _format_sources(current)
    for target in old_sources | sources:
        if (before := old_sources.get(target, "nothing")) != (after := sources.get(target, "nothing")):
            yield Difference(f"'{target}' was fed by {before}, and is now fed by {after}")


def encode_edge(edge: Edge) -> EdgeFingerprint:
    return {"source": str(edge.source), "target": str(edge.target), "delay": edge.delay}


def hash_array(array: Array) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()[:16]


def _format_sources(fingerprint: Fingerprint) -> dict[str, str]:
    """For each port, its edges in order, since a node with several depends on that order."""
    sources: dict[str, list[str]] = {}
    for edge in fingerprint["edges"]:
        delay = f" -> z^-{edge['delay']}" if edge["delay"] else ""
        sources.setdefault(edge["target"], []).append(f"'{edge['source']}{delay}'")
    return {target: ", ".join(texts) for target, texts in sources.items()}
