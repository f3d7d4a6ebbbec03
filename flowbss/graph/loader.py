"""A document to a validated Graph."""

import functools
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from flowbss.errors import InputError, SourceLocation, escape_control_characters, suggest_name
from flowbss.graph import syntax
from flowbss.graph.diagnostics import ErrorHandler
from flowbss.graph.diagram import DiagramFile, check_diagram, read_diagram
from flowbss.graph.document import LocatedMapping, attach_location, copy_document
from flowbss.graph.edges import ENDPOINTS, PortReference, check_node_name, find_edge_errors, parse_chain
from flowbss.graph.model import Edge, Graph, Input, Output, Port
from flowbss.graph.overrides import apply_overrides, find_node_type
from flowbss.graph.params import substitute_params
from flowbss.graph.registry import Registry
from flowbss.graph.rewiring import Rewiring
from flowbss.graph.sweep import SweepFile, read_sweep
from flowbss.node import Node

MAX_NODES = 2000
MAX_NESTING = 16
MAX_SAMPLES = 10**12

_parse_bundled_graph = functools.lru_cache(syntax.parse_document)


class GraphFile(BaseModel):
    """A flowbss graph."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    name: str | None = Field(None, description="The title of its diagram and report.")
    description: str | None = Field(None, description="What it does.")
    samples: int | None = Field(None, ge=1, le=MAX_SAMPLES, description="How many samples to run.")
    seed: int = Field(0, ge=0, description="The seed of every random number.")
    sample_rate: float | None = Field(None, gt=0, description="The sources' rate, in hertz.")
    params: dict[str, Any] | None = Field(None, description="Values that nodes use as $name.")
    nodes: dict[str, Any] | None = Field(None, description="The blocks, by name.")
    edges: list[Any] = Field(min_length=1, description="A list of chains, such as '- a -> b -> c.port'.")
    sweep: SweepFile | None = Field(None, description="What 'flowbss sweep' varies.")
    diagram: DiagramFile | None = Field(None, description="The labels of signals, and parameters to hide.")


def load_graph(
    source: str | Path | Mapping[str, Any],
    overrides: LocatedMapping,
    registry: Registry,
    stored_sources: Mapping[str, str],
) -> Graph:
    """`source` is a path, the name of a bundled graph, or the content of a graph file.

    `stored_sources` has the YAML of bundled graphs from a checkpoint, which replaces that of this release.
    """
    loader = _Loader(registry, stored_sources)
    if isinstance(source, Mapping):
        return loader.build_graph(
            attach_location(source, SourceLocation("graph")), SourceLocation("graph"), "graph", overrides
        )
    path = registry.find_graph_path(str(source))
    label = path.name if source in registry.graphs else str(source)
    return loader.build_graph(
        loader.read_graph(str(source), path, label), SourceLocation(label, 1, 1), path.stem, overrides
    )


def load_partial_graph(
    content: Any, location: SourceLocation, title: str, registry: Registry, errors: ErrorHandler
) -> Graph:
    """What can be loaded despite errors. An unknown type becomes a box with the ports that its edges use."""
    content = LocatedMapping(location) if content is None else content
    return _Loader(registry, {}, errors).build_graph(content, location, title, LocatedMapping(location))


@dataclass
class _Loader:
    registry: Registry
    stored_sources: Mapping[str, str]
    errors: ErrorHandler = field(default_factory=ErrorHandler)
    bundled_sources: dict[str, str] = field(default_factory=dict)
    nodes: dict[str, Node] = field(default_factory=dict)
    parameters: dict[str, LocatedMapping] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)
    junctions: dict[str, str] = field(default_factory=dict)
    blocks: dict[str, str] = field(default_factory=dict)
    locations: dict[str, SourceLocation] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    include_stack: list[Path] = field(default_factory=list)

    def read_graph(self, name: str, path: Path, label: str) -> Any:
        self.files.append(path)
        self.include_stack.append(path.resolve())
        if name not in self.registry.graphs:
            return syntax.read_document(path, label)
        text = self.bundled_sources[name] = self.stored_sources.get(name) or path.read_text(encoding="utf-8")
        return copy_document(_parse_bundled_graph(text, SourceLocation(label, 1, 1, path.parent)))

    def build_graph(
        self, content: Any, location: SourceLocation, title: str, overrides: LocatedMapping
    ) -> Graph:
        document, resolved, file = self.add_graph(content, location, overrides, prefix="")
        graph = Graph(
            name=file.name or title,
            description=file.description or "",
            samples=file.samples,
            seed=file.seed,
            sample_rate=file.sample_rate,
            document=document,
            resolved=resolved,
            nodes=self.nodes,
            parameters=self.parameters,
            written_edges=tuple(self.edges),
            junctions=self.junctions,
            blocks=self.blocks,
            notes=tuple(self.notes),
            files=tuple(self.files),
            bundled_sources=self.bundled_sources,
        )
        with self.errors.capture_error():
            for error in find_edge_errors(graph, self.locations):
                self.errors.report_error(error)
        with self.errors.capture_error():
            read_diagram(document)
            check_diagram(graph, content)
            return graph
        return replace(
            graph, document=document.copy_without("diagram"), resolved=resolved.copy_without("diagram")
        )

    def add_graph(
        self, content: Any, location: SourceLocation, overrides: LocatedMapping, prefix: str
    ) -> tuple[LocatedMapping, LocatedMapping, GraphFile]:
        if not isinstance(content, LocatedMapping):
            raise InputError(
                "a graph has 'nodes' and 'edges'. See one with 'flowbss graphs unmix'.", location
            )
        for section in ("params", "nodes"):
            if not isinstance(content.get(section), LocatedMapping | None):
                message = f"'{section}' should be lines of 'name: value', with no dashes."
                raise InputError(message, content.locate_value(section))
        document, notes = apply_overrides(content, overrides, self.registry)
        self.notes += [f"In {prefix[:-1]}: {note}" if prefix else note for note in notes]
        resolved = document.copy_without("sweep")
        if "sweep" in document:
            with self.errors.capture_error():
                read_sweep(document)
        params = document.get("params", LocatedMapping(document.location))
        settings = resolved.copy_without("name", "description", "params", "edges", "diagram")
        for key in (substituted := substitute_params(settings, params, self.errors)):
            resolved.copy_entry(substituted, key)
        file = self.errors.validate_model(GraphFile, resolved.copy_without("diagram"), "the graph", "key")
        resolved["edges"] = resolved["edges"] if isinstance(resolved.get("edges"), list) else []
        with suppress(InputError):  # The loops below report the same errors.
            self.drop_bypassed_record_readers(resolved)
        nodes, links = resolved["nodes"], []
        for chain in resolved["edges"]:
            with self.errors.capture_error():
                links += list(parse_chain(chain, resolved.locate_value("edges")))
        for name, written in nodes.items():
            with self.errors.capture_error(prefix + name):
                check_node_name(name, nodes.locate_key(name))
                self.add_node(prefix + name, written, nodes.locate_key(name))
            if not any(prefix + name in names for names in (self.nodes, self.junctions, self.blocks)):
                self.add_placeholder(prefix, name, written, links)
        for first, second, delay in links:
            with self.errors.capture_error(prefix + second.node):
                source = self.resolve_port(first, prefix, nodes, "output")
                target = self.resolve_port(second, prefix, nodes, "input")
                if source and target:
                    self.edges.append(Edge(source, target, delay, second.location, len(self.edges)))
        return document, resolved, file or GraphFile.model_construct(edges=[])

    def add_placeholder(
        self, prefix: str, name: str, written: Any, links: list[tuple[PortReference, PortReference, int]]
    ) -> None:
        inputs = {"input": ""} | {
            target.port: "" for _, target, _ in links if target.node == name and target.port
        }
        outputs = {"output": ""} | {
            source.port: "" for source, _, _ in links if source.node == name and source.port
        }
        label = written.get("type", written.get("graph", "?")) if isinstance(written, LocatedMapping) else "?"
        if known := self.registry.find_node_type(label):
            inputs, outputs = dict(known.inputs), dict(known.outputs)
        members = {
            "inputs": inputs,
            "outputs": outputs,
            "optional": tuple(inputs),
            "accepts_multiple_edges": True,
        }
        placeholder: Any = type(escape_control_characters(str(label)), (Node,), members)
        self.nodes[prefix + name] = placeholder.model_construct()
        self.parameters[prefix + name] = LocatedMapping(SourceLocation(""))

    def drop_bypassed_record_readers(self, resolved: LocatedMapping) -> None:
        """A record can't replace what its reader computes, so bypassing either end drops the reader."""
        names = [
            name
            for name, node in resolved["nodes"].items()
            if isinstance(node, LocatedMapping) and _is_bypassed(node)
        ]
        if names:
            rewiring = Rewiring(resolved, lambda name: find_node_type(resolved, name, self.registry))
            for link in list(rewiring.links):
                if rewiring.is_record(link) and {link.source.node, link.target.node}.intersection(names):
                    rewiring.drop_node(link.target.node)
            rewiring.write_edges()
            self.notes += rewiring.notes

    def add_node(self, name: str, written: Any, location: SourceLocation) -> None:
        if len(self.locations) >= MAX_NODES:
            raise InputError(f"the graph passes the limit of {MAX_NODES:,} nodes. Split it up.", location)
        self.locations[name] = location
        if not isinstance(written, LocatedMapping) or ("type" in written) == ("graph" in written):
            forms = "{type: TYPE, ...} or {graph: NAME, ...}, with a space after each colon"
            raise InputError(f"'{name}' needs either a type or a graph: write {forms}.", location)
        parameters = written.copy_without("type", "graph", "bypass")
        parameters.location = location
        node_type = (
            self.registry.get_node_type(written["type"], written.locate_value("type"))
            if "type" in written
            else None
        )
        if _is_bypassed(written):
            if node_type and not node_type.inputs:
                raise InputError(
                    f"'{name}' has no input to pass on. Remove 'bypass'.", written.locate_key("bypass")
                )
            self.junctions[name] = node_type.__name__ if node_type else str(written["graph"])
        elif node_type:
            if node := self.errors.validate_model(
                node_type, parameters, node_type.__name__, "parameter", name
            ):
                self.nodes[name], self.parameters[name] = node, parameters
        else:
            self.add_block(name, str(written["graph"]), written.locate_value("graph"), parameters)

    def add_block(self, name: str, graph: str, location: SourceLocation, parameters: LocatedMapping) -> None:
        path = self.registry.find_graph_path(graph, location)
        if path.resolve() in self.include_stack:
            chain = " -> ".join(file.name for file in [*self.include_stack, path])
            raise InputError(f"a graph can't include itself: {chain}. Remove this block.", location)
        if len(self.include_stack) > MAX_NESTING:
            raise InputError(
                f"blocks are nested past the limit of {MAX_NESTING} levels. Flatten them.", location
            )
        self.blocks[name] = graph
        directory = Path(location.source).parent if location.line else Path()
        label = path.name if graph in self.registry.graphs else str(directory / graph)
        self.add_graph(
            self.read_graph(graph, path, label), SourceLocation(label, 1, 1), parameters, f"{name}/"
        )
        self.include_stack.pop()

    def resolve_port(
        self, reference: PortReference, prefix: str, names: LocatedMapping, side: str
    ) -> Port | None:
        """The input or output (`side`) that a chain means, or None for an edge that a bypass removes."""
        name = prefix + reference.node
        if reference.node in ENDPOINTS:
            return self.resolve_endpoint(reference, prefix, side)
        if reference.node not in names:
            raise InputError(
                f"there is no node '{reference.node}'. {suggest_name(reference.node, [*names, *ENDPOINTS])}",
                reference.location,
            )
        if name in self.junctions:
            if reference.port not in ("", side) and side == "output":
                message = (
                    f"'{reference.node}' is bypassed, so it has no '{reference.port}'. Remove this edge."
                )
                raise InputError(message, reference.location)
            return Port(name, side) if reference.port in ("", side) else None
        if name in self.blocks:
            inputs, outputs = ([port] * (f"{name}/{port}" in self.junctions) for port in ENDPOINTS)
        else:
            inputs, outputs = list(self.nodes[name].inputs), list(self.nodes[name].outputs)
        ports, opposite_ports = (inputs, outputs) if side == "input" else (outputs, inputs)
        if not ports:
            verb = "lead to" if side == "input" else "start from"
            raise InputError(
                f"'{reference.node}' has no {side}, so no edge can {verb} it.", reference.location
            )
        if reference.port and reference.port not in ports:
            hint = (
                "That port has the opposite direction: start a new chain."
                if reference.port in opposite_ports
                else suggest_name(reference.port, ports)
            )
            raise InputError(
                f"'{reference.node}' has no {side} '{reference.port}'. {hint}", reference.location
            )
        return Port(f"{name}/{side}", side) if name in self.blocks else Port(name, reference.port or ports[0])

    def resolve_endpoint(self, reference: PortReference, prefix: str, side: str) -> Port:
        name = prefix + reference.node
        if reference.port or reference.node == side:
            position = "start" if reference.node == "input" else "end"
            raise InputError(
                f"'{reference.node}' has no ports, and can only {position} a chain.", reference.location
            )
        self.locations.setdefault(name, self.locations[prefix[:-1]] if prefix else reference.location)
        if prefix:
            self.junctions[name] = reference.node
        else:
            self.nodes[name] = Input() if reference.node == "input" else Output()
            self.parameters.setdefault(name, LocatedMapping(reference.location))
        return Port(name, side)


def _is_bypassed(written: LocatedMapping) -> bool:
    try:
        return "bypass" in written and TypeAdapter(bool).validate_python(written["bypass"])
    except ValidationError:
        raise InputError("'bypass' should be true or false.", written.locate_value("bypass")) from None
