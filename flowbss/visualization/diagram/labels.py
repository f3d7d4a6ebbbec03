"""The positions of the text along edges and beside symbols."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise

from flowbss.graph.model import Port
from flowbss.visualization.diagram.geometry import Point, Rect, compute_offset, simplify_path
from flowbss.visualization.diagram.model import DiagramEdge, DiagramModel
from flowbss.visualization.diagram.routing import Router
from flowbss.visualization.diagram.typography import Text, typeset_label

MAX_DISTANCE = 16  # From the end of an edge to its label.
COLLISION_COST, AMBIGUITY_COST = 10, 3  # In cells of that distance.

type Route = tuple[DiagramEdge, list[Point]]


class LabelPlacer:
    def __init__(self, router: Router) -> None:
        self.labels: list[tuple[Text, float, float]] = []  # With their centers.
        self.slashes: list[tuple[float, float]] = []
        self.points: set[Point] = set()
        self._router = router
        self._net_points: dict[Port, set[Point]] = defaultdict(set)

    def place_labels(self, model: DiagramModel, routes: list[Route], rects: Mapping[str, Rect]) -> None:
        """What describes a signal appears once, on the first of its edges."""

        def is_outer_signal(edge: DiagramEdge) -> bool:
            return any(model.boxes[port.node].shape == "port" for port in (edge.source, edge.target))

        first_routes = {edge.source: (edge, path) for edge, path in reversed(routes)}.values()
        labels = {edge.source: edge.label for edge, _ in routes if edge.label}
        for edge, path in routes:
            self._net_points[edge.source].update(path)
            if edge.sign:  # To the left of the arrow, so that each sign has its own quadrant.
                _, dy = compute_offset(*path[-2:])
                self._place_along(edge, typeset_label(edge.sign), path[-2::-1], side=dy or 1)
        for edge, path in first_routes:
            if edge.channel_count and not is_outer_signal(edge):
                self._place_channel_count(edge, path)
        for edge, path in first_routes:
            if label := labels.get(edge.source):
                self._place_along(edge, typeset_label(label), path[1:])
            elif name := edge.port_names[0]:
                self._place_along(edge, Text(name), path[1:])
        for edge, path in routes:
            if edge.target_label:
                self._place_along(edge, typeset_label(edge.target_label), path[-2::-1])
            if name := edge.port_names[1]:
                self._place_along(edge, Text(name), path[-2::-1])
            if edge.ordinal:
                self._place_along(edge, Text(f"#{edge.ordinal}", 7.5), path[-2::-1])
        for name, box in model.boxes.items():
            if box.annotation:
                self._place_around(Text(box.annotation, 7.5), rects[name])

    def _place_channel_count(self, edge: DiagramEdge, path: list[Point]) -> None:
        text, (dx, dy) = Text(str(edge.channel_count), 8), compute_offset(*path[:2])
        distance = min(path.index(simplify_path(path)[1]) / 2 + 0.3, 1.8)
        x, y = path[0][0] + dx * distance, path[0][1] + dy * distance
        self.slashes.append((x, y))
        offset = text.width / 2 + 0.8
        beside = [(0, x + offset, y), (1, x - offset, y)] if dy else [(0, x, y + 1.2), (1, x, y - 1.2)]
        self._place_best(text, beside, self._net_points[edge.source])

    def _place_along(self, edge: DiagramEdge, text: Text, path: list[Point], side: int = 1) -> None:
        """Near the start of `path`, and by preference above it, or on the `side` that is 1 for the right."""
        half_width, candidates = text.width / 2, []
        for index, ((x, y), next_point) in enumerate(pairwise(path[:MAX_DISTANCE])):
            dx, dy = compute_offset((x, y), next_point)
            if dy:
                candidates += [(index, x + s * (half_width + 0.7), y + dy / 2) for s in (side, -side)]
            else:
                candidates += [(index, x + dx * (half_width - 0.3), y + s * 1.3) for s in (-1, 1)]
        self._place_best(text, candidates, self._net_points[edge.source])

    def _place_around(self, text: Text, rect: Rect) -> None:
        x, offset = (rect.left + rect.right) / 2, text.width / 2 + 1
        rows = [(0, rect.top - 1.2), (0, rect.bottom + 1.2), (2, rect.top - 2.8), (2, rect.bottom + 2.8)]
        candidates = [(cost + abs(side), x + side * offset, y) for side in (0, 1, -1) for cost, y in rows]
        self._place_best(text, candidates, set())

    def _place_best(
        self, text: Text, candidates: Iterable[tuple[int, float, float]], net: set[Point]
    ) -> None:
        """Each candidate has a cost and a center. An adjacent edge outside `net` adds to the cost."""
        boxes, edges, half_width = self._router.box_points, self._router.edge_points, text.width / 2 + 0.25
        scored = []
        for cost, x, y in candidates:
            left, right = math.ceil(x - half_width), math.floor(x + half_width)
            rect = Rect(left, math.ceil(y - 0.75), max(left, right), math.floor(y + 0.75))
            collision_count = sum(p in boxes or p in edges or p in self.points for p in rect.iterate_points())
            is_ambiguous = any(p in edges and p not in net for p in rect.add_margin(1).iterate_points())
            scored.append(
                (cost + COLLISION_COST * collision_count + AMBIGUITY_COST * is_ambiguous, rect, x, y)
            )
        _, rect, x, y = min(scored, key=lambda candidate: candidate[0])
        self.points.update(rect.iterate_points())
        self.labels.append((text, x, y))
