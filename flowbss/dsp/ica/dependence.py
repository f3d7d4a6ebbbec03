"""Measures of the dependence among a separator's outputs, samples x outputs."""

import math

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled, inline
from flowbss.dsp.pca import compute_covariance, remove_mean
from flowbss.dsp.vectors import compute_energy, compute_power, dot_conjugate, scale_by_real

BATCH_COUNT = 16
EXPONENTS = (1, 2, 4, 8)


@compiled
def detect_dependence(y: Array) -> bool:
    """A fast test: whether an output has an offset, or a nonlinear cross-correlation is significant.

    The variance is estimated between batches, so autocorrelation, bursts and clicks cause no false alarm.
    """
    n, length = y.shape[1], len(y) // BATCH_COUNT
    terms = np.empty((3, n, BATCH_COUNT * length), y.dtype)
    for i in range(n):
        if _compute_terms(y[:, i], terms[0, i], terms[1, i], terms[2, i]):
            return True
    threshold = (3.5 + math.log(n)) ** 2 / (BATCH_COUNT - 1)
    for i in range(n):
        for j in range(n):
            for term in range(3 * (i != j)):
                left, right = terms[term, i], terms[0 if term < 2 else 2, j]
                mean, square = y.dtype.type(0), 0.0
                for start in range(0, len(left), length):
                    product = dot_conjugate(left[start : start + length], right[start:])
                    mean, square = mean + product / BATCH_COUNT, square + compute_power(product) / BATCH_COUNT
                if compute_power(mean) > threshold * (square - compute_power(mean)):
                    return True
    return False


@inline
def _compute_terms(y: Array, centered: Array, nonlinear: Array, envelope: Array) -> bool:
    """Fill in centered y, the nonlinear part of its soft sign and its centered magnitude; test its offset."""
    offset, scale, slope, count = y.dtype.type(0), 1e-150, 0.0, len(centered)
    for t in range(count):
        centered[t] = y[t]
        offset += centered[t]
    offset /= count
    for t in range(count):
        centered[t] -= offset
        envelope[t] = math.sqrt(compute_power(centered[t]))
        scale += envelope[t].real / count
    for t in range(count):
        nonlinear[t] = 1 / (envelope[t].real + scale)
        slope += compute_power(centered[t]) * nonlinear[t].real
    slope /= max(compute_energy(centered), 1e-300)
    for t in range(count):
        nonlinear[t] = scale_by_real(centered[t], nonlinear[t].real - slope)
        envelope[t] -= scale
    return bool(compute_power(offset) > scale * scale)


def compute_contrast(y: Array) -> float:
    """The outputs' mutual information, up to a constant, plus a penalty for offsets. It is scale-invariant.

    Each output's entropy is that of the best-fitting generalized Gaussian, exp(-|y|^p).
    """
    d = 2 if np.iscomplexobj(y) else 1
    covariance = compute_covariance(remove_mean(y)[1])
    deviations = np.sqrt(covariance.diagonal().real).clip(1e-150)
    magnitudes = np.abs(y / deviations).clip(1e-30, 1e30)
    entropies = [
        d / p * (1 + np.log(p / d * np.mean(magnitudes**p, axis=0))) + math.lgamma(1 + d / p)
        for p in EXPONENTS
    ]
    gaussian = d / 2 * (1 + math.log(2 / d)) + math.lgamma(1 + d / 2)
    correlation = covariance / np.outer(deviations, deviations) + 1e-12 * np.eye(y.shape[1])
    return float(np.sum(np.min(entropies, axis=0) - gaussian) - d / 2 * np.linalg.slogdet(correlation)[1])
