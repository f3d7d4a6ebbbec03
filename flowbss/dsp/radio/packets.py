"""A receiver for packets that are too short for a search or for tracking.

After each packet it refits its linear filters to the recent packets together. Within a packet only the
carrier loops adapt, and in a gap they run freely.
"""

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.radio.acquisition import Lock, acquire_lock
from flowbss.dsp.radio.innovation import MIN_NOISE
from flowbss.dsp.radio.kernels import SEARCHING
from flowbss.dsp.radio.modulation import PHASE
from flowbss.dsp.radio.receiver import MAX_POWER_RATIO, Receiver, is_similar
from flowbss.dsp.radio.search import (
    MIN_COMPONENT_POWER,
    Segment,
    correlate_columns,
    normalize_power,
    stack_lags,
)
from flowbss.dsp.radio.tracker import BLOCK_SIZE, CHECK_INTERVAL, HISTORY_SIZE, view_windows
from flowbss.dsp.vectors import compute_power

MIN_PACKET_LENGTH = 96
MAX_PACKET_LENGTH = 2048
"""In symbols. A longer signal is tracked."""
DETECTOR_LENGTH = 32
"""The symbols that the energy detector averages."""
DETECTOR_THRESHOLD = 1 / 6
"""Relative to the peak of that average in the last two blocks."""
MIN_DELAY_GAIN = 0.25
"""A delay changes only to remove this fraction of the noise."""
PHASE_INTERVAL = 16
PHASE_COUNT = 16
"""Every `PHASE_INTERVAL` symbols, this many trial phases are compared with the loop's."""


def find_packets(power: Array, span: int) -> tuple[list[slice], bool]:
    """For each complete packet since the last long signal, the windows of `span` symbols that lie inside it.

    `power` has a value for each symbol, and a window's index is that of its first symbol.
    Also returns whether the signal ends in a gap.
    """
    energy = np.convolve(power, np.ones(DETECTOR_LENGTH), "valid")
    is_active = energy > DETECTOR_THRESHOLD * energy[-2 * BLOCK_SIZE :].max()
    edges, packets = np.flatnonzero(np.diff(is_active, prepend=False)).tolist(), list[slice]()
    for start, stop in zip(edges[::2], edges[1::2], strict=False):
        if stop - start > MAX_PACKET_LENGTH:
            packets.clear()
        elif stop - start - DETECTOR_LENGTH - span >= MIN_PACKET_LENGTH:
            packets.append(slice(start + DETECTOR_LENGTH, stop - span))
    return packets, not is_active[-1]


