"""Removal of a recording's offset and clicks, before a filter spreads them."""

from typing import ClassVar

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.pca import remove_mean
from flowbss.dsp.training_set import collect_training_samples, list_bad_intervals
from flowbss.node import Context, Node, Recording, Results
from flowbss.state import Entries, State, rename_entries

CLICK_RATIO = 3.0
"""The click threshold, relative to the signal's peak."""


class Declicker(Node):
    """Removes each channel's mean, and replaces clicks by zeros.

    A sample is a click if, in any channel, it is over 3 times as large as all the rest of the recording.
    Recurring spikes are signal. Each click raises the threshold temporarily, so a louder segment passes
    after its first few samples. The fit uses at most 2^18 samples and 2^24 values.

    Results: `clicks`, the number of samples replaced.

    Example:
        samples: 2000
        nodes:
          source: {type: Source, signal: laplace, channels: 2}
          declicker: {type: Declicker}
        edges:
          - source -> declicker -> output
    """

    fitted_shapes: ClassVar = {"mean": "channels", "limits": "channels"}

    def fit(self, context: Context, recording: Recording) -> State:
        chunks = (chunk for (chunk,) in recording)
        x = collect_training_samples(chunks, context.input.channels, list_bad_intervals(context.input))
        mean, centered = remove_mean(x)
        peaks = abs(centered).max(axis=0)
        return State(mean=mean, limits=CLICK_RATIO * np.where(peaks > 0, peaks, peaks.max()))

    def initial_state(self, context: Context) -> State:
        state = State(limit_scale=np.ones(1), click_count=np.zeros(1, np.int64))
        return state.add_transient(**vars(context.fitted))

    def migrate_state(self, entries: Entries, version: int, context: Context) -> Entries:
        return rename_entries(entries, limit_scale="slack", click_count="clicks")

    @staticmethod
    def step(state: State, x: Array, y: Array) -> None:
        is_outlier, is_silent = False, True
        for i in range(len(x)):
            y[i] = x[i] - state.mean[i]
            is_outlier |= abs(y[i]) > state.limit_scale[0] * state.limits[i]
            is_silent &= x[i] == 0
        state.limit_scale[0] = max(0.9999 * state.limit_scale[0], 1.0)
        if is_outlier:
            y.fill(0)
            if not is_silent:  # With a large offset, digital silence is outside the limits too.
                state.limit_scale[0] *= 1.5
                state.click_count[0] += 1

    def response(self, state: State, context: Context, lags: int) -> Array:
        return np.eye(context.input.channels)[None]

    def results(self, state: State, context: Context) -> Results:
        clicks = int(state.click_count[0])
        note = {"note": f"Clicks were replaced by zeros, in {clicks:,} of the samples."} if clicks else {}
        return {"clicks": clicks, **note}
