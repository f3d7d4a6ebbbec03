"""A tracker's compiled work on one block of symbols: filtering, validation and adaptation."""

import math
from collections import namedtuple

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled, inline
from flowbss.dsp import vectors
from flowbss.dsp.cholesky import solve_lower, solve_upper
from flowbss.dsp.radio.innovation import (
    MIN_NOISE,
    compute_blind_error,
    compute_decision_error,
    compute_ring_error,
)
from flowbss.dsp.radio.modulation import CMA, DECISION, PHASE, Modulation, estimate_noise
from flowbss.dsp.radio.symbols import compute_soft_decision, estimate_detector_slope, update_carrier
from flowbss.dsp.vectors import add_scaled, compute_energy, compute_power, dot, dot_conjugate, scale_by_real

SEARCHING, BLIND, DECIDING = range(3)
MISADJUSTMENT = 0.03
"""The excess error on a static channel, as a fraction of the minimum error."""
MAX_LOOP_GAIN = 0.4
MAX_MAGNITUDE = 6
"""No symbol comes near this. A click or a gain step is clipped to it."""

Layout = namedtuple("Layout", "channels outputs hop forward")
"""u starts with `forward` input values, and `hop` of them are new at each symbol."""
Block = namedtuple("Block", "y soft phasors variance")
"""Each is symbols x outputs. The soft decisions are on the carrier."""
Outputs = namedtuple("Outputs", "W gradient_sum carriers stages noise kurtosis loop_scale memory noise_ratio")
"""The entries of `create_receiver_state` that kernels use, each with a row for each output."""
Update = namedtuple("Update", "is_valid kurtosis errors step_sizes gains")
"""What each output learns from one block. The errors are on the carrier, and `gains` corrects the scale."""


@compiled
def equalize_block(
    samples: Array, layout: Layout, gate: float, s: Outputs, m: Modulation, block: Block, decisions: Array
) -> None:
    """Here `block.soft` starts with the past decisions. A window with less energy than `gate` is a gap."""
    (_, outputs, hop, forward), (y, feedback, phasors, variance) = layout, block
    W, carriers, stages, noise, loop_scale = s.W, s.carriers, s.stages, s.noise, s.loop_scale
    backward, feedback, points = W.shape[1] - forward, feedback.ravel(), m.points
    for k in range(len(y)):
        window, past = samples[k * hop : k * hop + forward], feedback[k * outputs : k * outputs + backward]
        is_active = compute_energy(window) > gate  # In a gap, feedback would oscillate by itself.
        for i in range(outputs):
            phasors[k, i] = carriers[i, PHASE]
            v = (dot(window, W[i, :forward]) + dot(past, W[i, forward:])) * phasors[k, i].conjugate()
            is_clipped = compute_power(v) > MAX_MAGNITUDE**2
            y[k, i] = v = v * (MAX_MAGNITUDE / abs(v)) if is_clipped else v
            decisions[k, i], soft, variance[k, i] = compute_soft_decision(points, v, m.noise_scale * noise[i])
            soft = scale_by_real(soft, 1.0 if is_active and not is_clipped else 0.0)
            past[backward - outputs + i] = soft * phasors[k, i]
            if m.phase_gain:
                gain = m.phase_gain * loop_scale[i] * (stages[i] != SEARCHING)
                slope = estimate_detector_slope(noise[i], m.handover_noise)
                update_carrier(carriers[i], v, soft, gain, slope)


@compiled
def validate_block(block: Block, forward: int, s: Outputs, is_valid: Array) -> None:
    """Measure each output's `noise_ratio`, and invalidate one that has a gain step."""
    y, soft, phasors, variance = block
    for i in range(len(s.W)):
        error = 0.0
        for k in range(len(y)):
            error += compute_power(y[k, i] - soft[k, i] * phasors[k, i].conjugate()) + variance[k, i]
        s.noise_ratio[i] = error / len(y) / s.noise[i] if s.stages[i] == DECIDING else 0
        power = compute_energy(y[:, i]) / len(y) / (1 + s.noise[i])
        is_valid[i] &= s.stages[i] != SEARCHING
        if is_valid[i] and not 0.7 <= power <= 1.4:  # Decisions mask a gain step, so it is undone at once.
            is_valid[i] = False
            for j in range(forward):
                s.W[i, j] /= math.sqrt(power)


@compiled
def update_covariance(R: Array, u: Array, first_rows: Array, hop: int, forward: int, weight: float) -> None:
    """Average in the mean of conj(u) u, given its rows for the oldest sample and decisions.

    The rest follow recursively, since one hop further into both windows is one symbol later in time.
    """
    sums, predecessors = np.empty_like(R), np.empty(len(R), np.int64)
    for a in range(len(R)):
        start, step = (0, hop) if a < forward else (forward, len(first_rows) - hop)
        predecessors[a] = c = a - step if a - step >= start else -1
        if c < 0:
            vectors.copy_vector(sums[a], first_rows[a - start + hop * (a >= forward)])
        for b in range(a + 1):
            d = predecessors[b]
            if c >= 0 and d >= 0:
                sums[a, b] = sums[c, d]
                sums[a, b] += u[-1, a].conjugate() * u[-1, b] - u[0, c].conjugate() * u[0, d]
            elif c >= 0:
                sums[a, b] = sums[b, a].conjugate()
            R[a, b] += scale_by_real(scale_by_real(sums[a, b], 1 / len(u)) - R[a, b], weight)
            R[b, a] = R[a, b].conjugate()


