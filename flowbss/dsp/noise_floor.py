"""Tests of the covariance model C = A A^H + Psi, where A has `count` columns and the noise Psi is diagonal.

With W the whitening matrix, the eigenvalues of (W Psi W^H)^-1 are the components' powers relative to the
noise. The model holds if all but the first `count` are equal, within their sampling error.
"""

import math
from bisect import bisect_left
from functools import cache
from typing import NamedTuple

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.pca import PrincipalAxes

MAX_ITERATIONS = 20


class NoiseFloor(NamedTuple):
    """The components after the first `source_count`. The columns of `rotation` combine whitened ones."""

    source_count: int
    powers: Array
    rotation: Array
    parameter_count: int | None = None
    """How many noise powers were fitted to make the floor flat. None if it is only approximately flat."""

    @property
    def size(self) -> int:
        return len(self.powers) - self.source_count

    @property
    def gap(self) -> float:
        return (
            float(self.powers[self.source_count - 1] / self.powers[self.source_count])
            if self.source_count
            else 1.0
        )

    @property
    def spread(self) -> float:
        return float(self.powers[self.source_count] / self.powers[-1])

    @property
    def degrees_of_freedom(self) -> int:
        """How many constraints a flat floor puts on the covariance."""
        entry_count = self.size**2 if np.iscomplexobj(self.rotation) else self.size * (self.size + 1) // 2
        return entry_count - self.parameter_count if self.parameter_count else 0

    def measure_misfit(self, sample_count: float) -> float:
        """John's sphericity statistic, which is chi-squared if the floor is flat."""
        deviations = (
            self.powers[self.source_count :] * (self.size / self.powers[self.source_count :].sum()) - 1
        )
        return float(sample_count * (deviations @ deviations) / (1 if np.iscomplexobj(self.rotation) else 2))

    def is_flat(self, sample_count: float) -> bool:
        """Whether it passes two tests of size about 0.001."""
        if (freedom := self.degrees_of_freedom) <= 0:
            return False
        n, floor = max(sample_count - self.source_count - 1, 1), self.powers[self.source_count :]
        chi_squared_limit = freedom * (1 - 2 / (9 * freedom) + 3.1 * math.sqrt(2 / (9 * freedom))) ** 3
        # The Tracy-Widom limit of the largest eigenvalue is the more sensitive test with many sensors.
        edge, quantile = math.sqrt(n) + math.sqrt(self.size), 1.0 if np.iscomplexobj(self.rotation) else 3.0
        power_limit = edge * (edge + quantile * (n**-0.5 + self.size**-0.5) ** (1 / 3)) / n
        return (
            floor[0] * self.size <= power_limit * floor.sum() and self.measure_misfit(n) <= chi_squared_limit
        )


def find_known_floor(principal: PrincipalAxes, sample_count: float) -> NoiseFloor:
    """The largest flat floor for equal noise or equal SNR on all sensors. Otherwise, the last component."""
    rank = len(principal.variances)
    equal_noise = NoiseFloor(0, principal.variances, np.eye(rank, dtype=principal.axes.dtype), 1)
    equal_snr = _compute_floor(principal.whitening, np.abs(principal.axes) ** 2 @ principal.variances, 0)
    floors = (
        floor._replace(source_count=count) for count in range(rank - 1) for floor in (equal_noise, equal_snr)
    )
    return next(
        (floor for floor in floors if floor.is_flat(sample_count)),
        equal_noise._replace(source_count=rank - 1),
    )


def find_fitted_floor(principal: PrincipalAxes, sample_count: float, known: NoiseFloor) -> NoiseFloor | None:
    """A flat floor that is larger than `known`, with a noise power fitted to each sensor: factor analysis."""
    whitening = principal.whitening[:, principal.projection.any(axis=0)]  # Without constant channels.
    sensor_count = whitening.shape[1]

    @cache
    def fit_floor(count: int) -> NoiseFloor | None:
        floor = _fit_noise_powers(whitening, count, sample_count)._replace(parameter_count=sensor_count)
        return floor if floor.is_flat(sample_count) else None

    # Beyond Ledermann's bound, the noise has enough parameters to fit any covariance.
    counts = [
        k
        for k in range(known.source_count)
        if known._replace(source_count=k).degrees_of_freedom >= sensor_count
    ]
    count = bisect_left(counts, True, key=lambda count: fit_floor(count) is not None)
    if count == len(counts) or (floor := fit_floor(count)) is None:
        return None
    # The extra parameters can also absorb a weak source. This is the log probability that they do so well.
    freedom, known_misfit = (
        floor.degrees_of_freedom,
        known._replace(source_count=count).measure_misfit(sample_count),
    )
    log_probability = freedom / 2 * math.log((floor.measure_misfit(sample_count) + freedom) / known_misfit)
    return floor if known.size == 1 or log_probability < -4 else None


def _compute_floor(whitening: Array, noise_powers: Array, count: int) -> NoiseFloor:
    eigenvalues, rotation = np.linalg.eigh(whitening * noise_powers @ whitening.conj().T)
    return NoiseFloor(count, 1 / eigenvalues.clip(1e-15 * eigenvalues[-1]), rotation, 1)


def _fit_noise_powers(whitening: Array, count: int, sample_count: float) -> NoiseFloor:
    """Maximum likelihood by Fisher scoring, from the variance that the other sensors leave unexplained."""
    noise_powers = 1 / np.sum(np.abs(whitening) ** 2, axis=0)
    for _ in range(MAX_ITERATIONS):
        floor = _compute_floor(whitening, noise_powers, count)
        powers = floor.powers[count:]
        basis = (floor.rotation[:, count:] * np.sqrt(powers)).conj().T @ whitening * np.sqrt(noise_powers)
        gradient = (powers - 1) @ np.abs(basis) ** 2
        information = np.abs(basis.conj().T @ basis) ** 2 + 1e-5 * np.eye(len(gradient))
        relative_step = np.linalg.solve(information, gradient)
        if sample_count * (gradient @ relative_step) < 0.5:
            break
        noise_powers *= (1 + relative_step).clip(0.2, 5)
    return floor
