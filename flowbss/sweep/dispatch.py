"""Submitting the runs that an output directory lacks to a worker pool."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from functools import lru_cache
from itertools import islice
from pathlib import Path

import cloudpickle
import numpy as np

from flowbss.arrays import Array
from flowbss.errors import FlowbssError, RunError
from flowbss.sweep.output_directory import Journal
from flowbss.sweep.records import Record, create_failed_record
from flowbss.sweep.summary import CURVE_SEED_COUNT
from flowbss.sweep.task import Task, read_plugin_files
from flowbss.sweep.variants import OUTPUTS, Variant, find_written_files, format_file_title, list_output_files
from flowbss.sweep.workers import WorkerPool

CRASH_MESSAGE = "Its worker died, even with no other run active: it ran out of memory, or a plug-in crashed."


def find_pending_runs(journal: Journal, variants: list[Variant], seeds: Sequence[int]) -> Array:
    """A seeds x variants mask of the runs that are not finished, or that lack an output file."""
    directory, seed_array, columns = journal.path.parent, np.array(seeds), []
    for variant in variants:
        file_columns = [
            f"{format_file_title(name, key)}.file" for name, key, _ in list_output_files(variant.graph)
        ]
        records = journal.read_records(variant.labels) if file_columns else ()
        incomplete = [record["seed"] for record in records if not _has_files(record, directory, file_columns)]
        finished = journal.list_finished_seeds(variant.labels)
        columns.append(~np.isin(seed_array, finished) | np.isin(seed_array, incomplete))
    return np.stack(columns, axis=1)


def _has_files(record: Record, directory: Path, file_columns: list[str]) -> bool:
    if "files" in record:
        return all((directory / OUTPUTS / name).exists() for name in record["files"])
    paths = filter(None, map(record["results"].get, file_columns))
    return all(find_written_files(directory / str(path)) for path in paths)


def execute_runs(
    pool: WorkerPool, variants: list[Variant], seeds: Sequence[int], pending: Array, directory: Path
) -> Iterator[Record | None]:
    """Yield each new record, and None at least once a second. Few tasks exist at a time, to bound memory."""
    plugins, outputs = read_plugin_files(variants), (directory / OUTPUTS).absolute()
    if any(list_output_files(variant.graph) for variant in variants):
        outputs.mkdir(exist_ok=True)
    # cloudpickle also serializes a node class from a script or a notebook.
    pickle_variant = lru_cache(8)(lambda index: cloudpickle.dumps(variants[index]))
    # Seed by seed, so that the variants can be compared at any time.
    runs: Iterable[int] = np.flatnonzero(pending)
    active: dict[Future[Record], int] = {}
    # A dask worker's death also counts against the runs queued on it, and a run may exhaust memory only
    # beside others. So a run fails only if its worker also dies in a second pass, one run at a time.
    for is_isolated in False, True:
        queued, crashed = iter(runs), []
        while True:
            capacity = min(pool.get_capacity(), 1) if is_isolated else pool.get_capacity()
            for run in islice(queued, max(0, capacity - len(active))):
                row, index = divmod(int(run), len(variants))
                task = Task(plugins, pickle_variant(index), seeds[row], outputs, row < CURVE_SEED_COUNT)
                active[pool.submit_task(task)] = int(run)
            if not active:
                break
            for future in wait(active, 1.0, FIRST_COMPLETED).done:
                row, index = divmod(run := active.pop(future), len(variants))
                if record := _get_record(future, pool):
                    yield record
                elif is_isolated:
                    yield create_failed_record(variants[index].labels, seeds[row], CRASH_MESSAGE)
                else:
                    crashed.append(run)
            yield None
        runs = crashed


def _get_record(future: Future[Record], pool: WorkerPool) -> Record | None:
    """None if the worker died."""
    try:
        return future.result()
    except pool.crash_error:
        return None
    except FlowbssError:
        raise
    except CancelledError:
        raise RunError("lost the scheduler, or it cancelled the runs. The same command resumes.") from None
    except Exception as error:
        message = f"a worker can't start a run: {error!r}. Install flowbss there, and what plug-ins import."
        raise RunError(message) from error
