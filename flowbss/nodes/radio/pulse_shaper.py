"""A transmitter's pulse shaping."""

import numpy as np
from pydantic import Field

from flowbss.arrays import Array
from flowbss.dsp.delay_line import create_delay_line, push_sample
from flowbss.node import Context, Node
from flowbss.signals import Signal
from flowbss.state import State


def compute_root_raised_cosine(t: Array, rolloff: float) -> Array:
    """The pulse at times t, in symbols. Written with sincs, it has no 0 / 0 to avoid."""
    tails = sum(np.sinc(rolloff * t + side / 4) * np.cos(np.pi * (t + side / 4)) for side in (-1, 1))
    return np.asarray((1 - rolloff) * np.sinc((1 - rolloff) * t) + rolloff * tails)


class PulseShaper(Node):
    """Turns symbols into a waveform of root-raised-cosine pulses, with several samples a symbol.

    y(n) = sum_k s(k) p(n - k M), with M = `samples_per_symbol`. The pulse peaks after `span` / 2 symbols, and
    is scaled so that white symbols keep their power.

    Example:
        samples: 500
        nodes:
          source: {type: Source, signal: qpsk, channels: 1}
          pulse: {type: PulseShaper, samples_per_symbol: 4, rolloff: 0.35}
        edges:
          - source -> pulse -> output
    """

    role = "channel"

    samples_per_symbol: int = Field(2, ge=2, le=64, description="Output samples for each input sample.")
    rolloff: float = Field(0.25, ge=0, le=1, description="Excess bandwidth over the symbol rate.")
    span: int = Field(12, ge=1, le=1024, description="The length of the pulse, in symbols.")

    def describe(self, context: Context) -> Signal:
        return context.input.resampled(self.samples_per_symbol)

    def initial_state(self, context: Context) -> State:
        signal, M = context.input, self.samples_per_symbol
        t = np.arange((self.span + 1) * M) / M - self.span / 2
        pulse = compute_root_raised_cosine(t, self.rolloff) * (t <= self.span / 2)
        phases = (pulse * np.sqrt(M) / np.linalg.norm(pulse)).reshape(-1, M).T.copy()
        line = create_delay_line((self.span + 1) * signal.channels, signal.channels, signal.dtype)
        return State(line=line).add_transient(phases=phases)

    @staticmethod
    def step(state: State, x: Array, y: Array) -> None:
        symbols, channels = push_sample(state.line, x), len(x)
        for m, phase in enumerate(state.phases):
            for i in range(channels):
                total = phase[0] * symbols[i]
                for p in range(1, len(phase)):
                    total += phase[p] * symbols[p * channels + i]
                y[m * channels + i] = total
