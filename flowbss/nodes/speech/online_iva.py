"""Independent vector analysis of a stream."""

from itertools import pairwise
from typing import Literal

import numpy as np
from pydantic import Field

from flowbss.arrays import Array, allocate_zeros
from flowbss.dsp.parallel import map_frequency_bins
from flowbss.dsp.speech.activity import MIN_FRAME_COUNT, detect_activity
from flowbss.dsp.speech.iva import MAX_BACKGROUND_COMPONENTS, fit_iva
from flowbss.dsp.speech.spectra import analyze_frames, apply_filters, compute_frame_powers, store_frames
from flowbss.dsp.speech.stft import DC_BIN_COUNT, STFT
from flowbss.node import Context, Symbol
from flowbss.nodes.speech._separator import MIN_TRAINING_WINDOWS, TalkerSeparator
from flowbss.nodes.speech._spectral import Window
from flowbss.parameters import Channels
from flowbss.state import Entries, State, rename_entries

PAUSE_THRESHOLD = 0.03
"""A frame with less than this fraction of the median speech power is a pause."""
RESERVED_FRACTION, MAX_PAUSE_FRACTION = 0.15, 0.25
"""The fractions of the buffer that are reserved equally for the talkers, and that pauses may fill."""


class OnlineIVA(TalkerSeparator):
    """Separates talkers in a room in real time, with a latency of one window.

    Every `interval` it runs more iterations of IVA on a buffer of frames. A new frame replaces the oldest,
    but each talker retains some, and pauses fill at most a quarter. So a talker keeps their channel after a
    silence. Until the first update, each channel is an equal fraction of the reference microphone.

    Results: `reference`. A `warning` says so if the whole input was stationary noise.

    Example:
        samples: 8000
        sample_rate: 4000
        nodes:
          source: {type: Source, signal: laplace, channels: 2}
          room: {type: FIRChannel, taps: {0: [[1, 0.6], [0.5, 1]], 9: [[0.2, 0.1], [-0.1, 0.2]]}}
          iva: {type: OnlineIVA, sources: 2}
        edges:
          - source -> room -> iva -> output
    """

    tunable_parameters = ("rounds", "interval")

    sources: Channels | Literal["all"] = Field(
        "all", description="The number of talkers, or all for one for each microphone."
    )
    window: Window = 0.224
    rounds: int = Field(4, ge=1, le=1000, description="The iterations of each update, counted as for IVA.")
    memory: float = Field(10, ge=2, le=600, description="The seconds of audio in the buffer.")
    interval: float = Field(1, gt=0, le=600, description="The seconds between updates.")

    def describe_symbol(self) -> Symbol:
        return Symbol("adaptive")

    def initial_state(self, context: Context) -> State:
        state, microphones = super().initial_state(context), context.input.channels
        talkers, bins = self.describe(context).channels, state.stft.bin_count
        capacity = state.stft.count_frames(max(self.memory, MIN_TRAINING_WINDOWS * self.window))
        state.filters = allocate_zeros((talkers, microphones, bins), complex)
        state.filters[:, self.reference, DC_BIN_COUNT:] = 1 / talkers
        components = min(microphones, talkers + MAX_BACKGROUND_COMPONENTS)
        state.demixing = allocate_zeros((bins, components, microphones), complex)
        state.reference, state.rank, state.has_activity = self.reference, talkers, False
        state.spectra, state.frame_count = allocate_zeros((bins, microphones, capacity), complex), 0
        state.powers, state.labels, state.times = (np.zeros(capacity, dtype) for dtype in (float, int, int))
        return state

    def migrate_state(self, entries: Entries, version: int, context: Context) -> Entries:
        entries = super().migrate_state(entries, version, context) | {"has_activity": np.array(True)}
        return rename_entries(entries, labels="owners", frame_count="heard")

    def process_frames(self, state: State, context: Context, frames: Array, is_final: bool) -> Array:
        if is_final or not context.learn:
            return super().process_frames(state, context, frames, is_final)
        stft: STFT = state.stft
        spectra, powers = analyze_frames(stft, frames)
        y = np.empty((len(spectra), len(state.filters), stft.bin_count), complex)
        frame_counts = state.frame_count + np.cumsum(powers > 0)
        is_update_due = (powers > 0) & (frame_counts % stft.count_frames(self.interval) == 0)
        for start, stop in pairwise(sorted({0, *np.flatnonzero(is_update_due) + 1, len(spectra)})):
            y[start:stop] = apply_filters(state.filters, spectra[start:stop])
            output_powers = compute_frame_powers(y[start:stop].reshape(-1, 1, stft.bin_count))
            talkers = output_powers.reshape(stop - start, -1).argmax(axis=1)
            indices = np.array([_allocate_slot(state, powers[t], n) for t, n in enumerate(talkers, start)])
            map_frequency_bins(store_frames, stft.bin_count, 1, state.spectra, indices, spectra[start:stop])
            if is_update_due[stop - 1]:
                self._update_filters(state)
        return stft.synthesize_samples(state.stream, len(y), y.__getitem__)

    def has_activity(self, state: State) -> bool:
        return state.frame_count < MIN_FRAME_COUNT or _detect_activity(state)

    def _update_filters(self, state: State) -> None:
        state.has_activity = _detect_activity(state)
        powers, previous = state.powers[: state.frame_count], state.demixing if state.demixing.any() else None
        state.demixing, state.filters, state.reference, state.rank, *_ = fit_iva(
            state.spectra, powers, state.stft, len(state.filters), self.reference, self.rounds, previous
        )


def _detect_activity(state: State) -> bool:
    """In the buffer, now or at any earlier update."""
    spectra = state.spectra[:, state.reference, : state.frame_count]
    return bool(state.has_activity) or detect_activity(spectra, state.stft)


def _allocate_slot(state: State, power: float, talker: int) -> int:
    """The buffer index for a frame, or -1 for silence. Its label is its dominant talker, or `pause`."""
    if not power:
        return -1
    index, labels, pause = state.frame_count, state.labels, len(state.filters)
    if index >= len(labels):
        fractions = np.bincount(labels, minlength=pause + 1) / len(labels)
        has_excess_pauses = fractions[pause] > MAX_PAUSE_FRACTION
        is_evictable = labels == pause if has_excess_pauses else fractions[labels] > RESERVED_FRACTION / pause
        index = np.where(is_evictable, state.times, index).argmin()
    speech_powers = np.sort(state.powers[(labels != pause) & (state.powers > 0)])
    is_pause = len(speech_powers) and power < PAUSE_THRESHOLD * speech_powers[len(speech_powers) // 2]
    state.powers[index], state.times[index] = power, state.frame_count
    labels[index] = pause if is_pause else talker
    state.frame_count += 1
    return int(index)
