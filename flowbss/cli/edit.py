"""`flowbss edit`."""

import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flowbss.cli import options
from flowbss.cli.console import print_message
from flowbss.errors import InputError


def edit_graph(
    graph: Annotated[
        str | None,
        Argument(metavar="[GRAPH]", help="A graph file, new or existing, or a bundled graph to copy."),
    ] = None,
    recording: Annotated[
        Path | None, Option("--input", "-i", metavar="FILE", help="The recording for the graph's input.")
    ] = None,
    port: Annotated[
        int | None, Option(metavar="N", min=0, max=65535, help="By default, a free port.")
    ] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the URL.")] = False,
    plugins: options.Plugins = None,
) -> None:
    """Draw, run and watch a graph in the browser."""
    from flowbss.api.graphs import registry
    from flowbss.editor.server import check_assets, serve_editor
    from flowbss.editor.service import EditorService
    from flowbss.editor.workspace import GRAPH_SUFFIXES, Workspace

    check_assets()
    registry.add_plugins(plugins or ())
    if recording and not recording.is_file():
        raise InputError(f"there is no recording '{recording}'.")
    directory, query = Path.cwd().resolve(), {}
    extra_files = [recording.resolve()] if recording else []
    if graph in registry.graphs:
        query = {"graph": Workspace(directory).choose_unused_name(graph, ".yaml"), "template": graph}
    elif graph:
        is_new = Path(graph).suffix.lower() in GRAPH_SUFFIXES and Path(graph).parent.is_dir()
        path = (Path(graph) if is_new else registry.find_graph_path(graph)).resolve()
        extra_files += [path, path.parent / f"{path.stem}.layout.json"]
        query = {"graph": Workspace(directory).format_path(path)}
    workspace = Workspace(directory, tuple(extra_files))

    def announce_url(url: str) -> None:
        print(url, flush=True)
        print_message("The editor is at this URL. Ctrl-C stops it.")
        if not no_browser:  # A text browser would block until it exits.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    service = EditorService(workspace, workspace.format_path(recording.resolve()) if recording else None)
    with suppress(KeyboardInterrupt):
        serve_editor(service, [plugin.resolve() for plugin in plugins or ()], port, query, announce_url)
