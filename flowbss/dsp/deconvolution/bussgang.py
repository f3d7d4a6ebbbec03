"""The desired response of a blind filter, estimated from the distribution of its output.

Least squares towards this target is Newton's step on the output's distance from a Gaussian: the
super-exponential method of Shalvi and Weinstein for the cubic score, and FastICA for any other.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled, inline
from flowbss.dsp.vectors import compute_energy, compute_power, dot_conjugate, scale_by_real

EXPONENTS = SPARSE, CUBIC, DEGREE_7, DEGREE_15 = -0.5, 1.0, 3.0, 7.0
"""The score is y (|y|^2 + SMOOTHING)^exponent: a soft sign, y^3, and two for bounded sources at high SNR."""
SMOOTHING = 0.1


class Target(NamedTuple):
    signal: Array
    """The output minus the error that its score reveals."""
    noise_power: float
    """Of the target's own error. A fit of K taps to N samples has an excess MSE of K noise_power / N."""
    exponent: float


def compute_target(y: Array, exponent: float) -> Target:
    """The target for an output of unit power."""
    signal = np.empty(y.shape, y.dtype)
    return Target(signal, _fill_target(signal.ravel(), y.ravel(), float(exponent)), exponent)


def select_target(y: Array, exponents: Iterable[float] = (SPARSE, CUBIC)) -> Target:
    return min((compute_target(y, exponent) for exponent in exponents), key=lambda target: target.noise_power)


@compiled
def _fill_target(signal: Array, y: Array, exponent: float) -> float:
    """Returns the target's noise power."""
    # The score's mean derivatives by y and by conj(y): the part that a Gaussian output would also have.
    derivative, conjugate_derivative, weight = 0.0, y.dtype.type(0), 1 / len(y)
    for k in range(len(y)):
        base = compute_power(y[k]) + SMOOTHING
        gain = _raise_to_exponent(base, exponent)
        slope = exponent * gain / base
        derivative += weight * (gain + slope * compute_power(y[k]))
        conjugate_derivative += scale_by_real(y[k] * y[k], weight * slope)
        signal[k] = scale_by_real(y[k], gain)
    for k in range(len(y)):
        signal[k] -= scale_by_real(y[k], derivative) + conjugate_derivative * y[k].conjugate()
    scale = len(y) / dot_conjugate(signal, y)
    for k in range(len(y)):
        signal[k] *= scale
    return max(compute_energy(signal) * weight - 1, 1e-12)


@inline
def _raise_to_exponent(base: float, exponent: float) -> float:
    """For the four `EXPONENTS`, without a call to pow."""
    if exponent == SPARSE:
        return 1 / math.sqrt(base)
    cube = base * base * base
    return base if exponent == CUBIC else cube if exponent == DEGREE_7 else cube * cube * base
