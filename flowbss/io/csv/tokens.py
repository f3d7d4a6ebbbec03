"""Splitting one line into cells, and parsing the cells that are not plain numbers."""

import csv
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime

from flowbss.io.spreadsheet import FORMULA_PREFIXES

# A spreadsheet's error value, such as #N/A or #DIV/0!, starts a data row and not a comment.
COMMENT = re.compile(r"\s*(#(?!([A-Z/0]+[!?]|N/[AD]|NV)(\s|[,;|]|$)|#+[,;|\t])|%|//|```)")
EMPTY_ROW = re.compile(r'[\s,;|"\x1a]*$')
EVENT_ROW = re.compile(r"[-\d/ T]*\d:\d\d[\d:.]*,{4,}([A-Za-z/].*)")
"""A timestamp, no values and a text, as Muse's recorder logs a blink or a marker between two samples."""
MISSING_VALUE = re.compile(r"|n/?a|null|none|[-?.]+|#+|#[A-Z/0]+[!?]?", re.IGNORECASE)
DATE = r"\d+[-./ ]\w+[-./ ]\d+|[A-Za-z]+ \d+,? \d+"
TIMESTAMP = re.compile(rf"(?:(?:{DATE})[ T]+)?(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)")
GROUP_SEPARATORS = "\xa0\u2009\u202f'\u2019"
GROUPED_NUMBER = {
    "point": re.compile(rf"[-+\u2212]?[1-9]\d{{0,2}}([,{GROUP_SEPARATORS}]\d{{3}})+(\.\d*)?"),
    "comma": re.compile(rf"[-+\u2212]?[1-9]\d{{0,2}}([.{GROUP_SEPARATORS}]\d{{3}})+(,\d*)?"),
}
"""Numbers with thousands separators, by decimal mark."""


def split_line(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        return line.split() if delimiter == " " else [cell.strip() for cell in line.split(delimiter)]
    line = " ".join(line.split()) if delimiter == " " else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def parse_number(cell: str, decimal: str) -> complex | None:
    if GROUPED_NUMBER[decimal].fullmatch(cell):
        cell = re.sub(f"[{',' if decimal == 'point' else '.'}{GROUP_SEPARATORS}]", "", cell)
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    if "_" in cell or (decimal == "comma" and re.search(r"\.|,(?!\d)", cell)):
        return None
    cell = cell.replace(",", ".") if decimal == "comma" else cell
    with suppress(ValueError):
        return float(cell)
    with suppress(ValueError):
        if re.search(r"[\d.][ij]\)?$", cell):
            return complex(re.sub(r" *\+ *-| *- *", "-", cell).replace(" + ", "+").replace("i", "j"))
        return float(re.sub(r"(?<=[\d.])[dD](?=[-+]\d)", "e", cell))  # Fortran's exponent is D.
    return None


def parse_timestamp(cell: str) -> float | None:
    """The seconds in a cell such as 2024-03-01 12:00:00.004 or 0:00.004."""
    if ":" not in (cell := cell.strip("'[]")):
        return None
    with suppress(ValueError):
        timestamp = datetime.fromisoformat(cell)
        return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).timestamp()
    if match := TIMESTAMP.fullmatch(cell):
        return 3600 * int(match[1] or 0) + 60 * int(match[2]) + float(match[3].replace(",", "."))
    return None


def is_value(cell: str) -> bool:
    is_number = any(parse_number(cell, decimal) is not None for decimal in GROUPED_NUMBER)
    return is_number or parse_timestamp(cell) is not None


def is_numeric(cell: str) -> bool:
    """Whether a cell is a value or a malformed one, such as 1.5 mV or (1.5), and so not a label."""
    return is_value(cell) or bool(re.fullmatch(r"[^\w\s]?-?\d+[.,]\d+ ?\D{0,3}|\(\d+\)|\d+-", cell))


def unescape_label(cell: str) -> str:
    cell = re.sub(r"""([,;][ "]*)'(?=[-=+@])""", r"\1", cell)
    if cell.startswith("'") and (cell[1:].startswith(FORMULA_PREFIXES) or is_value(cell[1:])):
        return cell[1:]
    return cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == "'" else cell
