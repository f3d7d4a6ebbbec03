"""`flowbss.run_sweep`: check every variant, execute the missing runs, and summarize them."""

import itertools
import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from flowbss.api.endpoints import Data
from flowbss.api.export import export_tables
from flowbss.api.graphs import GraphSource, Overrides, Plugins, locate_overrides, registry
from flowbss.arrays import Array
from flowbss.engine.runtime import Progress
from flowbss.errors import InputError, SourceLocation
from flowbss.graph.document import LocatedMapping, attach_location
from flowbss.graph.sweep import MAX_RUNS, Axis, parse_axis
from flowbss.sweep import cluster, dispatch, summary, table, workers
from flowbss.sweep.grid import MAX_SEED, Grid, format_variant
from flowbss.sweep.output_directory import Journal, open_output_directory
from flowbss.sweep.periodic_tasks import PeriodicTask
from flowbss.sweep.variants import build_variants, check_runnable, load_sweep
from flowbss.visualization.sweep_summary import Summary

MAX_WARNINGS = 5


@dataclass(frozen=True, repr=False)
class Sweep:
    """A finished sweep. A notebook shows its ranking and plots."""

    output_directory: Path
    summary: Summary
    new_runs: int
    """How many runs this call executed. The others were already in the directory."""
    plot_data: dict[str, dict[str, Array]]
    """The numbers behind each plot, as named columns for `pandas.DataFrame`."""
    _journal: Journal

    def export_data(self, directory: str | Path) -> None:
        """Write each table of `plot_data` as a CSV file."""
        export_tables(Path(directory), self.plot_data)

    def rows(self) -> Iterator[dict[str, Any]]:
        """The rows of results.csv, for `pandas.DataFrame` or a loop. Varied values are text."""
        rows = table.generate_rows(self._journal, self.summary.keys, self.summary.labels)
        header = list(map(str, next(rows)))
        return (dict(zip(header, row, strict=True)) for row in rows)

    def _repr_html_(self) -> str:
        """In a frame, which isolates the report's style from the notebook's."""
        page = escape((self.output_directory / "report.html").read_text(encoding="utf-8"))
        return f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 800px; border: 0"></iframe>'

    def __repr__(self) -> str:
        return (
            f"<Sweep of '{self.summary.name}': {self.summary.format_counts()} in '{self.output_directory}'>"
        )


def run_sweep(
    graph: GraphSource,
    x: Data = None,
    *,
    out: str | Path,
    vary: Mapping[str | tuple[str, ...], Iterable[Any]] | Mapping[str, Iterable[Any]] | None = None,
    seeds: int | None = None,
    overrides: Overrides = None,
    output: str | None = None,
    rank: str | None = None,
    highest: bool | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    plugins: Plugins = (),
    progress: Progress = lambda task, completed, total: None,
) -> Sweep:
    """Run a graph for every combination of the values in `vary`, and every seed, into the directory `out`.

    A key of `vary` is one of `overrides`, or a tuple of them, whose values are then tuples. `x` is an array,
    a file, a directory of recordings or a list of them. `output` is the format in which to write each run's
    output, such as "wav". The other arguments are the options of `flowbss sweep`.
    """
    if jobs is not None and (jobs < 1 or scheduler):
        raise InputError("--jobs should be 1 or more, and is for this machine's workers, not a scheduler's.")
    if output is not None and not output.removeprefix(".").replace("-", "").isalnum():
        raise InputError(
            f"a sweep names its outputs. Give -o only their format, such as 'wav', not '{output}'."
        )
    registry.add_plugins(plugins)
    file, named, file_axes = load_sweep(graph)
    x, input_axes = _parse_inputs(x)
    if x is not None:  # As with --set, one input replaces the file's list.
        file_axes = [axis for axis in file_axes if axis.keys != ("input",)]
    grid = Grid(named, file_axes, [*input_axes, *_parse_axes(vary or {})], locate_overrides(overrides))
    if x is not None and "input" in grid.keys:
        raise InputError("the input is both given and varied. Keep one.")
    seed_count = _count_seeds(grid, seeds, file.seeds)
    variants = build_variants(graph, grid, x, output and output.removeprefix("."), progress, check_runnable)
    rank, highest = (rank, highest) if rank else (file.rank, file.highest if highest is None else highest)
    summary.check_rank(rank, variants)
    if (first_seed := variants[0].graph.seed) > MAX_SEED:
        raise InputError(f"a sweep's seeds can go up to {MAX_SEED:,}.")
    all_seeds = grid.listed_seeds or range(first_seed, first_seed + seed_count)
    out, labels = Path(out), [variant.labels for variant in variants]
    with (
        cluster.connect_to_cluster(scheduler) if scheduler else workers.start_local_pool(jobs) as pool,
        open_output_directory(out, grid.keys, variants) as (journal, journal_file),
    ):
        pending = dispatch.find_pending_runs(journal, variants, all_seeds)
        table_update = PeriodicTask(
            lambda: table.write_table(out / "results.csv", journal, grid.keys, labels)
        )
        old_runs, new_runs, failure_counter = int((~pending).sum()), 0, itertools.count()
        try:
            for record in dispatch.execute_runs(pool, variants, all_seeds, pending, out):
                if record:
                    journal.append_record(record, journal_file)
                    new_runs += 1
                if record and record["status"] == "failed" and next(failure_counter) < MAX_WARNINGS:
                    title = format_variant((*grid.keys, "seed"), (*record["variant"], str(record["seed"])))
                    logging.getLogger("flowbss").warning("%s failed: %s", title, record["message"])
                progress("Running", old_runs + new_runs, pending.size)
                if new_runs:
                    table_update.run_if_due()
        finally:
            table_update.function()
        ranking = summary.summarize_runs(journal, grid.keys, variants, rank, highest)
        plot_data = summary.write_report(out, ranking, journal)
    return Sweep(out, ranking, new_runs, plot_data, journal)


def _parse_inputs(x: Data) -> tuple[Data, list[Axis]]:
    """An array or one file is every run's input. Several files, or a directory, are an axis."""
    paths: Any = [x] if isinstance(x, str | Path) else x
    if not (isinstance(paths, list | tuple) and paths and all(isinstance(p, str | Path) for p in paths)):
        return x, []
    if paths[1:] or Path(paths[0]).is_dir():
        return None, [parse_axis("input", [Path(path).as_posix() for path in paths], SourceLocation("-i"))]
    return paths[0], []


def _parse_axes(vary: Mapping[Any, Any]) -> Iterator[Axis]:
    for key, values in vary.items():
        location = vary.locate_key(key) if isinstance(vary, LocatedMapping) else SourceLocation("vary")
        if isinstance(values, Iterable) and not isinstance(values, str | Mapping):
            values = attach_location(list(values), location)
        yield parse_axis(key if isinstance(key, str) else ",".join(key), values, location)


def _count_seeds(grid: Grid, option_count: int | None, file_count: int) -> int:
    if option_count is not None and (grid.listed_seeds or option_count < 1):
        raise InputError("--seeds should be 1 or more, and can't go with a list of seeds.")
    count = len(grid.listed_seeds or ()) or option_count or file_count
    if count * grid.size > MAX_RUNS:
        raise InputError(f"this is {count * grid.size:,} runs, and the limit is {MAX_RUNS:,}. Split it.")
    return count
