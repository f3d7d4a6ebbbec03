"""A finished run as one HTML page, or as a fragment for a notebook."""

import platform
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from io import BytesIO
from typing import Any

import numpy as np
import soundfile

import flowbss
from flowbss.arrays import Array
from flowbss.engine.linear_systems import build_system_plots
from flowbss.engine.runtime import RunResult
from flowbss.graph.edges import ENDPOINTS
from flowbss.graph.model import Graph, Port
from flowbss.graph.syntax import dump_document
from flowbss.node import Node
from flowbss.plots import Components, Plot
from flowbss.visualization.diagram import render_diagram
from flowbss.visualization.plots import render_plot
from flowbss.visualization.templating import render_template
from flowbss.visualization.text import format_results, format_value, truncate_label
from flowbss.visualization.traces import Traces, is_audio

MAX_AUDIO_CHANNELS, MAX_AUDIO_SECONDS, MAX_TOTAL_AUDIO_SAMPLES = 8, 30, 2**22
MAX_YAML_LENGTH = 200_000  # The resolved graph may contain a large matrix.


def render_report(run: RunResult, excerpts: Mapping[str, Array]) -> str:
    """`excerpts` may hold the first samples of `input` and of `output`."""
    graph_yaml = dump_document(run.graph.resolved)
    versions = {"flowbss": flowbss.__version__, "Python": platform.python_version()}
    return render_template(
        "report.html",
        title=run.graph.name,
        diagram=render_diagram(run.graph, run.signals),
        graph_yaml=graph_yaml[:MAX_YAML_LENGTH] + "\n# ... and more" * (len(graph_yaml) > MAX_YAML_LENGTH),
        node_parameters=[
            (name, type(node).__name__, list(_format_parameters(node)))
            for name, node in run.graph.nodes.items()
            if name not in ENDPOINTS or node.list_input_paths() or node.get_output_paths()
        ],
        versions=versions | {library: version(library) for library in ("numpy", "scipy", "numba")},
        **_build_sections(run, excerpts),
    )


def render_notebook(run: RunResult, excerpts: Mapping[str, Array]) -> str:
    """A fragment, with no style that could affect the page around it."""
    return render_template("notebook.html", **_build_sections(run, excerpts))


def collect_plots(run: RunResult, excerpts: Mapping[str, Array]) -> dict[str, list[Plot]]:
    """Every plot of the report, by node. The metrics come first, and the rest follow the signal."""
    graph, plots, traces = run.graph, run.build_plots(), _build_traces(run, excerpts)
    for name in graph.nodes:
        titles = [plot.title for plot in plots.get(name, [])]
        if system_plots := [plot for plot in build_system_plots(run, name) if plot.title not in titles]:
            plots[name] = [*plots.get(name, []), *system_plots]
    output_sources = [edge.source.node for edge in graph.edges if edge.target.node == "output"]
    if not any(isinstance(plot, Components) for name in output_sources for plot in plots.get(name, [])):
        plots |= {endpoint: [*plots.get(endpoint, []), plot] for endpoint, plot in traces.items()}
    names = [name for component in graph.components for name in component if name in plots]
    names.sort(key=lambda name: (not _is_metric(graph, name), graph.nodes[name].is_sink))
    return {name: plots[name] for name in names}


def _build_traces(run: RunResult, excerpts: Mapping[str, Array]) -> dict[str, Traces]:
    graph = run.graph
    sources = {edge.target.node: edge.source for edge in graph.edges} | {"input": Port("input", "output")}
    title, traces = "First samples, each channel normalized", {}
    for endpoint, samples in sorted(excerpts.items()):
        if len(samples) and not (signal := run.signals[sources[endpoint]]).fields:
            length = run.samples if endpoint == "input" else None
            traces[endpoint] = Traces(title, samples[:length], signal.sample_rate, signal.labels)
    return traces


def _build_sections(run: RunResult, excerpts: Mapping[str, Array]) -> dict[str, Any]:
    plots = collect_plots(run, excerpts)
    return {
        "run": run,
        "rows": {name: format_results(results) for name, results in run.nodes.items()},
        "images": [(name, *page) for name in plots for plot in plots[name] for page in render_plot(plot)],
        "audio_clips": list(_encode_audio_clips(_build_traces(run, excerpts))),
    }


def _is_metric(graph: Graph, name: str) -> bool:
    """Whether the node reports a score, or only observes a signal. Its plots summarize the run."""
    node, is_read = graph.nodes[name], any(edge.source.node == name for edge in graph.edges)
    return node.is_higher_better() is not None or not (is_read or node.is_sink)


def _format_parameters(node: Node) -> Iterator[tuple[str, str, bool]]:
    """The name and value of each parameter that is not None, and whether the graph sets it."""
    for name, value in node:
        value = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
        if value is not None:
            text = str(value).lower() if isinstance(value, bool | float) else format_value(value)
            yield name, truncate_label(text, 120) or "[]", name in node.model_fields_set


def _encode_audio_clips(traces: Mapping[str, Traces]) -> Iterator[tuple[str, bytes]]:
    """A WAV file of the first input channel and of each output."""
    clips = [
        (f"{name}, channel {truncate_label(label, 40)}", plot.samples[:, i], round(plot.sample_rate or 0))
        for name, plot in traces.items()
        if is_audio(plot.samples, plot.sample_rate)
        for i, label in enumerate(plot.labels[: 1 if name == "input" else MAX_AUDIO_CHANNELS])
    ]
    for title, samples, sample_rate in clips:
        x = samples[: min(MAX_AUDIO_SECONDS * sample_rate, MAX_TOTAL_AUDIO_SAMPLES // len(clips))]
        yield title, encode_wav(x, sample_rate)


def encode_wav(x: Array, sample_rate: int) -> bytes:
    """With no DC, and its peak near full scale."""
    x, file = x - x.mean(dtype=np.float64), BytesIO()
    soundfile.write(file, 0.9 * x / (abs(x).max() or 1), sample_rate, "PCM_16", format="WAV")
    return file.getvalue()
