"""Detecting a table's dialect from its first lines: the delimiter, the header and the decimal mark."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from flowbss.io.base import InputFile, Remedy
from flowbss.io.csv import tokens
from flowbss.io.csv.tokens import is_numeric, is_value, parse_number, split_line
from flowbss.io.signatures import suggest_datatype, suggest_encoding, suggest_format
from flowbss.io.time_columns import is_time_name

DELIMITERS = {"tab": "\t", "semicolon": ";", "comma": ",", "bar": "|", "space": " "}
SAMPLE_LINES, SAMPLE_CHARACTERS = 30, 2000
RATE_LINE = re.compile(
    r"(?i)\W*(?:sampl(?:e|ing)[ _]?(?:rate|freq\w*)|fs|sfreq|srate)(?: ?[(\[]hz[)\]])?[\s:=,;\"]+"
    r"(\d+(?:\.\d+|,\d\d?)?(?:e[-+]?\d+)?) ?(k?)(?:hz)?\W*$"
)
NAME_AND_UNIT = re.compile(r"(.+?) ?[(\[\uff08]([^\d()\[\]][^()\[\]]{0,11})[)\]\uff09]")
UNIT = re.compile(
    r"[(\[].*[)\]]|[pnuµμmk]?(V|v|A|s|g|m|Pa|Hz)|[fp]T|°C|%|-+|dB|a\.?u\.?|\w+/\S+|[hms:.]+|"
    r"(?i:(milli|micro)?(volt|second)s?|m?sec|deg|counts?|units?)|"
)
NUMERIC_ROW = re.compile(r'[\s"]*[-+.]?\d[-+\d.,;:|eE\s"]*$')
DECIMAL_POINT = re.compile(r"\.\d(\d{3}|\d?\D)|\b0\.")
"""A point that can't be a thousands separator."""

type Line = tuple[int, str]
"""A line's number, from 1, and its text."""


class Dialect(NamedTuple):
    delimiter: str
    column_count: int
    first_data_line: int
    sample_rate: float | None
    """A rate stated above the table."""
    names: tuple[str, ...] | None
    units: tuple[str, ...] | None


def detect_dialect(file: InputFile, head: Sequence[Line], is_matrix: bool) -> Dialect:
    """`head` is the first nonempty lines. In a matrix, a row such as 1,2,3 is never a header."""
    if any("\0" in text for _, text in head):
        remedies = suggest_encoding(file) or suggest_format(file) or suggest_datatype(file)
        raise file.build_error("it is binary, or text in another encoding.", **remedies)
    body = [line for line in head if not tokens.COMMENT.match(line[1])]
    texts = [text for _, text in body]
    delimiter = DELIMITERS[file.options.delimiter or _detect_delimiter(texts)]
    rows = [split_line(text, delimiter) for text in texts[-SAMPLE_LINES:]]
    if not (row_lengths := Counter(len(row) for row in rows if any(map(is_value, row)))):
        raise file.build_error("it has no rows of numbers.", **_suggest_preamble(file, head))
    column_count = max(row_lengths, key=lambda length: (row_lengths[length], length))
    start = _find_first_data_row(file, texts, delimiter, column_count, is_matrix)
    if start == len(body):
        raise file.build_error("it has no rows of numbers below its header.")
    preamble = head[: head.index(body[start])]
    match = next(filter(None, (RATE_LINE.match(text) for _, text in preamble)), None)
    sample_rate = float(match[1].replace(",", ".")) * (1000 if match[2] else 1) if match else None
    preamble = [] if file.options.header is False else [p for p in preamble if not RATE_LINE.match(p[1])]
    first_row = (split_line(texts[start], delimiter) + [""] * column_count)[:column_count]
    names, units = _parse_header(file, preamble, delimiter, first_row)
    return Dialect(delimiter, column_count, body[start][0], sample_rate, names, units)


def _suggest_preamble(file: InputFile, head: Sequence[Line]) -> dict[str, Remedy]:
    """The option `skip_lines`, if rows of numbers start after `head`. It keeps the line above, for names."""
    with file.path.open(encoding=file.options.encoding, errors="replace") as stream:
        for number, text in enumerate(stream, 1):
            if head and number > head[-1][0] and NUMERIC_ROW.match(text):
                return {"skip_lines": (number - 2, "skip its long preamble")}
    return {}


