"""A node's state, and the part of it that a checkpoint stores."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from flowbss.arrays import Array

SCALAR_TYPES = np.generic, int, float, complex, str

type Entries = dict[str, Array]
"""A state's stored arrays. The key of an entry in a nested State is `outer.inner`."""


class State(SimpleNamespace):
    """A node's memory between samples: arrays, numbers and nested States.

    A compiled step sees a named tuple. It changes the arrays in place and reads the numbers as constants,
    so a counter is an array of one element. `process` may also assign to attributes.
    """

    __slots__ = ("_transient_names", "_unpadded_lengths")

    def __init__(self, /, *arguments: Any, **entries: Any) -> None:
        super().__init__(*arguments, **entries)
        self._transient_names: set[str] = set()
        self._unpadded_lengths: dict[str, int] = {}

    def add_transient(self, /, **entries: Any) -> Self:
        """Add entries that `initial_state` rebuilds and checkpoints omit: parameters and scratch arrays."""
        vars(self).update(entries)
        self._transient_names.update(entries)
        return self

    def mark_padded(self, /, **lengths: int) -> Self:
        """Store only this many elements along the last axis of each named array."""
        self._unpadded_lengths.update(lengths)
        return self

    def export_entries(self, is_compiled: bool = False) -> Entries:
        """Views of what a checkpoint stores. The numbers in a compiled step's state are constants."""
        entries: Entries = {}
        for name, value in vars(self).items():
            if name in self._transient_names:
                continue
            if isinstance(value, State):
                entries |= {f"{name}.{key}": item for key, item in value.export_entries(is_compiled).items()}
            elif name in self._unpadded_lengths:
                entries[name] = value[..., : self._unpadded_lengths[name]]
            elif isinstance(value, np.ndarray) or (isinstance(value, SCALAR_TYPES) and not is_compiled):
                entries[name] = np.asarray(value)
        return entries

    def import_entries(self, entries: Mapping[str, Array | None], is_compiled: bool = False) -> Self:
        """The inverse of `export_entries`. A compiled step's arrays keep their identity."""
        nested: dict[str, dict[str, Array | None]] = {}
        for key, array in entries.items():
            name, _, inner_key = key.partition(".")
            if inner_key:
                nested.setdefault(name, {})[inner_key] = array
            elif name in self._unpadded_lengths:
                vars(self)[name][..., : self._unpadded_lengths[name]] = array
            elif is_compiled:
                vars(self)[name][...] = array
            else:
                setattr(self, name, array if array is None or array.ndim else array.item())
        for name, inner in nested.items():
            setattr(self, name, (vars(self).get(name) or State()).import_entries(inner, is_compiled))
        return self


def rename_entries(entries: Entries, **old_names: str) -> Entries:
    """For `Node.migrate_state`: rename attributes at any depth, given as `new_name="old_name"`."""
    new_names = {old: new for new, old in old_names.items()}
    return {
        ".".join(new_names.get(name, name) for name in key.split(".")): array
        for key, array in entries.items()
    }
