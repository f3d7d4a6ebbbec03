"""Sources, channels and noise, against their definitions and scipy."""

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose
from scipy import signal, stats

import flowbss
from tests.helpers import build_chain, generate_noise, run_node


def generate_source(samples=50_000, seed=0, sample_rate=None, **parameters):
    graph = {"nodes": {"source": {"type": "Source", **parameters}}, "edges": ["source -> output"]}
    return flowbss.run(graph, samples=samples, seed=seed, sample_rate=sample_rate).output


def filter_with_scipy(taps, x):
    outputs, inputs = taps.shape[1:]
    return np.array(
        [sum(signal.lfilter(taps[:, i, j], 1, x[:, j]) for j in range(inputs)) for i in range(outputs)]
    ).T


@pytest.mark.parametrize(
    ("name", "distribution"),
    [("uniform", stats.uniform(-1, 2)), ("gaussian", stats.norm()), ("laplace", stats.laplace(0, 0.5**0.5))],
)
def test_continuous_sources_have_their_distribution_and_are_independent(name, distribution):
    x = generate_source(signal=name, channels=2)
    assert stats.kstest(x.ravel(), distribution.cdf).pvalue > 1e-3
    assert abs(np.corrcoef([x[1:, 0], x[1:, 1], x[:-1, 0]]) - np.eye(3)).max() < 0.02


@pytest.mark.parametrize(
    ("parameters", "points"),
    [
        ({"signal": "binary"}, [-1, 1]),
        ({"signal": "pam"}, np.array([-3, -1, 1, 3]) / 5**0.5),
        ({"signal": "qpsk"}, np.array([-1 - 1j, -1 + 1j, 1 - 1j, 1 + 1j]) / 2**0.5),
        ({"signal": "psk", "symbols": 3}, np.exp(2j * np.pi * np.array([2, 1, 0]) / 3)),
        ({"signal": "16-QAM"}, [(a + 1j * b) / 10**0.5 for a in (-3, -1, 1, 3) for b in (-3, -1, 1, 3)]),
    ],
)
def test_digital_sources_use_their_symbols_equally(parameters, points):
    symbols, counts = np.unique(generate_source(**parameters).round(12), return_counts=True)
    assert_allclose(symbols, points, atol=1e-9)
    assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("name", ["binary", "uniform", "gaussian", "laplace", "pam8", "qam32", "sine"])
def test_variance_sets_the_mean_power(name, is_complex):
    x = generate_source(signal=name, variance=2.5, channels=2, complex=is_complex)
    assert_allclose(np.mean(abs(x) ** 2, axis=0), 2.5, rtol=0.04)


def test_sines_have_their_frequencies_in_hertz():
    x = generate_source(1000, sample_rate=1000, signal="sine", channels=2, frequency=[50, 120])
    assert abs(np.fft.rfft(x, axis=0)).argmax(axis=0).tolist() == [50, 120]


def test_each_node_has_its_own_random_stream():
    expected = flowbss.run("fir-decorrelation", samples=100, seed=4).signals["noise"]
    document = flowbss.load("fir-decorrelation").document
    nodes = {"extra": {"type": "Source", "channels": 2}, **document["nodes"]}
    signals = flowbss.run({**document, "nodes": nodes}, samples=100, seed=4).signals
    assert_allclose(signals["noise"], expected)
    assert (signals["extra"] != signals["source"]).any()
    assert (flowbss.run("fir-decorrelation", samples=100, seed=5).signals["noise"] != expected).all()


@pytest.mark.parametrize("is_complex", [False, True])
def test_noise_has_its_snr_on_each_channel(is_complex):
    x = generate_noise(0, (50_000, 2), is_complex) * [1e-3, 40]
    added_noise = run_node(x, "NoiseAdder", snr_db=13) - x
    assert_allclose(10 * np.log10(x.var(axis=0) / added_noise.var(axis=0)), 13, atol=0.15)
    assert_allclose((run_node(x, "NoiseAdder", variance=0.3) - x).var(axis=0), 0.3, rtol=0.03)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("lags", [1, 9, 256, 700])
def test_the_fir_channel_agrees_with_scipy(lags, is_complex):
    taps, x = generate_noise(1, (lags, 3, 2), is_complex), generate_noise(2, (1500, 2))
    for chunk in None, 5, 400:
        y = flowbss.run(build_chain(channel={"type": "FIRChannel", "taps": taps}), x, chunk=chunk).output
        assert_allclose(y, filter_with_scipy(taps, x), atol=1e-10)


def test_sparse_dense_and_stored_taps_agree(tmp_path):
    taps, x = np.zeros((5001, 2, 2)), generate_noise(0, (6000, 2))
    taps[[0, 3, 5000]] = generate_noise(1, (3, 2, 2))
    np.save(tmp_path / "taps.npy", taps)
    for parameter in {lag: taps[lag].tolist() for lag in (0, 3, 5000)}, str(tmp_path / "taps.npy"):
        assert_allclose(run_node(x, "FIRChannel", taps=parameter), filter_with_scipy(taps, x), atol=1e-10)


