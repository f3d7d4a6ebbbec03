"""Counting talkers, from a trial separation that may have more outputs than there are talkers.

A spare output holds reverberation, noise, or a part of a talker. Unlike a talker, it seldom dominates a
frame, its envelope is flat or follows another output's, and it has no direction of arrival of its own.
"""

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.speech.iva import MIN_MICROPHONE_POWER, Separation
from flowbss.dsp.speech.spectra import EPSILON, compute_declick_gains, project_to_planar
from flowbss.dsp.speech.stft import SPEECH_BANDWIDTH_HZ, STFT

MIN_FREQUENCY_HZ = 300
"""Below this, a small array resolves no direction."""
SUBBAND_COUNT = 32
DOMINANCE_QUANTILE = 0.95
MAX_TDOA_MICROPHONES = 8
TDOA_OVERSAMPLING = 4
FEATURE_WEIGHTS = {
    "dominance": 2.7,
    "modulation": 7.7,
    "correlation": -8.2,
    "coherence": 17.2,
    "max_coherence": -9.6,
    "shared_coherence": -12.7,
}
MIN_SCORE = 0.7
"""It and the weights are a logistic regression on 232 scenes of 1 to 4 talkers: see docs/speech.md."""
NOISE_MARGIN, FULL_MARGIN_FRACTION = 3, 0.1
"""Sensor noise lowers every score, so the threshold falls by up to this margin at this noise fraction."""
NOISE_DOMINANCE, NOISE_MODULATION = 0.35, 0.65
"""An output is noise if it is less dominant, and has less than this fraction of the largest modulation."""
CERTAIN_DOMINANCE, CERTAIN_CORRELATION = 0.6, 0.3
"""A more dominant, less correlated output is a talker at any TDOA: coincident microphones resolve none."""


def count_talkers(trial: Separation, spectra: Array, frame_powers: Array, stft: STFT) -> int:
    """The number of distinct talkers in `trial`, 1 or more. `spectra` is bins x microphones x frames."""
    low, high = stft.count_bins(MIN_FREQUENCY_HZ), stft.count_bins(SPEECH_BANDWIDTH_HZ)
    filters = trial.filters[: trial.rank, :, low:high].transpose(2, 0, 1)
    if filters.shape[1] < 2 or not filters.any():
        return 1
    scale = np.sqrt(stft.bin_count / np.median(frame_powers))  # for single precision
    y = project_to_planar(scale * filters, spectra[low:high], compute_declick_gains(frame_powers))
    edges = np.linspace(0, len(y), min(SUBBAND_COUNT, len(y)), endpoint=False).astype(int)
    powers = np.add.reduceat(np.einsum("fnct,fnct->fnt", y, y), edges)[:, :, : len(frame_powers)]
    powers = powers.transpose(1, 0, 2).astype(float) + EPSILON

    dominance = _compute_dominance(powers)
    envelopes = np.sqrt(powers / powers.mean(axis=2, keepdims=True))
    envelopes -= envelopes.mean(axis=2, keepdims=True)
    covariances = np.einsum("nbt,kbt->nk", envelopes, envelopes) + EPSILON
    correlations = covariances / np.sqrt(np.outer(covariances.diagonal(), covariances.diagonal()))
    coherences = _compute_coherences(trial.mixing[:high, : len(powers)], low)
    # Each output is compared with the more dominant ones, so that one of two duplicates counts.
    is_preceded = dominance[:, None] < dominance
    features = {
        "dominance": dominance,
        "modulation": envelopes.std(axis=2).mean(axis=1),
        "correlation": correlations.max(axis=1, where=is_preceded, initial=-1),
        "coherence": coherences.diagonal(),
        "max_coherence": coherences.max(),
        "shared_coherence": coherences.max(axis=1, where=is_preceded, initial=0),
    }
    threshold = MIN_SCORE - NOISE_MARGIN * min(trial.noise_fraction / FULL_MARGIN_FRACTION, 1)
    is_talker = sum(weight * features[name] for name, weight in FEATURE_WEIGHTS.items()) > threshold
    is_certain = (dominance > CERTAIN_DOMINANCE) & (features["correlation"] < CERTAIN_CORRELATION)
    is_flat = features["modulation"] < NOISE_MODULATION * features["modulation"].max()
    is_talker &= ~is_flat | (dominance > NOISE_DOMINANCE)
    return int(np.count_nonzero(is_talker | is_certain | ~is_preceded.any(axis=1)))


def _compute_dominance(powers: Array) -> Array:
    """Each output's fraction of the active subbands in its best frames, from outputs x subbands x frames."""
    total = powers.sum(axis=0)
    levels = total.mean(axis=1, keepdims=True)
    weights = np.minimum(total / levels, 1) * np.minimum(10 * levels / levels.mean(), 1)
    activity = weights.sum(axis=0)
    fractions = (weights * powers / total).sum(axis=1) / (activity + 0.1 * activity.max())
    return np.asarray(np.quantile(fractions, DOMINANCE_QUANTILE, axis=1))


def _compute_coherences(mixing: Array, low: int) -> Array:
    """Entry n, k is output n's GCC-PHAT at output k's TDOA, averaged over pairs of microphones. At most 1."""
    powers = np.einsum("fnm->m", np.abs(mixing[low:]) ** 2)
    # A dead or duplicated microphone has no TDOA. Duplicates have equal powers.
    levels, indices = np.unique(np.round(powers / powers.max(), 8), return_index=True)
    indices = indices[levels >= MIN_MICROPHONE_POWER][-MAX_TDOA_MICROPHONES:]
    if len(indices) < 2:
        indices = np.argsort(powers)[-2:]
    first, second = indices[np.array(np.triu_indices(len(indices), 1))]
    phases = np.sign(mixing[:, :, first] * mixing[:, :, second].conj())
    phases[:low] = 0
    size = TDOA_OVERSAMPLING * len(phases)
    gcc = np.fft.irfft(phases, size, axis=0) * size / (2 * (len(phases) - low))
    return np.asarray(gcc[gcc.argmax(axis=0), :, np.arange(len(first))].mean(axis=1).T)
