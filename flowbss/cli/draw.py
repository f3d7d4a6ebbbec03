"""`flowbss draw`."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from flowbss.cli import options
from flowbss.cli.console import print_message
from flowbss.errors import InputError

POLL_INTERVAL_SECONDS = 0.2


def draw_graph(
    graph: options.GraphName,
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="An .svg, .png, .pdf, .dot or .mmd file, or TikZ: .tex or .tikz.",
        ),
    ],
    expand: Annotated[bool, Option("--expand", help="Show the parts of blocks and linear systems.")] = False,
    hide_parameters: Annotated[bool, Option("--hide-parameters", help="Omit nodes' parameters.")] = False,
    watch: Annotated[bool, Option("--watch", help="Redraw whenever the graph is saved.")] = False,
    inputs: options.Inputs = None,
    settings: options.Settings = None,
    connect: options.Connections = None,
    disconnect: options.Disconnections = None,
    samples: options.Samples = None,
    sample_rate: options.SampleRate = None,
    plugins: options.Plugins = None,
) -> None:
    """Draw a graph as a block diagram."""
    from flowbss.api import endpoints
    from flowbss.api.graphs import registry
    from flowbss.api.output_paths import check_output_paths
    from flowbss.engine.runtime import Options

    overrides = options.parse_overrides(settings, samples, None, sample_rate, connect, disconnect)
    watched_paths = {registry.find_graph_path(graph), *(plugins or ())}
    while True:
        modification_times = _get_modification_times(watched_paths)
        try:
            loaded = endpoints.load_with_endpoints(graph, inputs, None, overrides, plugins or ())
            watched_paths.update(loaded.files)
            modification_times = _get_modification_times(watched_paths) | modification_times
            check_output_paths(loaded, Options(), output)
            loaded.draw(output, expand, hide_parameters)
            if not watch:
                return
            print_message(f"Drew {output}. Watching for changes; Ctrl-C stops.")
        except InputError as error:
            if not watch:
                raise
            print_message(str(error), "red")
        while _get_modification_times(watched_paths) == modification_times:
            time.sleep(POLL_INTERVAL_SECONDS)


def _get_modification_times(paths: Iterable[Path]) -> dict[Path, int | None]:
    times: dict[Path, int | None] = dict.fromkeys(paths)
    for path in times:
        with suppress(OSError):  # An editor may remove a file briefly while it saves.
            times[path] = path.stat().st_mtime_ns
    return times
