"""The number of principal components above the noise floor. `PCACounter` states the criterion."""

import math
from collections.abc import Iterator

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.gaussianity import measure_non_gaussianity
from flowbss.dsp.noise_floor import NoiseFloor, find_fitted_floor, find_known_floor
from flowbss.dsp.pca import PrincipalAxes

MAX_FLOOR_SPREAD = 3.0
"""The largest ratio of powers within an approximately flat floor."""
MIN_GAP, CLEAR_GAP, WIDE_GAP = 2.0, 10.0, 100.0
"""Ratios of the weakest source's eigenvalue to the floor's largest."""
MIN_CONCLUSIVE_FREEDOM = 5
"""Sources are unlikely to meet this many constraints on the covariance by chance."""
MAX_WHITE_CORRELATION_LENGTH = 1.2
MAX_LAG = 32
SHORT_EXCERPT_LENGTH = 2048
"""The sample count for the autocorrelation, and for the distribution of a white component."""


def count_sources(principal: PrincipalAxes, sample_count: int, excerpt: Array) -> int:
    """`principal` was estimated from `sample_count` samples, of which `excerpt` is a contiguous part."""
    if (rank := len(principal.variances)) < 2 or sample_count < 2 * rank:
        return rank
    is_mixed = _has_correlated_channels(principal)
    z = principal.whitening @ excerpt.T
    z -= z.mean(axis=1, keepdims=True)
    correlation_length = _measure_correlation_length(z[-1])
    is_white = correlation_length < MAX_WHITE_CORRELATION_LENGTH
    for index, floor in enumerate(_propose_floors(principal, sample_count / correlation_length, z, is_mixed)):
        if not is_white and floor.gap < _choose_colored_gap(floor, principal.variances, z):
            continue
        # A conclusively flat floor is noise, whatever its distribution.
        min_freedom = (
            2 if floor.gap > WIDE_GAP else MIN_CONCLUSIVE_FREEDOM if floor.source_count > 1 else math.inf
        )
        if index == 0 and floor.degrees_of_freedom >= min_freedom:
            return floor.source_count
        components = floor.rotation.conj().T @ z
        if not _has_source(components, floor, is_white, is_mixed or not floor.source_count):
            return floor.source_count
    return rank


def _has_correlated_channels(principal: PrincipalAxes) -> bool:
    loadings = principal.axes[principal.projection.any(axis=0)] * np.sqrt(principal.variances)
    loadings /= np.linalg.norm(loadings, axis=1, keepdims=True).clip(1e-150)
    return bool(np.abs(np.triu(loadings @ loadings.conj().T, 1)).max() > 0.15)


def _choose_colored_gap(floor: NoiseFloor, variances: Array, z: Array) -> float:
    """A colored floor may hold Gaussian sources, unless it is flat or its components have one color."""
    first, last = (_measure_correlation_length(z[index]) for index in (floor.source_count, -1))
    is_flat = (
        floor.degrees_of_freedom >= MIN_CONCLUSIVE_FREEDOM
        or variances[floor.source_count] < 1.4 * variances[-1]
    )
    if floor.size > 1 and (is_flat or abs(math.log(first / last)) < 0.2):
        return MIN_GAP
    return WIDE_GAP if _measure_correlation_length(z[0]) > MAX_WHITE_CORRELATION_LENGTH else CLEAR_GAP


def _propose_floors(
    principal: PrincipalAxes, sample_count: float, z: Array, is_mixed: bool
) -> Iterator[NoiseFloor]:
    """The floors that the covariance allows, in order of preference."""
    rank, identity = len(z), np.eye(len(z), dtype=z.dtype)
    tails = [NoiseFloor(count, principal.variances, identity) for count in range(rank)]
    if not is_mixed:  # Diagonal noise alone fits such a covariance, as after a decorrelator.
        yield from (floor for floor in tails if _is_below_gap(floor, sample_count))
    known = find_known_floor(principal, sample_count)
    fitted = find_fitted_floor(principal, sample_count, known)
    flat = fitted or known
    for floor in tails[: max(rank - 2 * flat.size + 1, 0)]:
        if _is_below_gap(floor, sample_count) and _is_preferred(floor, flat, sample_count, z):
            yield floor
    yield from filter(None, (fitted, known))
    yield from (f for f in tails[known.source_count + 1 :] if f.gap >= (MIN_GAP if f.size > 1 else CLEAR_GAP))


