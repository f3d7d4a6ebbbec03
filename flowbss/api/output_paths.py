"""A run never overwrites a file that it reads, and never writes one twice."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flowbss.engine.runtime import Options
from flowbss.errors import InputError
from flowbss.filesystem import is_same_file
from flowbss.graph.model import Graph
from flowbss.parameters import resolve_path


def check_output_paths(graph: Graph, options: Options, report: Path | None = None) -> None:
    writers = [node for node in graph.nodes.values() if node.get_output_paths()]
    other_paths = [path for path in (options.checkpoint, report) if path]
    if not (writers or other_paths):
        return
    input_paths = list(graph.files)
    for name, node in graph.nodes.items():
        input_paths += node.list_input_paths()
        input_paths += _find_files(graph.parameters[name].copy_without(*node.output_parameters))
    if options.resume and not (options.checkpoint and is_same_file(options.resume.path, options.checkpoint)):
        input_paths.append(options.resume.path)
    for path in input_paths:
        if any(node.would_overwrite(path) for node in writers) or any(
            is_same_file(path, p) for p in other_paths
        ):
            raise InputError(f"'{path}' is an input, and the run would overwrite it. Write to another name.")
    paths = [path for node in writers for path in node.get_output_paths().values()] + other_paths
    for index, path in enumerate(paths):
        if any(is_same_file(path, other) for other in paths[:index]):
            raise InputError(f"'{path}' would be written twice. Give each output a name of its own.")


def _find_files(value: Any) -> Iterator[Path]:
    """The files that written parameters name, such as a matrix's."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _find_files(item)
    elif isinstance(value, str | Path) and Path(value).suffix and resolve_path(value).is_file():
        yield resolve_path(value)
