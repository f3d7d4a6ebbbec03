"""A blind inverse with learned poles: y(k) = sum_p Q_p u(k - p) + sum_{p > 0} F_p y(k - p).

`theta` is [Q_p F_p], as lags x outputs x (inputs + outputs). It is initialized by least squares on a long
FIR inverse's outputs (Hannan and Rissanen), and refined by Gauss-Newton steps towards the blind target.
"""

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.deconvolution.bussgang import EXPONENTS, Target, select_target
from flowbss.dsp.deconvolution.extraction import Extractor, SourceEstimate, compute_whitening_basis
from flowbss.dsp.deconvolution.frames import Frames, adjoint
from flowbss.dsp.systems import compute_pole_radius, convert_arma_to_state_space

MAX_POLE_RADIUS, MAX_ITERATIONS = 0.995, 40
TOLERANCE = 0.03
"""The iteration ends when the cost falls by less than this fraction of what fitting the noise would gain."""


def fit_inverse(extractor: Extractor, sources: list[SourceEstimate], order: int) -> Array:
    """`theta` for the sensors in their own units, and outputs of unit power."""
    frames, m, fits = extractor.frames, extractor.frames.channels, []
    for indices in dict.fromkeys(zip(*(_choose_delays(extractor, s, order) for s in sources), strict=True)):
        taps = np.stack([_delay_filter(extractor, *pair) for pair in zip(sources, indices, strict=True)], 1)
        fits.append(_run_gauss_newton(frames, _approximate_fir(frames, taps, order), sources))
    theta, _ = min(fits, key=lambda fit: fit[1])
    gains = 1 / _apply_inverse(frames, theta)[0].std(axis=(0, 1))
    theta = gains[:, None] * theta
    return np.concatenate([theta[..., :m] @ extractor.sensors.whitening, theta[..., m:] / gains], axis=2)


def convert_to_state_space(theta: Array) -> tuple[Array, Array, Array, Array]:
    """A, B, C and D in observer form, with order x outputs states."""
    return convert_arma_to_state_space(-theta[..., -theta.shape[1] :], theta[..., : -theta.shape[1]])


def _is_stable(theta: Array) -> bool:
    return compute_pole_radius(convert_to_state_space(theta)[0]) < MAX_POLE_RADIUS


def _choose_delays(extractor: Extractor, source: SourceEstimate, order: int) -> tuple[int, int]:
    """Two row indices of `stack_delays`: the earliest usable delay, and the best for a short FIR filter.

    The first suits a minimum-phase channel. Any other needs some of the states for a delay.
    """
    tap_count = (order + 1) * extractor.frames.channels
    basis = compute_whitening_basis(extractor.frames.covariance[:tap_count, :tap_count])
    short_filters = extractor.stack_delays(source.correlation)[:, :tap_count] @ basis.conj()
    best = int(np.linalg.norm(short_filters, axis=1).argmax())
    explained = np.linalg.norm(extractor.solve_delayed_filters(source.correlation), axis=1) ** 2
    return min(best, int(np.argmax(explained > 0.7))), best


def _delay_filter(extractor: Extractor, source: SourceEstimate, delay_index: int) -> Array:
    w = extractor.solve_delayed_filters(source.correlation)[delay_index]
    return extractor.iterate_filter(w, source.target.exponent).taps if source.is_significant else source.taps


def _approximate_fir(frames: Frames, taps: Array, order: int) -> Array:
    """The stable `theta` that is closest to FIR taps, lags x outputs x inputs."""
    _, n, m = taps.shape
    y = frames.ifft(frames.spectra @ frames.fft(taps).mT)
    R = Frames(np.concatenate([frames.x, y], axis=2).transpose(1, 0, 2), frames.order).covariance
    rows = np.zeros((n, (order + 1) * (m + n)), R.dtype)
    free = np.r_[:m, m + n : rows.shape[1]]
    # An increasing penalty on feedback shrinks the poles, and ends at an FIR filter.
    for penalty in np.logspace(-5, 7, 25):
        ridge = np.diag(1e-9 + penalty * (free % (m + n) >= m))
        rows[:, free] = np.linalg.solve(R[np.ix_(free, free)] + ridge, R[free, m : m + n]).T
        if _is_stable(theta := rows.reshape(n, order + 1, -1).transpose(1, 0, 2)):
            break
    return theta