def _measure_excess_spread(floor: NoiseFloor, sample_count: float) -> float:
    """The spread beyond that of sampling: the support of the Marchenko-Pastur law."""
    ratio = min(math.sqrt(floor.size / sample_count), 0.9)
    return floor.spread * ((1 - ratio) / (1 + ratio)) ** 2


def _is_below_gap(floor: NoiseFloor, sample_count: float) -> bool:
    spread = _measure_excess_spread(floor, sample_count)
    return floor.gap >= MIN_GAP and spread <= max(MAX_FLOOR_SPREAD, floor.gap)


def _is_preferred(floor: NoiseFloor, flat: NoiseFloor, sample_count: float, z: Array) -> bool:
    """Whether an uneven floor is correlated or unequal noise, rather than weak sources above `flat`."""
    spread = _measure_excess_spread(floor, sample_count)
    if floor.gap > WIDE_GAP * spread or (floor.size >= flat.size + 4 and spread <= MAX_FLOOR_SPREAD):
        return True
    # If the floor's first component held a source like the stronger ones, it would show their statistics.
    strong, weak, attenuation = z[: floor.source_count], z[floor.source_count], (1 - 1 / floor.spread) ** 2
    if (_measure_correlation_length(strong[-1]) - 1) * attenuation > 0.2:
        return _measure_correlation_length(weak) < 1.05
    expected = _measure_kurtosis(strong, floor.source_count)[0] * attenuation
    kurtosis, error = _measure_kurtosis(weak[None], 1)
    return abs(expected) > 2.5 * error and abs(kurtosis) < abs(expected) / 2


def _measure_correlation_length(y: Array) -> float:
    """The sum of the squared autocorrelation: how many samples count as one in a covariance."""
    y, lags = y[:SHORT_EXCERPT_LENGTH], min(MAX_LAG, len(y) // 16)
    products = np.abs(np.correlate(y, y[: len(y) - lags])) ** 2
    return max(float(2 * products.sum() / max(products[0], 1e-300) - 1 - 2 * lags / len(y)), 1.0)


def _measure_kurtosis(z: Array, count: int) -> tuple[float, float]:
    """The mean of sum_j cum(z_i, z_i*, z_j, z_j*) over the last `count` rows i, and its error if Gaussian.

    Unlike the kurtosis of one row, it does not shrink when many sources are mixed.
    """
    length, powers = z.shape[1], np.abs(z) ** 2
    own, others = powers[-count:].sum(axis=0), powers[:-count].sum(axis=0)
    own, others = own - own.mean(), others - others.mean()
    pseudo_term = np.sum(np.abs(z[-count:] @ z.T) ** 2) / length**2
    covariance_term = np.sum(np.abs(z[-count:] @ z.conj().T) ** 2) / length**2
    cumulant = own @ (own + others) / length - covariance_term - pseudo_term
    own_variance = count + pseudo_term
    variance = own_variance * (others @ others / length + 2 * own_variance * (1 + own_variance / count**2))
    return float(cumulant / count), math.sqrt(variance / length) / count


def _has_source(z: Array, floor: NoiseFloor, is_white: bool, is_mixed: bool) -> bool:
    """Whether the floor is non-Gaussian, and not just delayed copies of the components above it."""
    strong, weak = np.split(z.T, [floor.source_count], axis=1)
    tested = weak[:SHORT_EXCERPT_LENGTH] if is_white else weak
    # Significant, and by more than a strong source's leakage into the noise would cause.
    if (is_non_gaussian := measure_non_gaussianity(tested) > max(5, 0.1 * math.sqrt(len(tested)))).any():
        return not _is_predictable(weak[:, is_non_gaussian], strong)
    may_be_quantization_noise = floor.size > 1 and floor.gap > WIDE_GAP
    if may_be_quantization_noise or not (is_white and is_mixed):
        return False
    kurtosis, error = _measure_kurtosis(z, floor.size)
    return abs(kurtosis) > max(3.5 * error, 0.2) and not _is_predictable(weak, strong)


def _is_predictable(weak: Array, strong: Array) -> bool:
    """Whether past samples of `strong` explain over half of the power of each column of `weak`."""
    if not strong.size or not (lags := min(MAX_LAG, min(len(weak) // 16, 256) // strong.shape[1])):
        return False
    regressors, weak = np.hstack([strong[lags - lag : -lag] for lag in range(1, lags + 1)]), weak[lags:]
    adjoint = regressors.conj().T
    residual = weak - regressors @ np.linalg.lstsq(adjoint @ regressors, adjoint @ weak)[0]
    return bool((residual.var(axis=0) < weak.var(axis=0) / 2).all())
