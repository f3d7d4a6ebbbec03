"""What a graph file can say."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import flowbss
from flowbss.api.graphs import registry
from flowbss.errors import SourceLocation
from flowbss.graph import syntax
from flowbss.graph.document import convert_to_plain
from flowbss.nodes.routing.arithmetic import Gain
from tests.helpers import build_chain, generate_noise

X = generate_noise(0, (20, 2))
SCALE = """
params: {by: 2}
nodes:
  gain: {type: Gain, gain: $by}
edges: [input -> gain -> output]
"""


def test_values_are_read_as_people_mean_them():
    text = "[5e-4, 1E6, no, NO, on, 010, 1_000, '12', 2024-01-02, 1:30, ~, True, .5]"
    expected = [5e-4, 1e6, "no", "NO", "on", 10, 1000, "12", "2024-01-02", "1:30", None, True, 0.5]
    assert syntax.parse_document(text, SourceLocation("")) == expected
    assert syntax.parse_document(syntax.dump_document(expected), SourceLocation("")) == expected


def test_anchors_and_merges_share_settings():
    document = syntax.parse_document(
        "a: &base {x: 1, y: 2}\nb: {<<: *base, y: 3}\nc: *base", SourceLocation("")
    )
    assert document == {"a": {"x": 1, "y": 2}, "b": {"x": 1, "y": 3}, "c": {"x": 1, "y": 2}}


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_a_file_reads_the_same_however_it_was_saved(encoding, newline, tmp_path):
    (tmp_path / "g.yaml").write_text("# Größe\n" + SCALE, encoding=encoding, newline=newline)
    assert_allclose(flowbss.run(tmp_path / "g.yaml", X).output, 2 * X)


def test_no_break_spaces_are_spaces(tmp_path):
    (tmp_path / "g.yaml").write_text(SCALE.replace(" ", "\N{NO-BREAK SPACE}"), encoding="utf-8")
    assert_allclose(flowbss.run(tmp_path / "g.yaml", X).output, 2 * X)


@pytest.mark.parametrize(
    ("overrides", "factor"),
    [({"by": 3}, 3), ({"gain.gain": 4}, 4), ({"gain": {"type": "Merge"}}, 1), ({"gain.bypass": True}, 1)],
)
def test_overrides_set_params_parameters_and_whole_nodes(overrides, factor, tmp_path):
    (tmp_path / "g.yaml").write_text(SCALE)
    graph = flowbss.load(tmp_path / "g.yaml")
    result = flowbss.run(graph, X, overrides=overrides, save=["gain"])
    assert_allclose([result.output, result.signals["gain"]], [factor * X] * 2)
    assert_allclose(flowbss.run(graph, X).output, 2 * X)


def test_blocks_nest_take_params_and_find_files_beside_themselves(tmp_path, monkeypatch):
    (tmp_path / "parts").mkdir()
    np.save(tmp_path / "parts" / "swap.npy", [[0, 1], [1, 0]])
    np.save(tmp_path / "swap.npy", [[5, 0], [0, 5]])
    (tmp_path / "parts" / "scale.yaml").write_text(SCALE)
    (tmp_path / "parts" / "both.yaml").write_text(
        "params: {by: 1}\nnodes:\n  a: {graph: scale.yaml, by: $by}\n  b: {graph: scale.yaml, by: swap.npy}\n"
        "edges: [input -> a -> z^-1 -> b -> output]"
    )
    (tmp_path / "top.yaml").write_text(
        "nodes: {it: {graph: parts/both.yaml, by: 3}}\nedges: [input -> it -> output]"
    )
    monkeypatch.chdir(tmp_path)
    result = flowbss.run("top.yaml", X, save=["it", "it/a"])
    assert_allclose(result.signals["it/a"], 3 * X)
    assert_allclose(result.signals["it"][1:], 3 * X[:-1, ::-1])
    assert_allclose(flowbss.run("top.yaml", X, overrides={"it/b.by": "swap.npy"}).output[1:], 15 * X[:-1])


def test_a_graph_for_recordings_works_inside_a_simulation():
    overrides = {"channel.taps": [[1, 0.6], [0.4, 1], [1, -1]], "decorrelator.bypass": True}
    result = flowbss.run(
        "fir-decorrelation", overrides={**overrides, "ica": {"graph": "unmix", "sources": 2}}
    )
    assert max(result.nodes["mse"]["db"]) < -18
    assert result.nodes["ica/counter"]["count"] == 2


def test_the_dag_leaves_out_delayed_edges():
    dag = flowbss.load("state-space").dag
    assert nx.is_directed_acyclic_graph(dag)
    assert dag.has_edge("demixer", "estimator") and not dag.has_edge("estimator", "demixer")
    assert dag.nodes["estimator"]["type"] == "KalmanEstimator"


def test_a_graph_built_in_python_is_written_as_yaml(tmp_path):
    matrix = generate_noise(1, (3, 2), is_complex=True)
    (tmp_path / "g.yaml").write_text(flowbss.load(build_chain(mix=Gain(gain=matrix))).to_yaml())
    assert_allclose(flowbss.run(tmp_path / "g.yaml", X).output, X @ matrix.T)


@pytest.mark.parametrize("name", registry.graphs)
def test_bundled_graphs_survive_being_written_and_read(name):
    graph = flowbss.load(name)
    assert syntax.parse_document(graph.to_yaml(), SourceLocation("")) == convert_to_plain(graph.document)


def test_an_output_never_replaces_a_matrix_that_the_graph_reads(tmp_path):
    np.save(tmp_path / "m.npy", np.eye(2))
    (tmp_path / "g.yaml").write_text(SCALE.replace("by: 2", "by: m.npy"))
    with pytest.raises(flowbss.InputError, match="would overwrite"):
        flowbss.run(tmp_path / "g.yaml", X, output=tmp_path / "m.npy")


@pytest.mark.parametrize(
    "name", ["unmix", "unmix-live", "clean", "deconvolve", "deconvolve-live", "equalize", "speech-live"]
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_run_leaves_the_caller_s_array_as_it_was(name):
    x = generate_noise(0, (3000, 2)) + 1
    assert not np.shares_memory(flowbss.run(name, x, sample_rate=8000).output, x)
    assert (x == generate_noise(0, (3000, 2)) + 1).all()
