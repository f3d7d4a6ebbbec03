"""The base of IVA and OnlineIVA."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from flowbss.arrays import Array
from flowbss.dsp.speech.spectra import apply_filters
from flowbss.errors import NodeError
from flowbss.node import Context, Results
from flowbss.nodes._validation import check_source_count
from flowbss.nodes.speech import _spectral as spectral
from flowbss.parameters import Channels
from flowbss.signals import Signal
from flowbss.state import State

MIN_TRAINING_WINDOWS = 14
"""The minimum duration of the training data, in window lengths."""
NO_ACTIVITY = (
    "No separation: the input is stationary, like noise, and talkers are separated by their varying power. "
    "If it should hold speech, check the recording and its sample rate. For stationary sources, use the "
    "graph unmix or, if the mixture has delays, deconvolve."
)


class TalkerSeparator(spectral.SpectralNode):
    """Its state has the `filters`, `reference` and `rank` of a `Separation`, and `has_activity`."""

    state_version = 2

    inputs: ClassVar = {"input": "Two or more microphones."}
    outputs: ClassVar = {"output": "Each talker's source image at the reference microphone."}

    sources: Channels | Literal["auto", "all"] = Field(
        "all", description="The number of talkers, auto to count them, or all for an output a microphone."
    )
    reference: int = Field(0, ge=0, description="The index of the microphone for projection back, from 0.")

    def count_outputs(self, context: Context) -> int:
        return self.sources if isinstance(self.sources, int) else context.input.channels

    def describe(self, context: Context) -> Signal:
        spectral.require_audio_rate(context.input)
        if (microphones := context.input.channels) == 1:
            raise NodeError(
                "the input has one channel, and separating talkers needs two microphones or more. "
                "If each microphone has its own file, give them all: -i a.wav -i b.wav.",
                port="input",
            )
        spectral.check_channel_limit(context, "input", spectral.MAX_MICROPHONES, "microphones")
        talkers = self.count_outputs(context)
        check_source_count(talkers, microphones, "sources")
        if talkers > (limit := spectral.MAX_TALKERS):
            message = f"it separates 1 to {limit} talkers, not {talkers}. Set sources to their number."
            raise NodeError(message, parameter="sources")
        if self.reference >= microphones:
            message = f"there is no microphone {self.reference}. They are numbered 0 to {microphones - 1}."
            raise NodeError(message, parameter="reference")
        return context.input.mixed(talkers)

    def transform_spectra(self, state: State, spectra: Array) -> Array:
        return apply_filters(state.filters, spectra)

    def response(self, state: State, context: Context, lags: int) -> Array:
        """The time-invariant part: each filter's periodic taps, tapered by the window's autocorrelation."""
        from scipy.signal import correlate

        stft = state.stft
        taper = correlate(stft.window, stft.window) / stft.hop
        taps = np.fft.irfft(state.filters, stft.size)[:, :, np.arange(1 - stft.size, stft.size)] * taper
        return np.asarray(taps.transpose(2, 0, 1)[:lags])

    def has_activity(self, state: State) -> bool:
        """False if all that it learned from was stationary."""
        return bool(state.has_activity)

    def results(self, state: State, context: Context) -> Results:
        warnings = [] if self.has_activity(state) else [NO_ACTIVITY]
        if state.reference != self.reference:
            warnings.append(f"Microphone {self.reference} is dead, so the reference is {state.reference}.")
        if state.rank < (talkers := max(len(state.filters), 2 if self.sources == "auto" else 1)):
            warnings.append(
                f"The microphones carry only {state.rank} distinct signal{'s' * (state.rank != 1)}, as when "
                f"some are dead or duplicated, so {talkers} talkers can't be separated."
            )
        return {"reference": int(state.reference)} | ({"warning": " ".join(warnings)} if warnings else {})