@compiled
def compute_update(block: Block, s: Outputs, m: Modulation, update: Update) -> None:
    """Fill in each output's errors, step size and gain, then update its noise and its stage."""
    (outputs, feedback, phasors, variances), (is_valid, kurtosis, errors, step_sizes, gains) = block, update
    count, noise, memory = len(outputs), s.noise, s.memory
    y, soft = np.empty(count, outputs.dtype), np.empty(count, outputs.dtype)
    for i in range(len(noise)):
        error, variance, is_deciding = errors[i], 0.0, s.stages[i] == DECIDING
        for k in range(count):
            y[k], soft[k] = outputs[k, i], feedback[k, i] * phasors[k, i].conjugate()
            variance += variances[k, i] / count
        if m.phase_gain:
            scale = s.loop_scale[i] * math.sqrt(_measure_coloration(y, soft) / 1.05 if is_valid[i] else 1.0)
            s.loop_scale[i] = max(min(scale, MAX_LOOP_GAIN / m.phase_gain), 1.0) if is_deciding else 1
        if is_deciding and m.rule == DECISION:
            compute_decision_error(error, y, soft, variance, noise[i])
        elif is_deciding and m.rule != CMA and noise[i] < m.ring_noise:
            compute_ring_error(error, y, m.radii, 3 - m.noise_scale)
        else:
            compute_blind_error(error, y, noise[i], m.is_improper, m.kurtosis)
        excess = s.W.shape[1] * compute_energy(error) / (count * count * noise[i])  # After a full step.
        steady_memory = max(excess / (2 * MISADJUSTMENT), 2.0)
        memory[i] = max(min(memory[i] + is_valid[i], (3 * memory[i] + steady_memory) / 4), 2.0)
        step_sizes[i], gains[i] = is_valid[i] / max(memory[i], math.sqrt(excess / (5 * MISADJUSTMENT))), 1
        for k in range(count):
            error[k] = scale_by_real(error[k] * phasors[k, i], is_valid[i] / count)
        if not is_valid[i]:
            continue
        s.kurtosis[i] += (kurtosis[i] - s.kurtosis[i]) * min(step_sizes[i], 0.1)
        blind_noise = estimate_noise(s.kurtosis[i], m.kurtosis)
        noise[i] = max(noise[i] * (3 + s.noise_ratio[i]) / 4 if is_deciding else blind_noise, MIN_NOISE)
        gain = math.sqrt(compute_energy(y) / count / (1 + noise[i]))
        if is_deciding:
            symbol_power = max(compute_energy(soft) / count + variance, MIN_NOISE)
            gain = dot_conjugate(y, soft).real / count / symbol_power
        gains[i] = min(max(gain, 0.5), 2.0) ** -max(step_sizes[i], 0.1)
        # Any sample lies near some point of a dense grid, so the noise that the kurtosis implies counts too.
        can_decide = max(noise[i], blind_noise - 0.04) < m.handover_noise * (1.25 if is_deciding else 1)
        s.stages[i] = DECIDING if can_decide else BLIND


@inline
def _measure_coloration(y: Array, soft: Array) -> float:
    """About 1 if the phase errors are white, as they are in a loop with enough bandwidth."""
    coherent = incoherent = 0.0
    for start in range(0, len(y), 4):
        total = 0.0
        for k in range(start, start + 4):
            error = (y[k] * soft[k].conjugate()).imag
            total, incoherent = total + error, incoherent + error * error
        coherent += total * total
    return coherent / max(incoherent, 1e-300)


@compiled
def regularize_covariance(R: Array, indices: Array, layout: Layout, result: Array) -> None:
    """The lower triangle at `indices`. Each gets a ridge from the power of its channel or its output."""
    channels, outputs, _, forward = layout
    ridges, groups = np.zeros(channels + outputs), np.empty(len(R), np.int64)
    for a in indices:
        groups[a] = a % channels if a < forward else channels + (a - forward) % outputs
        ridges[groups[a]] = max(ridges[groups[a]], 1e-9 * R[a, a].real)
    for a in range(len(indices)):
        for b in range(a + 1):
            result[a, b] = R[indices[a], indices[b]]
        result[a, a] += ridges[groups[indices[a]]] or 1.0


@compiled
def apply_newton_steps(
    L: Array, indices: Array, sizes: Array, cross: Array, gradients: Array, update: Update, s: Outputs
) -> None:
    """Solve each output's normal equations on its first `sizes[i]` indices, whose covariance is L L^H.

    `cross` is the correlation of each output with u.
    """
    W, gradient_sum, scratch = s.W, s.gradient_sum, np.empty((3, len(indices)), s.W.dtype)
    for i in range(len(W)):
        size, step_size, gain = sizes[i], update.step_sizes[i], update.gains[i]
        w, gradient, previous = scratch[0, :size], scratch[1, :size], scratch[2, :size]
        for a, index in enumerate(indices[:size]):
            w[a], gradient[a], previous[a] = cross[i, index], gradients[i, index], gradient_sum[i, index]
        for row in range(3):
            solve_lower(L, scratch[row, :size])
        add_scaled(w, step_size, gradient)
        solve_upper(L, w)
        for j in range(W.shape[1]):
            W[i, j] *= size == 0
            gradient_sum[i, j] = scale_by_real(gradient_sum[i, j], 1 - step_size) + gradients[i, j]
        for a in range(size):
            W[i, indices[a]] = scale_by_real(w[a], gain)
        # Significantly correlated gradients mean that W lags behind the channel, so its memory shortens.
        energy, dimension_count = compute_energy(gradient) * compute_energy(previous), size * W.itemsize // 8
        z_score = dot_conjugate(gradient, previous).real * math.sqrt(dimension_count / max(energy, 1e-300))
        s.memory[i] *= math.exp(-0.1 * min(max(z_score - 1, 0.0), 4.0))
