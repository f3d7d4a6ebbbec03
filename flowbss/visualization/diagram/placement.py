"""Box positions. Graphviz's dot orders the boxes in columns, whose gaps are then widened for the edges."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import pairwise

from pygraphviz import AGraph

from flowbss.visualization.diagram.geometry import Point, Rect, compute_bounds
from flowbss.visualization.diagram.model import CIRCLES, SYMBOLS, DiagramEdge, DiagramModel, is_main_port
from flowbss.visualization.diagram.topology import BAR_THRESHOLD, Topology
from flowbss.visualization.diagram.typography import typeset_label

COLUMN_GAP, ROW_GAP, CLEARANCE = 5, 4, 3
ARROW_LENGTH = 2
GRID_WIDTH, GRID_HEIGHT = 4, 6
POINTS_PER_INCH = 72  # dot takes sizes in inches, here one for each cell, and returns positions in points.
MAX_BOXES_AT_FULL_EFFORT = 60  # With more, dot's default iteration limits take too long.


def place_boxes(model: DiagramModel, topology: Topology, extents: Mapping[str, Rect]) -> dict[str, Point]:
    """The origin of each box."""
    cells = {name: (x, y) for y, row in enumerate(model.grid) for x, name in enumerate(row.split())}
    if cells.keys() >= model.boxes.keys():
        return {name: (GRID_WIDTH * cells[name][0], GRID_HEIGHT * cells[name][1]) for name in model.boxes}
    columns, ys = _run_dot(model, topology, extents)
    _align_circles(model, topology, extents, columns, ys)
    if "input" in ys and "output" in ys and model.boxes["input"].shape == "port":
        ys["output"] = ys["input"]
    centers = _compute_column_centers(model, topology, extents, columns, ys)
    origins = {name: (centers[columns[name]], y) for name, y in ys.items()}
    _place_return_paths(model, topology, extents, origins)
    return origins


def measure_label(formula: str) -> int:
    """The length of edge that a label needs."""
    return math.ceil(typeset_label(formula).width + 1.4) if formula else 0


def _measure_gap(edge: DiagramEdge) -> int:
    """The distance between two boxes that a straight edge needs."""
    entry_length = measure_label(edge.target_label) + measure_label(edge.sign)
    return max(measure_label(edge.label), CLEARANCE) + max(entry_length, ARROW_LENGTH)


def _run_dot(
    model: DiagramModel, topology: Topology, extents: Mapping[str, Rect]
) -> tuple[dict[str, int], dict[str, int]]:
    """The column index and the y of each box that is not on a return path."""
    dot = AGraph(directed=True, strict=False, rankdir="LR", nodesep=ROW_GAP, splines="none", ordering="out")
    if len(extents) > MAX_BOXES_AT_FULL_EFFORT:
        dot.graph_attr.update(nslimit=2, mclimit=0.2)
    dot.node_attr.update(label="", shape="box", fixedsize=True, width=1, height=1)
    ids = {name: str(index) for index, name in enumerate(model.boxes) if name not in topology.return_boxes}
    for name, node_id in ids.items():
        box, extent = model.boxes[name], extents[name]
        # There is space above and below for a diagonal arrow, or for a circle's further inputs.
        margin = 3 if box.shape in CIRCLES and len(topology.incoming[name]) > 1 else int(box.is_adaptive)
        dot.add_node(node_id, height=max(-2 * extent.top, 2 * extent.bottom, 1) + 2 * margin)
        if box.shape == "port":
            dot.add_subgraph([node_id], rank="source" if topology.outgoing[name] else "sink")
    out_degrees = Counter(edge.source for edge in model.edges)
    feedback_sources = {path[0].source.node for path in topology.return_paths}
    unranked_edges = topology.return_edges | topology.bus_edges
    later_sinks = {name for row in topology.sink_rows.values() for name in row[1:]}

    def get_vertical_order(edge: DiagramEdge) -> int:
        """From the top: a sink's second input, other side branches, the main path, and feedback."""
        if topology.is_reference(edge):
            return -1
        return 1 if edge in topology.main_path else 2 * (edge.target.node in feedback_sources)

    for edge in sorted(model.edges, key=get_vertical_order):
        if edge not in unranked_edges and edge.target.node not in later_sinks:
            is_one_to_one = out_degrees[edge.source] == model.in_degrees[edge.target] == 1
            is_side_edge = not (is_main_port(edge.source) and is_main_port(edge.target))
            is_first = edge == topology.outgoing[edge.source.node][0]
            # A heavier edge is shorter and straighter. A second one into a circle has to bend anyway.
            is_later_input = edge != topology.incoming[edge.target.node][0]
            is_light = is_side_edge or (is_later_input and model.boxes[edge.target.node].shape in CIRCLES)
            weight = (
                100 if edge in topology.main_path else 1 if is_light else 4 + is_first + 20 * is_one_to_one
            )
            # On its way to an endpoint, a signal runs below its row of sinks.
            is_last = model.boxes[edge.target.node].shape == "endpoint"
            length = 1 + is_last * len(topology.sink_rows.get(edge.source, ()))
            dot.add_edge(ids[edge.source.node], ids[edge.target.node], weight=weight, minlen=length)
    for port, row in topology.sink_rows.items():
        dot.add_edges_from(pairwise(ids[name] for name in row), weight=100)
        if out_degrees[port] == len(row):  # An invisible node reserves the signal's track below the row.
            dot.add_edge(ids[port.node], f"end {ids[row[0]]}", weight=50, minlen=len(row))
    dot.layout("dot")
    positions = {name: [float(v) for v in dot.get_node(ids[name]).attr["pos"].split(",")] for name in ids}
    indices = {x: index for index, x in enumerate(sorted({x for x, _ in positions.values()}))}
    columns = {name: indices[x] for name, (x, _) in positions.items()}
    return columns, {name: -round(y / POINTS_PER_INCH + 0.01) for name, (_, y) in positions.items()}


