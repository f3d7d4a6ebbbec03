"""Detection of bursts of noise: short, strong episodes that are not the activity of a source."""

from itertools import pairwise

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.gaussianity import measure_non_gaussianity
from flowbss.dsp.pca import compute_covariance, compute_principal_axes, remove_mean
from flowbss.dsp.screening import BLOCK_LENGTH

MIN_BLOCK_COUNT = 24
MIN_POWER_RATIO = 3
"""Of a burst to the background."""
MAX_FRACTION = 0.3
"""Bursts that occupy more of a recording are its signal."""
MIN_ENERGY_FRACTION = 0.5
"""A direction belongs to one episode if that holds this fraction of its energy."""
MIN_NON_GAUSSIANITY = 4
NOISE_FLOOR_RATIO = 30
EXCERPT_LENGTH = 2**13


def find_bursts(x: Array, is_candidate: Array) -> Array:
    """A mask of the samples in bursts. Only blocks in which every sample `is_candidate` are analyzed.

    An episode of high power is a burst if it raises most spatial directions, or has directions that occur
    nowhere else. It is a source if its waveform repeats, or if those directions otherwise hold only noise.
    """
    block_count, is_burst = len(x) // BLOCK_LENGTH, np.zeros(len(x) // BLOCK_LENGTH + 1, bool)
    length = block_count * BLOCK_LENGTH
    indices = np.flatnonzero(is_candidate[:length].reshape(block_count, BLOCK_LENGTH).all(axis=1))
    if len(indices) >= MIN_BLOCK_COUNT:
        blocks = x[:length].reshape(block_count, BLOCK_LENGTH, -1)[indices]
        blocks -= blocks[:, :1].copy()  # A constant channel becomes exactly zero.
        blocks -= np.full((1, BLOCK_LENGTH), 1 / BLOCK_LENGTH) @ blocks
        is_burst[indices] = _find_burst_blocks(blocks)
        is_burst[-1] = is_burst[-2]
    return np.repeat(is_burst, BLOCK_LENGTH)[: len(x)]


def _list_runs(mask: Array) -> Array:
    """A row (start, stop) for each run of true values."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def _find_burst_blocks(blocks: Array) -> Array:
    is_burst, is_background = np.zeros(len(blocks), bool), np.ones(len(blocks), bool)
    for _ in range(2):  # The second whitening is that of the background alone.
        principal = compute_principal_axes(compute_covariance(_join_blocks(blocks[is_background])))
        if len(principal.variances) < 2:
            return is_burst
        z = (_join_blocks(blocks) @ principal.whitening.T).reshape(len(blocks), BLOCK_LENGTH, -1)
        powers = np.einsum("bti,bti->bi", z, z.conj()).real
        levels = np.mean(powers / np.median(powers, axis=0).clip(1e-12), axis=1)
        is_high = levels > MIN_POWER_RATIO * np.median(levels)
        is_background = np.convolve(is_high, np.ones(3), "same") == 0
        if is_background.all() or is_background.mean() < 0.5:
            return is_burst
    episodes = [slice(*run) for run in _list_runs(~is_background) if is_high[slice(*run)].sum() > 1]
    background = _join_blocks(z[is_background])
    whitening = compute_principal_axes(compute_covariance(_join_blocks(z)) * z[..., 0].size).whitening
    directions = [_find_burst_directions(_join_blocks(z[episode]), whitening) for episode in episodes]
    candidates = [
        (z[episode], episode, rows) for episode, rows in zip(episodes, directions, strict=True) if len(rows)
    ]
    if _is_repeated([_join_blocks(samples) for samples, _, _ in candidates[:16]]):
        return is_burst
    # Unless some direction is far weaker than the others, signal in any direction is signal in all.
    has_noise_floor = principal.variances[0] > NOISE_FLOOR_RATIO * principal.variances[-1]
    for samples, episode, rows in candidates:
        masked = background[:EXCERPT_LENGTH] @ rows.T if has_noise_floor else background[:EXCERPT_LENGTH]
        is_burst[episode] = _masks_signal(samples[1:-1] @ rows.T, masked[:, :8])
    return is_burst & (is_burst.mean() <= MAX_FRACTION)


def _join_blocks(blocks: Array) -> Array:
    return blocks.reshape(-1, blocks.shape[2])


def _find_burst_directions(z: Array, total_whitening: Array) -> Array:
    """The spatial filters, as rows, that show an episode to be a burst. The background of z is white."""
    covariance = compute_covariance(z)
    powers, vectors = np.linalg.eigh(covariance)
    if np.sum(is_raised := powers > MIN_POWER_RATIO) > len(powers) / 2:
        return np.asarray(vectors.conj().T[is_raised][::-1])
    fractions, vectors = np.linalg.eigh(total_whitening @ covariance @ total_whitening.conj().T * len(z))
    return np.asarray(vectors.conj().T[fractions > MIN_ENERGY_FRACTION][::-1] @ total_whitening)


def _is_repeated(episodes: list[Array]) -> bool:
    """Whether consecutive episodes have the same waveform, as heartbeats do."""
    correlations = []
    for first, second in pairwise(episodes):
        size = 1 << (len(first) + len(second)).bit_length()
        spectrum = np.sum(np.fft.fft(first, size, axis=0) * np.fft.fft(second, size, axis=0).conj(), axis=1)
        peak = np.abs(np.fft.ifft(spectrum)).max()
        correlations.append(peak / np.linalg.norm(first) / np.linalg.norm(second))
    return len(correlations) > 1 and bool(np.median(correlations) > 0.6)


def _masks_signal(blocks: Array, background: Array) -> bool:
    """Whether the background, and not the episode in `blocks`, is the signal."""
    if measure_non_gaussianity(background).max() > MIN_NON_GAUSSIANITY:
        return True
    _, background = remove_mean(background)
    correlations = np.sum(background[1:] * background[:-1].conj(), axis=0) / np.sum(
        abs(background) ** 2, axis=0
    )
    if np.abs(correlations).max() < 0.04 + 4 / np.sqrt(len(background)):  # Block means cause -1/32.
        return False
    envelope = np.sqrt(np.mean(np.abs(blocks) ** 2, axis=(1, 2), keepdims=True)).clip(1e-150)
    return bool(np.median(measure_non_gaussianity(_join_blocks(blocks / envelope))) < MIN_NON_GAUSSIANITY)
