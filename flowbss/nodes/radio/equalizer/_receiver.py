"""The self-tuning receiver: a search for sources, then Newton steps."""

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.radio.kernels import SEARCHING
from flowbss.dsp.radio.packets import PacketReceiver
from flowbss.dsp.radio.tracker import HISTORY_SIZE, create_receiver_state
from flowbss.errors import NodeError
from flowbss.node import Context, Results
from flowbss.nodes.radio.equalizer._parameters import RECENT_COUNT, EqualizerParameters
from flowbss.state import Entries, State, rename_entries

STAGE_NAMES = ("searching", "blind", "deciding")
MAX_WEIGHTS = 2048
"""For each output. A search takes 8 symbols a weight, and time that grows with their square."""
VERSION_2_ENTRIES = ("band_centers", "is_resolved", "packet_history", "is_packet_mode")


class ReceiverEqualizer(EqualizerParameters):
    default_phase_gain = 0.05
    state_version = 2

    def create_receiver(self, state: State, context: Context) -> PacketReceiver:
        return PacketReceiver(state, self.get_modulation(context.input), self.samples_per_symbol)

    def initial_state(self, context: Context) -> State:
        signal, count = context.input, self.count_outputs(context.input)
        if (size := self.tap_count * signal.channels + (self.feedback_lags + 1) * count) > MAX_WEIGHTS:
            raise NodeError(
                f"each output would have {size:,} weights, and the limit is {MAX_WEIGHTS:,}. "
                "Lower order, feedback or sources, or give a learning_rate.",
                parameter="order",
            )
        layout = signal.channels, count, self.tap_count, self.samples_per_symbol, self.feedback_lags
        receiver_state = create_receiver_state(*layout, signal.double)
        return State(**vars(super().initial_state(context)), **vars(receiver_state))

    def migrate_state(self, entries: Entries, version: int, context: Context) -> Entries:
        added = self.initial_state(context).export_entries()
        entries = entries | {name: added[name] for name in VERSION_2_ENTRIES}
        if version > 0:
            return entries
        if not 0 <= entries["done"] == entries["held"] // self.samples_per_symbol < HISTORY_SIZE:
            raise ValueError("its sample count and symbol count don't match its history")
        names = {"sample_count": "held", "symbol_count": "done", "next_search": "due", "soft": "fed"}
        names |= {"phasors": "rotors", "variance": "doubt", "covariance_count": "averaged"}
        names |= {"power": "level", "learned_power": "learned_level", "loop_scale": "widening"}
        names |= {"gradient_sum": "trend", "noise_ratio": "surprise", "invalid_count": "misses"}
        return rename_entries(entries, is_settled="settled", **names)

    def process(self, state: State, context: Context, x: Array) -> tuple[Array, Array]:
        y, decisions = self.create_receiver(state, context).process_chunk(x, context.learn)
        state.count += len(y)
        newest = y[::-1][:RECENT_COUNT]
        state.recent[(state.count - np.arange(len(newest))) % RECENT_COUNT] = newest
        return y.astype(x.dtype, copy=False), decisions.astype(x.dtype, copy=False)

    def get_weights(self, state: State, context: Context) -> Array:
        return self.format_taps(state.W[:, : self.tap_count * context.input.channels])

    def response(self, state: State, context: Context, lags: int) -> Array | None:
        """With feedback, that of the nearest linear filter."""
        W = self.create_receiver(state, context).compute_linear_filters()
        return self.format_response(W, state, lags) if self.samples_per_symbol == 1 else None

    def results(self, state: State, context: Context) -> Results:
        if not state.count[0]:
            return {}
        is_locked, warnings, notes = state.stages != SEARCHING, list[str](), list[str]()
        results: Results = {"stage": [STAGE_NAMES[stage] for stage in state.stages]}
        results |= self.format_results(np.where(is_locked, state.noise, 1), state, context)
        name = self.get_constellation_name(context.input)
        advice = f"Check constellation ({name}), samples_per_symbol and order."
        if not is_locked.any():
            warnings.append(f"It has no source at the end. A search takes 1,280 symbols or more. {advice}")
        elif not is_locked.all():
            message = f"It found no source for {_format_outputs(~is_locked)}."
            (notes if self.sources == "all" else warnings).append(message)
        if "carrier_offset" in results:
            receiver = self.create_receiver(state, context)
            is_resolved, symmetry = is_locked & state.is_resolved, receiver.modulation.symmetry
            results["carrier_offset"] = receiver.get_frequencies()
            results["carrier_ambiguity"] = ~is_resolved / symmetry
            if (is_ambiguous := is_locked & ~is_resolved).any():
                notes.append(
                    f"The carrier of {_format_outputs(is_ambiguous)} is known only modulo 1/{symmetry} of "
                    "the symbol rate: the symbols are wrong if the true offset is not carrier_offset. "
                    "Resolving it takes a band-limited signal with samples_per_symbol of 2 or more."
                )
        if (is_noisy := is_locked & (state.noise > self.get_modulation(context.input).warning_noise)).any():
            warnings.append(f"The decisions of {_format_outputs(is_noisy)} are often wrong. {advice}")
        return results | {
            key: " ".join(text) for key, text in (("note", notes), ("warning", warnings)) if text
        }


def _format_outputs(mask: Array) -> str:
    return f"output{'s' * int(mask.sum() > 1)} {', '.join(map(str, np.flatnonzero(mask)))}"
