"""The events that show a run: scope frames, nodes' plots, and results."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

import numpy as np

from flowbss.editor.execution.protocol import Header
from flowbss.editor.execution.scopes import FRAME_BUILDERS, Scope
from flowbss.engine.runtime import Runtime
from flowbss.errors import InputError
from flowbss.graph.document import convert_to_plain
from flowbss.node import Results
from flowbss.plots import Components, Curves, Plot
from flowbss.visualization.text import format_results

MAX_TRACE_LENGTH = 2048
MAX_RESULT_VALUES = 4096


class Views:
    """The probes for a list of views, on one runtime. A scope that is in both lists keeps its history."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.requests = runtime, list[Header]()
        self.scopes: dict[str, tuple[Scope, Callable[[], None]]] = {}

    def set_requests(self, requests: list[Header]) -> None:
        self.requests, names = requests, {request["signal"] for request in requests if "signal" in request}
        for name in self.scopes.keys() - names:
            self.scopes.pop(name)[1]()
        for name in names - self.scopes.keys():
            with suppress(InputError):  # The view may be of a node that is in the text but not in this run.
                signal = self.runtime.plan.signals[self.runtime.find_port(name)]
                scope = Scope(signal)
                scope.end_index = int(self.runtime.schedule.clock * signal.relative_rate)
                self.scopes[name] = scope, self.runtime.add_probe(name, scope.append_chunk)

    def build_frames(self) -> Iterator[tuple[Header, bytes]]:
        for request in self.requests:
            scope, _ = self.scopes.get(request.get("signal", ""), (None, None))
            if scope and scope.history.count and request.get("kind") in FRAME_BUILDERS:
                frame = FRAME_BUILDERS[request["kind"]](scope)._asdict()
                rows = np.ascontiguousarray(frame.pop("rows"), "<f4")
                header = {"type": "scope", "id": request["id"], "kind": request["kind"], "shape": rows.shape}
                yield header | convert_to_plain(frame), rows.tobytes()

    def build_plots(self) -> Iterator[Header]:
        for request in self.requests:
            if "node" in request:
                names = [
                    name
                    for name in self.runtime.plan.nodes
                    if request["node"] in (name, name.partition("/")[0])
                ]
                plots = [encode_plot(plot) for name in names for plot in self._list_plots(name)]
                yield {"type": "plots", "id": request["id"], "node": request["node"], "plots": plots}

    def build_results(self, nodes: dict[str, Results], is_final: bool) -> Header:
        nodes = {name: results for name, results in nodes.items() if results}
        metrics = [
            name for name, node in self.runtime.plan.nodes.items() if not (node.outputs or node.is_sink)
        ]
        curves = [
            (name, plot) for name in metrics for plot in self._list_plots(name) if isinstance(plot, Curves)
        ]
        return {
            "type": "results",
            "final": is_final,
            "nodes": {
                name: {key: encode_value(value) for key, value in results.items() if not _is_large(value)}
                for name, results in nodes.items()
            },
            "text": {name: format_results(results) for name, results in nodes.items()},
            "curves": [{"node": name} | encode_plot(plot) for name, plot in curves],
        }

    def _list_plots(self, name: str) -> list[Plot]:
        schedule = self.runtime.schedule
        return schedule.plan.nodes[name].plots(schedule.states[name], schedule.contexts[name])


def encode_plot(plot: Plot) -> Header:
    plot = replace(plot, traces=plot.traces[-MAX_TRACE_LENGTH:]) if isinstance(plot, Components) else plot
    return {"type": type(plot).__name__} | {f.name: encode_value(getattr(plot, f.name)) for f in fields(plot)}


def encode_value(value: Any) -> Any:
    """Strict JSON: a complex array is its two parts, and a number that is not finite is null."""
    if isinstance(value, list | tuple):
        return list(map(encode_value, value))
    if isinstance(value, dict):
        return {str(key): encode_value(item) for key, item in value.items()}
    array = np.asarray(value)
    if array.dtype.kind == "c":
        return {"real": encode_value(array.real), "imaginary": encode_value(array.imag)}
    if array.dtype.kind == "f":
        return np.where(np.isfinite(array), array.astype(object), np.array(None)).tolist()
    return array.tolist() if array.dtype.kind in "biuU" or value is None else str(value)


def _is_large(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.size > MAX_RESULT_VALUES
