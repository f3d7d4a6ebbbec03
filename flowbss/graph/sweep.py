"""A graph file's `sweep`, and the axes of its grid."""

from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from flowbss.errors import InputError, SourceLocation
from flowbss.graph.document import LocatedMapping
from flowbss.graph.validation import validate_model

MAX_RUNS = 1_000_000


class SweepFile(BaseModel):
    """What `flowbss sweep` runs: every variant, with every combination of values, for every seed."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    variants: dict[str, dict[str, Any] | None] = Field(
        {}, description="Named sets of changes, such as 'slow: {eta: 1e-4}'. The keys are those of --set."
    )
    vary: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(
        {}, description="A list of values for each key. 'a, b: [[1, 2], [3, 4]]' varies two keys in pairs."
    )
    seeds: int = Field(1, ge=1, le=MAX_RUNS, description="The seed count, from the graph's own seed.")
    rank: str | None = Field(None, description="The result to rank by, as mse.db. Default: the first Metric.")
    highest: bool | None = Field(
        None, description="Whether the highest value ranks first. Default: by metric."
    )


class Axis(NamedTuple):
    """Keys that vary together. Each point has a value for each of them."""

    keys: tuple[str, ...]
    points: list[LocatedMapping]
    location: SourceLocation


def read_sweep(document: LocatedMapping) -> tuple[SweepFile, list[Axis]]:
    """A graph's validated `sweep`, and the axes under its `vary`."""
    section = document.get("sweep") or LocatedMapping(document.location)
    if not isinstance(section, LocatedMapping):
        raise InputError("'sweep' should hold 'vary', 'variants' or 'seeds'.", document.locate_value("sweep"))
    vary, variants, axes = section.get("vary"), section.get("variants"), []
    if isinstance(vary, LocatedMapping):
        axes = [parse_axis(key, vary[key], vary.locate_key(key)) for key in vary]
    if isinstance(variants, LocatedMapping):
        for name, changes in variants.items():
            if not isinstance(changes, LocatedMapping | None):
                message = f"the variant '{name}' should be changes, such as {{NODE.PARAMETER: VALUE}}."
                raise InputError(message, variants.locate_value(name))
    return validate_model(SweepFile, section, "the sweep", "key"), axes


def parse_axis(text: str, values: Any, location: SourceLocation) -> Axis:
    """`text` is one key, or several separated by commas: each value is then a list with one item per key."""
    keys = tuple(key.strip() for key in text.split(","))
    if not all(keys) or len(set(keys)) < len(keys):
        raise InputError(f"'{text}' should be one key, or distinct keys separated by commas.", location)
    if not isinstance(values, list) or not values:
        raise InputError(f"'{text}' needs a list of values, such as [1, 2, 3].", location)
    rows = values if keys[1:] else [[value] for value in values]
    if not all(isinstance(row, list) and len(row) == len(keys) for row in rows):
        message = f"'{text}' vary together, so each value should be a list [{', '.join(keys)}]."
        raise InputError(message, location)
    return Axis(keys, [build_point(zip(keys, row, strict=True), location) for row in rows], location)


def build_point(pairs: Iterable[tuple[str, Any]], location: SourceLocation) -> LocatedMapping:
    mapping = LocatedMapping(location)
    mapping.update(pairs)
    return mapping
