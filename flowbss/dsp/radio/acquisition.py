"""A new source's noise, carrier and best delay, which decisions need."""

from typing import NamedTuple

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled
from flowbss.dsp.radio.innovation import MIN_NOISE, compute_blind_error, compute_decision_error
from flowbss.dsp.radio.modulation import PHASE, Modulation, estimate_noise, remove_modulation
from flowbss.dsp.radio.search import Segment, compute_kurtosis, correlate_columns, stack_lags
from flowbss.dsp.radio.symbols import compute_soft_decision, estimate_detector_slope, update_carrier
from flowbss.dsp.vectors import compute_power

MAX_DELAY_CHANGE = 64
"""In symbols. The search has already brought the delay near the best."""
MAX_JOINT_SOURCES = 4
"""With more sources, optimizing their delays jointly is too slow."""


class Lock(NamedTuple):
    """A source as one filter recovers it over a segment."""

    noise: float
    carrier: Array  # At the sample after the segment.
    phasors: Array
    symbols: Array  # On the carrier. Their error is uncorrelated with the signal, so fits are unbiased.


def acquire_lock(y: Array, modulation: Modulation) -> Lock:
    """From an output of unit power."""
    y = y.astype(modulation.points.dtype)
    noise = estimate_noise(compute_kurtosis(y[:, None], modulation.is_improper)[0], modulation.kurtosis)
    noise = max(float(noise), modulation.handover_noise / 6)  # Moments can't measure a low noise.
    start, phasors, error = np.ones(2, y.dtype), np.empty_like(y), np.empty_like(y)
    if modulation.phase_gain:
        start = find_carrier(remove_modulation(y * np.sqrt(1 + noise), noise, modulation), modulation)[0]
    for _ in range(3):
        carrier, unbiased, is_blind = start.copy(), y * np.sqrt(1 + noise), noise > modulation.handover_noise
        noise = _demodulate_segment(unbiased, modulation, carrier, noise, phasors, error)
        if is_blind:
            break
    return Lock(noise, carrier, phasors, (unbiased + error) * phasors / (1 + noise))


@compiled
def _demodulate_segment(
    y: Array, modulation: Modulation, carrier: Array, noise: float, phasors: Array, error: Array
) -> float:
    """Derotate y in place, and compute its error. Returns the noise, from the decisions if it is low."""
    soft, mean_variance, mse, points = np.empty_like(y), 0.0, 0.0, modulation.points
    slope = estimate_detector_slope(noise, modulation.handover_noise)
    for k in range(len(y)):
        phasors[k] = carrier[PHASE]
        y[k] *= phasors[k].conjugate()
        _, soft[k], variance = compute_soft_decision(points, y[k], modulation.noise_scale * noise)
        update_carrier(carrier, y[k], soft[k], modulation.phase_gain, slope)
        mean_variance, mse = mean_variance + variance / len(y), mse + compute_power(y[k] - soft[k]) / len(y)
    if noise > modulation.handover_noise:
        compute_blind_error(error, y, noise, modulation.is_improper, modulation.kurtosis)
        return noise
    compute_decision_error(error, y, soft, mean_variance, noise)
    return max(mse + mean_variance, MIN_NOISE)


def find_carrier(tone: Array, modulation: Modulation) -> tuple[Array, float]:
    """The initial carrier and the amplitude of a tone from `remove_modulation`. It is 0 if undetected."""
    spectrum = np.abs(np.fft.fft(tone, 4 * len(tone)))
    frequency = 2 * np.pi * np.fft.fftfreq(len(spectrum))[spectrum.argmax()]
    sums = np.cumsum(tone * np.exp(-1j * frequency * np.arange(len(tone))))
    snr = compute_power(sums) / np.maximum(np.cumsum(compute_power(tone)), 1e-300)
    if snr[-1] < 18:
        return np.ones(2, complex), 0.0
    phase = np.angle(sums[np.argmax(snr >= min(40, snr.max()))])  # It drifts, so use few samples.
    return np.exp(1j * np.array([phase, frequency]) / modulation.symmetry), abs(sums[-1]) / len(tone)


def optimize_delays(
    segment: Segment, locks: list[Lock], is_settled: Array, feedback: int, handover_noise: float
) -> list[Array | None]:
    """For each source the filter at a better delay, or None if it has settled or would gain little.

    Feedback does best when a weak source is decided after the others. So among the delays at which the
    linear filter can start it safely, this takes those with the least error after feedback.
    """
    max_change, feedback = min(segment.span, MAX_DELAY_CHANGE), min(feedback, MAX_DELAY_CHANGE)
    max_lag, sources = max_change + feedback, np.arange(len(locks))
    lags = np.hstack([stack_lags(lock.symbols.astype(segment.z.dtype), max_lag) for lock in locks])
    filters = segment.fit_filters(lags)
    residuals = (lags - segment.z @ filters)[max_lag:-max_lag]
    covariance = correlate_columns(residuals, residuals).astype(segment.whitener.dtype)
    errors, current = covariance.diagonal().real, sources * (2 * max_lag + 1) + max_lag
    noises = np.array([lock.noise / (1 + lock.noise) for lock in locks]) + 100 * MIN_NOISE
    columns = current[:, None] + np.arange(-max_change, max_change + 1) * ~is_settled[:, None]
    selected = columns[sources, errors[columns].argmin(1)]
    selected = np.where(errors[current] - errors[selected] > 0.1 * noises, selected, current)
    deciding = [i for i in sources if locks[i].noise < handover_noise]

    def compute_cost(delays: Array) -> float:
        """The 2-norm of the errors after feedback, so that the worst source counts most."""
        total = 0.0
        for i in deciding:
            taps = np.concatenate([delays[j] - np.arange(j >= i, feedback + 1) for j in deciding])
            R, r = covariance[np.ix_(taps, taps)] + MIN_NOISE * np.eye(len(taps)), covariance[taps, delays[i]]
            total += (errors[delays[i]] - np.vdot(r, np.linalg.solve(R, r)).real) ** 2
        return float(np.sqrt(total))

    if feedback and len(deciding) <= MAX_JOINT_SOURCES:
        limits = errors[selected] + np.clip(handover_noise / 3 - noises, 0, 2 * noises)
        safe = {i: np.unique(columns[i, errors[columns[i]] <= limits[i]]) for i in deciding}
        best = np.array([safe[i][0] if i in safe else selected[i] for i in sources])  # The latest delays.
        for i in 2 * deciding:
            best = min((np.where(sources == i, column, best) for column in safe[i]), key=compute_cost)
        if compute_cost(best) < 0.96 * compute_cost(selected) - 100 * MIN_NOISE:
            selected = best
    return [None if new == old else filters[:, new] for new, old in zip(selected, current, strict=True)]