def _detect_delimiter(texts: list[str]) -> str:
    """The delimiter that splits most rows, and leaves the most digits in numeric cells."""

    def compute_score(name: str) -> float:
        rows = [split_line(text[:SAMPLE_CHARACTERS], DELIMITERS[name]) for text in texts[-SAMPLE_LINES:]]
        is_split = [len(row) > 1 for row in rows if any(map(is_numeric, row))]
        digit_count = sum(sum(map(str.isdigit, cell)) for row in rows for cell in row if is_numeric(cell))
        # Tabs and semicolons seldom mean anything else, whereas a space may split a number off a label.
        weight = 1.2 if name in ("tab", "semicolon") else 1
        return weight * digit_count if 2 * sum(is_split) > len(is_split) else 0

    best = max(DELIMITERS, key=compute_score)
    return "semicolon" if best == "comma" and _is_single_decimal_column(texts) else best


def _is_single_decimal_column(texts: list[str]) -> bool:
    """Lines such as 3,14 are two columns, unless one can't be a pair of integers: -0,5 or 3,05."""
    if re.fullmatch(r"[^-\d,][^,]*,[^,]+", texts[0].strip()):
        return False  # The header has two names.
    rows = [text.strip() for text in texts if re.match(r"\s*-?\d", text)]
    is_decimal = all(re.fullmatch(r"-?\d+(,\d+([eE][-+]?\d+)?)?", row) for row in rows)
    return is_decimal and any(re.match(r"-0,|.*,0\d", row) for row in rows)


def _find_first_data_row(
    file: InputFile, texts: list[str], delimiter: str, column_count: int, is_matrix: bool
) -> int:
    """A malformed first row counts as data, so that it is reported and not skipped."""
    if file.options.header is not None:
        return int(file.options.header)
    last_rows = [row for text in texts[-5:] if len(row := split_line(text, delimiter)) == column_count]
    columns = range(min(column_count, SAMPLE_CHARACTERS))
    numeric_columns = [column for column in columns if any(is_numeric(row[column]) for row in last_rows)]

    def is_data(text: str, min_fraction: float) -> bool:
        if len(row := split_line(text, delimiter)) != column_count:
            return min_fraction < 1 and all(is_value(cell) or not cell for cell in row)
        if set(row) <= {"-", ""} or RATE_LINE.match(text):  # Dashes are empty units, or a horizontal rule.
            return False
        flags = [is_numeric(row[i]) for i in numeric_columns if not tokens.MISSING_VALUE.fullmatch(row[i])]
        return sum(flags) >= min_fraction * len(flags) and (any(flags) or min_fraction < 1)

    start = next((index for index, text in enumerate(texts) if is_data(text, 1)), 0)
    while start and is_data(texts[start - 1], 0.5):
        start -= 1
    first_row, *next_rows = (split_line(text, delimiter) for text in texts[start : start + SAMPLE_LINES])
    if is_time_name(first_row[0]) and 0 in numeric_columns:
        return start + 1
    if start == 0 and _is_index_header(first_row, next_rows, is_matrix):
        if first_row[0]:
            file.add_note("its first line was read as column indices.", header=("false", "read it as data"))
        return 1
    return start


def _is_index_header(row: list[str], next_rows: list[list[str]], is_matrix: bool) -> bool:
    """The header that pandas writes for unnamed columns: 0,1,2 or, with a row index, ,0,1,2."""
    has_row_index = not row[0]
    indices = row[has_row_index:]
    if not any(indices == [str(first + i) for i in range(len(indices))] for first in (0, 1)):
        return False
    if has_row_index or is_matrix:
        return has_row_index
    has_fractions = any(re.search(r"[.,]\d", cell) for next_row in next_rows for cell in next_row)
    return (has_fractions and (len(row) > 1 or row == ["0"])) or (len(row) > 3 and row[0] == "0")


