"""A matrix as a few diagonals, rows and columns, so that a product costs only its nonzero entries."""

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.array_views import slice_last_axis
from flowbss.compiler.jit import inline
from flowbss.dsp.vectors import dot
from flowbss.state import State

DIAGONAL, ROW, COLUMN = range(3)


def compress_matrix(matrix: Array) -> State:
    """Each row of `runs` is a direction, first row, first column and length. `values` concatenates them.

    The runs are the fewest of: all diagonals, or the densest diagonal and the rest as rows or as columns.
    """
    rows, columns = np.nonzero(matrix)
    offsets = columns - rows + len(matrix)
    is_densest = offsets == np.bincount(offsets, minlength=1).argmax()
    choices = [
        np.where(is_densest, 3 * offsets, 3 * indices + direction)
        for direction, indices in enumerate((offsets, rows, columns))
    ]
    labels = min(choices, key=lambda labels: np.count_nonzero(np.bincount(labels)))
    run_labels, first, run = np.unique(labels, return_index=True, return_inverse=True)
    positions = np.maximum(rows - rows[first][run], columns - columns[first][run])
    lengths = np.zeros(len(run_labels), np.int64)
    np.maximum.at(lengths, run, positions + 1)
    values = np.zeros(lengths.sum(), matrix.dtype)
    values[(lengths.cumsum() - lengths)[run] + positions] = matrix[rows, columns]
    return State(runs=np.column_stack([run_labels % 3, rows[first], columns[first], lengths]), values=values)


@inline
def add_product(target: Array, A: State, x: Array) -> None:
    """target += A x."""
    start = 0
    for run in A.runs:
        direction, row, column, length = run[0], run[1], run[2], run[3]
        destination, source = slice_last_axis(target, row, length), slice_last_axis(x, column, length)
        values = slice_last_axis(A.values, start, length)
        if direction == DIAGONAL:
            for i in range(length):
                destination[i] += values[i] * source[i]
        elif direction == ROW:
            destination[0] += dot(values, source)
        else:
            for i in range(length):
                destination[i] += values[i] * source[0]
        start += length


@inline
def compute_next_state(target: Array, A: State, x: Array, B: State, u: Array) -> None:
    """target = A x + B u."""
    target.fill(0)
    add_product(target, A, x)
    add_product(target, B, u)
