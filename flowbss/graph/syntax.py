"""YAML parsing and serialization.

Values are built from the parser's events, not by a PyYAML loader, which reads `5e-4` as text and `no` as
false, lets a repeated key win, and follows aliases and nesting without bound.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from flowbss.errors import InputError, LocatedString, SourceLocation
from flowbss.graph.document import LocatedMapping, convert_to_plain

LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
MAX_BYTES = 16 * 2**20
MAX_VALUES = 1_000_000
MAX_DEPTH = 32

KEYWORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
INTEGER = re.compile(r"[-+]?\d{1,40}(_\d{1,40}){0,12}", re.ASCII)
FLOAT = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
PLAIN = re.compile(r"[\w$.][\w$.+^()/>= -]*(?<! )")
HINTS = {
    "cannot start any token": "Indent with spaces, not tabs, and quote text that starts with @, % or `.",
    "nesting depth": f"It is nested past the limit of {MAX_DEPTH} levels.",
    "tab character": "Indent with spaces, not tabs.",
    "mapping values": "Check the indentation, and quote text that holds ': '.",
    "expected ','": "Close the bracket, or add the missing comma.",
    "expected ':'": "Write 'name: value', with a space after the colon.",
}


def read_document(path: Path, name: str) -> Any:
    """The document in a file, which messages call `name`."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"can't be read: {error.strerror}.", SourceLocation(name)) from None
    if len(content) > MAX_BYTES:
        message = f"a graph file can take {MAX_BYTES // 2**20} MB. Keep large matrices in files of their own."
        raise InputError(message, SourceLocation(name, 1, 1))
    content = content.replace("\N{NO-BREAK SPACE}".encode(), b" ")  # as in text copied from a web page
    return parse_document(content, SourceLocation(name, 1, 1, path.absolute().parent))


def parse_document(content: str | bytes, origin: SourceLocation) -> Any:
    """One YAML document. Locations within it have lines and columns if `origin` has."""
    builder = _Builder(yaml.parse(content, LOADER), origin)
    try:
        return builder.build_document()
    except yaml.MarkedYAMLError as error:
        hint = next((hint for fragment, hint in HINTS.items() if fragment in str(error.problem)), None)
        is_unclosed = any(fragment in str(error.context) for fragment in ("flow", "key", "quoted"))
        message = f"this is not valid YAML: {error.problem}. {hint or 'Check the indentation and quotes.'}"
        raise InputError(
            message, builder.locate_mark(error.context_mark if is_unclosed else error.problem_mark)
        ) from None
    except yaml.reader.ReaderError as error:
        lines = (content.encode() if isinstance(content, str) else content)[: error.position].split(b"\n")
        location = origin._replace(line=len(lines), column=len(lines[-1]) + 1) if origin.line else origin
        raise InputError(f"this is not text ({error.reason}). Save the graph as UTF-8.", location) from None


def dump_document(value: Any) -> str:
    """YAML that `parse_document` reads back as this value."""
    return yaml.dump(convert_to_plain(value), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)


def dump_inline(value: Any) -> str:
    """The same on one line, and valid inside brackets too."""
    if isinstance(value := convert_to_plain(value), dict):
        items = [
            f"{key if key.isdecimal() else dump_inline(key)}: {dump_inline(item)}"
            for key, item in value.items()
        ]
        return f"{{{', '.join(items)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(dump_inline, value))}]"
    is_plain = (
        isinstance(value, str)
        and PLAIN.fullmatch(value)
        and _parse_scalar(value, SourceLocation("")) == value
    )
    return value if is_plain else json.dumps(value, ensure_ascii=False)


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "'" if FLOAT.fullmatch(text) else None)

    def represent_items(self, items: list[Any]) -> yaml.Node:
        is_long = any(isinstance(item, dict) or (isinstance(item, str) and "->" in item) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=not is_long)

    def represent_entries(self, items: dict[str, Any]) -> yaml.Node:
        pairs = [(int(key) if key.isdecimal() else key, item) for key, item in items.items()]
        is_flat = not any(isinstance(item, dict | list) for item in items.values())
        return self.represent_mapping("tag:yaml.org,2002:map", pairs, flow_style=is_flat)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_items)
