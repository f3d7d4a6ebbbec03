"""A search for digital sources in a segment by their kurtosis, for any phase of channel and carrier.

The iteration is the super-exponential one of Shalvi and Weinstein (1993) on whitened lags. Its fixed points
are those of the constant-modulus cost, which lie close to the Wiener filters.
"""

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.vectors import compute_power

START_COUNT = 6
MAX_TONES = 4
MIN_COMPONENT_POWER = 3e-5
"""In a noise-free oversampled signal, weaker principal components hold only the tails of pulses and small
transients, which would dominate the kurtosis once whitened."""
SAME_SOURCE_OVERLAP = 0.35


def correlate_columns(a: Array, b: Array) -> Array:
    """The mean over samples of conj(a) b, for each pair of columns."""
    return np.asarray(a.conj().T @ b / len(a))


def normalize_power(y: Array) -> Array:
    return np.asarray(y * np.maximum(compute_power(y).mean(0), np.finfo(y.dtype).tiny) ** -0.5)


def stack_lags(y: Array, max_lag: int) -> Array:
    """Each row is y(k - max_lag) to y(k + max_lag), with zeros past the ends."""
    return np.lib.stride_tricks.sliding_window_view(np.pad(y, max_lag), 2 * max_lag + 1)


def compute_whitener(covariance: Array, min_power: float) -> Array:
    """The matrix that whitens rows with this covariance, without its null space and its weak components.

    `min_power` is relative to the strongest principal component that can't be a tone.
    """
    rms = np.sqrt(covariance.diagonal().real)
    scale = np.divide(1, rms, out=np.zeros_like(rms), where=rms > 0)
    values, vectors = np.linalg.eigh(covariance * np.outer(scale, scale))
    is_kept = values > max(1e-8 * values[-1], min_power * values[-MAX_TONES - 1 :][0])
    return np.asarray(scale[:, None] * vectors[:, is_kept] / np.sqrt(values[is_kept]))


def compute_cumulant(y: Array, is_improper: bool) -> Array:
    """|y|^2 y minus its Gaussian term, for columns of unit power."""
    if not np.iscomplexobj(y):
        return np.asarray(y * (y * y - 3))
    cumulant: Array = y * (compute_power(y) - 2)
    return cumulant - np.fft.ifft(_extract_spectral_line(y), axis=0) * y.conj() if is_improper else cumulant


