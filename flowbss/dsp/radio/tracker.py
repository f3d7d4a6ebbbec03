"""A receiver's filters, which track their sources by one Newton step for each block of symbols.

Each output is v(k) = W u(k), where u holds the input's window and the soft decisions so far. All of these
are on the carrier, so W is constant under a carrier offset, and only the slicer's input is derotated.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import DTypeLike

from flowbss.arrays import Array, allocate_zeros
from flowbss.dsp.cholesky import solve_rows
from flowbss.dsp.radio import kernels
from flowbss.dsp.radio.acquisition import find_carrier
from flowbss.dsp.radio.band import resolve_frequency, wrap_frequency
from flowbss.dsp.radio.kernels import DECIDING, SEARCHING, Block, Layout, Outputs, Update
from flowbss.dsp.radio.modulation import FREQUENCY, PHASE, Modulation, remove_modulation
from flowbss.dsp.radio.search import compute_kurtosis, compute_kurtosis_error, normalize_power
from flowbss.state import State

BLOCK_SIZE = 256
CHECK_INTERVAL = 1024
"""Symbols between two checks that each output is locked to a distinct source."""
HISTORY_SIZE = 16384
"""The most symbols that a search uses."""
MAX_SPECTRUM_SYMBOLS = 2048


def create_receiver_state(
    channels: int, outputs: int, taps: int, stride: int, feedback: int, dtype: DTypeLike
) -> State:
    size = taps * channels + (feedback + 1) * outputs
    return State(
        samples=allocate_zeros((taps + HISTORY_SIZE * stride, channels), dtype),  # A window, then history.
        packet_history=np.zeros((0, channels), dtype),  # Unlike `samples`, it continues through gaps.
        is_packet_mode=False,
        sample_count=0,
        symbol_count=0,
        next_search=CHECK_INTERVAL,
        is_settled=np.zeros(outputs, bool),  # Whether an output's delay is final.
        soft=np.zeros((feedback + BLOCK_SIZE, outputs), dtype),
        y=np.zeros((BLOCK_SIZE, outputs), dtype),
        phasors=np.ones((HISTORY_SIZE, outputs), dtype),
        variance=np.zeros((BLOCK_SIZE, outputs)),
        W=np.zeros((outputs, size), dtype),
        covariance=allocate_zeros((size, size), dtype),
        covariance_count=0,
        power=0.0,
        learned_power=0.0,
        carriers=np.ones((outputs, 2), dtype),
        band_centers=np.zeros(outputs),  # In cycles a symbol, with the whole cycles that `carriers` lacks.
        is_resolved=np.zeros(outputs, bool),  # Whether the spectrum has confirmed the carrier's frequency.
        loop_scale=np.ones(outputs),  # Multiplies `phase_gain`, to track phase noise.
        stages=np.full(outputs, SEARCHING),
        noise=np.ones(outputs),
        kurtosis=np.zeros(outputs),
        kurtosis_at_lock=np.zeros(outputs),
        gradient_sum=np.zeros((outputs, size), dtype),
        memory=np.zeros(outputs),  # In blocks.
        noise_ratio=np.zeros(outputs),  # The last block's noise over `noise`.
        invalid_count=np.zeros(outputs, int),  # Consecutive blocks that an output could not learn from.
    )


class Tracker:
    """The methods over a receiver's state. Windows and fed-back decisions are oldest first."""

    def __init__(self, state: State, modulation: Modulation, stride: int) -> None:
        self.state, self.modulation, self.stride = state, modulation, stride
        self.taps, self.feedback = len(state.samples) - HISTORY_SIZE * stride, len(state.soft) - BLOCK_SIZE
        self.channel_count, self.output_count = state.samples.shape[1], len(state.W)
        self.forward, self.span = self.taps * self.channel_count, -(-self.taps // stride)
        self.layout = Layout(self.channel_count, len(state.W), stride * self.channel_count, self.forward)
        self.outputs = Outputs._make(map(vars(state).get, Outputs._fields))

    def get_windows(self, count: int) -> Array:
        """The input's window at each of the last `count` symbols."""
        s = self.state
        samples = s.samples[(s.symbol_count - count + 1) * self.stride : s.sample_count + self.taps]
        return view_windows(samples, self.forward, self.layout.hop)

    def reacquire_carrier(self, i: int, count: int) -> bool:
        """Reset output i's carrier, if its loop has lost it over the last `count` symbols."""
        s, n = self.state, self.modulation.symmetry
        v = normalize_power(self.get_windows(count) @ self.compute_linear_filters()[i])
        tone = remove_modulation(v * np.sqrt(1 + s.noise[i]), s.noise[i], self.modulation)
        (phasor, reverse_step), amplitude = find_carrier(tone[::-1], self.modulation)
        phasors = s.phasors[s.symbol_count - count : s.symbol_count, i]
        if not amplitude or (tone * phasors**-n).real.mean() > 0.7 * amplitude:
            return False
        self.correct_carrier(i, np.array([phasor, 1]) / reverse_step)
        s.is_resolved[i] = False
        return True

    def correct_carrier(self, i: int, carrier: Array) -> None:
        """Give output i the equivalent of `carrier` that is nearest to its phase and its band's center."""
        s, n = self.state, self.modulation.symmetry
        expected = np.array([s.carriers[i, PHASE], np.exp(2j * np.pi * s.band_centers[i])])
        steps = np.round(np.angle(expected / carrier) * n / (2 * np.pi))
        s.carriers[i] = carrier * np.exp(2j * np.pi * steps / n)

    def get_frequencies(self) -> Array:
        """Each output's carrier offset, in cycles a symbol."""
        s = self.state
        offsets = np.angle(s.carriers[:, FREQUENCY]) / (2 * np.pi) - s.band_centers
        return np.asarray(s.band_centers + wrap_frequency(offsets, 1))

    def resolve_carriers(self, is_selected: Array, windows: Array) -> None:
        """Move each selected output's carrier to the center of its source's band in these windows."""
        s, m = self.state, self.modulation
        outputs = np.flatnonzero(is_selected & (s.stages != SEARCHING))
        if not (len(outputs) and m.phase_gain and 1 < self.stride <= self.taps):
            return
        windows, filters = (
            np.ascontiguousarray(windows[-MAX_SPECTRUM_SYMBOLS:]),
            self.compute_linear_filters(),
        )
        for i in outputs:
            y = windows @ filters[i]
            response = np.abs(y.conj() @ windows).reshape(self.taps, -1).sum(1)  # Its peak aligns x with y.
            start = min(int(response.argmax()), self.taps - self.stride) * self.channel_count
            x = windows[:, start : start + self.layout.hop].reshape(-1, self.channel_count)
            current = float(self.get_frequencies()[i])
            frequency, s.is_resolved[i] = resolve_frequency(x, y, current, m.symmetry)
            if s.is_resolved[i] or frequency != current:
                s.band_centers[i] = frequency
                s.carriers[i, FREQUENCY] *= np.exp(2j * np.pi * (frequency - current))

    def validate_outputs(self, block: Block, kurtosis: Array) -> Array:
        """Which outputs can learn from this block, in which they have this kurtosis."""
        s, m = self.state, self.modulation
        is_valid: Array = kurtosis < 0.5 * s.kurtosis + 2 * compute_kurtosis_error(s.y)
        kernels.validate_block(block, self.forward, self.outputs, is_valid)
        count = s.symbol_count & -s.symbol_count  # A weak tone needs a long segment: a power of two.
        for i, stage in enumerate(s.stages.tolist()):
            is_weak = stage != SEARCHING and count >= CHECK_INTERVAL and s.noise[i] > m.handover_noise / 5
            if m.phase_gain and (is_weak or s.noise_ratio[i] > 1.5):
                is_valid[i] &= not self.reacquire_carrier(i, count if is_weak else BLOCK_SIZE)
            s.invalid_count[i] = s.invalid_count[i] + 1 if stage != SEARCHING and not is_valid[i] else 0
        return is_valid

    def adapt_filters(self, power: float) -> None:
        s, size, hop = self.state, len(self.state.covariance), min(self.layout.hop, self.forward)
        phasors = s.phasors[s.symbol_count - BLOCK_SIZE : s.symbol_count]
        block = Block(s.y, s.soft[self.feedback :], phasors, s.variance)
        kurtosis = compute_kurtosis(s.y, self.modulation.is_improper)
        if not (is_valid := self.validate_outputs(block, kurtosis)).any():
            return
        past = view_windows(s.soft, size - self.forward, self.output_count)
        u = np.concatenate([self.get_windows(BLOCK_SIZE), past], axis=1)
        first_rows = np.concatenate([u[:, :hop], s.soft[:BLOCK_SIZE]], axis=1).conj().T @ u
        s.covariance_count = min(s.covariance_count + BLOCK_SIZE, max(4 * BLOCK_SIZE, 16 * size))
        weight = BLOCK_SIZE / s.covariance_count
        kernels.update_covariance(s.covariance, u, first_rows, hop, self.forward, weight)
        s.learned_power += (power - s.learned_power) * weight
        if s.covariance_count < 3 * size:
            return
        update = Update(is_valid, kurtosis, np.empty(s.y.T.shape, u.dtype), *np.empty((2, self.output_count)))
        kernels.compute_update(block, self.outputs, self.modulation, update)
        indices, sizes = _select_regressors(tuple(s.stages.tolist()), self.forward, self.feedback)
        L, gradients = self.factorize_covariance(indices), (update.errors.conj() @ u).conj()
        kernels.apply_newton_steps(L, indices, sizes, s.W @ s.covariance.T, gradients, update, self.outputs)

    def factorize_covariance(self, indices: Array) -> Array:
        submatrix = np.zeros((len(indices), len(indices)), self.state.covariance.dtype)
        kernels.regularize_covariance(self.state.covariance, indices, self.layout, submatrix)
        return np.linalg.cholesky(submatrix)

    def compute_linear_filters(self) -> Array:
        """For each output, its least-squares approximation without feedback."""
        s = self.state
        filters: Array = s.W[:, : self.forward].copy()
        if (has_feedback := s.W[:, self.forward :].any(axis=1)).any():
            projections = s.W[has_feedback] @ s.covariance[: self.forward].T
            solve_rows(self.factorize_covariance(np.arange(self.forward)), projections)
            filters[has_feedback] = projections
        return filters


@lru_cache(maxsize=64)
def _select_regressors(stages: tuple[int, ...], forward: int, feedback: int) -> tuple[Array, Array]:
    """The indices of u in use, and each output's prefix length, so that one Cholesky factor serves all.

    Only a deciding output gets decisions, and of the current symbol's only those already made.
    """
    is_locked, is_fed = np.array(stages) != SEARCHING, (np.array(stages) == DECIDING) & (feedback > 0)
    indices = np.concatenate([np.arange(forward), forward + np.flatnonzero(np.tile(is_fed, feedback + 1))])
    return indices, is_locked * forward + is_fed * (feedback * is_fed.sum() + is_fed.cumsum() - 1)


def view_windows(samples: Array, size: int, hop: int) -> Array:
    shape = (samples.size - size) // hop + 1, size
    return np.ndarray(shape, samples.dtype, samples, strides=(hop * samples.itemsize, samples.itemsize))
