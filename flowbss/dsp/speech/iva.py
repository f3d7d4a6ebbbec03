"""Independent vector analysis: a demixing matrix for each frequency bin, coupled by the source model.

A talker is Gaussian, with a time-varying power that many bins share. Other rows are a stationary background.
Iterative source steering (ISS: Scheibler and Ono, 2020) maximizes the likelihood without a matrix inverse.
"""

from typing import NamedTuple

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled, inline
from flowbss.dsp.elimination import solve_linear_system
from flowbss.dsp.parallel import map_frequency_bins, map_ranges
from flowbss.dsp.speech import spectra as spectral
from flowbss.dsp.speech.noise import compute_wiener_gains, estimate_noise_powers, weight_by_snr
from flowbss.dsp.speech.permutation import align_permutations
from flowbss.dsp.speech.spectra import add_power, compute_weights, invert_powers, subtract_scaled
from flowbss.dsp.speech.stft import DC_BIN_COUNT, SPEECH_BANDWIDTH_HZ, STFT
from flowbss.dsp.vectors import add_scaled, copy_vector

SUBBAND_WIDTHS_HZ = (500, 125)
"""In the later iterations, a talker has one power for each subband of these widths."""
POWER_FLOOR = 1e-3
MAX_BACKGROUND_COMPONENTS = 2
"""The principal components that are kept beyond the talker count, if there are microphones for them."""
MIN_MICROPHONE_POWER = 1e-5
"""A microphone with less than this fraction of the strongest one's power is dead."""
SUM_BINS = 64
"""Powers are summed over this many bins at a time, so that rounding is independent of the thread count."""


class Separation(NamedTuple):
    demixing: Array
    """Bins x components x microphones, the talkers first."""
    filters: Array
    """Talkers x microphones x bins, with projection back to the reference microphone."""
    reference: int
    """The requested microphone or, if that is dead, the first that is not."""
    rank: int
    powers: Array
    """Each talker's power at the reference microphone."""
    mixing: Array
    """Bins x talkers x microphones."""
    noise_fraction: float
    """The sensor noise's fraction of the microphones' power."""


