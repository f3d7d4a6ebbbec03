"""Causal offset removal, level normalization and click suppression."""

import math
from typing import ClassVar

import numpy as np
from pydantic import Field

from flowbss.arrays import Array
from flowbss.compiler.jit import inline
from flowbss.dsp.overload import MAX_OUTPUT, REDUCED_OUTPUT
from flowbss.dsp.screening import BLOCK_LENGTH
from flowbss.dsp.training_set import check_sample_count
from flowbss.dsp.vectors import compute_power
from flowbss.node import Context, Node, Results
from flowbss.signals import Signal
from flowbss.state import State

FRAME_LENGTH = 16
"""The level is measured over this many samples, and a click is shorter."""
CLICK_RATIO = 36.0
"""A click has this many times the power of the recent peak."""
LEVEL_RATIO = 100.0
"""Two powers within this ratio are the same level."""
REPEATS, COUNT, OUTLIERS, BLANKED, CALIBRATED = range(5)
GAIN, PEAK, VARIANCE, LAST_VARIANCE = range(4)


class Conditioner(Node):
    """Removes the offset, scales to about unit power, and blanks clicks and digital silence, causally.

    The output is gain (x - running mean), with one gain for all channels. It is exactly zero while the level
    is measured (32 samples, at the start and after a sustained rise), at a click (6 times the recent peak,
    for under 16 samples), and after 32 samples of constant input. Adaptive nodes can skip zeros. After a
    gradual rise the gain drops, so that a sample's RMS over the channels never exceeds 64.

    Results: `gain`, the `offset` of each channel, and the number of samples `blanked` as clicks.

    Example:
        samples: 2000
        nodes:
          source: {type: Source, signal: uniform, channels: 2, variance: 1e6}
          conditioner: {type: Conditioner}
        edges:
          - source -> conditioner -> output
    """

    outputs: ClassVar = {"output": "The signal, centered and scaled."}
    tunable_parameters = ("memory",)

    memory: int = Field(16384, ge=BLOCK_LENGTH, description="The mean's and peak's time constant in samples.")

    def describe(self, context: Context) -> Signal:
        if length := context.training_length:
            check_sample_count(length, context.input.channels)
        return context.input.mixed()

    def initial_state(self, context: Context) -> State:
        mean, previous = np.zeros((2, context.input.channels), context.input.double)
        state = State(mean=mean, previous=previous, counts=np.zeros(5, np.int64), levels=np.zeros(4))
        return state.add_transient(memory=self.memory)

    @staticmethod
    def step(state: State, x: Array, y: Array, learn: bool) -> None:
        counts, levels, mean = state.counts, state.levels, state.mean
        power, has_changed = 0.0, False
        for i in range(len(x)):
            power += compute_power(x[i] - mean[i])
            has_changed |= x[i] != state.previous[i]
            state.previous[i] = x[i]
            y[i] = 0
        counts[REPEATS] = 0 if has_changed else counts[REPEATS] + 1
        if counts[REPEATS] >= BLOCK_LENGTH:
            return
        if not counts[CALIBRATED]:
            _measure_level(state, x, power)
        elif power > CLICK_RATIO * levels[PEAK]:
            _handle_outlier(state)
        else:
            counts[OUTLIERS] = 0
            counts[COUNT] = min(counts[COUNT] + 1, state.memory)
            levels[PEAK] = max(power, levels[PEAK] * (1 - 1 / state.memory))
            if power * levels[GAIN] ** 2 > MAX_OUTPUT**2 * len(x):
                levels[GAIN] = REDUCED_OUTPUT * math.sqrt(len(x) / power)
            rate = learn / counts[COUNT]
            for i in range(len(x)):
                y[i] = levels[GAIN] * (x[i] - mean[i])
                mean[i] += rate * (x[i] - mean[i])

    def response(self, state: State, context: Context, lags: int) -> Array:
        return float(state.levels[GAIN] or 1) * np.eye(context.input.channels)[None]

    def results(self, state: State, context: Context) -> Results:
        return {"gain": state.levels[GAIN], "offset": state.mean, "blanked": int(state.counts[BLANKED])}


@inline
def _measure_level(state: State, x: Array, power: float) -> None:
    """Welford's mean and variance, over frames until two consecutive ones agree, so neither has a click."""
    counts, levels = state.counts, state.levels
    counts[COUNT] += 1
    for i in range(len(x)):
        state.mean[i] = x[i] if counts[COUNT] == 1 else state.mean[i] + (x[i] - state.mean[i]) / counts[COUNT]
    levels[VARIANCE] += power * (1 - 1 / counts[COUNT]) / FRAME_LENGTH
    if counts[COUNT] < FRAME_LENGTH:
        return
    variance, last = levels[VARIANCE], levels[LAST_VARIANCE]
    if variance < LEVEL_RATIO * last and last < LEVEL_RATIO * variance:
        level = (variance + last) / 2 / len(x)
        if not 1 / LEVEL_RATIO < level * levels[GAIN] ** 2 < LEVEL_RATIO:
            levels[GAIN] = 1 / math.sqrt(level)
        levels[PEAK] = 4 * max(variance, last)
        counts[CALIBRATED], variance = 1, 0.0
    else:
        counts[COUNT] = 0
    levels[VARIANCE], levels[LAST_VARIANCE] = 0.0, variance


@inline
def _handle_outlier(state: State) -> None:
    counts = state.counts
    counts[BLANKED] += 1
    counts[OUTLIERS] += 1
    if counts[OUTLIERS] == 1:
        state.levels[PEAK] *= 4  # Recurring spikes are signal, so the threshold rises.
    elif counts[OUTLIERS] == FRAME_LENGTH:  # A level change, not a click.
        counts[BLANKED] -= FRAME_LENGTH
        counts[OUTLIERS] = counts[COUNT] = counts[CALIBRATED] = 0
