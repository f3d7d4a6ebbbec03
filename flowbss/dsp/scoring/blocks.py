"""Outputs and sources in blocks at fixed indices, so that memory is bounded and chunk sizes don't matter."""

from collections.abc import Iterator
from typing import NamedTuple

from flowbss.arrays import Array, allocate_zeros
from flowbss.dsp.scoring.alignment import Alignment
from flowbss.state import State

BLOCK_SIZE = 2**16


class Block(NamedTuple):
    """Outputs y and sources s, as `compute_sums` takes them, from the sample with index `position`."""

    y: Array
    s: Array
    valid: range
    position: int

    def slice_samples(self, start: int, stop: int) -> Block:
        """The part between two offsets."""
        margin, valid = (
            self.s.shape[1] - self.y.shape[1],
            range(self.valid.start - start, self.valid.stop - start),
        )
        return Block(self.y[:, start:stop], self.s[:, start : stop + margin], valid, self.position + start)

    def slice_overlap(self, alignment: Alignment, source: int) -> tuple[int, Array, Array]:
        """The first index at which a delayed source and its output overlap, and both from there."""
        size = self.y.shape[1]
        lag = (self.s.shape[1] - size) // 2 - alignment.delays.item(source)
        start, stop = min(max(self.valid.start - lag, 0), size), min(max(self.valid.stop - lag, 0), size)
        y, s = self.y[alignment.outputs.item(source), start:stop], self.s[source, start + lag : stop + lag]
        return self.position + start, y, s


class BlockBuffer(State):
    """`samples` has the outputs' rows, then the sources', from index `position - max_lag` on.

    It is a view of `storage`, whose spare capacity is transient. A block begins at index `start`.
    """

    @property
    def block_size(self) -> int:
        return int(self.start - self.position) % BLOCK_SIZE or BLOCK_SIZE

    def append_chunk(self, y: Array, s: Array) -> Iterator[Block]:
        """Buffer samples x channels, and yield views of the blocks that they complete."""
        while len(y):
            start, capacity = max(self.samples.shape[1], self.max_lag), self.block_size + 2 * self.max_lag
            count = min(len(y), capacity - start)
            if (stop := start + count) > self.storage.shape[1]:
                self._reallocate_storage(min(4 * stop, capacity))
            self.samples: Array = self.storage[:, :stop]
            self.samples[: self.output_count, start:] = y[:count].T
            self.samples[self.output_count :, start:] = s[:count].T
            y, s = y[count:], s[count:]
            if stop == capacity:
                yield from self._pop_block(self.block_size)

    def peek_final_blocks(self) -> Iterator[Block]:
        """The remaining blocks, as if the run ended here. The buffer is unchanged."""
        buffer = BlockBuffer(**vars(self))
        while (count := buffer.samples.shape[1] - self.max_lag) > 0:
            buffer._reallocate_storage(count + 2 * self.max_lag)
            yield from buffer._pop_block(min(count, buffer.block_size))

    def _reallocate_storage(self, capacity: int) -> None:
        self.storage: Array = allocate_zeros((len(self.samples), capacity), self.samples.dtype)
        self.storage[:, : self.samples.shape[1]] = self.samples

    def _pop_block(self, size: int) -> Iterator[Block]:
        max_lag, length = self.max_lag, self.samples.shape[1]
        y, s = self.storage[: self.output_count, max_lag:], self.storage[self.output_count :]
        valid = range(max(0, max_lag - self.position), length)
        yield Block(y[:, :size], s[:, : size + 2 * max_lag], valid, self.position)
        self.samples = self.storage[:, : length - size]
        self.samples[:] = self.storage[:, size:length]
        self.position: int = self.position + size
