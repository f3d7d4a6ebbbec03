"""The choice of a high-pass filter for the fit, by the estimated interference in the outputs of each.

The input z is white, samples x components.
"""

from typing import Literal, NamedTuple

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.gaussianity import find_gaussian_outputs
from flowbss.dsp.ica import drift
from flowbss.dsp.ica.likelihood import (
    MAX_INTERFERENCE,
    MAX_ITERATIONS,
    WhiteModel,
    compute_whitening,
    estimate_interference,
    maximize_likelihood,
)

TIME_CONSTANT = 1 / 16
"""In seconds: a cutoff of 2.5 Hz, which retains blinks."""
SHORT_TIME_CONSTANT = 4.5
"""In samples. It serves a low or unknown sample rate, and drift that is fast relative to the rate."""
SHORT_PENALTY_DB = 4
"""A higher cutoff always leaves more independent samples, so it must win by this margin."""
TRIAL_ITERATIONS = 30
INTERFERENCE_FLOOR = 3e-4
"""Keeps one nearly exact output from deciding between two fits."""
PRECISE_INTERFERENCE, RELIABLE_INTERFERENCE = 3e-3, 0.02
MIN_SLOW_FRACTION = 0.03
STRONG_SLOW_FRACTION = 0.2
"""Blinks stay below this, and drift that dominates a component does not."""


class FilteredFit(NamedTuple):
    """`rows` is `whitening` times the filtered z, and the outputs are W `rows`."""

    time_constant: float | None
    whitening: Array
    rows: Array
    W: Array
    converged: bool


def fit_with_best_filter(
    z: Array, starts: Array, score: str, detrend: bool | Literal["auto"], sample_rate: float | None
) -> FilteredFit:
    """A fit of independent samples. `starts` holds the index at which each segment of z starts."""
    penalties_db = {SHORT_TIME_CONSTANT: 0}
    if (time_constant := (sample_rate or 0) * TIME_CONSTANT) > 2 * SHORT_TIME_CONSTANT:
        penalties_db = {time_constant: 0, SHORT_TIME_CONSTANT: SHORT_PENALTY_DB}
    if detrend is True:
        return _fit_filtered(z, starts, max(penalties_db), score, MAX_ITERATIONS)
    if detrend is False or (slow_fraction := drift.measure_slow_fraction(z)) < MIN_SLOW_FRACTION:
        return _fit_filtered(z, starts, None, score, MAX_ITERATIONS)
    fits = [_fit_filtered(z, starts, key, score, TRIAL_ITERATIONS) for key in (None, *penalties_db)]
    best = fits[_select_fit(fits, list(penalties_db.values()), slow_fraction, score)]
    if best.converged:
        return best
    W, converged = maximize_likelihood(best.rows, lambda y: WhiteModel(y, score), best.W)
    return best._replace(W=W, converged=converged)


def _fit_filtered(
    z: Array, starts: Array, time_constant: float | None, score: str, max_iterations: int
) -> FilteredFit:
    whitening, rows = np.eye(z.shape[1]), z.T
    if time_constant:
        whitening = compute_whitening(rows := drift.apply_highpass(z, starts, time_constant).T)
        rows = whitening @ rows
    W, converged = maximize_likelihood(rows, lambda y: WhiteModel(y, score), None, max_iterations)
    return FilteredFit(time_constant, whitening, rows, W, converged)


def _select_fit(fits: list[FilteredFit], penalties_db: list[int], slow_fraction: float, score: str) -> int:
    """The index of the best fit. The first is unfiltered, and the last has the highest cutoff."""
    outputs = [fit.W @ fit.rows for fit in fits]
    estimates = np.array([estimate_interference(y, score).sum(axis=1) for y in outputs])
    is_unresolved = np.array([find_gaussian_outputs(y.T) for y in outputs])
    # One Gaussian output is identifiable, but after a filter it may be all that remains of a slow source.
    is_unresolved[0] &= is_unresolved[0].sum() > 1
    interference = np.where(is_unresolved, MAX_INTERFERENCE, estimates)
    leakage = _measure_leakage(fits[0], fits[-1], interference[-1] < RELIABLE_INTERFERENCE / 2)
    interference[0] += leakage
    if interference[0].max() < PRECISE_INTERFERENCE:
        return 0
    # The slow components are sources if they are separated, and the filter leaves nothing better.
    is_separated = (
        max(estimates[0].max(), leakage.max()) < RELIABLE_INTERFERENCE and is_unresolved[0].mean() <= 0.5
    )
    if interference[-1].max() > PRECISE_INTERFERENCE and (
        is_separated or slow_fraction < STRONG_SLOW_FRACTION
    ):
        return 0
    costs_db = 10 * np.log10(interference + INTERFERENCE_FLOOR).mean(axis=1)
    return int(np.argmin(costs_db + np.array([0.01, *penalties_db])))  # A tie favors filtering.


def _measure_leakage(unfiltered: FilteredFit, filtered: FilteredFit, is_reliable: Array) -> Array:
    """The power of the reliable filtered components in each unfiltered one, apart from the strongest.

    If drift occupies one output, the others mix the sources, and their own statistics may not show it.
    """
    gains = unfiltered.W @ np.linalg.inv(filtered.W @ filtered.whitening)
    return np.asarray(np.sort(np.abs(gains * is_reliable) ** 2, axis=1)[:, :-1].sum(axis=1))
