"""Reading a table as a recording or as a matrix."""

from dataclasses import replace

import numpy as np

from flowbss.arrays import Array
from flowbss.io.base import InputFile, Reader, Remedy, format_channel, format_list
from flowbss.io.channel_types import TRIGGER_NAME
from flowbss.io.csv import tokens
from flowbss.io.csv.table import Table
from flowbss.io.csv.writing import list_default_names
from flowbss.io.disk_arrays import create_reader, is_transposed
from flowbss.io.sample_rate import infer_sample_rate
from flowbss.io.time_columns import find_time_columns


def read_recording(file: InputFile) -> Reader:
    table, columns = _parse_table(file, is_matrix=False)
    names, transpose = table.dialect.names, file.options.transpose
    if not names:
        is_transposed(file, (table.spool.length, len(columns)))
    if transpose:
        reader = _read_transposed(table, columns)
    else:
        reader = table.spool.create_reader().replace_signal(names=names, units=table.dialect.units)
        reader = _fill_sparse_triggers(table, reader).select_channels(columns)
    timestamp_indices = [columns.index(column) for column in table.timestamp_columns if column in columns]
    time_columns = find_time_columns(file, reader, () if transpose else timestamp_indices)
    if table.empty_row_line and not (time_columns or transpose or file.options.allow_gaps):
        message = f"line {table.empty_row_line} is a row of empty cells, so a sample may be missing."
        raise file.build_error(message, allow_gaps=("true", "skip such rows"))
    indices = sorted(set(range(reader.signal.channels)) - {column.position for column in time_columns})
    if not indices:
        raise file.build_error("it has only a time column.", **time_columns[0].sensor_remedy)
    sensors = reader.select_channels(indices)
    selected = file.find_indices(file.options.channels, sensors.signal.labels)
    if not (transpose or file.options.fill_missing):
        titles = {columns[indices[index]]: format_channel(sensors.signal, index) for index in selected}
        valid = [n for n, index in enumerate(selected) if columns[indices[index]] not in table.invalid_cells]
        _check_cells(table, {columns[column.position]: str(column) for column in time_columns})
        _check_cells(table, titles, **file.suggest_channels(valid, "read only the complete channels"))
    rate = infer_sample_rate(file, reader, time_columns, table.dialect.sample_rate or None)
    names, units = sensors.signal.names or (), sensors.signal.units or ()
    has_names = any(names) and names != list_default_names(len(names))
    names = tuple(name or str(index) for index, name in enumerate(names)) if has_names else None
    sensors = sensors.replace_signal(sample_rate=rate, names=names, units=units if any(units) else None)
    return sensors.replace_metadata(annotations=tuple(table.annotations)).select_channels(selected)


def _fill_sparse_triggers(table: Table, reader: Reader) -> Reader:
    """In a trigger column, an empty cell means no event, which is 0."""
    names = table.dialect.names or ()
    columns = [
        column
        for column, (_, line) in table.invalid_cells.items()
        if names and TRIGGER_NAME.search(names[column]) and not table.split_row(line)[column]
    ]
    for column in columns:
        del table.invalid_cells[column]
        if table.has_numbers[column]:
            table.file.add_note(f"in the trigger column '{names[column]}', a cell with no number is 0.")

    def read_rows(start: int, count: int) -> Array:
        rows = reader.read(start, count)
        rows[:, columns] = np.nan_to_num(rows[:, columns])
        return rows

    return replace(reader, read=read_rows) if columns else reader


def read_array(file: InputFile) -> Array:
    table, columns = _parse_table(file, is_matrix=True)
    if table.dialect.names and not table.dialect.names[0]:
        columns = [column for column in columns if column]  # Column 0 has row names, even if numeric.
    _check_cells(table, {column: f"column {index}" for index, column in enumerate(columns)})
    return table.spool.array[:][:, columns]


def _parse_table(file: InputFile, is_matrix: bool) -> tuple[Table, list[int]]:
    """The table, and all but its text and empty columns. A column of only NaN is a failed sensor."""
    table = Table(file, is_matrix)
    names = table.dialect.names or [""] * table.column_count
    rows = [table.split_row(line) for line in table.first_lines[:10]]
    candidates = np.flatnonzero(~table.has_numbers).tolist()
    excluded = [i for i in candidates if not any(tokens.is_numeric(row[i]) for row in rows)]
    titles = [f"'{names[i]}'" if names[i] else i for i in excluded if names[i] or any(row[i] for row in rows)]
    if titles and not file.options.transpose:
        file.add_note(f"columns with no numbers were excluded: {format_list(titles)}.")
    if len(excluded) == table.column_count:
        raise file.build_error("it has no rows of numbers.")
    return table, sorted(set(range(table.column_count)) - set(excluded))


def _read_transposed(table: Table, columns: list[int]) -> Reader:
    """A table with a row for each channel, which may start with the channel's name."""
    offset, rows = columns[0], create_reader(table.spool.array.transpose())
    names = tuple(tokens.unescape_label(table.split_row(line)[0]) for line in table.first_lines if offset)
    reader = Reader(rows.signal, lambda start, count: rows.read(offset + start, count))
    has_names = len(names) == rows.signal.channels
    return reader.replace_signal(length=columns[-1] + 1 - offset, names=names if has_names else None)


def _check_cells(table: Table, titles: dict[int, str], **remedies: Remedy) -> None:
    """Report the first invalid cell in the columns of `titles`."""
    if invalid := [(*table.invalid_cells[i], i) for i in titles if i in table.invalid_cells]:
        row, line, column = min(invalid)
        cell = table.split_row(line)[column]
        cause = f"is '{cell[:40]}', which is not a finite number" if cell else "is empty"
        if table.has_numbers[column]:
            remedies = {"fill_missing": ("true", "interpolate over such cells"), **remedies}
        if line[0] == 1 + table.file.options.skip_lines:
            remedies["header"] = ("true", "read that line as names")
        raise table.file.build_error(f"line {line[0]}: row {row}, {titles[column]} {cause}.", **remedies)
