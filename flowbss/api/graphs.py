"""Loading, building and drawing graphs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from flowbss.engine.runtime import check_graph
from flowbss.errors import SourceLocation
from flowbss.filesystem import write_file
from flowbss.graph import model, syntax
from flowbss.graph.document import LocatedMapping, attach_location
from flowbss.graph.loader import load_graph
from flowbss.graph.registry import Registry
from flowbss.node import Node

_package = Path(__file__).parents[1]
# A wheel has graphs/ inside the package, and a checkout has it beside.
registry = Registry(
    "flowbss.nodes", (_package if (_package / "graphs").is_dir() else _package.parent) / "graphs"
)


@dataclass(frozen=True, repr=False)
class Graph(model.Graph):
    """A validated graph. `dag` is its networkx DAG, and a notebook shows its diagram."""

    bundled_name: str | None = None
    overrides: tuple[LocatedMapping, ...] = ()
    """With `bundled_name`, these load it again from the version of that graph in a checkpoint."""

    def render_diagram(
        self, format: str = "svg", expand: bool = False, hide_parameters: bool = False
    ) -> bytes:
        """The block diagram as svg, png, pdf, tex, tikz, dot or mmd. `expand` opens blocks and nodes."""
        from flowbss.visualization.diagram import render_diagram

        return render_diagram(self, check_graph(self).signals, format, expand, hide_parameters)

    def draw(self, path: str | Path, expand: bool = False, hide_parameters: bool = False) -> None:
        """Write the block diagram, in the format of the path's extension."""
        content = self.render_diagram(Path(path).suffix.lower().removeprefix("."), expand, hide_parameters)
        write_file(Path(path), content)

    def to_yaml(self) -> str:
        return syntax.dump_document(self.document)

    def _repr_svg_(self) -> str:
        return self.render_diagram().decode()

    def __repr__(self) -> str:
        return f"<Graph '{self.name}': {', '.join(self.nodes)}>"


type GraphSource = str | Path | Mapping[str, Any] | Graph
type Overrides = Mapping[str, Any] | None
type Plugins = Iterable[str | Path | type[Node]]


def load(graph: GraphSource, overrides: Overrides = None, *, plugins: Plugins = ()) -> Graph:
    """A graph from a path, a bundled name, or a mapping with `nodes` and `edges`.

    A mapping's nodes may be Node objects. `overrides` has the keys of `--set`. `plugins` are Python files
    or Node classes, which stay registered from then on.
    """
    registry.add_plugins(plugins)
    return load_version(graph, locate_overrides(overrides), {})


def load_version(graph: GraphSource, overrides: LocatedMapping, bundled_sources: Mapping[str, str]) -> Graph:
    """`bundled_sources` has the YAML of the bundled graphs to use in place of this release's."""
    source: str | Path | Mapping[str, Any]
    if isinstance(graph, Graph):
        sources = {**graph.bundled_sources, **bundled_sources}
        is_current = all(sources[name] == text for name, text in graph.bundled_sources.items())
        if is_current and not overrides:
            return graph
        if graph.bundled_name and not is_current:
            stored: GraphSource = graph.bundled_name
            for changes in *graph.overrides, overrides:
                stored = load_version(stored, changes, sources)
            return load(stored)
        source, bundled_sources = graph.document, sources
    else:
        source = graph
    written = source.get("nodes") if isinstance(source, Mapping) else None
    for node in [*(written.values() if isinstance(written, Mapping) else ()), *overrides.values()]:
        if isinstance(node, Node):
            registry.add_type(type(node))
    loaded = load_graph(source, overrides, registry, bundled_sources)
    values: dict[str, Any] = {field.name: getattr(loaded, field.name) for field in fields(loaded)}
    if not isinstance(graph, Graph):
        name = graph if isinstance(graph, str) and graph in registry.graphs else None
        return Graph(**values, bundled_name=name, overrides=(overrides,))
    values.update(
        name=graph.name,
        notes=tuple(dict.fromkeys(graph.notes + loaded.notes)),
        files=graph.files + loaded.files,
    )
    values["bundled_sources"] = {**graph.bundled_sources, **loaded.bundled_sources}
    return Graph(**values, bundled_name=graph.bundled_name, overrides=(*graph.overrides, overrides))


def locate_overrides(overrides: Overrides) -> LocatedMapping:
    mapping: LocatedMapping = attach_location(overrides or {}, SourceLocation("overrides"))
    return mapping
