"""A recording as overlapping frames, on which a filter or a correlation costs one FFT.

A frame has a body, and margins that make every lag from -order to 2 order exact for the body's samples.
So any frame can be omitted: silent ones, ones with a click, or most of a very long recording.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.pca import subtract_row
from flowbss.dsp.training_set import check_sample_count
from flowbss.errors import SignalError

SAMPLES_PER_TAP = 20
MAX_VALUES = 2**20
"""A longer recording is subsampled evenly to this many values, or to 16 times its minimum length."""
MIN_POWER_RATIO, MAX_POWER_RATIO = 0.05, 20.0
"""Frames outside these multiples of the typical power are silence or clicks."""
MAX_PEAK_RATIO = 2.0


def get_frame_size(order: int) -> int:
    return max(128, 1 << (16 * order - 1).bit_length())


def extract_stationary_frames(chunks: Iterable[Array], channels: int, order: int) -> Array:
    """Frames x samples x channels, with zero mean. Only the first `channels` are a filter's input."""
    size = get_frame_size(order)
    hop = size - 3 * order
    min_length = max(size, SAMPLES_PER_TAP * channels * (order + 1))
    max_frame_count = max(MAX_VALUES // (size * channels), 16 * min_length // hop)
    selected: list[Array] = []
    pending, length, frame_count, stride, was_constant = np.empty(0), 0, 0, 1, False
    for chunk in chunks:
        length += len(chunk)
        pending = np.concatenate([pending.reshape(-1, chunk.shape[1]), chunk])
        while len(pending) >= size:
            frame, pending = pending[:size], pending[hop:]
            # The frames on either side of a digital silence contain a step, if the signal has an offset.
            is_constant = np.array_equal(frame[1:], frame[:-1])
            if is_constant and not was_constant:
                selected = selected[:-1]
            if not (is_constant or was_constant):
                selected += [frame.copy()] if frame_count % stride == 0 else []
                frame_count += 1
            was_constant = is_constant
            if len(selected) > max_frame_count:
                selected, stride = selected[::2], 2 * stride
    check_sample_count(length, channels)
    frames = _drop_power_outliers(np.stack(selected)) if selected else np.empty((0, size, channels))
    if (usable := len(frames) * hop) + size <= min_length:
        silence = f", of which all but about {usable:,} are silence" if length > min_length + size else ""
        raise SignalError(
            f"too few samples: the input has {length:,}{silence}, and {channels} channels need at least "
            f"{min_length + size:,} for filters of order {order}. Use a longer recording or a lower order."
        )
    return _remove_mean(frames[_find_predictable_frames(_remove_mean(frames[..., :channels]), order)])


def _remove_mean(frames: Array) -> Array:
    mean = _compute_frame_means(frames).mean(axis=0)
    return subtract_row(frames.reshape(-1, frames.shape[2]), mean).reshape(frames.shape)


def _compute_frame_means(frames: Array) -> Array:
    """A product is several times as fast as `mean` along a middle axis."""
    return np.asarray(np.full(frames.shape[1], 1 / frames.shape[1]) @ frames)


def _drop_power_outliers(frames: Array) -> Array:
    centered = (frames - _compute_frame_means(frames)[:, None]).reshape(len(frames), -1)
    power = np.vecdot(centered, centered).real
    typical = _compute_trimmed_max(power, 2)
    return np.asarray(frames[(power > MIN_POWER_RATIO * typical) & (power < MAX_POWER_RATIO * typical)])


def _find_predictable_frames(centered: Array, order: int) -> Array:
    """A mask. Small clicks, splices and dropouts are outliers of the prediction error."""
    m = centered.shape[2]
    rms = np.sqrt(np.einsum("fki,fki->i", centered, centered.conj()).real / centered[..., 0].size)
    frames = Frames(centered / np.where(rms > 0, rms, 1), order)
    R = frames.covariance
    predictor = np.linalg.solve(R + 1e-6 * np.eye(len(R)), np.eye(len(R), m))
    taps = (predictor @ adjoint(np.linalg.inv(np.linalg.cholesky(predictor[:m])))).reshape(-1, m, m)
    power = abs(frames.ifft(frames.spectra @ frames.fft(taps))[order:]) ** 2 @ np.ones(m)
    maxima, minima = power.max(axis=0), np.add.reduceat(power, range(0, len(power) - 31, 32)).min(axis=0)
    mask: Array = maxima <= MAX_PEAK_RATIO * _compute_trimmed_max(maxima, 6)
    return mask & (minima >= MIN_POWER_RATIO * -_compute_trimmed_max(-minima, 6))


def _compute_trimmed_max(values: Array, outlier_count: int) -> float:
    """A typical value of the signal, where silence may fill most frames and clicks only a few."""
    return float(np.sort(values)[-1 - min(len(values) // 3, outlier_count + len(values) // 50)])


class Frames:
    """Signals are body samples x frames. Taps are lags x channels, and give y(k) = sum_p w(p) . x(k - p)."""

    def __init__(self, frames: Array, order: int) -> None:
        self.x = np.ascontiguousarray(frames.transpose(1, 0, 2))
        self.size, self.frame_count, self.channels = self.x.shape
        self.order, self.body = order, slice(2 * order, self.size - order)
        self.sample_count = (self.size - 3 * order) * self.frame_count
        self.is_complex = np.iscomplexobj(frames)
        self.spectra = self.fft(self.x)

    def fft(self, signal: Array) -> Array:
        return (np.fft.fft if self.is_complex else np.fft.rfft)(signal, self.size, axis=0)

    def ifft(self, spectrum: Array) -> Array:
        return (np.fft.ifft if self.is_complex else np.fft.irfft)(spectrum, self.size, axis=0)

    def apply_filter(self, taps: Array) -> Array:
        return self.ifft((self.spectra @ self.fft(taps)[:, :, None])[:, :, 0])[self.body]

    def transform_body(self, signal: Array) -> Array:
        padded = np.zeros((self.size, *signal.shape[1:]), signal.dtype)
        padded[self.body] = signal
        return self.fft(padded)

    def correlate_signal(self, signal: Array) -> Array:
        """The mean of conj(x(k - p)) signal(k), as lags x channels. Negative lags index from the end."""
        products = self.transform_body(signal).conj()[:, None, :] @ self.spectra
        return self.ifft(products[:, 0].conj() / self.sample_count)

    @cached_property
    def covariance(self) -> Array:
        """The mean of conj(x(k - p)) x(k - q)^T, for the stacked lags 0 to `order`."""
        lag_count, m = self.order + 1, self.channels
        columns = [self.correlate_signal(self.x[self.body, :, i])[:lag_count].ravel() for i in range(m)]
        # One step down a diagonal, each frame gains a sample at its head and loses one at its tail.
        head, tail = (
            self.x[end - 1 - np.arange(self.order)].transpose(1, 0, 2).reshape(self.frame_count, -1)
            for end in (self.body.start, self.body.stop)
        )
        increment = (adjoint(head) @ head - adjoint(tail) @ tail) / self.sample_count
        R = np.empty((lag_count * m, lag_count * m), columns[0].dtype)
        R[:, :m] = np.column_stack(columns)
        R[:m] = adjoint(R[:, :m])
        for row in range(m, len(R), m):
            R[row : row + m, m:] = R[row - m : row, :-m] + increment[row - m : row]
        return R

    @cached_property
    def spectrum(self) -> Array:
        """Welch's estimate of E[X X^H], as frequency bins x channels x channels."""
        window = np.hanning(self.size)
        X = self.fft(self.x * window[:, None, None])
        return np.asarray(X.mT @ X.conj() / (self.frame_count * (window @ window)))


def adjoint(matrices: Array) -> Array:
    return matrices.conj().mT
