"""Blind deconvolution of a channel of any phase, by deflation.

Each source is found by fixed-point iteration on the whitened, stacked lags, orthogonal to every delay of the
earlier sources. It is then iterated without that constraint, so that their errors don't accumulate, and moved
to its best delay. The search ends when the remainder is Gaussian.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.deconvolution.bussgang import CUBIC, SPARSE, Target, compute_target, select_target
from flowbss.dsp.deconvolution.frames import Frames, adjoint
from flowbss.dsp.pca import compute_covariance, compute_leading_phases, compute_principal_axes

MAX_ATTEMPTS, MAX_ITERATIONS, MAX_TONES = 4, 30, 8
MAX_ERROR = 0.03
"""The largest estimation error of a true source. Filters fitted to Gaussian noise have 0.04 or more."""
QUANTIZATION_FLOOR = 3e-5
"""A source that noise with this fraction of each sensor's power would mask is taken for rounding error."""


class SourceEstimate(NamedTuple):
    taps: Array
    """Lags x whitened channels, for an output of unit power."""
    target: Target
    correlation: Array
    """Of the whitened channels with the target: the source's channel, conjugated and reversed in time."""
    error: float
    """The output's excess MSE, which is due to the finite sample count."""

    @property
    def is_significant(self) -> bool:
        """Whether sampling error can't explain it. That varies more with few taps, so 12 are added."""
        return self.error * (1 + 12 / self.taps.size) < MAX_ERROR

    def mark_insignificant(self) -> SourceEstimate:
        return self._replace(error=max(self.error, MAX_ERROR))


class Arrival(NamedTuple):
    power_fraction: float
    delay: int
    phase: Any


