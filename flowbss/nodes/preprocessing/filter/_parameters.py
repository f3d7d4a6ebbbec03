"""The design that the causal and the zero-phase filter share."""

from typing import ClassVar, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from flowbss.arrays import Array, allocate_zeros
from flowbss.compiler.simd import allocate_padded
from flowbss.dsp import biquads
from flowbss.errors import NodeError
from flowbss.node import Context, Node
from flowbss.plots import Curves, Plot
from flowbss.signals import Signal
from flowbss.state import State


class FilterParameters(Node):
    adapts = False
    outputs: ClassVar = {"output": "The filtered signal."}

    highpass: PositiveFloat | None = Field(None, description="The high-pass cutoff frequency, in Hz.")
    lowpass: PositiveFloat | None = Field(None, description="The low-pass cutoff frequency, in Hz.")
    notch: PositiveFloat | tuple[PositiveFloat, ...] = Field((), description="Frequencies to remove, in Hz.")
    notch_width: PositiveFloat = Field(2, description="The 3 dB bandwidth of each notch, in Hz.")
    order: int = Field(4, ge=1, le=16, description="The order of the high-pass and of the low-pass.")
    zero_phase: bool = Field(False, description="Filter forwards and backwards, which adds latency.")

    @model_validator(mode="after")
    def _check_passband(self) -> Self:
        if not (self.highpass or self.lowpass or self.notch):
            raise ValueError("give a highpass, a lowpass or a notch, in Hz")
        if self.highpass and self.lowpass and self.highpass >= self.lowpass:
            raise ValueError("highpass must be below lowpass, or nothing passes")
        return self

    def design_sections(self, context: Context) -> Array:
        if not (rate := context.input.sample_rate):
            cause = "frequencies are in Hz, but the signal has no sample rate."
            raise NodeError(f"{cause} Give --sample-rate, or sample_rate in the graph.", port="input")

        def normalize_frequency(name: str, frequency: float) -> float:
            if not rate * 1e-7 <= frequency < rate / 2:
                limits = f"at least {rate * 1e-7:g} Hz and below {rate / 2:g} Hz, half the sample rate"
                raise NodeError(f"{name} is {frequency:g} Hz, but must be {limits}.", parameter=name)
            return frequency / rate

        sections = [
            biquads.design_butterworth(self.order, normalize_frequency(name, cutoff), name == "highpass")
            for name, cutoff in (("highpass", self.highpass), ("lowpass", self.lowpass))
            if cutoff
        ]
        for frequency in np.atleast_1d(self.notch):
            center = normalize_frequency("notch", frequency)
            sections.append(
                biquads.design_notch(center, normalize_frequency("notch_width", self.notch_width))
            )
        return np.vstack(sections)

    def describe(self, context: Context) -> Signal:
        self.design_sections(context)
        return context.input

    def initial_state(self, context: Context) -> State:
        """The first sample is subtracted before the filter, and added after it, times `dc_gain`."""
        sections, channels, dtype = (
            self.design_sections(context),
            context.input.channels,
            context.input.double,
        )
        memory = allocate_padded((len(sections), 2, channels), dtype)
        state = State(memory=memory, offset=allocate_zeros(channels, dtype)).mark_padded(memory=channels)
        return state.add_transient(sections=sections, dc_gain=0.0 if self.highpass else 1.0)

    def plots(self, state: State, context: Context) -> list[Plot]:
        from scipy.signal import freqz_sos

        frequencies, response = freqz_sos(state.sections, 2048, fs=context.input.sample_rate or 1)
        decibels = 20 * np.log10((abs(response) ** (1 + self.zero_phase)).clip(1e-4))
        return [Curves("Frequency response", frequencies, decibels[:, None], "Frequency (Hz)", "Gain (dB)")]
