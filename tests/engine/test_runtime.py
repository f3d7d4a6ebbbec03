"""Live sources, probes, parameter changes and the single commit point."""

from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import flowbss
from flowbss import Field, Node, Signal, State
from flowbss.api.endpoints import load_with_endpoints
from flowbss.compiler import jit
from flowbss.engine.runtime import Options, Runtime, run_graph
from tests.engine.test_schedule import BRANCHES, BlockBuffer, LaggingStep
from tests.helpers import build_chain, generate_noise

X = generate_noise(0, (300, 2))


class Device(Node):
    """Delivers X in reads of random length, some of them empty, and then ends."""

    inputs: ClassVar = {}
    is_live = True

    def describe(self, context):
        return Signal(2)

    def process(self, state, context, span):
        if span.start == len(X):
            raise EOFError
        return X[span.start : span.stop][: context.random.integers(9)]


class Integrator(Node):
    """Sums its input, times a rate."""

    tunable_parameters = ("rate",)
    rate: float = Field(1.0, description="The factor.")
    writes: int = Field(0, description="A name that the engine must not mistake for a contract.")

    def initial_state(self, context):
        return State(total=np.zeros(context.input.channels), rate=self.rate)

    @staticmethod
    def step(state, x, y):
        for i in range(len(x)):
            y[i] = state.total[i] = state.total[i] + state.rate * x[i]


def collect_signal(runtime, name):
    chunks = []
    return chunks, runtime.add_probe(name, chunks.append)


def test_short_reads_from_unbounded_sources_give_the_result_of_a_recording():
    nodes = {"a": Device(), "b": Device(), "noise": {"type": "Source", "channels": 2}, "sum": {"type": "Sum"}}
    edges = ["a -> sum", "b -> z^-3 -> sum", "noise -> sum"]
    runtime = Runtime(flowbss.load({"nodes": nodes, "edges": edges}), Options())
    (total, _), (symbols, _) = collect_signal(runtime, "sum"), collect_signal(runtime, "noise")
    while not runtime.is_exhausted:
        runtime.advance(20)
    count = runtime.close().samples
    assert count > 280
    expected = (X + np.pad(X, [(3, 0), (0, 0)])[:300])[:count] + np.vstack(symbols)
    assert_allclose(np.vstack(total), expected)


def test_an_unbounded_run_ends_with_its_source(tmp_path):
    nodes = {"device": Device(), "file": {"type": "FileSink", "path": str(tmp_path / "y.npy")}}
    assert run_graph(flowbss.load({"nodes": nodes, "edges": ["device -> file"]}), Options()).samples == len(X)
    assert_array_equal(np.load(tmp_path / "y.npy"), X)


@pytest.mark.parametrize("name", ["estimator", "demixer", "channel"])
def test_a_probe_attached_during_a_run_sees_that_segment_and_changes_nothing(name):
    expected = flowbss.run("state-space", samples=90, save=[name])
    runtime = Runtime(flowbss.load("state-space", {"samples": 90}), Options())
    runtime.advance(30)
    chunks, remove_probe = collect_signal(runtime, name)
    runtime.advance(40)
    remove_probe()
    assert runtime.advance(1000) == 20
    assert_allclose(np.vstack(chunks), expected.signals[name][30:70], atol=1e-12)
    assert_allclose(runtime.close().nodes["isi"]["db"], expected.nodes["isi"]["db"])


def test_a_parameter_changes_between_pushes_and_the_state_stays(monkeypatch):
    stream = flowbss.Stream(build_chain(it=Integrator()), 2)
    first = stream.push(X[:100])
    monkeypatch.setattr(jit.numba, "njit", None)
    stream.set_parameters({"it.rate": 3})
    rates = np.where(np.arange(300) < 100, 1, 3)[:, None]
    assert_allclose(np.vstack([first, stream.push(X[100:])]), (rates * X).cumsum(axis=0))


def test_a_new_learning_rate_equals_resuming_at_that_rate(tmp_path):
    graph = build_chain(w={"type": "FIRDecorrelator", "order": 3, "learning_rate": "$eta"}) | {
        "params": {"eta": 0.01}
    }
    stream = flowbss.Stream(graph, 2)
    stream.push(X[:100])
    stream.checkpoint(tmp_path / "state")
    stream.set_parameters({"eta": 0})
    y = stream.push(X[100:])
    assert_allclose(y, flowbss.Stream(graph, 2, resume=tmp_path / "state", freeze=True).push(X[100:]))
    assert_allclose(y, flowbss.run(graph, X[100:], resume=tmp_path / "state", overrides={"eta": 0}).output)
    assert abs(y - flowbss.run(graph, X).output[100:]).max() > 1e-3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (
            {"w.learning_rate": 0.5, "w.order": 4},
            r"w\.order was 3.*tunable parameters are: .*w\.learning_rate",
        ),
        ({"w.learning_rate": -1}, "greater than or equal to 0"),
        ({"w.bypass": True}, "can't change during a run"),
        ({"seed": 1}, "'seed' can't change"),
        ({"v.learning_rate": 0.1}, "no param or node 'v'"),
    ],
)
def test_a_rejected_change_leaves_the_stream_as_it_was(overrides, message):
    graph = build_chain(w={"type": "FIRDecorrelator", "order": 3, "learning_rate": 0.01})
    stream = flowbss.Stream(graph, 2)
    first = stream.push(X[:100])
    with pytest.raises(flowbss.InputError, match=message):
        stream.set_parameters(overrides)
    assert_allclose(np.vstack([first, stream.push(X[100:])]), flowbss.run(graph, X).output)


