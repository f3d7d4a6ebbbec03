"""The multichannel Wiener filter that `WienerFilter` describes."""

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled, inline
from flowbss.dsp.vectors import compute_power, scale_by_real

BATCH_BINS = 64
"""The bins that are solved together, so that each inner loop is vectorized."""


@compiled
def apply_wiener_filter(spectra: Array, leak: float) -> None:
    """Replace each time-frequency bin y of frames x talkers x bins by diag(v) C^-1 y."""
    talker_count = spectra.shape[1]
    C = np.empty((talker_count, talker_count, BATCH_BINS))
    v, scratch = np.empty((talker_count, BATCH_BINS)), np.empty(BATCH_BINS)
    for frame in spectra:
        for low in range(0, frame.shape[1], BATCH_BINS):
            high = min(low + BATCH_BINS, frame.shape[1])
            _build_covariance(C, v, scratch, frame, low, high, leak)
            # Gaussian elimination. C is diagonally dominant, so it needs no pivoting.
            for n in range(talker_count):
                for f in range(high - low):
                    C[n, n, f] = 1 / C[n, n, f]
                for k in range(n + 1, talker_count):
                    for f in range(high - low):
                        scratch[f] = C[n, k, f] * C[n, n, f]
                    for j in range(k, talker_count):
                        for f in range(high - low):
                            C[k, j, f] -= scratch[f] * C[n, j, f]
                    _subtract_product(frame[k, low:high], scratch, frame[n, low:high])
            for n in range(talker_count - 1, -1, -1):
                for k in range(n + 1, talker_count):
                    _subtract_product(frame[n, low:high], C[n, k], frame[k, low:high])
                _scale_bins(frame[n, low:high], C[n, n])
            for n in range(talker_count):
                _scale_bins(frame[n, low:high], v[n])


@inline
def _build_covariance(C: Array, v: Array, total: Array, y: Array, low: int, high: int, leak: float) -> None:
    """Each talker's fraction v of the power, and the upper triangle of C."""
    total.fill(1e-300)
    for n in range(len(v)):
        row = y[n, low:high]
        for f in range(len(row)):
            v[n, f] = compute_power(row[f])
            total[f] += v[n, f]
    for n in range(len(v)):
        for f in range(high - low):
            v[n, f] = v[n, f] / total[f] + 1e-12
            C[n, n, f] = v[n, f]
        for k in range(n):
            for f in range(high - low):
                leakage = leak * (v[n, f] + v[k, f])
                C[k, n, f] = -leakage
                C[k, k, f] += leakage
                C[n, n, f] += leakage


@inline
def _subtract_product(y: Array, factors: Array, other: Array) -> None:
    for f in range(len(y)):
        y[f] -= scale_by_real(other[f], factors[f])


@inline
def _scale_bins(y: Array, factors: Array) -> None:
    for f in range(len(y)):
        y[f] = scale_by_real(y[f], factors[f])
