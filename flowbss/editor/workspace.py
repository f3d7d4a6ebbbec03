"""The files that the editor may read and write."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from flowbss.errors import InputError
from flowbss.filesystem import commit_together, write_file
from flowbss.graph.syntax import MAX_BYTES

type Positions = dict[str, tuple[int, int]]
"""The pinned origin of each box, in grid cells."""

GRAPH_SUFFIXES = (".yaml", ".yml")
MAX_LISTED_DIRECTORIES = 500
POSITIONS: TypeAdapter[Positions] = TypeAdapter(Positions)


@dataclass(frozen=True)
class Workspace:
    """The start directory, and the files that the command line names. All are resolved paths."""

    directory: Path
    extra_files: tuple[Path, ...] = ()

    def resolve_path(self, name: str) -> Path:
        path = (self.directory / name).resolve()
        if not (path.is_relative_to(self.directory) or path in self.extra_files):
            raise InputError(
                f"'{name}' is outside the editor's directory. Start 'flowbss edit' in a directory that "
                "contains it."
            )
        return path

    def resolve_graph_path(self, name: str) -> Path:
        path = self.resolve_path(name)
        if path.suffix.lower() not in GRAPH_SUFFIXES and path not in self.extra_files:
            raise InputError(f"'{name}' is not a graph file. Give it the extension .yaml.")
        return path

    def format_path(self, path: Path) -> str:
        return (path.relative_to(self.directory) if path.is_relative_to(self.directory) else path).as_posix()

    def choose_unused_name(self, stem: str, suffix: str) -> str:
        names = (f"{stem}{f'-{number}' * (number > 1)}{suffix}" for number in count(1))
        return next(name for name in names if not os.path.lexists(self.directory / name))

    def list_files(self, suffixes: tuple[str, ...]) -> list[str]:
        paths = {*self.extra_files, *self._walk_directory()}
        return sorted(self.format_path(path) for path in paths if path.suffix.lower() in suffixes)

    def read_graph(self, name: str) -> tuple[str, str | None]:
        """The text and its revision, which is None if the file does not exist."""
        path = self.resolve_graph_path(name)
        if not path.exists():
            return "", None
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            raise InputError(f"'{name}' is not a graph file of at most {MAX_BYTES // 2**20} MB.")
        content = path.read_bytes()
        try:
            return content.decode(), hashlib.sha256(content).hexdigest()
        except UnicodeDecodeError:
            raise InputError(f"'{name}' is not UTF-8 text. Convert it to UTF-8.") from None

    def read_positions(self, name: str) -> Positions:
        with suppress(InputError, OSError, ValidationError):  # The automatic layout then applies.
            return POSITIONS.validate_json(self._resolve_layout_path(name).read_bytes())
        return {}

    def save_graph(self, name: str, text: str, positions: Positions, revision: str | None) -> str | None:
        """Return the new revision, or write nothing and return None if the file is not at `revision`."""
        if self.read_graph(name)[1] not in (revision, None):
            return None
        with commit_together():
            write_file(self.resolve_graph_path(name), text.encode())
            if positions != self.read_positions(name):
                write_file(self._resolve_layout_path(name), POSITIONS.dump_json(positions) + b"\n")
        return hashlib.sha256(text.encode()).hexdigest()

    def _resolve_layout_path(self, name: str) -> Path:
        path = self.resolve_graph_path(name).with_suffix(".layout.json")
        return self.resolve_path(str(path))

    def _walk_directory(self) -> Iterator[Path]:
        for parent, directories, names in islice(self.directory.walk(), MAX_LISTED_DIRECTORIES):
            directories[:] = sorted(d for d in directories if d[0] not in "._" and d != "node_modules")
            yield from (parent / name for name in names if not name.startswith("."))
