"""Plain values with their source locations."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from flowbss.errors import LocatedString, SourceLocation


class LocatedMapping(dict[str, Any]):
    """A mapping with the locations of its keys and values, which default to its own."""

    def __init__(self, location: SourceLocation) -> None:
        self.location = location
        self._locations: dict[str, tuple[SourceLocation, SourceLocation]] = {}

    def set_entry(
        self, key: str, value: Any, key_location: SourceLocation, value_location: SourceLocation | None = None
    ) -> None:
        self[key] = value
        self._locations[key] = key_location, value_location or key_location

    def copy_entry(self, source: LocatedMapping, key: str) -> None:
        self.set_entry(key, source[key], source.locate_key(key), source.locate_value(key))

    def copy_without(self, *keys: str) -> LocatedMapping:
        copy = LocatedMapping(self.location)
        copy.update(self)
        copy._locations = self._locations.copy()
        for key in keys:
            copy.pop(key, None)
            copy._locations.pop(key, None)
        return copy

    def locate_key(self, key: str) -> SourceLocation:
        return self._locations[key][0] if key in self._locations else self.location

    def locate_value(self, key: str) -> SourceLocation:
        return self._locations[key][1] if key in self._locations else self.location


def attach_location(value: Any, location: SourceLocation) -> Any:
    """A Python value as if it had been parsed at `location`."""
    if isinstance(value, Mapping) and not isinstance(value, LocatedMapping):
        mapping = LocatedMapping(location)
        mapping.update({str(key): attach_location(item, location) for key, item in value.items()})
        return mapping
    if isinstance(value, list | tuple):
        return [attach_location(item, location) for item in value]
    return LocatedString(value, location) if type(value) is str else value


def copy_document(value: Any) -> Any:
    """A copy that shares no list or mapping with the original."""
    if isinstance(value, LocatedMapping):
        mapping = value.copy_without()
        mapping.update({key: copy_document(item) for key, item in value.items()})
        return mapping
    return [copy_document(item) for item in value] if isinstance(value, list) else value


def convert_to_plain(value: Any) -> Any:
    """A value in the types that YAML and JSON can write. A complex number becomes text such as `1+2j`."""
    if isinstance(value, Mapping):
        return {str(key): convert_to_plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return convert_to_plain(value.tolist())
    if isinstance(value, list | tuple):
        return [convert_to_plain(item) for item in value]
    if isinstance(value, complex):
        return str(value).strip("()")
    return str(value) if isinstance(value, str | Path) else value
