"""The subcommands, and their exit statuses. Each imports what it needs, so that `--help` is quick."""

import sys

import typer

from flowbss import __version__
from flowbss.cli import browse, draw, edit, run, sweep
from flowbss.cli.console import print_message
from flowbss.errors import FlowbssError, InputError

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command("run")(run.run_graph)
app.command("sweep")(sweep.sweep_graph)
app.command("check")(run.check_graph)
app.command("draw")(draw.draw_graph)
app.command("edit")(edit.edit_graph)
app.command("nodes")(browse.list_nodes)
app.command("graphs")(browse.list_graphs)
app.command("schema")(browse.print_schema)


@app.callback(invoke_without_command=True)
def _print_version(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    """Blind source separation and deconvolution as block diagrams. Try: flowbss run fir-decorrelation"""
    if version:
        print(__version__)


def run_app() -> None:
    try:
        app(prog_name="flowbss")
    except FlowbssError as error:
        _exit_with_error(str(error), 2 if isinstance(error, InputError) else 1)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else f"{error}."
        _exit_with_error(message, 2 if error.filename else 1)
    except MemoryError:
        _exit_with_error("the run is out of memory. Use fewer samples or channels, or a lower order.", 1)
    except Exception as error:
        from flowbss.engine.plugin_validation import locate_plugin_exception

        if not (plugin_error := locate_plugin_exception(error)):
            raise
        _exit_with_error(str(plugin_error), 1)


def _exit_with_error(message: str, status: int) -> None:
    print_message(message, "red")
    sys.exit(status)
