"""Shrinkage of an estimate towards a safe one, where the data are too noisy or too short to support it."""

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled
from flowbss.dsp.speech.iva import Separation
from flowbss.dsp.speech.spectra import filter_bins
from flowbss.dsp.speech.stft import DC_BIN_COUNT
from flowbss.dsp.vectors import scale_by_real

FLOOR_GROUP_BINS, FLOOR_QUANTILE, FLOOR_BIAS_CORRECTION = 12, 0.06, 2
"""The noise floor is this quantile over time of the mean power in a group of bins, times the correction."""
STATIONARITY_RANGE = (0.2, 0.5)
"""That quantile's ratio to the lower quartile: about 0.6 for noise, and lower for speech without pauses."""
MIN_FLOOR_FRACTION = 0.04
"""A floor below this fraction of the power may be weak speech, and is reduced by the squared ratio."""
SUBTRACTED_FRACTION, MIN_SUPPRESSION_GAIN = 0.7, 0.2
"""Stronger suppression would distort speech, and leave isolated noise peaks, which sound like tones."""
HALF_CORRECTION_FRAMES = 1400
"""The dereverberator's correction is halved where the frame count times the SNR is this."""
MAX_CROSSFEED = 0.3
HALF_CROSSFEED_FRAMES = 2000
"""The crossfeed is half of its maximum where the frame count times the SNR is this."""


def shrink_filters(separation: Separation, spectra: Array) -> Array:
    """The filters, talkers x microphones x bins, moved towards the reference microphone.

    Several talkers each get a crossfeed from the others, which limits the loss in a bin with a wrong
    permutation. A sole talker gets the part of the residual above its noise floor: their own reverberation.
    """
    filters = separation.filters
    if len(filters) == 1:
        residual_filter = compute_residual_filter(filters, separation.reference)
        powers = np.abs(filter_bins(residual_filter, spectra)[:, 0]) ** 2
        gains = 1 - estimate_noise_floor(powers) / (powers.mean(axis=1) + 1e-300)
        return np.asarray(filters + np.maximum(gains, 0) * residual_filter)
    noise = HALF_CROSSFEED_FRAMES * separation.noise_fraction
    crossfeed = MAX_CROSSFEED * noise / (noise + spectra.shape[2])
    return np.asarray((1 - crossfeed) * filters + crossfeed * filters.sum(axis=0))


def compute_residual_filter(filters: Array, reference: int) -> Array:
    """1 x microphones x bins: the filter for the reference microphone minus all talkers."""
    residual_filter: Array = -filters.sum(axis=0, keepdims=True)
    residual_filter[0, reference, DC_BIN_COUNT:] += 1
    return residual_filter


def estimate_noise_floor(powers: Array) -> Array:
    """The power of the stationary noise in each bin, from bins x frames. Silent frames are ignored."""
    edges = np.arange(DC_BIN_COUNT, len(powers), FLOOR_GROUP_BINS)
    sizes = np.diff(edges, append=len(powers))
    means = np.add.reduceat(powers, edges) / sizes[:, None]
    floor, frame_powers = np.zeros(len(powers)), means.sum(axis=0)
    if frame_powers.any():
        quantiles, quartiles = np.quantile(means[:, frame_powers > 0], [FLOOR_QUANTILE, 0.25], axis=1)
        quantiles *= np.interp(quantiles / (quartiles + 1e-300), STATIONARITY_RANGE, (0, 1))
        floor[DC_BIN_COUNT:] = np.repeat(FLOOR_BIAS_CORRECTION * quantiles, sizes)
        floor *= min(floor.mean() / means.mean() / MIN_FLOOR_FRACTION, 1) ** 2
    return floor


def shrink_correction(images: Array, talkers: Array, powers: Array, floor: Array) -> None:
    """Move `images` towards `talkers`, the fit's input. `powers` is that of the reference microphone."""
    ratio = HALF_CORRECTION_FRAMES * floor.mean() / (powers[DC_BIN_COUNT:].mean() + 1e-300) / powers.shape[1]
    images -= talkers
    images *= 1 / (1 + ratio**2)
    images += talkers


@compiled
def suppress_noise(start: int, stop: int, images: Array, powers: Array, floor: Array) -> None:
    """Apply a Wiener gain to bins x talkers x frames, from `powers` averaged over 3 bins and 3 frames."""
    bin_count, frame_count = powers.shape
    sums, gains = np.empty(frame_count + 2), np.empty(frame_count)
    for f in range(start, stop):
        below, above = max(f - 1, min(f, DC_BIN_COUNT)), min(f + 1, bin_count - 1)
        for t in range(frame_count):
            sums[t + 1] = powers[below, t] + powers[f, t] + powers[above, t]
        sums[0], sums[-1] = sums[1], sums[-2]
        for t in range(frame_count):
            power = (sums[t] + sums[t + 1] + sums[t + 2]) / 9 + 1e-300
            gains[t] = max(1 - SUBTRACTED_FRACTION * floor[f] / power, MIN_SUPPRESSION_GAIN)
        for n in range(images.shape[1]):
            for t in range(frame_count):
                images[f, n, t] = scale_by_real(images[f, n, t], gains[t])
