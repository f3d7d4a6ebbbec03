"""What a checkpoint stores, and how damage and changes of code or of a bundled graph are handled."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import flowbss
from flowbss import Node, State
from flowbss.api.graphs import registry
from flowbss.state import rename_entries
from tests.helpers import build_chain, generate_noise

X = generate_noise(0, (100, 2))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.npz"


def define_accumulator(key="total", rows=1, dtype=float, version=1, **members):
    def create_state(self, context):
        return State(**{key: np.zeros((rows, 2), dtype)})

    def accumulate(self, state, context, x):
        y = getattr(state, key)[-1] + x.cumsum(axis=0)
        setattr(state, key, y[-1:])
        return y

    members |= {"initial_state": create_state, "process": accumulate, "state_version": version}
    return build_chain(it=type("Accumulator", (Node,), {"__module__": __name__, **members})())


def test_only_learned_state_is_stored_without_padding(path):
    graph = build_chain(
        w={"type": "FIRDecorrelator", "order": 4, "rule": "standard", "learning_rate": 0.0123}
    )
    flowbss.run(graph, X, checkpoint=path)
    arrays = dict(np.load(path))
    assert arrays["state:w:W"].shape == (2, 2, 5)
    assert any(np.array_equal(array, X[:-6:-1].T) for array in arrays.values())
    assert not any(np.any(array == 0.0123) for array in arrays.values())


@pytest.mark.parametrize("graph", ["fir-decorrelation", "state-space"])
def test_any_missing_or_altered_array_is_rejected_by_name(graph, path, tmp_path):
    flowbss.run(graph, samples=50, checkpoint=path)
    arrays = dict(np.load(path))
    for key in arrays.keys() - {"header"}:
        others = {name: array for name, array in arrays.items() if name != key}
        for change in {}, {key: arrays[key][None]}, {key: arrays[key].astype(np.complex64) + 1}:
            np.savez(tmp_path / "damaged.npz", **others, **change)
            with pytest.raises(flowbss.InputError, match=f"'{key}' (is missing|was altered)"):
                flowbss.run(graph, resume=tmp_path / "damaged.npz")


def test_flipped_bytes_are_rejected_or_harmless(path, tmp_path):
    flowbss.run("state-space", samples=50, checkpoint=path)
    expected, content = flowbss.run("state-space", samples=9, resume=path).output, path.read_bytes()
    rejected_count = 0
    for index in np.random.default_rng(0).integers(len(content), size=100):
        (tmp_path / "damaged").write_bytes(
            content[:index] + bytes([content[index] ^ 255]) + content[index + 1 :]
        )
        try:
            assert_allclose(
                flowbss.run("state-space", samples=9, resume=tmp_path / "damaged").output, expected
            )
        except flowbss.InputError:
            rejected_count += 1
    assert rejected_count > 80


def test_a_header_without_a_required_field_is_rejected(path, tmp_path):
    flowbss.run("state-space", samples=50, checkpoint=path)
    arrays = dict(np.load(path))
    header = json.loads(arrays.pop("header").tobytes())
    for damaged in [
        *({k: v for k, v in header.items() if k != key} for key in header),
        header | {"nodes": {}},
    ]:
        np.savez(tmp_path / "damaged.npz", header=np.frombuffer(json.dumps(damaged).encode(), "u1"), **arrays)
        with pytest.raises(flowbss.InputError, match=r"damaged\.npz"):
            flowbss.run("state-space", resume=tmp_path / "damaged.npz")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"key": "sum"}, "'sum' is missing"),
        ({"rows": 2}, r"shape \(1, 2\), not float64 of shape \(2, 2\)"),
        ({"dtype": int}, "not int64"),
        ({"version": 2}, "version 1, and this node reads 2"),
    ],
)
def test_a_chunk_node_whose_state_changed_is_rejected(change, message, path):
    flowbss.run(define_accumulator(), X, samples=40, checkpoint=path)
    with pytest.raises(flowbss.InputError, match=message):
        flowbss.run(define_accumulator(**change), X, resume=path)


def test_a_node_migrates_its_older_state(path):
    flowbss.run(define_accumulator(), X, samples=40, checkpoint=path)
    newer = define_accumulator(
        "sum",
        version=2,
        migrate_state=lambda self, entries, version, context: rename_entries(entries, sum="total"),
    )
    assert_allclose(flowbss.run(newer, X, resume=path).output, X.cumsum(axis=0)[40:])


@pytest.mark.parametrize("form", ["name", "loaded", "block"])
def test_resuming_continues_the_stored_version_of_a_bundled_graph(form, path, tmp_path, monkeypatch):
    source = tmp_path / "bundled.yaml"
    monkeypatch.setitem(registry.graphs, "bundled", source)

    def run_bundled(**options):
        graph = "bundled" if form == "name" else flowbss.load("bundled", {"order": 3})
        graph = build_chain(block={"graph": "bundled"}) if form == "block" else graph
        return flowbss.run(graph, X, **options).output

    header = "params: {order: 2}\nedges: [input -> w -> output]\nnodes: "
    source.write_text(header + "{w: {type: FIRDecorrelator, order: $order}}")
    expected = run_bundled()
    run_bundled(samples=40, checkpoint=path)
    source.write_text(header + "{w: {type: Gain, gain: $order}}")
    parts = run_bundled(samples=10, resume=path, checkpoint=path), run_bundled(resume=path)
    assert_allclose(np.vstack(parts), expected[40:])


def test_resuming_with_a_delay_after_latency_stays_aligned(path):
    nodes = {"source": {"type": "Source"}, "filter": {"type": "Filter", "lowpass": 20, "zero_phase": True}}
    graph = {"nodes": nodes, "edges": ["source -> filter -> z^-100 -> output"], "sample_rate": 250}
    flowbss.run(graph, samples=3000, checkpoint=path)
    expected = flowbss.run(graph, samples=6000).output[3000:]
    assert_allclose(flowbss.run(graph, samples=3000, resume=path).output, expected, atol=1e-6)


def test_another_order_of_the_edges_into_one_port_is_rejected(path):
    edges = ["input -> merge -> output", "input -> z^-1 -> merge"]
    flowbss.run({"nodes": {"merge": {"type": "Merge"}}, "edges": edges}, X, checkpoint=path)
    with pytest.raises(flowbss.InputError, match="'merge' was fed by 'input', 'input -> z"):
        flowbss.run({"nodes": {"merge": {"type": "Merge"}}, "edges": edges[::-1]}, X, resume=path)
