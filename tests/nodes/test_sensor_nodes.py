"""PCACounter, ICAStage, Conditioner, Filter and Select, each in isolation."""

import numpy as np
import pytest
from scipy import signal

import flowbss
from flowbss.errors import InputError, NodeError
from flowbss.signals import find_channels
from tests.instantaneous import FAULTS, generate_mixture


def build_graph(node):
    return {"nodes": {"node": node}, "edges": ["input -> node -> output"]}


def run_node(x, node, **options):
    result = flowbss.run(build_graph(node), x, **options)
    return result.output, result.nodes.get("node")


@pytest.mark.parametrize("keep", [None, "auto"])
@pytest.mark.parametrize(
    ("sources", "sensors", "snr_db"),
    [(1, 2, 20), (2, 3, 30), (3, 3, 30), (3, 8, 15), (3, 8, None), (5, 32, 10)],
)
def test_counter_finds_the_source_count(sources, sensors, snr_db, keep):
    for seed in range(4):
        x = generate_mixture(seed, ("uniform",) * sources, 4000, sensors, snr_db)[1]
        y, results = run_node(x + 100, {"type": "PCACounter", "keep": keep})
        assert results["count"] == sources
        assert y.shape[1] == (sources if keep else sensors)


def test_weak_source_is_not_counted_as_noise():
    sources = generate_mixture(0)[0]
    assert run_node(sources * [1, 0.01, 1], {"type": "PCACounter"})[1]["count"] == 3


def test_counter_passes_its_input_through_and_skips_to_start():
    x = generate_mixture(0)[1]
    y, results = run_node(x, {"type": "PCACounter", "start": 3000}, chunk=700)
    np.testing.assert_array_equal(y, x)
    np.testing.assert_allclose(results["eigenvalues"], np.linalg.eigvalsh(np.cov(x[3000:].T, ddof=0))[::-1])
    late = run_node(x, {"type": "PCACounter", "start": len(x)})[1]
    assert late["count"] is None
    assert "start is 8,000" in late["note"]


@pytest.mark.parametrize("distributions", [("binary", "uniform"), ("qpsk", "qpsk")])
def test_learning_rate_selects_equation_29(distributions):
    x, U, expected = generate_mixture(0, distributions, 1000)[1], np.eye(2), []
    for y in x:
        expected.append(z := U @ y)
        U = U + 0.002 * (np.eye(2) - np.outer(np.abs(z) ** 2 * z, z.conj())) @ U
    output, results = run_node(x, {"type": "ICAStage", "learning_rate": 0.002})
    np.testing.assert_allclose(output, expected, atol=1e-10)
    np.testing.assert_allclose(results["unmixing"], U, atol=1e-10)


def test_changing_learning_rate_preserves_the_matrix():
    x, U, expected = generate_mixture(0, ("binary", "uniform"), 1000)[1], np.eye(2), []
    for y, eta in zip(x, np.repeat([2e-3, 1e-4], 500), strict=True):
        expected.append(z := U @ y)
        U = U + eta * (np.eye(2) - np.outer(z**3, z)) @ U
    stream = flowbss.Stream(build_graph({"type": "ICAStage", "learning_rate": 2e-3}), channels=2)
    first_half = stream.push(x[:500])
    stream.set_parameters({"node.learning_rate": 1e-4})
    with pytest.raises(InputError, match="another algorithm"):
        stream.set_parameters({"node.learning_rate": None})
    np.testing.assert_allclose(np.vstack([first_half, stream.push(x[500:])]), expected, atol=1e-10)


def test_batch_results_reproduce_the_output():
    x = generate_mixture(0)[1] + 7
    y, results = run_node(x, {"type": "ICAStage", "rule": "batch"})
    np.testing.assert_allclose((x - results["mean"]) @ results["unmixing"].T, y, atol=1e-9)


@pytest.mark.parametrize("sources", ["all", 2])
def test_results_reproduce_the_output_after_a_counter(sources):
    x = generate_mixture(0)[1] + [200, -50, 7]
    x[:3000] = 0
    result = flowbss.run("unmix", x, overrides={"sources": sources})
    model = result.nodes["ica"]
    np.testing.assert_allclose((x - model["mean"]) @ model["unmixing"].T, result.output, atol=1e-9)


def test_batch_checkpoint_omits_the_report_traces(tmp_path):
    x, path = generate_mixture(0)[1], tmp_path / "fit.npz"
    run_node(x, {"type": "ICAStage", "rule": "batch"}, checkpoint=path)
    with np.load(path) as arrays:
        assert sum(array.nbytes for array in arrays.values()) < x.nbytes / 10


