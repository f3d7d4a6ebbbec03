"""The frames of a live scope, from the last samples of a signal."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from flowbss.arrays import Array
from flowbss.dsp.ring_buffer import append_rows, create_ring_buffer, get_last_rows
from flowbss.signals import Signal

MAX_CHANNELS = 8
HISTORY_LENGTH = 8192
POINT_COUNT = 1024
FRAME_LENGTH = 256
BIN_COUNT = 64
FLOOR_DB = -200


class Frame(NamedTuple):
    """Rows over a uniform x axis. A spectrogram's rows are its frames, on a uniform y axis."""

    rows: Array
    x_start: float
    x_step: float
    x_label: str
    y_label: str
    labels: list[str]
    y_start: float = 0
    y_step: float = 0


class Scope:
    """Holds a bounded history of the first channels, however long the run is."""

    def __init__(self, signal: Signal) -> None:
        self.labels, self.sample_rate = list(signal.labels[:MAX_CHANNELS]), signal.sample_rate
        self.history = create_ring_buffer(HISTORY_LENGTH, len(self.labels), signal.dtype)
        self.end_index = 0
        """The index, in the signal, of the sample after the history."""

    def append_chunk(self, chunk: Array) -> None:
        append_rows(self.history, chunk[:, :MAX_CHANNELS])
        self.end_index += len(chunk)

    def build_waveform(self) -> Frame:
        x, period = get_last_rows(self.history, POINT_COUNT), 1 / (self.sample_rate or 1)
        rows, labels = self._split_complex(x) if np.iscomplexobj(x) else (x.T, self.labels)
        x_label = "Time (s)" if self.sample_rate else "Sample"
        return Frame(rows, (self.end_index - len(x)) * period, period, x_label, "Value", labels)

    def build_spectrum(self) -> Frame:
        powers, start, step, x_label = self._compute_powers(get_last_rows(self.history))
        return Frame(_convert_to_db(powers.mean(axis=0)), start, step, x_label, "Power (dB)", self.labels)

    def build_spectrogram(self) -> Frame:
        x, period = get_last_rows(self.history)[:, :1], 1 / (self.sample_rate or 1)
        powers, start, step, x_label = self._compute_powers(x)
        y_axis = (self.end_index - len(x)) * period, FRAME_LENGTH // 2 * period
        y_label = "Time (s)" if self.sample_rate else "Sample"
        return Frame(_convert_to_db(powers[:, 0]), start, step, x_label, y_label, self.labels[:1], *y_axis)

    def build_histogram(self) -> Frame:
        x = get_last_rows(self.history)
        rows, labels = self._split_complex(x) if np.iscomplexobj(x) else (x.T, self.labels)
        edges = np.histogram_bin_edges(rows.astype(float), BIN_COUNT)
        densities = np.array([np.histogram(row, edges, density=True)[0] for row in rows])
        return Frame(densities, edges[:2].mean(), edges[1] - edges[0], "Value", "Density", labels)

    def build_constellation(self) -> Frame:
        rows, labels = self._split_complex(get_last_rows(self.history, POINT_COUNT))
        return Frame(rows, 0, 1, "In phase", "Quadrature", labels)

    def _split_complex(self, x: Array) -> tuple[Array, list[str]]:
        labels = [f"{label} {part}" for label in self.labels for part in ("real", "imaginary")]
        return np.stack([x.real.T, x.imag.T], axis=1).reshape(len(labels), -1), labels

    def _compute_powers(self, x: Array) -> tuple[Array, float, float, str]:
        """Frames x channels x frequencies, at 1 for white noise of unit power, and the frequency axis."""
        window, step = np.hanning(FRAME_LENGTH), (self.sample_rate or 1) / FRAME_LENGTH
        x = np.pad(x, [(max(0, FRAME_LENGTH - len(x)), 0), (0, 0)])
        frames = sliding_window_view(x, FRAME_LENGTH, axis=0)[:: FRAME_LENGTH // 2] * window
        is_complex = np.iscomplexobj(x)
        spectra = np.fft.fftshift(np.fft.fft(frames), -1) if is_complex else np.fft.rfft(frames)
        x_label = "Frequency (Hz)" if self.sample_rate else "Cycles per sample"
        return abs(spectra) ** 2 / (window @ window), -step * (FRAME_LENGTH // 2) * is_complex, step, x_label


def _convert_to_db(powers: Array) -> Array:
    decibels: Array = 10 * np.log10(powers.clip(10 ** (FLOOR_DB / 10)))
    return decibels


FRAME_BUILDERS: dict[str, Callable[[Scope], Frame]] = {
    "waveform": Scope.build_waveform,
    "spectrum": Scope.build_spectrum,
    "spectrogram": Scope.build_spectrogram,
    "histogram": Scope.build_histogram,
    "constellation": Scope.build_constellation,
}