def _align_circles(
    model: DiagramModel,
    topology: Topology,
    extents: Mapping[str, Rect],
    columns: dict[str, int],
    ys: dict[str, int],
) -> None:
    """dot may leave a circle just off an input's row. Move it to that row, if it is free."""
    for name in sorted((name for name in ys if model.boxes[name].shape in CIRCLES), key=columns.__getitem__):
        edges = [edge for edge in topology.incoming[name] if edge not in topology.return_edges]
        rows = [ys[edge.source.node] for edge in edges]
        is_bar = len(topology.incoming[name]) > BAR_THRESHOLD
        if is_bar or not rows or not topology.main_path.isdisjoint(topology.outgoing[name]):
            continue
        y = min(rows, key=lambda row: abs(row - ys[name]))
        others = [other for other in ys if other != name and columns[other] == columns[name]]
        is_free = all(extents[other].compute_distance((0, y - ys[other])) > 2 * ROW_GAP for other in others)
        if is_free and abs(y - ys[name]) <= 2 * ROW_GAP:
            ys[name] = y


def _compute_column_centers(
    model: DiagramModel,
    topology: Topology,
    extents: Mapping[str, Rect],
    columns: dict[str, int],
    ys: dict[str, int],
) -> dict[int, int]:
    """The gap after a column fits the labels, and a track for each signal that may have to bend in it."""
    half_widths: dict[int, int] = defaultdict(int)
    for name, column in columns.items():
        half_widths[column] = max(half_widths[column], extents[name].right)
    tracks, gaps = defaultdict(set), dict.fromkeys(half_widths, COLUMN_GAP)
    for edge in model.edges:
        source, target = edge.source.node, edge.target.node
        adjacent = [columns[name] - shift for name, shift in ((source, 0), (target, 1)) if name in columns]
        if edge in topology.bus_edges:  # It enters from the right, below its port's name.
            gaps[columns[target]] = max(gaps[columns[target]], measure_label(edge.target.name) + CLEARANCE)
        if edge not in topology.return_edges and topology.row_sinks.isdisjoint([target]):
            for column in adjacent:
                gaps[column] = max(gaps[column], _measure_gap(edge))
            tolerance = extents[target].bottom - 1 if model.in_degrees[edge.target] > BAR_THRESHOLD else 0
            if abs(ys[source] - ys[target]) <= tolerance and columns[target] == columns[source] + 1:
                continue
        for column in adjacent:
            tracks[column].add(edge.source)
    centers, x = {}, 0
    for column, half_width in sorted(half_widths.items()):
        centers[column] = x + half_width
        x += 2 * half_width + gaps[column] + len(tracks[column])
        for path in topology.return_paths:  # A loop is at least as wide as its return path.
            if columns[path[0].source.node] == column and (end := path[-1].target.node) in columns:
                start = centers.get(columns[end], 0) + _get_entry_offset(model, extents, path[-1])
                x = max(x, start + _measure_return_path(path, extents) + CLEARANCE)
    return centers


