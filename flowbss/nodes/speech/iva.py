"""Independent vector analysis of a whole recording."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from flowbss.arrays import Array, allocate_zeros
from flowbss.dsp.parallel import map_frequency_bins
from flowbss.dsp.speech.activity import detect_activity
from flowbss.dsp.speech.counting import count_talkers
from flowbss.dsp.speech.iva import Separation, fit_iva
from flowbss.dsp.speech.shrinkage import compute_residual_filter, shrink_filters
from flowbss.dsp.speech.spectra import analyze_frames, filter_bins, store_frames
from flowbss.dsp.speech.stft import OVERLAP, SPEECH_BANDWIDTH_HZ, STFT
from flowbss.errors import NodeError
from flowbss.node import Context, Recording, Results
from flowbss.nodes.speech._separator import MIN_TRAINING_WINDOWS, TalkerSeparator
from flowbss.nodes.speech._spectral import MAX_TALKERS, Window, require_audio_rate
from flowbss.state import Entries, State, rename_entries

MIN_SECONDS = 2
"""A fit on a shorter recording often scores worse than the mixture."""
TRIAL_OUTPUT_COUNTS = (5, 8, MAX_TALKERS)
"""A trial separation is repeated with the next of these while all of its outputs are talkers."""
TRIAL_ROUNDS = 12
INVERSE_GOLDEN_RATIO = 0.6180339887498949


class IVA(TalkerSeparator):
    """Separates talkers in a room, with one demixing matrix for each frequency bin.

    Independent vector analysis, by iterative source steering (Scheibler and Ono, 2020). A talker first has
    one time-varying power for all bins, and then one for each subband. In between, permutations are aligned
    by the talkers' activity and time differences of arrival. Extra microphones model the background. It is
    deterministic, and shortens the window to a fourteenth of the recording if necessary.

    With `sources` auto or all, a trial separation counts the talkers: the outputs that have an envelope and
    a direction of their own. With auto, there is an output for each. With all, the next output is the rest
    of the reference microphone, and any further ones are silent.

    Sensor noise is estimated from each bin's weakest principal component, in low-power frames. The fit
    weights time-frequency bins by their SNR, and the filters apply a Wiener gain to each component.
    In a noisy or short recording, each talker keeps up to 0.3 of the others, which limits the loss from a
    wrong permutation. A sole talker keeps all that is above the noise floor, including their reverberation.

    The filters are time-invariant, so a stationary talker stays on one channel. The fit samples `memory`
    seconds of frames from the whole recording, favoring those of higher power. That takes 32 bytes for each
    sample of each microphone, and up to twice that while it iterates.

    Results: `reference`, and `levels_db`, each output's fraction of the power. The strongest talker is first.
    A `warning` says so if the input is stationary noise.

    Example:
        samples: 12000
        sample_rate: 4000
        nodes:
          source: {type: Source, signal: laplace, channels: 2}
          room: {type: FIRChannel, taps: {0: [[1, 0.6], [0.5, 1]], 9: [[0.2, 0.1], [-0.1, 0.2]]}}
          iva: {type: IVA, sources: 2}
        edges:
          - source -> room -> iva -> output
    """

    fitted_shapes: ClassVar = {
        "filters": "n channels bins",
        "fractions": "n",
        "reference": "",
        "rank": "",
        "has_activity": "",
    }

    window: Window = 0.32
    rounds: int = Field(20, ge=1, le=1000, description="Full-band iterations. As many subband ones follow.")
    memory: float = Field(60, ge=2, le=3600, description="The maximum seconds of audio to learn from.")

    def fit(self, context: Context, recording: Recording) -> State:
        output_count, rate = self.describe(context).channels, require_audio_rate(context.input)
        max_window = (context.samples or np.inf) / rate / MIN_TRAINING_WINDOWS
        stft = STFT.from_duration(min(self.window, max_window), rate)
        spectra, frame_powers = self._sample_frames(stft, context, recording)
        result = self._separate_talkers(spectra, frame_powers, stft)
        spectra, order = spectra[:, :, : len(frame_powers)], np.argsort(-result.powers)
        filters, fractions = (
            shrink_filters(result, spectra)[order],
            result.powers[order] / result.powers.sum(),
        )
        if self.sources == "all" and len(filters) < output_count:
            residual_filter = compute_residual_filter(filters, result.reference)
            silent_filters = np.zeros((output_count - len(filters) - 1, *filters.shape[1:]))
            filters = np.concatenate([filters, residual_filter, silent_filters])
            powers = np.array([np.linalg.norm(filter_bins(row[None], spectra)) ** 2 for row in filters])
            fractions = powers / powers.sum()
        # The fit keeps only some principal components. If none of them is null, its rank is a lower bound.
        rank = result.rank if result.rank < result.demixing.shape[1] else context.input.channels
        state = State(filters=filters, fractions=fractions, reference=result.reference, rank=rank)
        state.has_activity = detect_activity(spectra[:, result.reference], stft)
        return state

    def count_outputs(self, context: Context) -> int:
        if self.sources == "auto":
            return (
                len(context.fitted.filters)
                if vars(context.fitted)
                else min(context.input.channels, MAX_TALKERS)
            )
        return super().count_outputs(context)

    def _separate_talkers(self, spectra: Array, frame_powers: Array, stft: STFT) -> Separation:
        """With a filter for each talker. Unless `sources` is their number, trial separations count them."""

        def fit_bins(
            talker_count: int, bin_count: int = stft.bin_count, rounds: int = self.rounds
        ) -> Separation:
            return fit_iva(spectra[:bin_count], frame_powers, stft, talker_count, self.reference, rounds)

        if isinstance(self.sources, int):
            return fit_bins(self.sources)
        if spectra.shape[1] == 2:  # The trial is usually the result, so it has every bin.
            trial = fit_bins(2)
            return trial if count_talkers(trial, spectra, frame_powers, stft) == 2 else fit_bins(1)
        for size in sorted({min(size, spectra.shape[1]) for size in TRIAL_OUTPUT_COUNTS}):
            trial = fit_bins(size, stft.count_bins(SPEECH_BANDWIDTH_HZ), TRIAL_ROUNDS)
            if (talker_count := count_talkers(trial, spectra, frame_powers, stft)) < size:
                break
        return fit_bins(talker_count)

    def _sample_frames(self, stft: STFT, context: Context, recording: Recording) -> tuple[Array, Array]:
        """A weighted reservoir sample, as bins x microphones x frames, and the powers of its frames."""
        capacity = stft.count_frames(max(self.memory, MIN_TRAINING_WINDOWS * self.window))
        if context.samples:
            capacity = min(capacity, (context.samples + stft.size) // stft.hop + 1)
        reservoir = allocate_zeros((stft.bin_count, context.input.channels, capacity), complex)
        powers, priorities = np.zeros((2, capacity))
        stream, frame_count = stft.create_state(context.input.channels, 0), 0
        for (x,) in recording:
            spectra, new_powers = analyze_frames(stft, stft.extract_frames(stream, x))
            indices = np.full(len(spectra), -1)
            for frame, power in enumerate(new_powers.tolist()):
                frame_count += 1
                # A low-discrepancy sequence, which can't synchronize with a period in the signal.
                priority, index = power**0.25 / (frame_count * INVERSE_GOLDEN_RATIO % 1), priorities.argmin()
                if priority > priorities[index]:
                    powers[index], priorities[index], indices[frame] = power, priority, index
            map_frequency_bins(store_frames, stft.bin_count, 1, reservoir, indices, spectra)
        if (seconds := stream.pending_count / stft.sample_rate) < MIN_SECONDS:
            raise NodeError(
                f"the recording is too short: it lasts {seconds:.3g} s, and separating talkers needs "
                f"{MIN_SECONDS} s or more. Use a longer one or, if the rate is wrong, give --sample-rate HZ.",
                port="input",
            )
        if not priorities.any():
            raise NodeError("the input is silent. Check the recording.", port="input")
        return reservoir, powers[priorities > 0]

    def create_stft(self, context: Context) -> STFT:
        """That of the fitted filters, whose window may be shorter than `window`."""
        return STFT(2 * (context.fitted.filters.shape[2] - 1) // OVERLAP, require_audio_rate(context.input))

    def initial_state(self, context: Context) -> State:
        return super().initial_state(context).add_transient(**vars(context.fitted))

    def migrate_state(self, entries: Entries, version: int, context: Context) -> Entries:
        entries.pop("fitted.hop", None)
        entries["fitted.has_activity"] = np.array(True)
        return rename_entries(super().migrate_state(entries, version, context), fractions="shares")

    def results(self, state: State, context: Context) -> Results:
        return {"levels_db": 10 * np.log10(state.fractions + 1e-20), **super().results(state, context)}
