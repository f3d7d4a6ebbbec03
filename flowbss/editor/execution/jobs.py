"""Work that runs to its end: loading the editor's text, an audio clip, and a sweep."""

from pathlib import Path
from typing import Any

import numpy as np

from flowbss.api.endpoints import load_with_endpoints
from flowbss.api.graphs import Graph
from flowbss.api.output_paths import check_output_paths
from flowbss.arrays import Array
from flowbss.editor.execution.protocol import Header
from flowbss.engine.runtime import Options, Progress, Runtime
from flowbss.errors import InputError, SourceLocation
from flowbss.graph.document import LocatedMapping
from flowbss.graph.model import Input
from flowbss.graph.syntax import parse_document
from flowbss.parameters import resolve_path
from flowbss.sweep.running import run_sweep
from flowbss.visualization.report import encode_wav
from flowbss.visualization.traces import MAX_AUDIO_RATE, MIN_AUDIO_RATE

MAX_AUDIO_SECONDS = 60
MAX_SWEEP_ROWS = 100


def load_text(command: Header) -> Graph:
    graph = load_with_endpoints(_parse_text(command), command.get("input"), command.get("output"))
    if isinstance(graph.nodes.get("input"), Input):
        raise InputError("the graph needs an input. Choose a recording.", None, "input")
    check_output_paths(graph, Options())
    return graph


def record_audio(command: Header, progress: Progress) -> bytes:
    """The start of a signal, from a run of its own that writes nothing. A slow signal plays at 8 kHz."""
    chunks: list[Array] = []
    with Runtime(load_text(command | {"output": None}), Options(progress=progress)) as runtime:
        signal = runtime.plan.signals[runtime.find_port(command["signal"])]
        rate = min(max(round(signal.sample_rate or 0), MIN_AUDIO_RATE), MAX_AUDIO_RATE)
        channel = min(int(command.get("channel") or 0), signal.channels - 1)
        runtime.add_probe(command["signal"], lambda chunk: chunks.append(chunk[:, channel].real.copy()))
        while not runtime.is_exhausted and sum(map(len, chunks)) < MAX_AUDIO_SECONDS * rate:
            runtime.advance(runtime.chunk_size)
        if runtime.is_exhausted:
            runtime.schedule.flush_stages()
    return encode_wav(
        np.concatenate([*chunks, np.zeros(0 if chunks else 1)])[: MAX_AUDIO_SECONDS * rate], rate
    )


def execute_sweep(command: Header, progress: Progress) -> Header:
    sweep = run_sweep(
        _parse_text(command), command.get("input"), out=resolve_path(command["out"]), progress=progress
    )
    header, *rows = sweep.summary.build_table(MAX_SWEEP_ROWS)
    legend, directory = sweep.summary.format_legend(), str(sweep.output_directory)
    return {"type": "sweep_result", "header": header, "rows": rows, "legend": legend, "directory": directory}


def _parse_text(command: Header) -> Any:
    path = Path(command.get("path") or "graph.yaml")
    location = SourceLocation(path.name, 1, 1, path.absolute().parent)
    if not isinstance(content := parse_document(command["text"], location), LocatedMapping):
        raise InputError("a graph has 'nodes' and 'edges'. Add a node.", location)
    return content
