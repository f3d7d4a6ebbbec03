"""Fourth-order cumulants. Signals here are rows, and z is white."""

import numpy as np

from flowbss.arrays import Array

TILE_LENGTH = 1024
"""The products of all pairs of signals are formed for this many samples at a time."""


def compute_cumulant_matrices(z: Array) -> Array:
    """The matrices Q_kl with the entries cum(z_i, conj z_j, z_k, conj z_l), as i x j x (pairs k <= l).

    Q_lk is Q_kl^H, so it is omitted, and Q_kl has the weight sqrt(2) instead.
    """
    n, sample_count = z.shape
    first, second = np.triu_indices(n)
    moments = np.zeros((len(first), len(first)), z.dtype)
    for start in range(0, sample_count, TILE_LENGTH):
        tile = np.ascontiguousarray(z[:, start : start + TILE_LENGTH])
        products = tile[first] * tile[second]
        moments += products @ products.conj().T
    # Subtract the moments of a Gaussian signal with the same covariance, I, and pseudo-covariance.
    pseudo_covariance = (z @ z.T / sample_count)[first, second]
    cumulants = moments / sample_count - np.outer(pseudo_covariance, pseudo_covariance.conj())
    cumulants -= np.diag(1 + (first == second))
    pair_indices = np.empty((n, n), int)
    pair_indices[first, second] = pair_indices[second, first] = np.arange(len(first))
    weights = np.where(first == second, 1, np.sqrt(2))
    return np.asarray(weights * cumulants[pair_indices[:, None, first], pair_indices[None, :, second]])
