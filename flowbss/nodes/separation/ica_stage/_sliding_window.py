"""A causal maximum-likelihood fit of a window of past samples."""

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.gaussianity import NO_SEPARATION, find_gaussian_outputs
from flowbss.dsp.ica import tracking
from flowbss.dsp.ica.unmixing import FitOptions
from flowbss.dsp.ring_buffer import get_last_rows
from flowbss.dsp.training_set import MAX_VALUES, check_sample_count
from flowbss.node import Context, Results
from flowbss.nodes.separation._instantaneous import build_diagnostics
from flowbss.nodes.separation.ica_stage._parameters import ICAParameters
from flowbss.plots import Plot
from flowbss.signals import Signal
from flowbss.state import Entries, State, rename_entries

MAX_ITERATIONS = 30


class SlidingWindowICA(ICAParameters):
    state_version = 2

    def describe(self, context: Context) -> Signal:
        if length := context.training_length:
            check_sample_count(length, context.input.channels)
        return super().describe(context)

    def initial_state(self, context: Context) -> State:
        channels = context.input.channels
        window = self.window or min(256 * max(channels, 64), MAX_VALUES // channels)
        return tracking.create_tracker(channels, self.count_components(context), window, context.input.double)

    def migrate_state(self, entries: Entries, version: int, context: Context) -> Entries:
        entries["overloads"] = np.zeros((self.count_components(context), 2))
        entries["max_output"] = np.array(np.finfo(np.float32).max, float)  # Such a run had no limit.
        if version:
            return entries
        entries["veteran.remaining_hops"] = entries.pop("veteran.hops")
        entries = rename_entries(entries, history="past", low_power_samples="lull", previous_model="veteran")
        entries = rename_entries(entries, repeat_count="still", block_index="filled", unfitted_count="fresh")
        return rename_entries(entries, hop_count="hops", change_count="changes")

    def process(self, state: State, context: Context, y: Array) -> Array:
        if not context.learn:
            return super().process(state, context, y)
        options = FitOptions(len(state.U), self.score, self.detrend is True, MAX_ITERATIONS)
        return tracking.track_chunk(state, y, options)

    def results(self, state: State, context: Context) -> Results:
        results = super().results(state, context) | self.summarize_components(state, context)
        return results | {"changes": state.change_count} | _diagnose_window(state)

    def plots(self, state: State, context: Context) -> list[Plot]:
        return self.plot_components((get_last_rows(state.history) - state.mean) @ state.U.T, state, context)


def _diagnose_window(state: State) -> Results:
    model, x = tracking.get_active_model(state), tracking.select_usable_history(state, state.window)
    if not len(model.U) or not len(x):
        return {"warning": "No separation: the input was silent, or had too few samples to learn from."}
    if (is_gaussian := find_gaussian_outputs(model.apply(x))).all():
        return {"warning": NO_SEPARATION}
    if len(model.U) < len(state.U):
        return {"note": f"The input has rank {len(model.U)}, so the other outputs are zero."}
    return build_diagnostics(is_gaussian)
