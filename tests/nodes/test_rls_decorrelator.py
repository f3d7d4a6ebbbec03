import numpy as np
import pytest

import flowbss
from tests.graphs.convolutive import delay_signal, generate_mixture, simulate_paper_2


def run_decorrelator(x, **parameters):
    graph = {"nodes": {"rls": {"type": "RLSDecorrelator", **parameters}}, "edges": ["input -> rls -> output"]}
    return flowbss.run(graph, x)


@pytest.mark.parametrize("prefix", ["", "complex "])
def test_the_filter_is_least_squares_with_forgetting(prefix):
    _, x = generate_mixture(0, 3, 2, prefix + "uniform", 41 * 64, taps=prefix + "gaussian")
    training_length = 40 * 64
    regressors = np.hstack([delay_signal(x, lag, 0, len(x)) for lag in (1, 2, 3)])
    sqrt_weights = np.exp(np.arange(training_length) // 64 * 64 / 2000 / 2)[:, None]
    weights = np.linalg.lstsq(
        sqrt_weights * regressors[:training_length], sqrt_weights * x[:training_length]
    )[0]
    y = run_decorrelator(x, order=3, memory=2000, shrink=False).output
    np.testing.assert_allclose(y[training_length:], (x - regressors @ weights)[training_length:], atol=0.01)


def test_the_memory_grows_on_a_stationary_channel_and_shortens_at_a_jump():
    assert run_decorrelator(simulate_paper_2(0, 30_000)[1]).nodes["rls"]["memory"] > 15_000
    assert (
        run_decorrelator(simulate_paper_2(0, 30_000, np.arange(30_000) > 28_000)[1]).nodes["rls"]["memory"]
        < 3000
    )


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_a_noiseless_rank_deficient_tone_is_predicted(scale):
    x = scale * np.sin(0.3 * np.arange(100_000))[:, None] * [1, 1, 0]
    assert abs(run_decorrelator(x, memory=1000).output[20_000:]).max() < 1e-2 * scale
