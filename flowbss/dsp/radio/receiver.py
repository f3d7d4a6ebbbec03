"""A receiver that needs no tuning: it finds sources, tracks them, and searches again if one is lost."""

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.radio import search
from flowbss.dsp.radio.acquisition import acquire_lock, optimize_delays
from flowbss.dsp.radio.kernels import BLIND, DECIDING, SEARCHING, Block, equalize_block
from flowbss.dsp.radio.modulation import estimate_noise
from flowbss.dsp.radio.search import Segment, compute_kurtosis, compute_kurtosis_error
from flowbss.dsp.radio.tracker import BLOCK_SIZE, CHECK_INTERVAL, HISTORY_SIZE, Tracker

GAP_POWER_RATIO = 1 / 16
MAX_POWER_RATIO = 4
"""A block whose power differs from the last by this factor is a gap, a click or a new signal."""


class Receiver(Tracker):
    """It adapts only at the ends of blocks, so chunk sizes make no difference."""

    def process_chunk(self, x: Array, learn: bool) -> tuple[Array, Array]:
        """The estimates and decisions for the symbols that these samples complete."""
        s, position = self.state, 0
        shape = (s.sample_count + len(x)) // self.stride - s.symbol_count, self.output_count
        y, decisions = np.empty(shape, s.W.dtype), np.empty(shape, s.W.dtype)
        while len(x):
            start, offset = s.symbol_count, s.symbol_count % BLOCK_SIZE
            length = min(len(x), (start - offset + BLOCK_SIZE) * self.stride - s.sample_count)
            s.samples[self.taps + s.sample_count :][:length], x = x[:length], x[length:]
            s.sample_count += length
            s.symbol_count = s.sample_count // self.stride
            count, gate = s.symbol_count - start, self.gap_power * self.forward
            block = Block(s.y[offset:][:count], s.soft[offset:], s.phasors[start:], s.variance[offset:])
            samples, rows = s.samples[(start + 1) * self.stride :].ravel(), slice(position, position + count)
            equalize_block(samples, self.layout, gate, self.outputs, self.modulation, block, decisions[rows])
            y[rows], position = block.y, rows.stop
            if offset + count == BLOCK_SIZE:
                self.finish_block(learn)
        return y, decisions

    @property
    def min_search_length(self) -> int:
        return max(CHECK_INTERVAL, 8 * self.forward)

    @property
    def gap_power(self) -> float:
        """Below this input power, decisions are not fed back and the carrier loops run freely."""
        return float(self.state.learned_power * GAP_POWER_RATIO)

    def get_last_block(self) -> Array:
        stop = self.taps + self.state.sample_count
        return np.asarray(self.state.samples[stop - BLOCK_SIZE * self.stride : stop])

    def finish_block(self, learn: bool) -> None:
        s = self.state
        block = self.get_last_block()
        power = float(np.vdot(block, block).real) / block.size
        if (s.stages == SEARCHING).all():
            s.learned_power = 0.0
        if learn and power and not s.W.any():  # Until a search, each output is a sensor at unit power.
            sensors = np.arange(self.output_count)
            s.W[sensors, self.taps // 2 * self.channel_count + sensors] = power**-0.5
        expected_power = s.learned_power if is_similar(s.power, s.learned_power) else s.power
        if learn and is_similar(power, expected_power):
            self.learn_block(power)
        else:
            self.reset_history(CHECK_INTERVAL)
        s.power, s.soft[: self.feedback] = power, s.soft[BLOCK_SIZE:]

    def learn_block(self, power: float) -> None:
        s = self.state
        # At another power the signal may be only noise, so the filters are frozen until a search.
        if is_tracking := is_similar(power, s.learned_power):
            self.adapt_filters(power)
            if s.symbol_count % CHECK_INTERVAL == 0:
                self.check_locks()
            if s.noise_ratio.max() > 3 and (s.stages == SEARCHING).any():  # A source may have started.
                self.reset_history(CHECK_INTERVAL)
            if (is_disturbed := s.is_resolved & (s.noise_ratio > 3)).any():  # The carrier may have jumped.
                s.is_resolved &= ~is_disturbed
                if s.is_settled.all():  # Otherwise a search needs the history, and resolves the carrier.
                    self.reset_history(CHECK_INTERVAL)
        if s.symbol_count == s.next_search:
            if s.symbol_count >= self.min_search_length and not (is_tracking and s.is_settled.all()):
                self.search_sources(power, np.flatnonzero((s.stages != SEARCHING) & is_tracking))
            if is_similar(power, s.learned_power):
                is_due = ~s.is_resolved | (s.symbol_count == HISTORY_SIZE)
                self.resolve_carriers(is_due, self.get_windows(s.symbol_count))
            s.next_search = min(2 * s.next_search, HISTORY_SIZE)
            if s.symbol_count == HISTORY_SIZE:
                self.reset_history(HISTORY_SIZE)

    def reset_history(self, next_search: int) -> None:
        s = self.state
        s.samples[: self.taps] = s.samples[s.sample_count : s.sample_count + self.taps]
        s.sample_count, s.symbol_count, s.next_search = 0, 0, next_search

    def check_locks(self) -> None:
        """Unlock each output that has lost its source, or duplicates a better output.

        The linear filter is tested, since feedback alone can sustain a perfect constellation.
        """
        s, m, linear = self.state, self.modulation, self.compute_linear_filters()
        locked = [i for i in np.argsort(s.noise) if s.stages[i] != SEARCHING]
        y = np.ascontiguousarray(self.get_windows(CHECK_INTERVAL)) @ linear[locked].T
        limits = np.minimum(0.5 * s.kurtosis_at_lock[locked], 0) + 3 * compute_kurtosis_error(y)
        has_faded = compute_kurtosis(y, m.is_improper) > limits
        is_noisy = (s.stages == BLIND) & (s.noise > 3 * estimate_noise(s.kurtosis_at_lock, m.kurtosis) + 0.05)
        for n, i in enumerate(locked):
            overlaps = (search.compute_overlap(y[:, n], better, 2 * self.span) for better in y.T[:n])
            is_duplicate = any(overlap > 2 * search.SAME_SOURCE_OVERLAP for overlap in overlaps)
            if is_duplicate or has_faded[n] or is_noisy[i] or s.invalid_count[i] >= 4:
                s.W[i] = 0 if is_duplicate else np.pad(linear[i], (0, s.W.shape[1] - self.forward))
                s.stages[i], s.is_settled[i] = SEARCHING, False
                self.reset_history(CHECK_INTERVAL)

    def search_segment(self, count: int, locked: Array, min_power: float) -> tuple[Segment, dict[int, Array]]:
        """The last `count` symbols, and a filter for each output that has a source in them."""
        segment = Segment(self.get_windows(count), self.span, self.modulation.is_improper, min_power)
        linear, once_locked = self.compute_linear_filters(), np.flatnonzero(self.state.kurtosis_at_lock)
        previous = {i: segment.whiten_filter(linear[i]) for i in once_locked.tolist()}
        return segment, segment.assign_filters(locked.tolist(), previous, self.output_count)

    def search_sources(self, power: float, locked: Array) -> None:
        """Give free outputs the sources that no other has, and move new sources to their best delays."""
        s, m, count = self.state, self.modulation, self.state.symbol_count
        while True:
            segment, filters = self.search_segment(count, locked, search.MIN_COMPONENT_POWER)
            if segment.z.shape[1] < self.forward:  # A very weak source may be in the omitted components.
                source_count = segment.count_sources([*filters.values()])
                if source_count < self.output_count:
                    full_segment, full_filters = self.search_segment(count, locked, 0)
                    if full_segment.count_sources([*full_filters.values()]) > source_count:
                        segment, filters = full_segment, full_filters
            if (count := count // 2) < self.min_search_length or all(
                map(segment.is_stationary, filters.values())
            ):
                break
        if not filters:
            return
        active = sorted(filters)
        s.is_settled &= np.isin(np.arange(self.output_count), locked)
        if not s.is_settled[active].all():
            W = np.column_stack([filters[i] for i in active])
            W = search.refine_filters(segment.z, W, 2, m.is_improper)
            locks = [acquire_lock(segment.z @ w, m) for w in W.T]
            shifted = optimize_delays(segment, locks, s.is_settled[active], self.feedback, m.handover_noise)
            for i, lock, w in zip(active, locks, shifted, strict=True):
                is_lagging = s.stages[i] == BLIND and lock.noise < 0.7 * s.noise[i]
                if i not in locked or w is not None or is_lagging:
                    self.install_filter(i, segment, segment.fit_filters(lock.symbols) if w is None else w)
                    s.learned_power = power
            settling_times = np.where(s.stages[active] == DECIDING, 4 * CHECK_INTERVAL, HISTORY_SIZE)
            s.is_settled[active] |= s.symbol_count >= settling_times
        self.assign_spare_outputs(segment, filters)

    def assign_spare_outputs(self, segment: Segment, filters: dict[int, Array]) -> None:
        """Each output that is not in `filters` carries what their sources don't explain."""
        s, spare = self.state, [i for i in range(self.output_count) if i not in filters]
        s.W[spare], s.stages[spare], s.kurtosis_at_lock[spare] = 0, SEARCHING, 0
        if spare:
            eigenvectors = np.linalg.eigh(segment.compute_explained_covariance([*filters.values()]))[1]
            for i, taps in zip(spare, (segment.whitener @ eigenvectors).T, strict=False):
                s.W[i, : self.forward] = taps

    def install_filter(self, i: int, segment: Segment, w: Array) -> None:
        """Give output i a new filter, and the carrier that it has at the end of the segment."""
        s, w = self.state, w / np.linalg.norm(w)
        lock = acquire_lock(segment.z @ w, self.modulation)
        s.carriers[i], s.band_centers[i], s.is_resolved[i] = lock.carrier, 0, False
        s.phasors[s.symbol_count - len(segment.z) : s.symbol_count, i] = lock.phasors
        self.start_output(i, segment, w, lock.noise)

    def start_output(self, i: int, segment: Segment, w: Array, noise: float) -> None:
        """Start output i on the unit vector w. That invalidates its past decisions, so feedback is reset."""
        s, block_count = self.state, len(segment.z) / BLOCK_SIZE
        s.memory[s.W[:, self.forward :].any(1)] = 0
        s.W[:, : self.forward], s.W[:, self.forward :] = self.compute_linear_filters(), 0
        s.covariance_count, s.invalid_count[i], s.gradient_sum[i] = 0, 0, 0
        s.W[i, : self.forward], s.noise[i] = segment.whitener @ w * np.sqrt(1 + noise), noise
        (s.kurtosis[i],) = compute_kurtosis(segment.z @ w[:, None], segment.is_improper)
        s.kurtosis_at_lock[i] = s.kurtosis[i]
        can_decide = noise < self.modulation.handover_noise
        s.stages[i], s.memory[i] = (DECIDING, block_count / 8) if can_decide else (BLIND, block_count)


def is_similar(power: float, reference: float) -> bool:
    return reference / MAX_POWER_RATIO < power < reference * MAX_POWER_RATIO
