"""Whitening from one block of samples, inside a step. It finds the input's scale, offset and rank."""

import math
from typing import Any

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import inline
from flowbss.dsp.ica.joint_diagonalization import list_rotation_phases, sweep_pairs
from flowbss.dsp.pca import RANK_TOLERANCE
from flowbss.dsp.vectors import compute_power, scale_by_real
from flowbss.state import State

MAX_SWEEPS = 12


def create_block_moments(channels: int, dtype: np.dtype[Any]) -> State:
    return State(
        count=np.zeros(1, np.int64),
        mean=np.zeros(channels, dtype),
        scatter=np.zeros((channels, channels, 1), dtype),
        variances=np.zeros(channels),  # Of the last complete block.
    ).add_transient(vectors=np.zeros((channels, channels), dtype), phases=list_rotation_phases(dtype))


@inline
def add_sample(block: State, x: Array) -> None:
    """Welford's update, in which an offset costs no precision and a constant channel stays exactly zero."""
    block.count[0] += 1
    weight = 1 / block.count[0]
    for i in range(len(x)):
        deviation = scale_by_real(x[i] - block.mean[i], 1 - weight)
        for j in range(len(x)):
            block.scatter[i, j, 0] += deviation * (x[j] - block.mean[j]).conjugate()
    for i in range(len(x)):
        block.mean[i] += scale_by_real(x[i] - block.mean[i], weight)


@inline
def whiten_block(block: State, mean: Array, U: Array, At: Array) -> int:
    """Fill in the leading principal components, and clear the block. Returns their count, up to the rank.

    U (x - mean) is white, and the transpose of At is its right inverse. Rows beyond the rank are zero.
    """
    scatter, vectors, rank = block.scatter, block.vectors, 0
    for i in range(len(mean)):
        mean[i], block.mean[i] = block.mean[i], 0
        block.variances[i] = scatter[i, i, 0].real / block.count[0]
        for j in range(len(mean)):
            vectors[i, j] = i == j
    for _ in range(MAX_SWEEPS):
        if not sweep_pairs(scatter, vectors, block.phases, 1e-15):
            break
    U.fill(0)
    At.fill(0)
    for _ in range(len(mean)):
        largest, floor = 0, 0.0
        for i in range(len(mean)):
            if scatter[i, i, 0].real > scatter[largest, largest, 0].real:
                largest = i
        for j in range(len(mean)):  # Relative to the channels that it combines, whatever their units.
            floor += RANK_TOLERANCE * compute_power(vectors[largest, j]) * block.variances[j]
        variance, scatter[largest, largest, 0] = scatter[largest, largest, 0].real / block.count[0], -1
        if variance > floor and rank < len(U):
            for j in range(len(mean)):
                U[rank, j] = scale_by_real(vectors[largest, j], 1 / math.sqrt(variance))
                At[rank, j] = scale_by_real(vectors[largest, j].conjugate(), math.sqrt(variance))
            rank += 1
    scatter.fill(0)
    block.count[0] = 0
    return rank
