"""Each point of a grid as a validated graph, and the files that its runs write."""

import glob
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from flowbss.api.endpoints import Data, load_with_endpoints
from flowbss.api.graphs import Graph, GraphSource, registry
from flowbss.engine.runtime import Progress, check_graph
from flowbss.errors import InputError, SourceLocation
from flowbss.graph import syntax
from flowbss.graph.document import LocatedMapping, attach_location
from flowbss.graph.model import Input
from flowbss.graph.sweep import Axis, SweepFile, read_sweep
from flowbss.io.formats import list_recording_files
from flowbss.sweep.grid import Grid, Labels, format_variant, resolve_input_paths

OUTPUTS = "outputs"


@dataclass(frozen=True)
class Variant:
    labels: Labels
    graph: Graph
    stem: str
    """The prefix of its output files' names."""

    def build_run_graph(self, directory: Path, seed: int) -> Graph:
        """The graph of one run, with its own files in `directory`, whatever paths the graph specifies."""
        stem = f"{self.stem}+seed={seed}" if seed else self.stem
        nodes = dict(self.graph.nodes)
        for name, key, path in list_output_files(self.graph):
            title = "" if name == "output" else f"+{format_file_title(name, key).replace('/', '.')}"
            nodes[name] = nodes[name].model_copy(update={key: directory / f"{stem}{title}{path.suffix}"})
        return replace(self.graph, seed=seed, nodes=nodes)


def list_output_files(graph: Graph) -> list[tuple[str, str, Path]]:
    """The node, parameter and path of each."""
    return [(name, *item) for name, node in graph.nodes.items() for item in node.get_output_paths().items()]


def find_written_files(path: Path) -> list[Path]:
    """The existing files of the output `path`: itself with its companions, or one for each channel."""
    if all(file.exists() for file in list_recording_files(path)):
        return list_recording_files(path)
    return sorted(path.parent.glob(f"{glob.escape(path.stem)}_[0-9]*"))


def format_file_title(name: str, key: str) -> str:
    return name if key == "path" else f"{name}.{key}"


def list_paths(value: Any) -> list[Path]:
    """The files that a parameter's value names."""
    items = value if isinstance(value, list) else [value]
    return items if all(isinstance(item, Path) for item in items) else []


def load_sweep(source: GraphSource) -> tuple[SweepFile, LocatedMapping, list[Axis]]:
    """A graph's `sweep`, its named variants and its axes. The graph itself may be incomplete without them."""
    if isinstance(source, Graph):
        document = source.document
    elif isinstance(source, Mapping):
        document = attach_location(source, SourceLocation("graph"))
    else:
        path = registry.find_graph_path(str(source))
        document = syntax.read_document(path, path.name if source in registry.graphs else str(source))
    empty = LocatedMapping(SourceLocation(""))
    file, axes = read_sweep(document if isinstance(document, LocatedMapping) else empty)
    return file, document["sweep"]["variants"] if file.variants else empty, axes


def build_variants(
    source: GraphSource,
    grid: Grid,
    x: Data,
    extension: str | None,
    progress: Progress,
    check: Callable[[Graph], object],
) -> list[Variant]:
    """Every variant, once it has passed `check`. `extension` is that of each run's output file."""
    graphs: dict[Labels, Graph] = {}
    with TemporaryDirectory() as scratch:
        for labels, overrides in grid:
            try:
                data = x
                if "input" in overrides:
                    data = resolve_input_paths(overrides["input"], overrides.locate_key("input"))
                output = extension and f"output.{extension}"
                graph = load_with_endpoints(source, data, output, overrides.copy_without("input"))
                graphs[labels] = _prepare_for_worker(graph)
                check(Variant(labels, graphs[labels], "check").build_run_graph(Path(scratch), graph.seed))
            except InputError as error:
                if not labels:
                    raise
                title = format_variant(grid.keys, labels)
                raise InputError(f"{error}\nThis is in the variant {title}.") from error
            progress("Checking variants", len(graphs), grid.size)
    return list(map(Variant, graphs, graphs.values(), _choose_stems(grid.keys, list(graphs)), strict=True))


def check_sweep_section(source: GraphSource, overrides: LocatedMapping, x: Data) -> None:
    """Check the variants of the graph's own `sweep`."""
    _, named, axes = load_sweep(source)
    build_variants(source, Grid(named, axes, [], overrides), x, None, lambda *_: None, check_graph)


def check_runnable(graph: Graph) -> None:
    if isinstance(graph.nodes.get("input"), Input):
        raise InputError("the graph needs an input. Give it files or a directory with -i.")
    if check_graph(graph).samples is None:
        message = "the run has no length. Add 'samples: N', or give --samples."
        raise InputError(message, graph.document.location)


def _prepare_for_worker(graph: Graph) -> Graph:
    """Without the documents, and with absolute paths, since a worker has its own working directory."""
    nodes, empty = dict(graph.nodes), LocatedMapping(graph.document.location)
    for name, node in graph.nodes.items():
        for key, value in node:
            if paths := [path.absolute() for path in list_paths(value)]:
                nodes[name] = nodes[name].model_copy(
                    update={key: paths if isinstance(value, list) else paths[0]}
                )
    return replace(graph, nodes=nodes, document=empty, resolved=empty)


def _choose_stems(keys: tuple[str, ...], variants: list[Labels]) -> Iterator[str]:
    """Names that are unique even on a case-insensitive file system."""

    def format_stem(labels: Labels) -> str:
        parts = [Path(text).stem if key == "input" else text for key, text in zip(keys, labels, strict=True)]
        stem = "+".join(re.sub(r"[^\w.-]+", "-", part).rstrip("-").lstrip(".") for part in parts)
        return stem.encode()[:120].decode(errors="ignore") or "run"

    stems = list(map(format_stem, variants))
    counts = Counter(map(str.casefold, stems))
    for stem, labels in zip(stems, variants, strict=True):
        yield (
            f"{stem}~{sha256(repr(labels).encode()).hexdigest()[:8]}" if counts[stem.casefold()] > 1 else stem
        )
