"""The impulse response of sparse, coupled linear difference equations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled

NEGLIGIBLE_AMPLITUDE = 1e-9
"""A response has ended once it stays below this fraction of its peak."""
MAX_AMPLITUDE = 1e100


class Term(NamedTuple):
    """v[row:](k) += the sum over p of taps[p] v[column:](k - delay - p)."""

    row: int
    column: int
    delay: int
    taps: Array


def solve_impulse_response(terms: Sequence[Term], input_count: int, outputs: Array, lags: int) -> Array:
    """The taps from the first `input_count` variables to those in `outputs`, until they end or up to `lags`.

    A term that reads a variable with no delay must follow all terms that write it. A response that diverges
    is infinite from there on.
    """
    shapes = [(term.delay, term.row, term.column, *term.taps.shape) for term in terms]
    variable_count = max(input_count, *(max(row + m, column + n) for _, row, column, _, m, n in shapes))
    values = np.concatenate([*(term.taps for term in terms), np.zeros(0)], axis=None)
    (positions,) = (values != 0).nonzero()
    coefficients, indices = values[positions], np.empty((3, len(positions)), np.int64)
    max_delay = _unravel_positions(positions, np.array(shapes), indices)
    is_nonzero = np.zeros(variable_count, bool)
    is_nonzero[:input_count] = is_nonzero[indices[1]] = True
    (variables,) = is_nonzero.nonzero()
    history = np.zeros((min(max_delay, lags) + 1, variable_count, input_count), coefficients.dtype)
    response = np.empty((lags, len(outputs), input_count), coefficients.dtype)
    peaks = np.zeros(variable_count)
    return response[: _iterate_equations(indices, coefficients, variables, outputs, history, peaks, response)]


@compiled
def _unravel_positions(positions: Array, shapes: Array, indices: Array) -> int:
    """Fill in the delay, row and column of each position in the concatenated taps. Returns the last delay."""
    term, start, size, max_delay = -1, 0, 0, 0
    for i in range(len(positions)):
        while positions[i] >= start + size:
            term, start = term + 1, start + size
            size = shapes[term, 3] * shapes[term, 4] * shapes[term, 5]
        offset = positions[i] - start
        for axis in range(2, -1, -1):
            indices[axis, i] = shapes[term, axis] + offset % shapes[term, 3 + axis]
            offset //= shapes[term, 3 + axis]
        max_delay = max(max_delay, indices[0, i])
    return max_delay


@compiled
def _iterate_equations(
    indices: Array,
    coefficients: Array,
    variables: Array,
    outputs: Array,
    history: Array,
    peaks: Array,
    response: Array,
) -> int:
    """Fill `response` until the ring buffer `history` is negligible, and return its length.

    Only `variables` can be nonzero.
    """
    depth, _, input_count = history.shape
    delays, rows, columns, length = indices[0], indices[1], indices[2], 0
    for k in range(len(response)):
        now = k % depth
        for i in variables:
            for j in range(input_count):
                history[now, i, j] = 1.0 if k == 0 and i == j else 0.0
        for term in range(len(delays)):
            if delays[term] <= k:
                past = now - delays[term] + (depth if delays[term] > now else 0)
                for j in range(input_count):
                    history[now, rows[term], j] += coefficients[term] * history[past, columns[term], j]
        for i in variables:
            amplitude = 0.0
            for j in range(input_count):
                amplitude += abs(history[now, i, j].real) + abs(history[now, i, j].imag)
            if amplitude > MAX_AMPLITUDE:
                response[k:].fill(np.inf)
                return len(response)
            peaks[i] = max(peaks[i], amplitude)
            if amplitude > NEGLIGIBLE_AMPLITUDE * peaks[i]:
                length = k + 1
        for i in range(len(outputs)):
            for j in range(input_count):
                response[k, i, j] = history[now, outputs[i], j]
        if k + 1 - length >= depth:
            return length
    return len(response)
