"""Changes to YAML text at the parser's marks. Every other character stays as it is."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

from flowbss.errors import InputError, SourceLocation
from flowbss.graph.syntax import LOADER, dump_inline, parse_document

LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")

type KeyPath = Sequence[str | int]


@dataclass
class Span:
    """The characters of a value. The children of a mapping are its keys and values in turn."""

    kind: Literal["scalar", "alias", "sequence", "mapping"]
    start: int
    end: int
    value: str = ""
    is_flow: bool = False
    children: list[Span] = field(default_factory=list)

    def find_child(self, key: str | int) -> int | None:
        """The index in `children` of the value at this key or position."""
        if self.kind == "sequence":
            return key if isinstance(key, int) and key < len(self.children) else None
        return next(
            (i + 1 for i in range(0, len(self.children), 2) if self.children[i].value == str(key)), None
        )


def parse_spans(text: str) -> Span:
    parse_document(text, SourceLocation("graph", 1, 1))  # For its errors and limits.
    line_starts = [
        int(text.startswith("\ufeff")),
        *(match.end() for match in LINE_BREAK.finditer(text)),
        len(text),
    ]
    events: Iterator[Any] = yaml.parse(text, LOADER)

    def build_span(event: Any) -> Span:
        start, end = (line_starts[mark.line] + mark.column for mark in (event.start_mark, event.end_mark))
        if isinstance(event, yaml.AliasEvent):
            return Span("alias", start, end)
        if isinstance(event, yaml.ScalarEvent):  # A block scalar's mark is past its trailing line breaks.
            return Span("scalar", start, start + len(text[start:end].rstrip()), event.value)
        span = Span("mapping" if isinstance(event, yaml.MappingStartEvent) else "sequence", start, end)
        while not isinstance(child := next(events), yaml.CollectionEndEvent):
            span.children.append(build_span(child))
        end_mark: Any = child.end_mark
        span.is_flow = bool(event.flow_style)
        span.end = line_starts[end_mark.line] + end_mark.column if span.is_flow else span.children[-1].end
        return span

    root = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
    return build_span(root) if root else Span("scalar", len(text), len(text))


def find_span(root: Span, path: KeyPath) -> Span | None:
    for key in path:
        if (index := root.find_child(key)) is None:
            return None
        root = root.children[index]
    return root


def set_value(text: str, path: KeyPath, value: Any) -> str:
    """Replace or add the value at `path`. Missing mappings on the way are created."""
    root = parse_spans(text)
    if not root.children and root.kind == "scalar" and not root.value:
        head = text[: root.start].rstrip(" ")
        head += get_line_break(text) * bool(head and not LINE_BREAK.match(head[-1]))
        return set_value(f"{head}{path[0]}:{get_line_break(text)}{text[root.end :]}", path, value)
    if span := find_span(root, path):
        return _replace_value(text, root, path, span, dump_inline(value))
    parent = find_span(root, path[:-1])
    if parent is None:
        if len(path) == 2 and not root.is_flow:  # A section gets lines of its own.
            return set_value(_insert_entry(text, root, len(root.children), f"{path[0]}:"), path, value)
        return set_value(text, path[:-1], [value] if isinstance(path[-1], int) else {path[-1]: value})
    entry = dump_inline(value) if isinstance(path[-1], int) else dump_inline({path[-1]: value})[1:-1]
    if parent.kind == "alias":
        return _replace_value(
            text, root, path[:-1], parent, f"{{<<: {text[parent.start : parent.end]}, {entry}}}"
        )
    if parent.kind != "scalar":
        return _insert_entry(text, parent, len(parent.children), entry)
    if len(path) == 2 and not root.is_flow and parent.start == parent.end:
        end = _find_line_end(text, parent.end)
        indent = " " * (_get_column(text, root.children[0].start) + 2)
        return (
            f"{text[:end]}{get_line_break(text)}{indent}{'- ' * isinstance(path[-1], int)}{entry}{text[end:]}"
        )
    return _replace_value(
        text, root, path[:-1], parent, f"[{entry}]" if isinstance(path[-1], int) else f"{{{entry}}}"
    )


def insert_item(text: str, path: KeyPath, index: int, value: Any) -> str:
    """Insert into the sequence at `path`, after its first `index` items, of which there is at least one."""
    sequence = find_span(parse_spans(text), path)
    assert sequence
    return _insert_entry(text, sequence, index, dump_inline(value))


def copy_entry(text: str, path: KeyPath, new_key: str) -> str:
    """Repeat a mapping's entry as it is written, under another key."""
    parent, index = _find_entry(text, path)
    key, value = parent.children[index - 1 : index + 1]
    body = re.sub(r"^(\s*:\s*)&\S+ ?", r"\1", text[key.end : value.end])  # An anchor stays with the original.
    return _insert_entry(text, parent, index + 1, new_key + body)


