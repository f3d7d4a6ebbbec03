"""Writing a recording or a matrix as a table."""

import csv
import io
from collections.abc import Sequence

import numpy as np
from pydantic_core import to_json

from flowbss.arrays import Array
from flowbss.io import spreadsheet
from flowbss.io.base import ArrayLabels, OutputFile, Reader
from flowbss.io.csv.tokens import is_value
from flowbss.signals import Signal

COMMENTED_HEADER_EXTENSIONS = ("txt", "dat")
"""These are for programs such as numpy.loadtxt and gnuplot, which skip # lines."""


def list_default_names(count: int) -> tuple[str, ...]:
    return tuple(f"channel_{index}" for index in range(count))


def check_signal(file: OutputFile, signal: Signal) -> None:
    if file.options.time_column:
        file.require_sample_rate(signal)


def write_recording(file: OutputFile, recording: Reader) -> None:
    signal, rate, delimiter = recording.signal, recording.signal.sample_rate, _get_delimiter(file)
    names, units = signal.names or list_default_names(signal.channels), signal.units or [""] * signal.channels
    titles = [f"{name} ({unit})" if unit else name for name, unit in zip(names, units, strict=True)]
    block_length = max(1, recording.block_length // 8)
    with file.temporary_paths[0].open("w", encoding="utf-8", newline="") as stream:
        if rate and file.extension in COMMENTED_HEADER_EXTENSIONS:
            stream.write(f"# sample_rate: {rate!r} Hz\n")
        stream.write(_format_header(file, ["time (s)"] * file.options.time_column + titles))
        for index, block in enumerate(recording.read_blocks(block_length)):
            lines = _format_rows(block, delimiter)
            if rate and file.options.time_column:
                start = index * block_length
                lines = [f"{i / rate!r}{delimiter}{line}" for i, line in enumerate(lines, start)]
            stream.writelines(lines)


def write_array(file: OutputFile, array: Array, labels: ArrayLabels) -> None:
    if array.ndim > 2:
        raise file.build_error(f"a table can't store {array.ndim} dimensions. Use .npy, .npz or .mat.")
    matrix, titles = array if array.ndim == 2 else array.reshape(-1, 1), labels.get("column_names")
    lines = _format_rows(matrix, _get_delimiter(file))
    if "row_names" in labels:
        prefixes = (_join_cells(file, [spreadsheet.escape_formula(name), ""]) for name in labels["row_names"])
        lines = [prefix + line for prefix, line in zip(prefixes, lines, strict=True)]
        titles = ("", *(titles or map(str, range(matrix.shape[1]))))
    header = _format_header(file, titles) if titles else ""
    file.temporary_paths[0].write_text(header + "".join(lines), encoding="utf-8", newline="")


def _get_delimiter(file: OutputFile) -> str:
    return "," if file.extension == "csv" else "\t"


def _join_cells(file: OutputFile, texts: Sequence[str]) -> str:
    """A spreadsheet may also split at a semicolon, so a formula after one is escaped too."""
    line, row = io.StringIO(), [spreadsheet.FORMULA_AFTER_DELIMITER.sub(r"\1'", text) for text in texts]
    csv.writer(line, delimiter=_get_delimiter(file), lineterminator="").writerow(row)
    return line.getvalue()


def _format_header(file: OutputFile, titles: Sequence[str]) -> str:
    texts = [spreadsheet.escape_formula(title) for title in titles]
    if texts != ["", *map(str, range(len(texts) - 1))]:
        texts = [f"'{text}" if is_value(text) else text for text in texts]
    return "# " * (file.extension in COMMENTED_HEADER_EXTENSIONS) + _join_cells(file, texts) + "\n"


def _format_rows(rows: Array, delimiter: str) -> list[str]:
    """Each number as the shortest text that round-trips. The JSON encoder is much faster than `repr`."""
    if np.iscomplexobj(rows):
        return [delimiter.join(map("{0.real!r}{0.imag:+}j".format, row)) + "\n" for row in rows.tolist()]
    return [to_json(row)[1:-1].decode().replace(",", delimiter) + "\n" for row in rows.tolist()]
