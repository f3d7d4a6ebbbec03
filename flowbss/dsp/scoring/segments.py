"""A block's alignment over time, for a learning curve that follows a change of order, delay or gain.

From the block's end backwards, a segment keeps the alignment of the whole block or of its successor, unless
its own is clearly better. The boundary between two alignments then moves to where the error is least.
"""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled
from flowbss.dsp.scoring.alignment import Alignment, compute_sums, find_alignment
from flowbss.dsp.scoring.blocks import Block
from flowbss.dsp.scoring.curve import add_errors
from flowbss.dsp.scoring.measures import MIN_RATIO
from flowbss.dsp.vectors import compute_power

MIN_SEGMENT_LENGTH, MAX_SEGMENT_LENGTH = 256, 1792
"""The longest takes one FFT at the default `max_delay`."""
MIN_SPAN_LENGTH = 32
SEGMENTS_PER_RUN = 12
MIN_COHERENCE = 0.25
"""Less than this is no evidence of an alignment."""
MAX_GAIN_DRIFT = 0.4
"""A block keeps a single gain, unless an order or a delay changes, or a gain by more than this fraction."""
ERROR_RATIO = 1.5
"""Two errors are clearly different if they differ by this factor."""


class Span(NamedTuple):
    """The samples of a block from offset `start` to `stop`, and their alignment."""

    start: int
    stop: int
    alignment: Alignment


class Fit(NamedTuple):
    """How well an alignment fits a segment."""

    alignment: Alignment
    errors: list[float]
    """Each source's mean relative error, at least `MIN_RATIO`."""
    has_wrong_gain: bool
    """Whether another gain would clearly lower a source's error."""


def align_segment(block: Block, max_delay: int) -> Alignment:
    return find_alignment(compute_sums(block.y, block.s, block.valid), max_delay)


def add_block_errors(
    block: Block, alignment: Alignment, powers: Array, window: int, errors: Array, counts: Array
) -> None:
    """Add each source's squared errors, relative to its power, to a curve."""
    for i, gain in enumerate(alignment.gains):
        start, y, s = block.slice_overlap(alignment, i)
        add_errors(start, y, s, gain, powers[i], window, errors[i], counts[i])


def compute_source_powers(block: Block, alignment: Alignment) -> Array:
    sources = (block.slice_overlap(alignment, i)[2] for i in range(len(block.s)))
    return np.array([np.vdot(s, s).real / max(len(s), 1) for s in sources])


def track_alignment(block: Block, overall: Alignment, powers: Array, max_delay: int) -> list[Span]:
    """Consecutive spans that cover the block. `overall` is the alignment of the whole."""
    size = block.y.shape[1]
    if len(bounds := _divide_block(block, max_delay)) == 2:
        return [Span(0, size, overall)]
    spans, alignment, searched_errors = list[Span](), overall, [math.inf] * len(powers)
    is_assigned = (overall.outputs >= 0).tolist()
    for stop, start in pairwise(reversed(bounds)):
        segment = block.slice_samples(start, stop)
        fit = _measure_fit(segment, overall, powers)
        if alignment is not overall:
            successor = _measure_fit(segment, alignment, powers)
            if sum(map(math.log, successor.errors)) < sum(map(math.log, fit.errors)):
                fit = successor
        # A search costs FFTs, so it is skipped while a good fit stays at the level of the last search.
        if fit.has_wrong_gain or any(
            not last / ERROR_RATIO <= error <= last * ERROR_RATIO
            or (has_output and error > 1 - MIN_COHERENCE)
            for error, last, has_output in zip(fit.errors, searched_errors, is_assigned, strict=True)
        ):
            own = _measure_fit(segment, align_segment(segment, max_delay), powers)
            is_better = np.multiply(ERROR_RATIO, own.errors) < fit.errors
            if is_better.any() and (own.alignment.coherence[is_better] > MIN_COHERENCE).any():
                fit = own
            searched_errors = fit.errors
        alignment = fit.alignment
        if spans and spans[0].alignment is alignment:
            stop = spans.pop(0).stop
        spans.insert(0, Span(start, stop, alignment))
    if all(_is_similar(span.alignment, overall) for span in spans):
        return [Span(0, size, overall)]
    # A segment that holds a change has a blend of two alignments. It shrinks, and its neighbors replace it.
    spans = [
        span
        for span in _refine_boundaries(block, spans, powers, 2 * int(np.diff(bounds).max()))
        if span.stop - span.start >= MIN_SPAN_LENGTH
    ]
    bounds = [0, *(span.start for span in spans[1:]), size]
    spans = [Span(*pair, span.alignment) for pair, span in zip(pairwise(bounds), spans, strict=True)]
    return _refine_boundaries(block, spans, powers, MIN_SPAN_LENGTH)


