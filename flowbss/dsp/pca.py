"""Means, covariances and principal components of samples x channels."""

from typing import NamedTuple

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled
from flowbss.dsp.vectors import dot_conjugate

TILE_LENGTH = 264
"""This many samples of each channel fit the cache, and their rows map to different cache sets."""
RANK_TOLERANCE = 1e-11
"""An eigenvalue below this fraction of the largest is rounding error."""


class PrincipalAxes(NamedTuple):
    """By decreasing variance. `projection` is components x channels, and `axes` is its right inverse."""

    variances: Array
    projection: Array
    axes: Array

    @property
    def whitening(self) -> Array:
        return np.asarray(self.projection / np.sqrt(self.variances)[:, None])

    def select_leading(self, count: int) -> PrincipalAxes:
        return PrincipalAxes(self.variances[:count], self.projection[:count], self.axes[:, :count])


def remove_mean(x: Array) -> tuple[Array, Array]:
    """The mean, and the centered samples. A constant channel becomes exactly zero."""
    shifted = subtract_row(x, x[0])
    shifted_mean = np.ones(len(x)) @ shifted / len(x)
    return x[0] + shifted_mean, subtract_row(shifted, shifted_mean, shifted)


def subtract_row(x: Array, row: Array, out: Array | None = None) -> Array:
    """x - row. NumPy would start an inner loop for each sample, so samples are grouped into long rows."""
    out = np.empty(x.shape, np.result_type(x, row)) if out is None else out
    group_size = max(1024 // len(row), 1) if len(x) > 256 and len(row) else 1
    end, tiled_row = len(x) // group_size * group_size, np.repeat(row[None], group_size, axis=0).ravel()
    shape = end // group_size, len(tiled_row)
    np.subtract(x[:end].reshape(shape), tiled_row, out=out[:end].reshape(shape))
    np.subtract(x[end:], row, out=out[end:])
    return out


def compute_covariance(centered: Array) -> Array:
    return np.asarray(centered.T @ centered.conj() / len(centered))


@compiled
def add_moments(x: Array, offset: Array, sums: Array, products: Array) -> None:
    """Accumulate x - offset and its outer products. BLAS is slow with so few columns."""
    channels = np.empty((len(offset), TILE_LENGTH), offset.dtype)
    for start in range(0, len(x), TILE_LENGTH):
        rows = x[start : start + TILE_LENGTH]
        for i in range(len(offset)):
            channel, total = channels[i, : len(rows)], offset.dtype.type(0)
            for t in range(len(rows)):
                channel[t] = rows[t, i] - offset[i]
                total += channel[t]
            sums[i] += total
            for j in range(i + 1):
                products[i, j] += dot_conjugate(channel, channels[j])
                products[j, i] = products[i, j].conjugate()


def compute_principal_axes(covariance: Array) -> PrincipalAxes:
    """The eigenvectors of a covariance, without its null space.

    The rank is that of the correlation matrix, so a channel in small units is not mistaken for a constant.
    """
    deviations = np.sqrt(covariance.diagonal().real.clip(0))
    scale = np.divide(1, deviations, out=np.zeros(len(deviations)), where=deviations > 0)
    eigenvalues, vectors = np.linalg.eigh(scale[:, None] * covariance * scale)
    is_nonzero = eigenvalues > RANK_TOLERANCE * max(eigenvalues[-1], 1)
    roots, vectors = np.sqrt(eigenvalues[is_nonzero]), vectors[:, is_nonzero]
    axes, sigma, rotation = np.linalg.svd(deviations[:, None] * vectors * roots, full_matrices=False)
    projection = sigma[:, None] * rotation @ (vectors.conj().T * scale / roots[:, None])
    phases = compute_leading_phases(axes)
    return PrincipalAxes(sigma**2, projection * phases[:, None], axes / phases)


def compute_leading_phases(columns: Array) -> Array:
    """The sign or phase of each column's largest entry. Dividing by it removes the sign ambiguity."""
    # The ramp breaks ties, which rounding would otherwise decide.
    magnitudes = np.abs(columns) * np.linspace(1 + 1e-6, 1, len(columns))[:, None]
    return np.asarray(np.sign(columns[magnitudes.argmax(axis=0), np.arange(columns.shape[1])]))
