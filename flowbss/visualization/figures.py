"""matplotlib figures in the project's style, without pyplot."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

COLORS = ("#1f66a8", "#d9711c", "#2a9166", "#b8437f", "#7259b3", "#a08a12", "#2a9db5", "#6b7480")
FOREGROUND, MUTED, BACKGROUND = "#39424e", "#b4bcc6", "#f3f5f8"
PAGE_INCHES = 10.8
STYLE: dict[str, Any] = {
    "text.parse_math": False,  # A name with $ in it stays text.
    "svg.fonttype": "none",
    "svg.hashsalt": "flowbss",
    "pdf.fonttype": 42,
    "font.size": 9,
    "font.family": ["sans-serif", "DejaVu Sans"],
    "font.sans-serif": ["Arial", "Liberation Sans", "Helvetica", "DejaVu Sans"],
    "font.serif": ["STIXGeneral", "Times New Roman", "Liberation Serif"],
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": 9,
    "axes.edgecolor": MUTED,
    "grid.color": "#e6e9ee",
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    **dict.fromkeys(("xtick.color", "ytick.color"), MUTED),
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), FOREGROUND),
}


@contextmanager
def create_figure(width: float, height: float) -> Iterator[Figure]:
    """A figure, sized in inches. Draw and encode it inside the `with` block, where the style applies."""
    with style.context(["default", STYLE]), warnings.catch_warnings():
        # An SVG keeps its text, and the browser has fonts that matplotlib lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield Figure((width, height), layout="constrained")


def encode_figure(figure: Figure, format: str = "svg", dpi: float = 180) -> bytes:
    """Omits the date, so that the same figure gives the same bytes."""
    file, date_key = BytesIO(), "CreationDate" if format == "pdf" else "Date"
    figure.savefig(file, format=format, dpi=dpi, metadata={date_key: None})
    return file.getvalue()