def fit_iva(
    spectra: Array,
    frame_powers: Array,
    stft: STFT,
    talker_count: int,
    reference: int,
    iterations: int,
    initial_demixing: Array | None = None,
) -> Separation:
    """Learn from the first `len(frame_powers)` frames of bins x microphones x frames."""
    gains, speech_bins = spectral.compute_declick_gains(frame_powers), stft.count_bins(SPEECH_BANDWIDTH_HZ)
    whitening = spectral.compute_whitening(spectra, gains, talker_count + MAX_BACKGROUND_COMPONENTS)
    noise = estimate_noise_powers(spectra, gains, whitening, speech_bins)
    W = np.tile(np.eye(whitening.matrix.shape[1], dtype=complex), (len(spectra), 1, 1))
    if initial_demixing is not None:  # The identity term restores components that were null before.
        warm_start = _multiply_matrices(initial_demixing, whitening.inverse)
        W = 1e-4 * W + warm_start / (np.linalg.norm(warm_start, axis=2, keepdims=True) + 1e-300)
    y = spectral.project_to_planar(_multiply_matrices(W, whitening.matrix), spectra, gains)
    weight_by_snr(y, spectra, noise)

    mixing = np.empty((len(W), talker_count, spectra.shape[1]), complex)
    _iterate_fullband(y, W, talker_count, speech_bins, iterations)
    for width in map(stft.count_bins, SUBBAND_WIDTHS_HZ):
        map_frequency_bins(_compute_mixing, len(W), 1, W, whitening.inverse, mixing)
        align_permutations(y, W, mixing, speech_bins)
        map_frequency_bins(_iterate_subbands, len(y), width, y, W, talker_count, width, (iterations + 1) // 2)

    microphone_powers = np.einsum("fmd->m", np.abs(whitening.inverse[DC_BIN_COUNT:]) ** 2)
    is_active = microphone_powers >= MIN_MICROPHONE_POWER * microphone_powers.max()
    reference = reference if is_active[reference] else int(is_active.argmax())
    map_frequency_bins(_compute_mixing, len(W), 1, W, whitening.inverse, mixing)
    projection = mixing[:, :, reference]
    projection[:DC_BIN_COUNT] = 0  # A DC offset belongs to no talker.
    denoising = W[:, :talker_count] * compute_wiener_gains(whitening, noise)[:, None]
    filters = (projection[:, :, None] * _multiply_matrices(denoising, whitening.matrix)).transpose(1, 2, 0)
    y = y[:, :talker_count]
    energies = map_ranges(lambda i, j: np.einsum("fnct,fnct->fn", y[i:j], y[i:j]), len(y), SUM_BINS)
    powers = (np.abs(projection) ** 2 * np.concatenate(energies)).sum(axis=0)
    demixing, rank = _multiply_matrices(W, whitening.matrix), int(whitening.powers.any(axis=0).sum())
    noise_fraction = float(noise[DC_BIN_COUNT:].sum() / (microphone_powers.mean() + 1e-300))
    filters = np.ascontiguousarray(filters)
    return Separation(demixing, filters, reference, rank, powers, mixing, noise_fraction)


def _multiply_matrices(A: Array, B: Array) -> Array:
    """A @ B in each bin, without NumPy's BLAS call for each: A filters the columns of B."""
    return spectral.apply_filters(A.transpose(1, 2, 0).copy(), B.T.copy()).T.copy()


@compiled
def _compute_mixing(start: int, stop: int, W: Array, dewhitening: Array, mixing: Array) -> None:
    """Bins x talkers x microphones. W starts invertible, and each ISS update has a positive determinant."""
    A, B = np.empty_like(W[0]), np.empty((W.shape[1], dewhitening.shape[1]), np.complex128)
    for f in range(start, stop):
        for row in range(len(A)):
            copy_vector(A[row], W[f, :, row])
            copy_vector(B[row], dewhitening[f, :, row])
        solve_linear_system(A, B)
        copy_vector(mixing[f].ravel(), B.ravel())


def _iterate_fullband(y: Array, W: Array, talker_count: int, speech_bins: int, iterations: int) -> None:
    """A talker has one power for all bins. The bins above `speech_bins` only use the final weights."""
    weights = np.ones((y.shape[1], y.shape[3]), np.float32)
    powers = np.zeros((-(-len(y) // SUM_BINS), *weights.shape), np.float32)
    map_frequency_bins(_update_bins, speech_bins, SUM_BINS, y, W, weights, powers, 0)
    for _ in range(iterations):
        _compute_fullband_weights(powers, weights[:talker_count])
        map_frequency_bins(_update_bins, speech_bins, SUM_BINS, y, W, weights, powers, 1)
    y, W = y[speech_bins:], W[speech_bins:]
    map_frequency_bins(_update_bins, len(y), SUM_BINS, y, W, weights, powers, 1 + iterations // 4)


@compiled
def _compute_fullband_weights(sums: Array, weights: Array) -> None:
    for n in range(len(weights)):
        weights[n].fill(0)
        for group in range(len(sums)):
            add_scaled(weights[n], np.float32(1), sums[group, n])
        invert_powers(weights[n], POWER_FLOOR)


@compiled
def _update_bins(start: int, stop: int, y: Array, W: Array, weights: Array, sums: Array, count: int) -> None:
    """Apply `count` ISS updates with fixed weights, and sum the new powers over each `SUM_BINS` bins."""
    for f in range(start, stop):
        for _ in range(count):
            _steer_sources(y[f], W[f], weights)
        if f % SUM_BINS == 0:
            sums[f // SUM_BINS].fill(0)
        for n in range(y.shape[1]):
            add_power(sums[f // SUM_BINS, n], y[f, n])


@compiled
def _iterate_subbands(
    start: int, stop: int, y: Array, W: Array, talker_count: int, width: int, iterations: int
) -> None:
    """A talker has one power for each `width` bins."""
    weights = np.ones((y.shape[1], y.shape[3]), np.float32)
    for low in range(start, stop, width):
        high = min(low + width, stop)
        for _ in range(iterations):
            for n in range(talker_count):
                compute_weights(weights[n], y, low, high, n, POWER_FLOOR)
            for f in range(low, high):
                _steer_sources(y[f], W[f], weights)


@inline
def _steer_sources(y: Array, W: Array, weights: Array) -> None:
    """The ISS update. For each k, y_n -= v_n y_k, where v_n decorrelates y_n from y_k under n's weights."""
    row_count, _, frame_count = y.shape
    for k in range(row_count):
        for offset in range(1, row_count + 1):
            n = (k + offset) % row_count  # k comes last, and is only rescaled
            real = imaginary = power = np.float32(0)
            for t in range(frame_count):
                a, b = weights[n, t] * y[k, 0, t], weights[n, t] * y[k, 1, t]
                real += a * y[n, 0, t] + b * y[n, 1, t]
                imaginary += a * y[n, 1, t] - b * y[n, 0, t]
                power += a * y[k, 0, t] + b * y[k, 1, t]
            if power < 1e-6:  # row k is null
                break
            if n == k:
                scale = np.float32(np.sqrt(frame_count / power))
                for t in range(frame_count):
                    y[k, 0, t] *= scale
                    y[k, 1, t] *= scale
                v = complex(1 - scale)
            else:
                v = complex(real / power, imaginary / power)
                subtract_scaled(y[n], v, y[k])
            for m in range(row_count):
                W[n, m] -= v * W[k, m]
