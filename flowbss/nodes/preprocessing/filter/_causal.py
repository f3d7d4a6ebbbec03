"""The causal filter, one sample at a time."""

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.simd import allocate_padded
from flowbss.dsp.biquads import filter_sample
from flowbss.dsp.system_analysis import System, realize_sections
from flowbss.dsp.vectors import copy_vector, scale_by_real
from flowbss.node import Context
from flowbss.nodes.preprocessing.filter._parameters import FilterParameters
from flowbss.state import Entries, State, rename_entries


class CausalFilter(FilterParameters):
    def initial_state(self, context: Context) -> State:
        state = super().initial_state(context)
        state.has_offset = np.zeros(1, bool)
        return state.add_transient(row=allocate_padded(state.offset.shape, state.offset.dtype))

    def migrate_state(self, entries: Entries, version: int, context: Context) -> Entries:
        return rename_entries(entries, offset="first", has_offset="has_begun")

    @staticmethod
    def step(s: State, x: Array, y: Array) -> None:
        if not s.has_offset[0]:
            s.has_offset[0] = True
            copy_vector(s.offset, x)
        for i in range(len(x)):
            s.row[i] = x[i] - s.offset[i]
        filter_sample(s.sections, s.memory, s.row, s.row)
        for i in range(len(x)):
            y[i] = s.row[i] + scale_by_real(s.offset[i], s.dc_gain)

    def build_state_space(self, state: State, context: Context) -> System:
        return realize_sections(state.sections, context.input.channels)

    def response(self, state: State, context: Context, lags: int) -> Array:
        from scipy.signal import sosfilt, unit_impulse

        return np.multiply.outer(sosfilt(state.sections, unit_impulse(lags)), np.eye(len(state.offset)))
