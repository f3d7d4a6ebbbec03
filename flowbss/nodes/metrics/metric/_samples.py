"""Measures of the samples. Sums over all delays give the whole span's best order, delay and gain exactly."""

import copy
from typing import ClassVar, cast

import numpy as np

from flowbss.arrays import Array, allocate_zeros
from flowbss.dsp.scoring.alignment import (
    Alignment,
    compute_sums,
    correlate,
    create_sums,
    divide_or_zero,
    find_alignment,
)
from flowbss.dsp.scoring.blocks import Block, BlockBuffer
from flowbss.dsp.scoring.measures import MIN_RATIO, compute_sir, convert_to_db, divide_or_nan
from flowbss.errors import NodeError
from flowbss.node import Context, Results
from flowbss.nodes.metrics.metric._parameters import MetricParameters
from flowbss.state import Entries, State, rename_entries

MAX_FILTER_TAPS = 4096
MAX_SYMBOLS = 4096


class SampleMeasure(MetricParameters):
    default_max_delay: ClassVar = 128

    @property
    def delay_limit(self) -> int:
        if self.alignment == "none":
            return 0
        return self.default_max_delay if self.max_delay is None else self.max_delay

    @property
    def max_lag(self) -> int:
        return self.delay_limit

    def initial_state(self, context: Context) -> State:
        y, s = context.input, context.inputs["reference"]
        empty = np.zeros((y.channels + s.channels, 0), np.result_type(y.double, s.double))
        buffer = BlockBuffer(samples=empty, position=0)
        buffer.add_transient(storage=empty, output_count=y.channels, start=self.start, max_lag=self.max_lag)
        totals = State(sums=create_sums(y.channels, s.channels, self.max_lag, empty.dtype))
        self.initialize_totals(totals, s.channels, empty.dtype)
        return State(buffer=buffer, totals=totals, count=0).add_transient(final_totals=None, final_count=-1)

    def initialize_totals(self, totals: State, source_count: int, dtype: np.dtype) -> None:
        """Add the entries that this measure accumulates."""

    def migrate_state(self, entries: Entries, version: int, context: Context) -> Entries:
        """Format 1 has separate arrays for outputs and sources, with spare capacity."""
        y, s, length, position = (entries[f"compared.{key}"] for key in ("y", "s", "held", "done"))
        buffer = self.initial_state(context).buffer.import_entries({"position": position})
        s, y = s[:, : self.max_lag + length], np.pad(y[:, :length], [(0, 0), (self.max_lag, 0)])
        shapes = [(context.inputs[port].channels, self.max_lag + length) for port in self.inputs]
        is_in_range = 0 <= length < buffer.block_size + self.max_lag and position >= 0
        if not is_in_range or [y.shape, s.shape] != shapes or position + length != entries["count"]:
            raise ValueError(f"its sample buffers don't match their length {length} and position {position}")
        samples = np.vstack([y, s], dtype=buffer.samples.dtype)
        entries = rename_entries(entries, totals="compared", window="span")
        return entries | {"buffer.samples": samples, "buffer.position": position}

    def process(self, state: State, context: Context, y: Array, s: Array) -> None:
        state.count += len(y)
        for block in state.buffer.append_chunk(y, s):
            self.add_block(state.totals, block)

    def add_block(self, totals: State, block: Block) -> State | None:
        """Accumulate a block and return its sums, unless it precedes `start`."""
        if block.position < self.start:
            return None
        sums = compute_sums(block.y, block.s, block.valid)
        for name, total in vars(totals.sums).items():
            total += vars(sums)[name]
        return sums

    def finalize_totals(self, state: State) -> State:
        """The totals as if the run ended here. Results and plots share them, and the run can continue."""
        if state.final_count != state.count:
            totals = copy.deepcopy(state.totals)
            for block in state.buffer.peek_final_blocks():
                self.add_block(totals, block)
            state.final_totals, state.final_count = totals, state.count
        return cast(State, state.final_totals)

    def align_outputs(self, sums: State) -> Alignment:
        return find_alignment(sums, self.delay_limit)

    def compute_results(self, state: State, context: Context) -> Results:
        totals = self.finalize_totals(state)
        alignment = self.align_outputs(totals.sums)
        scores = self.compute_scores(totals, alignment)
        return scores | {"outputs": alignment.outputs, "delays": alignment.delays}

    def compute_scores(self, totals: State, alignment: Alignment) -> Results:
        raise NotImplementedError


