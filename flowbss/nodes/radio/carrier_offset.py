"""A carrier's frequency offset and phase noise."""

import math
from dataclasses import replace

import numpy as np
from pydantic import Field

from flowbss.arrays import Array
from flowbss.dsp.rng import draw_gaussian, export_generator_state
from flowbss.node import Context, Node
from flowbss.signals import Signal
from flowbss.state import State


class CarrierOffset(Node):
    """Rotates every channel by the phase of one oscillator: a frequency offset, and phase noise.

    y(k) = x(k) exp(j theta(k)), where theta(k + 1) = theta(k) + 2 pi `frequency` + n(k), and n is Gaussian
    with variance 2 pi `linewidth`: the Wiener model of a spectral line of that width.

    Example:
        samples: 500
        nodes:
          source: {type: Source, signal: qpsk, channels: 1}
          carrier: {type: CarrierOffset, frequency: 0.002, linewidth: 1e-5}
        edges:
          - source -> carrier -> output
    """

    role = "channel"
    tunable_parameters = ("frequency", "linewidth")

    frequency: float = Field(0, ge=-0.5, le=0.5, description="The offset, in cycles a sample.")
    linewidth: float = Field(0, ge=0, le=1, description="The 3 dB linewidth, in cycles a sample.")
    phase: float = Field(0, description="At the first sample, in radians.")

    def describe(self, context: Context) -> Signal:
        return replace(context.input, dtype=np.result_type(context.input.dtype, np.complex64))

    def initial_state(self, context: Context) -> State:
        return State(
            theta=np.array([self.phase], float),
            omega=2 * math.pi * self.frequency,
            sigma=math.sqrt(2 * math.pi * self.linewidth),
            stream=export_generator_state(context.random),
        )

    @staticmethod
    def step(s: State, x: Array, y: Array) -> None:
        theta = s.theta[0]
        rotation = complex(math.cos(theta), math.sin(theta))
        for i in range(len(x)):
            y[i] = x[i] * rotation
        theta += s.omega + s.sigma * draw_gaussian(s.stream)
        s.theta[0] = theta - 2 * math.pi * np.rint(theta / (2 * math.pi))
