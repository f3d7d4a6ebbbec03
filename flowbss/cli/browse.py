"""`flowbss nodes`, `flowbss graphs` and `flowbss schema`."""

import json
from collections.abc import Iterable
from typing import Annotated

from typer import Argument, Option

from flowbss.cli import options
from flowbss.errors import InputError, suggest_name


def list_nodes(
    name: Annotated[str | None, Argument(metavar="[TYPE]", help="A node type to explain.")] = None,
    markdown: Annotated[bool, Option("--markdown", help="Print the help as Markdown.")] = False,
    plugins: options.Plugins = None,
) -> None:
    """List the node types, or explain one."""
    from rich.console import Console
    from rich.markdown import Markdown

    from flowbss.api.graphs import registry
    from flowbss.visualization.declarations import get_summary
    from flowbss.visualization.reference import render_node_help, render_reference

    registry.add_plugins(plugins or ())
    if markdown:
        print(render_node_help(registry.get_node_type(name)) if name else render_reference(registry.types))
    elif name:
        Console().print(Markdown(render_node_help(registry.get_node_type(name))))
    else:
        _print_table((key, cls.role, get_summary(cls)) for key, cls in registry.types.items())


def list_graphs(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="A graph to print.")] = None,
) -> None:
    """List the bundled graphs, or print one to copy and edit."""
    from flowbss.api.graphs import registry
    from flowbss.graph.syntax import read_document

    paths = registry.graphs
    if name is None:
        _print_table((key, read_document(path, key).get("description", "")) for key, path in paths.items())
    elif name in paths:
        print(paths[name].read_text(encoding="utf-8"), end="")
    else:
        raise InputError(f"there is no bundled graph '{name}'. {suggest_name(name, paths)}")


def print_schema(plugins: options.Plugins = None) -> None:
    """Print the JSON Schema of graph files, for editors."""
    from flowbss.api.graphs import registry
    from flowbss.visualization.schema import build_graph_schema

    registry.add_plugins(plugins or ())
    print(json.dumps(build_graph_schema(registry.types), indent=1))


def _print_table(rows: Iterable[tuple[str, ...]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(Column(style="bold", no_wrap=True), box=None, show_header=False, pad_edge=False)
    for row in rows:
        table.add_row(*map(Text, row))
    Console().print(table)