def test_a_long_push_with_an_invalid_sample_is_rejected_whole():
    stream, x = flowbss.Stream(BRANCHES, 2), generate_noise(0, (100_000, 2))
    with pytest.raises(flowbss.InputError, match="row 100000"):
        stream.push(np.vstack([x, [[np.nan, 0]]]))
    assert_allclose(np.vstack([stream.push(X), stream.flush()]), flowbss.run(BRANCHES, X).output)


class FailingSink(Node):
    """Fails last of all, once every file has been written."""

    outputs: ClassVar = {}
    is_sink = True

    def process(self, state, context, x):
        pass

    def results(self, state, context):
        raise flowbss.RunError("no results")


def test_a_late_failure_replaces_no_file(tmp_path):
    paths = [tmp_path / name for name in ("y.npy", "mixing.npy", "state")]
    graph = build_chain(ica={"type": "ICAStage", "rule": "batch", "save_mixing": paths[1]})
    failing = {"nodes": graph["nodes"] | {"sink": FailingSink()}, "edges": [*graph["edges"], "ica -> sink"]}
    for path in paths:
        path.write_bytes(b"previous")
    with pytest.raises(flowbss.RunError, match="no results"):
        flowbss.run(failing, X, output=paths[0], checkpoint=paths[2])
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"previous"] * 3
    flowbss.run(graph, X, output=paths[0], checkpoint=paths[2])
    assert [path.read_bytes() != b"previous" for path in tmp_path.iterdir()] == [True] * 3


def test_a_parameter_may_be_called_writes(tmp_path):
    flowbss.run(build_chain(it=Integrator(writes=3)), X, output=tmp_path / "y.npy")
    assert_allclose(np.load(tmp_path / "y.npy"), X.cumsum(axis=0))


def test_an_output_never_replaces_the_resumed_checkpoint(tmp_path):
    flowbss.run(build_chain(it=Integrator()), X, checkpoint=tmp_path / "state.npz")
    with pytest.raises(flowbss.InputError, match="would overwrite"):
        flowbss.run(
            build_chain(it=Integrator()), X, resume=tmp_path / "state.npz", output=tmp_path / "state.npz"
        )


@pytest.mark.parametrize(("old", "new"), [("buffer", "gain"), ("gain", "buffer"), ("buffer", "lagging")])
def test_a_swap_keeps_the_other_state_and_the_alignment_of_branches(old, new, tmp_path):
    choices = {"buffer": BlockBuffer(), "lagging": LaggingStep(), "gain": {"type": "Gain", "gain": 1}}
    edges = ["input -> it -> merge -> output", "input -> total -> z^-2 -> merge"]

    def load_graph(choice):
        nodes = {"it": choices[choice], "total": Integrator(), "merge": {"type": "Merge"}}
        return load_with_endpoints({"nodes": nodes, "edges": edges}, X, tmp_path / "y.npy")

    runtime = Runtime(load_graph(old), Options())
    runtime.advance(104)
    runtime = runtime.replace_graph(load_graph(new))
    runtime.advance(1000)
    runtime.close()
    y = np.load(tmp_path / "y.npy")
    assert_allclose(y[2:, 2:], X.cumsum(axis=0)[:-2])
    assert_allclose(np.delete(y[:, :2], range(100, 104), 0), np.delete(X, range(100, 104), 0))


def test_a_learning_rate_switches_online_ica_to_the_published_rule_with_its_matrix():
    x = generate_noise(0, (4000, 2)) @ [[1, 0.5], [0.3, 1]]
    stream = flowbss.Stream("unmix-live", 2)
    stream.push(x[:3000])
    U = stream.nodes["ica"]["unmixing"]
    stream.set_parameters({"ica.learning_rate": 1e-4})
    for sample, z in zip(x[3000:], stream.push(x[3000:]), strict=True):
        assert_allclose(z, U @ sample, atol=1e-9)
        U = U + 1e-4 * (np.eye(2) - np.outer(z**3, z)) @ U
    with pytest.raises(flowbss.InputError, match="would start from nothing"):
        stream.set_parameters({"ica.learning_rate": None})