@pytest.mark.parametrize(
    "fault", [name for name in FAULTS if name.startswith(("scale", "off", "sil", "click"))]
)
def test_conditioner_removes_faults_and_preserves_the_signal(fault):
    x = generate_mixture(0)[1]
    y, _ = run_node(FAULTS[fault](x), {"type": "Conditioner"})
    tail, expected = y[-2000:], x[-2000:]
    assert 0.5 < tail.std() < 2
    assert np.std(tail / tail.std() - expected / expected.std()) < 0.05
    assert np.abs(y).max() < 15
    if fault.startswith("silence"):
        assert np.sum(~y.any(axis=1)) > len(y) - len(x) - 32


def test_conditioner_passes_recurring_spikes():
    x = generate_mixture(0, ("sparse", "sparse"), snr_db=40)[1]
    y, results = run_node(x, {"type": "Conditioner"})
    assert results["blanked"] < 10
    assert np.corrcoef(x[2000:, 0], y[2000:, 0])[0, 1] > 0.999


def test_filter_matches_scipy():
    x, node = (
        generate_mixture(0)[1] + 50,
        {"type": "Filter", "highpass": 3, "lowpass": 40, "notch": [50, 100]},
    )
    sections = [
        signal.butter(4, f, band_type, fs=250, output="sos") for f, band_type in ((3, "high"), (40, "low"))
    ]
    sos = np.vstack([*sections, *(signal.tf2sos(*signal.iirnotch(f, f / 2, fs=250)) for f in (50, 100))])
    causal, _ = run_node(x, node, sample_rate=250, chunk=333)
    np.testing.assert_allclose(causal, signal.sosfilt(sos, x - x[0], axis=0), atol=1e-8)
    zero_phase, _ = run_node(x, {**node, "zero_phase": True}, sample_rate=250, chunk=333)
    np.testing.assert_allclose(zero_phase, signal.sosfiltfilt(sos, x, 0, "constant", 3000), atol=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_filter_matches_scipy_for_any_order_band_and_length(seed):
    rng = np.random.default_rng(seed)
    order, frequency = int(rng.integers(1, 17)), float(np.exp(rng.uniform(0, np.log(480))))
    band_type, shape = ("lowpass", "highpass")[seed % 2], (int(10 ** rng.uniform(0.3, 4)), 1 + seed % 5)
    real, imaginary = np.random.default_rng(seed).uniform(-1, 1, (2, *shape))
    x = (real + 1j * imaginary if seed % 3 == 0 else real) + 7
    node = {"type": "Filter", band_type: frequency, "order": order}
    sos, options = signal.butter(order, frequency, band_type, fs=1000, output="sos"), {"sample_rate": 1000}
    causal, _ = signal.sosfilt(sos, x, axis=0, zi=signal.sosfilt_zi(sos)[:, :, None] * x[0])
    np.testing.assert_allclose(run_node(x, node, **options)[0], causal, atol=1e-7)
    _, gains = signal.sosfreqz(sos, 2048)
    result = flowbss.run(build_graph(node), x, **options)
    (plot,) = result.details.build_plots()["node"]
    np.testing.assert_allclose(10 ** (plot.y[:, 0] / 20), abs(gains).clip(1e-4), atol=1e-6)
    zero_phase = signal.sosfiltfilt(sos, np.pad(x, [(50_000, 50_000), (0, 0)], "edge"), 0, None)[
        50_000:-50_000
    ]
    for chunk in 1, 97, None:
        y, _ = run_node(x, {**node, "zero_phase": True}, chunk=chunk, **options)
        np.testing.assert_allclose(y, zero_phase, atol=1e-6)


@pytest.mark.parametrize(
    ("node", "rate", "message"),
    [
        ({"type": "Filter", "highpass": 1}, None, "--sample-rate"),
        ({"type": "Filter", "notch": 60}, 100, "below 50 Hz"),
        ({"type": "Filter", "highpass": 9, "lowpass": 2}, 100, "nothing passes"),
        ({"type": "Select", "channels": [3]}, None, "numbered from 0 to 2"),
        ({"type": "Select", "exclude": [0, 1, 2]}, None, "no channel is left"),
        ({"type": "ICAStage", "rule": "batch", "learning_rate": 0.1}, None, "no batch form"),
    ],
)
def test_invalid_parameters_are_rejected(node, rate, message):
    with pytest.raises(InputError, match=message):
        run_node(generate_mixture(0)[1], node, sample_rate=rate)


def test_select_preserves_the_requested_order():
    x = generate_mixture(0)[1]
    np.testing.assert_array_equal(run_node(x, {"type": "Select", "channels": [2, 0]})[0], x[:, [2, 0]])


def test_find_channels_matches_names_and_indices():
    labels = ("Fp1.", "Cz..", "ECG", "ECG")
    assert find_channels(("cz", "Fp1.", 3), labels, "channels") == [1, 0, 3]
    with pytest.raises(NodeError, match="Did you mean 'Fp1"):
        find_channels(("Fpp1.",), labels, "channels")
    with pytest.raises(NodeError, match="Give an index"):
        find_channels(("ECG",), labels, "channels")