class Extractor:
    """Finds sources in frames. Its filters `w` are unit vectors that act on the whitened, stacked lags."""

    def __init__(self, frames: Array, order: int) -> None:
        self.sensors = compute_principal_axes(compute_covariance(frames.reshape(-1, frames.shape[2])))
        self.frames = Frames(frames @ self.sensors.whitening.T, order)
        self.order, self.lag_count = order, order + 1
        self.basis = compute_whitening_basis(self.frames.covariance)
        self._output_correlations: dict[bytes, Array] = {}

    def extract_sources(self, count: int | None) -> list[SourceEstimate]:
        """`count` sources, strongest first. With None, those that are significant, and at least one."""
        sources = self.extend_sources((), count or 1, self.frames.channels)
        sources.sort(key=lambda s: (not s.is_significant, -self.find_arrival(s).power_fraction))
        return sources[: count or max(1, sum(source.is_significant for source in sources))]

    def extend_sources(
        self, known: Iterable[SourceEstimate], min_count: int, max_count: int, max_explained: float = np.inf
    ) -> list[SourceEstimate]:
        """The distinct `known` sources, and new ones, which beyond `min_count` must be significant.

        Once they explain the fraction `max_explained` of the sensors' power, a search has only one attempt.
        """
        sources: list[SourceEstimate] = []
        explained = np.zeros((self.basis.shape[1],) * 2, self.basis.dtype)
        tone_count, fraction, remaining = 0, 0.0, iter(known)
        while len(sources) < min(max_count, self.frames.channels):
            distinct = (source for source in remaining if self._is_new(source, explained))
            attempt_count = MAX_ATTEMPTS if fraction < max_explained else 1
            source = next(distinct, None) or self._find_next_source(explained, attempt_count)
            if not source.is_significant and len(sources) >= min_count:
                break
            filters = self.solve_delayed_filters(self._correlate_output(source))
            explained += filters.T @ filters.conj()
            # A tone or an offset is non-Gaussian too. But unlike a source, it correlates with its own delays.
            if np.linalg.norm(filters @ filters[self.order].conj()) ** 2 < 1 + self.order / 4:
                sources.append(source)
                fraction += self.find_arrival(source).power_fraction
            elif (tone_count := tone_count + 1) > MAX_TONES:
                sources.append(source.mark_insignificant())
        return [source.mark_insignificant() if self._is_masked(source) else source for source in sources]

    def fit_signal(self, y: Array) -> SourceEstimate:
        """The filter that gives some delay of `y`, iterated to convergence if that is significant."""
        filters = self.solve_delayed_filters(self.frames.correlate_signal(y))
        w, exponent = filters[np.linalg.norm(filters, axis=1).argmax()], select_target(y / y.std()).exponent
        source = self.iterate_filter(w, exponent, max_iterations=1)
        return self.iterate_filter(w, exponent) if source.is_significant else source

    def find_arrival(self, source: SourceEstimate) -> Arrival:
        """The source's power at the sensors, and the output's delay and phase from its strongest path."""
        lag_count, variances = self.lag_count, self.sensors.variances
        response = self._correlate_output(source)[np.arange(-lag_count, 2 * lag_count)].conj()
        response = response @ (self.sensors.axes * np.sqrt(variances)).T
        energy = (abs(response) ** 2).sum(axis=1) / variances.sum()
        delay = int(energy[lag_count : 2 * lag_count].argmax())
        phase = compute_leading_phases(response[lag_count + delay, :, None])[0]
        return Arrival(float(energy.sum()), delay, phase)

    def stack_delays(self, correlation: Array) -> Array:
        """A signal's correlation with the stacked lags, for each further delay from -order to order."""
        delays = np.arange(-self.order, self.lag_count)
        return np.reshape(correlation[np.arange(self.lag_count) - delays[:, None]], (len(delays), -1))

    def solve_delayed_filters(self, correlation: Array) -> Array:
        """The least-squares `w` for each of those delays."""
        return self._solve_filters(self.stack_delays(correlation))

    def iterate_filter(
        self, w: Array, exponent: float, projector: Array | None = None, max_iterations: int = MAX_ITERATIONS
    ) -> SourceEstimate:
        """Fixed-point iteration. A search stays in the range of `projector`, and has a wider tolerance."""
        tolerance = 0.003 if projector is None else 0.05
        for _ in range(max_iterations):
            previous = w / np.linalg.norm(w)
            taps = (self.basis @ previous).reshape(self.lag_count, -1)
            target = compute_target(self.frames.apply_filter(taps), exponent)
            correlation = self.frames.correlate_signal(target.signal)
            error = target.noise_power * len(w) / self.frames.sample_count
            w = self._solve_filters(correlation[: self.lag_count].ravel())
            w = w if projector is None else projector @ w
            if np.linalg.norm(w - previous) ** 2 < tolerance * min(error, MAX_ERROR):
                break
        return SourceEstimate(taps, target, correlation, error)

    def _find_next_source(self, explained: Array, attempt_count: int) -> SourceEstimate:
        """A new source, or else an insignificant one. Known sources explain w' `explained` w of an output."""
        eigenvalues, eigenvectors = np.linalg.eigh(explained)
        complement = eigenvectors[:, : max(1, np.sum(eigenvalues < 0.3))]
        projector = complement @ adjoint(complement)
        for attempt in range(attempt_count):
            exponent = SPARSE if attempt % 2 else CUBIC
            w = self._initialize_filter(attempt, exponent, projector)
            candidate = self.iterate_filter(w, exponent, projector)
            if candidate.error < 3 * MAX_ERROR:
                source = self.optimize_delay(candidate)
                if source.is_significant and self._is_new(source, explained):
                    return source
        return candidate.mark_insignificant()

    def _is_new(self, source: SourceEstimate, explained: Array) -> bool:
        w = self.whiten_taps(source.taps)
        return bool(np.vdot(w, explained @ w).real < 0.5)

    def _initialize_filter(self, attempt: int, exponent: float, projector: Array) -> Array:
        """The best five-lag filter near the middle lag, from where it can extend both ways.

        With few taps the iteration is far less noisy, so it converges from a more Gaussian mixture.
        """
        m = self.frames.channels
        first = max(self.lag_count // 2 - 2 + (attempt + 1) // 2 * (-1) ** attempt * 2, 0) % self.lag_count
        span = projector @ self._solve_filters(self.frames.covariance[:, first * m : (first + 5) * m].T).T
        U, singular_values, _ = np.linalg.svd(span, full_matrices=False)
        U = U[:, singular_values >= 0.3 * singular_values[0]]
        w = U[:, attempt // 2 % U.shape[1]]
        return self.whiten_taps(self.iterate_filter(w, exponent, U @ adjoint(U), MAX_ITERATIONS // 3).taps)

    def optimize_delay(self, source: SourceEstimate) -> SourceEstimate:
        """Move to the delay at which least squares explains most of the target, until that is unchanged."""
        for iteration in range(4):
            filters = self.solve_delayed_filters(source.correlation)
            best = np.linalg.norm(filters, axis=1).argmax()
            if iteration and best == self.order:
                break
            exponent = select_target(self.frames.apply_filter(source.taps)).exponent
            candidate = self.iterate_filter(filters[best], exponent)
            if iteration and candidate.error > source.error:
                break
            source = candidate
        return source

    def _is_masked(self, source: SourceEstimate) -> bool:
        """Whether noise at `QUANTIZATION_FLOOR` would leave less than 20% of it recoverable."""
        R, whitening = self.frames.covariance, self.sensors.whitening
        powers = abs(self.sensors.axes) ** 2 @ self.sensors.variances
        if self.find_arrival(source).power_fraction < 0.01:  # It may be the last bit of a dead channel.
            powers = powers.clip(powers.mean())
        noise = np.kron(np.eye(self.lag_count), QUANTIZATION_FLOOR * whitening.conj() * powers @ whitening.T)
        correlation = R @ source.taps.ravel()
        return bool(np.vdot(correlation, np.linalg.solve(R + noise, correlation)).real < 0.2)

    def _correlate_output(self, source: SourceEstimate) -> Array:
        if (key := source.taps.tobytes()) not in self._output_correlations:
            self._output_correlations[key] = self.frames.correlate_signal(
                self.frames.apply_filter(source.taps)
            )
        return self._output_correlations[key]

    def _solve_filters(self, correlations: Array) -> Array:
        return np.asarray(correlations @ self.basis.conj())

    def whiten_taps(self, taps: Array) -> Array:
        return self._solve_filters(self.frames.covariance @ taps.ravel())


def compute_whitening_basis(covariance: Array) -> Array:
    """Columns V with V^H covariance V = I, over the principal components above rounding error."""
    return adjoint(compute_principal_axes(covariance).whitening)
