"""The published rules: one gradient step of a fixed size for each symbol, in the signal's precision.

The update g conj(u) of W is deferred by one symbol, and the output is corrected for it exactly:

    (W + g conj(u(k-1))) u(k) = W u(k) + g conj(u(k-1)) u(k)

So the processor can begin on a symbol before it has the last one's error. W's last row is conj(u(k-1)).
"""

from typing import Any

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import inline
from flowbss.compiler.simd import allocate_padded
from flowbss.dsp.delay_line import create_delay_line, get_window, push_sample
from flowbss.dsp.radio.modulation import PHASE, remove_modulation
from flowbss.dsp.radio.symbols import find_nearest_point, update_carrier
from flowbss.dsp.simd_kernels import add_scaled, axpby_conjugate, copy_conjugate, dot, matvec
from flowbss.dsp.vectors import compute_power, scale_by_real
from flowbss.node import Context, Results, Step
from flowbss.nodes._adaptation import add_step_size_entries, advance_step_size, create_step_size
from flowbss.nodes.radio.equalizer._parameters import RECENT_COUNT, EqualizerParameters, get_recent_outputs
from flowbss.state import Entries, State


class GradientEqualizer(EqualizerParameters):
    state_version = 2

    def initial_state(self, context: Context) -> State:
        """A symbol's samples enter the line together, so W's columns are in reverse order of arrival."""
        signal, state, m = context.input, super().initial_state(context), self.get_modulation(context.input)
        channels, count, dtype = signal.channels, self.count_outputs(signal), signal.dtype
        size, feedback_size = self.tap_count * channels, self.feedback_lags * count
        state.B, real = allocate_padded((count, feedback_size), dtype), np.finfo(dtype).dtype
        state.W = allocate_padded((count + 1, size), dtype)
        state.W[range(count), size - 1 - self.tap_count // 2 * channels - np.arange(count)] = 1
        state.line = create_delay_line(size, self.samples_per_symbol * channels, dtype)
        state.past = create_delay_line(feedback_size, 1, dtype)
        state.g, state.carriers = np.zeros(count, dtype), np.ones((count, 2), dtype)
        state.step_size = create_step_size(self.learning_rate)
        return state.mark_padded(W=size, B=feedback_size).add_transient(
            v=np.zeros(count + 1, dtype),
            decision=np.zeros(1, dtype),
            points=m.points.astype(dtype),
            R=np.array(m.radii**2 if self.rule == "radius" else [np.mean(np.abs(m.points) ** 4)], real),
            thresholds=np.array(((m.radii[1:] + m.radii[:-1]) / 2) ** 2, real),
            channels=channels,
            phase_gain=m.phase_gain,
        )

    def migrate_state(self, entries: Entries, version: int, context: Context) -> Entries:
        return add_step_size_entries(entries)

    def choose_step(self, context: Context) -> Step:
        return step_decision_rule if self.rule == "decision" else step_blind_rule

    def get_weights(self, state: State, context: Context) -> Array:
        W = state.W[:-1] + np.outer(state.g, state.W[-1])
        return self.format_taps(W[:, state.line.size - 1 :: -1])

    def response(self, state: State, context: Context, lags: int) -> Array | None:
        if self.samples_per_symbol > 1 or self.feedback_lags:
            return None
        W = state.W[:-1] + np.outer(state.g, state.W[-1])
        return self.format_response(W[:, state.line.size - 1 :: -1], state, lags)

    def results(self, state: State, context: Context) -> Results:
        if not state.count[0]:
            return {}
        m, noise = self.get_modulation(context.input), []
        for y in get_recent_outputs(state).T:
            if context.input.is_complex:  # The blind rules leave the phase arbitrary.
                y = y * np.exp(-1j * np.angle(remove_modulation(y, 0, m).sum()) / m.symmetry)
            noise.append(compute_power(y[:, None] - m.points).min(1).mean())
        return self.format_results(np.array(noise), state, context)


@inline
def filter_input(state: State, x: Array) -> None:
    """Filter one symbol's samples into `state.v`, and apply the deferred update."""
    u, W, v = push_sample(state.line, x[::-1]), state.W, state.v
    matvec(v, W, u)
    for i in range(len(state.g)):
        v[i] += state.g[i] * v[-1]
        add_scaled(W[i], state.g[i], W[-1])
    copy_conjugate(W[-1], u)
    state.count[0] += 1


@inline
def emit_output(state: State, i: int, v: Any, y: Array, decisions: Array, must_slice: bool) -> Any:
    """Derotate the filter's output, and slice it only if something reads the decision."""
    if state.phase_gain:
        v = v * state.carriers[i, PHASE].conjugate()
    y[i] = state.recent[state.count[0] & (RECENT_COUNT - 1), i] = v
    decision = find_nearest_point(state.points, v) if must_slice or len(decisions) or state.phase_gain else v
    if len(decisions):
        decisions[i] = decision
    if state.phase_gain:
        update_carrier(state.carriers[i], v, decision, state.phase_gain, 0.25)
    return decision


@inline
def compute_dispersion(state: State, v: Any) -> Any:
    """R - |y|^2 for the nearest ring. The constant-modulus rule has one ring."""
    power, R = compute_power(v), state.R[0]
    for ring in range(1, len(state.R)):
        if power < state.thresholds[ring - 1]:
            break
        R = state.R[ring]
    return R - power


@inline
def compute_step_size(state: State, learn: bool) -> Any:
    """mu, in the signal's precision."""
    return state.R.dtype.type(advance_step_size(state.step_size) if learn else 0.0)


@inline
def emit_weights(weights: Array, state: State) -> None:
    """W with its deferred update."""
    if len(weights):
        W, count, channels = state.W, len(state.g), state.channels
        for p in range(state.line.size // channels):
            for i in range(count):
                for j in range(channels):
                    column = (p + 1) * channels - 1 - j
                    weights[(p * count + i) * channels + j] = W[i, column] + state.g[i] * W[-1, column]


def step_blind_rule(state: State, x: Array, y: Array, decisions: Array, weights: Array, learn: bool) -> None:
    filter_input(state, x)
    mu = compute_step_size(state, learn)
    for i in range(len(y)):
        v = state.v[i]
        state.g[i] = scale_by_real(scale_by_real(v, mu), compute_dispersion(state, v))
        emit_output(state, i, v, y, decisions, False)
    emit_weights(weights, state)


def step_decision_rule(
    state: State, x: Array, y: Array, decisions: Array, weights: Array, learn: bool
) -> None:
    filter_input(state, x)
    mu = compute_step_size(state, learn)
    for i in range(len(y)):
        past, phasor = get_window(state.past), state.carriers[i, PHASE]
        v = state.v[i] + dot(state.B[i], past)
        state.decision[0] = emit_output(state, i, v, y, decisions, True) * phasor
        state.g[i] = scale_by_real(state.decision[0] - v, mu)
        if len(past):
            axpby_conjugate(state.B[i], 1.0, state.g[i], past)
        push_sample(state.past, state.decision)
    emit_weights(weights, state)
