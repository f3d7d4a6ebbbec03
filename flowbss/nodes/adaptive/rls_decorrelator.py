"""Temporal decorrelation by recursive least squares, with variable forgetting."""

import math
from typing import ClassVar

import numpy as np
from pydantic import Field

from flowbss.arrays import Array, allocate_zeros
from flowbss.compiler.jit import inline
from flowbss.dsp.cholesky import factorize_cholesky, solve_lower, solve_upper
from flowbss.dsp.delay_line import create_delay_line, get_window, push_sample
from flowbss.dsp.vectors import add_scaled, add_scaled_conjugate, compute_energy, copy_vector, dot_conjugate
from flowbss.errors import SignalError
from flowbss.node import Context, Node, Results, Symbol
from flowbss.nodes._deconvolution import check_tap_count
from flowbss.plots import Plot, Responses
from flowbss.signals import Signal
from flowbss.state import Entries, State, rename_entries

WARM_UP_BLOCKS, MIN_MEMORY_BLOCKS = 4, 8
DRIFT_DECAY, DRIFT_THRESHOLD = 0.9, 2.5
"""The drift statistic's forgetting factor for each block, and the z-score above which the memory shortens."""
MIN_POWER_RATIO = 0.03
"""A block with less than this fraction of the mean power is no evidence of drift."""
MAX_POWER_GAIN = 4.0
"""A prediction error with more than this times the energy of all its lags is from an outdated filter."""


