"""State-space realizations, zeros and frequency responses. A system is its matrices A, B, C and D."""

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.systems import build_shift_register

type System = tuple[Array, Array, Array, Array]

MAX_ZERO_MAGNITUDE = 1e8
"""A generalized eigenvalue past this is a zero at infinity."""


def realize_taps(taps: Array) -> System:
    """From lags x outputs x inputs. The state is the past inputs, newest first."""
    order, output_count, input_count = len(taps) - 1, *taps.shape[1:]
    A, B = build_shift_register(order, input_count)
    return A, B, taps[1:].swapaxes(0, 1).reshape(output_count, order * input_count), taps[0]


def realize_sections(sections: Array, channel_count: int) -> System:
    """Second-order sections in series, on each channel. One polynomial of them all is ill-conditioned."""
    A, B, C, D = np.zeros((0, 0)), np.zeros((0, 1)), np.zeros((1, 0)), np.ones((1, 1))
    for b0, b1, b2, _, a1, a2 in sections:
        gains = np.array([[b1 - a1 * b0], [b2 - a2 * b0]])
        A = np.block([[A, np.zeros((len(A), 2))], [gains @ C, np.array([[-a1, 1], [-a2, 0]])]])
        B, C, D = np.vstack([B, gains @ D]), np.hstack([b0 * C, [[1, 0]]]), b0 * D
    identity = np.eye(channel_count)
    return np.kron(identity, A), np.kron(identity, B), np.kron(identity, C), np.kron(identity, D)


def compute_zeros(A: Array, B: Array, C: Array, D: Array) -> Array:
    """The invariant zeros: each z at which [[A - z I, B], [C, D]] loses rank.

    A system that is not square is made so by two random projections, which share only its own zeros.
    """
    from scipy.linalg import eigvals

    (output_count, input_count), size = D.shape, min(D.shape)
    random, candidates = np.random.default_rng(0), []
    for _ in range(1 if output_count == input_count else 2):
        left, right = (np.linalg.qr(random.normal(size=(count, size)))[0] for count in D.shape)
        pencil = np.block([[A, B @ right], [left.T @ C, left.T @ D @ right]])
        values = eigvals(pencil, np.diag(np.arange(len(pencil)) < len(A)).astype(float))
        candidates.append(values[abs(values) < MAX_ZERO_MAGNITUDE])
    distances = abs(candidates[0][:, None] - candidates[-1]).min(axis=1, initial=np.inf)
    zeros: Array = candidates[0][distances < 1e-6 * (1 + abs(candidates[0]))]
    return zeros


def compute_frequency_response(A: Array, B: Array, C: Array, D: Array, angles: Array) -> Array:
    """D + C (z I - A)^-1 B at z = exp(j angle), as angles x outputs x inputs."""
    from scipy.linalg import schur, solve_triangular

    T, Z = schur(A, "complex")
    B, C, identity = Z.conj().T @ B, C @ Z, np.eye(len(A))
    return np.array([D + C @ solve_triangular(z * identity - T, B) for z in np.exp(1j * angles)])
