"""A validated graph."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import networkx as nx

from flowbss.errors import InputError, SourceLocation, suggest_name
from flowbss.graph.document import LocatedMapping
from flowbss.node import Node

if TYPE_CHECKING:
    type Network = nx.DiGraph[str]


class Port(NamedTuple):
    node: str
    name: str

    def __str__(self) -> str:
        return self.node if self.name in ("input", "output") else f"{self.node}.{self.name}"


class Edge(NamedTuple):
    source: Port
    target: Port
    delay: int
    location: SourceLocation
    position: int
    """Its index in `written_edges`, which distinguishes edges that are otherwise equal."""


class Input(Node):
    """The graph's `input`, until a file or an array replaces it."""

    role = "source"
    inputs: ClassVar = {}


class Output(Node):
    """The graph's `output`, until a file or an array replaces it."""

    role = "sink"
    outputs: ClassVar = {}
    is_sink = True

    def process(self, *arguments: Any) -> None:
        pass


@dataclass(frozen=True)
class Graph:
    """Blocks are flattened: the node `ica` in the block `separator` is called `separator/ica`."""

    name: str
    description: str
    samples: int | None
    seed: int
    sample_rate: float | None
    document: LocatedMapping
    """The graph as it was written, with overrides."""
    resolved: LocatedMapping
    """The same with each `$param` substituted."""
    nodes: Mapping[str, Node]
    parameters: Mapping[str, LocatedMapping]
    """Each node's parameters as they were written."""
    written_edges: tuple[Edge, ...]
    """The edges as they were written: they may end at junctions."""
    junctions: Mapping[str, str]
    """Names that only pass a signal on: a bypassed node (with its type), or a block's input or output."""
    blocks: Mapping[str, str]
    """For each block, the name or path of its graph."""
    notes: tuple[str, ...]
    """What followed from the overrides, such as an edge that was cut."""
    files: tuple[Path, ...]
    """The graph's file and those of its blocks."""
    bundled_sources: Mapping[str, str]
    """The YAML of each bundled graph that it uses, for checkpoints."""

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        """The edges from node to node."""
        return tuple(
            self.resolve_junctions(e) for e in self.written_edges if e.target.node not in self.junctions
        )

    @cached_property
    def dag(self) -> Network:
        """The nodes, and the edges that have no delay."""
        return self.build_network(edge for edge in self.edges if not edge.delay)

    @cached_property
    def components(self) -> list[list[str]]:
        """The strongly connected components in execution order: each is one node, or a feedback loop."""
        rank = {name: i for i, name in enumerate(nx.topological_sort(self.dag))}
        if not any(edge.delay for edge in self.edges):
            return [[name] for name in rank]
        condensed = nx.condensation(self.build_network(self.edges))
        members = {i: sorted(condensed.nodes[i]["members"], key=rank.__getitem__) for i in condensed}
        order = nx.lexicographical_topological_sort(condensed, key=lambda i: rank[members[i][0]])
        return [members[i] for i in order]

    @cached_property
    def _incoming_edges(self) -> dict[str, list[Edge]]:
        incoming: dict[str, list[Edge]] = {name: [] for name in self.nodes}
        for edge in self.edges:
            incoming[edge.target.node].append(edge)
        return incoming

    @cached_property
    def _junction_inputs(self) -> dict[str, Edge]:
        return {edge.target.node: edge for edge in self.written_edges if edge.target.node in self.junctions}

    def build_network(self, edges: Iterable[Edge]) -> Network:
        network: Network = nx.DiGraph()
        for name, node in self.nodes.items():
            network.add_node(name, node=node, type=type(node).__name__)
        network.add_edges_from((edge.source.node, edge.target.node) for edge in edges)
        return network

    def get_incoming_edges(self, name: str, port: str | None = None) -> list[Edge]:
        return [edge for edge in self._incoming_edges[name] if port in (None, edge.target.name)]

    def get_external_edges(self, component: list[str]) -> list[Edge]:
        """The edges into a component from other nodes."""
        return [e for name in component for e in self._incoming_edges[name] if e.source.node not in component]

    def is_loop(self, component: list[str]) -> bool:
        return any(edge.source.node in component for edge in self._incoming_edges[component[0]])

    def resolve_junctions(self, edge: Edge) -> Edge:
        """The edge from the node that produces its signal, back through any connected junctions."""
        for _ in range(len(self.junctions) + 1):
            if edge.source.node not in self._junction_inputs:
                return edge
            upstream = self._junction_inputs[edge.source.node]
            edge = edge._replace(source=upstream.source, delay=edge.delay + upstream.delay)
        raise InputError("this loop has no node left in it. Remove it, or bypass fewer nodes.", edge.location)

    def find_output_port(self, text: str, location: SourceLocation) -> Port:
        """The output that a user means by `node` or `node.port`."""
        name, _, port = text.partition(".")
        name = f"{name}/output" if name in self.blocks else name
        if name in self.junctions:
            return Port(name, "output")
        if name not in self.nodes:
            hint = suggest_name(name, [*self.nodes, *self.blocks])
            raise InputError(f"there is no node '{name}'. {hint}", location)
        outputs = self.nodes[name].outputs
        if not outputs:
            remedy = "Use -o FILE." if name == "output" else "Save a signal that leads to it."
            raise InputError(f"'{name}' has no output port. {remedy}", location)
        if port and port not in outputs:
            is_input = port in self.nodes[name].inputs
            hint = (
                "That is an input: save the node that feeds it." if is_input else suggest_name(port, outputs)
            )
            raise InputError(f"'{name}' has no output '{port}'. {hint}", location)
        return Port(name, port or next(iter(outputs)))

    def attach_nodes(self, nodes: Mapping[str, Node], sources: Mapping[str, Port] | None = None) -> Self:
        """A copy in which these nodes replace those of the same name, or are new sinks fed by `sources`."""
        location = SourceLocation("")
        edges = [
            Edge(port, Port(name, "input"), 0, location, position)
            for position, (name, port) in enumerate((sources or {}).items(), len(self.written_edges))
        ]
        return replace(
            self,
            nodes={**self.nodes, **nodes},
            parameters={**self.parameters, **dict.fromkeys(nodes, LocatedMapping(location))},
            written_edges=(*self.written_edges, *edges),
        )
