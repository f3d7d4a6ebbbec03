"""AdaptiveFilter and LeastSquaresFilter, against literal readings of their equations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import flowbss
from flowbss.api.graphs import registry
from flowbss.testing import check_node
from tests.helpers import generate_noise, run_node

each_domain = pytest.mark.parametrize("is_complex", [False, True])
TAPS = np.random.default_rng(9).standard_normal(16) / 4
SAFE_RULES = pytest.mark.parametrize("rule", ["nlms", "rls"])


def run_filter(x, d, node_type="AdaptiveFilter", save=(), **parameters):
    nodes = {"split": {"type": "Split", "first": x.shape[1]}, "filter": {"type": node_type, **parameters}}
    edges = ["input -> split -> filter -> output", "split.rest -> filter.desired"]
    return flowbss.run({"nodes": nodes, "edges": edges}, np.hstack([x, d]), save=list(save))


def stack_lags(x, order):
    return np.hstack([np.vstack([0 * x[:p], x[: len(x) - p]]) for p in range(order + 1)])


def measure_excess_db(x, clean, noise_level, window, **parameters):
    """The power of y - clean over that of the noise in d."""
    d = clean + noise_level * np.random.default_rng(7).standard_normal(clean.shape)
    y = run_filter(x, d, order=15, **parameters).output
    return 10 * np.log10(np.mean(abs(y - clean)[window] ** 2) / noise_level**2 + 1e-30)


@each_domain
@pytest.mark.parametrize("rule", ["lms", "nlms", "rls"])
def test_each_rule_follows_its_equations(rule, is_complex):
    x, d = generate_noise(0, (400, 2), is_complex), generate_noise(1, (400, 3), is_complex)
    W, P, outputs, weights = np.zeros((3, 10), x.dtype), np.eye(10) / 0.1, [], []
    for u, desired in zip(stack_lags(x, 4), d, strict=True):
        outputs.append(W @ u)
        g = {
            "lms": 0.05 * u,
            "nlms": 0.05 * u / (0.1 + np.vdot(u, u)),
            "rls": P @ u / (0.98 + np.vdot(u, P @ u)),
        }[rule]
        W = W + np.outer(desired - W @ u, g.conj())
        P = (P - np.outer(g, u.conj() @ P)) / 0.98 if rule == "rls" else P
        weights.append(W.reshape(3, 5, 2).transpose(1, 0, 2))
    parameters = {"forgetting_factor": 0.98} if rule == "rls" else {"learning_rate": 0.05}
    parameters |= {} if rule == "lms" else {"regularization": 0.1}
    result = run_filter(x, d, save=["filter.error", "filter.weights"], rule=rule, order=4, **parameters)
    assert_allclose(result.output, outputs, atol=1e-9)
    assert_allclose(result.signals["filter.error"], d - outputs, atol=1e-9)
    assert_allclose(result.signals["filter.weights"], np.reshape(weights, (400, -1)), atol=1e-9)
    assert_allclose(result.nodes["filter"]["weights"], weights[-1], atol=1e-9)


@SAFE_RULES
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("pole", [0, 0.9])
def test_the_defaults_converge_below_the_noise_at_any_scale(rule, scale, pole):
    x = scale * lfilter([1], [1, -pole], generate_noise(2, (10_000, 1)), axis=0)
    clean = lfilter(TAPS, 1, x, axis=0)
    assert measure_excess_db(x, clean, 0.01 * scale, slice(8000, None), rule=rule) < -13


def test_the_adaptive_step_size_rises_when_the_system_changes():
    x = generate_noise(3, (24_000, 1))
    clean = lfilter(TAPS, 1, x, axis=0) * np.where(np.arange(24_000) < 20_000, 1, -1)[:, None]
    assert measure_excess_db(x, clean, 0.01, slice(18_000, 20_000)) < -20
    assert measure_excess_db(x, clean, 0.01, slice(21_500, None)) < -10


@SAFE_RULES
@pytest.mark.parametrize("level", [0, 1e-8, 1e-3])
@pytest.mark.parametrize("start", [0, 3000])
def test_the_defaults_recover_from_a_quiet_input(rule, level, start):
    x = generate_noise(4, (start + 9000, 1))
    x[start : start + 5000] *= level
    assert measure_excess_db(x, lfilter(TAPS, 1, x, axis=0), 0.01, slice(-2000, None), rule=rule) < -10


@each_domain
@pytest.mark.parametrize("signal", ["white", "sine", "silence"])
def test_rls_with_a_short_memory_stays_stable(signal, is_complex):
    x, k = generate_noise(5, (100_000, 1), is_complex), np.arange(90_000)[:, None]
    if signal != "white":
        x[:90_000] = (np.exp(0.3j * k) if is_complex else np.sin(0.3 * k)) * (signal == "sine")
    for window in slice(1000, 90_000), slice(91_000, None):
        options = {"rule": "rls", "forgetting_factor": 0.98, "regularization": 0.01}
        assert measure_excess_db(x, lfilter(TAPS, 1, x, axis=0), 0.01, window, **options) < -6


def test_a_filter_in_a_feedback_loop_learns_a_moving_average():
    s = generate_noise(6, (20_000, 1))
    nodes = {"filter": {"type": "AdaptiveFilter", "order": 1, "rule": "lms", "learning_rate": 2e-3}}
    edges = ["input -> filter.desired", "filter.error -> z^-1 -> filter", "filter.error -> output"]
    result = flowbss.run({"nodes": nodes, "edges": edges}, lfilter([1, 0.5, 0.2], 1, s, axis=0))
    assert_allclose(result.nodes["filter"]["weights"].ravel(), [0.5, 0.2], atol=0.06)


@each_domain
@pytest.mark.parametrize("delay", [0, 3, 20])
def test_the_least_squares_filter_equals_lstsq(delay, is_complex):
    x, d = generate_noise(0, (300, 2), is_complex) * [1, 1e-5], generate_noise(1, (300, 3), is_complex)
    U = stack_lags(x, 6)
    expected = U @ np.linalg.lstsq(U, stack_lags(d, delay)[:, -3:])[0]
    result = run_filter(x, d, "LeastSquaresFilter", order=6, delay=delay)
    assert_allclose(result.output, expected, atol=1e-8)
    assert_allclose(run_node(x, "FIRChannel", taps=result.nodes["filter"]["weights"]), expected, atol=1e-8)


def test_the_automatic_delay_is_the_best_for_each_output():
    s = generate_noise(2, (4000, 2))
    taps = {1: [[0.5, 0], [0, 0]], 2: [[1, 0], [0, 0]], 40: [[0, 0], [0, 1]], 41: [[0, 0], [0, 0.7]]}
    x = run_node(s, "FIRChannel", taps=taps)
    U, targets = stack_lags(x, 8), stack_lags(s, 60)
    errors = np.linalg.lstsq(U, targets)[1] / (targets**2).sum(axis=0)
    delays = run_filter(x, s, "LeastSquaresFilter", order=8).nodes["filter"]["delays"]
    assert list(delays) == list(errors.reshape(-1, 2).argmin(axis=0))


@pytest.mark.parametrize("noise_level", [0, 0.1])
@pytest.mark.parametrize("seed", range(5))
def test_identifying_a_short_system_keeps_delay_0(seed, noise_level):
    x = generate_noise(seed, (3000, 1))
    d = lfilter(TAPS[:4], 1, x, axis=0) + noise_level * generate_noise(seed + 10, x.shape)
    results = run_filter(x, d, "LeastSquaresFilter").nodes["filter"]
    assert_allclose(results["weights"][:4, 0, 0], TAPS[:4], atol=0.01)


def test_a_singular_input_gets_the_smallest_weights():
    x = generate_noise(3, (500, 1))
    results = run_filter(np.hstack([x, x, 0 * x]), 2 * x, "LeastSquaresFilter", order=0).nodes["filter"]
    assert_allclose(results["weights"], [[[1, 1, 0]]], atol=1e-9)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"rule": "rls", "learning_rate": 0.1}, "rule rls does not use learning_rate"),
        ({"forgetting_factor": 0.9}, "rule nlms does not use forgetting_factor"),
        ({"node_type": "LeastSquaresFilter", "order": 60}, "too few samples"),
    ],
)
def test_unusable_parameters_are_rejected(parameters, message):
    with pytest.raises(flowbss.InputError, match=message):
        run_filter(generate_noise(0, (50, 1)), generate_noise(1, (50, 1)), **parameters)


@pytest.mark.parametrize("node_type", ["AdaptiveFilter", "LeastSquaresFilter"])
def test_a_real_single_precision_input_can_match_a_complex_desired_signal(node_type):
    nodes = {"system": {"type": "FIRChannel", "taps": [1, "0.5j"]}, "filter": {"type": node_type, "order": 3}}
    edges = ["input -> filter -> output", "input -> system -> filter.desired"]
    result = flowbss.run({"nodes": nodes, "edges": edges}, generate_noise(0, (1000, 1)).astype(np.float32))
    assert result.output.dtype == np.complex64
    assert_allclose(result.nodes["filter"]["weights"].ravel(), [1, 0.5j, 0, 0], atol=1e-5)


@pytest.mark.parametrize("parameters", [{}, {"learning_rate": 0.5}, {"rule": "lms", "learning_rate": 0.01}])
def test_each_gradient_rule_keeps_the_node_contract(parameters):
    check_node(registry.built_in["AdaptiveFilter"](order=4, **parameters))