class SISDR(SampleMeasure):
    default_max_delay = 0

    def compute_scores(self, totals: State, alignment: Alignment) -> Results:
        ratios = alignment.coherence / np.maximum(1 - alignment.coherence, MIN_RATIO)
        is_defined = (alignment.outputs >= 0) & (alignment.output_energy > 0) & (alignment.source_energy > 0)
        return {"db": convert_to_db(np.where(is_defined, ratios, np.nan))}


class SIR(SampleMeasure):
    undefined_cause = "SIR needs an output that is not silent, and at least two sources that are not"

    @property
    def max_lag(self) -> int:
        return self.delay_limit + 2 * self.lags

    def initialize_totals(self, totals: State, source_count: int, dtype: np.dtype) -> None:
        totals.auto = allocate_zeros((source_count, source_count, 2 * self.max_lag + 1), dtype)

    def describe(self, context: Context) -> tuple[()]:
        count = context.inputs["reference"].channels
        if self.lags > (limit := (MAX_FILTER_TAPS // count - 1) // 2):
            raise NodeError(f"with {count} sources, SIR's lags can be {limit} at most.", parameter="lags")
        return ()

    def add_block(self, totals: State, block: Block) -> None:
        if block.position == self.start:  # Zeros before the span keep the correlation matrix positive.
            block.s[:, : self.max_lag] = 0
        if super().add_block(totals, block):
            totals.auto += correlate(block.s[:, self.max_lag :][:, : block.y.shape[1]], block.s)

    def compute_scores(self, totals: State, alignment: Alignment) -> Results:
        return {"db": convert_to_db(compute_sir(totals.sums.cross, totals.auto, alignment, self.lags))}


class SER(SampleMeasure):
    score_key = "rate"

    def initialize_totals(self, totals: State, source_count: int, dtype: np.dtype) -> None:
        errors, counts = np.zeros((2, source_count))
        totals.symbols = State(errors=errors, counts=counts, points=np.zeros(0, dtype))

    def add_block(self, totals: State, block: Block) -> None:
        from scipy.spatial import KDTree

        if not super().add_block(totals, block):
            return
        symbols, alignment = totals.symbols, self.align_outputs(totals.sums)
        symbols.points = np.union1d(symbols.points, block.s[:, block.valid.start : block.valid.stop])
        if len(symbols.points) > MAX_SYMBOLS:
            message = f"the reference isn't digital: it has over {MAX_SYMBOLS:,} distinct values. Use 'mse'."
            raise NodeError(message, port="reference")
        # An unbiased gain, so that the levels coincide with the symbols.
        for source, gain in enumerate(divide_or_zero(alignment.source_energy, alignment.cross)):
            _, y, s = block.slice_overlap(alignment, source)
            points = np.unique(s) if len(s) >= 16 * len(symbols.points) else symbols.points
            grid, estimates = (np.stack([z.real, z.imag], -1) for z in (points, gain * y))
            symbols.errors[source] += np.count_nonzero(points[KDTree(grid).query(estimates)[1]] != s)
            symbols.counts[source] += len(s)

    def compute_scores(self, totals: State, alignment: Alignment) -> Results:
        rates = divide_or_nan(totals.symbols.errors, totals.symbols.counts)
        return {"rate": np.where(alignment.source_energy > 0, rates, np.nan)}


class PlainSER(SER):
    def align_outputs(self, sums: State) -> Alignment:
        """Each source's own channel, at delay 0 and with unit gain."""
        indices, energies = np.arange(len(sums.source)), sums.source[:, 0]
        return Alignment(indices, 0 * indices, energies, energies, energies)
