"""Normalized LMS with a gradient-adaptive step size (Benveniste, Metivier and Priouret).

Psi is the derivative of W with respect to mu, so z = Psi u is that of y. A larger mu would have given a
smaller error if z and e are correlated, and log mu follows their correlation coefficient.
"""

import math

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import inline
from flowbss.compiler.simd import copy_padded
from flowbss.dsp.delay_line import push_sample
from flowbss.dsp.simd_kernels import axpby_conjugate, dot
from flowbss.dsp.vectors import compute_energy, compute_power
from flowbss.node import Context
from flowbss.nodes._adaptation import emit_taps
from flowbss.nodes.adaptive.adaptive_filter._parameters import AdaptiveFilterParameters, apply_filter
from flowbss.state import State

MIN_STEP_SIZE, MAX_STEP_SIZE = 1e-3, 1.0
MAX_POWER_RATIO = 1e3
"""Of y to d. Above it, W has been fitted to noise while the input was nearly silent, and restarts."""


class VariableStepLMS(AdaptiveFilterParameters):
    def initial_state(self, context: Context) -> State:
        state = super().initial_state(context)
        state.Psi, state.mu = copy_padded(state.W, state.W.dtype), np.full(len(state.W), MAX_STEP_SIZE)
        state.e_power, state.z_power, state.d_power = np.zeros((3, len(state.W)))
        state.mean_energy, state.update_count = np.zeros((2, 1))
        return state.mark_padded(Psi=state.past.size).add_transient(rho=1 / (state.past.size + 16))

    @staticmethod
    def step(s: State, x: Array, d: Array, y: Array, error: Array, weights: Array, learn: bool) -> None:
        u = push_sample(s.past, x)
        apply_filter(s, u, d, y, error)
        energy = compute_energy(u)
        if learn and energy > 0:
            s.update_count[0] += 1
            averaging_rate = max(s.rho / 16, 1 / s.update_count[0])
            s.mean_energy[0] += averaging_rate * (energy - s.mean_energy[0])
            scale = 1 / max(energy, s.mean_energy[0])  # A pause in the input does not amplify the noise in d.
            for i in range(len(y)):
                e, z, d_power = s.e[i], dot(s.Psi[i], u), compute_power(d[i] * np.float64(1))
                s.d_power[i] += averaging_rate * (d_power - s.d_power[i])
                if compute_power(d[i] - e) > MAX_POWER_RATIO * max(d_power, s.d_power[i]):
                    _restart_output(s, i)
                    continue
                _adapt_step_size(s, i, e, z)
                axpby_conjugate(s.W[i], 1.0, scale * s.mu[i] * e, u)
                axpby_conjugate(s.Psi[i], 1.0, scale * (e - s.mu[i] * z), u)
        emit_taps(weights, s.W, len(x))


@inline
def _adapt_step_size(s: State, i: int, e: complex, z: complex) -> None:
    s.e_power[i] += s.rho * (compute_power(e) - s.e_power[i])
    s.z_power[i] += s.rho * (compute_power(z) - s.z_power[i])
    norm = math.sqrt(s.e_power[i] * s.z_power[i])
    if norm > 0:
        change = min(max(s.rho * (e * z.conjugate()).real / norm, -0.5), 0.5)
        s.mu[i] = min(max(s.mu[i] * (1 + change), MIN_STEP_SIZE), MAX_STEP_SIZE)


@inline
def _restart_output(s: State, i: int) -> None:
    for j in range(s.W.shape[1]):
        s.W[i, j] = s.Psi[i, j] = 0
    s.mu[i], s.e_power[i], s.z_power[i] = MAX_STEP_SIZE, 0.0, 0.0
