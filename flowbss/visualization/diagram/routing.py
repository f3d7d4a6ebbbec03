"""Orthogonal edge routing by A*, one edge at a time. Graphviz's own routes cross boxes and ignore ports."""

import heapq
from collections.abc import Collection, Hashable, Iterable
from itertools import pairwise

from flowbss.visualization.diagram.geometry import DIRECTIONS, Point, Rect, compute_bounds

BEND_COST, CROSSING_COST, OVERLAP_COST = 5, 15, 40  # In cells of edge length.
PROXIMITY_COSTS = {2: 0.5, 1: 8, 0: 10_000}  # By the distance from a box.
MAX_PIN_CANDIDATES = 60
HEURISTIC_WEIGHTS = {1500: 3, 2500: 8, 3500: 25}
"""By the number of expanded states. Weighted A* gives up the optimal route to end sooner in a dense graph."""
SEARCH_BUDGET = 150  # A diagram with fewer edges scales up those numbers of states.

type SearchState = tuple[Point, Point]  # A point, and the direction of arrival.


class Pin:
    """A point on a box's boundary, from which an edge runs straight for `stub_length` cells."""

    def __init__(self, point: Point, direction: Point, stub_length: int, cost: float = 0) -> None:
        self.point, self.direction, self.cost = point, direction, cost + stub_length
        (x, y), (dx, dy) = point, direction
        self.stub = [(x + i * dx, y + i * dy) for i in range(stub_length + 1)]
        self.tip = self.stub[-1]


class Router:
    """A net is all the edges of one signal. Each edge after its first branches from the earlier ones."""

    def __init__(self, rects: Collection[Rect], obstacles: Collection[Point], edge_count: int) -> None:
        scale = max(1, SEARCH_BUDGET // max(edge_count, 1))
        self.weights = {state_count * scale: weight for state_count, weight in HEURISTIC_WEIGHTS.items()}
        self.bounds = compute_bounds(p for r in rects for p in r.corners).add_margin(6 + edge_count // 4)
        self.box_points = {point for rect in rects for point in rect.iterate_points()} | set(obstacles)
        self.point_costs: dict[Point, float] = {}
        for distance, cost in PROXIMITY_COSTS.items():  # The nearest box is last, so its cost remains.
            for rect in rects:
                self.point_costs |= dict.fromkeys(rect.add_margin(distance).iterate_points(), cost)
        self.point_costs |= {point: self.point_costs.get(point, 0) + OVERLAP_COST for point in obstacles}
        self.edge_points: set[Point] = set()
        self.segments: set[tuple[Point, Point]] = set()
        self.net_points: dict[Hashable, list[Point]] = {}

    def reserve_pins(self, pins: Iterable[Pin]) -> None:
        """Keep passing edges away from the pins of a port that has no others."""
        for point in {point for pin in pins for point in pin.stub[1:]}:
            self.point_costs[point] = self.point_costs.get(point, 0) + CROSSING_COST

    def route_edge(self, net: Hashable, starts: list[Pin], ends: list[Pin]) -> list[Point]:
        """Every point of a new edge, from one of `starts` or a point of its net, to one of `ends`."""
        net_points = self.net_points.setdefault(net, [])
        if is_branch := bool(net_points):
            distance = compute_bounds(pin.point for pin in ends).compute_distance
            nearest = heapq.nsmallest(MAX_PIN_CANDIDATES, net_points, key=distance)
            starts = [Pin(point, direction, 0, BEND_COST) for point in nearest for direction in DIRECTIONS]
        distance = compute_bounds(pin.point for pin in starts).compute_distance
        ends = heapq.nsmallest(MAX_PIN_CANDIDATES, ends, lambda pin: self._get_cost(pin) + distance(pin.tip))
        start, points, end = self._find_path(starts, ends)
        path = [*start.stub[:-1], *points, *reversed(end.stub[:-1])]
        net_points += [point for point in points[is_branch:] if point not in self.edge_points]
        self.edge_points.update(path)
        self.segments.update(pairwise(path), pairwise(reversed(path)))
        return path

    def _get_cost(self, pin: Pin) -> float:
        touches_edge = not self.edge_points.isdisjoint(pin.stub[1:])
        overlaps_edge = not self.segments.isdisjoint(pairwise(pin.stub))
        overlaps_box = not self.box_points.isdisjoint(pin.stub[1:])
        return pin.cost + OVERLAP_COST * (3 * touches_edge + 50 * overlaps_edge + 20 * overlaps_box)

    def _find_path(self, starts: list[Pin], ends: list[Pin]) -> tuple[Pin, list[Point], Pin]:
        occupied, segments, point_costs = self.edge_points, self.segments, self.point_costs
        origins, goals = {(pin.tip, pin.direction): pin for pin in starts}, {pin.tip: pin for pin in ends}
        get_cost, heuristic, weight = self._get_cost, compute_bounds(goals).compute_distance, 1
        tips = compute_bounds(pin.tip for pin in (*starts, *ends)).add_margin(2)  # A label lengthens a stub.
        left, top, right, bottom = compute_bounds([*self.bounds.corners, *tips.corners])
        # An entry is (estimate, -cost, point, direction, previous state). The direction (0, 0) marks a goal.
        queue: list[tuple[float, float, Point, Point, SearchState | tuple[()]]] = sorted(
            (get_cost(pin) + heuristic(pin.tip), -get_cost(pin), *state, ()) for state, pin in origins.items()
        )
        predecessors: dict[SearchState, SearchState | tuple[()]] = {}
        while True:
            _, negative_cost, point, direction, previous = heapq.heappop(queue)
            if direction == (0, 0):
                break
            state, (dx, dy) = (point, direction), direction
            if state in predecessors:
                continue
            predecessors[state] = previous
            if len(predecessors) in self.weights:
                weight = self.weights[len(predecessors)]
                queue = [(weight * heuristic(entry[2]) - entry[1], *entry[1:]) for entry in queue]
                heapq.heapify(queue)
            turn_cost = BEND_COST + OVERLAP_COST * (point in occupied)
            if (end := goals.get(point)) and end.direction != direction:
                cost = get_cost(end) + turn_cost * (end.direction != (-dx, -dy)) - negative_cost
                heapq.heappush(queue, (cost, -cost, point, (0, 0), state))
            for step, step_cost in (direction, 0), ((dy, dx), turn_cost), ((-dy, -dx), turn_cost):
                x, y = neighbor = point[0] + step[0], point[1] + step[1]
                if left <= x <= right and top <= y <= bottom and (neighbor, step) not in predecessors:
                    cost = 1 + step_cost + point_costs.get(neighbor, 0) - negative_cost
                    if neighbor in occupied:
                        cost += OVERLAP_COST if (point, neighbor) in segments else CROSSING_COST
                    heapq.heappush(queue, (cost + weight * heuristic(neighbor), -cost, neighbor, step, state))
        states = []
        while previous:
            states.append(previous)
            previous = predecessors[previous]
        return origins[states[-1]], [point for point, _ in reversed(states)], goals[point]