def test_room_responses_come_from_a_wav_file_for_each_source(tmp_path):
    taps, x = generate_noise(0, (900, 3, 2)), generate_noise(1, (4000, 2))
    taps[700:, :, 1] = 0
    paths = [tmp_path / "a.wav", tmp_path / "b.wav"]
    soundfile.write(paths[0], taps[:, :, 0], 8000, "DOUBLE")
    soundfile.write(paths[1], taps[:700, :, 1], 8000, "DOUBLE")
    graph = build_chain(room={"type": "FIRChannel", "taps": paths})
    assert_allclose(flowbss.run(graph, x, sample_rate=8000).output, filter_with_scipy(taps, x), atol=1e-10)
    with pytest.raises(flowbss.InputError, match="8000 Hz and the signal at 16000 Hz"):
        flowbss.run(graph, x, sample_rate=16000)


@pytest.mark.parametrize("lags", [4, 300])
@pytest.mark.parametrize("duration", [0, 200])
def test_a_channel_jumps_or_drifts(lags, duration):
    old, new, x = generate_noise(0, (lags, 2, 2)), generate_noise(1, (3, 2, 2)), generate_noise(2, (900, 2))
    y = run_node(x, "FIRChannel", taps=old, new_taps=new, change_at=500, change_over=duration)
    weight = np.interp(np.arange(900), [499, 499 + max(duration, 1)], [0, 1])[:, None]
    assert_allclose(
        y, (1 - weight) * filter_with_scipy(old, x) + weight * filter_with_scipy(new, x), atol=1e-10
    )


def test_random_taps_follow_the_seed_and_have_unit_energy():
    impulse = np.eye(8, 1)
    graph = build_chain(channel={"type": "FIRChannel", "taps": "random", "order": 5, "sensors": 400})
    first, same, other = (flowbss.run(graph, impulse, seed=seed).output for seed in (1, 1, 2))
    assert (first == same).all() and (first[:6] != other[:6]).all() and not first[6:].any()
    assert (first**2).sum(axis=0).mean() == pytest.approx(1, rel=0.1)


def test_the_state_space_channel_agrees_with_scipy():
    A, B, C, D, L = (
        generate_noise(seed, shape) for seed, shape in enumerate([(4, 4), (4, 2), (3, 4), (3, 2), (4, 1)])
    )
    nodes = {
        "channel": {"type": "StateSpaceChannel", "A": 0.4 * A, "B": B, "C": C, "D": D, "L": L},
        "v": {"type": "Source", "signal": "gaussian"},
    }
    s = generate_noise(9, (500, 2))
    result = flowbss.run(
        {"nodes": nodes, "edges": ["input -> channel -> output", "v -> channel.disturbance"]}, s
    )
    system = (0.4 * A, np.hstack([B, L]), C, np.hstack([D, np.zeros((3, 1))]), 1)
    assert_allclose(result.output, signal.dlsim(system, np.hstack([s, result.signals["v"]]))[1], atol=1e-10)


@pytest.mark.parametrize(("ar", "ma"), [([2, -0.8, 0.3], [0.5, 1]), ([1, 0.5], None), (None, [1, 2, 3, 4])])
def test_an_arma_channel_agrees_with_lfilter(ar, ma):
    s = generate_noise(0, (300, 1))
    expected = signal.lfilter(ma or 1, ar or 1, s, axis=0)
    assert_allclose(run_node(s, "StateSpaceChannel", ar=ar, ma=ma), expected, atol=1e-10)


def test_gain_sum_merge_and_split_equal_numpy():
    x, matrix = generate_noise(0, (50, 3)), generate_noise(1, (2, 2), is_complex=True)
    nodes = {
        "split": {"type": "Split", "first": 2},
        "mix": {"type": "Gain", "gain": matrix},
        "half": {"type": "Gain", "gain": 0.5},
        "merge": {"type": "Merge"},
        "sum": {"type": "Sum", "weights": [2, -1]},
    }
    edges = [
        "input -> split",
        "split.rest -> half -> merge",
        "split -> mix -> merge -> sum -> output",
        "input -> sum",
    ]
    expected = 2 * np.hstack([0.5 * x[:, 2:], x[:, :2] @ matrix.T]) - x
    assert_allclose(flowbss.run({"nodes": nodes, "edges": edges}, x).output, expected)


@pytest.mark.parametrize(
    ("node", "parameter", "old", "new"),
    [
        ("Gain", "gain", 1, 3),
        ("Sum", "weights", [1], [-2]),
        ("NoiseAdder", "snr_db", 30, 10),
        ("NoiseAdder", "variance", 0, 2),
    ],
)
def test_a_tuned_node_continues_as_if_it_had_always_had_the_new_value(node, parameter, old, new):
    x = generate_noise(0, (200, 2))
    stream = flowbss.Stream(build_chain(node={"type": node, parameter: old}), 2)
    stream.push(x[:100])
    stream.set_parameters({f"node.{parameter}": new})
    assert_allclose(stream.push(x[100:]), run_node(x, node, **{parameter: new})[100:])
