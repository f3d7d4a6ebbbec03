"""Maintenance between runs, at a bounded cost."""

import time
from collections.abc import Callable
from dataclasses import dataclass

MAX_TIME_FRACTION = 0.02
MIN_INTERVAL_SECONDS = 0.5


@dataclass
class PeriodicTask:
    """A function that runs as often as MAX_TIME_FRACTION of the elapsed time allows."""

    function: Callable[[], object]
    due_time: float = 0.0

    def run_if_due(self) -> None:
        if (start := time.monotonic()) > self.due_time:
            self.function()
            self.due_time = start + max(MIN_INTERVAL_SECONDS, (time.monotonic() - start) / MAX_TIME_FRACTION)
