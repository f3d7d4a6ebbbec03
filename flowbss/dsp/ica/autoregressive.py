"""Sources with time structure. Signals here are rows.

Source i has a prediction-error filter h_i, and its innovation e_i = h_i * y_i has a density of its own. The
cost is the mutual information rate of the outputs: sum_i E[-log p_i(e_i)] - log |det W|.
"""

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled
from flowbss.dsp.ica.densities import compute_cost_and_scores
from flowbss.dsp.ica.likelihood import Point, WhiteModel

MAX_ORDER = 16
NOISE_FLOOR = 1e-6
"""Relative to a source's power. It keeps the filter of a sine finite."""


class AutoregressiveModel:
    """`starts` holds the index at which each segment of y starts."""

    def __init__(self, y: Array, starts: Array, score: str) -> None:
        self.autocorrelation = compute_autocorrelation(y)
        self.filters = fit_prediction_filters(self.autocorrelation, y.shape[1]).astype(y.dtype)
        # A prediction must not span the start of a segment.
        self.undefined = (starts[:, None] + np.arange(self.filters.shape[1] - 1)).clip(0, y.shape[1] - 1)
        self.innovation_model = WhiteModel(self.compute_innovations(y)[0], score)

    def evaluate_point(self, W: Array, y: Array) -> Point:
        innovations, deviations = self.compute_innovations(y)
        scores = np.empty_like(y)
        cost = compute_cost_and_scores(innovations, self.innovation_model.densities, scores)
        cost += np.log(deviations, dtype=float).sum() - np.linalg.slogdet(W)[1]
        linear = 1 - np.vecdot(innovations, scores).real / y.shape[1]
        innovations *= linear[:, None]
        scores += innovations
        _filter_rows(scores, self.filters.conj() / deviations[:, None], -1, adjoint := innovations)
        return Point(W, y, cost, adjoint @ y.conj().T / y.shape[1] - np.eye(len(W)), linear)

    def approximate_hessian(self, point: Point) -> Array:
        innovations, _ = self.compute_innovations(point.y)
        h = self.innovation_model.approximate_hessian(point._replace(y=innovations))
        return np.asarray(h * compute_filtered_powers(self.filters, self.autocorrelation))

    def compute_innovations(self, y: Array) -> tuple[Array, Array]:
        """The innovations at unit power, and their standard deviations."""
        _filter_rows(y, self.filters, 1, innovations := np.empty_like(y))
        innovations[:, self.undefined] = 0
        deviations = np.sqrt(np.vecdot(innovations, innovations).real / y.shape[1]).clip(1e-15)
        innovations /= deviations[:, None]
        return innovations, deviations


def is_white(y: Array) -> bool:
    """Whether no row is predictable from its past."""
    return bool(fit_prediction_filters(compute_autocorrelation(y), y.shape[1]).shape[1] == 1)


def compute_autocorrelation(y: Array) -> Array:
    """E y(t) y*(t - k), rows x lags up to `MAX_ORDER`."""
    y, length = y.astype(np.result_type(y, np.float64), copy=False), y.shape[1]
    lags = range(min(MAX_ORDER, length // 8) + 1)
    return np.column_stack([np.vecdot(y[:, : length - lag], y[:, lag:]) / length for lag in lags])


def fit_prediction_filters(autocorrelation: Array, sample_count: int) -> Array:
    """The Levinson recursion, with each row's order chosen by twice the Bayesian information penalty."""
    filters = np.zeros_like(autocorrelation)
    filters[:, 0], variances = 1, autocorrelation[:, 0].real * (1 + NOISE_FLOOR)
    best_filters, best_costs = filters.copy(), np.log(variances)
    for order in range(1, filters.shape[1]):
        reflections = -np.sum(filters[:, :order] * autocorrelation[:, order:0:-1], axis=1) / variances
        filters[:, : order + 1] += reflections[:, None] * filters[:, order::-1].conj()
        variances = variances * (1 - np.abs(reflections) ** 2)
        costs = np.log(variances) + 2 * order * np.log(sample_count) / sample_count
        best_filters[costs < best_costs] = filters[costs < best_costs]
        best_costs = np.minimum(costs, best_costs)
    return best_filters[:, : np.flatnonzero(best_filters.any(axis=0))[-1] + 1]


def compute_filtered_powers(filters: Array, autocorrelation: Array) -> Array:
    """[i, j]: the power of signal j through filter i, relative to that of signal i."""
    length = filters.shape[1]
    products = [
        np.vecdot(filters[:, : length - lag], filters[:, lag:]) * (1 + (lag > 0)) for lag in range(length)
    ]
    powers = (np.column_stack(products).conj() @ autocorrelation[:, :length].T).real.clip(1e-12)
    return np.asarray(powers / powers.diagonal()[:, None])


@compiled
def _filter_rows(x: Array, filters: Array, direction: int, y: Array) -> None:
    """y_i(t) = sum_k filters[i, k] x_i(t - direction k)."""
    for i in range(len(x)):
        y[i] = 0
        for lag in range(filters.shape[1]):
            tap = filters[i, lag]
            if tap != 0:
                source, target = x[i, lag * (direction < 0) :], y[i, lag * (direction > 0) :]
                for t in range(x.shape[1] - lag):
                    target[t] += tap * source[t]
