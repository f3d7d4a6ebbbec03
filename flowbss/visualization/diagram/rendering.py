"""A drawing as an image. matplotlib bundles fonts, and writes the same image on every platform."""

import math
from collections.abc import Iterator

from matplotlib import patches, text
from matplotlib.artist import Artist
from matplotlib.font_manager import FontProperties
from matplotlib.transforms import Affine2D

from flowbss.visualization.diagram.drawing import Caption, Circle, Drawing, Element, Frame, Polyline
from flowbss.visualization.diagram.geometry import POINTS_PER_CELL
from flowbss.visualization.diagram.typography import measure_span
from flowbss.visualization.figures import create_figure, encode_figure

DPI, MAX_PIXELS, MAX_SIDE_PIXELS = 200, 2**25, 2**15
INCHES_PER_CELL = POINTS_PER_CELL / 72


def render_image(drawing: Drawing, format: str) -> bytes:
    left, top, right, bottom = drawing.bounds
    width, height = (right - left) * INCHES_PER_CELL, (bottom - top) * INCHES_PER_CELL
    with create_figure(width, height) as figure:
        figure.set_layout_engine("none")
        to_inches = Affine2D().translate(-left, -bottom).scale(INCHES_PER_CELL, -INCHES_PER_CELL)
        transform = to_inches + figure.dpi_scale_trans
        for element in drawing.elements:
            for artist in _create_artists(element, format):
                figure.add_artist(artist).set_transform(transform)
        dpi = min(DPI, math.sqrt(MAX_PIXELS / width / height), MAX_SIDE_PIXELS / max(width, height))
        return encode_figure(figure, format, dpi)


def _create_artists(element: Element, format: str) -> Iterator[Artist]:
    if isinstance(element, Caption):
        # An SVG viewer substitutes its own fonts, so there a formula is split only at its scripts.
        spans = list(element.text.generate_spans(split_styles=format != "svg"))
        x, y = element.position.real, element.position.imag
        align = "center" if element.is_centered and len(spans) == 1 else "left"
        x -= sum(map(measure_span, spans)) / 2 if len(spans) > 1 else 0
        for span in spans:
            font = FontProperties(family=[span.family], style=span.style, weight=span.weight, size=span.size)
            yield text.Text(x, y + span.baseline_shift, span.text, color=element.color, ha=align, font=font)
            x += measure_span(span)
        return
    patch: patches.Patch
    match element:
        case Polyline(points, style):
            patch = patches.Polygon([(p.real, p.imag) for p in points], closed=bool(style.fill))
        case Circle(center, radius, style):
            patch = patches.Circle((center.real, center.imag), radius)
        case Frame(corner, opposite, radius, style):
            size, shape = opposite - corner, f"round,pad=0,rounding_size={radius}"
            patch = patches.FancyBboxPatch((corner.real, corner.imag), size.real, size.imag, shape)
    patch.set_edgecolor(style.stroke or "none")
    patch.set_facecolor(style.fill or "none")
    patch.set_linewidth(style.line_width)
    patch.set_linestyle((0, (4, 3)) if style.is_dashed else "-")
    yield patch
