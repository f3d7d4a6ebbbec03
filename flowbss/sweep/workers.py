"""Local worker processes. Each has its own loky executor, since a crash kills all of an executor's runs."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection, Pipe
from queue import SimpleQueue
from typing import Any, NamedTuple

import loky

SINGLE_THREAD_ENVIRONMENT = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
SINGLE_THREAD_ENVIRONMENT["VECLIB_MAXIMUM_THREADS"] = "1"
# loky would report a variant that needs more memory than the first one as a leak.
WORKER_ENVIRONMENT = SINGLE_THREAD_ENVIRONMENT | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}


class WorkerPool(NamedTuple):
    submit_task: Callable[[Callable[[], Any]], Future[Any]]
    get_capacity: Callable[[], int]
    """How many tasks to keep submitted."""
    crash_error: type[Exception]
    """What a task raises if its worker died."""


@contextmanager
def start_local_pool(jobs: int | None) -> Iterator[WorkerPool]:
    def create_executor() -> Any:
        return loky.ProcessPoolExecutor(
            1, initializer=_initialize_worker, initargs=[reader], env=WORKER_ENVIRONMENT
        )

    def execute_task(task: Callable[[], Any]) -> Any:
        index = idle_indices.get()
        try:
            return executors[index].submit(task).result()
        except BrokenExecutor:
            executors[index] = create_executor()
            raise
        finally:
            idle_indices.put(index)

    job_count, idle_indices = jobs or loky.cpu_count(), SimpleQueue[int]()
    for index in range(job_count):
        idle_indices.put(index)
    reader, writer = Pipe(duplex=False)
    with ThreadPoolExecutor(job_count) as threads, reader, writer, ExitStack() as cleanup:
        # Otherwise loky's processes would import a signal.py in the working directory.
        if "PYTHONSAFEPATH" not in os.environ:
            os.environ["PYTHONSAFEPATH"] = "1"
            cleanup.callback(os.environ.pop, "PYTHONSAFEPATH", None)
        executors = [create_executor() for _ in range(job_count)]
        try:
            yield WorkerPool(
                lambda task: threads.submit(execute_task, task), lambda: 2 * job_count, BrokenExecutor
            )
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            for executor in executors:
                executor.shutdown(kill_workers=True)


def _initialize_worker(parent_pipe: Connection) -> None:
    def exit_with_parent() -> None:
        try:
            # A thread that blocks on a pipe while NumPy loads can deadlock Windows, so this one polls.
            while not parent_pipe.poll():
                time.sleep(0.1)
        finally:
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    os.dup2(2, 1)  # What a node prints must not corrupt --json.
    logging.basicConfig(format="%(message)s")
    logging.getLogger("flowbss").setLevel(logging.INFO)
    threading.Thread(target=exit_with_parent, daemon=True).start()
