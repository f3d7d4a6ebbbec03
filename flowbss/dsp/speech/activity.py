"""Detection of a time-varying spectrum, without which talkers are not separable."""

import math

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.speech.stft import DC_BIN_COUNT, OVERLAP, SPEECH_BANDWIDTH_HZ, STFT

SUBBAND_HZ = 500
MIN_FRAME_COUNT = 3 * OVERLAP
MIN_POWER_RATIO = 2.0


def detect_activity(spectra: Array, stft: STFT) -> bool:
    """Whether a subband's power varies more than that of stationary noise. `spectra` is bins x frames.

    Each bin is normalized by its mean, so the noise may have any color.
    """
    spectra = spectra[DC_BIN_COUNT : stft.count_bins(SPEECH_BANDWIDTH_HZ)]
    powers = spectra.real**2 + spectra.imag**2
    if powers.shape[1] < MIN_FRAME_COUNT or not powers.any():
        return False
    means = powers.mean(axis=1)
    is_usable = means > 1e-8 * means.max()  # Any other bin holds only the window's leakage.
    normalized = powers[is_usable] / means[is_usable, None]
    for subband in np.array_split(normalized, max(len(normalized) // stft.count_bins(SUBBAND_HZ), 1)):
        levels = np.sort(subband.mean(axis=0))
        deviation = math.sqrt(2 / len(subband))  # The window correlates adjacent bins.
        # A click is in `OVERLAP` frames.
        if levels[-OVERLAP - 1] > max(MIN_POWER_RATIO, math.exp(7 * deviation)) * levels[len(levels) // 4]:
            return True
    return False
