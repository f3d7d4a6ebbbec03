"""A sweep's output directory. Its tables and plots are derived from sweep.json and runs.jsonl."""

import json
import os
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from filelock import FileLock, Timeout

from flowbss.arrays import Array
from flowbss.errors import InputError
from flowbss.sweep.grid import Labels
from flowbss.sweep.manifest import MANIFEST, REMEDY, update_manifest
from flowbss.sweep.records import Record, parse_record
from flowbss.sweep.variants import OUTPUTS, Variant

# The names that `write_atomically` uses. Eight decimal digits are more likely a date in a user's file.
TEMPORARY_NAME = re.compile(r"\.(.+)\.(?!\d{8})[0-9a-f]{8}(\.[\w-]+)")
GENERATED_NAME = re.compile(r"sweep\.json|results\.csv|report\.html|(ranking|(trend|curves)-\d+)\.svg")


class Journal:
    """runs.jsonl, which gains a line as each run ends. Memory holds only an index."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # For each variant, consecutive triples of seed, file offset and whether the run finished.
        self._index: dict[Labels, array[int]] = defaultdict(lambda: array("q"))
        self.size = 0
        """The offset after the last complete line."""
        if path.exists():
            with path.open("rb") as file:
                for line in file:
                    if line.endswith(b"\n"):
                        self._index_record(parse_record(line), len(line))

    def append_record(self, record: Record, file: BinaryIO) -> None:
        line = json.dumps(record, separators=(",", ":")).encode() + b"\n"
        file.write(line)
        file.flush()
        self._index_record(record, len(line))

    def list_finished_seeds(self, labels: Labels) -> Array:
        """A failed run is not finished, since the cause may have been the machine."""
        seeds, _, is_finished = self._get_latest_entries(labels)
        return np.extract(is_finished, seeds)

    def read_records(self, labels: Labels) -> Iterator[Record]:
        """A variant's runs, ordered by seed."""
        with self.path.open("rb") as file:
            for offset in self._get_latest_entries(labels)[1]:
                file.seek(offset)
                yield json.loads(file.readline())

    def _get_latest_entries(self, labels: Labels) -> Array:
        newest_first = np.array(self._index[labels], np.int64).reshape(-1, 3)[::-1]
        return newest_first[np.unique(newest_first[:, 0], return_index=True)[1]].T

    def _index_record(self, record: Record | None, length: int) -> None:
        if record:
            entry = record["seed"], self.size, record["status"] != "failed"
            self._index[tuple(record["variant"])].extend(entry)
        self.size += length


@contextmanager
def open_output_directory(
    directory: Path, keys: tuple[str, ...], variants: list[Variant]
) -> Iterator[tuple[Journal, BinaryIO]]:
    """Lock a directory that is new, or that holds runs of these variants."""
    if directory.exists() and not directory.is_dir():
        raise InputError(f"'{directory}' is a file. {REMEDY}")
    directory.mkdir(parents=True, exist_ok=True)
    if not (directory / MANIFEST).exists() and any(directory.glob("[!.]*")):
        raise InputError(f"'{directory}' holds other files, and no sweep. {REMEDY}")
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(directory / ".lock", blocking=False))
        except Timeout:
            raise InputError(f"another sweep is running in '{directory}'. {REMEDY}") from None
        journal = Journal(directory / "runs.jsonl")
        update_manifest(directory, keys, variants, lambda labels: len(journal.list_finished_seeds(labels)))
        _delete_temporary_files(directory, variants)
        file = stack.enter_context(journal.path.open("ab"))
        file.truncate(journal.size)  # A killed process may have left part of a line.
        yield journal, file
        os.fsync(file.fileno())


def _delete_temporary_files(directory: Path, variants: list[Variant]) -> None:
    """Delete what a killed process left of the sweep's own files."""
    stems = tuple(variant.stem[:64] for variant in variants)
    for path in *directory.glob(".*"), *directory.glob(f"{OUTPUTS}/.*"):
        if match := TEMPORARY_NAME.fullmatch(path.name):
            is_output = path.parent != directory and match[1].startswith(stems)
            if is_output or GENERATED_NAME.fullmatch(match[1] + match[2]):
                path.unlink(missing_ok=True)
