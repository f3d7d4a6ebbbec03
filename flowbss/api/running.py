"""`flowbss.run`, and its result."""

import logging
import warnings
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from flowbss.api.arrays import ArraySink, ArraySource
from flowbss.api.endpoints import Data, attach_sinks, create_file_sinks, load_with_endpoints
from flowbss.api.export import create_directory, export_tables
from flowbss.api.graphs import Graph, GraphSource, Overrides, Plugins
from flowbss.api.output_paths import check_output_paths
from flowbss.arrays import Array
from flowbss.dsp.system_analysis import realize_taps
from flowbss.engine.checkpoint.archive import read_checkpoint
from flowbss.engine.linear_systems import find_system
from flowbss.engine.runtime import Options, RunResult, run_graph
from flowbss.errors import InputError, suggest_name
from flowbss.filesystem import commit_together, name_write_errors, write_atomically, write_file
from flowbss.graph.model import Input, Output
from flowbss.node import Node, Results

DEFAULT_SAVE_BYTES = 2**26
EXCERPT_BYTES = 2**25


class Signals(dict[str, Array]):
    def __missing__(self, name: str) -> Array:
        raise KeyError(f"'{name}' was not kept. Ask for it with save=['{name}'].")


@dataclass(frozen=True, repr=False)
class Result:
    """A finished run. A notebook shows its plots."""

    output: Array | None
    """The signal at `output`, as samples x channels, unless it went to a file."""
    nodes: dict[str, Results]
    signals: Signals
    details: RunResult
    excerpts: dict[str, Array]
    """The start of `input` and of `output`, for the report."""

    def render_html(self) -> str:
        """The report: one self-contained page."""
        from flowbss.visualization.report import render_report

        return render_report(self.details, self.excerpts)

    def report(self, path: str | Path) -> None:
        write_file(Path(path), self.render_html().encode())

    @cached_property
    def plot_data(self) -> dict[str, dict[str, Array]]:
        """The numbers behind each plot of the report, as named columns for `pandas.DataFrame`."""
        from flowbss.visualization.plot_data import tabulate_plots
        from flowbss.visualization.report import collect_plots

        return tabulate_plots(collect_plots(self.details, self.excerpts))

    def export_data(self, directory: str | Path) -> None:
        """Write each table of `plot_data` as a CSV file."""
        nodes = self.details.schedule.graph.nodes.values()
        paths = [
            path for node in nodes for path in (*node.list_input_paths(), *node.get_output_paths().values())
        ]
        export_tables(Path(directory), self.plot_data, paths)

    def system(self, name: str) -> Any:
        """A linear node as a `scipy.signal.dlti`, with `poles`, `zeros` and `freqresp` for MIMO too."""
        from flowbss.api.linear_system import LinearSystem

        run = self.details
        if name not in run.graph.nodes or (system := find_system(run, name)) is None:
            names = [other for other in run.graph.nodes if find_system(run, other) is not None]
            raise InputError(f"'{name}' is not a linear node. {suggest_name(name, names)}")
        matrices = system if isinstance(system, tuple) else realize_taps(system)
        return LinearSystem(*matrices, dt=1 / (run.schedule.contexts[name].input.sample_rate or 1))

    def _repr_html_(self) -> str:
        from flowbss.visualization.report import render_notebook

        return render_notebook(self.details, self.excerpts)

    def __repr__(self) -> str:
        return (
            f"<Result of '{self.details.graph.name}': {self.details.samples:,} samples, {list(self.nodes)}>"
        )


