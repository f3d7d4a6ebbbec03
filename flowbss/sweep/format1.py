"""Format 1 of sweep.json, whose keys are sentences. This module must keep producing exactly those.

Its values are abbreviated and hashed, so they can't be converted. The graph is encoded the same way instead.
"""

import hashlib
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import Any, TypedDict

import numpy as np
from pydantic import BaseModel

from flowbss.io import list_input_files
from flowbss.parameters import format_shape
from flowbss.sweep.fingerprint import FileHasher, compare_entries, find_plugins, list_methods
from flowbss.sweep.grid import format_label
from flowbss.sweep.variants import Variant, format_file_title, list_output_files, list_paths


class VariantFacts(TypedDict):
    labels: tuple[str, ...]
    facts: dict[str, str]


def compare_variant(stored: VariantFacts, variant: Variant, hash_file: FileHasher) -> list[str]:
    graph = variant.graph
    settings = {"samples": graph.samples, "sample_rate": graph.sample_rate}
    facts = {key: format_label(value) for key, value in settings.items() if value}
    for name, node in graph.nodes.items():
        facts[f"the node '{name}'"] = type(node).__name__
        for key in node.model_fields_set - node.get_output_paths().keys():
            facts[f"{name}.{key}"] = _encode_value(getattr(node, key), hash_file)
        for port in node.inputs:
            if edges := graph.get_incoming_edges(name, port):
                sources = (f"{edge.source}{f' -> z^-{edge.delay}' * bool(edge.delay)}" for edge in edges)
                facts[f"the wire into '{name}.{port}'"] = ", ".join(sources)
    for name, key, output_path in list_output_files(graph):
        facts[f"the format of '{format_file_title(name, key)}'"] = output_path.suffix
    for node_type, path in find_plugins(graph).items():
        parts = [part for method in list_methods(node_type) for part in _encode_code(method.__code__)]
        parts += [repr(field.default) for field in node_type.model_fields.values()]
        checksum = hash_file(path)[:12] if path else _compute_checksum(" ".join(parts).encode())
        facts[f"the plug-in {node_type.__name__}"] = f"code with checksum {checksum}"
    return compare_entries(stored["facts"], facts)


def _encode_value(value: Any, hash_file: FileHasher) -> str:
    if paths := list_paths(value):
        digests = "".join(hash_file(part) for path in paths for part in list_input_files(path))
        return f"a file with checksum {_compute_checksum(digests.encode())}"
    if isinstance(value, np.ndarray):
        return f"{format_shape(value)} {value.dtype} with checksum {_compute_checksum(value.tobytes())}"
    if isinstance(value, BaseModel):
        value = {key: item for key, item in value if key in value.model_fields_set}
    if isinstance(value, Mapping):
        text = (
            "{" + ", ".join(f"{key}: {_encode_value(value[key], hash_file)}" for key in sorted(value)) + "}"
        )
    elif isinstance(value, list | tuple):
        text = f"[{', '.join(_encode_value(item, hash_file) for item in value)}]"
    else:
        text = "null" if value is None else str(value)
    return text if len(text) <= 60 else f"{text[:40]}... with checksum {_compute_checksum(text.encode())}"


def _encode_code(code: CodeType) -> Iterator[str]:
    yield f"{code.co_code.hex()} {code.co_names}"
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _encode_code(constant)
        else:
            yield repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