def rename_key(text: str, path: KeyPath, new_key: str) -> str:
    parent, index = _find_entry(text, path)
    return replace_scalar(text, parent.children[index - 1], new_key)


def replace_scalar(text: str, span: Span, value: str) -> str:
    """In the same quotes, if it has any."""
    quote = text[span.start] if text[span.start] in "'\"" and text[span.start] not in value else ""
    return text[: span.start] + (f"{quote}{value}{quote}" if quote else dump_inline(value)) + text[span.end :]


def delete_value(text: str, path: KeyPath) -> str:
    """Remove an entry with its comma or, in block style, with its lines."""
    parent, index = _find_entry(text, path)
    first = index - (parent.kind == "mapping")
    start, end = parent.children[first].start, parent.children[index].end
    if parent.is_flow:
        comma = re.match(r"[ \t]*,[ \t]*", text[end:])
        if index + 1 < len(parent.children) or not first:
            return text[:start] + text[end + (comma.end() if comma else 0) :]
        previous_end = parent.children[first - 1].end
        return text[: start if "#" in text[previous_end:start] else previous_end] + text[end:]
    line_start = start - _get_column(text, start)
    line_break = LINE_BREAK.match(text, end := _find_line_end(text, end))
    return text[:line_start] + text[line_break.end() if line_break else end :]


def get_line_break(text: str) -> str:
    return match[0] if (match := re.search("\r\n|\r|\n", text)) else "\n"


def _find_entry(text: str, path: KeyPath) -> tuple[Span, int]:
    parent = find_span(parse_spans(text), path[:-1])
    if not parent or (index := parent.find_child(path[-1])) is None:
        raise InputError(f"'{path[-1]}' comes from an alias or a merge. Change it in the text.")
    return parent, index


def _replace_value(text: str, root: Span, path: KeyPath, span: Span, new: str) -> str:
    parent = find_span(root, path[:-1])
    anchor = re.match(r"&\S+\s*", text[span.start : span.end])
    if anchor:
        new = f"{anchor[0].strip()} {new}"
    if (
        parent
        and parent.kind == "mapping"
        and ((span.children and not span.is_flow) or span.start == span.end)
    ):
        key = parent.children[parent.children.index(span) - 1]
        return f"{text[: key.end]}: {new}{text[span.end :]}"
    return text[: span.start] + new + text[span.end :]


def _insert_entry(text: str, parent: Span, index: int, entry: str) -> str:
    """After the first `index` children."""
    if parent.is_flow:
        position = parent.children[index - 1].end if index else parent.end - 1
        return f"{text[:position]}{', ' * bool(index)}{entry}{text[position:]}"
    first = parent.children[0].start
    prefix = text[first - _get_column(text, first) : first]
    position = _find_line_end(text, parent.children[index - 1].end)
    prefix = prefix if parent.kind == "sequence" else " " * len(prefix)
    return f"{text[:position]}{get_line_break(text)}{prefix}{entry}{text[position:]}"


def _find_line_end(text: str, position: int) -> int:
    return match.start() if (match := LINE_BREAK.search(text, position)) else len(text)


def _get_column(text: str, position: int) -> int:
    return position - max(text.rfind(character, 0, position) for character in "\r\n\ufeff") - 1
