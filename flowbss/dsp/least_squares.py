"""The FIR filter of least squared error over a whole signal, from correlations that are summed by chunk."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from flowbss.arrays import Array, allocate_zeros

MIN_EIGENVALUE_RATIO = 1e-13
"""A weaker direction of the normalized input is rounding error, and gets no weight."""


class Correlations(NamedTuple):
    sums: Array
    """Lags x channels x channels: the sum over k of z(k) z(k - lag)'."""
    tail: Array
    """The last samples, newest first."""
    sample_count: int

    def build_gram_matrix(self, rows: slice, row_lags: int, columns: slice, column_lags: int) -> Array:
        """Element [p, i, q, j] is the sum over k of z_i(k - p) conj(z_j(k - q)), with zeros before k = 0."""
        a, b = self.tail[:row_lags, rows], self.tail[: column_lags - 1, columns].conj()
        gram = allocate_zeros((row_lags, a.shape[1], column_lags, b.shape[1]), self.sums.dtype)
        gram[0] = self.sums[:column_lags, rows, columns].transpose(1, 0, 2)
        gram[:, :, 0] = self.sums[:row_lags, columns, rows].transpose(0, 2, 1).conj()
        for p in range(1, row_lags):  # One more lag on both sides drops one product from the end.
            gram[p, :, 1:] = gram[p - 1, :, :-1] - a[p - 1, :, None, None] * b
        return gram


def sum_correlations(chunks: Iterable[Array], channels: int, max_lag: int, dtype: np.dtype) -> Correlations:
    sums, past = (
        allocate_zeros((max_lag + 1, channels, channels), dtype),
        np.zeros((max_lag, channels), dtype),
    )
    forward, inverse = (np.fft.fft, np.fft.ifft) if dtype.kind == "c" else (np.fft.rfft, np.fft.irfft)
    sample_count = 0
    for chunk in chunks:
        z = np.concatenate([past, chunk])
        size = 1 << (len(z) - 1).bit_length()
        spectra = forward(z.T, size)
        for i, spectrum in enumerate(forward(z[max_lag:].T, size)):
            sums[:, i] += inverse(spectra * spectrum.conj(), size)[:, max_lag::-1].T.conj()
        past, sample_count = z[len(chunk) :], sample_count + len(chunk)
    return Correlations(sums, past[::-1], sample_count)


def fit_filter(
    correlations: Correlations, input_count: int, order: int, delays: range
) -> tuple[Array, Array]:
    """Taps (lags x outputs x inputs) from the first channels to the others, and each output's best delay."""
    x, d = slice(input_count), slice(input_count, None)
    size = (order + 1) * input_count
    R = correlations.build_gram_matrix(x, order + 1, x, order + 1).reshape(size, size)
    cross = correlations.build_gram_matrix(d, delays.stop, x, order + 1)[delays.start :]
    norms = np.tile(np.sqrt(R.diagonal()[:input_count].real), order + 1)
    norms[norms == 0] = 1
    eigenvalues, axes = np.linalg.eigh(R / np.outer(norms, norms))
    is_kept = eigenvalues > MIN_EIGENVALUE_RATIO * eigenvalues[-1]
    whitening = axes[:, is_kept] / np.sqrt(eigenvalues[is_kept]) / norms[:, None]
    projections = cross.reshape(len(delays), -1, size) @ whitening
    indices = _choose_delays(correlations, input_count, delays, projections)
    rows = projections[indices, np.arange(len(indices))] @ whitening.conj().T
    return rows.reshape(len(rows), -1, input_count).transpose(1, 0, 2), delays.start + indices


def _choose_delays(correlations: Correlations, input_count: int, delays: range, projections: Array) -> Array:
    """The index of the least relative error, or 0 if that one is within the estimation noise of it."""
    tail_energies = np.pad(abs(correlations.tail[:, input_count:]) ** 2, [(1, 0), (0, 0)]).cumsum(axis=0)
    energies = correlations.sums[0].diagonal()[input_count:].real - tail_energies[delays]
    errors = 1 - (abs(projections) ** 2).sum(axis=2) / np.where(energies > 0, energies, np.inf)
    tolerance = 8 * np.sqrt(projections.shape[2]) / correlations.sample_count
    return np.where(errors[0] <= (1 + tolerance) * errors.min(axis=0) + 1e-12, 0, errors.argmin(axis=0))
