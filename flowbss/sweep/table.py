"""results.csv: a row for each run, in the order of the grid and then of the seeds."""

from collections.abc import Iterator
from pathlib import Path

from flowbss.api.export import write_rows
from flowbss.sweep.grid import Labels
from flowbss.sweep.output_directory import Journal
from flowbss.sweep.records import Cell

FIXED_COLUMNS = ("seed", "status", "seconds", "message")


def generate_rows(journal: Journal, keys: tuple[str, ...], variants: list[Labels]) -> Iterator[list[Cell]]:
    """The header, and then the rows."""
    results = {key: None for item in variants for run in journal.read_records(item) for key in run["results"]}
    varied = [f"{key} (varied)" if key in FIXED_COLUMNS else key for key in keys]
    measured = [f"{key} (result)" if key in keys else key for key in results]
    yield [*varied, "seed", *measured, *FIXED_COLUMNS[1:]]
    for labels in variants:
        for run in journal.read_records(labels):
            values = map(run["results"].get, results)
            yield [*labels, run["seed"], *values, run["status"], run["seconds"], run["message"]]


def write_table(path: Path, journal: Journal, keys: tuple[str, ...], variants: list[Labels]) -> None:
    write_rows(path, generate_rows(journal, keys, variants))