def _divide_block(block: Block, max_delay: int) -> list[int]:
    """The segments' bounds. The first and last are short, to find a change close to the block's ends."""
    size = block.y.shape[1]
    length = min(max((block.position + size) // SEGMENTS_PER_RUN, MIN_SEGMENT_LENGTH), MAX_SEGMENT_LENGTH)
    length, edge_length = (max(n, 2 * max_delay) for n in (length, MIN_SEGMENT_LENGTH))
    if size < 3 * edge_length:
        return [0, size]
    count = math.ceil((size - 2 * edge_length) / length)
    return [0, *(edge_length + i * (size - 2 * edge_length) // count for i in range(count + 1)), size]


def _measure_fit(segment: Block, alignment: Alignment, powers: Array) -> Fit:
    errors, has_wrong_gain = [], False
    for source, (gain, power) in enumerate(zip(alignment.gains.tolist(), powers.tolist(), strict=True)):
        _, y, s = segment.slice_overlap(alignment, source)
        energy, removable_energy = _compute_error_energy(y, s, gain)
        errors.append((energy / power / max(len(s), 1) if power else 0) + MIN_RATIO)
        has_wrong_gain |= removable_energy > (1 - 1 / ERROR_RATIO) * energy
    return Fit(alignment, errors, has_wrong_gain)


@compiled
def _compute_error_energy(y: Array, s: Array, gain: Any) -> tuple[float, float]:
    """Of gain y - s, and the part of it that the best gain would remove."""
    error_energy, output_energy, cross = 0.0, 0.0, 0 * gain
    for t in range(len(y)):
        error = gain * y[t] - s[t]
        error_energy += compute_power(error)
        output_energy += compute_power(y[t])
        cross += y[t].conjugate() * error
    return error_energy, compute_power(cross) / output_energy if output_energy else 0.0


def _is_similar(own: Alignment, overall: Alignment) -> bool:
    if own is overall:
        return True
    is_similar = (own.outputs == overall.outputs) & (own.delays == overall.delays)
    is_similar &= abs(own.gains - overall.gains) <= MAX_GAIN_DRIFT * abs(own.gains)
    return bool(is_similar[own.coherence > MIN_COHERENCE].all())


def _refine_boundaries(block: Block, spans: list[Span], powers: Array, radius: int) -> list[Span]:
    for index in range(len(spans) - 1):
        left, right = spans[index : index + 2]
        start, stop = max(left.start, left.stop - radius), min(right.stop, right.start + radius)
        segment = block.slice_samples(start, stop)
        left_errors, right_errors = (_compute_errors(segment, s.alignment, powers) for s in (left, right))
        boundary = start + int(np.append(0, (left_errors - right_errors).sum(axis=0).cumsum()).argmin())
        spans[index : index + 2] = left._replace(stop=boundary), right._replace(start=boundary)
    return spans


def _compute_errors(block: Block, alignment: Alignment, powers: Array) -> Array:
    """Sources x samples: the squared error, relative to the source's power."""
    errors = np.zeros((len(powers), block.y.shape[1]))
    for source in np.flatnonzero(powers).tolist():
        start, y, s = block.slice_overlap(alignment, source)
        errors[source, start - block.position :][: len(y)] = (
            abs(alignment.gains[source] * y - s) ** 2 / powers[source]
        )
    return errors
