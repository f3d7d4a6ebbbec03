"""The content of a diagram: boxes and edges, without positions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from flowbss.graph.edges import ENDPOINTS
from flowbss.graph.model import Port

ROLE_COLORS = {
    "separator": ("#e1edfb", "#1f66a8"),
    "estimator": ("#eee7fa", "#6b4fb0"),
    "channel": ("#fdeeda", "#b3620f"),
    "source": ("#e2f4e8", "#24794f"),
    "measure": ("#fbe6ec", "#ad3a63"),
    "sink": ("#dff3f4", "#1c7680"),
    "utility": ("#f0f2f5", "#5b6674"),
}
"""The fill and stroke of each role. A block takes the first of these roles that it contains."""

type Shape = Literal[
    "node", "block", "bypassed", "endpoint", "port", "gain", "triangle", "sum", "product", "delay", "gap"
]
CIRCLES = ("sum", "product")
SYMBOLS = (*CIRCLES, "gain", "triangle", "delay", "gap")
"""The shapes whose title is a formula. A `gain` is a matrix in a square, as part of a node."""


@dataclass(eq=False)
class Box:
    shape: Shape
    title: str
    type_name: str = ""
    parameters: Sequence[str] = ()
    role: str = "utility"
    subdiagram: DiagramModel | None = None
    is_adaptive: bool = False
    annotation: str = ""
    """The node's name, beside a symbol that has no space for it."""
    weights: Sequence[complex] = ()


class DiagramEdge(NamedTuple):
    source: Port
    target: Port
    label: str = ""
    """The formula of the signal at its source."""
    channel_count: int | None = None
    """None for a scalar, a record, or an unknown count."""
    is_feedback: bool = False
    ordinal: int | None = None
    """Its position among several edges into one port, from 1, unless they commute."""
    target_label: str = ""
    sign: str = ""
    """The sign or the weight with which it enters a sum."""

    @property
    def port_names(self) -> list[str]:
        """The names to show at its source and its target. A main port has none, and a label replaces one.

        A port with the name of the node that feeds it needs none either.
        """
        ends = (self.source, self.label), (self.target, self.target_label)
        names = ["" if is_main_port(port) or label else port.name for port, label in ends]
        return [names[0], "" if names[1] == self.source.node else names[1]]


@dataclass
class DiagramModel:
    """One level of a diagram. In a subdiagram, each port of the parent is a box with that port's name."""

    boxes: dict[str, Box]
    edges: list[DiagramEdge]
    grid: Sequence[str] = ()

    @cached_property
    def in_degrees(self) -> Counter[Port]:
        return Counter(edge.target for edge in self.edges)


def is_main_port(port: Port) -> bool:
    return port.name in ENDPOINTS
