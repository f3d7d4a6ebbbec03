"""Statistics that reveal a failed deconvolution, or sources that are not white."""

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.deconvolution.frames import MIN_POWER_RATIO
from flowbss.dsp.pca import remove_mean

MIN_Z_SCORE = 5.0
"""A cumulant or a tap is significant from this many standard errors."""
MAX_ECHO_FRACTION = 0.25
SEGMENT_LENGTH = 256


def compute_echo_fraction(y: Array, lags: int) -> float:
    """The fraction of white signals' fourth cumulants that is at nonzero lags."""
    y = (y - y.mean(axis=0)) / y.std(axis=0)
    power = abs(y) ** 2 - 1
    kurtosis = abs((power**2).mean(axis=0) - 1 - abs((y**2).mean(axis=0)) ** 2).sum()
    cumulants = np.stack([power[lag:].T @ power[:-lag] for lag in range(1, lags + 1)]) / len(y)
    cumulants = abs(cumulants - np.median(cumulants, axis=0))  # A change of level raises all lags equally.
    standard_errors = np.outer(power.std(axis=0), power.std(axis=0)) / np.sqrt(len(y))
    echo = 2 * cumulants[cumulants > MIN_Z_SCORE * standard_errors + 0.01].sum()
    return float(echo / (echo + kurtosis)) if echo else 0.0


def select_segments(x: Array, y: Array) -> tuple[Array, Array]:
    """Segments x channels x samples, of centered sensors and nonzero outputs. Pauses are omitted."""
    if not (count := len(x) // SEGMENT_LENGTH):
        return x[:0], y[:0]
    shape, start = (count, SEGMENT_LENGTH, -1), len(x) % SEGMENT_LENGTH
    x, y = (np.ascontiguousarray(v[start:].reshape(shape).mT) for v in (remove_mean(x)[1], y))
    power = x.var(axis=2).sum(axis=1)
    is_active = (power > MIN_POWER_RATIO * np.quantile(power, 0.9)) & y.std(axis=2).any(axis=1)
    return x[is_active], y[is_active][:, y.any(axis=(0, 2))]


def measure_short_time_correlation(y: Array) -> float:
    """The squared autocorrelation within segments at lags 1 to 32, above chance.

    It is of the signs, so that it is zero for white signals of any distribution and envelope. A limit
    for each segment keeps a dropout from dominating.
    """
    spectra = np.fft.fft(np.sign(y))
    correlation = np.fft.ifft(abs(spectra) ** 2)[..., 1:33] / SEGMENT_LENGTH
    return float((abs(correlation) ** 2 - 1 / SEGMENT_LENGTH).sum(axis=2).clip(max=2).mean())


def measure_prediction_gain(x: Array) -> float:
    """The arithmetic over the geometric mean of the total power spectrum, in dB. Zero for white signals."""
    spectrum = (abs(np.fft.fft(x * np.hanning(SEGMENT_LENGTH))) ** 2).sum(axis=(0, 1)).clip(1e-300)
    return float(10 * (np.log10(spectrum.mean()) - np.log10(spectrum).mean()))


def is_instantaneous_and_colored(x: Array, y: Array) -> bool:
    """Whether two or more outputs each reach the sensors as one filter times a vector of gains."""
    X, Y = (
        np.fft.fft(v / np.sqrt((abs(v) ** 2).sum(axis=(0, 2), keepdims=True)).clip(1e-150)) for v in (x, y)
    )
    responses = np.fft.ifft(Y.conj().transpose(2, 1, 0) @ X.transpose(2, 0, 1), axis=0).transpose(1, 0, 2)
    is_significant = (abs(responses) ** 2).mean(axis=2) > MIN_Z_SCORE**2 / (len(x) * SEGMENT_LENGTH)
    responses = responses * is_significant[..., None]
    responses = responses[(abs(responses) ** 2).sum(axis=1).max(axis=1) > 0.05]
    if len(responses) < 2 or x.shape[1] < 2:
        return False
    filters, singular_values, gains = np.linalg.svd(responses, full_matrices=False)
    is_rank_one = singular_values[:, 0] ** 2 > 0.97 * (singular_values**2).sum(axis=1)
    is_colored = abs(filters[:, :, 0]).max(axis=1) ** 2 < 0.95
    is_mixed = abs(gains[:, 0]).max(axis=1) ** 2 < 0.99
    return bool(is_rank_one.all() and is_colored.any() and is_mixed.any())
