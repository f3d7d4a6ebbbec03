"""What determines a variant's results: the graph's fingerprint, its settings and its plug-ins' code."""

import hashlib
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import FunctionType
from typing import Any, TypedDict

from flowbss.api.graphs import Graph
from flowbss.compiler.fingerprint import hash_code
from flowbss.engine.plugin_validation import is_plugin
from flowbss.graph.fingerprint import Fingerprint, compare_fingerprints, compute_fingerprint
from flowbss.io import list_input_files
from flowbss.node import Node
from flowbss.sweep.variants import Variant, list_output_files

type FileHasher = Callable[[Path], str]


class VariantFingerprint(TypedDict):
    labels: tuple[str, ...]
    settings: dict[str, int | float | None]
    plugins: dict[str, str]
    graph: Fingerprint


def fingerprint_variant(variant: Variant, hash_file: FileHasher) -> VariantFingerprint:
    """An input file counts by its content, and an output file by its format."""
    graph = variant.graph
    fingerprint = compute_fingerprint(
        graph, encode_path=lambda path: {"sha256": [hash_file(part)[:16] for part in list_input_files(path)]}
    )
    for name, key, path in list_output_files(graph):
        fingerprint["nodes"][name]["parameters"][key] = path.suffix
    plugins = {
        node_type.__name__: (hash_file(path) if path else hash_code(list_methods(node_type)))[:16]
        for node_type, path in find_plugins(graph).items()
    }
    settings = {"samples": graph.samples, "sample_rate": graph.sample_rate}
    return {"labels": variant.labels, "settings": settings, "plugins": plugins, "graph": fingerprint}


def compare_variant(stored: VariantFingerprint, variant: Variant, hash_file: FileHasher) -> list[str]:
    current = fingerprint_variant(variant, hash_file)
    return [
        *compare_entries(stored["settings"], current["settings"]),
        *(item.message for item in compare_fingerprints(stored["graph"], current["graph"], variant.graph)),
        *(f"the plug-in {text}" for text in compare_entries(stored["plugins"], current["plugins"])),
    ]


def compare_entries(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    keys = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    return [f"{key} was {old.get(key) or 'absent'}, and is now {new.get(key) or 'absent'}" for key in keys]


def find_plugins(graph: Graph) -> dict[type[Node], Path | None]:
    """Each plug-in type and its file. None for a script, which also holds the sweep's changing options."""
    node_types = filter(is_plugin, map(type, graph.nodes.values()))
    modules = {
        item: item.__module__ != "__main__" and sys.modules.get(item.__module__) for item in node_types
    }
    filenames = {item: module and vars(module).get("__file__") for item, module in modules.items()}
    return {item: Path(filename) if filename else None for item, filename in filenames.items()}


def list_methods(node_type: type[Node]) -> list[FunctionType]:
    members = vars(node_type).values()
    unwrapped = (item.__func__ if isinstance(item, staticmethod | classmethod) else item for item in members)
    return [item for item in unwrapped if isinstance(item, FunctionType)]


def hash_file(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
