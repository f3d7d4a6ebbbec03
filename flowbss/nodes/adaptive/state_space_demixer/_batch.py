"""An IIR inverse, fitted to the whole recording."""

from typing import Any, ClassVar

from flowbss.arrays import Array
from flowbss.dsp.deconvolution.recursive_inverse import convert_to_state_space, fit_inverse
from flowbss.dsp.structured import compute_next_state
from flowbss.errors import NodeError
from flowbss.node import Context, Recording, Results
from flowbss.nodes._adaptation import emit_matrix
from flowbss.nodes._deconvolution import SUMMARY_SHAPES, build_results, extract_sources, summarize_sources
from flowbss.nodes.adaptive.state_space_demixer._parameters import DemixerBase, compute_output, fill_record
from flowbss.state import Entries, State, rename_entries

MAX_UNKNOWNS = 2048


class BatchDemixer(DemixerBase):
    fitted_shapes: ClassVar = {"theta": "lags n columns", **SUMMARY_SHAPES}

    def fit(self, context: Context, recording: Recording) -> State:
        chunks, fir_order = (u for u, *_ in recording), max(24, 4 * self.order)
        extractor, sources = extract_sources(chunks, context.input.channels, fir_order, self.sources)
        n, m = len(sources), extractor.frames.channels
        if (count := (self.order + 1) * n * (m + n)) > MAX_UNKNOWNS:
            message = f"{n} sources from {m} channels make {count:,} unknowns. The limit is {MAX_UNKNOWNS:,}."
            raise NodeError(f"{message} Use a lower order, or the graph deconvolve.", parameter="order")
        return summarize_sources(extractor, sources, theta=fit_inverse(extractor, sources, self.order))

    def build_system(self, context: Context) -> tuple[Array, Array, Array, Array]:
        return convert_to_state_space(context.fitted.theta)

    def initial_state(self, context: Context) -> State:
        state = super().initial_state(context)
        return state.add_transient(W=state.W)

    def migrate_state(self, entries: Entries, version: int, context: Context) -> Entries:
        return rename_entries(entries, next_state="ahead", power_fractions="shares", source_count="clear")

    @staticmethod
    def step(s: State, u: Array, estimate: Array, output: Array, innovation: Any, weights: Array) -> None:
        x = compute_output(s, u, estimate, output)  # (5)
        if len(innovation.r):
            fill_record(innovation, s, x, u, 0.0)
            innovation.r.fill(0)
        if not len(estimate):
            compute_next_state(s.next_state, s.A, x, s.B, u)  # (4)
        emit_matrix(weights, s.W)

    def results(self, state: State, context: Context) -> Results:
        return build_results(context.fitted) | super().results(state, context)
