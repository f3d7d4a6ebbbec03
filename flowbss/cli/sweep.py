"""`flowbss sweep`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from flowbss.cli import options
from flowbss.cli.console import print_message, show_progress
from flowbss.errors import InputError, SourceLocation, escape_control_characters

if TYPE_CHECKING:
    from flowbss.graph.document import LocatedMapping
    from flowbss.sweep.running import Sweep


def sweep_graph(
    graph: options.GraphName,
    out: Annotated[Path, Option(metavar="DIRECTORY", help="For the results. An existing sweep resumes.")],
    vary: Annotated[
        list[str] | None,
        Option(metavar="KEY=A,B,C", help="Values for a key of --set, in YAML. In pairs: 'K,L=[1,2],[3,4]'."),
    ] = None,
    seeds: Annotated[int | None, Option(metavar="N", help="How many seeds each variant runs.")] = None,
    jobs: Annotated[int | None, Option(metavar="N", help="The worker count. Default: one per core.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this dask scheduler.")] = None,
    inputs: Annotated[
        list[Path] | None,
        Option("--input", "-i", metavar="FILE|DIRECTORY", help="Recordings. Each has its own runs."),
    ] = None,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FORMAT", help="Write each run's output, as wav, npy, ..."),
    ] = None,
    rank: Annotated[str | None, Option(metavar="NODE.RESULT", help="What to rank the variants by.")] = None,
    highest: Annotated[bool | None, Option("--highest/--lowest", help="Which value ranks first.")] = None,
    settings: options.Settings = None,
    connect: options.Connections = None,
    disconnect: options.Disconnections = None,
    samples: options.Samples = None,
    seed: Annotated[int | None, Option(metavar="N", help="The first seed.")] = None,
    sample_rate: options.SampleRate = None,
    data_directory: options.DataDirectory = None,
    json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
    plugins: options.Plugins = None,
) -> None:
    """Run a graph over a grid of values, recordings and seeds."""
    from flowbss.sweep.running import run_sweep

    try:
        with show_progress() as progress:
            sweep = run_sweep(
                graph,
                inputs or None,
                out=out,
                vary=_parse_vary_options(vary or []),
                seeds=seeds,
                overrides=options.parse_overrides(settings, samples, seed, sample_rate, connect, disconnect),
                output=output,
                rank=rank,
                highest=highest,
                jobs=jobs,
                scheduler=scheduler,
                plugins=plugins or (),
                progress=progress,
            )
    except KeyboardInterrupt:
        print_message("Interrupted. The finished runs are kept, and the same command resumes.", "yellow")
        raise typer.Exit(130) from None
    if data_directory:
        sweep.export_data(data_directory)
    _print_summary(sweep, json)
    if sweep.summary.status_counts["failed"]:
        print_message(
            "Some runs failed: the column 'message' has the cause. The same command retries.", "red"
        )
        raise typer.Exit(1)


def _parse_vary_options(texts: list[str]) -> LocatedMapping:
    from flowbss.graph import syntax
    from flowbss.graph.document import LocatedMapping

    vary = LocatedMapping(SourceLocation("--vary"))
    for text in texts:
        key, values = options.split_assignment(text, "--vary", "KEY=A,B,C")
        location = SourceLocation(f"--vary {text[:80]}")
        if key in vary:
            raise InputError(f"'{key}' is varied twice. List all its values in one --vary.", location)
        vary.set_entry(key, syntax.parse_document(f"[{values}]", location), location)
    return vary


def _print_summary(sweep: Sweep, json: bool) -> None:
    from rich.console import Console

    from flowbss.visualization import sweep_summary, terminal

    summary, directory = sweep.summary, sweep.output_directory
    if json:
        print(terminal.format_json(summary.convert_to_json() | {"new_runs": sweep.new_runs}))
        return
    old_runs = sum(summary.status_counts.values()) - sweep.new_runs
    suffix = f", {old_runs:,} from before" if old_runs else ""
    print(escape_control_characters(f"{summary.name}: {summary.format_counts()}{suffix}"))
    console = Console(width=None if sys.stdout.isatty() else 160)
    console.print(sweep_summary.build_terminal_table(summary, console.width))
    footer = f"See {directory / 'results.csv'} and {directory / 'report.html'}."
    print(escape_control_characters("\n".join([summary.format_legend(), *summary.list_messages(3), footer])))
