import numpy as np

import flowbss


def run_node(x, **node):
    return flowbss.run({"nodes": {"n": node}, "edges": ["input -> n -> output"]}, x).output


def test_two_pulses_make_a_nyquist_pulse_within_the_band():
    impulse = np.eye(60, 2)[:, ::-1] + 0j
    y = run_node(impulse, type="PulseShaper", samples_per_symbol=4, rolloff=0.25, span=40)
    pulse = y[:, 1].real
    np.testing.assert_array_equal(y[4:, 0], y[:-4, 1])
    assert pulse.argmax() == 80
    np.testing.assert_allclose(np.convolve(pulse, pulse)[:321:4] / 4, np.arange(81) == 40, atol=2e-3)
    spectrum = abs(np.fft.rfft(pulse, 3200)) ** 2 / 16
    np.testing.assert_allclose(spectrum[[0, 280, 400, 520, 1000]], [1, 1, 0.5, 0, 0], atol=0.01)


def test_the_carrier_has_its_frequency_and_its_linewidth():
    y = run_node(np.ones((40_000, 2)), type="CarrierOffset", frequency=0.01, linewidth=1e-3, phase=1)
    steps = np.angle(y[1:, 0] / y[:-1, 0]) / (2 * np.pi)
    np.testing.assert_allclose(y[0], np.exp(1j))
    np.testing.assert_array_equal(y[:, 0], y[:, 1])
    np.testing.assert_allclose([steps.mean(), 2 * np.pi * steps.var()], [0.01, 1e-3], rtol=0.03)