def run(
    graph: GraphSource,
    x: Data = None,
    *,
    overrides: Overrides = None,
    connect: str | list[str] | None = None,
    disconnect: str | list[str] | None = None,
    samples: int | None = None,
    seed: int | None = None,
    sample_rate: float | None = None,
    save: str | Iterable[str] | Mapping[str, str | Path] | None = None,
    output: str | Path | None = None,
    checkpoint: str | Path | None = None,
    resume: str | Path | None = None,
    freeze: bool = False,
    plugins: Plugins = (),
    chunk: int | None = None,
) -> Result:
    """Run a graph on `x`: an array of samples x channels, a file, or several mono files.

    `save` lists the signals (`node` or `node.port`) to keep in `result.signals`, or maps them to files.
    Left out, every node's main output is kept while they are small. `chunk` changes only the speed.
    The other arguments are the options of `flowbss run`.
    """
    if chunk is not None and chunk < 1:
        raise InputError("chunk should be 1 or more.")
    stored = read_checkpoint(Path(resume)) if resume else None
    settings = {
        "samples": samples,
        "seed": seed,
        "sample_rate": sample_rate,
        "connect": connect,
        "disconnect": disconnect,
    }
    loaded = load_with_endpoints(graph, x, output, overrides, plugins, stored, **settings)
    sinks: dict[str, Node]
    if save is None:
        names = [
            name for name, node in loaded.nodes.items() if node.outputs and not isinstance(node, ArraySource)
        ]
        names += [name for name in loaded.blocks if f"{name}/output" in loaded.junctions]
        sinks = dict.fromkeys(names, ArraySink(max_bytes=DEFAULT_SAVE_BYTES // max(len(names), 1)))
    elif isinstance(save, Mapping):
        sinks = create_file_sinks(save.items())
    else:
        sinks = dict.fromkeys([save] if isinstance(save, str) else save, ArraySink())
    if isinstance(loaded.nodes.get("output"), Output):
        loaded = loaded.attach_nodes({"output": ArraySink()})
    result = execute_graph(
        loaded, sinks, Options(chunk, Path(checkpoint) if checkpoint else None, stored, freeze)
    )
    if save is None and "input" in result.excerpts:
        result.signals.setdefault("input", result.excerpts["input"])
    for name, results in result.nodes.items():
        if results.get("warning"):
            warnings.warn(f"{name}: {results['warning']}", stacklevel=2)
    return result


def execute_graph(
    graph: Graph,
    sinks: Mapping[str, Node],
    options: Options,
    report: Path | None = None,
    data_directory: Path | None = None,
) -> Result:
    """Run a graph that has its endpoints, with sinks on the signals to save."""
    source = graph.nodes.get("input")
    if isinstance(source, Input):
        raise InputError("the graph needs an input. Give it a file with -i, or in Python an array.")
    endpoint_signals = {"input": "input"} if source else {}
    sink_names = {name: f"save {name}" for name in sinks}
    if "output" in graph.nodes:
        edge = graph.get_incoming_edges("output")[0]
        name = endpoint_signals["output"] = str(edge.source)
        if (
            isinstance(graph.nodes["output"], ArraySink)
            and isinstance(sinks.get(name), ArraySink)
            and not edge.delay
        ):
            sink_names[name] = "output"  # One array serves for this signal and the output.
    extended = attach_sinks(
        graph, {name: sink for name, sink in sinks.items() if sink_names[name] != "output"}
    )
    if data_directory:
        create_directory(data_directory)
    if report or data_directory:
        excerpt_sink = ArraySink(max_bytes=EXCERPT_BYTES, truncate=True)
        extended = attach_sinks(extended, dict.fromkeys(endpoint_signals.values(), excerpt_sink), "excerpt ")
    check_output_paths(extended, options, report)
    for note in graph.notes:
        logging.getLogger("flowbss").info("%s", note)
    with commit_together(), write_atomically(report) if report else nullcontext() as report_file:
        details = run_graph(extended, options)
        output = _collect_arrays(details, {"output": "output"})
        excerpts = {"input": source.samples} if isinstance(source, ArraySource) else {}
        excerpts |= output | _collect_arrays(details, {"input": "save input"})
        excerpts |= _collect_arrays(
            details, {key: f"excerpt {name}" for key, name in endpoint_signals.items()}
        )
        signals = Signals(_collect_arrays(details, sink_names))
        result = Result(output.get("output"), details.nodes, signals, replace(details, graph=graph), excerpts)
        if data_directory:
            result.export_data(data_directory)
        if report and report_file:
            page = result.render_html()
            with name_write_errors(report):
                report_file.write_text(page, encoding="utf-8")
    return result


def _collect_arrays(details: RunResult, sink_names: Mapping[str, str]) -> dict[str, Array]:
    """The samples of those sinks that exist and have kept an array."""
    nodes, states, contexts = details.graph.nodes, details.schedule.states, details.schedule.contexts
    return {
        key: ArraySink.get_samples(states[name], contexts[name].input)
        for key, name in sink_names.items()
        if isinstance(nodes.get(name), ArraySink) and states[name].buffer is not None
    }
