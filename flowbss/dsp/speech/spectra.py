"""Operations on spectra, shared by the methods that learn in each frequency bin.

They learn on planar arrays: bins x rows x (real, imaginary) x frames, in single precision, so that inner
loops run along the frames and are vectorized. Whitening first, in double precision, makes that accurate.
"""

from typing import NamedTuple

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled, inline
from flowbss.dsp.parallel import map_frequency_bins, map_ranges
from flowbss.dsp.speech.stft import DC_BIN_COUNT, STFT
from flowbss.dsp.vectors import add_scaled, compute_energy

SIMD_LANES = 16
"""Planar arrays are zero-padded to a multiple of this many frames, to fill whole vector registers."""
RANK_TOLERANCE = 1e-10
"""A principal component with less than this fraction of the largest power in its bin is null."""
EPSILON = 1e-12
"""A negligible power, for signals of about unit power."""
CLICK_POWER_RATIO = 20
"""A frame with this many times the 90th percentile of the frame powers is a click."""


class Whitening(NamedTuple):
    """The principal components of each bin, by descending power. Null ones are zero in every field."""

    matrix: Array
    """Bins x components x channels."""
    inverse: Array
    powers: Array


def compute_whitening(spectra: Array, gains: Array, max_components: int) -> Whitening:
    """From the first `len(gains)` frames of bins x channels x frames, each scaled by its gain."""
    bin_count, channel_count, _ = spectra.shape
    powers, axes = np.empty(spectra.shape[:2]), np.zeros((bin_count, channel_count, channel_count), complex)

    def decompose_covariances(start: int, stop: int) -> None:
        _compute_covariances(start, stop, spectra, gains**2 / len(gains), axes)
        powers[start:stop], axes[start:stop] = np.linalg.eigh(axes[start:stop])

    map_frequency_bins(decompose_covariances, bin_count, 1)
    powers, axes = powers[:, None, : -max_components - 1 : -1], axes[:, :, : -max_components - 1 : -1]
    threshold = RANK_TOLERANCE * np.maximum(powers[:, :, :1], RANK_TOLERANCE * powers.max())
    scales = np.sqrt(np.where(powers > threshold, powers, 0))
    matrix = (axes.conj() * (1 / np.where(scales > 0, scales, np.inf))).swapaxes(1, 2)
    return Whitening(np.ascontiguousarray(matrix), np.multiply(axes, scales, order="C"), scales[:, 0] ** 2)


def compute_declick_gains(powers: Array) -> Array:
    """A gain for each frame. It attenuates clicks, which would dominate the statistics."""
    typical = np.quantile(powers[powers > 0], 0.9) if powers.any() else 0
    is_click = powers > CLICK_POWER_RATIO * typical
    return np.sqrt(np.divide(typical, powers, out=np.ones(len(powers)), where=is_click))


