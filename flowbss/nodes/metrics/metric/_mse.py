"""The mean squared error, and its curve over the whole run."""

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.scoring.alignment import Alignment
from flowbss.dsp.scoring.blocks import Block
from flowbss.dsp.scoring.curve import compute_mean_errors, create_curve, extend_curve
from flowbss.dsp.scoring.measures import convert_to_db
from flowbss.dsp.scoring.segments import (
    MAX_SEGMENT_LENGTH,
    add_block_errors,
    align_segment,
    compute_source_powers,
    track_alignment,
)
from flowbss.node import Context, Results
from flowbss.nodes.metrics.metric._samples import SampleMeasure
from flowbss.plots import Curves, Plot
from flowbss.state import Entries, State


class MSE(SampleMeasure):
    def initialize_totals(self, totals: State, source_count: int, dtype: np.dtype) -> None:
        totals.curve = create_curve(self.window, source_count)

    def migrate_state(self, entries: Entries, version: int, context: Context) -> Entries:
        entries = super().migrate_state(entries, version, context)
        window, errors, counts = (entries[f"totals.curve.{key}"] for key in ("window", "errors", "counts"))
        shape = context.inputs["reference"].channels, -(-entries["buffer.position"] // max(window, 1))
        if window < 1 or not errors.shape == counts.shape == shape:
            raise ValueError(f"its curve doesn't match its position and its window {window}")
        return entries

    def add_block(self, totals: State, block: Block) -> None:
        sums, size, curve = super().add_block(totals, block), block.y.shape[1], totals.curve
        if sums:
            overall = self.align_outputs(totals.sums if size < MAX_SEGMENT_LENGTH else sums)
        else:  # Before `start`, a block is aligned on its final samples.
            overall = align_segment(
                block.slice_samples(max(0, size - MAX_SEGMENT_LENGTH), size), self.delay_limit
            )
        extend_curve(curve, block.position + size)
        powers = compute_source_powers(block, overall)
        for start, stop, alignment in track_alignment(block, overall, powers, self.delay_limit):
            segment = block.slice_samples(start, stop)
            add_block_errors(segment, alignment, powers, curve.window, curve.errors, curve.counts)

    def compute_scores(self, totals: State, alignment: Alignment) -> Results:
        errors = np.where(alignment.source_energy > 0, 1 - alignment.coherence, np.nan)
        return {"db": convert_to_db(errors), "curve_db": convert_to_db(compute_mean_errors(totals.curve))}

    def plots(self, state: State, context: Context) -> list[Plot]:
        curve = self.finalize_totals(state).curve
        return [plot_curve(convert_to_db(compute_mean_errors(curve)), curve, state, context)]


def plot_curve(curve_db: Array, curve: State, state: State, context: Context) -> Curves:
    ends = np.minimum(np.arange(1, len(curve_db) + 1) * curve.window, state.count)
    labels = tuple(f"source {label}" for label in context.inputs["reference"].labels)
    return Curves(f"Mean squared error over {curve.window:,} samples", ends, curve_db, "Sample", "dB", labels)
