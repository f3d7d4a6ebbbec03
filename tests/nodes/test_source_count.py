"""PCACounter's count, against the truth and against the minimum description length (MDL) estimate."""

import numpy as np
import pytest
from scipy.signal import lfilter

import flowbss
from flowbss.dsp import pca
from flowbss.dsp.source_count import count_sources
from tests.instantaneous import GENERATORS, read_eeg, read_fetal_leads


def generate_sensors(seed, sources, sensors, snr_db, noise="equal", distribution="uniform", samples=5000):
    """A random mixture. Unequal noise powers span 12 dB."""
    rng = np.random.default_rng([seed, sources, sensors])
    s = np.column_stack([GENERATORS[distribution](rng, samples) for _ in range(sources)])

    def draw_normal(*shape):
        return rng.normal(size=shape) + (1j * rng.normal(size=shape) if np.iscomplexobj(s) else 0)

    x = s @ draw_normal(sources, sensors)
    n = rng.laplace(size=x.shape) if noise == "laplace" else draw_normal(*x.shape)
    levels = {"equal snr": x.std(axis=0), "unequal": x.std() * 10 ** rng.uniform(-0.3, 0.3, sensors)}
    return x + n / n.std() * levels.get(noise, x.std()) * 10 ** (-snr_db / 20)


def estimate_count(x):
    principal = pca.compute_principal_axes(pca.compute_covariance(x - x.mean(axis=0)))
    return count_sources(principal, len(x), x[:8192])


def estimate_mdl_count(x):
    """Wax and Kailath's criterion."""
    (length, m), eigenvalues = x.shape, np.linalg.eigvalsh(np.cov(x.T))[::-1]
    lengths = [
        length * ((m - k) * np.log(eigenvalues[k:].mean()) - np.log(eigenvalues[k:]).sum())
        + k * (2 * m - k + np.isrealobj(x)) / 2 * np.log(length)
        for k in range(m)
    ]
    return np.argmin(lengths)


def run_counter(x, **parameters):
    nodes = {"counter": {"type": "PCACounter", **parameters}}
    return flowbss.run({"nodes": nodes, "edges": ["input -> counter -> output"]}, x)


@pytest.mark.parametrize("distribution", ["uniform", "gaussian", "qpsk"])
@pytest.mark.parametrize("noise", ["equal", "equal snr", "unequal"])
@pytest.mark.parametrize(
    ("sources", "sensors", "snr_db"), [(1, 3, 50), (2, 3, 50), (2, 4, 50), (3, 8, 5), (3, 8, 60), (5, 24, 0)]
)
def test_count_is_right_for_any_sensor_noise(sources, sensors, snr_db, noise, distribution):
    mixtures = (generate_sensors(seed, sources, sensors, snr_db, noise, distribution) for seed in range(8))
    assert [estimate_count(x) for x in mixtures].count(sources) >= 7


@pytest.mark.parametrize(("sources", "sensors"), [(2, 3), (3, 5), (6, 8)])
def test_count_matches_mdl_in_equal_noise_at_low_snr(sources, sensors):
    mixtures = [generate_sensors(seed, sources, sensors, 5) for seed in range(40)]
    count, mdl_count = (sum(f(x) == sources for x in mixtures) for f in (estimate_count, estimate_mdl_count))
    assert count >= mdl_count - 2


@pytest.mark.parametrize("distribution", ["uniform", "laplace", "qpsk"])
@pytest.mark.parametrize("sources", [2, 3, 8])
def test_count_needs_no_spare_sensor(sources, distribution):
    mixtures = (generate_sensors(seed, sources, sources, 80, "equal", distribution) for seed in range(8))
    assert [estimate_count(x) for x in mixtures] == [sources] * 8


def test_colored_gaussian_sources_are_not_noise():
    rng = np.random.default_rng(0)
    s = np.column_stack([lfilter([1], [1, -pole], rng.normal(size=5000)) for pole in (0.5, 0.7, 0.9)])
    assert estimate_count(s @ (np.eye(3) + 0.4)) == 3


def test_flat_floor_may_be_non_gaussian():
    assert [estimate_count(generate_sensors(seed, 3, 8, 10, "laplace")) for seed in range(5)] == [3] * 5


def test_count_ignores_reference_dead_channel_and_silence():
    x = generate_sensors(0, 3, 12, 20, "unequal")
    x = np.column_stack([x - x.mean(axis=1, keepdims=True), np.zeros(len(x))])
    assert run_counter(np.vstack([0 * x[:1000], x])).nodes["counter"]["count"] == 3


def test_white_noise_has_no_source_and_auto_keeps_it_all():
    result = run_counter(np.random.default_rng(0).normal(size=(4000, 4)), keep="auto")
    assert (result.nodes["counter"]["count"], result.output.shape[1]) == (0, 4)


@pytest.mark.parametrize("rule", ["natural", "standard"])
@pytest.mark.parametrize("snr_db", [10, 15, 30])
def test_count_after_the_decorrelator(rule, snr_db):
    overrides = {"noise.snr_db": snr_db, "decorrelator.rule": rule}
    runs = (flowbss.run("fir-decorrelation", overrides=overrides, seed=seed) for seed in range(5))
    assert [run.nodes["counter"]["count"] for run in runs] == [2] * 5


def test_count_on_real_recordings(data):
    assert run_counter(read_fetal_leads(data), keep="auto").output.shape[1] == 6
    assert run_counter(read_eeg(data / "eeg" / "64_channels.edf")[0], keep="auto").output.shape[1] == 64