class RLSDecorrelator(Node):
    """Inverts a minimum-phase channel by linear prediction.

    The output is the prediction error, y(k) = x(k) - sum of A_p x(k - p) for p from 1 to `order`. For white
    sources that is an instantaneous mixture of them, which an `ICAStage` can separate. Only each source's
    first path remains, so that must be well above the noise.

    The A_p are the least-squares solution with exponential forgetting. The correlations are updated at every
    sample, and solved once in a block of about 2 x order x channels samples. No inverse is propagated, so
    rounding errors don't accumulate. While successive updates are correlated the channel is changing, and
    the memory shortens. Silence leaves the filter unchanged. The output is zero until four blocks are
    learned, and is limited to twice the norm of the samples that it is computed from. The result `memory`
    is the effective sample count of the current filter.

    Example:
        samples: 2000
        nodes:
          source: {type: Source, signal: binary, channels: 1}
          channel: {type: FIRChannel, taps: [1, 0.5, 0.2]}
          decorrelator: {type: RLSDecorrelator, order: 8}
        edges:
          - source -> channel -> decorrelator -> output
    """

    role = "separator"
    outputs: ClassVar = {
        "output": "The prediction error.",
        "weights": "I and each -A_p: lags x outputs x inputs.",
    }
    optional = ("weights",)
    tunable_parameters = ("memory", "shrink")

    order: int = Field(20, ge=1, le=2047, description="The number of past samples in the prediction.")
    memory: float = Field(50_000, ge=100, le=1e12, description="The time constant without drift, in samples.")
    shrink: bool = Field(True, description="Shrink insignificant lags, which learns a sparse channel sooner.")

    def _get_block_length(self, channels: int) -> int:
        return max(64, 2 * self.order * channels)

    def describe(self, context: Context) -> Signal:
        channels, length = context.input.channels, context.training_length
        check_tap_count(channels, self.order)
        if length and length <= (min_length := WARM_UP_BLOCKS * self._get_block_length(channels)):
            raise SignalError(
                f"too few samples: the input has {length:,}, and {channels} channels need more than "
                f"{min_length:,} for a filter of order {self.order}. Use a longer recording or a lower order."
            )
        return context.input.mixed()

    def count_weights(self, context: Context) -> int:
        return (self.order + 1) * context.input.channels**2

    def describe_symbol(self) -> Symbol:
        return Symbol("adaptive")

    def initial_state(self, context: Context) -> State:
        m, dtype = context.input.channels, context.input.double
        n, block_length = self.order * m, self._get_block_length(m)
        return State(
            delay_line=create_delay_line(m + n, m, dtype),
            weights=allocate_zeros((m, n), dtype),  # conj([A_1 ... A_order])
            unshrunk_weights=allocate_zeros((m, n), dtype),
            R=allocate_zeros((m + n, m + n), dtype),  # the stacked lags' correlations, lower triangle
            effective_count=allocate_zeros(1),  # of the samples in R
            block_count=allocate_zeros(1, np.int64),
            sample_index=allocate_zeros(1, np.int64),  # in the block
            products=allocate_zeros((m, m + n), dtype),  # the first m columns of block_R
            initial_window=allocate_zeros(m + n, dtype),  # at the start of the block
            trend=allocate_zeros((m, n), dtype),
            drift=allocate_zeros(2),  # the correlation of updates with their trend, and its variance
        ).add_transient(
            block_length=block_length,
            shrink=self.shrink,
            forgetting_factor=math.exp(-block_length / max(self.memory, 2 * block_length)),
            block_R=allocate_zeros((m + n, m + n), dtype),
            L=allocate_zeros((n, n), dtype),
            updates=allocate_zeros((m, n), dtype),  # of the weights, in whitened coordinates
            lag_snr=allocate_zeros(self.order),  # each lag's energy over its estimation variance
        )

    def migrate_state(self, entries: Entries, version: int, context: Context) -> Entries:
        entries = rename_entries(entries, delay_line="line", initial_window="before", sample_index="filled")
        entries = rename_entries(entries, unshrunk_weights="exact", drift="evidence")
        return rename_entries(entries, effective_count="weight", block_count="blocks")

    @staticmethod
    def step(s: State, x: Array, y: Array, weights: Array, learn: bool) -> None:
        m = len(x)
        if s.sample_index[0] == 0:
            copy_vector(s.initial_window, get_window(s.delay_line))
        X = push_sample(s.delay_line, x)
        for i in range(m):  # The first filters are inaccurate, and their output would bias a later stage.
            y[i] = X[i] - dot_conjugate(X[m:], s.weights[i]) if s.block_count[0] >= WARM_UP_BLOCKS else 0
        _limit_output(y, X)
        if learn:
            for i in range(m):
                add_scaled(s.products[i], X[i].conjugate(), X)
            s.sample_index[0] += 1
        if s.sample_index[0] == s.block_length:
            _learn_from_block(s, X)
        if s.sample_index[0] == s.block_length or not learn:
            s.sample_index[0] = 0
            s.products.fill(0)
        _emit_weights(weights, s.weights)

    def response(self, state: State, context: Context, lags: int) -> Array:
        m = len(state.weights)
        taps = np.hstack([np.eye(m), -state.weights.conj()]).reshape(m, -1, m)
        return taps.transpose(1, 0, 2)[:lags]

    def results(self, state: State, context: Context) -> Results:
        return {
            "memory": round(state.effective_count[0]),
            "weights": self.response(state, context, self.order + 1),
        }

    def plots(self, state: State, context: Context) -> list[Plot]:
        return [Responses("Prediction-error filter", self.response(state, context, self.order + 1), "W")]


@inline
def _emit_weights(weights: Array, conjugate_A: Array) -> None:
    m = len(conjugate_A)
    for index in range(len(weights)):
        p, i, j = index // (m * m), index // m % m, index % m
        weights[index] = -conjugate_A[i, (p - 1) * m + j].conjugate() if p else 1.0 * (i == j)


@inline
def _limit_output(y: Array, X: Array) -> None:
    energy = compute_energy(y)
    if energy > MAX_POWER_GAIN * compute_energy(X[: 2 * len(y)]):  # Two lags usually suffice to pass.
        gain = min(math.sqrt(MAX_POWER_GAIN * compute_energy(X) / energy), 1.0)
        for i in range(len(y)):
            y[i] *= gain


