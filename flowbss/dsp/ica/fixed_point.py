"""The symmetric fixed-point iteration of FastICA. Signals here are rows, and z is white."""

from typing import Literal

import numpy as np

from flowbss.arrays import Array

type Contrast = Literal["tanh", "cubic"]

TILE_VALUES = 2**15
"""An iteration passes over z in tiles that fit the cache."""
INITIAL_SAMPLES_PER_SIGNAL = 512
INITIAL_ITERATIONS = 30


def find_fixed_point(z: Array, score: Contrast, max_iterations: int, tolerance: float) -> tuple[Array, bool]:
    """The unitary W at which the contrast of W z is stationary, and whether it converged.

    The cubic has no spurious optimum, so its fixed point on a subsample is the initial W.
    """
    z = z.astype(np.complex64 if np.iscomplexobj(z) else np.float32)  # Still far finer than sampling error.
    n, sample_count = z.shape
    # The principal axes are often a saddle point, and an arbitrary rotation is not.
    W = orthogonalize_rows(np.random.default_rng(0).normal(size=(n, n)))
    subsample = np.ascontiguousarray(
        z[:, :: max(sample_count // (INITIAL_SAMPLES_PER_SIGNAL * max(n, 8)), 1)]
    )
    W, _ = _iterate_fixed_point(W, subsample, "cubic", INITIAL_ITERATIONS, 1e-4)
    return _iterate_fixed_point(W, z, score, max_iterations, tolerance)


def orthogonalize_rows(matrix: Array) -> Array:
    """(M M^H)^(-1/2) M."""
    left, _, right = np.linalg.svd(matrix)
    return np.asarray(left @ right)


def _iterate_fixed_point(
    W: Array, z: Array, score: Contrast, max_iterations: int, tolerance: float
) -> tuple[Array, bool]:
    n, sample_count = z.shape
    tile_length = max(TILE_VALUES // n, 512)
    pseudo_covariance = z @ z.T / sample_count if np.iscomplexobj(z) else np.zeros((n, n))
    for _ in range(max_iterations):
        rounded = W.astype(z.dtype)
        products = np.zeros((n, n), np.result_type(z, np.float64))
        derivatives = np.zeros((2, n, 1), products.dtype)
        for start in range(0, sample_count, tile_length):
            tile = z[:, start : start + tile_length]
            products += _apply_score(rounded @ tile, score, derivatives[..., 0]) @ tile.conj().T
        update = products - derivatives[0] * W - derivatives[1] * (W @ pseudo_covariance).conj()
        previous, W = W, orthogonalize_rows(update)
        if np.abs(np.vecdot(previous, W)).min() > 1 - tolerance:
            return W, True
    return W, False


def _apply_score(y: Array, score: Contrast, derivatives: Array) -> Array:
    """g(y), in place. Adds each row's sums of dg/dy and, if y is complex, dg/d conj(y) to `derivatives`."""
    if np.isrealobj(y):
        if score == "cubic":
            derivatives[0] += 3 * np.vecdot(y, y)
            return np.asarray(np.multiply(y, y * y, out=y))
        np.tanh(y, out=y)
        derivatives[0] += y.shape[1] - np.vecdot(y, y)
        return y
    magnitudes = np.abs(y).clip(1e-10)
    values = magnitudes**3 if score == "cubic" else np.tanh(magnitudes)
    slopes, gains = 3 * magnitudes**2 if score == "cubic" else 1 - values**2, values / magnitudes
    derivatives[0] += np.sum(slopes + gains, axis=1) / 2
    derivatives[1] += np.sum((slopes - gains) / magnitudes**2 * y * y, axis=1) / 2
    return np.asarray(np.multiply(y, gains, out=y))
