import numpy as np
import pytest

import flowbss
from flowbss.dsp.constellations import build_constellation
from flowbss.nodes.radio.equalizer import Equalizer
from flowbss.plots import Constellations
from flowbss.testing import check_node
from tests.graphs.convolutive import apply_channel, compute_supervised_mse_db, draw_sources
from tests.graphs.links import (
    apply_carrier,
    draw_complex_gaussian,
    measure_error_db,
    simulate_link,
    transmit_symbols,
)


def run_equalizer(x, **parameters):
    graph = {"nodes": {"e": {"type": "Equalizer", **parameters}}, "edges": ["input -> e -> output"]}
    return flowbss.run(graph, x, save=["e.decisions"])


def simulate_mild_link(name, samples, channel_count=2, distribution="complex gaussian"):
    rng = np.random.default_rng(0)
    taps = 0.08 * draw_sources(rng, distribution, (3, channel_count, channel_count))
    taps[1] += np.eye(channel_count)
    return transmit_symbols(rng, name, taps, samples, snr_db=30)


def apply_published_rule(x, points, rule, order, stride, feedback, mu):
    """The equations, with every sum written out."""
    n = x.shape[1]
    W = np.zeros((order + 1, n, n), x.dtype)
    W[order // 2] = np.eye(n)
    B, past = np.zeros((n, feedback * n), x.dtype), np.zeros(feedback * n, x.dtype)
    x = np.vstack([np.zeros((order, n)), x])
    y = []
    for k in range(order + stride - 1, len(x), stride):
        lags = x[k - np.arange(order + 1)]
        for i in range(n):
            y.append(v := (W[:, i] * lags).sum() + B[i] @ past)
            decision = points[abs(points - v).argmin()]
            error = {
                "cma": v * (np.mean(abs(points) ** 4) / np.mean(abs(points) ** 2) - abs(v) ** 2),
                "radius": v * (abs(points[abs(abs(points) - abs(v)).argmin()]) ** 2 - abs(v) ** 2),
                "decision": decision - v,
            }[rule]
            W[:, i] += mu * error * lags.conj()
            B[i] += mu * error * past.conj()
            past = np.append(decision, past)[: len(past)]
    return np.reshape(y, (-1, n))


@pytest.mark.parametrize("rule", ["cma", "radius", "decision"])
@pytest.mark.parametrize(
    ("order", "stride", "channel_count"), [(20, 1, 2), (7, 1, 1), (0, 1, 3), (6, 2, 2), (4, 3, 1)]
)
def test_a_learning_rate_gives_the_published_rule(rule, order, stride, channel_count):
    _, x = simulate_mild_link("qam16", 300, channel_count)
    parameters = {"rule": rule, "order": order, "samples_per_symbol": stride, "feedback": 3}
    result = run_equalizer(x, constellation="qam16", learning_rate=2e-3, **parameters)
    points = build_constellation("qam16")
    expected = apply_published_rule(x, points, rule, order, stride, 3 * (rule == "decision"), 2e-3)
    np.testing.assert_allclose(result.output, expected, atol=1e-10)
    nearest = points[abs(result.output[..., None] - points).argmin(-1)]
    np.testing.assert_array_equal(result.signals["e.decisions"], nearest)


@pytest.mark.parametrize(
    ("name", "distribution", "dtype"),
    [("pam4", "gaussian", np.float64), ("qpsk", "complex gaussian", np.complex64)],
)
def test_the_published_rule_keeps_the_dtype(name, distribution, dtype):
    _, x = simulate_mild_link(name, 300, distribution=distribution)
    y = run_equalizer(x.astype(dtype), constellation=name, rule="cma", order=20, learning_rate=2e-3).output
    assert y.dtype == dtype
    np.testing.assert_allclose(
        y, apply_published_rule(x, build_constellation(name), "cma", 20, 1, 0, 2e-3), atol=2e-5
    )


@pytest.mark.parametrize("rule", ["cma", "decision"])
def test_a_published_rule_can_track_the_carrier(rule):
    s, x = simulate_mild_link("qpsk", 8000)
    result = run_equalizer(apply_carrier(x, 5e-4), rule=rule, order=8, learning_rate=3e-3, phase_gain=0.05)
    assert measure_error_db(s, result.output, 6000).max() < -24
    np.testing.assert_allclose(result.nodes["e"]["carrier_offset"], 5e-4, atol=1e-4)


@pytest.mark.parametrize("rule", ["cma", "decision"])
def test_a_learning_rate_tuned_to_zero_equals_a_frozen_run(rule, tmp_path):
    _, x = simulate_mild_link("qpsk", 600)
    node = {"type": "Equalizer", "rule": rule, "order": 6, "learning_rate": 3e-3}
    graph = {"nodes": {"e": node}, "edges": ["input -> e -> output"]}
    flowbss.run(graph, x, samples=300, checkpoint=tmp_path / "run.ckpt")
    expected = flowbss.run(graph, x, resume=tmp_path / "run.ckpt", freeze=True).output
    stream = flowbss.Stream(graph, channels=2, dtype=complex)
    stream.push(x[:300])
    stream.set_parameters({"e.learning_rate": 0})
    np.testing.assert_allclose(stream.push(x[300:]), expected, atol=1e-12)
    assert abs(flowbss.run(graph, x).output[300:] - expected).max() > 1e-2


def test_too_large_a_learning_rate_stops_the_run():
    with pytest.raises(flowbss.DivergedError, match="learning_rate"):
        run_equalizer(100 * simulate_mild_link("qpsk", 300)[1], rule="cma", learning_rate=0.1)


@pytest.mark.parametrize(("rule", "gap_db"), [("cma", 3), ("radius", 1), ("decision", 0.5)])
def test_every_rule_tunes_itself_at_any_scale(rule, gap_db):
    s, x = simulate_link(4, "optical", "qam16", 24_000)
    y = run_equalizer(1e-9 * x, constellation="qam16", rule=rule).output
    assert (measure_error_db(s, y, 20_000) - compute_supervised_mse_db(s, x, 24, 16_000)).max() < gap_db


def test_feedback_beats_the_best_linear_filter_at_a_null():
    s, x = transmit_symbols(np.random.default_rng(0), "qpsk", np.array([1, 1j]).reshape(2, 1, 1), 10_000)
    bound = compute_supervised_mse_db(s, x, 24)
    assert abs(measure_error_db(s, run_equalizer(x, feedback=0).output, 7000) - bound) < 0.5
    assert measure_error_db(s, run_equalizer(x).output, 7000) < bound - 6


def test_silence_gives_silence():
    _, x = simulate_mild_link("qpsk", 5000)
    x[3000:] = 0
    assert not run_equalizer(x).output[3100:].any()


@pytest.mark.parametrize("parameters", [{"feedback": 0}, {"rule": "cma", "learning_rate": 2e-3}])
def test_the_response_is_that_of_the_output(parameters):
    nodes = {
        "source": {"type": "Source", "signal": "qpsk", "channels": 2},
        "channel": {"type": "FIRChannel", "taps": [[[1, 0.3], [0.2, 1]], [[0.3, 0], ["0.2j", -0.2]]]},
        "e": {"type": "Equalizer", "order": 12, **parameters},
        "isi": {"type": "Metric", "measure": "isi"},
    }
    edges = ["source -> channel -> e -> isi", "source -> isi.reference"]
    assert max(flowbss.run({"samples": 6000, "nodes": nodes, "edges": edges}).nodes["isi"]["db"]) < -35


def test_the_plot_is_the_last_symbols():
    result = run_equalizer(simulate_mild_link("qpsk", 3000)[1])
    (plot,) = result.details.build_plots()["e"]
    assert isinstance(plot, Constellations)
    np.testing.assert_array_equal(np.sort(plot.samples, 0), np.sort(result.output[-1024:], 0))


@pytest.mark.parametrize("parameters", [{}, {"rule": "cma", "learning_rate": 1e-3}])
def test_conforms_at_two_samples_a_symbol(parameters):
    nodes = {
        "source": {"type": "Source", "signal": "qpsk", "channels": 1},
        "pulse": {"type": "PulseShaper"},
        "noise": {"type": "NoiseAdder", "snr_db": 25},
        "e": {"type": "Equalizer", "order": 8, "samples_per_symbol": 2, **parameters},
    }
    check_node(
        Equalizer, {"samples": 2400, "nodes": nodes, "edges": ["source -> pulse -> noise -> e -> output"]}
    )


@pytest.mark.parametrize(
    ("shape", "parameters", "message"),
    [
        ((500, 2), {"constellation": "qpsk"}, "qpsk is complex, but the input is real"),
        ((500, 2), {"sources": 3}, "more sources"),
        ((2, 500), {}, "channels x samples"),
        ((500, 2), {"order": 2000}, "the limit is 2,048"),
        ((500, 2), {"constellation": "qam17"}, "square number"),
    ],
)
def test_rejects_invalid_parameters_and_inputs(shape, parameters, message):
    with pytest.raises(flowbss.InputError, match=message):
        run_equalizer(np.ones(shape), **parameters)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(12))
