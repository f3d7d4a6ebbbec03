"""A layout as lines, outlines and text, so that every image format shows the same picture."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from flowbss.visualization.diagram.geometry import POINTS_PER_CELL, Rect, compute_offset, simplify_path
from flowbss.visualization.diagram.labels import Route
from flowbss.visualization.diagram.layout import Layout, list_diagonal_points
from flowbss.visualization.diagram.model import CIRCLES, ROLE_COLORS, SYMBOLS, Box
from flowbss.visualization.diagram.typography import Text, typeset_caption, typeset_symbol
from flowbss.visualization.figures import FOREGROUND

TITLE_COLOR, WHITE = "#1d2530", "#ffffff"
ARROWHEAD = (0, -0.85 + 0.33j, -0.85 - 0.33j)
CIRCLE_RADIUS, DOT_RADIUS = 1.3, 0.27


class Style(NamedTuple):
    stroke: str | None = FOREGROUND
    fill: str | None = None
    line_width: float = 0.9  # In points.
    is_dashed: bool = False


class Polyline(NamedTuple):
    """It is closed if it has a fill. Here and below, a position is x + iy, in grid cells."""

    points: Sequence[complex]
    style: Style = Style()


class Circle(NamedTuple):
    center: complex
    radius: float
    style: Style


class Frame(NamedTuple):
    """A rectangle with rounded corners."""

    top_left: complex
    bottom_right: complex
    radius: float
    style: Style


class Caption(NamedTuple):
    text: Text
    position: complex
    """On the baseline, at the center or the left end."""
    color: str
    is_centered: bool


type Element = Polyline | Circle | Frame | Caption


class Drawing(NamedTuple):
    bounds: Rect
    elements: list[Element]
    """From back to front."""


def build_drawing(layout: Layout) -> Drawing:
    return Drawing(layout.bounds, list(_draw_layout(layout, 0)))


def _draw_layout(layout: Layout, offset: complex) -> Iterator[Element]:
    for name, box in layout.model.boxes.items():
        rect = layout.rects[name].translate_by(int(offset.real), int(offset.imag))
        if box.is_adaptive:
            points = list_diagonal_points(rect)
            tail, head = complex(*points[0]), complex(*points[-1])
            yield from _draw_arrow([tail, head + 0.3 - 0.3j], ROLE_COLORS[box.role][1])
        if box.shape in SYMBOLS:
            yield from _draw_symbol(box, rect, layout.flows[name])
        elif box.shape != "port":
            yield from _draw_box(box, rect)
        if name in layout.sublayouts:
            sublayout, shift = layout.sublayouts[name]
            yield from _draw_layout(sublayout, offset + complex(*layout.origins[name]) + complex(*shift))
    for route in layout.routes:
        yield from _draw_edge(layout, route, offset)
    for x, y in layout.branch_points:
        yield Circle(offset + complex(x, y), DOT_RADIUS, Style(None, FOREGROUND))
    for slash in layout.slashes:
        yield Polyline([offset + complex(*slash) + side * (0.35 - 0.45j) for side in (-1, 1)])
    for text, *center in layout.labels:
        yield _draw_text(text, offset + complex(*center), TITLE_COLOR if text.is_formula else FOREGROUND)


def _draw_edge(layout: Layout, route: Route, offset: complex) -> Iterator[Element]:
    """An edge at a port continues to the border of the subdiagram, and one at a circle to its outline."""
    edge, path = route
    source, target = (layout.model.boxes[port.node] for port in (edge.source, edge.target))
    points = [complex(*point) for point in simplify_path(path)]
    entry_x, exit_x = (layout.bounds.left, layout.bounds.right)[:: layout.flow]
    if source.shape == "port" and path[0] == layout.origins[edge.source.node]:
        points[0] = complex(entry_x, points[0].imag)
    if target.shape == "port":
        points[-1] = complex(exit_x, points[-1].imag)
    for index, neighbor, port in (0, 1, edge.source), (-1, -2, edge.target):
        rect = layout.rects[port.node]
        if _is_circle(layout.model.boxes[port.node], rect) and not rect.compute_distance(path[index]):
            points[index] += (CIRCLE_RADIUS - 1) * complex(*compute_offset(path[index], path[neighbor]))
    points = [offset + point for point in points]
    if target.shape in ("port", "gap") or (target.subdiagram and edge.target.name in target.subdiagram.boxes):
        yield Polyline(points)
    else:
        yield from _draw_arrow(points, FOREGROUND)


def _draw_arrow(points: list[complex], color: str) -> Iterator[Element]:
    tip = points[-1]
    direction = (tip - points[-2]) / abs(tip - points[-2])
    yield Polyline([*points[:-1], tip - 0.5 * direction], Style(color))
    yield Polyline([tip + direction * corner for corner in ARROWHEAD], Style(None, color))


def _is_circle(box: Box, rect: Rect) -> bool:
    return box.shape in CIRCLES and rect.right - rect.left == rect.bottom - rect.top


def _draw_symbol(box: Box, rect: Rect, flow: int) -> Iterator[Element]:
    text, style = typeset_symbol(box), Style(ROLE_COLORS[box.role][1], WHITE, 1)
    top_left, bottom_right = (complex(*corner) for corner in rect.corners)
    center, half_size = (top_left + bottom_right) / 2, (bottom_right - top_left) / 2
    if _is_circle(box, rect):
        yield Circle(center, CIRCLE_RADIUS, style)
        if box.shape == "product":
            for arm in 1 + 1j, 1 - 1j:
                yield Polyline(
                    [center + side * CIRCLE_RADIUS * arm / abs(arm) for side in (-1, 1)], Style(style.stroke)
                )
            return
    elif box.shape == "triangle":
        base, tip = center - flow * half_size.real, center + flow * half_size.real
        yield Polyline([base - 1j * half_size.imag, tip, base + 1j * half_size.imag], style)
        center = base + flow * max(text.width / 2 + 0.3, 0.65 * half_size.real)
    elif box.shape != "gap":
        yield Frame(top_left, bottom_right, 0.9 if box.shape in CIRCLES else 0.15, style)
    yield _draw_text(text, center, TITLE_COLOR)


def _draw_box(box: Box, rect: Rect) -> Iterator[Element]:
    (fill, stroke), lines = ROLE_COLORS[box.role], typeset_caption(box)
    top_left, bottom_right = (complex(*corner) for corner in rect.corners)
    is_bypassed = box.shape == "bypassed"
    if box.shape == "endpoint":
        yield Frame(top_left, bottom_right, 1.9, Style(FOREGROUND, WHITE, 1))
    else:
        fill = WHITE if is_bypassed or (box.subdiagram and box.shape == "block") else fill
        yield Frame(top_left, bottom_right, 0.7, Style(stroke, fill, 1, is_bypassed))
    if box.shape == "block":
        yield Frame(top_left + (0.3 + 0.3j), bottom_right - (0.3 + 0.3j), 0.45, Style(stroke, None, 0.5))
    height = sum(line.height for line in lines)
    position = top_left + 1.2 + 0.8j if box.subdiagram else (top_left + bottom_right - 1j * height) / 2
    colors = [stroke if is_bypassed else TITLE_COLOR, stroke, *[FOREGROUND] * len(lines)]
    for line, color in zip(lines, colors, strict=False):
        yield _draw_text(line, position + 0.5j * line.height, color, not box.subdiagram)
        position += 1j * line.height


def _draw_text(text: Text, position: complex, color: str, is_centered: bool = True) -> Caption:
    """`position` is level with the center of a capital letter, or in a formula with that of a sign."""
    shift = 0.29 if text.is_formula else 0.34
    return Caption(text, position + 1j * shift * text.size / POINTS_PER_CELL, color, is_centered)
