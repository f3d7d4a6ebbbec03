import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

import flowbss


def generate(samples=1000, seed=0, **parameters):
    graph = {"nodes": {"source": {"type": "Source", **parameters}}, "edges": ["source -> output"]}
    return flowbss.run(graph | {"samples": samples, "seed": seed}).output


@pytest.mark.parametrize(("name", "waveform"), [("square", signal.square), ("sawtooth", signal.sawtooth)])
def test_a_waveform_matches_scipy_s(name, waveform):
    angle = np.unwrap(np.angle(generate(signal="sine", channels=3, complex=True)), axis=0)
    assert len(np.unique(np.diff(angle, axis=0)[0].round(6))) == 3
    assert_allclose(generate(signal=name, channels=3), waveform(angle), atol=1e-9)
    expected = (waveform(angle + np.pi / 2) + 1j * waveform(angle)) / np.sqrt(2)
    assert_allclose(generate(signal=name, channels=3, complex=True), expected, atol=1e-9)


def test_a_chirp_sweeps_up_to_its_frequency_and_repeats():
    x = generate(signal="chirp", frequency=0.4, sweep_length=250, complex=True)[:, 0]
    frequency = np.angle(x[1:] / x[:-1]) / (2 * np.pi)
    assert_allclose(frequency, 0.4 * (np.arange(999) % 250 + 0.5) / 250, atol=1e-9)


@pytest.mark.parametrize("is_complex", [False, True])
def test_an_autoregressive_signal_has_its_poles_and_a_gaussian_innovation(is_complex):
    x = generate(
        50_000, signal="autoregressive", channels=2, poles=[0.9, [-0.5, "0.6+0.7j"]], complex=is_complex
    )
    for channel, poles in zip(x.T, ([0.9], [-0.5, 0.6 + 0.7j, 0.6 - 0.7j]), strict=True):
        innovation = signal.lfilter(np.poly(poles), 1, channel)[3:]
        correlations = [np.vdot(innovation[:-p], innovation[p:]) for p in range(1, 6)]
        assert max(np.abs(correlations)) < 0.02 * np.vdot(innovation, innovation).real
        assert abs(stats.kurtosis(innovation.real)) < 0.1
    assert_allclose(x.var(axis=0), 1, rtol=0.08)


def test_an_autoregressive_signal_is_stationary_from_its_first_sample():
    x = generate(30, signal="autoregressive", channels=1000, poles=[[0.99, "0.9+0.3j"]])
    assert_allclose(x.var(axis=1), 1, rtol=0.15)


def test_default_autoregressive_channels_have_distinct_spectra():
    frequencies, power = signal.welch(generate(20_000, signal="autoregressive", channels=5), axis=0)
    assert np.diff(np.sort(frequencies[power.argmax(axis=0)])).min() > 0.03


def test_a_list_gives_each_channel_its_own_independent_signal():
    names = ["laplace", "laplace", "uniform", "sine", "sine", "square", "sawtooth", "chirp", "autoregressive"]
    x = generate(100_000, signal=names, variance=2)
    assert_allclose(x.T @ x / len(x), 2 * np.eye(len(names)), atol=0.08)
    assert_allclose(stats.kurtosis(x), [3, 3, -1.2, -1.5, -1.5, -2, -1.2, -1.5, 0], atol=0.3)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"signal": ["sine", "square"], "channels": 3}, "lists 2 signals"),
        ({"signal": ["sine", "sqare"]}, "Did you mean 'square'"),
        ({"signal": "sine", "poles": 0.5}, "goes with signal: autoregressive"),
        ({"signal": "autoregressive", "poles": 1}, "magnitude below 1"),
        ({"signal": "autoregressive", "poles": [0.9, 0.5]}, "one list for all"),
    ],
)
def test_inconsistent_parameters_are_rejected(parameters, message):
    with pytest.raises(flowbss.InputError, match=message):
        generate(**parameters)
