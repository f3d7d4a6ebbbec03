"""The conformance suite that every node should pass, built in or not."""

import tempfile
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from flowbss.api.graphs import GraphSource, load
from flowbss.api.running import Result, run
from flowbss.arrays import Array
from flowbss.engine.plan import Plan
from flowbss.errors import SourceLocation
from flowbss.graph import syntax
from flowbss.graph.model import Port
from flowbss.node import Node, parse_docstring
from flowbss.visualization.terminal import format_json

CHUNK_SIZES = (1, 37)
MAX_CHUNK_COUNT = 5000
"""A long example is split into no more chunks than this."""


def check_node(node: type[Node] | Node, graph: GraphSource | None = None, tolerance: float = 1e-8) -> None:
    """Raise AssertionError, with the cause, unless the node keeps its contract.

    The node runs in `graph`, or else in the graph under `Example:` in its docstring, or else on two channels
    of noise at each input. It must have help, give the same outputs and results in a second run
    and for any chunk size, resume from a checkpoint exactly, run frozen, and keep single precision single.
    """
    node_type = node if isinstance(node, type) else type(node)
    _assert_contract(
        bool(node_type.__doc__), f"{node_type.__name__} needs a docstring: it is the node's help."
    )
    for name, field in node_type.model_fields.items():
        _assert_contract(
            bool(field.description), f"'{name}' needs Field(..., description=...): it is its help."
        )
    loaded = load(graph or load_example(node_type) or _build_noise_graph(node), plugins=[node_type])
    names = [name for name, item in loaded.nodes.items() if type(item) is node_type]
    _assert_contract(bool(names), f"the graph has no {node_type.__name__}.")
    all_ports = [str(Port(name, port)) for name in names for port in node_type.outputs]
    ports = [port for port in all_ports if not port.endswith(".weights")]  # Reading it can split chunks.

    def run_example(save: list[str] = ports, **options: Any) -> Result:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return run(loaded, save=save, **options)

    def compare_runs(other: Result, signals: Mapping[str, Array], message: str, results: bool = True) -> None:
        for port, signal in signals.items():
            _assert_contract(_is_close(whole.signals[port], signal, tolerance), f"'{port}' {message}")
        for name in names if results else ():
            for key, value in whole.nodes.get(name, {}).items():
                _assert_contract(
                    _is_close(value, other.nodes[name].get(key), tolerance), f"'{name}.{key}' {message}"
                )

    whole = run_example()
    samples, plan = whole.details.samples, whole.details.schedule.plan
    format_json(whole.nodes)
    whole.details.build_plots()
    repeated = run_example()
    compare_runs(
        repeated,
        repeated.signals,
        "differs in a second run. Keep all memory in the State, and use context.random.",
    )
    if ports != all_ports:
        traced = run_example(all_ports)
        compare_runs(traced, {port: traced.signals[port] for port in ports}, "differs if 'weights' is read.")
    for chunk in {max(chunk, samples // MAX_CHUNK_COUNT) for chunk in CHUNK_SIZES}:
        chunked = run_example(chunk=chunk)
        compare_runs(
            chunked,
            chunked.signals,
            f"differs with chunks of {chunk}. Carry what the next chunk needs in the State.",
        )

    with tempfile.TemporaryDirectory() as directory:
        checkpoint, first = Path(directory) / "checkpoint", samples // 2 + 1
        if plan.fitted or plan.recording_lengths:  # Half a recording gives another fit.
            run_example(checkpoint=checkpoint)
        else:
            before = run_example(samples=first, checkpoint=checkpoint)
            after = run_example(samples=samples - first, resume=checkpoint)
            joined = {
                p: np.concatenate([whole.signals[p][: len(before.signals[p])], after.signals[p]])
                for p in ports
            }
            compare_runs(
                after,
                joined,
                "differs after a checkpoint. Keep only arrays, numbers and States in the State.",
            )
        run_example(resume=checkpoint, freeze=True)
    for name in names:
        _check_precision(plan, name)


def load_example(node_type: type[Node]) -> Any:
    """The graph at the end of a node's docstring, if there is one."""
    return syntax.parse_document(
        parse_docstring(node_type)[1], SourceLocation(f"the example of {node_type.__name__}", 1, 1)
    )


def _build_noise_graph(node: type[Node] | Node) -> dict[str, Any]:
    ports = [port for port in node.inputs if port not in node.optional]
    nodes: dict[str, Any] = {
        f"to_{port}": {"type": "Source", "signal": "uniform", "channels": 2} for port in ports
    }
    nodes["node"] = {"type": node.__name__} if isinstance(node, type) else node
    edges = [f"to_{port} -> node.{port}" for port in ports] + ["node -> output"] * bool(node.outputs)
    return {"samples": 500, "nodes": nodes, "edges": edges}


def _check_precision(plan: Plan, name: str) -> None:
    inputs, node = plan.inputs[name], plan.nodes[name]
    if inputs and node.outputs and not any(signal.fields for signal in inputs.values()):
        single = {
            port: replace(s, dtype=np.dtype("F" if s.is_complex else "f")) for port, s in inputs.items()
        }
        described = node.describe(plan.create_context(name, single))
        dtype = (described[0] if isinstance(described, tuple) else described).dtype
        _assert_contract(
            dtype.char in "fF",
            f"'{name}' turns single precision into {dtype}. Describe its output as its input.",
        )


def _is_close(a: Any, b: Any, tolerance: float) -> bool:
    a, b = np.asarray(a), np.asarray(b)
    if a.dtype.names:
        return all(_is_close(a[field], b[field], tolerance) for field in a.dtype.names)
    if a.shape != b.shape or a.dtype.kind not in "fc" or b.dtype.kind not in "fc":
        return np.array_equal(a, b)
    scale = abs(a[np.isfinite(a)]).max(initial=0)
    return np.allclose(a, b, rtol=0, atol=tolerance * scale, equal_nan=True)


def _assert_contract(condition: bool, message: str) -> None:
    if not condition:
        raise AssertionError(message)
