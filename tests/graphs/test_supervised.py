"""The claims of the bundled graphs of supervised filters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import solve_discrete_are

import flowbss

pytestmark = pytest.mark.parametrize("seed", range(4))


def test_each_rule_identifies_the_system_with_its_theoretical_misadjustment(seed):
    nodes = flowbss.run("system-identification", seed=seed).nodes
    misadjustments = {"lms": 0.005 * 16 / 2, "nlms": 0.5 / 1.5 * 16 / 14, "rls": 0.001 * 16 / 2}
    for rule, misadjustment in misadjustments.items():
        assert_allclose(nodes[f"{rule}_mse"]["db"], -30 + 10 * np.log10(1 + misadjustment), atol=0.4)
        assert_allclose(nodes[rule]["weights"], nodes["system"]["taps"], atol=0.02)


def test_the_canceller_removes_30_db_of_interference(seed):
    nodes = flowbss.run("noise-cancellation", seed=seed).nodes
    assert nodes["after"]["db"][0] < nodes["before"]["db"][0] - 30


def test_both_equalizers_come_within_half_a_decibel_of_the_bound(seed):
    nodes = flowbss.run("trained-equalizer", seed=seed).nodes
    bound = nodes["bound_mse"]["db"][0]
    gain = abs(np.fft.fft([0.3 + 0.2j, 1, -0.4j, 0.2], 256)) ** 2
    assert_allclose(bound, 10 * np.log10(np.mean(1 / (1 + 100 * gain / gain.mean()))), atol=0.3)  # Wiener's
    for name in "trained_mse", "blind_mse":
        assert -0.05 < nodes[name]["db"][0] - bound < 0.5


def test_the_tracking_error_is_the_riccati_solution(seed):
    A, C = np.array([[0.95, 0.2], [-0.2, 0.95]]), np.eye(1, 2)
    P = solve_discrete_are(A.T, C.T, np.diag([0, 0.1]), 1)
    expected = np.diag(P - P @ C.T @ C @ P / (P[0, 0] + 1))
    nodes = flowbss.run("kalman-tracking", seed=seed).nodes
    assert_allclose(nodes["filter"]["variances"], expected, rtol=1e-10)
    for name in "filter", "smoother":
        assert_allclose(nodes[f"{name}_mse"]["db"], 10 * np.log10(nodes[name]["variances"]), atol=0.25)
    assert all(nodes["smoother"]["variances"] < 0.6 * expected)
