"""The canvas's geometry, in grid cells: the placement and routing of `flowbss draw`, with fixed ports."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from flowbss.graph.edges import ENDPOINTS
from flowbss.graph.model import Port
from flowbss.visualization.diagram.geometry import EAST, WEST, Point, Rect, simplify_path
from flowbss.visualization.diagram.model import Box, DiagramEdge, DiagramModel
from flowbss.visualization.diagram.placement import place_boxes
from flowbss.visualization.diagram.routing import Pin, Router
from flowbss.visualization.diagram.topology import Topology

HEADER_HALF_HEIGHT, ROW_HEIGHT, STUB_LENGTH, ENDPOINT_GAP = 3, 2, 2, 10
MAX_COORDINATE = 2000
DELAY_EXTENT = Rect(-1, -1, 1, 1)


class Outline(NamedTuple):
    """A box's extent about its origin, which is level with its main ports, and its ports from the top."""

    name: str
    extent: Rect
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


class CanvasLayout(NamedTuple):
    origins: dict[str, Point]
    mirrored: frozenset[str]
    """The boxes on a feedback path, whose inputs are on the right."""
    routes: list[list[Point]]
    """One for each connection."""
    branch_indices: set[int]
    """The routes that start on another route from the same port."""


def measure_box(character_count: float, row_count: int) -> Rect:
    half_width = min(max(math.ceil(0.39 * character_count + 1.2), 4), 12)
    bottom = HEADER_HALF_HEIGHT + ROW_HEIGHT * row_count + bool(row_count)
    return Rect(-half_width, -HEADER_HALF_HEIGHT, half_width, bottom)


def get_port_offset(index: int) -> int:
    return index and HEADER_HALF_HEIGHT + ROW_HEIGHT * index - 1


def compute_layout(
    outlines: tuple[Outline, ...],
    diagram_edges: tuple[DiagramEdge, ...],
    connections: tuple[tuple[Port, Port], ...],
    pinned: tuple[tuple[str, Point], ...],
) -> CanvasLayout:
    """Boxes go by their index, so that a rename finds its layout in the cache."""
    keys = {box.name: str(index) for index, box in enumerate(outlines) if box.name not in ENDPOINTS}
    names = {key: name for name, key in keys.items()}

    def convert_port(port: Port) -> Port:
        return Port(keys.get(port.node, port.node), port.name)

    layout = _compute_indexed_layout(
        tuple(box._replace(name=keys.get(box.name, box.name)) for box in outlines),
        tuple(
            e._replace(source=convert_port(e.source), target=convert_port(e.target)) for e in diagram_edges
        ),
        tuple((convert_port(source), convert_port(target)) for source, target in connections),
        tuple((keys.get(name, name), point) for name, point in pinned),
    )
    origins = {names.get(key, key): point for key, point in layout.origins.items()}
    return layout._replace(
        origins=origins, mirrored=frozenset(names.get(key, key) for key in layout.mirrored)
    )


@lru_cache(maxsize=64)
def _compute_indexed_layout(
    outlines: tuple[Outline, ...],
    diagram_edges: tuple[DiagramEdge, ...],
    connections: tuple[tuple[Port, Port], ...],
    pinned: tuple[tuple[str, Point], ...],
) -> CanvasLayout:
    """`diagram_edges` also pass through the boxes of delays, which reserve space for their labels."""
    boxes = {outline.name: outline for outline in outlines}
    origins, mirrored = _place_automatically(outlines, diagram_edges)
    pins = {name: point for name, point in pinned if max(map(abs, point)) <= MAX_COORDINATE}
    origins = {name: point for name, point in (pins | origins | pins).items() if name in boxes}
    rects: dict[str, Rect] = {}
    for name in [*origins, *sorted(boxes.keys() - origins.keys())]:
        x, y = origins.get(name) or _place_endpoint(name, rects.values(), origins.values())
        while any(_is_overlapping(boxes[name].extent.translate_by(x, y), rect) for rect in rects.values()):
            y += 1
        origins[name], rects[name] = (x, y), boxes[name].extent.translate_by(x, y)

    def build_pin(port: Port, is_output: bool) -> Pin:
        box, rect = boxes[port.node], rects[port.node]
        y = origins[port.node][1] + get_port_offset(
            (box.outputs if is_output else box.inputs).index(port.name)
        )
        is_east = is_output != (port.node in mirrored)
        return Pin((rect.right if is_east else rect.left, y), EAST if is_east else WEST, STUB_LENGTH)

    ends = [(build_pin(source, True), build_pin(target, False)) for source, target in connections]
    router, routes = Router(rects.values(), [], len(ends)), {}
    for index in sorted(range(len(ends)), key=lambda i: math.dist(ends[i][0].point, ends[i][1].point)):
        start, end = ends[index]
        routes[index] = simplify_path(router.route_edge(connections[index][0], [start], [end]))
    branch_indices = {index for index, route in routes.items() if route[0] != ends[index][0].point}
    return CanvasLayout(origins, mirrored, [routes[index] for index in range(len(ends))], branch_indices)


@lru_cache(maxsize=64)
def _place_automatically(
    outlines: tuple[Outline, ...], edges: tuple[DiagramEdge, ...]
) -> tuple[dict[str, Point], frozenset[str]]:
    """An endpoint without edges is left out."""
    connected = {port.node: DELAY_EXTENT for edge in edges for port in (edge.source, edge.target)}
    extents = {box.name: box.extent for box in outlines if box.name in connected or box.name not in ENDPOINTS}
    boxes = {name: Box("endpoint" if name in ENDPOINTS else "node", name) for name in extents}
    boxes |= {name: Box("delay", name) for name in connected if name not in extents}
    if not boxes:
        return {}, frozenset()
    model = DiagramModel(boxes, list(edges))
    topology = Topology(model)
    return place_boxes(model, topology, connected | extents), frozenset(topology.return_boxes)


def _place_endpoint(name: str, rects: Iterable[Rect], origins: Iterable[Point]) -> Point:
    if not (bounds := [x for rect in rects for x in (rect.left, rect.right)]):
        return 0, 0
    if name == "input":
        return min(bounds) - ENDPOINT_GAP, min(origins)[1]
    return max(max(bounds) + ENDPOINT_GAP, min(bounds) + 8 * ENDPOINT_GAP), max(origins)[1]


def _is_overlapping(a: Rect, b: Rect) -> bool:
    return a.left < b.right + 3 and b.left < a.right + 3 and a.top <= b.bottom and b.top <= a.bottom
