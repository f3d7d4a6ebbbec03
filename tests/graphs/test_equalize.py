import numpy as np
import pytest

import flowbss
from flowbss.dsp.constellations import build_constellation
from tests.graphs.convolutive import compute_mse_db, compute_supervised_mse_db, simulate_paper_2
from tests.graphs.links import (
    CHANNELS,
    IMPAIRMENTS,
    apply_carrier,
    draw_complex_gaussian,
    draw_optical_channel,
    measure_error_db,
    simulate_link,
    transmit_symbols,
)


def run_equalize(x, **overrides):
    return flowbss.run("equalize", x, overrides=overrides, save=["equalizer.decisions"])


@pytest.mark.parametrize("seed", range(3))
def test_paper_2_reaches_19_db_and_the_spare_output_has_no_source(seed):
    s, x = simulate_paper_2(seed)
    result = run_equalize(x)
    assert measure_error_db(s, result.output, 10_000).max() < -19
    assert result.nodes["equalizer"]["stage"] == ["deciding", "deciding", "searching"]
    assert "output 2" in result.nodes["equalizer"]["note"]
    assert measure_error_db(s, result.output[:, 2:], 10_000).min() > -0.1
    assert measure_error_db(s, result.signals["equalizer.decisions"], 10_000).max() < -100


@pytest.mark.filterwarnings("ignore:.*often wrong")
@pytest.mark.parametrize("name", ["qpsk", "qam16"])
@pytest.mark.parametrize("channel", CHANNELS)
def test_comes_within_1_db_of_the_supervised_filter(channel, name):
    s, x = simulate_link(7, channel, name, 34_000)
    errors = measure_error_db(s, run_equalize(x, constellation=name).output, 30_000)
    assert (errors - compute_supervised_mse_db(s, x, 24, 26_000)).max() < 1


@pytest.mark.parametrize("impairment", IMPAIRMENTS)
def test_an_impairment_leaves_it_within_2_db_of_the_supervised_filter(impairment):
    s, x = simulate_link(3, "optical", "qam16", 19_000)
    errors = measure_error_db(
        s, run_equalize(IMPAIRMENTS[impairment](x), constellation="qam16").output, 17_000
    )
    assert (errors - compute_supervised_mse_db(s, x, 24, 15_000)).max() < 2


@pytest.mark.parametrize("name", ["binary", "pam4", "psk8", "qam32", "qam64"])
def test_decides_every_symbol_of_each_constellation_under_a_carrier_offset(name):
    rng = np.random.default_rng(1)
    s, x = transmit_symbols(rng, name, draw_optical_channel(rng), 10_000, snr_db=33)
    result = run_equalize(apply_carrier(x, -0.01), constellation=name)
    decisions = result.signals["equalizer.decisions"]
    assert np.isin(decisions, build_constellation(name)).all()
    assert measure_error_db(s, decisions, 8000).max() < -100
    np.testing.assert_allclose(result.nodes["equalizer"]["carrier_offset"], -0.01, atol=2e-4)


def test_reports_the_measured_snr():
    s, x = simulate_link(2, "decaying", "qpsk", 10_000)
    result = run_equalize(x)
    measured = np.sort(-measure_error_db(s, result.output, 8000))
    np.testing.assert_allclose(np.sort(result.nodes["equalizer"]["snr_db"]), measured, atol=0.7)


def test_a_source_that_starts_late_gets_the_spare_output():
    rng = np.random.default_rng(4)
    taps = draw_optical_channel(rng)
    s, x = transmit_symbols(rng, "qpsk", taps, 28_000)
    x[:20_000] = transmit_symbols(rng, "qpsk", taps[:, :, :1], 20_000)[1]
    assert measure_error_db(s, run_equalize(x).output, 26_000).max() < -18


def test_an_output_whose_source_stops_does_not_take_the_other():
    rng = np.random.default_rng(5)
    taps = draw_optical_channel(rng)
    s, x = transmit_symbols(rng, "qpsk", taps[:, :, :1], 14_000)
    x[:6000] = transmit_symbols(rng, "qpsk", taps, 6000)[1]
    y = run_equalize(x).output
    worse, better = sorted((measure_error_db(s, y[:, [i]], 12_000)[0] for i in range(2)), reverse=True)
    assert worse > -0.5 and better < -20


def test_warns_when_there_is_no_digital_signal():
    with pytest.warns(UserWarning, match="has no source"):
        run_equalize(draw_complex_gaussian(np.random.default_rng(0), 5000, 2))


def test_warns_when_the_constellation_is_wrong():
    with pytest.warns(UserWarning, match=r"often wrong. Check constellation \(qpsk\)"):
        run_equalize(simulate_link(0, "optical", "qam16", 6000)[1])


def test_is_causal():
    _, x = simulate_link(1, "decaying", "qpsk", 4000)
    stream = flowbss.Stream("equalize", channels=2, dtype=complex)
    chunks = [stream.push(chunk) for chunk in np.split(x, [1, 1000, 1024, 1025, 3000])]
    assert [len(chunk) for chunk in chunks] == [1, 999, 24, 1, 1975, 1000]
    np.testing.assert_allclose(np.vstack(chunks), run_equalize(x).output, atol=1e-9)


@pytest.mark.parametrize("samples_per_symbol", [2, 4])
def test_the_simulated_link_has_no_symbol_errors(samples_per_symbol):
    overrides = {"samples_per_symbol": samples_per_symbol, "mse.start": 8000, "ser.start": 8000}
    result = flowbss.run("radio-link", samples=10_000, overrides=overrides, save=["source"])
    assert result.output.shape == (10_000, 2)
    assert compute_mse_db(result.signals["source"], result.output, 8000, delays=40).max() < -21
    assert max(result.nodes["ser"]["rate"]) == 0
