"""Draws each plot type of `flowbss.plots`."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle
from matplotlib.ticker import MaxNLocator

from flowbss.plots import Bars, Components, Constellations, Curves, Plot, PolesAndZeros, Responses
from flowbss.visualization import traces
from flowbss.visualization.figures import BACKGROUND, COLORS, MUTED, PAGE_INCHES, create_figure, encode_figure

MAX_LABELS = 12
MIN_LOG_BAR_FRACTION = 1e-9
MAX_RESPONSE_CHANNELS = 8
MAX_STEMS = 128
MAX_CONSTELLATIONS = 16
MAX_ROOT_MAGNITUDE = 4


def render_plot(plot: Plot) -> Iterator[tuple[str, bytes]]:
    """The caption and the SVG of each page of `plot`. The image itself has no title."""
    for page in traces.paginate_components(plot) if isinstance(plot, Components) else [plot]:
        with create_figure(PAGE_INCHES / 2, 3) as figure:
            draw_plot(figure, page)
            svg = encode_figure(figure)
        yield page.title, svg


def draw_plot(figure: Figure, plot: Plot) -> None:
    next(draw for plot_type, draw in DRAW_FUNCTIONS.items() if isinstance(plot, plot_type))(figure, plot)


def _draw_curves(figure: Figure, plot: Curves) -> None:
    axes = figure.add_subplot(xlabel=plot.x_label, ylabel=plot.y_label, xmargin=0.01)
    marker = "o" if len(plot.x) < 20 else ""
    lines = axes.plot(plot.x, plot.y, marker=marker, markersize=3, rasterized=plot.y.size > 20_000)
    axes.grid()
    if 0 < len(plot.labels) <= MAX_LABELS:
        figure.legend(lines, plot.labels, loc="outside upper right", ncols=4)


def _draw_bars(figure: Figure, plot: Bars) -> None:
    count = len(plot.values)
    figure.set_size_inches(min(2.4 + 0.5 * count, PAGE_INCHES / 2), 3)
    axes = figure.add_subplot(xlabel=plot.x_label, ylabel=plot.y_label, ymargin=0.12)
    colors = [COLORS[0] if plot.marked is None or i < plot.marked else MUTED for i in range(count)]
    bars = axes.bar(range(count), plot.values, 0.7, color=colors)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(axis="y")
    if count <= MAX_LABELS:
        axes.bar_label(bars, fmt="{:.3g}", padding=2, fontsize=8)
    elif (floor := MIN_LOG_BAR_FRACTION * plot.values.max()) > 0 and plot.values.min() > -floor:
        axes.set(yscale="log", ylim=(max(plot.values.min(), floor) / 2, 2 * plot.values.max()))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")


def _draw_responses(figure: Figure, plot: Responses) -> None:
    """The cells share one scale and, for speed, one Axes. Cell (i, j) has its origin near x = j, y = -i."""
    taps = plot.taps[:, :MAX_RESPONSE_CHANNELS, :MAX_RESPONSE_CHANNELS]
    lag_count, row_count, column_count = taps.shape
    figure.set_size_inches(min(0.6 + 2.4 * column_count, PAGE_INCHES), 0.6 + min(1.15 * row_count, 7))
    axes = figure.add_subplot(xlabel="Lag", frame_on=False)
    peak = max(abs(taps.real).max(), abs(taps.imag).max()) or 1.0
    lag_width = 0.86 / max(lag_count - 1, 1)
    for i, j in np.ndindex(row_count, column_count):
        axes.add_artist(Rectangle((j, -i - 0.45), 0.94, 0.9, color=BACKGROUND, zorder=0))
        axes.text(j + 0.92, 0.41 - i, f"{plot.symbol}[{i}, {j}]", ha="right", va="top", fontsize=7.5)
    row, column = np.divmod(np.arange(row_count * column_count), column_count)
    for index, (name, part) in enumerate(traces.split_complex(taps * 0.38 / peak).items()):
        lags, values = traces.decimate_min_max(part.reshape(lag_count, -1), 400)
        x = column + 0.04 + lag_width * lags[:, None] + index * min(0.3 * lag_width, 0.015)
        lines: Any = np.stack([x, values - row], -1).swapaxes(0, 1)
        style: dict[str, Any] = {"color": COLORS[index], "rasterized": True}
        if lag_count <= MAX_STEMS:
            lines = np.stack([x, 0 * x - row, x, values - row], -1).reshape(-1, 2, 2)
            axes.plot(*lines[:, 1].T, "o", ms=min(2.4, 330 / lag_count / column_count), mew=0, **style)
        axes.add_collection(LineCollection(lines, linewidth=0.9, label=name, **style))
    axes.hlines(-np.arange(row_count), 0, column_count - 0.06, MUTED, linewidth=0.6, zorder=0.5)
    locator = MaxNLocator(max(2, min(6, 20 // column_count)), integer=True, steps=[1, 2, 5, 10])
    tick_lags = [int(lag) for lag in locator.tick_values(0, max(lag_count - 1, 1)) if 0 <= lag < lag_count]
    x_ticks = [j + 0.04 + lag * lag_width for j in range(column_count) for lag in tick_lags]
    axes.set_xticks(x_ticks, map(str, tick_lags * column_count), fontsize=7.5)
    levels = [sign * float(f"{0.8 * peak:.1g}") for sign in (-1, 0, 1)]
    y_ticks = [0.38 * level / peak - i for i in range(row_count) for level in levels]
    axes.set_yticks(y_ticks, [f"{level:g}" for level in levels * row_count], fontsize=7.5)
    axes.set(xlim=(0, column_count - 0.06), ylim=(0.55 - row_count, 0.45))
    if taps.shape != plot.taps.shape:
        axes.set_title("The first {} x {} of {} x {}".format(*taps[0].shape, *plot.taps[0].shape), loc="left")
    if np.iscomplexobj(taps):
        figure.legend(loc="outside upper right", ncols=2)


def _draw_poles_and_zeros(figure: Figure, plot: PolesAndZeros) -> None:
    magnitudes = abs(np.r_[plot.poles, plot.zeros])
    limit = 1.15 * magnitudes[magnitudes < MAX_ROOT_MAGNITUDE].max(initial=1)
    axes = figure.add_subplot(xlabel="Real part", ylabel="Imaginary part", aspect="equal")
    axes.add_patch(Circle((0, 0), 1, fill=False, color=MUTED))
    axes.plot(plot.poles.real, plot.poles.imag, "x", markersize=5, label=f"Poles ({len(plot.poles)})")
    axes.plot(
        plot.zeros.real, plot.zeros.imag, "o", markersize=5, mfc="none", label=f"Zeros ({len(plot.zeros)})"
    )
    axes.set(xlim=(-limit, limit), ylim=(-limit, limit))
    outside_count = (magnitudes >= MAX_ROOT_MAGNITUDE).sum()
    axes.legend(
        loc="upper left",
        bbox_to_anchor=(1, 1),
        title=f"{outside_count} out of view" if outside_count else None,
    )
    axes.grid()


def _draw_constellations(figure: Figure, plot: Constellations) -> None:
    samples, points = plot.samples[:, :MAX_CONSTELLATIONS], plot.points
    count = samples.shape[1]
    row_count, column_count = math.ceil(count / 4), min(count, 4)
    figure.set_size_inches(PAGE_INCHES / 4 * column_count, 0.2 + 2.7 * row_count)
    extents = [np.maximum(abs(values.real), abs(values.imag)).ravel() for values in (points, samples)]
    limit = 1.25 * max(extents[0].max(), np.quantile(np.concatenate(extents), 0.99))
    for i, y in enumerate(samples.T):
        axes = figure.add_subplot(row_count, column_count, i + 1, title=f"Output {i}", xlim=(-limit, limit))
        if np.iscomplexobj(y):
            axes.plot(y.real, y.imag, ".", markersize=3.5, alpha=0.6, mew=0, rasterized=True)
            axes.set(ylim=(-limit, limit), aspect="equal", xlabel="In phase", ylabel="Quadrature")
        else:  # Real samples would all lie on one line.
            axes.hist(y, 80, range=(-limit, limit), histtype="stepfilled")
            axes.set(xlabel="Value", ylabel="Count")
        axes.yaxis.label.set_visible(i % column_count == 0)
        axes.plot(points.real, points.imag, "+", color=COLORS[1], markersize=5, mew=0.7, clip_on=False)
    if count < plot.samples.shape[1]:
        figure.suptitle(f"The first {count} of {plot.samples.shape[1]} outputs")


DRAW_FUNCTIONS: dict[type[Plot], Callable[[Figure, Any], None]] = {
    Curves: _draw_curves,
    Bars: _draw_bars,
    Responses: _draw_responses,
    PolesAndZeros: _draw_poles_and_zeros,
    Constellations: _draw_constellations,
    traces.ComponentPage: traces.draw_components,
    traces.Traces: traces.draw_traces,
}
