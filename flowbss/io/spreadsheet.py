"""Escaping the text of a table's cell, so that a spreadsheet doesn't evaluate it as a formula."""

import re

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
FORMULA_AFTER_DELIMITER = re.compile(r'([,;][ "]*)(?=[-=+@])')


def escape_formula(text: str) -> str:
    text = " ".join(text.split())
    return f"'{text}" if text.startswith(FORMULA_PREFIXES) else text
