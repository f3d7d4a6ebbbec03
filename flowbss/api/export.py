"""Tables as CSV files that a spreadsheet shows as they are, without evaluating any text."""

import csv
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from flowbss.errors import InputError
from flowbss.filesystem import commit_together, name_write_errors, write_atomically
from flowbss.graph.syntax import FLOAT
from flowbss.io import spreadsheet

# A negative number inside a list, as in [1, -2], is not a formula.
FORMULA_AFTER_DELIMITER = re.compile(
    spreadsheet.FORMULA_AFTER_DELIMITER.pattern + r"(?!-[\d.]+(e[-+]?\d+)?([],}]|$))"
)


def write_rows(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    with (
        write_atomically(path) as temporary,
        name_write_errors(path),
        temporary.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        csv.writer(file, lineterminator="\n").writerows(map(_escape_formula, row) for row in rows)


def export_tables(
    directory: Path, tables: Mapping[str, Mapping[str, Any]], protected: Iterable[Path] = ()
) -> None:
    """A file for each table of named columns. None may replace a `protected` file."""
    create_directory(directory)
    paths = {directory / f"{name}.csv": columns for name, columns in tables.items()}
    for path in {path.resolve() for path in paths} & {path.resolve() for path in protected}:
        raise InputError(
            f"'{path}' is a file of this run, and the plot data would replace it. Export elsewhere."
        )
    with commit_together():
        for path, columns in paths.items():
            write_rows(
                path, [columns, *zip(*(np.asarray(c).tolist() for c in columns.values()), strict=True)]
            )


def create_directory(directory: Path) -> None:
    if directory.exists() and not directory.is_dir():
        raise InputError(f"'{directory}' is a file. Give a directory for the plot data.")
    directory.mkdir(parents=True, exist_ok=True)


def _escape_formula(cell: Any) -> Any:
    """Also for a spreadsheet that splits at semicolons. A number stays a number."""
    if not isinstance(cell, str) or FLOAT.fullmatch(cell):
        return cell
    return FORMULA_AFTER_DELIMITER.sub(r"\1'", spreadsheet.escape_formula(cell))
