"""The positions of a diagram's boxes, edges and labels, as a pure function of its model.

A subdiagram is laid out first, and sizes its box.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import chain

from flowbss.graph.model import Port
from flowbss.visualization.diagram import geometry
from flowbss.visualization.diagram.geometry import EAST, NORTH, SOUTH, WEST, Point, Rect, compute_offset
from flowbss.visualization.diagram.labels import LabelPlacer, Route
from flowbss.visualization.diagram.model import CIRCLES, SYMBOLS, Box, DiagramEdge, DiagramModel, is_main_port
from flowbss.visualization.diagram.placement import ARROW_LENGTH, measure_label, place_boxes
from flowbss.visualization.diagram.routing import Pin, Router
from flowbss.visualization.diagram.topology import BAR_THRESHOLD, Topology
from flowbss.visualization.diagram.typography import typeset_caption, typeset_symbol

MARGIN = 2


class Layout:
    def __init__(self, model: DiagramModel, min_width: int = 0, flow: int = 1) -> None:
        """`flow` is 1 for a diagram that runs from left to right, and -1 for its mirror image."""
        self.model, self.flow = model, flow
        self._topology = topology = Topology(model)
        self.flows = {name: -flow if name in topology.return_boxes else flow for name in model.boxes}
        self.sublayouts: dict[str, tuple[Layout, Point]] = {}  # With the offset from their box's origin.
        self.routes: list[Route] = []
        self.branch_points: list[Point] = []
        extents = {name: self._measure_box(name, box) for name, box in model.boxes.items()}
        for row in topology.sink_rows.values():
            y = max(extents[name].bottom for name in row)
            extents |= {name: extents[name]._replace(top=-y, bottom=y) for name in row}
        self.origins = {name: (flow * x, y) for name, (x, y) in place_boxes(model, topology, extents).items()}
        self.rects = {name: extent.translate_by(*self.origins[name]) for name, extent in extents.items()}
        self.ports = {name: self.origins[name] for name, box in model.boxes.items() if box.shape == "port"}
        adaptive_rects = [self.rects[name] for name, box in model.boxes.items() if box.is_adaptive]
        diagonal_points = [point for rect in adaptive_rects for point in list_diagonal_points(rect)]
        router = Router(self.rects.values(), diagonal_points, len(model.edges))
        self._route_edges(router)
        placer = LabelPlacer(router)
        placer.place_labels(model, self.routes, self.rects)
        self.labels, self.slashes = placer.labels, placer.slashes
        rects = [rect for name, rect in self.rects.items() if name not in self.ports] or self.rects.values()
        bends = [geometry.simplify_path(path)[1:-1] for _, path in self.routes]
        corners = [rect.corners for rect in rects]
        points = chain(placer.points, diagonal_points, self.branch_points, *bends, *corners)
        bounds = geometry.compute_bounds(points).add_margin(MARGIN)
        width = max(bounds.right - bounds.left, min_width)
        self.bounds = bounds._replace(right=bounds.left + width + width % 2)

    def _measure_box(self, name: str, box: Box) -> Rect:
        """The box's extent about its origin, which is level with its main ports."""
        in_degree = self.model.in_degrees[Port(name, "input")]
        forward_count = sum(edge not in self._topology.return_edges for edge in self._topology.incoming[name])
        bar_height = 5 * max(forward_count, 1) if in_degree > BAR_THRESHOLD else 0
        if box.shape in CIRCLES and bar_height:
            x, y = 2, bar_height
        elif box.shape in (*CIRCLES, "gap", "port"):
            x = y = int(box.shape != "port")
        elif box.shape == "triangle":  # Its text must end where the triangle is still as high.
            x = max(math.ceil(0.75 * typeset_symbol(box).width + 0.2), 2)
            y = 2 if x <= 3 else 3
        elif box.shape in SYMBOLS:
            x, y = max(math.ceil(typeset_symbol(box).width / 2 + 0.4), 2), 2
        else:
            lines = typeset_caption(box)
            width, height = max(line.width for line in lines), sum(line.height for line in lines)
            if box.subdiagram:
                sublayout = Layout(box.subdiagram, math.ceil(width) + 3, self.flows[name])
                (left, top, right, bottom), ports = sublayout.bounds, sublayout.ports
                x = (left + right) // 2
                _, y = ports.get("input") or ports.get("output") or (0, (top + bottom) // 2)
                self.sublayouts[name] = sublayout, (-x, -y)
                return Rect(left, top - math.ceil(height), right, bottom).translate_by(-x, -y)
            border = 0.4 * (box.shape == "block")
            x, y = math.ceil(width / 2 + 1 + border), max(math.ceil(height / 2 + 0.65 + border), bar_height)
        return Rect(-x, -y, x, y)

    def _route_edges(self, router: Router) -> None:
        topology = self._topology
        list_pins = cache(lambda *arguments: list(self._generate_pins(*arguments)))

        def get_priority(edge: DiagramEdge) -> tuple[bool, bool, bool, int]:
            x, y = compute_offset(self.origins[edge.source.node], self.origins[edge.target.node])
            is_return = edge in topology.return_edges
            return x != 0 and y != 0, edge not in topology.main_path, is_return, abs(x) + abs(y)

        for name, box in self.model.boxes.items():
            if box.shape in CIRCLES and self.model.in_degrees[Port(name, "input")] <= BAR_THRESHOLD:
                inputs, outputs = Port(name, "input"), Port(name, "output")
                router.reserve_pins(list_pins(inputs, False, False, 0) + list_pins(outputs, True, False, 0))
        for edge in sorted(self.model.edges, key=get_priority):
            is_branch, is_return = bool(router.net_points.get(edge.source)), edge in topology.return_edges
            # A grid has no gaps reserved for labels.
            labels = ("", "") if self.model.grid else (edge.label, edge.target_label)
            starts = list_pins(edge.source, True, is_return, measure_label(labels[0]))
            ends = list_pins(edge.target, False, is_return, measure_label(labels[1]))
            path = router.route_edge(edge.source, starts, ends)
            self.routes.append((edge, path))
            self.branch_points += path[:is_branch]

    def _generate_pins(
        self, port: Port, is_output: bool, is_return: bool, label_length: int
    ) -> Iterator[Pin]:
        """Where an edge may attach. A main port is at the center of its side, and other ports avoid that."""
        box, rect, (x, y) = self.model.boxes[port.node], self.rects[port.node], self.origins[port.node]
        centers = {EAST: (rect.right, y), SOUTH: (x, rect.bottom), WEST: (rect.left, y), NORTH: (x, rect.top)}
        side, opposite = (EAST, WEST) if is_output == (self.flows[port.node] > 0) else (WEST, EAST)
        is_short = box.shape == "gap" or (is_output and box.shape in SYMBOLS and bool(self.model.grid))
        stub = 1 if is_short else 3 if is_output and box.shape != "port" else ARROW_LENGTH
        stub += box.shape in CIRCLES and not is_output and not self.model.grid  # For its sign.
        side_pin = Pin(centers[side], side, max(stub, label_length))
        sublayout, (_, y_offset) = self.sublayouts.get(port.node, (None, (0, 0)))
        is_main, in_degree = is_main_port(port), self.model.in_degrees[port]
        is_on_return_path = port.node in self._topology.return_boxes
        if (
            box.shape == "triangle"
            or (box.shape in CIRCLES and in_degree < 2)
            or (is_on_return_path and is_main and not sublayout)
        ):
            yield side_pin
        elif box.shape in SYMBOLS and in_degree <= BAR_THRESHOLD:
            yield side_pin
            directions = (NORTH, SOUTH) if box.shape in CIRCLES else (NORTH, SOUTH, opposite)
            for direction in directions:
                yield Pin(centers[direction], direction, stub, 10 * (box.shape == "delay"))
        elif sublayout and port.name in sublayout.ports:
            port_y = y + y_offset + sublayout.ports[port.name][1]
            yield Pin((centers[side][0], port_y), side, max(stub, label_length))
        elif [edge.target for edge in self._topology.bus_edges if edge.target.node == port.node] == [port]:
            yield Pin(centers[opposite], opposite, measure_label(port.name) + 1)
        elif is_main and port.node in self._topology.row_sinks:
            yield Pin(centers[SOUTH], SOUTH, stub)
        elif (is_main and in_degree < 2) or (is_output and self._topology.has_one_output(port.node)):
            yield side_pin
            if is_return:
                yield Pin(centers[SOUTH], SOUTH, stub)
        else:
            stub = stub if is_main else 3  # For the port's name.
            is_sink = not (is_main or self._topology.outgoing[port.node])  # Its reference comes from above.
            for direction, side_cost in (NORTH, 0), (SOUTH, 20 * is_sink):
                for pin_x in range(rect.left + 1, rect.right):
                    if (pin_x - x) % 2 == 0:
                        cost = side_cost + 1.3 * abs(pin_x - x)
                        yield Pin((pin_x, centers[direction][1]), direction, stub, cost)
            for pin_y in range(rect.top + 1, rect.bottom):
                if (is_main or abs(pin_y - y) > 1) and (box.shape not in CIRCLES or (pin_y - y) % 2 == 0):
                    cost = min(1.3 * abs(pin_y - y), 6) + (0 if is_main else 60)
                    if is_return and is_output and pin_y == rect.bottom - 1:  # It turns down and back.
                        cost = 0
                    yield Pin((centers[side][0], pin_y), side, stub, cost)


def list_diagonal_points(rect: Rect) -> list[Point]:
    """The grid points of an adaptive box's arrow, which passes behind its center, from tail to head."""
    x, y, half_height = (
        (rect.left + rect.right) // 2,
        (rect.top + rect.bottom) // 2,
        (rect.bottom - rect.top) // 2,
    )
    is_square = rect.right - rect.left == rect.bottom - rect.top
    reach = min(half_height, rect.right - x) + (1 if is_square else 2)
    return [(x + i, y - i) for i in range(-reach, reach + 1)]
