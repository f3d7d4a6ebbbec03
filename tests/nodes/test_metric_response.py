"""ISI and the Amari index against closed forms, and against responses identified from the signals."""

from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose

import flowbss
from flowbss.plots import Curves
from tests.helpers import generate_noise

SOURCE = {"type": "Source", "signal": "uniform", "channels": 2}
MIXING = [[1, 0.5], [0.3, 1]]


class LeakyEstimator(flowbss.Node):
    """Equation (4) for a shift register, with a leak. It declares no response."""

    leak: float = 0.9
    cubic: float = 0.0

    def describe(self, context):
        return context.input.mixed(len(context.input.about["A"]))

    @staticmethod
    def step(s, innovation, x):
        m = len(innovation.u)
        for i in range(len(x)):
            value = innovation.u[i] if i < m else innovation.x[i - m]
            x[i] = s.leak * value + s.cubic * np.tanh(value) ** 3


class Rectifier(flowbss.Node):
    def process(self, state, context, x):
        return abs(x)


class Smoother(flowbss.Node):
    """A plug-in that fills every requested lag."""

    outputs: ClassVar = {"output": "Its input, since only the response is under test."}

    def process(self, state, context, x):
        return x

    def response(self, state, context, lags):
        return 0.99 ** np.arange(lags)[:, None, None] * np.eye(context.input.channels)


def build_graph(nodes, *edges, samples=100, **metric):
    nodes = {"source": SOURCE, "metric": {"type": "Metric", "measure": "isi", **metric}, **nodes}
    return {"samples": samples, "nodes": nodes, "edges": [*edges, "source -> metric.reference"]}


def score_graph(nodes, *edges, **metric):
    return flowbss.run(build_graph(nodes, *edges, **metric), plugins=[Rectifier, Smoother]).nodes["metric"]


def identify_isi_db(s, y, lag_count, lead=0):
    """From a least-squares fit of an FIR filter. Each output's largest tap counts as its source's."""
    rows = np.lib.stride_tricks.sliding_window_view(s, lag_count, axis=0)[200:-200]
    targets = y[lag_count - 1 - lead :][200:][: len(rows)]
    energies = abs(np.linalg.lstsq(rows.reshape(len(rows), -1), targets)[0]) ** 2
    return 10 * np.log10(energies.sum(0) / energies.max(0) - 1)


@pytest.mark.parametrize("lag", [60, 5000])
@pytest.mark.parametrize("form", ["taps", "edge", "loop"])
def test_isi_covers_an_echo_at_any_lag(form, lag):
    if form == "taps":
        nodes, edges = {"g": {"type": "FIRChannel", "taps": {0: np.eye(2), lag: 0.5 * np.eye(2)}}}, []
    else:
        nodes = {"g": {"type": "Sum", "weights": [1, 0.5]}}
        edges = [f"{'g' if form == 'loop' else 'source'} -> z^-{lag} -> g"]
    edges = ["source -> g -> metric", *edges]
    assert_allclose(score_graph(nodes, *edges)["db"], 10 * np.log10(1 / 3 if form == "loop" else 1 / 4))
    assert score_graph(nodes, *edges, lags=lag - 1)["mean_db"] == -150
    assert score_graph(nodes, *edges, lags=lag)["mean_db"] == pytest.approx(10 * np.log10(1 / 4))


def test_isi_covers_an_echo_past_the_first_request():
    nodes = {"g": {"type": "FIRChannel", "taps": {0: np.eye(2), 70_000: 0.5 * np.eye(2)}}}
    assert_allclose(score_graph(nodes, "source -> g -> metric")["db"], 10 * np.log10(1 / 4))


@pytest.mark.parametrize(
    ("node", "pole"),
    [
        ({"type": "StateSpaceChannel", "ar": {1: -0.999 * np.eye(2)}}, 0.999),
        ({"type": "StateSpaceChannel", "ar": {100: 0.5j * np.eye(2)}}, 0.5),
        ({"type": "Smoother"}, 0.99),
    ],
)
def test_isi_covers_a_slow_decay(node, pole):
    result = score_graph({"g": node}, "source -> g -> metric")
    assert_allclose(result["db"], 10 * np.log10(pole**2 / (1 - pole**2)))


