"""Overrides that replace, remove and add nodes, change edges, and clear excluded parameters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import flowbss
from flowbss.api.graphs import registry
from tests.helpers import build_chain, generate_noise

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X = generate_noise(0, (50, 2))
GAINS = build_chain(a={"type": "Gain", "gain": 2}, b={"type": "Gain", "gain": 3})
RANDOM_CHANNEL = {"type": "FIRChannel", "taps": "random"}


@pytest.mark.parametrize(
    ("overrides", "dropped"),
    [
        ({"demixer": {"graph": "deconvolve"}}, "estimator"),
        ({"demixer": {"type": "FIRDecorrelator"}}, "estimator"),
        ({"channel": RANDOM_CHANNEL}, "disturbance"),
    ],
)
def test_a_replacement_cuts_the_side_edges_that_it_lacks(overrides, dropped, tmp_path):
    graph = flowbss.load("state-space", overrides)
    assert dropped not in graph.dag
    assert any(f"'{dropped}' is dropped" in note for note in graph.notes)
    (tmp_path / "saved.yaml").write_text(graph.to_yaml())
    assert_array_equal(flowbss.run(tmp_path / "saved.yaml").output, flowbss.run(graph).output)


def test_a_replacement_keeps_the_side_edges_that_it_has():
    graph = flowbss.load("state-space", {"demixer": {"type": "StateSpaceDemixer", "order": 4}})
    assert graph.dag.has_edge("demixer", "estimator")
    assert not graph.notes


@pytest.mark.parametrize("overrides", [{"estimator": None}, {"estimator.bypass": True}])
def test_without_its_estimator_a_demixer_follows_equation_4(overrides):
    result = flowbss.run("state-space", overrides=overrides, samples=300)
    alone = flowbss.run(build_chain(demixer={"type": "StateSpaceDemixer"}), result.signals["channel"])
    assert_array_equal(result.output, alone.output)


def test_removing_a_measure_keeps_what_fed_it():
    assert set(flowbss.load("compare-methods", {"mse": None}).dag) >= {"source", "separator", "ica"}


def test_removing_a_node_joins_its_neighbours_and_keeps_their_delays():
    graph = GAINS | {"edges": ["input -> z^-1 -> a -> z^-2 -> b -> output"]}
    assert_allclose(flowbss.run(graph, X, overrides={"a": None}).output[3:], 3 * X[:-3])


@pytest.mark.parametrize("disconnect", [None, "a -> b", "a.output -> b.input"])
def test_a_new_node_is_inserted_by_connecting_it(disconnect):
    options = {
        "overrides": {"c": {"type": "Gain", "gain": 5}},
        "connect": "a -> c -> b",
        "disconnect": disconnect,
    }
    assert_allclose(flowbss.run(GAINS, X, **options).output, 30 * X)


def test_edges_change_inside_a_block_and_in_a_sweep(tmp_path):
    assert "it/select" not in flowbss.load(build_chain(it={"graph": "unmix"}), {"it.select": None}).dag
    vary = {
        "disconnect": [None, "disturbance -> channel"],
        "estimator": [None, {"type": "BackpropEstimator"}],
    }
    flowbss.run_sweep("state-space", out=tmp_path, vary=vary, overrides={"samples": 200}, jobs=1)
    table = np.genfromtxt(tmp_path / "results.csv", str, delimiter="\n")
    assert sum(",ok," in row for row in table) == 4


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"aa": {"type": "Gain", "gain": 1}}, "no param or node 'aa'. Did you mean 'a'.*--connect"),
        ({"c": None}, "no param or node 'c'"),
        ({"disconnect": "a -> output"}, "no edge 'a -> output'.*'a -> b'"),
        ({"disconnect": "a -> b"}, "nothing is connected to 'b'"),
        ({"connect": "a -> b.gain"}, "'b' has no input 'gain'"),
        ({"a": {"type": "Split"}, "connect": "a.rst -> b"}, "Did you mean 'rest'"),
        ({"connect": "a"}, "an edge is a chain"),
    ],
)
def test_a_wrong_edit_is_explained(overrides, message):
    with pytest.raises(flowbss.InputError, match=message):
        flowbss.load(GAINS, overrides)


def test_a_wrong_port_in_a_file_is_still_an_error():
    graph = GAINS | {"edges": [*GAINS["edges"], "input -> b.state"]}
    with pytest.raises(flowbss.InputError, match="'b' has no input 'state'"):
        flowbss.load(graph, {"a": {"type": "Merge"}})


@pytest.mark.parametrize(
    ("override", "cleared"),
    [
        ({"ica.rule": "batch"}, "learning_rate"),
        ({"noise.variance": 0.01}, "snr_db"),
        ({"ica.sources": 2}, "learning_rate"),
    ],
)
def test_an_override_clears_the_parameter_that_it_excludes(override, cleared):
    graph = flowbss.load("fir-decorrelation", override)
    assert getattr(graph.nodes[next(iter(override)).partition(".")[0]], cleared) is None
    assert cleared in graph.notes[0]


def test_two_overrides_that_exclude_each_other_are_an_error():
    with pytest.raises(flowbss.InputError, match="one of 'snr_db' and 'variance'"):
        flowbss.load("fir-decorrelation", {"noise.variance": 0.01, "noise.snr_db": 3})


def list_swaps():
    for graph_name in "state-space", "fir-decorrelation":
        for name, node in flowbss.load(graph_name).nodes.items():
            types = [key for key, node_type in registry.built_in.items() if node_type.role == node.role]
            yield from ((graph_name, name, type_name) for type_name in types if name != "output")


@pytest.mark.parametrize(("graph_name", "name", "type_name"), list(list_swaps()))
def test_every_swap_runs_or_is_rejected_for_a_mathematical_reason(graph_name, name, type_name, tmp_path):
    """The user supplies what only they can know: a channel count, a system, and any further input."""
    graph, node_type = flowbss.load(graph_name), registry.built_in[type_name]
    signals = flowbss.run(graph, samples=1).signals
    source = next(iter(graph.dag.predecessors(name)), name) if name != "estimator" else "demixer"
    count = signals[source].shape[1]
    np.save(tmp_path / "x.npy", generate_noise(0, (17_000, count)))
    parameters = {
        "Source": {"channels": count},
        "Constant": {"value": [1] * count},
        "Voices": {"talkers": count},
        "FileSource": {"path": tmp_path / "x.npy"},
        "FIRChannel": {"taps": np.eye(count)},
        "StateSpaceChannel": {"ar": {1: 0.5 * np.eye(count)}},
        "NoiseAdder": {"snr_db": 30},
        "KalmanFilter": {"A": 0.5 * np.eye(count), "C": np.eye(count)},
    }.get(type_name, {})
    connected = {edge.target.name for edge in graph.get_incoming_edges(name)}
    ports = node_type.inputs.keys() - connected - set(node_type.optional)
    overrides = {
        name: {"type": type_name, **parameters},
        "connect": [f"{source} -> {name}.{p}" for p in ports],
    }
    try:
        flowbss.run(graph, overrides=overrides, samples=17_000, sample_rate=8000, save=[])
    except flowbss.InputError as error:
        reasons = {"PulseShaper": "Both need one rate", "KalmanFilter": "measurements of a known system"}
        assert reasons[type_name] in str(error)
    except flowbss.DivergedError as error:  # A room's gain puts the paper's fixed step past its stable range.
        assert type_name == "Room" and "Lower its learning_rate" in str(error)


@pytest.mark.parametrize(
    "overrides",
    [{"demixer.bypass": True}, {"demixer": {"type": "Merge"}, "estimator": {"type": "BackpropEstimator"}}],
)
def test_an_estimator_goes_with_its_demixer(overrides):
    result = flowbss.run("state-space", overrides=overrides, samples=100)
    assert_array_equal(result.output, result.signals["channel"])
