"""The actions of the editor's canvas, as changes to a graph's text."""

import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import count, groupby
from typing import Any

from flowbss.errors import InputError, LocatedString, SourceLocation
from flowbss.graph.document import LocatedMapping
from flowbss.graph.edges import MAX_DELAY, NAME, PortReference, check_node_name
from flowbss.graph.editing import splicing
from flowbss.graph.overrides import find_node_type
from flowbss.graph.registry import Registry
from flowbss.graph.rewiring import Link, Rewiring
from flowbss.graph.syntax import parse_document
from flowbss.node import Node

LOCATION = SourceLocation("graph", 1, 1)
NO_LOCATION = SourceLocation("")


class GraphDocument:
    """A graph's text, which may be incomplete. An edge is given by its index in the order written.

    An action that raises `InputError` may leave a part of its change, so use a new document after one.
    """

    def __init__(self, text: str, registry: Registry) -> None:
        self.text, self.registry = text, registry

    def parse_content(self) -> LocatedMapping:
        content = parse_document(self.text, LOCATION) or LocatedMapping(LOCATION)
        if isinstance(content, LocatedMapping):
            for key, empty in (
                ("nodes", LocatedMapping(LOCATION)),
                ("params", LocatedMapping(LOCATION)),
                ("edges", []),
            ):
                content[key] = content.get(key) or empty
                if not isinstance(content[key], type(empty)):
                    raise InputError(
                        f"'{key}' has the wrong form. Correct it in the text.", content.locate_key(key)
                    )
            return content
        raise InputError("a graph has 'nodes' and 'edges'. Correct the text.", LOCATION)

    def add_node(self, node: Mapping[str, Any]) -> str:
        """Add `{type: ...}` or `{graph: ...}`, and return the name that it gets."""
        label = str(node.get("type") or node["graph"]).rpartition("/")[2].partition(".")[0]
        name = self._choose_name(
            re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|\W", "_", label).lower()
        )
        self.set_value(["nodes", name], node)
        return name

    def duplicate_node(self, name: str) -> str:
        new_name = self._choose_name(name.rstrip("0123456789"))
        self.text = splicing.copy_entry(self.text, ["nodes", name], new_name)
        return new_name

    def delete_node(self, name: str) -> None:
        """With its edges and its diagram labels. `input` and `output` exist only as their edges."""
        rewiring = self._start_rewiring()
        rewiring.links = [link for link in rewiring.links if name not in (link.source.node, link.target.node)]
        rewiring.document["nodes"].pop(name, None)
        self._write_rewiring(rewiring)

    def replace_node(self, name: str, node: Mapping[str, Any]) -> list[str]:
        """As `--set NAME=NODE` does. Returns notes on the edges and nodes that go as a consequence."""
        self.set_value(["nodes", name], node)
        rewiring = self._start_rewiring()
        rewiring.cut_missing_ports(name, list(rewiring.links), [name])
        self._write_rewiring(rewiring)
        return rewiring.notes

    def rename_node(self, name: str, new_name: str) -> None:
        """Also in the edges, and in the keys and `rank` of `sweep` and `diagram`."""
        content = self.parse_content()
        check_node_name(new_name, None)
        if new_name != name and new_name in content["nodes"]:
            raise InputError(f"there is a node '{new_name}' already. Choose another name.")
        self.text = splicing.rename_key(self.text, ["nodes", name], new_name)
        in_chain = re.compile(rf"(^\s*|->\s*){re.escape(name)}(?=\s*$|\s*->|\.)")
        # A bare key means the param of that name, if there is one.
        in_key = re.compile(
            rf"(^|,\s*){re.escape(name)}(?=[./]{'' if name in content['params'] else r'|\s*,|$'})"
        )
        for span, is_chain in sorted(self._list_references(), key=lambda item: -item[0].start):
            value = (in_chain if is_chain else in_key).sub(lambda match: match[1] + new_name, span.value)
            if value != span.value:
                self.text = splicing.replace_scalar(self.text, span, value)

    def set_value(self, path: splicing.KeyPath, value: Any) -> None:
        """Set any key, such as `["nodes", "ica", "bypass"]` or `["params", "eta"]`."""
        self.text = splicing.set_value(self.text, path, value)

    def clear_value(self, path: splicing.KeyPath) -> None:
        """Remove a key, so that it takes its default."""
        if splicing.find_span(splicing.parse_spans(self.text), path):
            self.text = splicing.delete_value(self.text, path)

    def connect_ports(self, source: str, target: str) -> None:
        """The new edge replaces the one that its input had. One that closes a cycle gets a delay."""
        rewiring = self._start_rewiring()
        rewiring.connect_chains([LocatedString(f"{source} -> {target}")], NO_LOCATION)
        *others, new = rewiring.links
        reached = {new.target.node}
        for _ in others:
            reached |= {link.target.node for link in others if link.source.node in reached and not link.delay}
        new = new._replace(delay=int(new.source.node in reached))
        if (
            others
            and (last := others[-1]).target == new.source._replace(location=last.target.location)
            and not last.target.port
        ):
            new = new._replace(chain_index=last.chain_index)
        rewiring.links[-1] = new
        self._write_rewiring(rewiring)

    def delete_edge(self, index: int) -> None:
        rewiring = self._start_rewiring()
        del rewiring.links[index]
        self._write_rewiring(rewiring)

    def set_delay(self, index: int, delay: int) -> None:
        if not 0 <= delay <= MAX_DELAY:
            raise InputError(f"a delay can be from z^-1 to z^-{MAX_DELAY}.")
        rewiring = self._start_rewiring()
        rewiring.links[index] = rewiring.links[index]._replace(delay=delay)
        self._write_rewiring(rewiring)

    def insert_node(self, index: int, name: str) -> None:
        """Route an edge through the node's main ports."""
        rewiring = self._start_rewiring()
        link, middle = rewiring.links[index], PortReference(name, "", NO_LOCATION)
        rewiring.links[index : index + 1] = (
            link._replace(target=middle, delay=0),
            link._replace(source=middle),
        )
        self._write_rewiring(rewiring)

    def _choose_name(self, stem: str) -> str:
        stem = stem if NAME.fullmatch(stem) else "node"
        taken = {"input", "output", *self.parse_content()["nodes"]}
        return next(name for number in count(1) if (name := stem + str(number) * (number > 1)) not in taken)

    def _start_rewiring(self) -> Rewiring:
        content = self.parse_content()

        def get_type(name: str) -> type[Node]:
            with suppress(InputError):
                return find_node_type(content, name, self.registry)
            return Node

        return Rewiring(content, get_type)

    def _write_rewiring(self, rewiring: Rewiring) -> None:
        """From the last chain to the first, so that the indices stay valid."""
        old, new = (
            {index: list(group) for index, group in groupby(links, lambda link: link.chain_index)}
            for links in (rewiring.original_links, rewiring.links)
        )
        for index in sorted(old | new, reverse=True):
            if old.get(index) != new.get(index):
                self._write_chain(index, new.get(index, []), index in old)
        content = self.parse_content()
        for name in content["nodes"].keys() - rewiring.document["nodes"].keys():
            self.text = splicing.delete_value(self.text, ["nodes", name])
            labels = splicing.find_span(splicing.parse_spans(self.text), ["diagram", "labels"])
            for key in labels.children[::2] if labels else ():
                if key.value.partition(".")[0] == name:
                    self.clear_value(["diagram", "labels", key.value])

    def _write_chain(self, index: int, links: list[Link], exists: bool) -> None:
        chains: list[str] = []
        for previous, link in zip([None, *links], links, strict=False):
            if previous and str(previous.target) == str(link.source):
                chains[-1] += str(link).removeprefix(str(link.source))
            else:
                chains.append(str(link))
        if not exists:
            self.set_value(["edges", index], chains[0])
        elif not chains:
            self.text = splicing.delete_value(self.text, ["edges", index])
        elif span := splicing.find_span(splicing.parse_spans(self.text), ["edges", index]):
            self.text = splicing.replace_scalar(self.text, span, chains[0])
            for chain in reversed(chains[1:]):
                self.text = splicing.insert_item(self.text, ["edges"], index + 1, chain)

    def _list_references(self) -> list[tuple[splicing.Span, bool]]:
        """The scalars that may name a node, and whether each is a chain."""
        root = splicing.parse_spans(self.text)

        def list_children(*path: str) -> list[splicing.Span]:
            return span.children if (span := splicing.find_span(root, path)) else []

        def list_scalars(span: splicing.Span) -> list[splicing.Span]:
            return [leaf for child in span.children for leaf in list_scalars(child)] or [span]

        chains, keys = list_children("edges")[:], list_children("diagram", "labels")[::2]
        keys += list_children("diagram", "parameters") + list(
            filter(None, [splicing.find_span(root, ["sweep", "rank"])])
        )
        for entries in (
            list_children("sweep", "vary"),
            *(v.children for v in list_children("sweep", "variants")[1::2]),
        ):
            for key, value in zip(entries[::2], entries[1::2], strict=False):
                keys.append(key)
                chains += list_scalars(value) if key.value in ("connect", "disconnect") else []
        return [(span, True) for span in chains] + [(span, False) for span in keys]
