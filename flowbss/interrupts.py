"""The signals that ask a run to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


def list_interrupt_signals() -> list[int]:
    """SIGINT, SIGTERM and, unless `nohup` has it ignored, SIGHUP."""
    handles_hangup = hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([signal.SIGHUP] if handles_hangup else [])]


@contextmanager
def record_interrupts(is_enabled: bool) -> Iterator[list[int]]:
    """Append interrupts to a list instead of raising them. Only the main thread receives any."""
    received: list[int] = []
    is_enabled = is_enabled and threading.current_thread() is threading.main_thread()
    numbers = list_interrupt_signals() if is_enabled else []
    handlers = {
        number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers
    }
    try:
        yield received
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
