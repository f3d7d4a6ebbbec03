"""A drawing as TikZ. Users' text is escaped, so it can never become a TeX command."""

import re
import unicodedata

from flowbss.errors import InputError
from flowbss.visualization.diagram.drawing import Caption, Circle, Drawing, Element, Frame, Polyline, Style
from flowbss.visualization.diagram.formulas import split_scripts, split_words
from flowbss.visualization.diagram.geometry import POINTS_PER_CELL
from flowbss.visualization.diagram.typography import Text

MAX_POINTS = 16_000  # TeX's largest dimension is 16,384 pt.
DOCUMENT = r"""\documentclass{article}
\usepackage[paperwidth=%dpt, paperheight=%dpt, margin=0pt]{geometry}
\usepackage{tikz}
\pagestyle{empty}
\begin{document}
\noindent
%s\end{document}
"""
GREEK_NAMES = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho varsigma "
    "sigma tau upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
GREEK = dict(zip("αβγδεζηθικλμνξοπρςστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", GREEK_NAMES.split(), strict=True))
MATH_COMMANDS = {letter: name for letter, name in GREEK.items() if name != "omicron"} | {
    "\N{MULTIPLICATION SIGN}": "times",
    "\N{MICRO SIGN}": "mu",
    "\N{GREEK PHI SYMBOL}": "phi",
    **{"·": "cdot", "…": "ldots", "±": "pm", "≈": "approx", "≤": "leq", "≥": "geq", "∞": "infty"},
    **{"→": "rightarrow", "\\": "backslash", "~": "sim", "{": "lbrace", "}": "rbrace"},
}
ACCENTS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar", "\u0307": "dot"}
ESCAPES = {
    **{character: rf"\ensuremath{{\{name}}}" for character, name in MATH_COMMANDS.items()},
    **{character: rf"\ensuremath{{{character}}}" for character in "<>|"},
    **{character: rf"\{character}" for character in "#%&_"},
    **{character: rf"\texttt{{\char{ord(character)}}}" for character in '$^"'},
    "`": "{`}",  # Braces prevent ligatures.
    "\N{MINUS SIGN}": r"\ensuremath{-}",
}


def format_document(drawing: Drawing) -> str:
    """A LaTeX document whose one page has the size of the picture."""
    left, top, right, bottom = drawing.bounds
    width, height = (POINTS_PER_CELL * length + 2 for length in (right - left, bottom - top))
    return DOCUMENT % (width, height, format_picture(drawing))


def format_picture(drawing: Drawing) -> str:
    """A `tikzpicture`, which needs no TikZ library."""
    if (extent := POINTS_PER_CELL * _get_extent(drawing)) > MAX_POINTS:
        raise InputError(
            f"the diagram spans {extent:,} pt, and TeX's limit is {MAX_POINTS:,}. Draw it as .pdf or .svg."
        )
    corners = [_format_point(complex(*corner)) for corner in drawing.bounds.corners]
    commands = [rf"\useasboundingbox {' rectangle '.join(corners)};", *map(_format_element, drawing.elements)]
    colors = sorted(set(re.findall(r"=flowbss([0-9A-F]{6})[,\]]", " ".join(commands))))
    definitions = [rf"\definecolor{{flowbss{color}}}{{HTML}}{{{color}}}" for color in colors]
    header = rf"\begin{{tikzpicture}}[x={POINTS_PER_CELL}pt, y=-{POINTS_PER_CELL}pt, inner sep=0pt]"
    return "\n  ".join([header, *definitions, *commands]) + "\n\\end{tikzpicture}%\n"


def _get_extent(drawing: Drawing) -> int:
    left, top, right, bottom = drawing.bounds
    return max(right - left, bottom - top, *map(abs, drawing.bounds))


def _format_element(element: Element) -> str:
    match element:
        case Polyline(points, style):
            path = " -- ".join([*map(_format_point, points), *["cycle"] * bool(style.fill)])
            return rf"\path[{_format_style(style)}] {path};"
        case Circle(center, radius, style):
            shape = f"circle[radius={radius * POINTS_PER_CELL:g}pt]"
            return rf"\path[{_format_style(style)}] {_format_point(center)} {shape};"
        case Frame(corner, opposite, radius, style):
            options = f"{_format_style(style)}, rounded corners={radius * POINTS_PER_CELL:g}pt"
            return rf"\path[{options}] {_format_point(corner)} rectangle {_format_point(opposite)};"
        case Caption(text, position, color, is_centered):
            # Computer Modern has only whole sizes, and its formulas are wider than those that were measured.
            font = rf"\fontsize{{{int(text.size) - text.is_formula}}}{{12}}\normalfont"
            font += r"\sffamily" * (not text.is_formula) + r"\bfseries" * (text.weight == "bold")
            options = (
                f"anchor={'base' if is_centered else 'base west'}, text={_name_color(color)}, font={font}"
            )
            return rf"\node[{options}] at {_format_point(position)} {{{_format_text(text)}}};"


def _format_point(point: complex) -> str:
    return f"({round(point.real, 2):g},{round(point.imag, 2):g})"


def _name_color(color: str) -> str:
    return f"flowbss{color[1:].upper()}"


def _format_style(style: Style) -> str:
    options = [f"draw={_name_color(style.stroke)}, line width={style.line_width}pt"] if style.stroke else []
    options += [f"fill={_name_color(style.fill)}"] if style.fill else []
    return ", ".join(options + ["dashed"] * style.is_dashed)


def _format_text(text: Text) -> str:
    if not text.is_formula:
        return _escape_text(text.text)
    formula, previous_marker = "", ""
    for marker, run in split_scripts(text.text):
        # TeX allows one script of each kind on a base, so a second script gets an empty base.
        base = "{}" * bool(previous_marker or formula.endswith("'"))
        formula += f"{base}{marker}{{{_format_math(run)}}}" if marker else _format_math(run)
        previous_marker = marker
    return f"${formula}$"


def _escape_text(text: str) -> str:
    return "".join(ESCAPES.get(character, character) for character in text).replace("--", "-{}-")


def _format_math(run: str) -> str:
    parts: list[str] = []
    for is_word, text in split_words(run):
        if is_word:
            parts.append(rf"\textrm{{{_escape_text(text)}}}")
            continue
        for character in unicodedata.normalize("NFC", text):
            base, *accents = list(unicodedata.normalize("NFD", character))
            if character in ACCENTS and parts:
                parts[-1] = rf"\{ACCENTS[character]}{{{parts[-1]}}}"
            elif len(accents) == 1 and accents[0] in ACCENTS:
                parts.append(rf"\{ACCENTS[accents[0]]}{{{_format_math_character(base)}}}")
            else:
                parts.append(_format_math_character(character))
    return "".join(parts)


def _format_math_character(character: str) -> str:
    if character in MATH_COMMANDS:
        return rf"{{\{MATH_COMMANDS[character]}}}"
    if character.isascii() and (character.isalnum() or character in "()[]/.|!"):
        return character
    if character in "+-=*<>,":  # Braces remove TeX's spacing, for which the layout has reserved no width.
        return f"{{{character}}}"
    return {" ": r"\:", "'": r"{}'"}.get(character) or rf"\textrm{{{_escape_text(character)}}}"
