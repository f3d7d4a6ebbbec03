"""A sweep's plots, and the self-contained page that shows them."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from flowbss import __version__
from flowbss.arrays import Array
from flowbss.errors import escape_control_characters
from flowbss.graph.syntax import FLOAT
from flowbss.visualization.figures import COLORS, create_figure, encode_figure
from flowbss.visualization.sweep_summary import MAX_ROWS, QuantileCurve, Summary
from flowbss.visualization.templating import render_template

MAX_LINES = len(COLORS)
MAX_CURVE_PLOTS = 8
MAX_REPORT_ROWS = 500
STATISTICS = ("p10", "median", "p90", "mean")
MIN_LOGARITHMIC_RATIO = 10

type Lines = dict[str, tuple[Array, Array]]
"""For each label, x and a row for each of `STATISTICS`."""


class Image(NamedTuple):
    name: str
    caption: str
    svg: bytes
    table: dict[str, Array]


def render_files(summary: Summary, images: list[Image]) -> dict[str, bytes]:
    page = render_template(
        "sweep.html",
        title=summary.name,
        summary=summary,
        table=summary.build_table(MAX_REPORT_ROWS),
        images=images,
        release=__version__,
    )
    return {f"{image.name}.svg": image.svg for image in images} | {
        "report.html": page.encode(errors="replace")
    }


def render_images(summary: Summary, curves: Iterable[QuantileCurve]) -> Iterator[Image]:
    if any(summary.rank in variant.results for variant in summary.variants):
        yield from filter(None, (_render_trend(summary, index) for index in range(len(summary.keys))))
        yield _render_ranking(summary)
    groups = defaultdict(list)
    for curve in curves:
        groups[curve.title].append(curve)
    suffix = f" (the best {MAX_LINES} variants)" if len(summary.variants) > MAX_LINES else ""
    for number, (title, group) in enumerate(list(groups.items())[:MAX_CURVE_PLOTS], 1):
        lines = {summary.format_title(c.labels): (c.x, np.vstack([c.quantiles, c.mean])) for c in group}
        yield _render_lines(f"curves-{number}", title + suffix, lines, group[0].x_label, group[0].y_label)


def _render_trend(summary: Summary, index: int) -> Image | None:
    """The ranked result against a numeric key, with a line for each combination of the other keys."""
    key, rank, texts = summary.keys[index], str(summary.rank), {labels[index] for labels in summary.labels}
    if len(texts) < 2 or not all(map(FLOAT.fullmatch, texts)):
        return None
    points = defaultdict(list)
    for variant in summary.variants:
        result = variant.results.get(rank)
        statistics = [getattr(result, name, np.nan) for name in STATISTICS]
        points[summary.format_title(variant.labels, index)].append(
            (float(variant.labels[index]), *statistics)
        )
    best = list(dict.fromkeys(summary.format_title(variant.labels, index) for variant in summary.ranked))
    if len(points) == len(summary.variants):  # Paired keys vary together, so they make one line.
        if len(texts) < len(points):
            return None
        points, best = (
            defaultdict(list, {summary.name: [point for (point,) in points.values()]}),
            [summary.name],
        )
    columns = {name: np.array(sorted(line)).T for name, line in points.items() if name in best[:MAX_LINES]}
    lines = {name: (xy[0], xy[1:]) for name, xy in columns.items()}
    suffix = f" (the best {MAX_LINES} lines)" if len(best) > MAX_LINES else ""
    caption, is_geometric = f"{rank} against {key}{suffix}", _is_geometric(np.unique(list(map(float, texts))))
    return _render_lines(f"trend-{index + 1}", caption, lines, key, rank, is_geometric)


def _render_lines(
    name: str, caption: str, lines: Lines, x_label: str, y_label: str, is_x_logarithmic: bool = False
) -> Image:
    x_values, statistics = (np.hstack(parts) for parts in zip(*lines.values(), strict=True))
    with create_figure(7.6, 3.6) as figure:
        axes, handles = figure.subplots(), []
        for (x, (low, _, high, mean)), color in zip(lines.values(), COLORS, strict=False):
            axes.fill_between(x, low, high, color=color, alpha=0.18, linewidth=0)
            handles += axes.plot(x, mean, color=color, marker="o" if len(x) < 20 else "", markersize=3)
        axes.set(xlabel=_wrap_label(x_label), ylabel=_wrap_label(y_label), xmargin=0.01)
        if is_x_logarithmic:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
        if _needs_logarithmic_axis(y_label, statistics[-1]):
            axes.set_yscale("log")  # A rate of zero runs off the bottom.
            axes.yaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", labelbottom=False, labelleft=False)
        axes.grid()
        if len(lines) > 1:
            figure.legend(handles, map(_wrap_label, lines), loc="outside right upper")
        svg = encode_figure(figure)
    table = {"line": np.repeat(list(lines), [len(x) for x, _ in lines.values()]), x_label: x_values}
    return Image(name, caption, svg, table | dict(zip(STATISTICS, statistics, strict=True)))


def _render_ranking(summary: Summary) -> Image:
    """The table has every variant, and the plot the best."""
    rank = str(summary.rank)
    variants = [variant for variant in summary.ranked if rank in variant.results]
    table = {"variant": np.array([summary.format_title(variant.labels) for variant in variants])}
    table |= {name: np.array([getattr(v.results[rank], name) for v in variants]) for name in STATISTICS}
    names = list(map(_wrap_label, table["variant"][:MAX_ROWS].tolist()))
    low, high, mean = (table[name][:MAX_ROWS] for name in ("p10", "p90", "mean"))
    row_height = 0.1 + 0.16 * max(name.count("\n") + 1 for name in names)
    with create_figure(7.6, 0.7 + row_height * len(names)) as figure:
        axes, rows = figure.subplots(), -np.arange(len(names))
        axes.hlines(rows, low, high, COLORS[0], lw=7, alpha=0.3)
        axes.plot(mean, rows, "o", markersize=4)
        axes.set_yticks(rows, names)
        axes.set(xlabel=_wrap_label(rank), ylim=(0.5 - len(names), 0.5))
        if mean.all() and _needs_logarithmic_axis(rank, mean):
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter("")
        axes.grid()
        return Image("ranking", f"{rank}, the best first", encode_figure(figure), table)


def _is_geometric(values: Array) -> bool:
    """Whether sorted values span a decade, and are more evenly spaced on a logarithmic axis."""
    if not 0 < MIN_LOGARITHMIC_RATIO * values[0] <= values[-1] * (1 + 1e-9):
        return False
    linear_gaps, logarithmic_gaps = np.diff(values), np.diff(np.log(values))
    return bool(logarithmic_gaps.max() / logarithmic_gaps.min() <= linear_gaps.max() / linear_gaps.min())


def _needs_logarithmic_axis(label: str, values: Array) -> bool:
    """For a result such as an error rate: never negative, not in dB already, and spanning a decade."""
    positive = values[values > 0]
    is_linear_unit = "db" not in label.lower() and not (values < 0).any()
    return is_linear_unit and len(positive) > 1 and positive.max() >= MIN_LOGARITHMIC_RATIO * positive.min()


def _wrap_label(text: str) -> str:
    return textwrap.fill(escape_control_characters(text), 36, max_lines=3, placeholder="...")
