import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag, solve_discrete_are

import flowbss
from tests.helpers import build_chain, generate_noise, run_node


def draw_model(is_complex):
    A, B, C, Q, R = (
        generate_noise(i, shape, is_complex)
        for i, shape in enumerate([(3, 3), (3, 2), (2, 3), (3, 3), (2, 2)])
    )
    A *= 1.05 / max(abs(np.linalg.eigvals(A)))
    return {"A": A, "B": B, "C": C, "process_noise": Q @ Q.conj().T, "measurement_noise": R @ R.conj().T}


def run_with_control(y, u, **parameters):
    nodes = {
        "split": {"type": "Split", "first": y.shape[1]},
        "kalman": {"type": "KalmanFilter", **parameters},
    }
    edges = ["input -> split -> kalman -> output", "split.rest -> kalman.control"]
    return flowbss.run({"nodes": nodes, "edges": edges}, np.hstack([y, u]))


def condition_states(y, u, lag, A, B, C, process_noise, measurement_noise, initial_mean, initial_covariance):
    """The mean and covariance of x(k) given y up to k + lag, from their joint Gaussian distribution."""
    count, n = len(y), len(A)
    T = np.linalg.inv(np.eye(count * n) - np.kron(np.eye(count, k=-1), A))
    mean = T @ np.concatenate([initial_mean, (u[:-1] @ B.T).ravel()])
    covariance = T @ block_diag(initial_covariance * np.eye(n), *[process_noise] * (count - 1)) @ T.conj().T
    for k in range(count):
        seen, rows = min(k + lag + 1, count), slice(k * n, (k + 1) * n)
        H = np.kron(np.eye(seen, count), C)
        S = H @ covariance @ H.conj().T + np.kron(np.eye(seen), measurement_noise)
        gain = covariance[rows] @ H.conj().T @ np.linalg.inv(S)
        yield (
            mean[rows] + gain @ (y[:seen].ravel() - H @ mean),
            covariance[rows, rows] - gain @ H @ covariance[:, rows],
        )


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("lag", [0, 1, 4, 50])
def test_the_output_is_the_conditional_mean(lag, is_complex):
    y, u = generate_noise(5, (2, 40, 2), is_complex)
    model = draw_model(is_complex) | {"initial_mean": [1, 2, 3], "initial_covariance": 4}
    means, covariances = zip(*condition_states(y, u, lag, **model), strict=True)
    result = run_with_control(y, u, smoothing_lag=lag, **model)
    assert_allclose(result.output, means, atol=1e-8)
    assert_allclose(result.nodes["kalman"]["covariance"], covariances[max(39 - lag, 0)], atol=1e-8)


@pytest.mark.parametrize("is_complex", [False, True])
def test_the_gain_converges_to_the_riccati_solution_with_an_unstable_model(is_complex):
    model = draw_model(is_complex)
    A, _, C, Q, R = model.values()
    P = solve_discrete_are(A.conj().T, C.conj().T, Q, R)
    K = P @ C.conj().T @ np.linalg.inv(C @ P @ C.conj().T + R)
    results = run_with_control(*generate_noise(6, (2, 20_000, 2), is_complex), **model).nodes["kalman"]
    assert_allclose(results["gain"], K, atol=1e-9)
    assert_allclose(results["covariance"], P - K @ C @ P, atol=1e-9)


def test_without_a_control_input_the_noise_enters_through_b():
    y, model = generate_noise(7, (100, 2)), draw_model(False)
    expected = run_node(y, "KalmanFilter", **model | {"process_noise": 0.3 * model["B"] @ model["B"].T})
    assert_allclose(run_node(y, "KalmanFilter", **model | {"process_noise": 0.3}), expected, atol=1e-10)


@pytest.mark.parametrize("lag", [0, 3])
@pytest.mark.parametrize("split", [2, 400])
def test_a_resumed_or_frozen_run_is_exact(lag, split, tmp_path):
    y, graph = (
        generate_noise(8, (500, 2)),
        build_chain(kalman={"type": "KalmanFilter", "smoothing_lag": lag, **draw_model(False)}),
    )
    stream = flowbss.Stream(graph, 2)
    first = stream.push(y[:split])
    stream.checkpoint(tmp_path / "checkpoint")
    for freeze in False, True:
        stream = flowbss.Stream(graph, 2, resume=tmp_path / "checkpoint", freeze=freeze)
        assert_array_equal(
            np.vstack([first, stream.push(y[split:]), stream.flush()]), flowbss.run(graph, y).output
        )


def test_the_gain_converges_again_after_a_parameter_change():
    stream = flowbss.Stream(build_chain(kalman={"type": "KalmanFilter", "A": 1}), 1)
    stream.push(np.zeros((200, 1)))
    stream.set_parameters({"kalman.process_noise": 0.5})  # P = 1 solves P = P / (P + 1) + 0.5.
    assert_allclose(stream.push(np.eye(200)[:, -1:])[-1], 0.5)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"A": [[1, 0]]}, "A is 1 x 2, but should be 1 x 1"),
        ({"A": 1}, "gives 2 channels, but C of 'node' has 1 row"),
        ({"A": np.eye(2), "measurement_noise": 0}, "should be a covariance"),
        ({"A": np.eye(2), "initial_mean": [1, 2, 3]}, "a list of 2"),
    ],
)
def test_an_inconsistent_model_is_rejected(parameters, message):
    with pytest.raises(flowbss.InputError, match=message):
        run_node(generate_noise(0, (10, 2)), "KalmanFilter", **parameters)
