"""An adaptive step size for the rule U += mu (I - f y^H) U, from the off-diagonal part of f y^H.

Over intervals that are proportional to 1 / mu, successive gradients are anticorrelated near a fixed solution
and correlated behind a moving one. Scaling mu by that correlation gives a decay as 1 / k in the first case,
and a balance of lag and noise in the second. A jump in the gradient's norm raises mu at once.
"""

import math
from typing import Any

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import inline
from flowbss.dsp.vectors import add_scaled_conjugate, compute_energy, compute_power, scale_by_real
from flowbss.state import State

BLOCK_LENGTH = 64
"""The gradient is examined after each block of this many samples."""
RECENT_BLOCKS, BASELINE_BLOCKS = 8, 256
"""The time constants of the recent gradient, and of the level that it is compared with."""
INITIAL_INTERVALS = 8
"""The step size stays at its maximum for this many intervals, to leave any saddle point."""
MIN_STEP_SIZE = 1e-5
MAX_RELATIVE_UPDATE = 0.1
"""The limit of mu |y|^2 for a sample of typical energy."""
EPSILON = 1e-30


def create_step_control(n: int, dtype: np.dtype[Any]) -> State:
    block, recent, interval, previous_interval = np.zeros((4, n, n), dtype)
    return State(
        step_size=np.zeros(1),
        sample_count=np.zeros(1, np.int64),
        elapsed=np.zeros(1),  # The sum of mu. An interval ends when it reaches 1.
        energies=np.zeros(2),  # The running means of |y|^2 and |y|^4.
        noise=np.zeros(1),  # The running mean energy of one sample's gradient.
        log_baseline=np.zeros(1),
        block=block,
        recent=recent,
        interval=interval,
        previous_interval=previous_interval,
    ).add_transient(
        max_step_size=min(0.01, 0.05 / n),
        jump_threshold=math.log(2.5 + 600 / n**4),  # The norm of a small matrix varies more by chance.
    )


@inline
def reset_step_control(control: State) -> None:
    control.step_size[0], control.elapsed[0] = control.max_step_size, 1 - INITIAL_INTERVALS
    control.sample_count[0], control.noise[0] = 0, 0
    for gradient in control.block, control.recent, control.interval, control.previous_interval:
        gradient.fill(0)


@inline
def limit_step_size(control: State, energy: float) -> float:
    """The step size for a sample with this |y|^2. Sparse outputs lower it: their updates are large."""
    energies, weight = control.energies, max(1 / (control.sample_count[0] + 1), 5e-4)
    energies[0] += weight * (energy - energies[0])
    energies[1] += weight * (energy**2 - energies[1])
    return float(min(control.step_size[0], MAX_RELATIVE_UPDATE * energies[0] / (energies[1] + EPSILON)))


@inline
def add_gradient(control: State, f: Array, y: Array, step_size: float) -> None:
    """Account for one update, which was made with `step_size`."""
    noise = compute_energy(f) * compute_energy(y)
    for i in range(len(y)):
        add_scaled_conjugate(control.block[i], f[i], y)
        noise -= compute_power(f[i] * y[i])
    control.noise[0] += (noise - control.noise[0]) * 2 / (RECENT_BLOCKS * BLOCK_LENGTH)
    control.elapsed[0] += step_size
    control.sample_count[0] += 1
    if control.sample_count[0] % BLOCK_LENGTH == 0:
        excess = _measure_jump(control) - control.jump_threshold
        if excess > 0:  # In proportion, so that a false alarm has little effect.
            control.step_size[0] *= 1 + min(excess / 2, 1)
        elif control.elapsed[0] >= 1:
            # The cosine of a small matrix is noisy, so more is needed to raise mu.
            factor = math.exp(0.8 * (_correlate_intervals(control) - 0.05 - 1 / len(y) ** 2))
            control.step_size[0] = factor * max(step_size, control.step_size[0] / 2)
        control.step_size[0] = min(max(control.step_size[0], MIN_STEP_SIZE), control.max_step_size)


@inline
def _measure_jump(control: State) -> float:
    """End a block. Returns the log of the recent gradient's signal-to-noise ratio, minus its past mean."""
    energy, n = EPSILON, len(control.block)
    for i in range(n):
        for j in range(n):
            gradient = scale_by_real(control.block[i, j], (i != j) / BLOCK_LENGTH)
            control.block[i, j] = 0
            control.interval[i, j] += gradient
            control.recent[i, j] += scale_by_real(gradient - control.recent[i, j], 1 / RECENT_BLOCKS)
            energy += compute_power(control.recent[i, j])
    excess = math.log(energy / (abs(control.noise[0]) + EPSILON)) - control.log_baseline[0]
    control.log_baseline[0] += excess / min(control.sample_count[0] // BLOCK_LENGTH, BASELINE_BLOCKS)
    return float(excess)


@inline
def _correlate_intervals(control: State) -> float:
    """End an interval. Returns the cosine between its gradient and the previous interval's."""
    product, energy, previous_energy, n = 0.0, EPSILON, EPSILON, len(control.block)
    for i in range(n):
        for j in range(n):
            current, previous = control.interval[i, j], control.previous_interval[i, j]
            product += (current * previous.conjugate()).real
            energy += compute_power(current)
            previous_energy += compute_power(previous)
            control.previous_interval[i, j], control.interval[i, j] = current, 0
    control.elapsed[0] = 0
    return product / math.sqrt(energy * previous_energy)
