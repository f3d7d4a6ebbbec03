import functools

import numpy as np
import pytest
from scipy.signal import lfilter

import flowbss
from flowbss.errors import InputError
from tests.instantaneous import (
    FAULTS,
    compute_fetal_snr_db,
    compute_sinr_db,
    generate_mixture,
    read_fetal_leads,
)

for_both_graphs = pytest.mark.parametrize("graph", ["unmix", "unmix-live"])


@functools.cache
def measure_final_sinr_db(graph, fault, seed):
    sources, x = generate_mixture(seed, samples=12000, snr_db=40)
    return compute_sinr_db(
        flowbss.run(graph, FAULTS[fault](x) if fault else x).output[-3000:], sources[-3000:]
    )


@for_both_graphs
@pytest.mark.parametrize("fault", FAULTS)
def test_recording_faults_cost_under_2_db(graph, fault):
    for seed in range(2):
        assert measure_final_sinr_db(graph, fault, seed) > measure_final_sinr_db(graph, None, seed) - 2 > 28


@for_both_graphs
@pytest.mark.parametrize(
    ("x", "overrides", "message"),
    [
        (generate_mixture(0, samples=20)[1], {}, "[Tt]oo few samples"),
        (generate_mixture(0, samples=500)[1].T, {}, "channels x samples"),
        (generate_mixture(0)[1], {"sources": 4}, r"more sources \(4\) than sensors \(3\)"),
        (generate_mixture(0)[1][:, :1], {}, "has 1 channel"),
    ],
)
def test_invalid_input_is_rejected(graph, x, overrides, message):
    with pytest.raises(InputError, match=message):
        flowbss.run(graph, x, overrides=overrides)


def test_source_count_above_the_rank_is_rejected():
    with pytest.raises(InputError, match="have rank 3"):
        flowbss.run("unmix", FAULTS["duplicated channel"](generate_mixture(0)[1]), overrides={"sources": 4})


def test_silent_input_is_reported():
    with pytest.raises(InputError, match="silent"):
        flowbss.run("unmix", np.ones((1000, 2)))
    with pytest.warns(UserWarning, match="silent"):
        flowbss.run("unmix-live", np.ones((1000, 2)))


@for_both_graphs
@pytest.mark.parametrize("pole", [0, 0.9])
def test_gaussian_sources_raise_a_warning(graph, pole):
    for seed, channels in enumerate([2, 3, 8]):
        x = lfilter([1], [1, -pole], generate_mixture(seed, ("gaussian",) * channels, 5000)[1], axis=0)
        with pytest.warns(UserWarning, match="No separation"):
            assert "No separation" in flowbss.run(graph, x).nodes["ica"]["warning"]


@for_both_graphs
@pytest.mark.parametrize("distributions", [("uniform", "uniform"), ("laplace", "gaussian"), ("sine", "sine")])
def test_separable_sources_raise_no_warning(graph, distributions):
    for seed in range(3):
        x = generate_mixture(seed, distributions, 3000, sensors=4, snr_db=20)[1]
        assert "warning" not in flowbss.run(graph, x).nodes["ica"]


@for_both_graphs
def test_piecewise_constant_sources_are_not_treated_as_silence(graph):
    sources = np.repeat(generate_mixture(0, ("binary", "uniform"), 300)[0], 50, axis=0)
    y = flowbss.run(graph, sources @ [[1, 0.5], [0.3, 1]]).output
    assert compute_sinr_db(y[-5000:], sources[-5000:]) > 20


@for_both_graphs
def test_sources_sets_the_output_count(graph):
    sources, x = generate_mixture(0, sensors=8, snr_db=30)
    y = flowbss.run(graph, x.astype(np.float32), overrides={"sources": 3}).output
    assert (y.shape, y.dtype) == (sources.shape, np.float32)
    assert compute_sinr_db(y[-3000:], sources[-3000:]) > 25


def test_saved_matrices_map_sensors_to_components_and_back(tmp_path):
    x = generate_mixture(0, sensors=5)[1] + 7
    files = {f"ica.save_{name}": str(tmp_path / f"{name}.npy") for name in ("mixing", "unmixing")}
    result = flowbss.run("unmix", x, overrides=files)
    mixing, unmixing = (np.load(path) for path in files.values())
    np.testing.assert_array_equal(mixing, result.nodes["ica"]["mixing"])
    np.testing.assert_allclose((x - x.mean(axis=0)) @ unmixing.T, result.output, atol=1e-9)
    np.testing.assert_allclose(result.output @ mixing.T + x.mean(axis=0), x, atol=1e-9)
    assert (np.diff(result.nodes["ica"]["share"]) < 0).all()