_Dumper.add_representer(dict, _Dumper.represent_entries)


class _Builder:
    def __init__(self, events: Iterator[Any], origin: SourceLocation) -> None:
        self.events = events
        self.origin = origin
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.value_count = 0
        self.max_depth = 0

    def locate_mark(self, mark: Any) -> SourceLocation:
        source, line, _, directory = self.origin
        return (
            SourceLocation(source, mark.line + 1, mark.column + 1, directory)
            if line and mark
            else self.origin
        )

    def build_document(self) -> Any:
        values: list[Any] = []
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                values.append(self.build_value(event, 0))
                if len(values) > 1 and values[-1] is not None:
                    message = "a second document starts here. Keep one graph to a file."
                    raise InputError(message, self.locate_mark(event.start_mark))
        return values[0] if values else None

    def build_value(self, event: Any, depth: int) -> Any:
        location, value_count, max_depth = (
            self.locate_mark(event.start_mark),
            self.value_count,
            self.max_depth,
        )
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise InputError(f"*{event.anchor} needs a complete &{event.anchor} before it.", location)
            value, size, height = self.anchors[event.anchor]
            self.check_limits(size, depth + height, location)
            return value
        if event.tag:
            tag = event.tag.replace("tag:yaml.org,2002:", "!!")
            raise InputError(
                f"the tag {tag} is not allowed: a graph holds plain values. Remove it.", location
            )
        self.max_depth = 0
        self.check_limits(1, depth, location)
        if isinstance(event, yaml.ScalarEvent):
            value = (
                LocatedString(event.value, location) if event.style else _parse_scalar(event.value, location)
            )
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.build_value(item, depth + 1) for item in self.iterate_children()]
        else:
            value = self.build_mapping(location, depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = value, self.value_count - value_count, self.max_depth - depth
        self.max_depth = max(self.max_depth, max_depth)
        return value

    def check_limits(self, value_count: int, depth: int, location: SourceLocation) -> None:
        self.value_count += value_count
        self.max_depth = max(self.max_depth, depth)
        if self.value_count > MAX_VALUES:
            raise InputError(
                f"with its aliases expanded, the graph passes the limit of {MAX_VALUES:,} values. "
                "Use fewer aliases, and keep large matrices in files of their own.",
                location,
            )
        if depth > MAX_DEPTH:
            raise InputError(f"this is nested past the limit of {MAX_DEPTH} levels. Flatten it.", location)

    def iterate_children(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def build_mapping(self, location: SourceLocation, depth: int) -> LocatedMapping:
        mapping = LocatedMapping(location)
        for event in self.iterate_children():
            key_location = self.locate_mark(event.start_mark)
            if not isinstance(event, yaml.ScalarEvent):
                raise InputError("a key must be a plain name or number.", key_location)
            self.build_value(event, depth)
            key = str(int(event.value)) if INTEGER.fullmatch(event.value) else event.value
            if key in mapping:
                first = f" (first on line {line})" if (line := mapping.locate_key(key).line) else ""
                raise InputError(f"the key '{key}' is repeated{first}. Remove or rename one.", key_location)
            item = next(self.events)
            mapping.set_entry(
                key, self.build_value(item, depth), key_location, self.locate_mark(item.start_mark)
            )
        merged = mapping.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, LocatedMapping):
                raise InputError("'<<' merges mappings, as in '<<: *defaults'.", mapping.locate_key("<<"))
            for key in other:
                if key not in mapping:
                    mapping.copy_entry(other, key)
        return mapping


def _parse_scalar(text: str, location: SourceLocation) -> Any:
    if INTEGER.fullmatch(text):
        return int(text)
    if FLOAT.fullmatch(text):
        return float(text)
    return KEYWORDS.get(text.lower(), LocatedString(text, location))
