"""Parsing a table into a spool, a block of lines at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain, islice, pairwise
from operator import itemgetter
from typing import IO, NamedTuple

import numpy as np

from flowbss.arrays import MAX_CHANNELS, Array
from flowbss.io.base import InputFile
from flowbss.io.csv import tokens
from flowbss.io.csv.csv_dialect import Line, detect_decimal_mark, detect_dialect
from flowbss.io.disk_arrays import Spool
from flowbss.metadata import Annotation
from flowbss.signals import Signal

BLOCK_CHARACTERS = 2**19
HEAD_LINES = 1000
NUMBER_PREFIXES = frozenset("-0123456789")
MIN_ARROW_BYTES, MIN_ARROW_CELL_CHARACTERS = 2**24, 16
"""Arrow is faster than NumPy only for long numbers, and only a large file repays its import."""


class Block(NamedTuple):
    """Lines of a table."""

    numbers: Sequence[int]
    texts: list[str]

    def iterate_lines(self) -> Iterator[Line]:
        return zip(self.numbers, self.texts, strict=True)

    def get_line(self, index: int) -> Line:
        return self.numbers[index], self.texts[index]

    def slice_lines(self, start: int | None, stop: int | None) -> Block:
        return Block(self.numbers[start:stop], self.texts[start:stop])


EMPTY_BLOCK = Block((), [])


class Table:
    """Every column of a table, with NaN for a cell that is not a number. The caller selects the columns."""

    def __init__(self, file: InputFile, is_matrix: bool = False) -> None:
        self.file = file
        self.decimal: str | None = file.options.decimal
        self.invalid_cells: dict[int, tuple[int, Line]] = {}
        """By column: the first row that has no finite number, and its line."""
        self.empty_row_line: int | None = None
        """The first line that has only delimiters, and data below it."""
        self.annotations: list[Annotation] = []
        self._is_large = file.path.stat().st_size > MIN_ARROW_BYTES
        with file.path.open(encoding=file.options.encoding, errors="replace") as stream:
            blocks = _read_line_blocks(stream, file.options.skip_lines)
            first_block = next(blocks, EMPTY_BLOCK)
            head = (
                (number, text)
                for number, text in first_block.iterate_lines()
                if not (tokens.EMPTY_ROW.match(text) or tokens.EVENT_ROW.match(text))
            )
            self.dialect = detect_dialect(file, list(islice(head, HEAD_LINES)), is_matrix)
            self.delimiter, self.column_count = self.dialect.delimiter, self.dialect.column_count
            if self.column_count > 64 * MAX_CHANNELS and not file.options.transpose and not is_matrix:
                message = f"it has {self.column_count:,} columns, which looks like channels x samples."
                raise file.build_error(message, transpose=("true", "read each row as a channel"))
            start = self.dialect.first_data_line - first_block.numbers[0]
            events = filter(None, map(tokens.EVENT_ROW.match, first_block.texts[:start]))
            self.annotations += [Annotation(0, None, event[1].strip()) for event in events]
            first_block = first_block.slice_lines(start, None)
            self._parse_blocks(self._filter_data_lines(chain([first_block], blocks)))

    def split_row(self, line: Line) -> list[str]:
        row = tokens.split_line(line[1], self.delimiter)
        return row + [""] * (self.column_count - len(row))

    def _filter_data_lines(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Remove comments, empty rows and events."""
        empty_row_line, row_count = None, 0
        for block in blocks:
            may_have_events = bool(block.texts) and ":" in block.texts[0] and ",,,," in "".join(block.texts)
            if may_have_events or not NUMBER_PREFIXES.issuperset(map(itemgetter(0), block.texts)):
                numbers, texts = list[int](), list[str]()
                for number, text in block.iterate_lines():
                    is_number = text[0] in NUMBER_PREFIXES
                    if may_have_events and (event := tokens.EVENT_ROW.match(text)):
                        self.annotations.append(Annotation(row_count + len(texts), None, event[1].strip()))
                    elif not is_number and tokens.EMPTY_ROW.match(text):
                        if text.strip(" \n\x1a") and self.delimiter != " ":
                            empty_row_line = empty_row_line or number
                    elif is_number or not tokens.COMMENT.match(text):
                        numbers.append(number)
                        texts.append(text)
                block = Block(numbers, texts)
            if block.texts:
                if empty_row_line and empty_row_line < block.numbers[-1]:
                    self.empty_row_line = empty_row_line
                row_count += len(block.texts)
                yield block

    def _parse_blocks(self, blocks: Iterator[Block]) -> None:
        first_block = next(blocks)
        self.first_lines = list(islice(first_block.iterate_lines(), MAX_CHANNELS))
        rows = [self.split_row(line)[: self.column_count] for line in self.first_lines[:10]]
        columns = dict(enumerate(islice(zip(*rows, strict=True), 2 * MAX_CHANNELS)))
        self.timestamp_columns = [i for i in columns if {*map(tokens.parse_timestamp, columns[i])} - {None}]
        self._text_columns = {i for i in columns if not any(map(tokens.is_value, columns[i]))}
        self.spool = Spool(self.file.resources, Signal(self.column_count))
        self.has_numbers = np.zeros(self.column_count, bool)
        for block, next_block in pairwise(chain([first_block], blocks, [EMPTY_BLOCK])):
            is_last = not next_block.texts and self.spool.length + len(block.texts) > 1
            if is_last and self._is_truncated(block.get_line(-1)):
                self.file.report_truncation(f"line {block.numbers[-1]} is incomplete")
                block = block.slice_lines(None, -1)
            if block.texts:
                self._append_block(block)

    def _is_truncated(self, line: Line) -> bool:
        """Whether the last line lacks its newline, and the last value that the first row has."""
        row, first_row = self.split_row(line), self.split_row(self.first_lines[0])
        last_column = max((i for i, cell in enumerate(first_row) if tokens.is_value(cell)), default=0)
        is_incomplete = not line[1].endswith("\n") and not tokens.is_value(row[last_column])
        return is_incomplete and (tokens.is_value(row[0]) or row[0] in "+-")

    def _append_block(self, block: Block) -> None:
        values = self._parse_block(block)
        if np.iscomplexobj(values) and not self.spool.signal.is_complex:
            previous_blocks = self.spool.create_reader().read_blocks()
            self.spool = Spool(self.file.resources, Signal(self.column_count, values.dtype))
            for rows in previous_blocks:
                self.spool.append_rows(rows)
        is_finite = np.isfinite(values)
        finite_counts = np.ones(len(values)) @ is_finite
        self.has_numbers |= finite_counts > 0
        columns = set(np.flatnonzero(finite_counts < len(values)).tolist()) - self.invalid_cells.keys()
        for column in columns:
            row = int(np.argmin(is_finite[:, column]))
            self.invalid_cells[column] = (self.spool.length + row, block.get_line(row))
        self.spool.append_rows(values)

    def _parse_block(self, block: Block) -> Array:
        text, shape = "".join(block.texts), (len(block.texts), self.column_count)
        self.decimal = self.decimal or detect_decimal_mark(self.file, block.texts, self.delimiter)
        prefers_arrow = self._is_large and len(text) > MIN_ARROW_CELL_CHARACTERS * math.prod(shape)
        if self.spool.signal.is_complex or not prefers_arrow:
            with suppress(ValueError):
                if (values := self._parse_regular_rows(block.texts, text)).shape == shape:
                    return values
        from flowbss.io.csv import arrow_parser

        if (cells := arrow_parser.split_cells(text, self.delimiter, self.column_count)) is None:
            rows = map(self._split_checked_row, block.iterate_lines())
            cells = arrow_parser.split_lines("\n".join(chain.from_iterable(rows)))
        decimal = self.decimal or "point"
        return arrow_parser.parse_cells(cells, decimal, self.column_count, self.timestamp_columns).reshape(
            shape
        )

    def _parse_regular_rows(self, texts: list[str], text: str) -> Array:
        """Raises ValueError unless every numeric column has only plain numbers."""
        if self.decimal == "comma":
            if self.delimiter == "," or "." in text:
                raise ValueError("a comma is a delimiter, or a point is a thousands separator")
            texts = text.replace(",", ".").removesuffix("\n").split("\n")
        parse_label = cache(lambda cell: _replace_none(tokens.parse_number(cell.strip(), "point")))
        converters: dict[int | str, Callable[[str], complex]] = dict.fromkeys(self._text_columns, parse_label)
        for column in self.timestamp_columns:
            converters[column] = lambda cell: _replace_none(tokens.parse_timestamp(cell.strip()))
        delimiter, dtype = self.delimiter.strip(" ") or None, self.spool.signal.dtype
        return np.loadtxt(texts, dtype, None, delimiter, converters, quotechar='"', ndmin=2)

    def _split_checked_row(self, line: Line) -> list[str]:
        (number, text), count = line, self.column_count
        row = tokens.split_line(text, self.delimiter)
        # Only a delimiter shows which cell is missing, so a row may omit only trailing text columns.
        if any(row[count:]) or not self._text_columns.issuperset(range(len(row), count)):
            raise self.file.build_error(
                f"line {number} has {len(row)} cell{'s' * (len(row) != 1)}, and the other rows have {count}: "
                f"'{text.strip()[:60]}'. Fix or remove that line.",
                **({"skip_lines": (number, "start below it")} if line in self.first_lines[:5] else {}),
            )
        return (row + [""] * count)[:count]


def _replace_none(value: complex | None) -> complex:
    return math.nan if value is None else value


def _read_line_blocks(stream: IO[str], skip_count: int) -> Iterator[Block]:
    number = 1 + sum(1 for _ in islice(stream, skip_count))
    while texts := stream.readlines(BLOCK_CHARACTERS):
        texts += islice(stream, max(0, 8 - len(texts)))
        yield Block(range(number, number + len(texts)), texts)
        number += len(texts)
