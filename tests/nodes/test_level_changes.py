"""Nodes that scale their own output stay bounded when the level rises, and amplify no rounding error."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import flowbss
from tests.instantaneous import compute_sinr_db, generate_mixture

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SOURCES, MIXTURE = generate_mixture(0, ("binary", "binary"), 12000, snr_db=40)
NOISE = np.random.default_rng(1).normal(size=MIXTURE.shape)
PREFIXES = {
    "quiet start": 1e-5 * NOISE[:2000],
    "rounding error": 1e-16 * NOISE[:100],
    "level step": 1e-3 * MIXTURE,
    "pause": np.vstack([MIXTURE, 1e-6 * NOISE, 1e-6 * NOISE]),
    "silence": np.vstack([MIXTURE, 0 * NOISE]),
    "fade-in": MIXTURE * np.logspace(-8, 0, len(MIXTURE))[:, None],
    "one quiet sensor": MIXTURE * [1, 1e-7],
}
NODES = {
    "unmix-live": {"graph": "unmix-live"},
    "conditioner": {"type": "Conditioner"},
    "decorrelator": {"type": "FIRDecorrelator", "order": 5, "holonomic": True},
    "demixer": {"type": "StateSpaceDemixer", "order": 4},
}
LONG_CHANNEL = {"type": "FIRChannel", "taps": "random", "order": 300}
ZERO_PHASE = {"type": "Filter", "lowpass": 250, "zero_phase": True}
WIENER = {"type": "WienerFilter", "window": 0.032}


def run_chain(nodes, x, delay=0, **options):
    named = {f"node{index}": node for index, node in enumerate(nodes)}
    edge = " -> ".join(["input", *[f"z^-{delay}"] * bool(delay), *named, "output"])
    return flowbss.run({"nodes": named, "edges": [edge]}, x, sample_rate=1000, **options).output


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("name", NODES)
def test_output_is_bounded_and_recovers(name, prefix):
    y = run_chain([NODES[name]], np.vstack([PREFIXES[prefix], MIXTURE]))
    assert abs(y).max() < 100
    assert 0.5 < y[-2000:].std() < 10
    if name in ("unmix-live", "demixer"):
        assert compute_sinr_db(y[-2000:], SOURCES[-2000:]) > 15


@pytest.mark.parametrize("name", ["unmix-live", "decorrelator", "demixer"])
def test_click_does_not_restart_learning(name):
    x = MIXTURE.copy()
    x[-1500] = 1e6
    y, expected = run_chain([NODES[name]], x), run_chain([NODES[name]], MIXTURE)
    assert abs(y).max() < 100
    assert np.std((y - expected)[-1400:]) < 0.2


def test_overload_is_attenuated_and_independent_of_chunk_size():
    x = np.vstack([PREFIXES["quiet start"], MIXTURE[:2000]])
    y = run_chain([NODES["unmix-live"]], x)
    assert np.sum(abs(y).max(axis=1) > 16) < 100
    assert_allclose(run_chain([NODES["unmix-live"]], x, chunk=7), y, atol=1e-9)


@pytest.mark.parametrize("chunk", [None, 10, 100])
def test_long_channel_is_accurate_at_every_level(chunk):
    taps = np.random.default_rng(0).normal(size=400) * (np.arange(400) >= 50)
    x = np.repeat([0, 1e-20, 1, 0, 1e-9], 600) * NOISE[:3000, 0]
    y = run_chain([{"type": "FIRChannel", "taps": taps[:, None, None]}], x[:, None], chunk=chunk)
    assert_allclose(y[:, 0], lfilter(taps, 1, x), rtol=1e-5, atol=0)


@pytest.mark.parametrize("delay", [20, 90, 500])
@pytest.mark.parametrize(
    "nodes", [[LONG_CHANNEL], [ZERO_PHASE, LONG_CHANNEL], [LONG_CHANNEL, ZERO_PHASE], [LONG_CHANNEL, WIENER]]
)
def test_delayed_signal_is_unmixed_alike_at_any_chunk_size(nodes, delay):
    nodes, x = [*nodes, NODES["unmix-live"]], generate_mixture(delay, ("laplace",) * 2, 1200)[1]
    assert_allclose(run_chain(nodes, x, delay, chunk=37), run_chain(nodes, x, delay), atol=1e-5)
