"""Wiener filters from a fitted FIR channel, which has far fewer unknowns than its blind inverse."""

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.deconvolution.extraction import SourceEstimate
from flowbss.dsp.deconvolution.frames import Frames, adjoint

EM_ITERATIONS, MIN_NOISE_POWER = 20, 1e-6
MAX_UNKNOWNS = 512
"""With more taps for each sensor the channel is not short, and a model gains nothing."""


def refine_filters(
    frames: Frames, sources: list[SourceEstimate], iteration_count: int = EM_ITERATIONS
) -> list[SourceEstimate]:
    """The sources, with the taps and error after James-Stein shrinkage towards the model's filters."""
    H = _find_significant_taps(frames, sources)
    if not 0 < H.any(axis=1).sum() <= MAX_UNKNOWNS:
        return sources
    R, refined = frames.covariance, []
    filters = _solve_wiener(frames, *_fit_channel(frames, H, iteration_count))
    for source, wiener in zip(sources, filters.T, strict=True):
        blind = source.taps.ravel()
        difference = blind - wiener * np.vdot(wiener, R @ blind) / (np.vdot(wiener, R @ wiener) or 1)
        shrinkage = source.error / max(source.error, np.vdot(difference, R @ difference).real)
        taps = blind - shrinkage * difference if source.is_significant else blind
        taps = taps.reshape(source.taps.shape) / np.sqrt(np.vdot(taps, R @ taps).real)
        refined.append(source._replace(taps=taps, error=source.error * (1 - shrinkage)))
    return refined


def _find_significant_taps(frames: Frames, sources: list[SourceEstimate]) -> Array:
    """Lags x sensors x sources, zero where sampling error explains the estimate. Sensors have unit power."""
    m, lags = frames.channels, np.arange(-2 * frames.order, frames.order + 1)
    H = np.zeros((frames.size, m, len(sources)), frames.x.dtype)
    for j, source in enumerate(sources):
        taps = source.correlation[-lags].conj()
        energy = (abs(taps) ** 2).sum(axis=1)
        mask = energy > (1 + source.target.noise_power) / frames.sample_count * (m + 6 * np.sqrt(2 * m) + 6)
        mask[energy.argmax()] = True
        mask = np.convolve(mask, np.ones(3))[1:-1] > 0  # A weak tap is most likely next to a strong one.
        H[lags[mask], :, j] = taps[mask]
    return H


def _fit_channel(frames: Frames, H: Array, iteration_count: int) -> tuple[Array, Array]:
    """The nonzero taps of H and the covariance Rvv in x = H(z) s + v, by EM on the Gaussian likelihood."""
    lag, source = np.nonzero(H.any(axis=1))
    Rxx = frames.ifft(frames.spectrum)[0]
    Rvv = 0.01 * Rxx
    for _ in range(iteration_count):
        response = frames.fft(H)
        weighted = adjoint(response) @ np.linalg.inv(Rvv)
        posterior_covariance = np.linalg.inv(np.eye(H.shape[2]) + weighted @ response)
        smoother = posterior_covariance @ weighted
        Sxs = frames.spectrum @ adjoint(smoother)
        Rxs = frames.ifft(Sxs)[lag, :, source]
        Rss = frames.ifft(smoother @ Sxs + posterior_covariance)[lag[:, None] - lag, source, source[:, None]]
        H[lag, :, source] = taps = np.linalg.solve(Rss, Rxs)
        eigenvalues, eigenvectors = np.linalg.eigh(Rxx - taps.T @ Rxs.conj())
        Rvv = eigenvectors * eigenvalues.clip(MIN_NOISE_POWER) @ adjoint(eigenvectors)
    return H, Rvv


def _solve_wiener(frames: Frames, H: Array, Rvv: Array) -> Array:
    """The model's filters, as stacked lags x sources."""
    lags, response = np.arange(frames.order + 1), frames.fft(H)
    correlation = frames.ifft(response @ adjoint(response) + Rvv)
    R = correlation[lags - lags[:, None]].transpose(0, 2, 1, 3).reshape(frames.covariance.shape)
    return np.linalg.solve(R, H[-lags].reshape(len(R), -1)).conj()
