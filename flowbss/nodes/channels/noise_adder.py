"""Sensor noise."""

import math
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from flowbss.arrays import Array
from flowbss.dsp.rng import draw_gaussian, export_generator_state
from flowbss.dsp.vectors import compute_power
from flowbss.errors import ParameterConflictError
from flowbss.node import Context, Node
from flowbss.state import State


class NoiseAdder(Node):
    """Adds white Gaussian noise, which is circular for a complex signal.

    `snr_db` is relative to each channel's mean power so far, so the run's length changes no sample.

    Example:
        samples: 1000
        nodes:
          source: {type: Source, signal: binary, channels: 2}
          noise: {type: NoiseAdder, snr_db: 20}
        edges:
          - source -> noise -> output
    """

    role = "channel"
    tunable_parameters = "snr_db", "variance"

    snr_db: float | None = Field(None, ge=-200, le=400, description="Signal power over noise power, in dB.")
    variance: float | None = Field(None, ge=0, le=1e40, description="The noise's power on each channel.")

    @model_validator(mode="after")
    def _check_level(self) -> Self:
        if (self.snr_db is None) == (self.variance is None):
            message = "give one of 'snr_db' and 'variance', and leave the other out or set it to null"
            raise ParameterConflictError(message, ["snr_db"], ["variance"])
        return self

    def initial_state(self, context: Context) -> State:
        part_count = 2 if context.input.is_complex else 1
        stream, energy = export_generator_state(context.random), np.zeros(context.input.channels)
        return State(stream=stream, energy=energy, count=np.zeros(1)).add_transient(
            relative_variance=0.0 if self.snr_db is None else 10 ** (-self.snr_db / 10) / part_count,
            variance=(self.variance or 0.0) / part_count,
        )

    @staticmethod
    def step(s: State, x: Array, y: Array) -> None:
        s.count[0] += 1
        weight = s.relative_variance / s.count[0]
        for i in range(len(x)):
            s.energy[i] += compute_power(x[i] * np.float64(1))
            sigma = math.sqrt(s.variance + weight * s.energy[i])
            if isinstance(x[i], (np.complex64, np.complex128)):
                y[i] = x[i] + complex(sigma * draw_gaussian(s.stream), sigma * draw_gaussian(s.stream))
            else:
                y[i] = x[i] + sigma * draw_gaussian(s.stream)

    def response(self, state: State, context: Context, lags: int) -> Array:
        return np.eye(context.input.channels)[None]