def test_any_concatenation_of_signals_gives_finite_output(seed):
    rng = np.random.default_rng(seed)
    channel_count, name = rng.integers(1, 4), rng.choice(["binary", "qpsk", "qam16"])
    generators = [
        lambda n: apply_channel(
            draw_complex_gaussian(rng, rng.integers(1, 4), channel_count, channel_count),
            rng.choice(build_constellation(name), (n, channel_count)),
        ),
        lambda n: draw_complex_gaussian(rng, n, channel_count),
        lambda n: np.zeros((n, channel_count)),
        lambda n: np.ones((n, channel_count)),
        lambda n: apply_carrier(np.ones((n, channel_count)), rng.uniform(-0.5, 0.5)),
    ]
    order = rng.choice(5, 6, p=[0.6, 0.1, 0.1, 0.1, 0.1])
    x = np.vstack([generators[i](rng.integers(100, 3000)) * rng.choice([1, 1, 1e-9, 1e9]) for i in order])
    parameters = {"order": int(rng.integers(12)), "feedback": int(rng.integers(4))}
    rule = rng.choice(["cma", "radius", "decision"])
    result = run_equalizer(x + 0j, constellation=str(name), rule=str(rule), **parameters)
    assert np.isfinite(result.output).all() and np.isfinite(result.nodes["e"]["snr_db"]).all()
