"""Recursive filters as rows of second-order sections: b0, b1, b2, 1, a1, a2.

Frequencies are in cycles per sample. The designs are in closed form, since importing scipy.signal takes
longer than most runs. Each section has unit gain in its passband, and a checkpoint's `memory` assumes that.
"""

import math

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler import simd
from flowbss.compiler.jit import compiled, inline
from flowbss.compiler.simd import broadcast_scalar, load_vector, multiply_add, store_vector
from flowbss.dsp.vectors import copy_vector


def design_butterworth(order: int, cutoff: float, is_highpass: bool) -> Array:
    """The bilinear transform of each factor s^2 + d s + 1, and of s + 1 for an odd order."""
    K = math.tan(math.pi * cutoff)
    b = [1, -2, 1] if is_highpass else [K * K, 2 * K * K, K * K]
    dampings = 2 * np.sin(np.pi * np.arange(1, order, 2)[::-1] / (2 * order))
    rows = [[*([1, -1] if is_highpass else [K, K]), 0, 1 + K, K - 1, 0]] * (order % 2)
    rows += [[*b, 1 + d * K + K * K, 2 * (K * K - 1), 1 - d * K + K * K] for d in dampings]
    return np.array([np.divide(row, row[3]) for row in rows])


def design_notch(frequency: float, bandwidth: float) -> Array:
    """3 dB down at the edges of its bandwidth."""
    gain = 1 / (1 + math.tan(math.pi * bandwidth))
    a1 = -2 * gain * math.cos(2 * math.pi * frequency)
    return np.array([[gain, a1, gain, 1, a1, 2 * gain - 1]])


@inline
def filter_sample(sections: Array, memory: Array, x: Array, y: Array) -> None:
    """Transposed direct form II, on padded rows. `memory` has two rows for each section."""
    for t in range(0, len(x), simd.count_lanes(x)):
        u = load_vector(x, t)
        for n in range(len(sections)):
            v = multiply_add(load_vector(memory, (n, 0, t)), broadcast_scalar(sections[n, 0], x), u)
            z1 = multiply_add(load_vector(memory, (n, 1, t)), broadcast_scalar(sections[n, 1], x), u)
            store_vector(memory, (n, 0, t), multiply_add(z1, broadcast_scalar(-sections[n, 4], x), v))
            z2 = simd.scale_vector(u, sections[n, 2])
            store_vector(memory, (n, 1, t), multiply_add(z2, broadcast_scalar(-sections[n, 5], x), v))
            u = v
        store_vector(y, t, u)


@compiled
def filter_zero_phase(
    sections: Array, memory: Array, ring: Array, input_count: int, block_size: int, x: Array, y: Array
) -> None:
    """Filter x into the padded ring. Once per block, filter that backwards, and output its oldest block."""
    row, backward_memory = np.empty(ring.shape[1], x.dtype), np.empty(memory.shape, x.dtype)
    head, output_count = input_count % len(ring), 0
    first_pass_at = len(ring) + count_outputs(input_count, len(ring), block_size) - input_count
    for t in range(len(x)):
        for i in range(x.shape[1]):
            ring[head, i] = x[t, i]
        filter_sample(sections, memory, ring[head], ring[head])
        head = head + 1 if head + 1 < len(ring) else 0
        if t + 1 == first_pass_at + output_count:
            backward_memory.fill(0)
            for k in range(len(ring) - 1, -1, -1):
                filter_sample(sections, backward_memory, ring[head + k - len(ring)], row)
                if k < block_size:
                    copy_vector(y[output_count + k], row)
            output_count += block_size


@inline
def count_outputs(input_count: int, ring_length: int, block_size: int) -> int:
    """The samples that `filter_zero_phase` has output after `input_count` samples."""
    return max((input_count - ring_length) // block_size + 1, 0) * block_size
