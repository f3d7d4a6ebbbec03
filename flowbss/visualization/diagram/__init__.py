"""Block diagrams.

`builder` lists a graph's boxes and edges as a `model`, `layout` positions them, and `drawing` turns that
into lines, outlines and text, which `rendering` and `tikz` write.
"""

from collections.abc import Mapping

from flowbss.errors import InputError, suggest_name
from flowbss.graph.model import Graph, Port
from flowbss.signals import Signal
from flowbss.visualization.diagram.builder import build_model
from flowbss.visualization.diagram.text_formats import format_dot, format_mermaid

FORMATS = ("svg", "png", "pdf", "tex", "tikz", "dot", "mmd")


def render_diagram(
    graph: Graph,
    signals: Mapping[Port, Signal],
    format: str = "svg",
    expand: bool = False,
    hide_parameters: bool = False,
) -> bytes:
    """`signals` has the outputs whose channel count is known. `expand` shows parts of blocks and nodes."""
    if format not in FORMATS:
        raise InputError(f"a diagram can't be drawn as '.{format}'. {suggest_name(format, FORMATS)}")
    model = build_model(graph, signals, expand, hide_parameters)
    if format in ("dot", "mmd"):
        return (format_dot if format == "dot" else format_mermaid)(model).encode()
    from flowbss.visualization.diagram import drawing, layout, rendering, tikz

    picture = drawing.build_drawing(layout.Layout(model))
    if format in ("tex", "tikz"):
        return (tikz.format_document if format == "tex" else tikz.format_picture)(picture).encode()
    return rendering.render_image(picture, format)
