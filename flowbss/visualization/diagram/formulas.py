"""The notation of labels and symbols: plain text, with scripts such as `x_1`, `z^-1` and `x_{ref}`."""

import re
from collections.abc import Iterator

SCRIPT = re.compile(r"(?<=\S)([_^])(?:\{([^{}]+)\}|(-?[0-9]+|\*|[^\W\d_](?![^\W\d_])))")
"""A longer script needs braces, so that a name such as `far_end` stays as it is."""
WORD = re.compile(r"([A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u024f]{2,}(?:[-_ ][A-Za-z]{2,})*)")
SCRIPT_CHARACTERS = "+-0123456789"
UNICODE_SCRIPTS = {
    "^": str.maketrans(SCRIPT_CHARACTERS, "⁺⁻⁰¹²³⁴⁵⁶⁷⁸⁹"),
    "_": str.maketrans(SCRIPT_CHARACTERS, "₊₋₀₁₂₃₄₅₆₇₈₉"),
}


def split_scripts(formula: str) -> Iterator[tuple[str, str]]:
    """Each run of text, after its marker: `_`, `^`, or "" on the baseline."""
    position = 0
    for match in SCRIPT.finditer(formula):
        if match.start() > position:
            yield "", formula[position : match.start()]
        yield match[1], match[2] or match[3]
        position = match.end()
    if position < len(formula):
        yield "", formula[position:]


def split_words(text: str) -> Iterator[tuple[bool, str]]:
    """Each run of text, after whether it consists of words. The rest is variables, numbers and operators."""
    return ((index % 2 == 1, run) for index, run in enumerate(WORD.split(text)) if run)


def convert_to_unicode(formula: str) -> str:
    """Numeric scripts become Unicode's subscripts and superscripts. Others stay as written."""

    def convert_script(match: re.Match[str]) -> str:
        script = match[2] or match[3]
        return match[0] if script.strip(SCRIPT_CHARACTERS) else script.translate(UNICODE_SCRIPTS[match[1]])

    return SCRIPT.sub(convert_script, formula)
