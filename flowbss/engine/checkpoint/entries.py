"""The validation of stored entries against a node's state, for steps and chunk nodes alike."""

from collections.abc import Collection, Mapping

import numpy as np

from flowbss.arrays import Array
from flowbss.state import Entries, State


class StateMismatchError(Exception):
    """Stored entries don't fit the state that the node has now."""


def find_variable_entries(entries: Entries, initial_state: State, is_compiled: bool) -> list[str]:
    """The keys that `process` has added, removed, resized or retyped."""
    layouts, initial_layouts = (
        {key: (array.shape, array.dtype) for key, array in source.items()}
        for source in (entries, initial_state.export_entries(is_compiled))
    )
    return [key for key in layouts | initial_layouts if layouts.get(key) != initial_layouts.get(key)]


def load_entries(state: State, entries: Entries, variable_keys: Collection[str], is_compiled: bool) -> State:
    """Import entries into an initial state, if they have its names, shapes and types."""
    expected = state.export_entries(is_compiled)
    validated: dict[str, Array | None] = {}
    for key in expected | entries:
        if key in variable_keys and not is_compiled:
            validated[key] = entries.get(key)
        elif key not in entries or key not in expected:
            raise StateMismatchError(f"the entry '{key}' is {'missing' if key in expected else 'unknown'}")
        else:
            validated[key] = convert_array(f"the entry '{key}'", entries[key], expected[key])
    return state.import_entries(validated, is_compiled)


def convert_array(label: str, array: Array, like: Array) -> Array:
    if array.shape != like.shape or not np.can_cast(array.dtype, like.dtype, "same_kind"):
        raise StateMismatchError(
            f"{label} is {array.dtype} of shape {array.shape}, not {like.dtype} of shape {like.shape}"
        )
    return array.astype(like.dtype)


def check_fitted_shapes(entries: Entries, shapes: Mapping[str, str], channels: int) -> None:
    """Axes with one name have one length. A fit has no initial state to compare with."""
    lengths = {"channels": channels}
    for key, axes in shapes.items():
        if key not in entries:
            raise StateMismatchError(f"the fitted entry '{key}' is missing")
        array, names = entries[key], axes.split()
        expected = tuple(map(lengths.setdefault, names, array.shape, strict=False))
        if len(names) != array.ndim or expected != array.shape or array.dtype.kind not in "biufc":
            raise StateMismatchError(
                f"the fitted entry '{key}' can't be {array.dtype} of shape {array.shape}"
            )
