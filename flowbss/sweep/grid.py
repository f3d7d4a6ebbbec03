"""From the graph file's `sweep` and the options to each variant's overrides."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pydantic import BaseModel

from flowbss.errors import InputError, LocatedString, SourceLocation, suggest_name
from flowbss.graph.document import LocatedMapping, convert_to_plain
from flowbss.graph.sweep import MAX_RUNS, Axis, build_point, parse_axis
from flowbss.io.formats import MODULES, find_sigmf_dataset, list_recording_files
from flowbss.parameters import resolve_path

MAX_VARIANTS = 20_000
MAX_SEED = 2**63 - 1 - MAX_RUNS

type Labels = tuple[str, ...]
"""A variant's value for each varied key, as text."""


class Grid:
    def __init__(
        self, named: LocatedMapping, file_axes: list[Axis], option_axes: list[Axis], fixed: LocatedMapping
    ) -> None:
        """`named` has the overrides for each value of the key `variant`, and `fixed` those of every run.

        An option's axis replaces the file's axis of the same key, and a fixed key removes it.
        """
        if named and not any("variant" in axis.keys for axis in file_axes):
            file_axes = [parse_axis("variant", list(named), named.location), *file_axes]
        replacements = {key: axis for axis in option_axes for key in axis.keys}
        axes = [replacements.get(axis.keys[0], axis) for axis in file_axes if set(axis.keys) - set(fixed)]
        axes += [axis for axis in option_axes if not any(axis is other for other in axes)]
        used_keys = set(fixed)
        for axis in axes:
            if duplicates := used_keys.intersection(axis.keys):
                message = f"'{min(duplicates)}' is also set or varied elsewhere. Keep one."
                raise InputError(message, axis.location)
            used_keys.update(axis.keys)
        self.named, self.fixed = named, fixed
        self.listed_seeds = next((_parse_seeds(axis) for axis in axes if "seed" in axis.keys), None)
        self.axes = [_check_unique(_expand_directories(axis)) for axis in axes if "seed" not in axis.keys]
        self.keys = tuple(key for axis in self.axes for key in axis.keys)
        self.size = math.prod(len(axis.points) for axis in self.axes)
        if self.size > MAX_VARIANTS:
            raise InputError(
                f"the grid has {self.size:,} variants, and the limit is {MAX_VARIANTS:,}. Split it."
            )

    def __iter__(self) -> Iterator[tuple[Labels, LocatedMapping]]:
        """Each variant's labels and overrides. The last axis varies fastest."""
        for points in itertools.product(*(axis.points for axis in self.axes)):
            labels = tuple(format_label(value) for point in points for value in point.values())
            yield labels, self._merge_overrides(points)

    def _merge_overrides(self, points: Sequence[LocatedMapping]) -> LocatedMapping:
        owners: dict[str, LocatedMapping] = {}
        for mapping in (part for point in (self.fixed, *points) for part in self._expand_variant(point)):
            for key in mapping:
                if key in owners:
                    message = f"'{key}' is also set at {owners[key].locate_key(key)}. Keep one."
                    raise InputError(message, mapping.locate_key(key))
                owners[key] = mapping
        overrides = LocatedMapping(self.fixed.location)
        # A whole node comes before its parameters, which it would otherwise overwrite.
        for key in sorted(owners, key=lambda key: key.count(".")):
            overrides.copy_entry(owners[key], key)
        return overrides

    def _expand_variant(self, point: LocatedMapping) -> list[LocatedMapping]:
        if not self.named or "variant" not in point:
            return [point]
        if (name := format_label(point["variant"])) not in self.named:
            message = f"there is no variant '{name}'. {suggest_name(name, self.named)}"
            raise InputError(message, point.locate_key("variant"))
        changes = self.named[name] or LocatedMapping(point.location)
        if "seed" in changes:
            raise InputError("every variant runs the same seeds. Remove 'seed'.", changes.locate_key("seed"))
        return [changes, point.copy_without("variant")]


def format_label(value: Any) -> str:
    """A value as one line of YAML. Text is unchanged."""
    if isinstance(value, BaseModel):
        value = {"type": type(value).__name__, **{k: v for k, v in value if k in value.model_fields_set}}
    if isinstance(value := convert_to_plain(value), str):
        return value
    text = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=np.inf)
    return text.strip()[1:-1]


def format_variant(keys: tuple[str, ...], labels: Labels) -> str:
    return ", ".join(f"{key}={label}" for key, label in zip(keys, labels, strict=True))


def resolve_input_paths(value: Any, location: SourceLocation) -> list[Path]:
    try:
        return [resolve_path(item) for item in (value if isinstance(value, list) and value else [value])]
    except ValueError:
        raise InputError("'input' should be a file, a directory or a list of mono files.", location) from None


def _parse_seeds(axis: Axis) -> list[int]:
    seeds = [point["seed"] for point in axis.points]
    if axis.keys[1:] or not all(isinstance(s, int | np.integer) and 0 <= s <= MAX_SEED for s in seeds):
        raise InputError("'seed' varies on its own, over integers from 0.", axis.location)
    return sorted(set(map(int, seeds)))


def _check_unique(axis: Axis) -> Axis:
    texts = Counter(", ".join(map(format_label, point.values())) for point in axis.points)
    if duplicates := [text for text, count in texts.items() if count > 1]:
        raise InputError(f"'{duplicates[0]}' is listed twice. Remove one.", axis.location)
    return axis


def _expand_directories(axis: Axis) -> Axis:
    """The axis with a point for each recording, where `input` is a directory."""
    if "input" not in axis.keys:
        return axis
    points = [
        build_point((point | {"input": recording}).items(), axis.location)
        for point in axis.points
        for recording in _list_recordings(point["input"], axis.location)
    ]
    return axis._replace(points=points)


def _list_recordings(value: Any, location: SourceLocation) -> list[Any]:
    directory = resolve_input_paths(value, location)[0]
    if isinstance(value, list) or not directory.is_dir():
        return [value]
    files = sorted(filter(Path.is_file, directory.glob("[!.]*")))
    data_files = {
        part for path in files for part in (*list_recording_files(path)[:-1], find_sigmf_dataset(path))
    }
    names = [path.name for path in files if path.suffix[1:].lower() in MODULES and path not in data_files]
    if not names:
        raise InputError(f"'{value}' holds no recording. The formats are: {', '.join(MODULES)}.", location)
    location = value.location if isinstance(value, LocatedString) else location
    return [LocatedString(Path(value, name).as_posix(), location) for name in names]
