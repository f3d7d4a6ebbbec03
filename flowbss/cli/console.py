"""Progress and messages, on standard error."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import typer

from flowbss.errors import escape_control_characters

INITIAL_DELAY_SECONDS = 1.0
LINE_INTERVAL_SECONDS = 5.0


def print_message(message: str, color: str | None = None) -> None:
    typer.secho(escape_control_characters(message), fg=color, file=sys.stderr)


class _MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_message(record.getMessage())


@contextmanager
def show_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Print log messages and, after a delay, a progress bar or, without a terminal, periodic lines."""
    next_update_time = time.monotonic() + INITIAL_DELAY_SECONDS
    bar, current_task = None, ""

    def update_progress(task: str, completed: int, total: int) -> None:
        nonlocal next_update_time, bar, current_task
        if task != current_task and not sys.stderr.isatty():
            current_task, next_update_time = task, time.monotonic() + INITIAL_DELAY_SECONDS
        if time.monotonic() < next_update_time or (completed == total and bar is None):
            return
        if not sys.stderr.isatty():
            next_update_time = time.monotonic() + LINE_INTERVAL_SECONDS
            print_message(f"{task}: {completed / total:.0%} of {total:,}")
            return
        if bar is None:
            from rich import console, progress

            bar = stack.enter_context(progress.Progress(console=console.Console(stderr=True), transient=True))
            bar.add_task(task)
        bar.update(bar.task_ids[0], description=task, completed=completed, total=total)

    logger, handler = logging.getLogger("flowbss"), _MessageHandler()
    with ExitStack() as stack:
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        stack.callback(logger.removeHandler, handler)
        yield update_progress
