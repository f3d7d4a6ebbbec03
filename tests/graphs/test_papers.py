"""Both papers' graphs follow their equations, and reach their figures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import flowbss
from tests import equations
from tests.helpers import build_chain, generate_noise, run_node

EXACT = {"rtol": 0, "atol": 1e-8}


@pytest.mark.parametrize("rule", ["standard", "natural"])
def test_every_edge_of_fir_decorrelation_follows_the_equations(rule):
    result = flowbss.run("fir-decorrelation", overrides={"decorrelator.rule": rule}, samples=1500, seed=3)
    signals, taps = result.signals, flowbss.load("fir-decorrelation").document["nodes"]["channel"]["taps"]
    assert_allclose(signals["channel"], equations.apply_fir(taps, signals["source"]), **EXACT)
    y = equations.run_decorrelator(signals["noise"], 20, 5e-4, rule)
    assert_allclose(signals["decorrelator"], y, **EXACT)
    assert_allclose(signals["counter"], y, **EXACT)
    assert_allclose(result.output, equations.run_ica(y, 5e-4), **EXACT)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("rule", ["standard", "natural"])
def test_the_decorrelator_follows_the_equations_for_any_size_score_and_constraint(rule, is_complex):
    cases = [(1, 0, "linear", False), (2, 7, "cubic", True), (5, 3, "tanh", False), (3, 40, "linear", True)]
    for seed, (channels, order, score, holonomic) in enumerate(cases):
        x = generate_noise(seed, (200, channels), is_complex)
        y = run_node(
            x, "FIRDecorrelator", order=order, rule=rule, score=score, holonomic=holonomic, learning_rate=2e-3
        )
        assert_allclose(y, equations.run_decorrelator(x, order, 2e-3, rule, score, holonomic), **EXACT)


@pytest.mark.parametrize("estimator", ["KalmanEstimator", "BackpropEstimator"])
def test_every_edge_of_state_space_follows_the_equations(estimator):
    overrides = {"demixer.learning_rate": 3e-4, "estimator": {"type": estimator}}
    saved_ports = ["source", "disturbance", "channel", "demixer.innovation", "estimator"]
    result = flowbss.run("state-space", overrides=overrides, save=saved_ports, seed=1)
    signals, channel = result.signals, flowbss.load("state-space").document["nodes"]["channel"]
    u = equations.apply_arma(channel["ar"], channel["ma"], signals["source"], signals["disturbance"])
    expected = equations.run_demixer(
        u, *equations.build_controller_form(10, 3), 3e-4, estimator, 0.01 * np.eye(30), np.eye(3)
    )
    assert_allclose(signals["channel"], u, **EXACT)
    assert_allclose(result.output, expected["y"], **EXACT)
    assert_allclose(signals["estimator"], expected["next_state"], **EXACT)
    for field in "x", "r", "phi", "C":
        assert_allclose(signals["demixer.innovation"][field], expected[field], **EXACT)


@pytest.mark.parametrize(
    ("estimator", "is_complex"),
    [(None, False), ("KalmanEstimator", False), ("KalmanEstimator", True), ("BackpropEstimator", True)],
)
def test_the_demixer_follows_the_equations_for_any_system(estimator, is_complex):
    u, A, B = (
        0.7 * generate_noise(0, (400, 2), is_complex),
        0.25 * generate_noise(1, (5, 5), is_complex),
        generate_noise(2, (5, 2)),
    )
    A[[1, 2, 3, 0], [0, 1, 2, 3]] = 0.3, 0.3, 0.3, 0
    Q, R = (
        root @ root.conj().T
        for root in (0.2 * generate_noise(3, (5, 5), is_complex), generate_noise(4, (2, 2), is_complex))
    )
    nodes = {"demixer": {"type": "StateSpaceDemixer", "A": A, "B": B, "learning_rate": 3e-3}}
    edges = ["input -> demixer -> output"]
    if estimator:
        covariances = {"process_noise": Q, "measurement_noise": R} if estimator == "KalmanEstimator" else {}
        nodes["estimator"] = {"type": estimator, **covariances}
        edges.append("demixer.innovation -> estimator -> z^-1 -> demixer.state")
    y = flowbss.run({"nodes": nodes, "edges": edges}, u).output
    assert_allclose(y, equations.run_demixer(u, A, B, 3e-3, estimator, Q, R)["y"], **EXACT)


@pytest.mark.parametrize(
    "form", ["subdiagonal", "superdiagonal", "diagonal", "controller", "observer", "zero"]
)
def test_the_kalman_filter_follows_the_equations_for_each_structure(form):
    u, A, B = 0.7 * generate_noise(0, (200, 2), True), np.zeros((11, 11), complex), generate_noise(2, (11, 2))
    if form != "zero":
        offset = {"superdiagonal": 3, "diagonal": 0, "observer": 2}.get(form, -2)
        A += np.diag(0.5 * generate_noise(1, (11 - abs(offset),), True), offset)
    if form in ("controller", "observer"):
        (A if form == "controller" else A.T)[:2] = 0.1 * generate_noise(3, (2, 11), True)
    nodes = {
        "demixer": {"type": "StateSpaceDemixer", "A": A, "B": B, "learning_rate": 1e-3},
        "estimator": {"type": "KalmanEstimator"},
    }
    edges = ["input -> demixer -> output", "demixer.innovation -> estimator -> z^-1 -> demixer.state"]
    expected = equations.run_demixer(u, A, B, 1e-3, "KalmanEstimator", 0.01 * np.eye(11), np.eye(2))["y"]
    assert_allclose(flowbss.run({"nodes": nodes, "edges": edges}, u).output, expected, **EXACT)


@pytest.mark.parametrize("learning_rate", [0.0, None])
def test_a_new_learning_rate_continues_from_the_learned_demixer(learning_rate):
    u, (A, B) = 0.3 * generate_noise(0, (401, 2)), equations.build_controller_form(3, 2)
    stream = flowbss.Stream(
        build_chain(demixer={"type": "StateSpaceDemixer", "order": 3, "learning_rate": 3e-3}), 2
    )
    stream.push(u[:400])
    stream.set_parameters({"demixer.learning_rate": learning_rate})
    assert_allclose(stream.push(u[400:]), equations.run_demixer(u, A, B, 3e-3, None)["y"][400:], **EXACT)


def test_new_noise_covariances_take_effect_in_a_stream():
    u, (A, B) = generate_noise(0, (300, 2)), equations.build_controller_form(3, 2)
    graph = build_chain(demixer={"type": "StateSpaceDemixer", "order": 3, "learning_rate": 3e-3})
    graph["nodes"]["estimator"] = {"type": "KalmanEstimator"}
    graph["edges"].append("demixer.innovation -> estimator -> z^-1 -> demixer.state")
    stream = flowbss.Stream(graph, 2)
    stream.set_parameters({"estimator.process_noise": 2, "estimator.measurement_noise": 0.1})
    expected = equations.run_demixer(u, A, B, 3e-3, "KalmanEstimator", 2 * np.eye(6), 0.1 * np.eye(2))["y"]
    assert_allclose(stream.push(u), expected, **EXACT)


@pytest.mark.parametrize(("rule", "printed_db"), [("standard", -11.6), ("natural", -12.1)])
def test_fir_decorrelation_reaches_table_1_and_counts_two_sources(rule, printed_db):
    runs = [
        flowbss.run("fir-decorrelation", overrides={"decorrelator.rule": rule}, seed=s).nodes
        for s in range(10)
    ]
    assert np.median([run["mse"]["db"].mean() for run in runs]) <= printed_db
    assert [run["counter"]["count"] for run in runs] == [2] * 10


@pytest.mark.parametrize("snr_db", [30, 40, 200])
def test_the_decorrelation_residual_is_not_counted_as_a_third_source(snr_db):
    runs = [
        flowbss.run("fir-decorrelation", overrides={"noise.snr_db": snr_db}, seed=seed) for seed in range(5)
    ]
    assert [run.nodes["counter"]["count"] for run in runs] == [2] * 5


def test_the_holonomic_rule_gives_every_output_the_same_power():
    counter = flowbss.run("fir-decorrelation", overrides={"decorrelator.holonomic": True}).nodes["counter"]
    assert_allclose(counter["eigenvalues"], 1, atol=0.15)


@pytest.mark.parametrize("variance", [1e-12, 1, 1e12])
@pytest.mark.parametrize("rule", ["standard", "natural"])
def test_the_decorrelators_adaptive_step_size_is_scale_invariant(rule, variance):
    overrides = {"decorrelator.rule": rule, "eta": None, "source.variance": variance}
    runs = [flowbss.run("fir-decorrelation", overrides=overrides, seed=seed) for seed in range(3)]
    assert np.median([run.nodes["mse"]["db"].mean() for run in runs]) <= -13


def test_state_space_removes_interference_and_never_diverges():
    runs = [flowbss.run("state-space", seed=seed, save=[]).nodes["isi"] for seed in range(100)]
    assert runs[0]["initial_db"] == pytest.approx(5.9, abs=0.05)
    assert np.median([run["mean_db"] for run in runs]) <= -5.5
    assert max(run["mean_db"] for run in runs) < -4


@pytest.mark.parametrize("power", [1e-12, 1e12])
def test_the_demixers_adaptive_step_size_is_scale_invariant(power):
    overrides = {"source.variance": power / 3, "disturbance.variance": power / 10}
    runs = [flowbss.run("state-space", overrides=overrides, seed=seed) for seed in range(5)]
    assert np.median([run.nodes["isi"]["mean_db"] for run in runs]) <= -5.5


@pytest.mark.parametrize("chunk", [None, 1])
def test_a_run_that_diverges_names_the_node_the_sample_and_the_remedy(chunk):
    overrides = {"demixer.learning_rate": 0.5}
    with pytest.raises(
        flowbss.DivergedError, match=r"'demixer'.* at sample (\d+)\. Lower its learning_rate"
    ) as exception_info:
        flowbss.run("state-space", overrides=overrides, chunk=chunk)
    sample = int(str(exception_info.value).split("sample ")[1].split(".")[0])
    assert np.isfinite(flowbss.run("state-space", overrides=overrides, samples=sample).output).all()