def project_to_planar(matrices: Array, spectra: Array, gains: Array) -> Array:
    """Each bin's matrix times its first `len(gains)` frames, each scaled by its gain."""
    y = np.empty((*matrices.shape[:2], 2, -(-len(gains) // SIMD_LANES) * SIMD_LANES), np.float32)
    map_frequency_bins(_project_bins, len(y), 1, np.ascontiguousarray(matrices, complex), spectra, gains, y)
    return y


def filter_bins(filters: Array, spectra: Array) -> Array:
    """Filter bins x microphones x frames by outputs x microphones x bins."""
    return np.asarray(filters.transpose(2, 0, 1) @ spectra)


def analyze_frames(stft: STFT, frames: Array) -> tuple[Array, Array]:
    """The frames' spectra and powers."""
    spectra, powers = np.empty((*frames.shape[:2], stft.bin_count), complex), np.empty(len(frames))
    batch_size = stft.compute_batch_size(frames.shape[1])

    def analyze_range(start: int, stop: int) -> None:
        for first in range(start, stop, batch_size):
            batch = slice(first, min(first + batch_size, stop))
            powers[batch] = compute_frame_powers(stft.compute_spectra(frames[batch], spectra[batch]))

    map_ranges(analyze_range, len(frames), 1, batch_size // 2)
    return spectra, powers


@compiled
def compute_frame_powers(spectra: Array) -> Array:
    """The power of each frame of contiguous frames x channels x bins, excluding DC."""
    powers = np.empty(len(spectra))
    for t in range(len(spectra)):
        dc_power = ac_power = 0.0
        for row in spectra[t].view(np.float64):
            dc_power += compute_energy(row[: 2 * DC_BIN_COUNT])
            ac_power += compute_energy(row[2 * DC_BIN_COUNT :])
        powers[t] = ac_power if ac_power > RANK_TOLERANCE**2 * dc_power else 0
    return powers


@compiled
def apply_filters(filters: Array, spectra: Array) -> Array:
    """Filter frames x microphones x bins by talkers x microphones x bins."""
    y = np.zeros((len(spectra), len(filters), spectra.shape[2]), np.complex128)
    for t in range(len(spectra)):
        for n in range(len(filters)):
            for m in range(spectra.shape[1]):
                for f in range(spectra.shape[2]):
                    y[t, n, f] += filters[n, m, f] * spectra[t, m, f]
    return y


@compiled
def store_frames(start: int, stop: int, buffer: Array, indices: Array, spectra: Array) -> None:
    """Transpose frames x channels x bins into bins x channels x `indices`. A negative index skips a frame."""
    for f in range(start, stop):
        for channel in range(buffer.shape[1]):
            for t in range(len(indices)):
                if indices[t] >= 0:
                    buffer[f, channel, indices[t]] = spectra[t, channel, f]


@compiled
def _compute_covariances(start: int, stop: int, spectra: Array, weights: Array, covariances: Array) -> None:
    for f in range(start, stop):
        for i in range(spectra.shape[1]):
            for j in range(i + 1):  # eigh reads the lower triangle
                total = 0j
                for t in range(len(weights)):
                    total += weights[t] * spectra[f, i, t] * spectra[f, j, t].conjugate()
                covariances[f, i, j] = total


@compiled
def _project_bins(start: int, stop: int, matrices: Array, spectra: Array, gains: Array, y: Array) -> None:
    row = np.empty(len(gains), np.complex128)
    for f in range(start, stop):
        for i in range(matrices.shape[1]):
            row.fill(0)
            for j in range(matrices.shape[2]):
                if matrices[f, i, j] != 0:
                    add_scaled(row, matrices[f, i, j], spectra[f, j])
            for t in range(len(gains)):
                y[f, i, 0, t] = gains[t] * row[t].real
                y[f, i, 1, t] = gains[t] * row[t].imag
            y[f, i, :, len(gains) :].fill(0)


@inline
def add_power(total: Array, row: Array) -> None:
    """total += |row|^2."""
    for t in range(len(total)):
        total[t] += row[0, t] * row[0, t] + row[1, t] * row[1, t]


@inline
def subtract_scaled(target: Array, factor: complex, row: Array) -> None:
    """target -= factor row."""
    real, imaginary = np.float32(factor.real), np.float32(factor.imag)
    for t in range(target.shape[1]):
        a, b = row[0, t], row[1, t]
        target[0, t] -= real * a - imaginary * b
        target[1, t] -= real * b + imaginary * a


@inline
def compute_weights(weights: Array, y: Array, start: int, stop: int, row: int, floor: float) -> None:
    """Each frame's inverse power in bins `start:stop` of a row: a talker's pauses expose the interference."""
    weights.fill(0)
    for f in range(start, stop):
        add_power(weights, y[f, row])
    invert_powers(weights, floor)


@inline
def invert_powers(powers: Array, floor: float) -> None:
    """Replace each power by 1 / (power / mean power + floor)."""
    total = np.float32(EPSILON)
    for t in range(len(powers)):
        total += powers[t]
    scale, offset = np.float32(len(powers) / total), np.float32(floor)
    for t in range(len(powers)):
        powers[t] = np.float32(1) / (scale * powers[t] + offset)