@inline
def _learn_from_block(s: State, X: Array) -> None:
    power, mean_power, count = 0.0, 0.0, max(s.effective_count[0], 1.0)
    for i in range(len(s.products)):
        power += s.products[i, i].real / s.block_length
        mean_power += s.R[i, i].real / count
    if power == 0:
        return
    s.block_count[0] += 1
    is_low_power = power < MIN_POWER_RATIO * mean_power
    excess = 0.0 if is_low_power else max(s.drift[0] / math.sqrt(s.drift[1] + 1e-300) - DRIFT_THRESHOLD, 0.0)
    decay = max(math.exp(-0.1 * excess**2), min(MIN_MEMORY_BLOCKS * s.block_length / count, 1.0))
    _add_block(s, X, decay * s.forgetting_factor)
    _solve_normal_equations(s, max(power, mean_power))
    if not is_low_power:
        _update_drift(s, max(power, mean_power))


@inline
def _add_block(s: State, X: Array, decay: float) -> None:
    """R = decay R + the block's correlations, which follow from their first columns."""
    m, block_R = len(s.products), s.block_R
    for a in range(len(X)):
        for b in range(min(m, a + 1)):
            block_R[a, b] = s.products[b, a]
        if a >= m:  # One lag further back, the block gains a sample at its start and loses one at its end.
            row = block_R[a, m : a + 1]
            copy_vector(row, block_R[a - m])
            add_scaled_conjugate(row, s.initial_window[a - m], s.initial_window)
            add_scaled_conjugate(row, -X[a - m], X)
        for b in range(a + 1):
            s.R[a, b] = decay * s.R[a, b] + block_R[a, b]
    s.effective_count[0] = decay * s.effective_count[0] + s.block_length


@inline
def _solve_normal_equations(s: State, power: float) -> None:
    """A ridge regularizes them for a short memory, and for dead or repeated channels."""
    m, n = s.weights.shape
    L, floor = s.L, 1e-20 * power * s.effective_count[0]
    ridge = 1e-9 + 0.3 * (n / s.effective_count[0]) ** 2
    for a in range(n):
        copy_vector(L[a, : a + 1], s.R[m + a, m:])
        L[a, a] += ridge * L[a, a] + floor
    factorize_cholesky(L, floor)
    for i in range(m):
        weights, unshrunk, update = s.weights[i], s.unshrunk_weights[i], s.updates[i]
        for a in range(n):
            update[a] = 0
            add_scaled_conjugate(update[: a + 1], -unshrunk[a], L[a])
            weights[a] = s.R[m + a, i]
        solve_lower(L, weights)
        add_scaled(update, 1.0, weights)
        copy_vector(unshrunk, weights)
        solve_upper(L, unshrunk)
    if s.shrink:
        _shrink_weights(s)
    for i in range(m):
        solve_upper(L, s.weights[i])


@inline
def _shrink_weights(s: State) -> None:
    """James-Stein shrinkage of each lag. The weights are whitened, so their estimation variance is known."""
    m, lag_snr = len(s.weights), s.lag_snr
    lag_snr.fill(0)
    for i in range(m):
        variance = (s.R[i, i].real - compute_energy(s.weights[i])) / s.effective_count[0]
        for p in range(len(lag_snr) if variance > 0 else 0):
            lag_snr[p] += compute_energy(s.weights[i, p * m : (p + 1) * m]) / (variance * m * m)
    for i in range(m):
        for a in range(len(lag_snr) * m):
            s.weights[i, a] *= 1 - 1 / max(lag_snr[a // m], 1.0)


@inline
def _update_drift(s: State, power: float) -> None:
    """Successive least-squares updates are correlated only if the channel is changing."""
    m, n = s.weights.shape
    scale = math.sqrt(s.effective_count[0] / power)
    s.drift[0] *= DRIFT_DECAY
    s.drift[1] *= DRIFT_DECAY**2
    for a in range(n):
        correlation = 0.0
        for i in range(m):
            update = scale * s.updates[i, a]
            correlation += (update * s.trend[i, a].conjugate()).real
            s.trend[i, a] = DRIFT_DECAY * s.trend[i, a] + update
        s.drift[0] += correlation
        s.drift[1] += correlation**2
