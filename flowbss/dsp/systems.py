"""Linear systems, as taps (lags x outputs x inputs) or as the matrices A, B, C and D."""

import numpy as np

from flowbss.arrays import Array, allocate_zeros
from flowbss.compiler.jit import compiled
from flowbss.dsp.difference_equations import NEGLIGIBLE_AMPLITUDE, Term, solve_impulse_response

MAX_DIRECT_LAGS = 32


def cascade_filters(first: Array, second: Array) -> Array:
    """The taps of second(z) first(z)."""
    if min(len(first), len(second)) == 1:
        return np.asarray(second @ first)
    lag_count = len(first) + len(second) - 1
    if min(len(first), len(second)) <= MAX_DIRECT_LAGS:
        dtype = np.result_type(first, second, float)
        taps = np.zeros((second.shape[1], first.shape[2], lag_count), dtype)
        _convolve_paths(taps, *(np.ascontiguousarray(x.transpose(1, 2, 0), dtype) for x in (first, second)))
        return taps.transpose(2, 0, 1)
    size, is_complex = 1 << (lag_count - 1).bit_length(), np.iscomplexobj(first) or np.iscomplexobj(second)
    fft, ifft = (np.fft.fft, np.fft.ifft) if is_complex else (np.fft.rfft, np.fft.irfft)
    spectrum = np.einsum("fij,fjk->fik", fft(second, size, axis=0), fft(first, size, axis=0))
    return np.asarray(ifft(spectrum, size, axis=0)[:lag_count])


@compiled
def _convolve_paths(taps: Array, first: Array, second: Array) -> None:
    """All are outputs x inputs x lags."""
    for i in range(len(second)):
        for j in range(len(first)):
            for k in range(first.shape[1]):
                a, b = first[j, k], second[i, j]
                shorter, longer = (a, b) if len(a) < len(b) else (b, a)
                for lag in range(len(shorter)):
                    total, weight = taps[i, k, lag:], shorter[lag]
                    for t in range(len(longer)):
                        total[t] += weight * longer[t]


def add_filters(first: Array, second: Array) -> Array:
    shorter, longer = sorted((first, second), key=len)
    return np.concatenate([longer[: len(shorter)] + shorter, longer[len(shorter) :]])


def delay_filter(taps: Array, delay: int) -> Array:
    """Unchanged if `delay` is not positive."""
    return np.concatenate([allocate_zeros((delay, *taps.shape[1:])), taps]) if delay > 0 else taps


def count_significant_lags(taps: Array, fraction: float = NEGLIGIBLE_AMPLITUDE) -> int:
    """Up to the last lag at which an output reaches `fraction` of its peak, and at least 1."""
    amplitudes = np.abs(taps.transpose(1, 2, 0), order="C").max(axis=1)
    is_negligible = (amplitudes <= fraction * amplitudes.max(axis=1, keepdims=True)) & np.isfinite(amplitudes)
    return int(np.flatnonzero(~is_negligible.all(axis=0)).max(initial=0)) + 1


def compute_impulse_response(A: Array, B: Array, C: Array, D: Array, lags: int) -> Array:
    """D, CB, CAB, ..., up to `lags` or until the state has decayed."""
    x, y = B.shape[1], sum(B.shape)
    terms = [Term(x, 0, 1, np.hstack([B, A])[None]), Term(y, 0, 0, np.hstack([D, C])[None])]
    return solve_impulse_response(terms, x, y + np.arange(len(D)), lags)


def compute_pole_radius(A: Array) -> float:
    """Below 1 for a stable system."""
    if not np.triu(A, 1).any():
        return float(abs(A.diagonal()).max(initial=0))
    return float(abs(np.linalg.eigvals(A)).max())


def count_unstable_poles(ar: Array, radius: float) -> int:
    """Of sum ar[i] u(k-i), at or outside `radius`: the winding number of its determinant on that circle.

    Intervals are halved until the determinant's logarithm is nearly linear in them. So the work grows with
    the order times the nonzero lags, where eigenvalues would take the cube of the order.
    """
    lags = np.flatnonzero(ar.any(axis=(1, 2)))
    taps = ar[lags] * (radius ** -lags.astype(float))[:, None, None]
    angles = np.linspace(0, 2 * np.pi, 4 * len(ar) + 1) + 1e-3  # The offset avoids poles on the real axis.
    phases, slopes = _evaluate_determinant(lags, taps, angles)
    while True:
        widths, turns = np.diff(angles), np.angle(phases[1:] / phases[:-1])
        is_coarse = widths * np.maximum(abs(slopes[1:]), abs(slopes[:-1])) > 1.5
        is_coarse |= abs(turns - widths * (slopes[1:] + slopes[:-1]).imag / 2) > 0.3
        if not len(indices := np.flatnonzero(is_coarse & (widths > 1e-13)) + 1):
            return round(turns.sum() / (2 * np.pi))
        midpoints = (angles[indices - 1] + angles[indices]) / 2
        pairs = zip(
            (angles, phases, slopes), (midpoints, *_evaluate_determinant(lags, taps, midpoints)), strict=True
        )
        angles, phases, slopes = (np.insert(values, indices, inserted) for values, inserted in pairs)


def _evaluate_determinant(lags: Array, taps: Array, angles: Array) -> tuple[Array, Array]:
    """The phasor of det sum taps exp(j lags angle), and its logarithm's derivative by the angle."""
    phases, slopes = np.empty((2, len(angles)), complex)
    for start in range(0, len(angles), 256):
        batch = slice(start, start + 256)
        powers = np.exp(1j * np.outer(angles[batch], lags))
        values, derivatives = np.tensordot(powers, taps, 1), np.tensordot(1j * lags * powers, taps, 1)
        phases[batch] = np.linalg.slogdet(values).sign
        slopes[batch] = np.linalg.trace(np.linalg.solve(values, derivatives))
    return phases, slopes


def build_shift_register(order: int, channels: int) -> tuple[Array, Array]:
    """A and B of the controller form with a zero polynomial: the state is the last inputs, newest first."""
    A = allocate_zeros((order * channels, order * channels))
    np.fill_diagonal(A[channels:], 1)
    return A, np.eye(order * channels, channels)


def convert_arma_to_state_space(ar: Array, ma: Array) -> tuple[Array, Array, Array, Array]:
    """The observer form of u(k) + sum ar[i] u(k-i) = sum ma[i] s(k-i). `ar[0]` is not used."""
    order, (outputs, inputs) = max(len(ar), len(ma), 2) - 1, ma.shape[1:]
    A = build_shift_register(order, outputs)[0].T.astype(ar.dtype, order="C")
    ar, ma = (np.pad(taps, [(0, order + 1 - len(taps)), (0, 0), (0, 0)]) for taps in (ar, ma))
    A[:, :outputs] = -ar[1:].reshape(-1, outputs)
    B = (ma[1:] - ar[1:] @ ma[0]).reshape(-1, inputs)
    return A, B, np.eye(outputs, order * outputs), ma[0]
