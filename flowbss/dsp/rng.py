"""Random numbers inside a step: the stream that a NumPy generator would give, at a third of the cost.

Gaussian numbers come from a ziggurat (Marsaglia and Tsang, 2000).
"""

import math

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import inline
from flowbss.compiler.pcg64 import WORD, draw_bits

LAYER_COUNT, TAIL_START = 256, 3.6541528853610088


def export_generator_state(random: np.random.Generator) -> Array:
    """A generator's state and increment, each low word first, then a buffered half-word with bit 32 set."""
    state = random.bit_generator.state["state"]
    words = [word for name in ("state", "inc") for word in reversed(divmod(state[name], WORD))]
    return np.array([*words, 0], np.uint64)


def _build_ziggurat() -> tuple[Array, Array, Array]:
    """Each layer's width in both signs, the fraction of it wholly under the density, and its lower height."""
    density = math.exp(-(TAIL_START**2) / 2)
    area = TAIL_START * density + math.sqrt(math.pi / 2) * math.erfc(TAIL_START / math.sqrt(2))
    edges = [TAIL_START]
    for _ in range(LAYER_COUNT - 2):
        edges.append(math.sqrt(-2 * math.log(area / edges[-1] + math.exp(-(edges[-1] ** 2) / 2))))
    widths = np.array([area * math.exp(TAIL_START**2 / 2), *reversed(edges)])
    fractions = np.array([TAIL_START, 0, *widths[1:-1]]) / widths
    heights = np.exp(-(np.array([0, *widths[1:]]) ** 2) / 2)
    return np.concatenate([widths, -widths]) / 2**52, (fractions * 2**52).astype(np.int64), heights


WIDTHS, ACCEPTANCE_LIMITS, HEIGHTS = _build_ziggurat()


@inline
def draw_uniform(stream: Array) -> float:
    """In [0, 1)."""
    return float((draw_bits(stream) >> 11 & 2**53 - 1) * 2.0**-53)


@inline
def draw_gaussian(stream: Array) -> float:
    while True:
        bits = draw_bits(stream)
        layer, magnitude = bits & LAYER_COUNT - 1, bits >> 9 & 2**52 - 1
        x: float = magnitude * WIDTHS[bits & 2 * LAYER_COUNT - 1]  # A branch on the sign would mispredict.
        if magnitude < ACCEPTANCE_LIMITS[layer]:
            return x
        while layer == 0:
            excess = -math.log1p(-draw_uniform(stream)) / TAIL_START
            if -2 * math.log1p(-draw_uniform(stream)) > excess * excess:
                return -(TAIL_START + excess) if magnitude >> 8 & 1 else TAIL_START + excess
        height = HEIGHTS[layer] + draw_uniform(stream) * (HEIGHTS[layer - 1] - HEIGHTS[layer])
        if height < math.exp(-x * x / 2):
            return x


@inline
def draw_laplace(stream: Array) -> float:
    """Of scale 1."""
    u = 0.0
    while u == 0:
        u = draw_uniform(stream)
    return math.copysign(math.log(2 * min(u, 1 - u)), u - 0.5)


@inline
def draw_index(stream: Array, count: int) -> int:
    """From 0 to count - 1, by Lemire's method, on 32 bits at a time."""
    while True:
        if stream[4]:
            half_word, stream[4] = int(stream[4]) & 2**32 - 1, 0
        else:
            bits = draw_bits(stream)
            half_word, stream[4] = bits & 2**32 - 1, bits >> 32 & 2**32 - 1 | 2**32
        remainder = half_word * count & 2**32 - 1
        if remainder >= count or remainder >= 2**32 % count:
            return int(half_word * count >> 32)
