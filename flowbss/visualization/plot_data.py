"""The numbers behind plots, as tables of named columns that `pandas.DataFrame` accepts."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from flowbss.arrays import Array
from flowbss.plots import Bars, Components, Constellations, Curves, Plot, PolesAndZeros, Responses
from flowbss.visualization.traces import Traces, estimate_spectra, get_sample_limit

type Table = dict[str, Array]


def tabulate_plots(plots: Mapping[str, list[Plot]]) -> dict[str, Table]:
    """Each table's name, from its node and its plot's title, is safe as a file name."""
    tables = [
        (f"{node} {title}", t) for node in plots for plot in plots[node] for title, t in _tabulate_plot(plot)
    ]
    names = _make_unique(re.sub(r"[\W_]+", "-", title.lower()).strip("-")[:60] for title, _ in tables)
    return dict(zip(names, (table for _, table in tables), strict=True))


def _tabulate_plot(plot: Plot) -> Iterator[tuple[str, Table]]:
    match plot:
        case Curves():
            y = np.reshape(plot.y, (len(plot.x), -1 if len(plot.x) else 1))
            labels = (
                [f"{plot.y_label} {index}" for index in range(y.shape[1])]
                if y.shape[1] > 1
                else [plot.y_label]
            )
            yield plot.title, _build_table(plot.x_label, plot.x, plot.labels or labels, y)
        case Bars():
            yield (
                plot.title,
                _build_table(plot.x_label, None, [plot.y_label], np.reshape(plot.values, (-1, 1))),
            )
        case Responses():
            labels = [f"{plot.symbol}[{i},{j}]" for i, j in np.ndindex(plot.taps.shape[1:])]
            yield plot.title, _build_table("Lag", None, labels, plot.taps.reshape(len(plot.taps), -1))
        case Constellations():
            labels = [f"Output {index}" for index in range(plot.samples.shape[1])]
            yield plot.title, _build_table("Symbol", None, labels, plot.samples)
            yield "ideal points", _build_table("Index", None, ["Point"], plot.points[:, None])
        case PolesAndZeros():
            kinds = np.repeat(["pole", "zero"], [len(plot.poles), len(plot.zeros)])
            yield plot.title, _build_table("Kind", kinds, ["z"], np.r_[plot.poles, plot.zeros][:, None] + 0j)
        case Traces():
            samples = plot.samples[: get_sample_limit(plot.samples, plot.sample_rate)]
            yield "first samples", _build_waveform_table(samples, plot.sample_rate, plot.labels)
        case Components():
            labels = list(map(str, range(plot.traces.shape[1])))
            samples = plot.traces[-get_sample_limit(plot.traces, plot.sample_rate) :]
            frequencies, decibels = estimate_spectra(plot.traces, plot.sample_rate or 1)
            yield f"{plot.title} traces", _build_waveform_table(samples, plot.sample_rate, labels)
            yield f"{plot.title} spectra", _build_table("Frequency", frequencies, labels, decibels)
            yield (
                f"{plot.title} weights",
                _build_table("Sensor", np.array(plot.sensors), labels, plot.weights),
            )


def _build_waveform_table(samples: Array, sample_rate: float | None, labels: Sequence[str]) -> Table:
    times = np.arange(len(samples)) / sample_rate if sample_rate else None
    return _build_table("Time (s)" if sample_rate else "Sample", times, labels, samples)


def _build_table(x_label: str, x: Array | None, labels: Sequence[str], values: Array) -> Table:
    """`x` defaults to the row index. A complex column becomes two."""
    columns = [(x_label, np.arange(len(values)) if x is None else np.asarray(x))]
    for label, column in zip(labels, values.T, strict=False):
        parts = [(f"{label} real", column.real), (f"{label} imaginary", column.imag)]
        columns += parts if np.iscomplexobj(column) else [(label, column)]
    return dict(
        zip(_make_unique(label for label, _ in columns), (column for _, column in columns), strict=True)
    )


def _make_unique(names: Iterable[str]) -> list[str]:
    unique: dict[str, None] = {}
    for name in names:
        candidates = (f"{name}-{number}" if number > 1 else name for number in range(1, len(unique) + 2))
        unique[next(candidate for candidate in candidates if candidate not in unique)] = None
    return list(unique)