def _extract_spectral_line(y: Array) -> Array:
    """The spectrum of y^2 near its peak. For an improper source such as BPSK, the carrier makes a line."""
    spectrum = np.fft.fft(y * y, axis=0)
    offset = (np.arange(len(y))[:, None] - np.abs(spectrum).argmax(0)) % len(y)
    return np.asarray(spectrum * (np.minimum(offset, len(y) - offset) <= len(y) // 256))


def compute_kurtosis(y: Array, is_improper: bool) -> Array:
    """Of each column: the mean of `compute_cumulant` conj(y), once y has unit power."""
    squares, count, is_complex = np.ascontiguousarray(compute_power(y).T), len(y), np.iscomplexobj(y)
    power, moment = squares.sum(1) / count, np.vecdot(squares, squares) / count
    if is_improper and is_complex:
        moment -= compute_power(_extract_spectral_line(y)).sum(0) / count**2
    return np.asarray(moment / np.maximum(power**2, np.finfo(y.dtype).tiny) - (power > 0) * (3 - is_complex))


def compute_kurtosis_error(y: Array) -> float:
    """The standard error of the kurtosis of Gaussian noise of this length."""
    return float(np.sqrt((4 if np.iscomplexobj(y) else 24) / len(y)))


def compute_overlap(y: Array, other: Array, max_lag: int) -> float:
    """The fraction of the power of y that is significantly correlated with `other` at some lag."""
    scale, padding = np.vdot(y, y).real * np.vdot(other, other).real, np.zeros(max_lag, other.dtype)
    fractions = compute_power(np.correlate(np.concatenate([padding, other, padding]), y)) / (scale or 1)
    return float(fractions[fractions > 10 / len(y)].sum())


def refine_filters(z: Array, w: Array, iteration_count: int, is_improper: bool) -> Array:
    """Minimize the kurtosis of each column of z w, where z is white."""
    for _ in range(iteration_count):
        w = w / np.linalg.norm(w, axis=0)
        y = normalize_power(z @ w)
        target = compute_cumulant(y, is_improper)
        kurtosis = (target * y.conj()).real.mean(0)
        # Near zero kurtosis the full step would overshoot.
        w = w + correlate_columns(target - kurtosis * y, z).conj().T / np.minimum(kurtosis, -0.25)
    return np.asarray(w / np.linalg.norm(w, axis=0))


class Segment:
    """Whitened windows z, each of `span` symbols. A filter is a unit vector in those coordinates."""

    def __init__(self, windows: Array, span: int, is_improper: bool, min_power: float) -> None:
        self.span, self.is_improper, self.min_power = span, is_improper, min_power
        windows = np.ascontiguousarray(windows)
        self.covariance = correlate_columns(windows, windows)
        self.whitener = compute_whitener(self.covariance, min_power)
        self.z = (windows @ self.whitener).astype(np.complex64 if np.iscomplexobj(windows) else np.float32)
        self.adjoint = self.z.conj().T
        self.training, self.validation = np.split(self.z, [3 * len(windows) // 4])

    def whiten_filter(self, taps: Array) -> Array:
        w: Array = self.whitener.conj().T @ self.covariance @ taps
        return (w / (np.linalg.norm(w) or 1)).astype(self.z.dtype)

    def fit_filters(self, targets: Array) -> Array:
        """The least-squares filter for each column. Its energy is the power that it explains."""
        return np.asarray(self.adjoint[:, : len(targets)] @ targets.astype(self.z.dtype) / len(targets))

    def recenter_filter(self, w: Array) -> Array:
        """The filter for the same source, near its best delay."""
        target = -compute_cumulant(self.training @ w[:, None], self.is_improper)[:, 0]
        filters = self.fit_filters(stack_lags(target, self.span))
        best = filters[:, [compute_power(filters).sum(0).argmax()]]
        return refine_filters(self.training, best, 3, self.is_improper)[:, 0]

    def is_new_source(self, w: Array, others: list[Array]) -> bool:
        y = self.validation @ w
        if compute_kurtosis(y[:, None], self.is_improper)[0] > -4 * compute_kurtosis_error(y):
            return False
        overlaps = (compute_overlap(y, self.validation @ other, 2 * self.span) for other in others)
        return not self.is_tone(w) and all(overlap < SAME_SOURCE_OVERLAP for overlap in overlaps)

    def count_sources(self, filters: list[Array]) -> int:
        return sum(self.is_new_source(w, filters[:n]) for n, w in enumerate(filters))

    def is_tone(self, w: Array) -> bool:
        """A tone has a constant modulus too, but unlike symbols it is autocorrelated."""
        y = self.validation @ w
        return compute_overlap(y, y, 16) > 8

    def is_stationary(self, w: Array) -> bool:
        """Whether a source's kurtosis in each quarter of the segment is close to that in the whole."""
        y = self.z @ w[:, None]
        quarters = y[len(y) % 4 :].reshape(4, -1).T
        values = np.concatenate([compute_kurtosis(part, self.is_improper) for part in (quarters, y)])
        return bool(values.max() < 0.85 * values.min() + 3 * compute_kurtosis_error(quarters))

    def compute_explained_covariance(self, filters: list[Array]) -> Array:
        """The covariance of the part of z that comes from these filters' sources."""
        responses = (self.fit_filters(stack_lags(self.z @ w, 2 * self.span)) for w in filters)
        return sum((h @ h.conj().T for h in responses), np.zeros((self.z.shape[1],) * 2, self.z.dtype))

    def extract_source(self, others: list[Array], tones: tuple[Array, ...] = ()) -> Array | None:
        """A filter for a source that none of the `others` has. Center taps go first: they overfit less."""
        explained, size = self.compute_explained_covariance([*others, *tones]), len(self.whitener)
        for fraction in (0.3, 1.0):
            margin = int(size * (1 - fraction) / 2)
            taps = slice(margin, size - margin)
            whitener = compute_whitener(self.covariance[taps, taps], self.min_power)
            basis = (self.whitener.conj().T @ self.covariance[:, taps] @ whitener).astype(self.z.dtype)
            fractions, free = np.linalg.eigh(basis.conj().T @ explained @ basis)
            free = free[:, : max(1, np.count_nonzero(fractions < 0.5))]
            # Each start is one tap: whitened, for an ill-conditioned channel, or raw, for less noise.
            rows = (np.linspace(0.2, 0.8, START_COUNT) * len(whitener)).astype(int)
            starts = np.vstack([whitener[rows[::2]], self.covariance[taps, taps][rows[1::2]] @ whitener])
            starts = free.conj().T @ normalize_power(starts.conj().T).astype(self.z.dtype)
            z = self.training[:6144] @ basis
            w = free @ refine_filters(z @ free, starts[:, starts.any(0)], 10, self.is_improper)
            w = basis @ refine_filters(z, w, 5, self.is_improper)
            for best in np.argsort(compute_kurtosis(self.z @ w, self.is_improper))[:2]:
                if len(tones) < MAX_TONES and self.is_tone(w[:, best]):
                    return self.extract_source(others, (*tones, w[:, best]))
                if self.is_new_source(w[:, best], others):
                    candidate = self.recenter_filter(self.recenter_filter(w[:, best]))
                    if self.is_new_source(candidate, others):
                        return candidate
        return None

    def assign_filters(self, locked: list[int], previous: dict[int, Array], count: int) -> dict[int, Array]:
        """For `count` outputs: the `previous` filters that are `locked` or valid again, then new ones."""
        filters = {i: previous[i] for i in locked}
        for i, w in previous.items():
            if i not in filters and self.is_new_source(w, others := list(filters.values())):
                w = refine_filters(self.training, w[:, None], 3, self.is_improper)[:, 0]
                if self.is_new_source(w, others):
                    filters[i] = w
        for i in sorted(set(range(count)) - set(filters)):
            if (new := self.extract_source(list(filters.values()))) is None:
                break
            filters[i] = new
        return filters
