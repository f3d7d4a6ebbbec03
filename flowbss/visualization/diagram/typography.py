"""The fonts of a diagram, and the size of text in grid cells."""

import warnings
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import Literal, NamedTuple

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from flowbss.visualization.diagram.formulas import split_scripts, split_words
from flowbss.visualization.diagram.geometry import POINTS_PER_CELL
from flowbss.visualization.diagram.model import Box

SCRIPT_SCALE = 0.7
BASELINE_SHIFTS = {"": 0, "_": 0.22, "^": -0.38}  # In font sizes.
MEASURED_FONTS = {"sans-serif": "DejaVu Sans", "serif": "STIXGeneral"}
"""matplotlib bundles these, so a layout is the same on every machine. The usual substitutes are narrower."""


class TextSpan(NamedTuple):
    """A run of text in one font."""

    text: str
    size: float
    weight: str = "normal"
    family: str = "sans-serif"
    style: Literal["normal", "italic"] = "normal"
    baseline_shift: float = 0


class Text(NamedTuple):
    """One line of plain text, or a formula."""

    text: str
    size: float = 8.5
    weight: str = "normal"
    is_formula: bool = False

    @property
    def width(self) -> float:
        return sum(map(measure_span, self.generate_spans()))

    @property
    def height(self) -> float:
        return 1.28 * self.size / POINTS_PER_CELL

    def generate_spans(self, split_styles: bool = True) -> Iterator[TextSpan]:
        """Variables are italic. Without `split_styles`, so is the rest of a run that starts with one."""
        if not self.is_formula:
            yield TextSpan(self.text, self.size, self.weight)
            return
        for marker, run in split_scripts(self.text):
            size = self.size * (SCRIPT_SCALE if marker else 1)
            shift = BASELINE_SHIFTS[marker] * self.size / POINTS_PER_CELL
            characters = [
                (False, c) if is_word else (_is_variable(c), "\N{MINUS SIGN}" if c == "-" else c)
                for is_word, part in split_words(run)
                for c in part
            ]
            if not split_styles:
                characters = [(characters[0][0], c) for _, c in characters]
            for is_italic, group in groupby(characters, key=lambda entry: entry[0]):
                text = "".join(c for _, c in group)
                yield TextSpan(text, size, self.weight, "serif", "italic" if is_italic else "normal", shift)


def _is_variable(character: str) -> bool:
    """As in TeX, Greek capitals are upright. A combining accent stays with its letter."""
    return character.islower() or "A" <= character <= "Z" or "\u0300" <= character <= "\u036f"


@lru_cache(4096)
def measure_span(span: TextSpan) -> float:
    """Its advance, which includes spaces at either end."""
    font = FontProperties(
        family=[MEASURED_FONTS[span.family]], style=span.style, weight=span.weight, size=span.size
    )
    with warnings.catch_warnings(action="ignore"):  # A missing glyph is measured as a box.
        full, empty = (
            text_to_path.get_text_width_height_descent(f"|{t}|", font, False) for t in (span.text, "")
        )
    return (full[0] - empty[0]) / POINTS_PER_CELL


def typeset_caption(box: Box) -> list[Text]:
    """The name, type and parameters of a node or block. An expanded box has its parameters on one line."""
    parameters = [",  ".join(box.parameters)] if box.subdiagram else box.parameters
    lines = [Text(box.title, 10.5, "bold"), Text(box.type_name, 9), *map(Text, parameters)]
    return [line for line in lines if line.text]


def typeset_symbol(box: Box) -> Text:
    is_small = box.shape == "triangle" and not (len(box.title) == 1 and box.title.isalpha())
    return Text(box.title, 10 if is_small else 13, is_formula=True)


def typeset_label(formula: str) -> Text:
    return Text(formula, 11, is_formula=True)
