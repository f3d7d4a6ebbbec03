"""Changes to a graph's edges: from replacing, removing or bypassing a node, and from --connect."""

from collections.abc import Callable, Collection
from itertools import groupby
from typing import Any, NamedTuple

from flowbss.errors import InputError, LocatedString, SourceLocation
from flowbss.graph.document import LocatedMapping
from flowbss.graph.edges import PortReference, parse_chain
from flowbss.node import Node


class Link(NamedTuple):
    """An edge as it is written, and the index of its chain."""

    source: PortReference
    target: PortReference
    delay: int
    chain_index: int

    def __str__(self) -> str:
        return f"{self.source} -> {f'z^-{self.delay} -> ' * bool(self.delay)}{self.target}"


class Rewiring:
    """Edits a document in place. `get_type` gives a node's class, or `Node` for a block or an endpoint."""

    def __init__(self, document: LocatedMapping, get_type: Callable[[str], type[Node]]) -> None:
        self.document, self.get_type = document, get_type
        self.chains = document["edges"]
        self.links = self._parse_chains(self.chains, document.locate_value("edges"), 0)
        self.original_links = list(self.links)
        self.notes: list[str] = []

    def disconnect_chains(self, chains: list[Any], location: SourceLocation) -> None:
        """A port or delay that is left out matches the main port, or else any."""
        for query in self._parse_chains(chains, location, 0):
            matches = [
                link
                for link in self.links
                if (link.source.node, link.target.node) == (query.source.node, query.target.node)
                and query.source.port in ("", self._get_source_port(link))
                and query.target.port in ("", self._get_target_port(link))
                and query.delay in (0, link.delay)
            ]
            if not matches:
                edges = [f"'{link}'" for link in self.links if link.source.node == query.source.node]
                hint = f"From '{query.source.node}' there is {', '.join(edges) or 'none'}."
                raise InputError(f"there is no edge '{query}' to disconnect. {hint}", location)
            exact = [link for link in matches if self._get_ports(link) == self._get_ports(query)]
            self.links = [link for link in self.links if link not in (exact or matches)]

    def connect_chains(self, chains: list[Any], location: SourceLocation) -> None:
        """A new edge replaces the one that its input had."""
        added = self._parse_chains(chains, location, len(self.chains))
        for new in added:
            port = new.target.node, self._get_target_port(new)
            if not (self.get_type(port[0]).accepts_multiple_edges and port[1] == "input"):
                for old in [
                    link for link in self.links if (link.target.node, self._get_target_port(link)) == port
                ]:
                    self.links.remove(old)
                    if str(old) != str(new):
                        self.notes.append(f"The edge '{new}' replaces '{old}'.")
        self.links += added

    def remove_node(self, name: str) -> None:
        """Its main input passes to what its main output fed, as with a bypass."""
        incoming = [link for link in self.links if link.target.node == name != link.source.node]
        main = next((link for link in incoming if self._get_target_port(link) == "input"), None)
        if main and not self.is_record(main):
            for index, link in enumerate(self.links):
                if link.source.node == name and self._is_main_output(link):
                    self.links[index] = link._replace(source=main.source, delay=main.delay + link.delay)
        elif not main:  # What a source fed needs another one, so a main input is left to fail validation.
            self.links = [
                link for link in self.links if link.source.node != name or self._is_side_input(link)
            ]
        self.drop_node(name)

    def cut_missing_ports(self, name: str, candidates: list[Link], protected: Collection[str]) -> None:
        """Cut those candidates that use a port which the node's new type lacks."""
        node_type = self.get_type(name)
        missing = [
            link
            for link in self.links
            if link in candidates
            and (
                (link.target.node == name and self._get_target_port(link) not in node_type.inputs)
                or (link.source.node == name and link.source.port not in ("", *node_type.outputs))
            )
        ]
        self.notes += [f"The new '{name}' has no port for '{link}', so that edge is cut." for link in missing]
        self._cut_links(missing, protected, False)

    def drop_node(self, name: str, protected: Collection[str] = (), is_unused: bool = False) -> None:
        links = [link for link in self.links if name in (link.source.node, link.target.node)]
        self._cut_links(links, {name, *protected}, is_unused)
        self.document["nodes"] = self.document["nodes"].copy_without(name)

    def is_record(self, link: Link) -> bool:
        return link.source.port in self.get_type(link.source.node).record_outputs

    def write_edges(self) -> None:
        """Unchanged chains keep their text and location, and a changed one becomes a chain for each edge."""
        original = {
            index: list(links) for index, links in groupby(self.original_links, lambda link: link.chain_index)
        }
        chains = []
        for index, group in groupby(self.links, lambda link: link.chain_index):
            if (links := list(group)) == original.get(index):
                chains.append(self.chains[index])
            else:
                chains += [LocatedString(str(link), link.source.location) for link in links]
        self.document["edges"] = chains

    def _cut_links(self, links: list[Link], protected: Collection[str], is_unused: bool) -> None:
        """Also drop each node that loses a required input, and each that only fed a side input."""
        self.links = [link for link in self.links if link not in links]
        for link in links:
            source, target = link.source.node, link.target.node
            if target in self.document["nodes"] and target not in protected:
                port = self._get_target_port(link)
                is_fed = any(
                    (other.target.node, self._get_target_port(other)) == (target, port)
                    for other in self.links
                )
                if not is_fed and port not in self.get_type(target).optional:
                    self.notes.append(
                        f"'{target}' is dropped, since it has lost its input from '{link.source}'."
                    )
                    self.drop_node(target, protected)
            is_candidate = source in self.document["nodes"] and source not in protected
            is_read = any(other.source.node == source for other in self.links)
            if is_candidate and not is_read and (is_unused or link.target.port not in ("", "input")):
                self.notes.append(f"'{source}' is dropped, since it fed only '{link.target}'.")
                self.drop_node(source, protected, is_unused=True)

    def _parse_chains(self, chains: list[Any], location: SourceLocation, start: int) -> list[Link]:
        return [
            Link(*edge, index)
            for index, chain in enumerate(chains, start)
            for edge in parse_chain(chain, location)
        ]

    def _get_source_port(self, link: Link) -> str:
        return link.source.port or next(iter(self.get_type(link.source.node).outputs), "")

    def _get_target_port(self, link: Link) -> str:
        return link.target.port or "input"

    def _get_ports(self, link: Link) -> tuple[str, str]:
        return self._get_source_port(link), self._get_target_port(link)

    def _is_main_output(self, link: Link) -> bool:
        return link.source.port in ("", *list(self.get_type(link.source.node).outputs)[:1])

    def _is_side_input(self, link: Link) -> bool:
        return self._get_target_port(link) != "input"
