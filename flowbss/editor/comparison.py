"""What may replace a node, and the difference of two graphs as sweep variants."""

from collections.abc import Callable
from typing import Any

from flowbss.api.graphs import registry
from flowbss.api.validation import Validation
from flowbss.editor.catalog import list_entries
from flowbss.errors import InputError
from flowbss.graph.document import convert_to_plain
from flowbss.graph.editing.document import GraphDocument
from flowbss.graph.model import Graph
from flowbss.graph.overrides import SETTINGS
from flowbss.graph.rewiring import Rewiring
from flowbss.node import Node


def list_replacements(text: str, name: str, validate: Callable[[str], Validation]) -> list[dict[str, Any]]:
    """The palette entries that keep every edge and add no error. Those of the node's role come first."""
    original = validate(text)
    if not original.graph:
        raise InputError("the text is not valid YAML. Correct it first.")
    written = original.graph.resolved["nodes"].get(name) or {}
    label = written.get("type", written.get("graph"))
    role = registry.types[label].role if label in registry.types else "separator"
    known_errors = {(item.node, item.message) for item in original.diagnostics}
    entries = []
    for entry in list_entries():
        document = GraphDocument(text, registry)
        if entry["name"] != label and not document.replace_node(name, entry["node"]):
            diagnostics = validate(document.text).diagnostics
            if all((item.node, item.message) in known_errors for item in diagnostics):
                entries.append(entry)
    return sorted(entries, key=lambda entry: (entry["role"] != role, entry["role"] != "block"))


def build_variants(baseline: Graph, current: Graph) -> dict[str, dict[str, Any]]:
    """The overrides that turn `current` into each graph. Both name every value that differs."""
    old, new = convert_to_plain(baseline.resolved["nodes"]), convert_to_plain(current.resolved["nodes"])
    pairs = {key: (getattr(baseline, key), getattr(current, key)) for key in SETTINGS}
    for name in new | old:
        a, b = old.get(name), new.get(name)
        if a and b and a.keys() == b.keys() and all(a.get(key) == b.get(key) for key in ("type", "graph")):
            pairs |= {f"{name}.{key}": (a[key], b[key]) for key in a}
        else:
            pairs[name] = a, b
    changes = {key: (a, b) for key, (a, b) in pairs.items() if a != b}
    variants = {
        "baseline": {key: a for key, (a, _) in changes.items()},
        "current": {key: b for key, (_, b) in changes.items() if b is not None},
    }
    old_edges, new_edges = _list_edges(baseline), _list_edges(current)
    for key, edges, others in ("disconnect", new_edges, old_edges), ("connect", old_edges, new_edges):
        if difference := [edge for edge in edges if edge not in others]:
            variants["baseline"][key] = difference
    if not variants["baseline"]:
        raise InputError("the graph equals the baseline. Change a node or a parameter first.")
    return variants


def _list_edges(graph: Graph) -> list[str]:
    return [str(link) for link in Rewiring(graph.document, lambda _: Node).links]
