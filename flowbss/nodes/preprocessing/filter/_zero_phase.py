"""Forward-backward filtering in blocks."""

import math

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.simd import allocate_padded
from flowbss.dsp.biquads import count_outputs, filter_zero_phase
from flowbss.errors import NodeError
from flowbss.node import Context
from flowbss.nodes.preprocessing.filter._parameters import FilterParameters
from flowbss.parameters import MAX_LAG
from flowbss.state import Entries, State, rename_entries

SETTLING_TOLERANCE = 1e-7
"""The backward pass has settled once the slowest pole has decayed to this."""


class ZeroPhaseFilter(FilterParameters):
    def _compute_settling_length(self, context: Context) -> int:
        radius = max(float(abs(np.roots(section[3:])).max()) for section in self.design_sections(context))
        length = 8 * self.order + math.ceil(math.log(SETTLING_TOLERANCE) / math.log(max(radius, 0.1)))
        if length > MAX_LAG:
            cause = f"with zero_phase this filter is {length:,} samples long, and the limit is {MAX_LAG:,}."
            raise NodeError(
                f"{cause} Raise its lowest frequency, or omit zero_phase.", parameter="zero_phase"
            )
        return length

    def latency(self, context: Context) -> int:
        """Each backward pass outputs a block of half the settling length."""
        return self._compute_settling_length(context) * 3 // 2

    def initial_state(self, context: Context) -> State:
        state, channels = super().initial_state(context), context.input.channels
        state.ring = allocate_padded((self.latency(context), channels), context.input.double)
        state.last_input, state.input_count = np.zeros_like(state.offset), 0
        block_size = len(state.ring) - self._compute_settling_length(context)
        return state.mark_padded(ring=channels).add_transient(block_size=block_size)

    def migrate_state(self, entries: Entries, version: int, context: Context) -> Entries:
        entries = rename_entries(entries, offset="first", input_count="seen")
        return entries | {"last_input": entries["last"][: context.input.channels]}

    def process(self, s: State, context: Context, x: Array) -> Array:
        if not s.input_count:
            s.offset[:] = x[0]
        start, stop = (count_outputs(s.input_count + n, len(s.ring), s.block_size) for n in (0, len(x)))
        y = np.empty((stop - start, x.shape[1]), s.ring.dtype)
        filter_zero_phase(s.sections, s.memory, s.ring, s.input_count, s.block_size, x - s.offset, y)
        s.last_input[:], s.input_count = x[-1], s.input_count + len(x)
        if s.dc_gain:
            y += s.offset
        return y

    def response(self, state: State, context: Context, lags: int) -> Array:
        from scipy.signal import sosfilt, unit_impulse

        forward = sosfilt(state.sections, unit_impulse(2 * len(state.ring) + 1, "mid"))
        taps = sosfilt(state.sections, forward[::-1])[::-1]
        return np.multiply.outer(taps[:lags], np.eye(context.input.channels))

    def flush(self, s: State, context: Context) -> Array | None:
        if not s.input_count:
            return None
        pending_count = s.input_count - count_outputs(s.input_count, len(s.ring), s.block_size)
        return self.process(s, context, np.tile(s.last_input, (len(s.ring), 1)))[:pending_count]
