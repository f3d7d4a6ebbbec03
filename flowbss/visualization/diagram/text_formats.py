"""A diagram as DOT or Mermaid. Boxes get generated identifiers, so users' text is only ever a label."""

import re
from collections.abc import Iterable, Iterator
from html import escape

from flowbss.graph.model import Port
from flowbss.visualization.diagram.formulas import convert_to_unicode
from flowbss.visualization.diagram.model import CIRCLES, ROLE_COLORS, SYMBOLS, Box, DiagramModel

DOT_HEADER = """\
digraph {
  graph [rankdir=LR, fontname=Helvetica, fontsize=10]
  node [shape=box, fontname=Helvetica, fontsize=10, width=0.4, height=0.4]
  edge [fontname=Helvetica, fontsize=9, arrowsize=0.7]"""
SHAPES = {
    "node": ('style="filled,rounded"', "({})"),
    "block": ('style="filled,rounded", peripheries=2', "[[{}]]"),
    "bypassed": ('style="dashed,rounded"', "({})"),
    "endpoint": ("shape=plaintext", "([{}])"),
    "port": ("shape=point", "([{}])"),
    "triangle": ("shape=triangle, orientation=270, margin=0", "[/{}/]"),
    **dict.fromkeys(CIRCLES, ("shape=circle, width=0.25, fixedsize=true", "(({}))")),
    "gap": ("shape=plaintext", "[{}]"),
    **dict.fromkeys(("gain", "delay"), ("style=solid", "[{}]")),
}
"""The DOT attributes and the Mermaid brackets of each shape."""


def format_dot(model: DiagramModel) -> str:
    return "\n".join([DOT_HEADER, *_generate_dot(model, "n", "  "), "}", ""])


def format_mermaid(model: DiagramModel) -> str:
    lines = ["flowchart LR", *_generate_mermaid(model, "n", "  ")]
    for role, (fill, stroke) in ROLE_COLORS.items():
        lines.append(f"  classDef {role} fill:{fill},stroke:{stroke},color:#1d2530")
    return "\n".join([*lines, "  classDef bypassed fill:none,stroke:#5b6674,stroke-dasharray:4 3", ""])


def _generate_dot(model: DiagramModel, prefix: str, indent: str) -> Iterator[str]:
    def quote_label(lines: Iterable[str]) -> str:
        """Graphviz interprets backslashes even in an HTML label."""
        return "<" + "<br/>".join(escape(line).replace("\\", "\\\\") for line in lines) + ">"

    for index, box in enumerate(model.boxes.values()):
        fill, stroke = ROLE_COLORS[box.role]
        attributes = f'label={quote_label(_list_label_lines(box))}, color="{stroke}", fillcolor="{fill}"'
        attributes += f", xlabel={quote_label([box.annotation])}" * bool(box.annotation)
        if box.subdiagram:
            yield f"{indent}subgraph cluster_{prefix}{index} {{"
            yield f'{indent}  graph [{attributes}, style="filled,rounded"]'
            yield from _generate_dot(box.subdiagram, f"{prefix}{index}_", f"{indent}  ")
            yield f"{indent}}}"
        else:
            yield f"{indent}{prefix}{index} [{attributes}, {SHAPES[box.shape][0]}]"
    for source, target, label, is_feedback in _iterate_edges(model, prefix):
        attributes = label and f"label={quote_label([label])}"
        if is_feedback:  # Reversed, it keeps the ranks in order.
            yield f"{indent}{target} -> {source} [dir=back, tailport=s, headport=s] [{attributes}]"
        else:
            yield f"{indent}{source} -> {target} [{attributes}]"


def _generate_mermaid(model: DiagramModel, prefix: str, indent: str) -> Iterator[str]:
    def quote_label(lines: Iterable[str]) -> str:
        """All punctuation that Mermaid, Markdown or HTML could interpret becomes a numeric entity."""
        escaped = (re.sub(r"[!-'*/:-<>@\[-`{-~]", lambda match: f"#{ord(match[0])};", line) for line in lines)
        return '"' + "<br/>".join(escaped) + '"'

    for index, box in enumerate(model.boxes.values()):
        if box.subdiagram:
            yield f"{indent}subgraph {prefix}{index} [{quote_label([f'{box.title} ({box.type_name})'])}]"
            yield from _generate_mermaid(box.subdiagram, f"{prefix}{index}_", f"{indent}  ")
            yield f"{indent}end"
        else:
            shape = SHAPES[box.shape][1].format(quote_label(_list_label_lines(box)))
            yield f"{indent}{prefix}{index}{shape}:::{'bypassed' if box.shape == 'bypassed' else box.role}"
    for source, target, label, _ in _iterate_edges(model, prefix):
        yield f"{indent}{source} -->{label and f'|{quote_label([label])}|'} {target}"


def _iterate_edges(model: DiagramModel, prefix: str) -> Iterator[tuple[str, str, str, bool]]:
    """The source identifier, target identifier and label of each edge, and whether it is feedback."""
    identifiers = {name: f"{prefix}{index}" for index, name in enumerate(model.boxes)}

    def get_identifier(port: Port, main_port: str) -> str:
        if not (subdiagram := model.boxes[port.node].subdiagram):
            return identifiers[port.node]
        indices = {name: index for index, name in enumerate(subdiagram.boxes)}  # It may omit side ports.
        return f"{identifiers[port.node]}_{indices.get(port.name, indices.get(main_port, 0))}"

    for edge in model.edges:
        count = f"({edge.channel_count})" if edge.channel_count else ""
        ordinal = f"#{edge.ordinal}" if edge.ordinal else ""
        label, target_label, sign = map(convert_to_unicode, (edge.label, edge.target_label, edge.sign))
        parts = [edge.port_names[0], label, count, edge.port_names[1], target_label, ordinal, sign]
        source, target = get_identifier(edge.source, "output"), get_identifier(edge.target, "input")
        yield source, target, " ".join(filter(None, parts)), edge.is_feedback


def _list_label_lines(box: Box) -> list[str]:
    if box.shape in SYMBOLS:
        return [convert_to_unicode(box.title)]
    return [line for line in (box.title, box.type_name, *box.parameters) if line]