def _apply_inverse(frames: Frames, theta: Array) -> tuple[Array, Array, Array]:
    """The output y, and the frequency responses W = G Q and G = (I - F)^-1. Margins absorb transients."""
    n, spectrum = theta.shape[1], frames.fft(theta)
    G = np.linalg.inv(np.eye(n) - spectrum[..., -n:])
    W = G @ spectrum[..., :-n]
    return frames.ifft(frames.spectra @ W.mT)[frames.body], W, G


def _compute_gram_matrix(frames: Frames, GG: Array, Szz: Array, lag_count: int) -> Array:
    """The covariance of y's derivatives by theta: the inverse DFT of GG (x) Szz^T.

    So few of its lags are needed that a matrix product is faster than an FFT.
    """
    (bin_count, n, _), p, lags = GG.shape, Szz.shape[1], np.arange(lag_count)
    idft = np.exp(2j * np.pi / frames.size * np.outer(lags, np.arange(bin_count))) / frames.size
    if not frames.is_complex:
        idft[:, 1:-1] *= 2  # for the negative frequencies
    blocks = (idft[:, None] * GG.reshape(bin_count, -1).T).reshape(-1, bin_count) @ Szz.reshape(bin_count, -1)
    blocks = (blocks if frames.is_complex else blocks.real).reshape(lag_count, n, n, p, p)
    blocks = blocks.transpose(0, 1, 4, 2, 3).reshape(lag_count, n * p, n * p)
    return np.block([[blocks[i - j] if i >= j else adjoint(blocks[j - i]) for j in lags] for i in lags])


def _run_gauss_newton(frames: Frames, theta: Array, sources: list[SourceEstimate]) -> tuple[Array, float]:
    """The fitted `theta`, and a cost that falls as the outputs become less Gaussian."""
    free, damping = np.ones(theta.shape, bool), 1e-4
    free[0, :, frames.channels :] = False
    y, W, G = _apply_inverse(frames, theta)
    for _ in range(MAX_ITERATIONS):
        rms = np.sqrt((abs(y) ** 2).mean(axis=(0, 1)))
        # An output without a significant source is its own target, or it would converge to another's.
        targets = [
            select_target(output, EXPONENTS) if source.is_significant else Target(output, 1.0, 0.0)
            for output, source in zip(np.moveaxis(y / rms, 2, 0), sources, strict=True)
        ]
        noise_powers = np.array([target.noise_power for target in targets])
        desired = np.stack([target.signal for target in targets], axis=2) * rms
        weights = 1 / (noise_powers * rms**2)

        # dy = G dtheta z, where z = [u; y] = T u.
        T = np.concatenate([np.tile(np.eye(frames.channels), (len(G), 1, 1)), W], axis=1)
        weighted, Seu = adjoint(G) * weights, frames.transform_body(desired - y).mT @ frames.spectra.conj()
        gradient = frames.ifft(weighted @ Seu @ adjoint(T))[: len(theta)][free] / frames.sample_count
        gram = _compute_gram_matrix(frames, weighted @ G, T @ frames.spectrum @ adjoint(T), len(theta))
        gram = gram[free.ravel()].compress(free.ravel(), axis=1)
        diagonal, cost = gram.diagonal().copy(), (abs(desired - y) ** 2 @ weights).sum()
        while damping < 1e3:
            trial = theta.copy()
            np.fill_diagonal(gram, (1 + damping) * diagonal)
            trial[free] += np.linalg.solve(gram, gradient)
            if _is_stable(trial):
                y, W, G = _apply_inverse(frames, trial)
                if (decrease := cost - (abs(desired - y) ** 2 @ weights).sum()) > 0:
                    break
            damping *= 10
        else:
            break
        theta, damping = trial, max(damping / 10, 1e-9)
        if decrease < TOLERANCE * len(gradient):  # Fitting the noise gains 1 for each unknown.
            break
    return theta, float(np.log(noise_powers).sum())
