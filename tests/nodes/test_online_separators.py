"""EASI and HeraultJutten."""

import numpy as np
import pytest

import flowbss
from tests.helpers import build_chain, generate_noise, run_node
from tests.instantaneous import FAULTS, MIXED_DISTRIBUTIONS, compute_sinr_db, generate_mixture

SEPARATORS = ("EASI", "HeraultJutten")
SCORES = {
    "linear": lambda y: y,
    "cubic": lambda y: abs(y) ** 2 * y,
    "tanh": lambda y: np.tanh(abs(y)) * np.sign(y),
}
SCHEDULE = {"schedule": "inverse_time", "initial": 1e-2, "final": 1e-3, "time_constant": 100}
STEP_SIZES = [(5e-3, np.full(500, 5e-3)), (SCHEDULE, 1e-3 + 9e-3 / (1 + np.arange(500) / 100))]


def run_separator(node_type, x, **parameters):
    return flowbss.run(build_chain(ica={"type": node_type, **parameters}), x, save=["ica.weights"])


def measure_final_sinr_db(node_type, x, sources, /, **parameters):
    return compute_sinr_db(run_node(x, node_type, **parameters)[-2000:], sources[-2000:])


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("score", ["cubic", "tanh"])
@pytest.mark.parametrize(("learning_rate", "step_sizes"), STEP_SIZES)
def test_easi_with_a_learning_rate_is_the_published_rule(is_complex, score, learning_rate, step_sizes):
    x, U = generate_noise(0, (500, 3), is_complex), np.eye(3)
    result = run_separator("EASI", x, learning_rate=learning_rate, score=score)
    for k, eta in enumerate(step_sizes):
        y = U @ x[k, :, None]
        g = SCORES[score](y)
        U = U - eta * (y @ y.conj().T - np.eye(3) + g @ y.conj().T - y @ g.conj().T) @ U
        assert abs(result.output[k] - y.ravel()).max() < 1e-10
        assert abs(result.signals["ica.weights"][k] - U.ravel()).max() < 1e-10


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(("f", "g"), [("cubic", "linear"), ("linear", "tanh")])
@pytest.mark.parametrize(("learning_rate", "step_sizes"), STEP_SIZES)
def test_herault_jutten_with_a_learning_rate_is_the_published_rule(
    is_complex, f, g, learning_rate, step_sizes
):
    x, C = generate_noise(0, (500, 3), is_complex), np.zeros((3, 3))
    result = run_separator("HeraultJutten", x, learning_rate=learning_rate, score=f, second_score=g)
    for k, eta in enumerate(step_sizes):
        y = np.linalg.solve(np.eye(3) + C, x[k])
        C = C + eta * np.outer(SCORES[f](y), SCORES[g](y).conj()) * (1 - np.eye(3))
        assert abs(result.output[k] - y).max() < 1e-10
        assert abs(result.signals["ica.weights"][k] - C.ravel()).max() < 1e-10


@pytest.mark.parametrize("node_type", SEPARATORS)
@pytest.mark.parametrize(
    "distributions",
    [
        ("uniform",) * 4,
        ("laplace",) * 4,
        ("sparse",) * 2,
        MIXED_DISTRIBUTIONS * 2,
        ("qpsk", "binary", "binary"),
    ],
)
def test_the_adaptive_step_size_converges_on_any_distribution(node_type, distributions):
    for seed in range(100, 105):
        sources, x = generate_mixture(seed, distributions, 30000)
        assert measure_final_sinr_db(node_type, x, sources) > (20 if "sparse" in distributions else 27)


@pytest.mark.parametrize("node_type", SEPARATORS)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_stream_is_separated_with_bounded_output(node_type, fault):
    sources, x = generate_mixture(100, samples=20000)
    y = run_node(FAULTS[fault](x), node_type)
    assert abs(y).max() < 50.001
    assert compute_sinr_db(y[-2000:], sources[-2000:]) > 25


@pytest.mark.parametrize("node_type", SEPARATORS)
def test_it_follows_a_change_of_rank_in_both_directions(node_type):
    sources, x = generate_mixture(100, samples=60000)
    mixing = np.linalg.lstsq(sources, x)[0]
    sources[:5000, 0] = sources[20000:, 1] = 0
    y = run_node(sources @ mixing, node_type)
    assert compute_sinr_db(y[18000:20000], sources[18000:20000]) > 25
    assert compute_sinr_db(y[-2000:], sources[-2000:, [0, 2]]) > 25
    assert abs(y).max() < 50.001


@pytest.mark.parametrize("node_type", SEPARATORS)
def test_sources_selects_the_leading_principal_components(node_type):
    sources, x = generate_mixture(100, samples=20000, sensors=8, snr_db=40)
    assert measure_final_sinr_db(node_type, x, sources, sources=3) > 27


@pytest.mark.parametrize("node_type", SEPARATORS)
def test_the_results_and_weights_describe_the_adaptive_network(node_type):
    sources, x = generate_mixture(100, samples=20000)
    result = run_separator(node_type, x + 10)
    results, weights = result.nodes["ica"], result.signals["ica.weights"][-1].reshape(3, 3)
    assert compute_sinr_db((x + 10) @ results["unmixing"].T, sources) > 27
    np.testing.assert_allclose(results["mean"], 10, atol=0.05)
    np.testing.assert_allclose(results["unmixing"] @ results["mixing"], np.eye(3), atol=1e-9)
    expected = results["unmixing"] if node_type == "EASI" else results["mixing"] - np.eye(3)
    np.testing.assert_allclose(weights, expected)


@pytest.mark.filterwarnings("ignore:.*No separation")
@pytest.mark.parametrize("node_type", SEPARATORS)
@pytest.mark.parametrize(
    "x", [np.zeros((500, 2)), generate_noise(0, (40, 2)), generate_mixture(0, ("gaussian",) * 3)[1]]
)
def test_it_warns_of_silent_short_or_gaussian_input(node_type, x):
    assert "No separation" in run_separator(node_type, x).nodes["ica"]["warning"]


@pytest.mark.parametrize("node_type", SEPARATORS)
def test_the_learning_rate_is_tunable(node_type):
    x = generate_noise(0, (400, 2))
    stream = flowbss.Stream(build_chain(ica={"type": node_type, "learning_rate": 0.01}), channels=2)
    stream.push(x[:200])
    stream.set_parameters({"ica.learning_rate": 0})
    learned = run_separator(node_type, x[:200], learning_rate=0.01).nodes["ica"]["unmixing"]
    np.testing.assert_allclose(stream.push(x[200:]), x[200:] @ learned.T)
