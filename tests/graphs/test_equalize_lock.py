"""The carrier's ambiguity, and signals that are hard to acquire."""

import numpy as np
import pytest

import flowbss
from flowbss.dsp.constellations import build_constellation
from tests.graphs.convolutive import add_noise
from tests.graphs.links import (
    apply_carrier,
    design_pulse,
    measure_error_db,
    measure_packet_error_db,
    simulate_link,
    simulate_packets,
    transmit_waveform,
)


def run_equalize(x, name, samples_per_symbol):
    result = flowbss.run(
        "equalize", x, overrides={"constellation": name, "samples_per_symbol": samples_per_symbol}
    )
    return result.output, result.nodes["equalizer"]


def draw_symbols(rng, name, *shape):
    return rng.choice(build_constellation(name), shape)


@pytest.mark.filterwarnings("ignore:.*often wrong")
@pytest.mark.parametrize(
    ("name", "samples_per_symbol", "offset"),
    [
        ("binary", 2, 0.3),
        ("pam4", 3, -0.7),
        ("qpsk", 2, -0.2),
        ("qpsk", 4, 1.3),
        ("psk8", 2, 0.1),
        ("qam16", 2, 0.25),
        ("qam16", 2, 0.01),
        ("qam64", 2, -0.35),
    ],
)
def test_the_spectrum_resolves_the_carrier(name, samples_per_symbol, offset):
    rng = np.random.default_rng(0)
    s = draw_symbols(rng, name, 11_000 if name == "qam64" else 6000, 2)
    x = add_noise(rng, transmit_waveform(rng, s, design_pulse(samples_per_symbol), samples_per_symbol), 30)
    y, results = run_equalize(apply_carrier(x, offset / samples_per_symbol), name, samples_per_symbol)
    assert measure_error_db(s, y, len(s) - 1000).max() < -15
    np.testing.assert_allclose(results["carrier_offset"], offset, atol=1e-3)
    assert not results["carrier_ambiguity"].any() and "note" not in results


def test_each_source_gets_its_own_carrier():
    rng = np.random.default_rng(1)
    s = draw_symbols(rng, "qpsk", 5000, 2)
    first, second = (transmit_waveform(rng, s * mask, design_pulse(2), 2) for mask in np.eye(2))
    y, results = run_equalize(
        add_noise(rng, apply_carrier(first, 0.1) + apply_carrier(second, -0.08), 25), "qpsk", 2
    )
    assert measure_error_db(s, y, 4000).max() < -15
    np.testing.assert_allclose(np.sort(results["carrier_offset"]), [-0.16, 0.2], atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_a_spectrum_without_band_edges_leaves_a_small_offset_unchanged(seed):
    rng = np.random.default_rng(seed)
    s = draw_symbols(rng, "qpsk", 4000, 1)
    x = add_noise(rng, transmit_waveform(rng, s, [1, 0], 2), 25)
    y, results = run_equalize(apply_carrier(x, 0.002), "qpsk", 2)
    assert measure_error_db(s, y, 3000).max() < -15
    assert results["carrier_ambiguity"] == 0.25


def test_reports_the_ambiguity_at_one_sample_a_symbol():
    _, results = run_equalize(apply_carrier(simulate_link(0, "optical", "qpsk", 3000)[1], 0.2), "qpsk", 1)
    np.testing.assert_allclose(results["carrier_offset"], 0.2 - 0.25, atol=1e-3)
    assert results["carrier_ambiguity"].tolist() == [0.25, 0.25]
    assert "modulo 1/4 of the symbol rate" in results["note"]


@pytest.mark.parametrize(("sources", "span"), [(1, 12), (1, 24), (2, 12)])
def test_locks_on_noise_free_qam64(sources, span):
    rng = np.random.default_rng(2)
    s = draw_symbols(rng, "qam64", 11_000, sources)
    y, _ = run_equalize(transmit_waveform(rng, s, design_pulse(3, span=span), 3), "qam64", 3)
    assert measure_error_db(s, y, 10_000).max() < -35


@pytest.mark.parametrize(
    ("name", "sources", "offset"),
    [("binary", 1, 0.002), ("qpsk", 2, 0.002), ("qam16", 1, 0.002), ("qam16", 1, -0.2)],
)
def test_locks_on_short_packets_and_keeps_their_phase(name, sources, offset):
    s, x = simulate_packets(0, name, sources, 16_000, offset=offset)
    y, results = run_equalize(x, name, 2)
    assert measure_packet_error_db(s, y, 10_000) < -16
    assert results["stage"] == ["deciding"] * sources
    np.testing.assert_allclose(results["carrier_offset"], offset, atol=1e-4)


def test_a_packet_with_a_new_phase_is_decided_after_64_symbols():
    s, x = simulate_packets(0, "qam16", 1, 20_000)
    starts = np.flatnonzero(np.diff(s[:, 0] != 0, prepend=True) & (s[:, 0] != 0))
    for start in starts[1:]:
        x[2 * (start - 100) :] *= np.exp(0.7j)
    y, _ = run_equalize(x, "qam16", 2)
    for start in starts[4:-1]:
        assert measure_packet_error_db(s[: start + 600], y, start + 64) < -20


def test_tracks_a_continuous_signal_after_packets():
    s, x = simulate_packets(0, "qpsk", 1, 20_000, length=2000)
    is_gap = (np.arange(len(x)) % 4000 >= 1000) & (np.arange(len(x)) < 20_000)
    x[is_gap] *= 0.03
    x[30_000:] *= 1.5
    y, _ = run_equalize(x, "qpsk", 2)
    assert measure_error_db(s, y, 18_000) < -20
    assert np.mean(np.abs(y[18_000:]) ** 2) == pytest.approx(1, abs=0.05)


def test_packets_do_not_depend_on_chunks_or_checkpoints(tmp_path):
    _, x = simulate_packets(0, "qpsk", 1, 12_000, offset=0.2)
    options = {"overrides": {"constellation": "qpsk", "samples_per_symbol": 2}, "dtype": complex}
    stream = flowbss.Stream("equalize", 1, **options)
    chunks = [stream.push(chunk) for chunk in np.array_split(x[:17_001], 301)]
    stream.checkpoint(tmp_path / "packets.ckpt")
    resumed = flowbss.Stream("equalize", 1, resume=tmp_path / "packets.ckpt", **options)
    np.testing.assert_allclose(
        np.vstack([*chunks, resumed.push(x[17_001:])]), run_equalize(x, "qpsk", 2)[0], atol=1e-6
    )


def test_finds_a_source_45_db_below_another():
    rng = np.random.default_rng(3)
    s = draw_symbols(rng, "qpsk", 6000, 2)
    y, _ = run_equalize(
        add_noise(rng, transmit_waveform(rng, s * [1, 0.0056], design_pulse(2), 2), 75), "qpsk", 2
    )
    assert measure_error_db(s, y, 5000).max() < -20


def test_follows_a_carrier_jump_that_the_loop_does_not_see():
    rng = np.random.default_rng(6)
    s = draw_symbols(rng, "qpsk", 12_000, 1)
    x = add_noise(rng, transmit_waveform(rng, s, design_pulse(2), 2), 25)
    x[11_000:] = apply_carrier(x[11_000:], 0.25 / 2)
    y, results = run_equalize(x, "qpsk", 2)
    assert results["carrier_offset"] == pytest.approx(0.25, abs=1e-3)
    assert measure_error_db(s, y, 11_000)[0] < -18