NETWORKS = {
    "branches": (
        {
            "split": {"type": "Split"},
            "h": {"type": "FIRChannel", "taps": {0: [[1]], 3: [[0.4]]}},
            "merge": {"type": "Merge"},
            "end": {"type": "Sum", "weights": [1, -0.3]},
        },
        ["source -> split", "split.rest -> h -> merge -> end", "split -> z^-2 -> merge", "source -> end"],
    ),
    "nested loops": (
        {
            "end": {"type": "Sum", "weights": [1, 0.3, -0.2]},
            "h": {"type": "FIRChannel", "taps": {0: [[0.5, 0.4j], [0, 0.6]], 2: [[0.2, 0], [0.3, 0.1]]}},
            "g": {"type": "StateSpaceChannel", "ar": {1: [[0.3, 0.1], [0, -0.2]]}},
        },
        ["source -> z^-1 -> end", "end -> z^-1 -> h -> end", "h -> g -> z^-2 -> end"],
    ),
    "side input": (
        {"end": {"type": "StateSpaceChannel", "ar": {1: [[0.3, 0.1], [0, -0.2]]}}},
        ["source -> end", "source -> z^-4 -> end.disturbance", "end -> output"],
    ),
    "error of a filter": (
        {
            "h": {"type": "FIRChannel", "taps": {0: MIXING, 3: 0.4 * np.eye(2)}},
            "f": {"type": "AdaptiveFilter", "order": 1, "rule": "lms", "learning_rate": 1e-9},
            "end": {"type": "Gain", "gain": 1},
        },
        ["source -> f", "source -> h -> f.desired", "f.error -> end"],
    ),
    "latency in one branch": (
        {"f": {"type": "Filter", "lowpass": 0.2, "zero_phase": True}, "end": {"type": "Sum"}},
        ["source -> f -> end", "source -> end"],
    ),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_isi_of_a_linear_network_matches_its_signals(name):
    nodes, edges = NETWORKS[name]
    graph = build_graph(nodes, *edges, "end -> metric", samples=2000) | {"sample_rate": 1}
    result = flowbss.run(graph, save=["source", "end"])
    expected = identify_isi_db(result.signals["source"], result.signals["end"], 100, lead=40)
    assert_allclose(result.nodes["metric"]["db"], expected[result.nodes["metric"]["outputs"]], atol=0.01)


def build_estimator_graph(estimator, gain):
    nodes = {
        "channel": {"type": "FIRChannel", "taps": {0: MIXING, 1: [[0.5, 0], [0.2, -0.4]]}},
        "demixer": {"type": "StateSpaceDemixer", "order": 4},
        "estimator": estimator,
        "gain": {"type": "Gain", "gain": gain},
    }
    loop = "demixer.innovation -> estimator -> gain -> z^-1 -> demixer.state"
    return build_graph(nodes, "source -> channel -> demixer -> metric", loop, samples=5000)


@pytest.mark.parametrize("estimator", ["KalmanEstimator", "LeakyEstimator"])
def test_isi_sees_an_estimator_that_changes_the_state(estimator, tmp_path):
    graph, options = build_estimator_graph({"type": estimator}, 0.8), {"plugins": [LeakyEstimator]}
    result = flowbss.run(graph, checkpoint=tmp_path / "run.ckpt", save=["demixer"], **options).nodes["metric"]
    frozen = flowbss.run(
        graph, resume=tmp_path / "run.ckpt", freeze=True, save=["source", "demixer"], **options
    )
    expected = identify_isi_db(frozen.signals["source"], frozen.signals["demixer"], 20)
    assert_allclose(result["db"], expected[result["outputs"]], atol=1e-6)
    assert result["mean_db"] < result["initial_db"] - 3


def test_a_nonlinear_estimator_has_no_isi():
    graph = build_estimator_graph({"type": "LeakyEstimator", "cubic": 0.5}, 0.8)
    result = flowbss.run(graph, plugins=[LeakyEstimator], save=["demixer"]).nodes["metric"]
    assert result["db"] is None and "no linear response" in result["note"]


@pytest.mark.parametrize("measure", ["isi", "amari"])
@pytest.mark.parametrize(
    ("node", "edges", "message"),
    [
        ({"type": "Rectifier"}, ["source -> g"], "'g' lies on the path"),
        (SOURCE, [], "no path"),
        ({"type": "Gain", "gain": 0}, ["source -> g"], "is zero"),
        ({"type": "Sum", "weights": [1, 1.01]}, ["source -> g -> z^-1 -> g"], "does not decay"),
        ({"type": "Sum"}, ["source -> g -> z^-1 -> g"], "does not decay"),
    ],
)
def test_an_undefined_response_gives_no_value_and_a_note(measure, node, edges, message):
    result = score_graph({"g": node}, *edges, "g -> metric", measure=measure, samples=10)
    assert result["db" if measure == "isi" else "index"] is None and message in result["note"]


@pytest.mark.parametrize("mixing", [MIXING, [[1, 1], [1, -0.8], [1, 0.1], [0.3, 1]]])
@pytest.mark.parametrize(
    "separator", [{"type": "ICAStage", "sources": 2}, {"graph": "unmix"}, {"graph": "deconvolve"}]
)
def test_the_initial_amari_index_is_that_of_the_mixture(separator, mixing):
    nodes = {"mixer": {"type": "Gain", "gain": mixing}}
    expected = score_graph(nodes, "source -> mixer -> metric", measure="amari")["index"]
    edge = "source -> mixer -> separator -> metric"
    result = score_graph(nodes | {"separator": separator}, edge, measure="amari", samples=5000)
    assert result["initial_index"] == pytest.approx(expected) and result["index"] < 0.1


@pytest.mark.parametrize("chunk", [None, 37])
def test_each_point_of_the_curve_is_the_isi_of_a_run_that_ends_there(chunk):
    run = flowbss.run("state-space", samples=2950, chunk=chunk)
    result = run.nodes["isi"]
    assert result["curve_window"] == 100 and len(result["curve_db"]) == 30
    for index, samples in (0, 100), (16, 1700), (29, 2950):
        assert_allclose(
            result["curve_db"][index], flowbss.run("state-space", samples=samples).nodes["isi"]["db"]
        )
    (plot,) = (plot for plot in run.details.build_plots()["isi"] if isinstance(plot, Curves))
    assert plot.x[[0, 1, -1]].tolist() == [0, 100, 2950]
    assert_allclose(plot.y[1:], result["curve_db"])


@pytest.mark.parametrize(("window", "point_count"), [({}, 21), ({"window": 100}, 81)])
def test_the_amari_curve_is_the_same_in_a_stream_and_in_a_split_run(window, point_count, tmp_path):
    nodes = {
        "mixer": {"type": "Gain", "gain": MIXING},
        "ica": {"type": "ICAStage", "learning_rate": 2e-3},
        "metric": {"type": "Metric", "measure": "amari", **window},
    }
    edges = ["input -> mixer -> ica -> metric", "input -> metric.reference", "ica -> output"]
    graph, s = {"nodes": nodes, "edges": edges}, np.sign(generate_noise(0, (8001, 2)))
    result = flowbss.run(graph, s).nodes["metric"]
    curve = result["curve"]
    assert len(curve) == point_count and curve[-1] < 0.1 * result["initial_index"]
    flowbss.run(graph, s, samples=1234, checkpoint=tmp_path / "run.ckpt")
    assert_allclose(flowbss.run(graph, s, resume=tmp_path / "run.ckpt").nodes["metric"]["curve"], curve)
    stream = flowbss.Stream(graph, 2)
    for chunk in np.array_split(s, 7):
        stream.push(chunk)
    assert_allclose(stream.nodes["metric"]["curve"], curve)


@pytest.mark.parametrize(
    "overrides",
    [
        {"demixer": {"graph": "deconvolve"}},
        {"demixer": {"graph": "unmix"}},
        {"demixer": {"graph": "deconvolve-live"}},
        {"demixer": {"graph": "deconvolve-iir"}},
        {"channel": {"type": "FIRChannel", "taps": "random"}},
        {"demixer": {"type": "SOBI"}},
        {"demixer": {"type": "EASI"}},
        {"estimator": None},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_state_space_has_an_isi_after_a_swap(overrides):
    result = flowbss.run("state-space", overrides=overrides, samples=6000).nodes["isi"]
    assert np.isfinite([result["mean_db"], result["initial_db"]]).all()


def test_isi_of_an_stft_separator_matches_its_signals():
    nodes = {
        "source": {"type": "Voices", "talkers": 2},
        "mixer": {"type": "FIRChannel", "taps": {0: MIXING, 2: [[0.3, 0], [0.2, 0.4]]}},
        "iva": {"type": "IVA", "window": 0.008},
    }
    graph = build_graph(nodes, "source -> mixer -> iva -> metric", samples=16_000) | {"sample_rate": 4000}
    result = flowbss.run(graph, save=["source", "iva"])
    expected = identify_isi_db(result.signals["source"], result.signals["iva"], 80, lead=40)
    assert_allclose(result.nodes["metric"]["db"], expected[result.nodes["metric"]["outputs"]], atol=0.5)
