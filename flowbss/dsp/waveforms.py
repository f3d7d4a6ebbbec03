"""Periodic and autoregressive test signals."""

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled
from flowbss.state import State


def compute_chirp_time(k: Array, sweep_length: int) -> Array:
    """The integral up to sample k of a ramp that rises from 0 to 1 in each sweep."""
    sweep_count, index = np.divmod(k, sweep_length)
    return np.asarray(sweep_length / 2 * (sweep_count + (index / sweep_length) ** 2))


def compute_waveform(name: str, cycles: Array, has_quadrature: bool) -> Array:
    """Samples x channels. With `has_quadrature`, each channel follows its copy a quarter cycle ahead."""
    phase = cycles % 1
    if name in ("square", "sawtooth"):
        phase = np.stack([(phase + 0.25) % 1, phase], -1) if has_quadrature else phase
        x = np.where(phase < 0.5, 1.0, -1.0) if name == "square" else 2 * phase - 1
    else:
        angle = 2 * np.pi * phase
        x = np.stack([np.cos(angle), np.sin(angle)], -1) if has_quadrature else np.sin(angle)
    return np.asarray(x.reshape(len(x), -1))


def create_autoregression(poles: list[Array], random: np.random.Generator) -> State:
    """For each channel x(k) = sum of a_p x(k-p) + gain w(k), at unit variance and stationary from k = 0."""
    from scipy.linalg import solve_discrete_lyapunov

    poles = [np.concatenate([row, [p.conjugate() for p in row if p.conjugate() not in row]]) for row in poles]
    order = max(map(len, poles))
    (a, past), gains = np.zeros((2, len(poles), order)), np.zeros(len(poles))
    for i, row in enumerate(poles):
        a[i, : len(row)] = -np.poly(row)[1:].real
        companion = np.vstack([a[i], np.eye(order - 1, order)])
        covariance = solve_discrete_lyapunov(companion, np.eye(order, 1) @ np.eye(1, order))
        gains[i] = covariance[0, 0] ** -0.5
        variances, axes = np.linalg.eigh(covariance)
        past[i] = gains[i] * axes * np.sqrt(variances.clip(0)) @ axes.T @ random.standard_normal(order)
    return State(past=past).add_transient(a=a, gains=gains)


@compiled
def apply_autoregression(x: Array, a: Array, gains: Array, past: Array) -> None:
    """Filter white noise in place. `past` is channels x lags, newest first."""
    for t in range(len(x)):
        for i in range(len(a)):
            value = gains[i] * x[t, i]
            for p in range(a.shape[1] - 1, -1, -1):
                value += a[i, p] * past[i, p]
                past[i, p] = past[i, p - 1] if p else value
            x[t, i] = value
