"""Causal deconvolution after channels of any phase, and the warnings about colored sources."""

import itertools

import numpy as np
import pytest
import soundfile
from scipy.signal import fftconvolve, lfilter

import flowbss
from tests.graphs.convolutive import (
    DISTRIBUTIONS,
    SHAPES,
    add_noise,
    apply_channel,
    compute_mse_db,
    compute_supervised_mse_db,
    draw_sources,
    generate_mixture,
    simulate_example_1,
)
from tests.graphs.test_deconvolve import GRAPHS, join_warnings

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # The tests read them from the results.


@pytest.mark.parametrize(("shape", "distribution"), list(itertools.product(SHAPES, DISTRIBUTIONS))[::2])
def test_any_phase_is_within_3_db_of_the_supervised_bound(shape, distribution):
    s, x = generate_mixture([*shape, len(distribution)], *shape, distribution, 34_000)
    result = flowbss.run("deconvolve-live", x, overrides={"sources": "all" if shape[0] % 2 else shape[1]})
    assert (compute_mse_db(s, result.output, 30_000) - compute_supervised_mse_db(s, x, 20, 30_000)).max() < 3
    assert result.nodes["deconvolver"]["count"] == shape[1]
    assert not join_warnings(result)


@pytest.mark.parametrize("distribution", ["complex binary", "complex laplace"])
def test_complex_channels_of_any_phase(distribution):
    s, x = generate_mixture(1, 3, 2, distribution, 34_000, taps="complex gaussian")
    y = flowbss.run("deconvolve-live", x).output
    assert (compute_mse_db(s, y, 30_000) - compute_supervised_mse_db(s, x, 20, 30_000)).max() < 3


def test_the_output_is_causal_and_independent_of_chunks_and_checkpoints(tmp_path):
    x, path = generate_mixture(0, 3, 2, "binary", 9000)[1], tmp_path / "checkpoint"
    expected = flowbss.run("deconvolve-live", x).output
    first = flowbss.run("deconvolve-live", x[:5001], chunk=333, checkpoint=path).output
    second = flowbss.run("deconvolve-live", x[5001:], resume=path).output
    np.testing.assert_allclose(first, expected[:5001], atol=1e-6)
    np.testing.assert_allclose(second, expected[5001:], atol=1e-6)


def test_refits_keep_the_order_sign_and_delay_while_the_channel_drifts():
    rng = np.random.default_rng(0)
    s, weight = draw_sources(rng, "binary", (60_000, 2)), np.linspace(0, 0.2, 60_000)[:, None]
    start, end = (apply_channel(taps, s) for taps in rng.normal(size=(2, 5, 3, 2)))
    result = flowbss.run("deconvolve-live", add_noise(rng, (1 - weight) * start + weight * end))
    assert compute_mse_db(s, result.output, 5000).max() < -12
    assert result.nodes["deconvolver"]["window"] < 20_000


def test_a_jump_between_channels_of_any_phase_is_tracked():
    (_, before), (s, after) = (generate_mixture(seed, 3, 2, "binary", 15_000) for seed in (0, 1))
    result = flowbss.run("deconvolve-live", np.vstack([before, after]))
    assert (
        compute_mse_db(s, result.output[15_000:], 10_000) - compute_supervised_mse_db(s, after, 20)
    ).max() < 1
    assert result.nodes["deconvolver"]["changes"] >= 1


@pytest.mark.parametrize("sample_count", [1500, 10_000])
def test_the_response_explains_the_measured_interference(sample_count):
    """Before the first fit, the response is that of the estimates."""
    nodes = {
        "source": {"type": "Source", "signal": "binary", "channels": 1},
        "channel": {"type": "FIRChannel", "taps": [1, 0.5]},
        "separator": {"graph": "deconvolve-live"},
        "isi": {"type": "Metric", "measure": "isi"},
    }
    graph = {"nodes": nodes, "edges": ["source -> channel -> separator -> isi", "source -> isi.reference"]}
    assert np.max(flowbss.run(graph, samples=sample_count).nodes["isi"]["db"]) < -18


def test_outputs_are_bounded_after_a_quiet_start():
    s, x = generate_mixture(0, 3, 2, "uniform", 8000)
    x /= x.std()
    round_off = fftconvolve(np.vstack([0 * x[:6000], x]), [[1.0], [0.1]], axes=0)[:6000]
    predictor = {"nodes": {"rls": {"type": "RLSDecorrelator"}}, "edges": ["input -> rls -> output"]}
    for start in (1e-9 * x, x * [1, 1e-9, 1e-9], 0 * x, round_off):
        y = flowbss.run("deconvolve-live", np.vstack([start, x])).output
        assert abs(y).max() < 101 and compute_mse_db(s, y[len(start) :], 7000).max() < -10
        assert abs(flowbss.run(predictor, np.vstack([start, x])).output).max() < 30


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("distribution", ["gaussian", "laplace"])
def test_an_instantaneous_mixture_of_colored_sources_is_referred_to_unmix(graph, distribution):
    rng = np.random.default_rng(0)
    s = np.column_stack(
        [lfilter([1], [1, pole], draw_sources(rng, distribution, 20_000)) for pole in (-0.9, 0.5)]
    )
    assert "graph unmix" in join_warnings(flowbss.run(graph, add_noise(rng, s @ [[1, 0.6], [0.4, 1]], 30)))


@pytest.mark.parametrize("graph", GRAPHS)
def test_real_speech_and_ecg_are_referred_to_other_graphs(graph, data):
    speech = soundfile.read(data / "arrays/sisec_2_talkers.flac", frames=40_000)[0]
    ecg = np.loadtxt((data / "fetal/a06.csv").read_text().splitlines()[2:20_002], delimiter=",")[:, -2:]
    for x in (speech, ecg):
        assert "unmix, or speech" in flowbss.run(graph, x).nodes["check"]["warning"]


@pytest.mark.parametrize("graph", ["deconvolve", "deconvolve-live"])
def test_white_sources_cause_no_warning(graph):
    rng = np.random.default_rng(0)
    s = draw_sources(rng, "binary", (12_000, 2))
    modulated = s * (1.5 + np.sin(np.arange(len(s))[:, None] / [300, 470]) / 2)
    for x in (
        simulate_example_1(0, 30_000, 0)[1],
        add_noise(rng, s @ rng.normal(size=(2, 3))),
        add_noise(rng, lfilter([1, 0.5], [1], s, axis=0)),
        add_noise(rng, apply_channel(rng.normal(size=(5, 3, 2)), modulated)),
    ):
        assert not join_warnings(flowbss.run(graph, x))
