"""Hard and soft decisions, and the carrier loop."""

import math
from typing import Any

from flowbss.arrays import Array
from flowbss.compiler.jit import inline
from flowbss.dsp.radio.modulation import FREQUENCY, PHASE
from flowbss.dsp.vectors import compute_power


@inline
def find_nearest_point(points: Array, y: Any) -> Any:
    index, min_distance = 0, compute_power(y - points[0])
    for i in range(1, len(points)):
        distance = compute_power(y - points[i])
        if distance < min_distance:
            index, min_distance = i, distance
    return points[index]


@inline
def compute_soft_decision(points: Array, y: Any, scale: float) -> tuple[Any, Any, float]:
    """The nearest point, then the symbol's mean and variance if s has likelihood exp(-|y - s|^2 / scale)."""
    decision = find_nearest_point(points, y)
    total, mean, square, min_distance = 0.0, decision * 0, 0.0, compute_power(y - decision)
    for point in points:
        excess = compute_power(y - point) - min_distance
        if excess < 12 * scale:  # Other weights are below 1e-5.
            weight = math.exp(-excess / scale) if excess > 0 else 1.0
            total += weight
            mean += weight * point
            square += weight * compute_power(point)
    mean *= 1 / total
    return decision, mean, max(square / total - compute_power(mean), 0.0)


@inline
def estimate_detector_slope(noise: float, handover_noise: float) -> float:
    """The phase detector's slope falls as decision errors increase."""
    ratio = 3 * noise / handover_noise
    return 1 / (1 + ratio * ratio * ratio)


@inline
def update_carrier(carrier: Array, y: Any, symbol: Any, gain: float, slope: float) -> None:
    """One step of a second-order phase-locked loop, critically damped for a detector of this slope."""
    product = y * symbol.conjugate()
    error = 0.5 * (product - product.conjugate())  # j times the phase error
    frequency = carrier[FREQUENCY] * (1 + 0.25 * gain * gain * slope * error)
    phasor = carrier[PHASE] * frequency * (1 + gain * error)
    carrier[FREQUENCY] = frequency * (2 / (1 + compute_power(frequency)))  # Normalized with no square root.
    carrier[PHASE] = phasor * (2 / (1 + compute_power(phasor)))
