"""The options of every command that loads a graph."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from flowbss.errors import InputError, LocatedString, SourceLocation

if TYPE_CHECKING:
    from flowbss.graph.document import LocatedMapping

GraphName = Annotated[str, Argument(metavar="GRAPH", help="A graph file, or the name of a bundled graph.")]
Inputs = Annotated[
    list[Path] | None,
    Option("--input", "-i", metavar="FILE", help="The recording. Repeat it for several mono files."),
]
Settings = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="KEY=VALUE", help="Set a param, NODE.PARAMETER or a node (null removes it), in YAML."
    ),
]
Connections = Annotated[
    list[str] | None,
    Option("--connect", metavar="'A -> B.PORT'", help="Add edges, or replace an input's edge."),
]
Disconnections = Annotated[list[str] | None, Option("--disconnect", metavar="'A -> B'", help="Remove edges.")]
DataDirectory = Annotated[
    Path | None, Option("--export-data", metavar="DIRECTORY", help="Write a CSV file for each plot.")
]
Samples = Annotated[str | None, Option(metavar="N", help="How many samples to run.")]
Seed = Annotated[int | None, Option(metavar="N", help="The seed of every random generator.")]
SampleRate = Annotated[float | None, Option(metavar="HZ", help="Overrides the rate of the file or graph.")]
Plugins = Annotated[
    list[Path] | None, Option("--plugin", metavar="FILE.py", help="A file of your own nodes.")
]


def split_assignment(text: str, option: str, syntax_hint: str) -> tuple[str, str]:
    key, separator, value = text.partition("=")
    if not (separator and key.strip()):
        raise InputError(f"write it as {syntax_hint}.", SourceLocation(f"{option} {text}"))
    return key.strip(), value


def parse_overrides(
    settings: list[str] | None,
    samples: str | None,
    seed: int | None,
    sample_rate: float | None,
    connect: list[str] | None = None,
    disconnect: list[str] | None = None,
) -> LocatedMapping:
    """The overrides that the options define. Each is located at its option, for error messages."""
    from flowbss.graph import syntax
    from flowbss.graph.document import LocatedMapping

    overrides = LocatedMapping(SourceLocation("--set"))
    assignments = [
        (*split_assignment(text, "--set", "KEY=VALUE"), f"--set {text[:80]}") for text in settings or ()
    ]
    for key, value in ("samples", samples), ("seed", seed), ("sample_rate", sample_rate):
        if value is not None:
            assignments.append((key, str(value), f"--{key.replace('_', '-')}"))
    for key, text, option in assignments:
        overrides.pop(key, None)  # A repeated key takes its last value and position.
        overrides.set_entry(key, syntax.parse_document(text, SourceLocation(option)), SourceLocation(option))
    for key, chains in ("connect", connect), ("disconnect", disconnect):
        if chains:
            location = SourceLocation(f"--{key}")
            overrides.set_entry(key, [LocatedString(chain, location) for chain in chains], location)
    return overrides
