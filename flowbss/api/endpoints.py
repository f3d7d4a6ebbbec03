"""Files and arrays attached to a graph's `input`, its `output`, and the signals to save."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from flowbss.api.arrays import create_array_source
from flowbss.api.graphs import (
    Graph,
    GraphSource,
    Overrides,
    Plugins,
    load_version,
    locate_overrides,
    registry,
)
from flowbss.engine.checkpoint.archive import Checkpoint
from flowbss.errors import InputError, SourceLocation
from flowbss.graph.document import LocatedMapping, attach_location
from flowbss.graph.edges import ENDPOINTS
from flowbss.graph.validation import validate_model
from flowbss.node import Node

type FilePath = str | Path
type Data = ArrayLike | FilePath | Sequence[FilePath] | None


def load_with_endpoints(
    source: GraphSource,
    x: Data = None,
    output: FilePath | None = None,
    overrides: Overrides = None,
    plugins: Plugins = (),
    resume: Checkpoint | None = None,
    **settings: Any,
) -> Graph:
    """The graph with its input and output. Overrides such as `input.variable` are their files' options."""
    changes = locate_overrides(overrides).copy_without()
    options = {endpoint: LocatedMapping(SourceLocation(endpoint)) for endpoint in ENDPOINTS}
    for key in list(changes):
        endpoint, _, name = key.partition(".")
        if endpoint in options and name:
            options[endpoint].set_entry(name, changes.pop(key), changes.locate_key(key))
    for name, value in settings.items():
        if value is not None:
            changes.set_entry(name, attach_location(value, SourceLocation(name)), SourceLocation(name))
    registry.add_plugins(plugins)
    graph = load_version(source, changes, resume.header.bundled_sources if resume else {})
    paths = _list_paths(x)
    for endpoint, value, is_file in ("input", x, paths), ("output", output, output):
        if value is not None and endpoint not in graph.nodes:
            chain = "input -> NODE" if endpoint == "input" else "NODE -> output"
            raise InputError(
                f"the graph has no '{endpoint}'. Add an edge '{chain}'.", graph.document.location
            )
        for name in options[endpoint] if not is_file else ():
            message = f"'{endpoint}.{name}' is an option for a file, and none is given."
            raise InputError(message, options[endpoint].locate_key(name))
    nodes = {}
    if paths:
        nodes["input"] = _create_file_node("FileSource", paths if paths[1:] else paths[0], options["input"])
    elif x is not None:
        nodes["input"] = create_array_source(x)  # type: ignore[arg-type]
    if output is not None:
        nodes["output"] = _create_file_node("FileSink", output, options["output"])
    return graph.attach_nodes(nodes) if nodes else graph


def create_file_sinks(paths: Iterable[tuple[str, FilePath]]) -> dict[str, Node]:
    sinks = {}
    for name, path in paths:
        if name in sinks:
            raise InputError(f"'{name}' is saved twice. Save it once, and convert that file.")
        sinks[name] = _create_file_node("FileSink", path, LocatedMapping(SourceLocation(f"save {name}")))
    return sinks


def attach_sinks(graph: Graph, sinks: Mapping[str, Node], prefix: str = "save ") -> Graph:
    """The graph with a sink on each `node` or `node.port`, named by that after the prefix."""
    ports = {prefix + text: graph.find_output_port(text, SourceLocation(prefix + text)) for text in sinks}
    return graph.attach_nodes({prefix + text: sink for text, sink in sinks.items()}, ports)


def _create_file_node(type_name: str, path: Any, options: LocatedMapping) -> Node:
    options["path"] = path
    return validate_model(registry.get_node_type(type_name), options, type_name)


def _list_paths(x: Data) -> list[FilePath]:
    if isinstance(x, str | Path):
        return [x]
    return list(x) if isinstance(x, list | tuple) and all(isinstance(p, str | Path) for p in x) else []
