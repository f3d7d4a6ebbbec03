"""Signals drawn in stacked rows. A stack is one Axes, since each Axes is slow to draw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from flowbss.arrays import Array
from flowbss.plots import Components, Plot
from flowbss.visualization.figures import BACKGROUND, COLORS, PAGE_INCHES
from flowbss.visualization.text import truncate_label

MIN_AUDIO_RATE, MAX_AUDIO_RATE = 8_000, 192_000
MAX_TRACE_SAMPLES = 2**14  # More would merge into a solid area, which is informative only for audio.
MAX_AUDIO_VALUES = 2**23
MAX_ROWS, ROWS_PER_PAGE = 256, 16
SPECTRUM_DB = 50
SEGMENT_COUNT = 64


@dataclass(frozen=True)
class Traces(Plot):
    samples: Array
    sample_rate: float | None
    labels: tuple[str, ...]


@dataclass(frozen=True)
class ComponentPage(Components):
    indices: range


def paginate_components(plot: Components) -> Iterator[Plot]:
    """Many components take several figures, so that the axis labels stay in view."""
    count = plot.traces.shape[1]
    for start in range(0, min(count, MAX_ROWS), ROWS_PER_PAGE):
        stop = min(start + ROWS_PER_PAGE, count)
        title = f"{plot.title} {start} to {stop - 1}, of {count}" if count > ROWS_PER_PAGE else plot.title
        traces, weights = plot.traces[:, start:stop], plot.weights[:, start:stop]
        yield ComponentPage(title, traces, plot.sample_rate, weights, plot.sensors, range(start, stop))


def is_audio(samples: Array, sample_rate: float | None) -> bool:
    return not np.iscomplexobj(samples) and MIN_AUDIO_RATE <= (sample_rate or 0) <= MAX_AUDIO_RATE


def split_complex(values: Array) -> dict[str, Array]:
    return {"real": values.real, "imaginary": values.imag} if np.iscomplexobj(values) else {"real": values}


def decimate_min_max(values: Array, bin_count: int) -> tuple[Array, Array]:
    """Row indices, and the minimum and maximum of each bin of rows. They look the same as all the rows."""
    if len(values) <= 4 * bin_count:
        return np.arange(len(values)), values
    starts = np.linspace(0, len(values), bin_count, endpoint=False).astype(int)
    extremes = np.stack([np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)], 1)
    return starts.repeat(2), extremes.reshape(2 * bin_count, -1)


def estimate_spectra(x: Array, sample_rate: float) -> tuple[Array, Array]:
    """Frequencies, and each channel's Welch spectrum in dB relative to its peak. One-sided if `x` is real."""
    length = max(2, min(len(x) // 4, 512))
    x = np.pad(x - x.mean(0), [(0, max(length - len(x), 0)), (0, 0)])
    starts = np.unique(np.linspace(0, len(x) - length, SEGMENT_COUNT).astype(int))
    segments = x[starts[:, None] + np.arange(length)] * np.hanning(length + 2)[1:-1, None]
    power = np.fft.fftshift((abs(np.fft.fft(segments, axis=1)) ** 2).mean(0), 0)
    frequencies = np.fft.fftshift(np.fft.fftfreq(length, 1 / sample_rate))
    mask = (frequencies >= 0) | np.iscomplexobj(x)
    return frequencies[mask], 10 * np.log10(_normalize_peak(power[mask]).clip(10 ** (-SPECTRUM_DB / 10)))


def draw_traces(figure: Figure, plot: Traces) -> None:
    samples = plot.samples[: get_sample_limit(plot.samples, plot.sample_rate), :MAX_ROWS]
    count = samples.shape[1]
    figure.set_size_inches(PAGE_INCHES, 0.55 + count * (0.6 if count <= 8 else 0.22))
    axes = figure.subplots()
    _draw_waveforms(axes, samples, plot.sample_rate)
    axes.set_yticks(-np.arange(count), [truncate_label(label, 20) for label in plot.labels[:count]])
    if count < plot.samples.shape[1]:
        axes.set_title(f"The first {count} of {plot.samples.shape[1]} channels", loc="left")


def draw_components(figure: Figure, plot: ComponentPage) -> None:
    count, sample_rate = len(plot.indices), plot.sample_rate
    figure.set_size_inches(PAGE_INCHES, 0.9 + 0.52 * count)
    trace_axes, spectrum_axes, weight_axes = figure.subplots(1, 3, width_ratios=[5, 1.5, 2.1])
    samples = plot.traces[-get_sample_limit(plot.traces, sample_rate) :]
    _draw_waveforms(trace_axes, samples, sample_rate)
    trace_axes.set_yticks(-np.arange(count), map(str, plot.indices), fontsize=11, fontweight="bold")
    duration = f"{len(samples) / sample_rate:.4g} s" if sample_rate else f"{len(samples):,} samples"
    trace_axes.set_title(f"Trace, over the last {duration}", loc="left")
    frequencies, decibels = estimate_spectra(plot.traces, sample_rate or 1)
    _configure_rows(spectrum_axes, count, "Frequency (Hz)" if sample_rate else "Cycles per sample")
    _draw_rows(spectrum_axes, frequencies, 0.42 + 0.84 * decibels / SPECTRUM_DB, COLORS[2], 0.9)
    spectrum_axes.set_title(f"Spectrum, top {SPECTRUM_DB} dB", loc="left")
    _draw_weights(weight_axes, plot.weights, plot.sensors)


def get_sample_limit(samples: Array, sample_rate: float | None) -> int:
    return max(MAX_TRACE_SAMPLES, MAX_AUDIO_VALUES // samples.shape[1] * is_audio(samples, sample_rate))


def _draw_waveforms(axes: Axes, samples: Array, sample_rate: float | None) -> None:
    """Each channel with its mean removed, and normalized to its own peak."""
    _configure_rows(axes, samples.shape[1], "Time (s)" if sample_rate else "Sample")
    x = samples.astype(np.result_type(samples, np.float32))
    x -= x.mean(0, dtype=np.result_type(x, np.float64))
    for color, part in zip(COLORS, split_complex(0.47 * _normalize_peak(x)).values(), strict=False):
        indices, values = decimate_min_max(part, 1000)
        _draw_rows(axes, indices / (sample_rate or 1), values, color, 0.5)


def _draw_weights(axes: Axes, weights: Array, sensors: Sequence[str]) -> None:
    """A bar for each sensor and, beside each row, the names of the sensors with the largest weights."""
    (sensor_count, row_count), is_complex = weights.shape, np.iscomplexobj(weights)
    _configure_rows(axes, row_count, "Sensor")
    heights = 0.42 * _normalize_peak(abs(weights) if is_complex else weights).T.ravel()
    row, sensor = np.divmod(np.arange(weights.size)[:, None], sensor_count)
    x, y = sensor + np.array([-0.4, -0.4, 0.4, 0.4]), np.outer(heights, [0, 1, 1, 0]) - row
    colors = [COLORS[0] if height >= 0 else COLORS[1] for height in heights]
    axes.add_collection(PolyCollection(list(np.stack([x, y], -1)), facecolors=colors, lw=0, rasterized=True))
    ticks = range(0, sensor_count, -(-sensor_count // 12))
    labels = [truncate_label(sensors[tick], 10) for tick in ticks]
    axes.set_xticks(ticks, labels, rotation=90 if max(map(len, labels)) > 2 else 0, fontsize=7.5)
    axes.set_xlim(-0.6, sensor_count - 0.4)
    axes.set_title(f"Weights{' (magnitude)' * is_complex}, and the strongest", loc="left")
    for index, magnitudes in enumerate(abs(weights.T)):
        largest = [i for i in np.argsort(-magnitudes)[:3] if magnitudes[i] > magnitudes.max() / 2]
        text = "\n".join(truncate_label(sensors[i], 14) for i in largest)
        axes.text(1.03, -index, text, transform=axes.get_yaxis_transform(), va="center", fontsize=7.5)


def _configure_rows(axes: Axes, row_count: int, x_label: str) -> None:
    """Row i is centered on y = -i, and alternate rows are shaded."""
    for row in range(0, row_count, 2):
        axes.axhspan(-row - 0.5, -row + 0.5, color=BACKGROUND, linewidth=0, zorder=0)
    axes.set(ylim=(0.5 - row_count, 0.5), yticks=[], xmargin=0, xlabel=x_label)
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)


def _draw_rows(axes: Axes, x: Array, values: Array, color: str, linewidth: float) -> None:
    lines = [np.column_stack([x, y - row]) for row, y in enumerate(values.T)]
    axes.add_collection(LineCollection(lines, color=color, linewidth=linewidth, rasterized=True))
    axes.autoscale_view(scaley=False)


def _normalize_peak(values: Array) -> Array:
    peaks = abs(values).max(0)
    return np.asarray(values / np.where(peaks > 0, peaks, 1))
