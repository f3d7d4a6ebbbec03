"""Refinement of a fit by the time structure of its outputs y, which are rows of unit power.

An autoregressive model is the most precise if the sources are all that the sensors record. It relies on the
weakest parts of each spectrum, though, so noise and further sources bias it. It is therefore tested.
"""

from typing import NamedTuple

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.gaussianity import find_gaussian_outputs
from flowbss.dsp.ica.autoregressive import AutoregressiveModel, is_white
from flowbss.dsp.ica.coherence import Coherence, measure_coherence
from flowbss.dsp.ica.joint_diagonalization import diagonalize_jointly
from flowbss.dsp.ica.lagged_covariance import find_equal_spectra, separate_segments, sum_lagged_products
from flowbss.dsp.ica.likelihood import (
    BATCH_COUNT,
    MAX_INTERFERENCE,
    compute_whitening,
    estimate_interference,
    maximize_likelihood,
)

LAGS = range(1, 13)
MAX_ITERATIONS = 60
MAX_INITIAL_COHERENCE = 0.15
"""Outputs that are more coherent, as those of ECG and EEG are, are too dependent to try the model."""
MAX_COHERENCE = 0.02
MAX_CHANGE_RATIO = 5
"""The model may change an output by this many times its estimated interference."""


class Refinement(NamedTuple):
    W: Array
    y: Array
    is_ambiguous: Array
    """For each output, whether neither its density nor its spectrum identifies it."""
    coherence: Coherence


def refine_outputs(y: Array, starts: Array, score: str) -> Refinement:
    """`starts` holds the index at which each segment of y starts."""
    W, lengths = np.eye(len(y), dtype=y.dtype), np.diff(starts, append=y.shape[1]).tolist()
    is_gaussian = find_gaussian_outputs(y.T)
    if len(indices := np.flatnonzero(is_gaussian)) > 1:
        W[np.ix_(indices, indices)] = _separate_by_spectra(y[indices], lengths)
        y = W @ y
    coherence = measure_coherence(y)
    if coherence.weighted.mean() < MAX_INITIAL_COHERENCE and not is_white(y):
        update, _ = maximize_likelihood(
            y, lambda y: AutoregressiveModel(y, starts, score), np.eye(len(y)), MAX_ITERATIONS
        )
        update /= (refined := update @ y).std(axis=1, keepdims=True)
        refined_coherence = measure_coherence(refined)
        if refined_coherence.unweighted.mean() < MAX_COHERENCE and _is_consistent(update, y, indices, score):
            W, y, coherence = update @ W, update @ y, refined_coherence
            is_gaussian = _find_gaussian_sources(y, starts)
    if is_gaussian.sum() > 1:
        is_gaussian[is_gaussian] = find_equal_spectra(
            separate_segments(y[is_gaussian], lengths, LAGS[-1]), LAGS
        )
    return Refinement(W, y, is_gaussian, coherence)


def _separate_by_spectra(y: Array, lengths: list[int]) -> Array:
    """SOBI, which white sensor noise affects only through the whitening."""
    whitening = compute_whitening(y)
    products = sum_lagged_products(separate_segments(whitening @ y, lengths, LAGS[-1]), LAGS)
    return np.asarray(diagonalize_jointly(products, min_angle=0.1 / y.shape[1] ** 0.5)[0] @ whitening)


def _is_consistent(update: Array, y: Array, gaussian_indices: Array, score: str) -> bool:
    """Whether the update leaves every output within its sampling error: a Hausman test."""
    interference = estimate_interference(y, score)
    if len(gaussian_indices) > 1:
        interference[np.ix_(gaussian_indices, gaussian_indices)] = _estimate_sobi_interference(
            y[gaussian_indices]
        )
    changes = np.abs(update - np.diag(update.diagonal())) ** 2
    return bool(np.all(changes.sum(axis=1) < MAX_CHANGE_RATIO * interference.sum(axis=1)))


def _estimate_sobi_interference(y: Array) -> Array:
    """As `estimate_interference`. A leak E_ij adds E_ij (r_j - r_i) to R_ij(lag) - r_i R_ij(0)."""
    length = (y.shape[1] - LAGS[-1]) // BATCH_COUNT

    def slice_batches(lag: int) -> Array:
        return y[:, lag : lag + BATCH_COUNT * length].reshape(len(y), BATCH_COUNT, length).swapaxes(0, 1)

    past = slice_batches(0).conj().mT / length
    R = np.array([slice_batches(lag) @ past for lag in (0, *LAGS)])
    r = np.linalg.diagonal(R[1:].mean(axis=1))[:, None, :, None]
    contrasts = r.mT - r
    leaks = np.sum(contrasts.conj() * (R[1:] - r * R[0]), axis=0) / np.sum(
        np.abs(contrasts) ** 2, axis=0
    ).clip(1e-30)
    return np.asarray((leaks.var(axis=0) / BATCH_COUNT).clip(0, MAX_INTERFERENCE))


def _find_gaussian_sources(y: Array, starts: Array) -> Array:
    """Filtering makes a signal nearly Gaussian, so its innovation must be Gaussian too."""
    innovations, _ = AutoregressiveModel(y, starts, "linear").compute_innovations(y)
    return np.asarray(find_gaussian_outputs(y.T) & find_gaussian_outputs(innovations.T))
