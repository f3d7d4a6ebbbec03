"""A constellation's statistics, and estimates of noise and carrier from them."""

from functools import lru_cache
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import inline
from flowbss.dsp.constellations import build_constellation
from flowbss.dsp.vectors import compute_power

Rule = Literal["cma", "radius", "decision"]
CMA, RADIUS, DECISION = range(3)
PHASE, FREQUENCY = range(2)
"""A carrier is exp(j phase) and exp(j frequency). On a real signal both stay at 1."""


class Modulation(NamedTuple):
    """The constants of y = s + n, where s has unit power and n has the power `noise`."""

    points: Array
    radii: Array
    rule: int
    phase_gain: float
    noise_scale: int  # The likelihood of n is exp(-|n|^2 / (noise_scale noise)).
    is_improper: bool
    symmetry: int  # The lowest power of s with a nonzero mean: 2 for PAM, 4 for QAM, N for N-PSK.
    kurtosis: float
    handover_noise: float  # Below this, decisions are more informative than the kurtosis.
    ring_noise: float  # Below this, the rings are distinguishable.
    warning_noise: float  # Above this, about one decision in a hundred is wrong.


@lru_cache(maxsize=16)
def create_modulation(name: str, is_complex: bool, phase_gain: float, rule: Rule) -> Modulation:
    points = build_constellation(name)
    is_real = not is_complex and np.allclose(points.imag, 0)
    points, scale = (points.real.copy(), 2) if is_real else (points.astype(complex), 1)
    radii, is_improper = np.unique(np.abs(points).round(12)), bool(abs(np.mean(points**2)) > 0.5)
    symmetry = next(n for n in range(2, len(points) + 1) if abs(np.mean(points**n)) > 1e-6)
    kurtosis = float(np.mean(compute_power(points) ** 2) - 2 - is_improper)
    spacing, ring_spacing = np.abs(points[1:] - points[0]).min(), np.diff(radii).min(initial=1)
    margin = 0.3 if len(points) <= (4 if is_improper else 16) else 0.18  # A dense grid has few outer points.
    limits = (float(x / scale) for x in (margin * spacing**2, 0.2 * ring_spacing**2, 0.07 * spacing**2))
    index, gain = get_args(Rule).index(rule), 0.0 if is_real else float(phase_gain)
    return Modulation(points, radii, index, gain, scale, is_improper, symmetry, kurtosis, *limits)


def remove_modulation(y: Array, noise: float, modulation: Modulation) -> Array:
    """A power of y whose mean is that power of the carrier (Viterbi and Viterbi, 1983).

    Each sample is weighted by the phase coherence of the points near its radius.
    """
    noise, n, points = max(noise, modulation.handover_noise / 6), modulation.symmetry, modulation.points
    grid, radii = np.linspace(0.01, 2.5, 64)[:, None], np.maximum(np.abs(points), 0.01)
    kappa = 2 * grid * radii / noise  # The concentration of the phase.
    likelihood = np.exp(-np.minimum((grid - radii) ** 2 / noise, 200)) / np.sqrt(1 + 2 * np.pi * kappa)
    coherence = np.exp(-(n**2) / (2 * kappa) - 1j * n * np.angle(points))
    weights = np.interp(np.abs(y), grid[:, 0], (likelihood * coherence).sum(1) / likelihood.sum(1))
    return np.asarray(weights * np.exp(1j * n * np.angle(y)))


@inline
def estimate_noise(kurtosis: Any, clean_kurtosis: float) -> Any:
    """Gaussian noise divides a constellation's kurtosis by (1 + noise)^2."""
    return np.minimum(np.maximum(kurtosis / clean_kurtosis, 0.01), 0.999) ** -0.5 - 1
