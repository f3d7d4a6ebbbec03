"""Chunk sizes: large enough to amortize Python's overhead, small enough for the cache and for Ctrl-C."""

from collections.abc import Iterator

import numpy as np

from flowbss.engine.schedule import Schedule
from flowbss.engine.stages import StepStage
from flowbss.graph.model import Port
from flowbss.state import State

MIN_CHUNK_SIZE = 64
MIN_SAMPLE_BYTES = 32
"""A narrower edge counts as this many bytes a sample, since several share the cache."""
MAX_CHUNK_BYTES = 2**26
MAX_CHUNK_WORK = 2**25
"""Steps times state elements. A compiled loop can't be interrupted, and this takes well under a second."""
MAX_CHUNK_SECONDS = 0.25


def choose_chunk_size(schedule: Schedule) -> int:
    signals, stages = schedule.plan.signals, schedule.stages
    edge_signals = [signals[edge.source] for stage in stages for edge in stage.edges]
    sample_bytes = max(
        [MIN_SAMPLE_BYTES, *(s.channels * s.dtype.itemsize * float(s.relative_rate) for s in edge_signals)]
    )
    work = 1.0
    for name in filter(schedule.is_compiled, schedule.states):
        rates = [signals[Port(name, port)].relative_rate for port in schedule.plan.nodes[name].outputs]
        work += _count_elements(schedule.states[name]) * float(rates[0] if rates else 1)
    size = max(MIN_CHUNK_SIZE, max(stage.node.chunk_bytes for stage in stages) / sample_bytes)
    return max(1, int(min(size, MAX_CHUNK_BYTES / sample_bytes, MAX_CHUNK_WORK / work)))


def iterate_chunk_sizes(schedule: Schedule, max_size: int) -> Iterator[int]:
    """The state says little about the cost of a plug-in's step, so its chunks start small and are timed."""
    loops = [
        stage.loop for stage in schedule.stages if isinstance(stage, StepStage) and stage.loop.plugin_steps
    ]
    size = min(max_size, 16) if loops else max_size
    while True:
        yield size
        if seconds := sum(loop.seconds for loop in loops):
            size = max(1, int(min(max_size, 64 * size, size * MAX_CHUNK_SECONDS / seconds)))


def _count_elements(state: State) -> int:
    arrays = sum(value.size for value in vars(state).values() if isinstance(value, np.ndarray))
    return arrays + sum(_count_elements(value) for value in vars(state).values() if isinstance(value, State))
