"""Chains such as `a -> b.port -> z^-1 -> c`, and the validation of a graph's edges."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import networkx as nx

from flowbss.errors import InputError, LocatedString, SourceLocation
from flowbss.graph.model import Edge, Graph, Port

ENDPOINTS = ("input", "output")
MAX_DELAY = 2**20
NAME = re.compile(r"[^\W\d][\w-]*")
DELAY = re.compile(r"z\s*\^\s*[({]?\s*-\s*([0-9]{1,20})\s*[)}]?")


class PortReference(NamedTuple):
    """`node` or `node.port`, as written in a chain."""

    node: str
    port: str
    location: SourceLocation

    def __str__(self) -> str:
        return f"{self.node}.{self.port}" if self.port else self.node


def parse_chain(chain: Any, location: SourceLocation) -> Iterator[tuple[PortReference, PortReference, int]]:
    """The source, target and delay of each edge in a chain."""
    if not isinstance(chain, LocatedString) or "->" not in chain:
        location = chain.location if isinstance(chain, LocatedString) else location
        raise InputError("an edge is a chain such as 'a -> b -> c.port'.", location)
    previous, delay, offset = None, 0, 0
    for part in chain.split("->"):
        token, location = part.strip(), chain.location
        if location.line:
            location = location._replace(column=location.column + offset + len(part) - len(part.lstrip()))
        offset += len(part) + len("->")
        node, dot, port = token.partition(".")
        if (match := DELAY.fullmatch(token)) and previous:
            delay += int(match[1])
            if not 1 <= delay <= MAX_DELAY:
                raise InputError(f"a delay can be from z^-1 to z^-{MAX_DELAY}.", location)
        elif NAME.fullmatch(node) and (not dot or NAME.fullmatch(port)):
            reference = PortReference(node, port, location)
            if previous:
                yield previous, reference, delay
            previous, delay = reference, 0
        else:
            actual = f"'{token}'" if token else "nothing"
            expected = "a node, node.port, or a delay such as z^-1" if previous else "a node or node.port"
            raise InputError(f"expected {expected}, but found {actual}. Write one chain to a line.", location)
    if delay:
        raise InputError("a chain can't end with a delay. Add the node that it leads to.", location)


def check_node_name(name: str, location: SourceLocation | None) -> None:
    if name in ENDPOINTS or not NAME.fullmatch(name):
        rule = "a name is a letter, then letters, digits, _ or -"
        reason = "that is one of the graph's endpoints" if name in ENDPOINTS else rule
        raise InputError(f"a node can't be called '{name}': {reason}. Rename it.", location)


def find_edge_errors(graph: Graph, locations: dict[str, SourceLocation]) -> Iterator[InputError]:
    """Every input needs one edge, and every cycle a delay. `locations` are of nodes and junctions."""
    incoming: dict[Port, Edge] = {}
    for edge in graph.written_edges:
        node = graph.nodes.get(edge.target.node)
        accepts_multiple = node and node.accepts_multiple_edges and edge.target.name == "input"
        if edge.target in incoming and not accepts_multiple:
            yield InputError(
                f"'{edge.target}' already has an edge, from '{incoming[edge.target].source}'. "
                "Name another port, or join the two signals in a node that adds or merges them.",
                edge.location,
                edge.target.node,
            )
        incoming[edge.target] = edge
    required = [Port(name, "input") for name in graph.junctions]
    for name, node in graph.nodes.items():
        required += [Port(name, port) for port in node.inputs if port not in node.optional]
    for port in required:
        if port not in incoming:
            label = str(port).removesuffix("/input")
            message = (
                f"nothing is connected to '{label}'. Add an edge such as 'NODE -> {label.split('/')[-1]}'."
            )
            yield InputError(message, locations[port.node], port.node)
    if any(Port(name, "input") not in incoming for name in graph.junctions):
        return  # Cycles are found through the junctions.
    if not nx.is_directed_acyclic_graph(graph.dag):
        cycle = [link[0] for link in nx.find_cycle(graph.dag)]
        closing = next(edge for edge in graph.get_incoming_edges(cycle[0]) if edge.source.node == cycle[-1])
        yield InputError(
            f"the cycle {' -> '.join([*cycle, cycle[0]])} has no delay. "
            f"Add one, as in '{closing.source} -> z^-1 -> {closing.target}'.",
            closing.location,
            cycle[0],
        )
