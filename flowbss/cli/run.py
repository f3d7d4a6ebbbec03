"""`flowbss run` and `flowbss check`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from flowbss.cli import options
from flowbss.cli.console import print_message, show_progress
from flowbss.errors import escape_control_characters


def run_graph(
    graph: options.GraphName,
    inputs: options.Inputs = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Where to write the output.")
    ] = None,
    settings: options.Settings = None,
    connect: options.Connections = None,
    disconnect: options.Disconnections = None,
    save: Annotated[
        list[str] | None, Option(metavar="NODE[.PORT]=FILE", help="Write a signal to a file.")
    ] = None,
    samples: options.Samples = None,
    seed: options.Seed = None,
    sample_rate: options.SampleRate = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a page with the diagram and plots.")
    ] = None,
    data_directory: options.DataDirectory = None,
    json: Annotated[bool, Option("--json", help="Print each node's results as JSON.")] = False,
    checkpoint: Annotated[
        Path | None, Option(metavar="FILE", help="Save the state at the end, or on Ctrl-C.")
    ] = None,
    resume: Annotated[Path | None, Option(metavar="FILE", help="Continue from a checkpoint.")] = None,
    freeze: Annotated[bool, Option("--freeze", help="Apply the learned state without adapting.")] = False,
    plugins: options.Plugins = None,
) -> None:
    """Run a graph."""
    from flowbss.api.endpoints import create_file_sinks, load_with_endpoints
    from flowbss.api.running import execute_graph
    from flowbss.engine.checkpoint.archive import read_checkpoint
    from flowbss.engine.runtime import Options
    from flowbss.visualization import terminal

    stored = read_checkpoint(resume) if resume else None
    overrides = options.parse_overrides(settings, samples, seed, sample_rate, connect, disconnect)
    loaded = load_with_endpoints(graph, inputs, output, overrides, plugins or (), stored)
    sinks = create_file_sinks(options.split_assignment(s, "--save", "NODE[.PORT]=FILE") for s in save or ())
    try:
        with show_progress() as progress:
            result = execute_graph(
                loaded, sinks, Options(None, checkpoint, stored, freeze, progress), report, data_directory
            )
    except KeyboardInterrupt as interrupt:
        reason = "No checkpoint was written: the run was fitting or finishing." if checkpoint else ""
        print_message(f"Interrupted. {str(interrupt) or reason}".strip(), "yellow")
        raise typer.Exit(130) from None
    if json:
        print(terminal.format_json(result.nodes))
    else:
        run = result.details
        print(escape_control_characters(f"{run.graph.name}: {run.samples:,} samples, seed {run.seed}"))
        terminal.print_results(result.nodes)
    for name, results in result.nodes.items():
        if results.get("note"):
            print_message(f"{name}: {results['note']}")
        if results.get("warning"):
            print_message(f"Warning from {name}: {results['warning']}", "yellow")
    if {"input", "output"} <= loaded.nodes.keys() and not (
        output or save or report or data_directory or json or checkpoint
    ):
        print_message("The output was not saved. Add -o FILE to write it.")


def check_graph(
    graph: options.GraphName,
    inputs: options.Inputs = None,
    settings: options.Settings = None,
    connect: options.Connections = None,
    disconnect: options.Disconnections = None,
    samples: options.Samples = None,
    sample_rate: options.SampleRate = None,
    plugins: options.Plugins = None,
) -> None:
    """Check a graph, and its input if one is given, without running it."""
    from flowbss.api import endpoints
    from flowbss.api.output_paths import check_output_paths
    from flowbss.engine import runtime

    overrides = options.parse_overrides(settings, samples, None, sample_rate, connect, disconnect)
    loaded = endpoints.load_with_endpoints(graph, inputs, None, overrides, plugins or ())
    check_output_paths(loaded, runtime.Options())
    for note in loaded.notes:
        print_message(note)
    plan = runtime.check_graph(loaded)
    if "sweep" in loaded.document:
        from flowbss.sweep.variants import check_sweep_section

        check_sweep_section(graph, overrides, inputs)
    print(escape_control_characters(f"{graph}: OK, {len(loaded.nodes)} nodes and {len(loaded.edges)} edges."))
    if plan.samples is None and "input" not in loaded.nodes:
        print_message("The graph has no 'samples', so a run needs --samples.")
    if names := ", ".join(name for name in loaded.nodes if name not in plan.inputs):
        print_message(f"The channel counts at {names} depend on the input or a fit, so the run checks them.")
