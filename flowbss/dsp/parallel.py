"""Dividing work among threads: compiled kernels and NumPy both release the GIL.

`NUMBA_NUM_THREADS` sets the thread count. No result depends on it.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any

from flowbss.compiler.jit import get_thread_count

MIN_BINS_PER_THREAD = 64
"""Fewer take less time to process than to dispatch."""


def map_ranges[T](
    function: Callable[[int, int], T], count: int, group_size: int = 1, min_length: int = 1
) -> list[T]:
    """Call `function(start, stop)` on ranges that cover `count`.

    Each starts at a multiple of `group_size`, and is at least about `min_length` long.
    """
    range_count = min(get_thread_count(), count // max(group_size, min_length))
    if range_count <= 1:
        return [function(0, count)]
    starts = [round(count * index / range_count / group_size) * group_size for index in range(range_count)]
    *ranges, last_range = pairwise([*starts, count])
    futures = [_get_pool(get_thread_count(), os.getpid()).submit(function, *bounds) for bounds in ranges]
    last_result = function(*last_range)
    return [*(future.result() for future in futures), last_result]


def map_frequency_bins(kernel: Callable[..., None], bin_count: int, group_size: int, *arguments: Any) -> None:
    """Call `kernel(start, stop, *arguments)` on ranges of bins, as `map_ranges` does."""
    map_ranges(
        lambda start, stop: kernel(start, stop, *arguments), bin_count, group_size, MIN_BINS_PER_THREAD
    )


@cache
def _get_pool(thread_count: int, process_id: int) -> ThreadPoolExecutor:
    """One for each process, because a fork inherits no threads."""
    return ThreadPoolExecutor(thread_count)
