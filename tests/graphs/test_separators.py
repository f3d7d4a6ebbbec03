"""The graphs herault-jutten, tracking and compare-ica, and the separators in place of ICAStage."""

import numpy as np
import pytest

import flowbss
from tests.instantaneous import compute_sinr_db
from tests.nodes.test_batch_separators import generate_colored_mixture

BATCH, ONLINE = ("SOBI", "JADE", "FastICA"), ("EASI", "HeraultJutten")


@pytest.mark.parametrize(
    ("graph", "node_type"),
    [*(("unmix", name) for name in BATCH + ONLINE), *(("unmix-live", name) for name in ONLINE)],
)
def test_a_separator_swaps_into_unmix(graph, node_type):
    sources, x = generate_colored_mixture(0, samples=20000)
    result = flowbss.run(graph, x + 3, overrides={"ica": {"type": node_type}})
    results = result.nodes["ica"]
    assert compute_sinr_db(result.output[-2000:], sources[-2000:]) > 24
    assert compute_sinr_db(x @ results["unmixing"].T, sources) > 24
    np.testing.assert_allclose(results["mean"], 3, atol=0.1)


@pytest.mark.parametrize("node_type", BATCH)
def test_a_batch_separator_swaps_into_clean(node_type):
    sources, x = generate_colored_mixture(0)
    cleaned = flowbss.run("clean", x, overrides={"ica": {"type": node_type}, "drop": [0]}).output
    assert (
        compute_sinr_db(x - cleaned, sources[:, [np.linalg.lstsq(sources, x - cleaned)[0].var(1).argmax()]])
        > 24
    )
    assert np.linalg.matrix_rank(cleaned - cleaned.mean(axis=0), tol=1e-6) == 2


@pytest.mark.filterwarnings("ignore:.*No separation")
@pytest.mark.parametrize("node_type", BATCH + ONLINE)
def test_a_separator_swaps_into_fir_decorrelation(node_type):
    results = flowbss.run("fir-decorrelation", overrides={"ica": {"type": node_type}}).nodes
    assert node_type == "SOBI" or max(results["mse"]["db"]) < -8  # SOBI can't separate white sources.


@pytest.mark.parametrize("seed", range(3))
def test_the_herault_jutten_weights_converge_to_the_crosstalk(seed):
    results = flowbss.run("herault-jutten", seed=seed).nodes
    np.testing.assert_allclose(results["ica"]["mixing"], [[1, 0.6], [0.4, 1]], atol=0.01)
    assert max(results["mse"]["db"]) < -35


@pytest.mark.parametrize("node_type", ONLINE)
@pytest.mark.parametrize("change_over", [0, 10000])
def test_tracking_follows_a_jump_and_a_drift(node_type, change_over):
    for seed in range(5):
        overrides = {"ica": {"type": node_type}, "change_over": change_over}
        result = flowbss.run("tracking", overrides=overrides, seed=seed, save=["source"])
        for start, min_db in (18000, 28), (24000, 15), (38000, 24):
            span = slice(start, start + 1000)
            assert compute_sinr_db(result.output[span], result.signals["source"][span]) > min_db
        assert result.nodes["amari"]["curve"][-1] < 0.05


@pytest.mark.filterwarnings("ignore:.*No separation")
@pytest.mark.parametrize("signal", ["uniform", "laplace", "autoregressive"])
def test_unmix_is_within_1_db_of_the_best_separator(signal):
    def measure_si_sdr_db(separator):
        overrides = {"ica": separator, "source.signal": signal}
        runs = (flowbss.run("compare-ica", overrides=overrides, seed=seed) for seed in range(8))
        return np.mean([run.nodes["si_sdr"]["db"] for run in runs])

    others = [{"graph": "unmix-live"}, *({"type": name} for name in BATCH + ONLINE)]
    assert measure_si_sdr_db({"graph": "unmix"}) > max(map(measure_si_sdr_db, others)) - 1
