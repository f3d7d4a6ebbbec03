"""One run, as a local or remote worker receives and executes it."""

import functools
import gc
import pickle
import sys
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from flowbss.compiler.jit import COMPILATION_ERRORS
from flowbss.engine.runtime import Options, run_graph
from flowbss.errors import DivergedError, FlowbssError, InputError
from flowbss.graph.registry import PLUGIN_MODULE_PREFIX, load_plugin_module
from flowbss.sweep import records
from flowbss.sweep.periodic_tasks import PeriodicTask
from flowbss.sweep.variants import Variant, find_written_files, format_file_title, list_output_files

type PluginFiles = tuple[tuple[str, str, bytes], ...]
"""The module name, path and content of each."""

_plugin_lock = threading.Lock()
# A run's arrays are in reference cycles, which Python would not collect for thousands of runs.
_garbage_collection = PeriodicTask(gc.collect)


@dataclass(frozen=True)
class Task:
    plugins: PluginFiles
    pickled_variant: bytes
    """It can be unpickled only once the plug-ins are loaded."""
    seed: int
    output_directory: Path
    includes_curves: bool

    def __call__(self) -> records.Record:
        _garbage_collection.run_if_due()
        with _plugin_lock:  # A dask worker may have several threads.
            _load_plugins(self.plugins)
        variant: Variant = pickle.loads(self.pickled_variant)
        graph = variant.build_run_graph(self.output_directory, self.seed)
        record = records.create_failed_record(variant.labels, self.seed, "")
        start = time.perf_counter()
        try:
            result = run_graph(graph, Options())
            cells, files = dict(records.flatten_results(result.nodes)), []
            for name, key, path in list_output_files(graph):
                cells[f"{format_file_title(name, key)}.file"] = f"{path.parent.name}/{path.name}"
                files += [file.name for file in find_written_files(path)]
            record["curves"] = list(
                records.encode_curves(result.build_plots() if self.includes_curves else {})
            )
            record["message"] = records.join_messages(result.nodes)
            record["status"], record["results"], record["files"] = "ok", cells, files
        except DivergedError as error:
            record["status"], record["message"] = "diverged", str(error)
        except FlowbssError as error:
            if isinstance(error, InputError) and isinstance(error.__context__, COMPILATION_ERRORS):
                raise InputError(str(error)) from None  # It would fail every run, so it ends the sweep.
            record["message"] = str(error)
        except (Exception, SystemExit) as error:  # A plug-in may raise anything, and the other runs continue.
            record["message"] = f"{type(error).__name__}: {error}"
        record["seconds"] = round(time.perf_counter() - start, 6)
        return record


def read_plugin_files(variants: Iterable[Variant]) -> PluginFiles:
    """The --plugin files that the variants use. Each task carries them, so a worker needs no copy."""
    names = sorted({type(node).__module__ for variant in variants for node in variant.graph.nodes.values()})
    files = {name: str(sys.modules[name].__file__) for name in names if name.startswith(PLUGIN_MODULE_PREFIX)}
    return tuple((name, file, Path(file).read_bytes()) for name, file in files.items())


@functools.lru_cache(1)
def _load_plugins(plugins: PluginFiles) -> None:
    for plugin in plugins:
        load_plugin_module(*plugin)
