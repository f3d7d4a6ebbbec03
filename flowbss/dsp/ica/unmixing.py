"""From the samples of a mixture to its unmixing matrix."""

from typing import NamedTuple

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.ica.drift import remove_trend
from flowbss.dsp.ica.likelihood import (
    MAX_ITERATIONS,
    WhiteModel,
    compute_whitening,
    maximize_likelihood,
    normalize_rows,
)
from flowbss.dsp.pca import compute_covariance, compute_principal_axes, remove_mean, subtract_row


class FitOptions(NamedTuple):
    max_components: int
    score: str = "auto"
    detrend: bool = False
    max_iterations: int = MAX_ITERATIONS


class Unmixing(NamedTuple):
    """Components of unit power are U (x - mean), and A maps them back."""

    mean: Array
    U: Array
    A: Array
    converged: bool = True

    def apply(self, x: Array) -> Array:
        return np.asarray(subtract_row(x, self.mean) @ self.U.T)


def fit_unmixing(x: Array, options: FitOptions, initial: Array | None = None) -> Unmixing:
    """The independent components of x, samples x channels, up to its rank. `initial` is a previous U."""
    mean, centered = remove_mean(x)
    principal = compute_principal_axes(compute_covariance(centered)).select_leading(options.max_components)
    whitening, dewhitening = principal.whitening, principal.axes * np.sqrt(principal.variances)
    if not len(whitening):
        return Unmixing(mean, whitening, dewhitening)
    z, rewhitening, W = whitening @ centered.T, np.eye(len(whitening)), None
    if options.detrend:
        rewhitening = compute_whitening(detrended := remove_trend(z.T).T)
        z = rewhitening @ detrended
    if initial is not None and len(initial) == len(z):
        W = initial @ dewhitening @ np.linalg.inv(rewhitening)
        W = W if np.linalg.cond(W) < 100 else None
    W, converged = maximize_likelihood(z, lambda y: WhiteModel(y, options.score), W, options.max_iterations)
    W = normalize_rows(W @ rewhitening)
    return Unmixing(mean, W @ whitening, dewhitening @ np.linalg.inv(W), converged)
