"""Permutation alignment: the same order of talkers in every frequency bin.

It uses two cues: a talker's power ratio is correlated across bins, and their time differences of arrival
(TDOA) at the microphones are the same in all bins.
"""

import cmath
import math

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled
from flowbss.dsp.elimination import solve_linear_system
from flowbss.dsp.parallel import map_frequency_bins, map_ranges
from flowbss.dsp.speech.spectra import EPSILON
from flowbss.dsp.vectors import add_scaled, compute_energy, compute_power, dot, dot_conjugate, swap_vectors

GROUP_BINS = 32
CENTROID_RANGES = ((0.1, 0.25), (0.05, 0.5), (0, 1))
"""Successive centroids' parts of the speech bins, the most reliable. A narrow one seldom has two orders."""
TDOA_OVERSAMPLING = 16
"""The TDOA resolution, in steps per period of the highest speech bin."""


def align_permutations(y: Array, W: Array, mixing: Array, speech_bins: int) -> None:
    """Permute the rows of the planar `y` and of W, and overwrite `mixing`: bins x talkers x microphones."""
    bin_count, talker_count, _ = mixing.shape
    ratios = np.empty((bin_count, talker_count, y.shape[3]), np.float32)
    tdoa_scores = np.zeros((bin_count, talker_count, talker_count))
    sums = np.zeros((-(-bin_count // GROUP_BINS) + 2, *ratios.shape[1:]), np.float32)

    def match_centroids(centroids: Array) -> None:
        unit = centroids / (np.linalg.norm(centroids, axis=2, keepdims=True) + np.float32(EPSILON))
        arrays = ratios, tdoa_scores, mixing, y, W
        map_frequency_bins(_permute_rows, bin_count, GROUP_BINS, unit, sums[1:], arrays)

    map_frequency_bins(_compute_power_ratios, bin_count, 1, y, mixing, ratios)
    for low, high in CENTROID_RANGES:
        centroid = ratios[int(low * speech_bins) : int(high * speech_bins) + 1].sum(axis=0, keepdims=True)
        match_centroids(centroid)
    map_frequency_bins(_score_tdoas, bin_count, 1, mixing, _estimate_tdoas(mixing, speech_bins), tdoa_scores)
    match_centroids(centroid)
    match_centroids(sums[:-2] + sums[1:-1] + sums[2:])


def _estimate_tdoas(mixing: Array, speech_bins: int) -> Array:
    """Talkers x microphones, in cycles per bin, by GCC-PHAT against the strongest microphone."""
    reference, size = int(np.einsum("fnm->m", np.abs(mixing)).argmax()), TDOA_OVERSAMPLING * speech_bins

    def find_peaks(start: int, stop: int) -> Array:
        responses = mixing[:speech_bins, start:stop].transpose(1, 2, 0)
        phases = np.sign(np.multiply(responses, responses[:, reference, None].conj(), order="C"))
        return np.asarray(np.fft.irfft(phases, size).argmax(axis=2) / size)

    return np.concatenate(map_ranges(find_peaks, mixing.shape[1]))


@compiled
def _score_tdoas(start: int, stop: int, mixing: Array, tdoas: Array, scores: Array) -> None:
    """Bins x rows x talkers: the fraction of the power of each talker's steering vector in each row."""
    talker_count, microphone_count = tdoas.shape
    gram = np.empty((talker_count, talker_count), np.complex128)
    gains, steering = np.empty_like(gram), np.empty(microphone_count, np.complex128)
    for f in range(start, stop):
        for n in range(talker_count):
            for m in range(microphone_count):
                steering[m] = cmath.rect(1.0, -2 * math.pi * (f * tdoas[n, m] % 1))
            for row in range(talker_count):
                gram[row, n] = dot_conjugate(mixing[f, n], mixing[f, row]) + 1e-6 * (row == n)
                gains[row, n] = dot_conjugate(steering, mixing[f, row])
        solve_linear_system(gram, gains)
        for n in range(talker_count):
            total = compute_energy(gains[:, n]) + EPSILON
            for row in range(talker_count):
                scores[f, row, n] = compute_power(gains[row, n]) / total


@compiled
def _permute_rows(start: int, stop: int, centroids: Array, sums: Array, arrays: tuple[Array, ...]) -> None:
    """Swap rows while that raises the TDOA score plus the correlation with the centroid.

    There is one centroid, or one for each group of `GROUP_BINS`. `sums` gets each group's summed ratios.
    """
    ratios, tdoa_scores, mixing, y, W = arrays
    talker_count = ratios.shape[1]
    scores = np.empty((talker_count, talker_count))
    for f in range(start, stop):
        centroid, total = centroids[min(f // GROUP_BINS, len(centroids) - 1)], sums[f // GROUP_BINS].ravel()
        for row in range(talker_count):
            for n in range(talker_count):
                scores[row, n] = dot(ratios[f, row], centroid[n]) + tdoa_scores[f, row, n]
        for iteration in range(2 * talker_count):
            i = iteration % talker_count
            for j in range(i + 1, talker_count):
                if scores[i, j] + scores[j, i] > scores[i, i] + scores[j, j]:
                    swap_vectors(scores[i], scores[j])
                    swap_vectors(tdoa_scores[f, i], tdoa_scores[f, j])
                    swap_vectors(mixing[f, i], mixing[f, j])
                    swap_vectors(W[f, i], W[f, j])
                    swap_vectors(ratios[f, i], ratios[f, j])
                    swap_vectors(y[f, i].ravel(), y[f, j].ravel())
        if f % GROUP_BINS == 0:
            total.fill(0)
        add_scaled(total, np.float32(1), ratios[f].ravel())


@compiled
def _compute_power_ratios(start: int, stop: int, y: Array, mixing: Array, ratios: Array) -> None:
    """Each row's fraction of each frame's power, with zero mean. It and `mixing` get rows of unit norm."""
    _, talker_count, frame_count = ratios.shape
    total, energies = np.empty(frame_count, np.float32), np.empty(talker_count)
    for f in range(start, stop):
        max_energy = 1e-300
        for n in range(talker_count):
            energies[n] = compute_energy(mixing[f, n])
            max_energy = max(max_energy, energies[n])
            for m in range(mixing.shape[2]):
                mixing[f, n, m] *= 1 / math.sqrt(energies[n] + 1e-300)
        total.fill(0)
        for n in range(talker_count):
            weight = np.float32(energies[n] / max_energy)
            for t in range(frame_count):
                power = weight * (y[f, n, 0, t] * y[f, n, 0, t] + y[f, n, 1, t] * y[f, n, 1, t])
                ratios[f, n, t] = power + np.float32(EPSILON)
                total[t] += ratios[f, n, t]
        for n in range(talker_count):
            mean = np.float32(0)
            for t in range(frame_count):
                ratios[f, n, t] /= total[t]
                mean += ratios[f, n, t]
            mean /= np.float32(frame_count)
            for t in range(frame_count):
                ratios[f, n, t] -= mean
            scale = np.float32(1 / np.sqrt(dot(ratios[f, n], ratios[f, n]) + 1e-6))
            for t in range(frame_count):
                ratios[f, n, t] *= scale