def _parse_header(
    file: InputFile, preamble: Sequence[Line], delimiter: str, first_row: list[str]
) -> tuple[tuple[str, ...] | None, tuple[str, ...] | None]:
    """The names and units, from the last one or two lines above the data that have a cell per column."""
    uncommented, count = [line for line in preamble if not tokens.COMMENT.match(line[1])], len(first_row)
    for lines in (uncommented, preamble):
        rows = [_split_header_line(text, delimiter, first_row) for _, text in lines[-2:]]
        if rows and rows[-1]:
            break
    else:
        for number, text in uncommented[-1:]:
            has_half = delimiter == "," and 3 < count == 2 * len(split_line(text, ","))
            if has_half and all(cell.isdecimal() for cell in first_row[1::2]):
                raise file.build_error(
                    f"it has {count // 2} names and rows of {count} cells, so commas seem to be both its "
                    "delimiter and its decimal mark. Export it with semicolons or with decimal points.",
                    skip_lines=(number, "skip the names as a title"),
                )
            file.add_note(f"line {number} was skipped as a title, as it has no name for each column.")
        return None, None
    if any("\ufffd" in cell for row in rows for cell in row):
        message = "its header is in another encoding, so some characters are lost."
        file.add_note(message, encoding=("cp1252", "read Windows text"))
    has_units = len(rows) == 2 and rows[0] and sum(bool(UNIT.fullmatch(c)) for c in rows[1]) > 0.6 * count
    titles = rows[0] if has_units else rows[-1]
    pairs = [match.groups() if (match := NAME_AND_UNIT.fullmatch(cell)) else (cell, "") for cell in titles]
    names, units = zip(*pairs, strict=True)
    if len(set(names)) < len(set(titles)):  # The brackets distinguish the names, as in EEG (left).
        names, units = tuple(titles), ("",) * count
    if has_units:
        units = tuple(cell.strip("()[]-") or unit for cell, unit in zip(rows[1], units, strict=True))
    return names, units


def _split_header_line(text: str, delimiter: str, first_row: list[str]) -> list[str]:
    """A cell for each column, or none if the line is not a header."""
    count, uncommented = len(first_row), re.sub(r"^\s*(#+|%+|//) ?", "", text)
    candidates = [split_line(uncommented, delimiter), split_line(text, delimiter)]
    if delimiter == " ":  # Names may contain single spaces, or have another delimiter than the numbers.
        candidates += [re.split(p, uncommented.strip()) for p in (r"\s+(?![(\[])", r"\s\s+|\t", r",\s*")]
    for row in candidates:
        if [cell.lower() for cell in row[count:]] == [
            "elements"
        ]:  # Muse's column of events, which data rows omit.
            del row[count:]
        if len(row) == count - 1 > 1 and text.startswith('"') and text.rstrip().endswith('"'):
            row = ["", *row]  # R writes no header cell above its row names.
        if len(row) >= (count if is_numeric(first_row[-1]) else count - 1) and not any(row[count:]):
            row = [tokens.unescape_label(cell) for cell in [*row, ""][:count]]
            if sum(map(bool, row)) >= count / 2:
                return row
    return []


def detect_decimal_mark(file: InputFile, texts: list[str], delimiter: str) -> str | None:
    """The only mark that most cells can be parsed with, or None while there are only integers."""
    text = "".join(texts)
    has_commas = "," in text and (delimiter != "," or '"' in text)
    if not has_commas and ("." not in text or delimiter == "," or DECIMAL_POINT.search(text)):
        return "point" if "." in text else None
    rows = [split_line(line, delimiter)[:64] for line in texts[:1000]]
    parses = [(cell, parse_number(cell, "point"), parse_number(cell, "comma")) for cell in chain(*rows)]
    point_count = sum(point is not None and comma is None for _, point, comma in parses)
    comma_count = sum(point is None and comma is not None for _, point, comma in parses)
    if point_count or comma_count:
        return "point" if point_count >= comma_count else "comma"
    # Only integers remain, and numbers such as 1,234 and 1.234. Three decimals would appear in every number
    # of a column, whereas a thousands separator appears only in the large ones.
    ambiguous = [cell for cell, point, comma in parses if point and comma and abs(point - comma) > 0]
    if not ambiguous:
        return None
    mark, ambiguous_cells = ("comma" if "," in ambiguous[0] else "point"), set(ambiguous)
    columns = [column for column in zip(*rows, strict=False) if ambiguous_cells.intersection(column)]
    has_integers = any(re.fullmatch(r"-?\d{2,3}", cell) for column in columns for cell in column)
    if not has_integers and (mark == "point" or delimiter == ";"):
        return mark
    message = f"the mark in '{ambiguous[0]}' may be a decimal mark or a thousands separator."
    raise file.build_error(message, decimal=("comma", "read decimal commas (point: decimal points)"))
