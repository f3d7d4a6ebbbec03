"""A family of source densities that ranges from sparse to binary, and its fit to each row of signals.

For a signal y of unit power, -log p(y) = a |y|^2 / 2 + b sqrt(e + |y|^2) + c |y|^4 / 4, up to a constant.
The score is then phi(y) = a y + b y / sqrt(e + |y|^2) + c |y|^2 y: a linear term, a soft sign, and the cubic.
b and c are the least-squares fit to the true score, which needs only moments of y (Pham and Garat's
quasi-maximum likelihood), and a follows from E phi(y) y = 1. Below, u = |y|^2 and r = 1 / sqrt(e + u).
"""

import math

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled
from flowbss.dsp.vectors import compute_power, is_complex

SMOOTHING = 0.25
"""The constant e."""
RIDGE = 2e-3
"""Keeps b and c finite for a discrete source."""
NAMED_SCORES = {"linear": (0.0, 0.0), "cubic": (0.0, 0.5), "tanh": (1.0, 0.0), "sign": (1.4, 0.0)}


def fit_densities(y: Array, score: str = "auto") -> Array:
    """A row (b, c) for each signal: fitted to it, or approximating a named score."""
    if score != "auto":
        return np.full((len(y), 2), NAMED_SCORES[score])
    _compute_moments(y, moments := np.empty((7, len(y))))
    r, ur, urr, urrr, uur, uu, uuu = moments
    k = 0.5 if np.iscomplexobj(y) else 1.0
    # The normal equations, with the linear term projected out.
    bb, bc, cc = urr - ur**2 + RIDGE / 4, uur - ur * uu, uuu - uu**2 + RIDGE * 4
    b, c = r - k * urrr - ur, 1 + 2 * k - uu
    cubic = ((bb * c - bc * b) / (bb * cc - bc**2)).clip(0)  # A negative c would reward outliers.
    return np.column_stack([(b - bc * cubic) / bb, cubic])


@compiled
def _compute_moments(y: Array, moments: Array) -> None:
    for i in range(len(y)):
        m0 = m1 = m2 = m3 = m4 = m5 = m6 = 0.0
        for t in range(y.shape[1]):
            u = float(compute_power(y[i, t]))
            r = 1 / math.sqrt(SMOOTHING + u)
            m0 += r
            m1 += u * r
            m2 += u * r * r
            m3 += u * r * r * r
            m4 += u * u * r
            m5 += u * u
            m6 += u * u * u
        for index, total in enumerate((m0, m1, m2, m3, m4, m5, m6)):
            moments[index, i] = total / y.shape[1]


@compiled
def compute_cost_and_scores(y: Array, densities: Array, scores: Array) -> float:
    """The mean of -log p(y), summed over signals, and in `scores` phi(y); both without the linear term."""
    cost = 0.0
    for i in range(len(y)):
        b, c = densities[i, 0], densities[i, 1]
        for t in range(y.shape[1]):
            u = compute_power(y[i, t])
            root = math.sqrt(SMOOTHING + u)
            cost += b * root + c / 4 * u * u
            scores[i, t] = (b / root + c * u) * y[i, t]
    return cost / int(y.shape[1])


@compiled
def compute_score_derivatives(y: Array, densities: Array, derivatives: Array) -> None:
    """phi'(y), without the linear term. For complex y, its mean over the directions of the plane."""
    k = 0.5 if is_complex(y[0, 0]) else 1.0
    for i in range(len(y)):
        b, c = densities[i, 0], densities[i, 1]
        for t in range(y.shape[1]):
            u = compute_power(y[i, t])
            r = 1 / math.sqrt(SMOOTHING + u)
            derivatives[i, t] = b * r * (1 - k * u * r * r) + c * (1 + 2 * k) * u