class PacketReceiver(Receiver):
    """It is a `Receiver` until it detects packets, and again once a signal is continuous."""

    @property
    def gap_power(self) -> float:
        """Higher between packets, so that noise does not disturb the carrier loops."""
        return self.state.learned_power / MAX_POWER_RATIO if self.state.is_packet_mode else super().gap_power

    def process_chunk(self, x: Array, learn: bool) -> tuple[Array, Array]:
        s, outputs = self.state, list[tuple[Array, Array]]()
        while len(x) or not outputs:
            is_aligning = s.is_packet_mode and self.modulation.phase_gain
            interval = (PHASE_INTERVAL if is_aligning else BLOCK_SIZE) * self.stride
            length = interval - s.sample_count % interval
            outputs.append(super().process_chunk(x[:length], learn))
            if is_aligning and len(x) >= length and s.symbol_count % BLOCK_SIZE:  # A refit may end a block.
                self.align_phases()
            x = x[length:]
        y, decisions = map(np.concatenate, zip(*outputs, strict=True))
        return y, decisions

    def align_phases(self) -> None:
        """Blind phase search (Pfau, 2009): a loop would pull in slowly from a packet's new phase."""
        s, m = self.state, self.modulation
        y = s.y[(s.symbol_count - PHASE_INTERVAL) % BLOCK_SIZE :][:PHASE_INTERVAL]
        if compute_power(y).mean() < DETECTOR_THRESHOLD:
            return
        rotations = np.exp(2j * np.pi * np.fft.fftfreq(PHASE_COUNT) / m.symmetry)
        errors = compute_power((y[..., None] / rotations)[..., None] - m.points).min(-1).sum(0)
        s.carriers[:, PHASE] *= np.where(errors.min(1) < errors[:, 0] / 2, rotations[errors.argmin(1)], 1)

    def finish_block(self, learn: bool) -> None:
        s = self.state
        block = self.get_last_block().copy()
        super().finish_block(learn)
        if not learn or (s.symbol_count >= MAX_PACKET_LENGTH and is_similar(s.power, s.learned_power)):
            s.packet_history = block[:0]
            return
        s.packet_history = np.concatenate([s.packet_history, block])[-HISTORY_SIZE * self.stride :]
        symbols = s.packet_history.reshape(-1, self.layout.hop)
        packets, is_idle = find_packets(np.vecdot(symbols, symbols).real, self.span)
        if len(packets) > 1 and len(symbols) - packets[-1].stop - self.span - DETECTOR_LENGTH < BLOCK_SIZE:
            if is_idle:
                self.learn_packets(packets)
            if s.is_packet_mode:  # A short gap does not change a block's power enough to do this.
                self.reset_history(CHECK_INTERVAL)

    def learn_block(self, power: float) -> None:
        s = self.state
        if s.is_packet_mode and is_similar(power, s.learned_power):
            s.next_search = max(s.next_search, MAX_PACKET_LENGTH)
            if s.symbol_count < s.next_search:
                return
            s.is_packet_mode = False
        super().learn_block(power)

    def learn_packets(self, packets: list[slice]) -> None:
        """Refit each output that still has its source, and give the others new sources."""
        s, m = self.state, self.modulation
        history = s.packet_history[-self.taps % self.stride :]  # Each window then ends with a symbol.
        all_windows, linear = (
            view_windows(history, self.forward, self.layout.hop),
            self.compute_linear_filters(),
        )
        powers = [
            float(compute_power(all_windows[packet, : self.channel_count]).mean()) for packet in packets
        ]
        parts = [
            all_windows[packet]
            for packet, power in zip(packets, powers, strict=True)
            if is_similar(power, powers[-1])
        ]
        if sum(map(len, parts)) < self.min_search_length:
            return
        while True:
            windows = np.concatenate(parts)
            segment, filters = (
                Segment(windows, self.span, m.is_improper, MIN_COMPONENT_POWER),
                dict[int, Array](),
            )
            for i in np.flatnonzero(s.stages != SEARCHING).tolist():
                if segment.is_new_source(w := segment.whiten_filter(linear[i]), list(filters.values())):
                    filters[i] = w
            locked = list(filters)
            filters = segment.assign_filters(locked, filters, self.output_count)
            newer = parts[(len(parts) + 2) // 3 :]
            is_valid = filters and all(map(segment.is_stationary, filters.values()))
            if is_valid or sum(map(len, newer)) < self.min_search_length:
                break
            parts = newer
        if not filters:
            if s.is_packet_mode:
                s.stages[:] = SEARCHING
            return
        boundaries = np.cumsum([len(part) for part in parts])[:-1]
        for i, w in filters.items():
            w, locks = self.refit_filter(segment, w, boundaries, 2 if i in locked else 6)
            if (shifted := self.optimize_delay(segment, locks)) is not None:
                w, locks = self.refit_filter(segment, shifted, boundaries, 2)
            self.start_output(i, segment, w, float(np.mean([lock.noise for lock in locks])))
            if i not in locked:
                s.band_centers[i] = 0
            if m.phase_gain:
                self.correct_carrier(i, self.predict_carrier(locks, len(all_windows) - packets[-1].stop))
        self.assign_spare_outputs(segment, filters)
        self.resolve_carriers(s.stages != SEARCHING, windows)
        s.is_packet_mode, s.is_settled[:], s.learned_power = True, False, float(compute_power(windows).mean())

    def refit_filter(
        self, segment: Segment, w: Array, boundaries: Array, iteration_count: int
    ) -> tuple[Array, list[Lock]]:
        """Alternate between demodulating each packet, on its own carrier, and fitting to all the symbols."""
        for iteration in range(iteration_count + 1):
            w = w / np.linalg.norm(w)
            locks = [
                acquire_lock(normalize_power(y), self.modulation) for y in np.split(segment.z @ w, boundaries)
            ]
            if iteration < iteration_count:
                w = segment.fit_filters(np.concatenate([lock.symbols for lock in locks]))
        return w, locks

    def optimize_delay(self, segment: Segment, locks: list[Lock]) -> Array | None:
        """The filter for the same symbols at their best delay, or None if that would gain little."""
        max_lag = min(self.span // 2, MIN_PACKET_LENGTH // 4)
        lengths = [len(lock.symbols) for lock in locks]
        is_inside = np.concatenate(
            [np.pad(np.ones(length - 2 * max_lag, bool), max_lag) for length in lengths]
        )
        z = segment.z[is_inside]
        lags = stack_lags(np.concatenate([lock.symbols for lock in locks]), max_lag)[is_inside].astype(
            z.dtype
        )
        filters = np.linalg.solve(
            correlate_columns(z, z) + MIN_NOISE * np.eye(z.shape[1]), correlate_columns(z, lags)
        ).astype(z.dtype)
        errors, noise = compute_power(lags - z @ filters).mean(0), np.mean([lock.noise for lock in locks])
        return (
            filters[:, errors.argmin()]
            if errors[max_lag] - errors.min() > MIN_DELAY_GAIN * noise + 100 * MIN_NOISE
            else None
        )

    def predict_carrier(self, locks: list[Lock], elapsed: int) -> Array:
        """The carrier `elapsed` symbols after the last packet.

        A loop's own frequency is too noisy to span a gap, so this averages the last packets' phase slopes.
        """
        n, phases = self.modulation.symmetry, [np.unwrap(np.angle(lock.phasors)) for lock in locks[-4:]]
        slopes = np.array([np.polyfit(np.arange(len(phase)), phase, 1)[0] for phase in phases])
        step = np.exp(1j * np.angle(np.exp(1j * n * slopes).sum()) / n)
        return np.array([locks[-1].carrier[PHASE] * step**elapsed, step])