@pytest.mark.parametrize("rate", [None, 250])
def test_fetal_ecg_is_recovered(data, rate):
    result = flowbss.run("unmix", read_fetal_leads(data), sample_rate=rate)
    assert compute_fetal_snr_db(result.output) > 7
    assert "warning" not in result.nodes["ica"]


def test_matrix_file_never_overwrites_the_input(tmp_path):
    np.save(path := tmp_path / "x.npy", generate_mixture(0)[1])
    with pytest.raises(InputError, match="would overwrite"):
        flowbss.run("unmix", path, overrides={"ica.save_mixing": str(path)})


def test_drift_does_not_bias_the_fit():
    for seed in range(4):
        sources, x = generate_mixture(seed, ("laplace",) * 3)
        drift = np.random.default_rng(seed + 50).normal(size=x.shape).cumsum(axis=0) / 50
        assert compute_sinr_db(x @ flowbss.run("unmix", x + drift).nodes["ica"]["unmixing"].T, sources) > 20


def test_slow_sources_are_not_treated_as_drift():
    for seed in range(4):
        sources, x = generate_mixture(seed, ("uniform", "laplace"))
        slow = np.sin(np.arange(len(x)) / (100 + 50 * seed))
        x = (
            np.column_stack([x, x[:, 0]])
            + np.outer(slow, [1, 0.5, -1])
            + 0.01 * generate_mixture(9, ("gaussian",) * 3)[0]
        )
        assert compute_sinr_db(flowbss.run("unmix", x).output, np.column_stack([sources, slow])) > 25


@pytest.mark.parametrize("amplitude", [1, 5, 100])
def test_baseline_jump_does_not_bias_the_fit(amplitude):
    for seed in range(4):
        sources, x = generate_mixture(seed, snr_db=40)
        rng = np.random.default_rng(seed)
        jump = np.outer(np.arange(len(x)) > rng.integers(1000, 7000), amplitude * rng.normal(size=3))
        assert compute_sinr_db(x @ flowbss.run("unmix", x + jump).nodes["ica"]["unmixing"].T, sources) > 25


@pytest.mark.parametrize("waveform", [lambda t: t, lambda t: t > 0.4, lambda t: np.exp(-5 * t)])
def test_linearly_independent_ramp_step_or_decay_is_a_source(waveform):
    for seed in range(4):
        sources, x = generate_mixture(seed, ("uniform", "laplace"), sensors=3, snr_db=40)
        slow = waveform(np.linspace(0, 1, len(x))) * 1.0
        x = x + np.outer(slow / slow.std(), np.linalg.svd(x[:99])[2][-1] + 0.2)
        assert compute_sinr_db(flowbss.run("unmix", x).output, np.column_stack([sources, slow])) > 25


def test_sample_index_column_does_not_degrade_separation():
    sources, x = generate_mixture(0)
    assert compute_sinr_db(flowbss.run("unmix", np.column_stack([x, range(len(x))])).output, sources) > 30


def test_stream_output_equals_run_output():
    x = generate_mixture(0, samples=3000)[1]
    stream = flowbss.Stream("unmix-live", channels=3)
    pushed = [stream.push(chunk) for chunk in np.split(x, [1, 2, 33, 700, 701, 2048])]
    np.testing.assert_allclose(np.concatenate(pushed), flowbss.run("unmix-live", x).output, atol=1e-9)


@pytest.mark.parametrize("gain", [1, 0.01, 100])
@pytest.mark.parametrize("distributions", [("uniform", "uniform"), ("qpsk", "complex laplace")])
def test_online_fit_tracks_an_abrupt_change(distributions, gain):
    for seed in range(3):
        (first, before), (second, after) = (
            generate_mixture(seed, distributions, 9000),
            generate_mixture(seed + 100, distributions, 9000),
        )
        y = flowbss.run("unmix-live", np.concatenate([before, gain * after])).output
        assert compute_sinr_db(y[1000:9000], first[1000:]) > 25  # Order and sign persist across fits.
        assert compute_sinr_db(y[-2000:], second[-2000:]) > 25


def test_online_fit_tracks_a_slow_rotation():
    sources = generate_mixture(0, ("uniform", "laplace"), 30000)[0]
    rotated = (sources @ [1, 1j]) * np.exp(2e-5j * np.arange(len(sources)))
    y = flowbss.run("unmix-live", np.column_stack([rotated.real, rotated.imag])).output
    assert compute_sinr_db(y[10000:], sources[10000:]) > 18
