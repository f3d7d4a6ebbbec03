"""The assignment of outputs to sources, with each pair's delay and gain."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from flowbss.arrays import Array, allocate_zeros
from flowbss.compiler.jit import compiled
from flowbss.dsp.vectors import compute_energy, compute_power
from flowbss.state import State

MIN_FFT_SIZE = 1024
FFT_BATCH_ELEMENTS = 2**15
"""Batched transforms are faster, as long as they stay in the processor's cache."""


@dataclass(frozen=True)
class Alignment:
    """Indexed by source. An unassigned source has the output -1 and no coherence."""

    outputs: Array
    delays: Array
    cross: Array
    """The sum of output x conj(delayed source)."""
    output_energy: Array
    source_energy: Array

    @cached_property
    def gains(self) -> Array:
        """Each output's least-squares gain."""
        return divide_or_zero(self.cross.conj(), self.output_energy)

    @cached_property
    def coherence(self) -> Array:
        """The fraction of each source's energy that its output explains."""
        return divide_or_zero(abs(self.cross) ** 2, self.output_energy * self.source_energy)


def divide_or_zero(numerator: Array, denominator: Array) -> Array:
    return np.asarray(numerator / np.where(denominator == 0, np.inf, denominator))


def assign_outputs(scores: Array) -> Array:
    """For each source (column), a distinct output (row) or -1, maximizing the total score."""
    assignment: Array = scores.argmax(axis=0)
    if len(set(assignment.tolist())) < len(assignment):
        from scipy.optimize import linear_sum_assignment

        outputs, sources = linear_sum_assignment(scores, maximize=True)
        assignment = np.full(len(assignment), -1)
        assignment[sources] = outputs
    return assignment


def create_sums(output_count: int, source_count: int, max_lag: int, dtype: DTypeLike) -> State:
    """Sums over time, for each delay of the output from +max_lag down to -max_lag."""
    return State(
        cross=allocate_zeros((output_count, source_count, 2 * max_lag + 1), dtype),
        output=allocate_zeros((output_count, 2 * max_lag + 1)),
        source=allocate_zeros((source_count, 2 * max_lag + 1)),
        total=allocate_zeros(output_count),
    )


def compute_sums(y: Array, s: Array, valid: range) -> State:
    """Both are channels x samples. s extends equally past both ends of y, and is zero outside `valid`."""
    lag_count = s.shape[1] - y.shape[1] + 1
    output, source = np.empty((len(y), lag_count)), np.empty((len(s), lag_count))
    for row, energies in zip(y, output, strict=True):
        _compute_moving_energy(row, valid.start + 1 - lag_count, len(valid), energies)
    for row, energies in zip(s, source, strict=True):
        _compute_moving_energy(row, 0, y.shape[1], energies)
    return State(cross=correlate(y, s), output=output[:, ::-1], source=source, total=np.vecdot(y, y).real)


def correlate(y: Array, s: Array) -> Array:
    """[i, j, l] is the sum over t of y[i, t] conj(s[j, t + l]), by FFT over short segments."""
    overlap, row_count, is_complex = s.shape[1] - y.shape[1], len(y) + len(s), np.iscomplexobj(y)
    if overlap == 0:
        return (y @ s.conj().T)[:, :, None]
    size = _choose_fft_size(s.shape[1], overlap)
    fft, ifft = (np.fft.fft, np.fft.ifft) if is_complex else (np.fft.rfft, np.fft.irfft)
    starts = range(0, y.shape[1], size - overlap)
    batch_size = min(len(starts), max(1, FFT_BATCH_ELEMENTS // (row_count * size)))
    frames = np.empty((batch_size, row_count, size), y.dtype)
    spectra = np.empty((batch_size, row_count, size if is_complex else size // 2 + 1), complex)
    products = np.zeros((len(y), len(s), spectra.shape[2]), complex)
    for first in range(0, len(starts), batch_size):
        batch = starts[first : first + batch_size]
        for frame, start in zip(frames, batch, strict=False):
            segments = y[:, start : start + starts.step], s[:, start : start + size]
            for target, segment in zip((frame[: len(y)], frame[len(y) :]), segments, strict=True):
                target[:, : segment.shape[1]], target[:, segment.shape[1] :] = segment, 0
        _multiply_spectra(products, fft(frames[: len(batch)], out=spectra[: len(batch)]))
    return ifft(products)[:, :, : overlap + 1].conj()


def find_alignment(sums: State, max_delay: int) -> Alignment:
    max_lag = sums.cross.shape[2] // 2
    span = slice(max_lag - max_delay, max_lag + max_delay + 1)
    # Relative to the output's total energy, so that a delay with few overlapping samples scores low.
    energies = sums.total[:, None, None] * sums.source[:, span]
    scores = divide_or_zero(abs(sums.cross[:, :, span]) ** 2, energies)
    outputs, sources = assign_outputs(scores.max(axis=2)), np.arange(len(sums.source))
    lags = scores[outputs, sources].argmax(axis=1) + span.start
    cross = sums.cross[outputs, sources, lags] * (outputs >= 0)
    return Alignment(outputs, max_lag - lags, cross, sums.output[outputs, lags], sums.source[sources, lags])


def _choose_fft_size(length: int, overlap: int) -> int:
    """A short signal takes a single transform, of 4, 5 or 6 times a power of two."""
    if length > 2 * (size := max(MIN_FFT_SIZE, 4 << (overlap - 1).bit_length())):
        return size
    shift = max(length.bit_length() - 3, 0)
    return next(factor << shift for factor in (4, 5, 6, 8) if factor << shift >= length)


@compiled
def _multiply_spectra(products: Array, spectra: Array) -> None:
    """Add conj(y) s for each pair, from segments x (y, then s) x frequency bins."""
    for segment in spectra:
        for i in range(len(products)):
            for j in range(products.shape[1]):
                total, y, s = products[i, j], segment[i], segment[len(products) + j]
                for f in range(len(total)):
                    total[f] += y[f].conjugate() * s[f]


@compiled
def _compute_moving_energy(x: Array, start: int, length: int, energies: Array) -> None:
    """Of `length` samples from `start` + each lag. x is zero past its ends."""
    total = compute_energy(x[max(start, 0) : max(start + length, 0)])
    for lag in range(len(energies)):
        energies[lag] = max(total, 0.0)
        for index, sign in (start + lag, -1), (start + lag + length, 1):
            if 0 <= index < len(x):
                total += sign * compute_power(x[index])
