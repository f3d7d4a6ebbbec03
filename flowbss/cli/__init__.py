"""The `flowbss` command."""

import atexit
import gc
import io
import signal
import sys
import threading
from typing import Any

from flowbss.interrupts import list_interrupt_signals

RETRY_SECONDS = 0.02


def main() -> None:
    # Imports allocate many objects and no garbage, and a collection at exit frees nothing that matters.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.unraisablehook = _repeat_swallowed_interrupt
    interrupts = []

    def raise_interrupt(number: int, frame: object) -> None:
        interrupts.append(number)
        raise KeyboardInterrupt

    try:
        try:
            for number in list_interrupt_signals():
                signal.signal(number, raise_interrupt)
            from flowbss.cli.app import run_app

            run_app()
        finally:  # All that is left is the interpreter's exit, which would print an interrupt as a traceback.
            for number in list_interrupt_signals():
                signal.signal(number, signal.SIG_IGN)
    except (
        KeyboardInterrupt,
        Exception,
    ) as error:  # An extension's import may turn an interrupt into any error.
        if not (interrupts or isinstance(error, KeyboardInterrupt)):
            raise
        sys.exit(130)


def _repeat_swallowed_interrupt(unraisable: Any) -> None:
    """Python can't raise an exception out of an LLVM callback or a finalizer, so it is signalled again."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        threading.Timer(RETRY_SECONDS, signal.raise_signal, [signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(unraisable)
