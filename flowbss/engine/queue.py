"""The samples on an edge that its target has not consumed yet."""

from collections import deque

import numpy as np

from flowbss.arrays import Array, allocate_zeros
from flowbss.signals import Signal


class Queue:
    """Buffers a branch until those with more latency arrive. With a delay, it starts with zeros."""

    def __init__(self, signal: Signal, delay: int) -> None:
        self.delay = delay
        self.discard_count = 0
        """How many of the next samples to arrive are dropped."""
        self.skip_count = 0
        """How many of the next samples to leave are dropped."""
        self.accept_count: int | None = None
        """If set, how many more samples may arrive. The rest are dropped."""
        self.reset_samples(allocate_zeros((delay, signal.channels), signal.dtype))

    def reset_samples(self, samples: Array) -> None:
        self._empty = samples[:0]
        self._chunks = deque([samples] if len(samples) else [])
        self.ready_count = len(samples) - self.delay

    def copy_samples(self) -> Array:
        return np.concatenate([self._empty, *self._chunks])

    def put_chunk(self, chunk: Array) -> None:
        if self.accept_count is not None:
            chunk, self.accept_count = chunk[: self.accept_count], max(0, self.accept_count - len(chunk))
        if self.discard_count:
            chunk, self.discard_count = chunk[self.discard_count :], max(0, self.discard_count - len(chunk))
        self._chunks.append(chunk)
        self.ready_count += len(chunk)
        if self.skip_count and self.ready_count:
            self.skip_count -= len(self.take_samples(min(self.skip_count, self.ready_count)))

    def take_samples(self, count: int) -> Array:
        self.ready_count -= count
        if len(self._chunks[0]) == count:
            return self._chunks.popleft()
        chunks = []
        while count > 0:
            chunks.append(self._chunks.popleft())
            count -= len(chunks[-1])
        if count:
            self._chunks.appendleft(chunks[-1][count:])
            chunks[-1] = chunks[-1][:count]
        return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)