def _get_entry_offset(model: DiagramModel, extents: Mapping[str, Rect], edge: DiagramEdge) -> int:
    """From the center of a return path's target to where the path leaves its own row."""
    box, extent = model.boxes[edge.target.node], extents[edge.target.node]
    if box.subdiagram and edge.target.name in box.subdiagram.boxes:
        return extent.left - max(measure_label(edge.target_label), 2)
    return 0 if box.shape in SYMBOLS or is_main_port(edge.target) else -2


def _measure_return_path(path: list[DiagramEdge], extents: Mapping[str, Rect]) -> int:
    gaps = [max(measure_label(path[0].target_label), CLEARANCE + 1), *map(_measure_gap, path[1:-1])]
    widths = [2 * extents[edge.target.node].right for edge in path[:-1]]
    return sum(gaps) + sum(widths) + max(measure_label(path[-1].label), CLEARANCE)


def _place_return_paths(
    model: DiagramModel, topology: Topology, extents: Mapping[str, Rect], origins: dict[str, Point]
) -> None:
    """Put each in a row from right to left, in the first free position below its loop, shortest first.

    A circle has one input on each side, so its second return path goes above.
    """

    def get_span(path: list[DiagramEdge]) -> tuple[int, int]:
        source, target = path[0].source.node, path[-1].target.node
        left = origins[target][0] + _get_entry_offset(model, extents, path[-1])
        return left, origins[source][0] + extents[source].right + CLEARANCE

    rects = [extents[name].translate_by(*origin) for name, origin in origins.items()]
    for edge in set(model.edges) - topology.return_edges:  # A row must not block a straight edge.
        if origins[edge.source.node][1] == origins[edge.target.node][1]:
            rects.append(compute_bounds([origins[edge.source.node], origins[edge.target.node]]))
    path_counts: Counter[str] = Counter()
    for path in sorted(topology.return_paths, key=lambda path: get_span(path)[1] - get_span(path)[0]):
        if not (names := [edge.target.node for edge in path[:-1]]):
            continue
        source, target = path[0].source.node, path[-1].target.node
        path_counts[target] += 1
        is_above = model.boxes[target].shape in CIRCLES and path_counts[target] == 2
        sign = -1 if is_above else 1
        (left, right), width = get_span(path), _measure_return_path(path, extents)
        right = max(right, left + width)
        top, bottom = min(extents[name].top for name in names), max(extents[name].bottom for name in names)
        # `y` and `intervals` are distances in the direction of `sign`. A port's name needs more clearance.
        has_side_port = not (is_main_port(path[0].source) and is_main_port(path[-1].target))
        near, far = (bottom, -top) if is_above else (-top, bottom)
        near += CLEARANCE + 2 * (has_side_port and not model.boxes[target].subdiagram)
        y = max(sign * origins[name][1] for name in (source, target)) + near
        intervals = [
            sorted((sign * r.top, sign * r.bottom)) for r in rects if r.left <= right and r.right >= left
        ]
        for start, end in sorted(intervals):
            if start < y + far + CLEARANCE:
                y = max(y, end + near)
        x = (left + right - width) // 2 + max(measure_label(path[-1].label), CLEARANCE)
        for name, edge in zip(names[::-1], path[-2::-1], strict=True):
            origins[name] = x + extents[name].right, sign * y
            x += 2 * extents[name].right + _measure_gap(edge)
        rects.append(Rect(left, top, right, bottom).translate_by(0, sign * y))
