"""A receiver's error signals, written to `error`. A least-squares fit to one is a Newton step for a filter.

y is a source of unit power plus noise of the power `noise`.
"""

import math

from flowbss.arrays import Array
from flowbss.compiler.jit import inline
from flowbss.dsp.vectors import compute_energy, compute_power, copy_vector, dot, dot_conjugate, scale_by_real

MIN_NOISE = 1e-6


@inline
def compute_decision_error(error: Array, y: Array, soft: Array, variance: float, noise: float) -> None:
    """From soft decisions and their mean variance, which corrects the bias of wrong decisions towards y."""
    copy_vector(error, soft)
    _orthogonalize_error(error, y, (1 + noise) / max(1 - variance * (1 + noise) / noise, 0.05))


@inline
def compute_blind_error(error: Array, y: Array, noise: float, is_improper: bool, kurtosis: float) -> None:
    """The constant-modulus error, for a constellation of this kurtosis."""
    pseudovariance = scale_by_real(dot(y, y), is_improper / len(y))
    for k in range(len(y)):
        error[k] = scale_by_real(y[k], compute_power(y[k])) - pseudovariance * y[k].conjugate()
    _orthogonalize_error(error, y, (1 + noise) / kurtosis)


@inline
def compute_ring_error(error: Array, y: Array, radii: Array, dimension_count: int) -> None:
    """Towards the nearest ring. The radial error is only one of the sample's real dimensions."""
    for k in range(len(y)):
        radius, ring = math.sqrt(compute_power(y[k])), 0
        while ring + 1 < len(radii) and 2 * radius > radii[ring] + radii[ring + 1]:
            ring += 1
        error[k] = scale_by_real(y[k], radii[ring] / radius if radius else 0.0)
    _orthogonalize_error(error, y, float(dimension_count))


@inline
def _orthogonalize_error(error: Array, y: Array, gain: float) -> None:
    projection = scale_by_real(dot_conjugate(error, y), 1 / max(compute_energy(y), MIN_NOISE * len(y)))
    for k in range(len(y)):
        error[k] = scale_by_real(error[k] - projection * y[k], gain)
