import functools
import itertools

import numpy as np
import pytest
from scipy.signal import dlsim, lfilter

import flowbss
from flowbss.errors import InputError
from tests.graphs.convolutive import (
    DISTRIBUTIONS,
    FAULTS,
    SHAPES,
    add_noise,
    apply_channel,
    compute_mse_db,
    compute_supervised_mse_db,
    draw_sources,
    generate_mixture,
    simulate_example_1,
    simulate_paper_2,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # The tests read them from the results.

BATCH_GRAPHS = ["deconvolve", "deconvolve-iir"]
GRAPHS = [*BATCH_GRAPHS, "deconvolve-live"]


def join_warnings(result):
    return "".join(results.get("warning") or "" for results in result.nodes.values())


@pytest.mark.parametrize(("shape", "distribution"), list(itertools.product(SHAPES, DISTRIBUTIONS))[::2])
def test_any_phase_is_counted_and_approaches_the_supervised_bound(shape, distribution):
    s, x = generate_mixture([*shape, len(distribution)], *shape, distribution)
    result = flowbss.run("deconvolve", x)
    assert result.output.shape == s.shape
    assert result.nodes["deconvolver"]["count"] == shape[1]
    assert (compute_mse_db(s, result.output) - compute_supervised_mse_db(s, x, 24)).max() < 1.5
    assert not join_warnings(result)


@pytest.mark.parametrize("distribution", ["complex binary", "complex laplace", "binary"])
@pytest.mark.parametrize(("graph", "margin_db"), [("deconvolve", 1), ("deconvolve-iir", 3)])
def test_complex_channels(graph, margin_db, distribution):
    s, x = generate_mixture(1, 3, 2, distribution, 20_000, taps="complex gaussian")
    y = flowbss.run(graph, x).output
    assert y.shape == s.shape
    assert (compute_mse_db(s, y) - compute_supervised_mse_db(s, x, 24)).max() < margin_db


def test_many_sources_are_found_in_a_short_recording():
    s, x = generate_mixture(0, 8, 6, "uniform", 20_000)
    y = flowbss.run("deconvolve", x).output
    assert y.shape == s.shape and compute_mse_db(s, y).max() < -12


def test_outputs_match_the_strongest_path_in_order_sign_and_power():
    s = draw_sources(np.random.default_rng(0), "binary", (10_000, 2))
    taps = np.zeros((4, 2, 2))
    taps[:, 0, 1], taps[:, 1, 0], taps[1, 1, 1] = [0.6, 0, 0, -2], [1, 0.3, 0, 0], 0.2
    y = flowbss.run("deconvolve", apply_channel(taps, s), overrides={"order": 40}).output
    np.testing.assert_allclose(y[50:-50], np.column_stack([-s[47:-53, 1], s[50:-50, 0]]), atol=0.1)


def test_the_refiner_gains_on_a_short_channel_and_loses_nothing_under_model_mismatch():
    def measure_gain_db(s, x):
        result = flowbss.run("deconvolve", x, save=["deconvolver"])
        return compute_mse_db(s, result.signals["deconvolver"]) - compute_mse_db(s, result.output)

    assert measure_gain_db(*generate_mixture(0, 4, 1, "laplace")).min() > 2
    s, x = generate_mixture(0, 3, 2, "uniform", snr_db=200)
    colored_noise = lfilter([0.1], [1, -0.95], np.random.default_rng(1).normal(size=x.shape), axis=0)
    assert measure_gain_db(s, lfilter([1], [1, -0.9], x, axis=0) + colored_noise).min() > -0.1


def test_noiseless_input_and_a_tone_add_no_sources():
    s, x = generate_mixture(2, 3, 2, "binary", 10_000, snr_db=300)
    tone = np.sin(0.3 * np.arange(len(x)))[:, None] * [1, 2, -1]
    for sensors, max_error_db in ((x, -30), (x + tone, -15), (FAULTS["int16"](x), -30)):
        y = flowbss.run("deconvolve", sensors).output
        assert y.shape == s.shape and compute_mse_db(s, y, 100, 9900).max() < max_error_db


@pytest.mark.parametrize("graph", BATCH_GRAPHS)
@pytest.mark.parametrize("sources", [1, 3])
def test_an_explicit_source_count_sets_the_output_count(graph, sources):
    s, x = simulate_paper_2(0)
    result = flowbss.run(graph, x, overrides={"sources": sources})
    assert result.output.shape[1] == sources
    assert np.sum(compute_mse_db(s, result.output) < -14) == min(sources, 2)
    assert ("No separation in the last 1" in join_warnings(result)) == (sources == 3)


def test_iir_inverts_example_1_with_30_stable_states():
    for seed in range(3):
        s, x = simulate_example_1(seed, 30_000, 0)
        result = flowbss.run("deconvolve-iir", x, save=["declicker"])
        system = result.system("demixer")
        assert compute_mse_db(s, result.output).max() < -28
        assert system.A.shape == (30, 30) and abs(np.linalg.eigvals(system.A)).max() < 1
    np.testing.assert_allclose(
        dlsim(system, result.signals["declicker"][:500])[1], result.output[:500], atol=1e-9
    )


@pytest.mark.parametrize("taps", [[1, 1], [0.5, 1], [1, -0.999]])
def test_iir_stays_stable_where_the_exact_inverse_is_not(taps):
    s = draw_sources(np.random.default_rng(0), "binary", (20_000, 1))
    result = flowbss.run("deconvolve-iir", lfilter(taps, [1], s, axis=0))
    assert abs(np.linalg.eigvals(result.nodes["demixer"]["A"])).max() < 0.995
    assert compute_mse_db(s, result.output).max() < -10


@pytest.mark.parametrize("sources", ["all", 2])
def test_live_outperforms_paper_2(sources):
    errors = []
    for s, x in map(simulate_paper_2, range(5)):
        y = flowbss.run("deconvolve-live", x, overrides={"sources": sources}).output
        errors.append([compute_mse_db(s, y, 3000, 4000).mean(), compute_mse_db(s, y, 10_000).mean()])
    assert (np.median(errors, axis=0) < [-12.1, -15]).all()


def test_live_approaches_the_supervised_bound_on_example_1():
    excess_db = []
    for seed in range(5):
        s, x = simulate_example_1(seed, 6000, 0.1)
        excess_db.append(
            np.mean(
                compute_mse_db(s, flowbss.run("deconvolve-live", x).output, 3000)
                - compute_supervised_mse_db(s, x, 20)
            )
        )
    assert np.median(excess_db) < 1


def test_live_tracks_a_jump_and_a_drift():
    k = np.arange(40_000)
    for crossfade in (k >= 20_000, 0.12 * k / len(k)):
        s, x = simulate_paper_2(0, len(k), crossfade)
        assert compute_mse_db(s, flowbss.run("deconvolve-live", x).output, 38_000).mean() < -13


def test_live_accepts_complex_signals():
    rng = np.random.default_rng(0)
    s, taps = (
        draw_sources(rng, "complex binary", (10_000, 2)),
        draw_sources(rng, "complex gaussian", (3, 3, 2)),
    )
    taps[0] += 3 * np.eye(3, 2)
    assert (
        compute_mse_db(
            s, flowbss.run("deconvolve-live", add_noise(rng, apply_channel(taps, s))).output, 7000
        ).max()
        < -15
    )


@functools.cache
def run_without_fault(graph):
    s, x = simulate_paper_2(7, 20_000)
    return s, x, compute_mse_db(s, flowbss.run(graph, x).output, 15_000)


@pytest.mark.parametrize(
    ("graph", "fault"),
    [
        *itertools.product(["deconvolve", "deconvolve-live"], FAULTS),
        *itertools.product(["deconvolve-iir"], ["scale 1e-6", "silence and an offset", "repeated channel"]),
    ],
)
def test_a_fault_costs_under_2_db_with_the_defaults(graph, fault):
    s, x, baseline_db = run_without_fault(graph)
    y = flowbss.run(graph, FAULTS[fault](x)).output[-len(x) :]
    assert (compute_mse_db(s, y, 15_000) - baseline_db).max() < 2
    assert graph not in BATCH_GRAPHS or y.shape == s.shape


def test_faults_that_whitening_amplifies_add_no_sources():
    s, x = generate_mixture(5, 4, 2, "laplace")
    dropout = x + 5 * x.std()
    dropout[9000:9600] = 0
    last_bit = 1e-4 * np.random.default_rng(0).integers(-1, 2, (len(x), 1))
    for sensors in (
        FAULTS["small click"](x),
        FAULTS["int16"](FAULTS["average reference"](x)),
        np.hstack([x, last_bit]),
        dropout,
        x * [1e-5, 1, 1, 1],
    ):
        y = flowbss.run("deconvolve", sensors).output
        assert y.shape == s.shape and compute_mse_db(s, y, 15_000).max() < -17


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_echo_check_warns_of_prediction_after_a_channel_that_is_not_minimum_phase(distribution):
    nodes = {"decorrelator": {"type": "RLSDecorrelator"}, "check": {"type": "EchoCheck"}}
    graph = {"nodes": nodes, "edges": ["input -> decorrelator -> check -> output"]}
    s = draw_sources(np.random.default_rng(0), distribution, (15_000, 1))
    assert "minimum phase" in join_warnings(flowbss.run(graph, lfilter([0.6, 1], [1], s, axis=0)))
    assert not join_warnings(flowbss.run(graph, lfilter([1, 0.6], [1], s, axis=0)))


@pytest.mark.parametrize("graph", GRAPHS)
def test_gaussian_sources_cause_a_warning(graph):
    for shape in ((2, 2), (3, 2), (1, 1)):
        assert "No separation" in join_warnings(
            flowbss.run(graph, generate_mixture(0, *shape, "gaussian", 10_000)[1])
        )
    assert not join_warnings(flowbss.run(graph, simulate_paper_2(0)[1]))


def test_an_unextracted_gaussian_source_causes_a_warning():
    rng = np.random.default_rng(0)
    s = np.column_stack([draw_sources(rng, distribution, 20_000) for distribution in ("binary", "gaussian")])
    result = flowbss.run("deconvolve", add_noise(rng, apply_channel(rng.normal(size=(5, 3, 2)), s)))
    assert result.output.shape[1] == 1 and "explain only" in join_warnings(result)


@pytest.mark.parametrize("graph", GRAPHS)
def test_invalid_input_is_rejected_with_its_cause(graph):
    x = simulate_paper_2(0, 5000)[1]
    with_nan = x.copy()
    with_nan[1234, 2] = np.nan
    for signal, overrides, pattern in [
        (with_nan, {}, r"1,?234.*2"),
        (x[:50], {}, "too few samples"),
        (x[:500].T, {}, "channels x samples"),
        (x, {"sources": 4}, "more sources"),
        (x, {"order": 1000}, "lower order"),
    ]:
        with pytest.raises(InputError, match=pattern):
            flowbss.run(graph, signal, overrides=overrides)
