"""The workers of a dask.distributed scheduler."""

import logging
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from flowbss import __version__
from flowbss.errors import InputError, RunError
from flowbss.sweep.periodic_tasks import PeriodicTask
from flowbss.sweep.workers import WorkerPool

CONNECT_TIMEOUT_SECONDS = 10
TASKS_PER_THREAD = 4


@contextmanager
def connect_to_cluster(address: str) -> Iterator[WorkerPool]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError("--scheduler needs dask. Install flowbss with its extra 'cluster'.") from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no dask scheduler responds at '{address}': {error}") from None
    thread_count = None

    def count_threads() -> None:
        nonlocal thread_count
        try:
            previous_count, thread_count = thread_count, sum(client.nthreads().values())
        except Exception as error:  # dask has no single class for a lost connection.
            raise RunError(f"lost the scheduler at '{address}'. The same command resumes.") from error
        if thread_count == 0 and previous_count != 0:
            logging.getLogger("flowbss").warning("The scheduler has no workers. Waiting for one.")

    def get_capacity() -> int:
        polling.run_if_due()  # Workers join and leave.
        return TASKS_PER_THREAD * (thread_count or 1)

    with client:
        polling, executor = PeriodicTask(count_threads), client.get_executor(pure=False)
        yield WorkerPool(
            lambda task: executor.submit(_run_task, __version__, pickle.dumps(task)),
            get_capacity,
            KilledWorker,
        )


def _run_task(version: str, task: bytes) -> Any:
    if version != __version__:
        raise RunError(f"a worker has flowbss {__version__}, not {version}. Install the same release there.")
    if "numba" not in sys.modules:  # dask itself limits BLAS to one thread.
        os.environ.setdefault("NUMBA_NUM_THREADS", "1")
    return pickle.loads(task)()
