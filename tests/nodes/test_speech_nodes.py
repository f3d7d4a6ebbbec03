import numpy as np
import pytest
from scipy.signal import welch

import flowbss
from flowbss.nodes.speech.wiener_filter import WienerFilter

RATE = 8000


def run_node(node, x, **options):
    graph = {"nodes": {"node": node}, "edges": ["input -> node -> output"]}
    return flowbss.run(graph, x, sample_rate=RATE, **options)


def generate_voices(seconds, talkers=1, seed=0):
    graph = {"nodes": {"voices": {"type": "Voices", "talkers": talkers}}, "edges": ["voices -> output"]}
    return flowbss.run(graph, samples=seconds * RATE, sample_rate=RATE, seed=seed).output


@pytest.mark.parametrize("talkers", [1, 2, 4])
def test_wiener_filter_matches_its_equation(talkers):
    rng, leak = np.random.default_rng(talkers), 0.1
    y = rng.standard_normal(talkers) + 1j * rng.standard_normal(talkers)
    v, basis = abs(y) ** 2, np.eye(talkers)
    images = [
        power * (np.outer(e, e) + leak * sum(np.outer(other - e, other - e) for other in basis))
        for power, e in zip(v, basis, strict=True)
    ]
    expected = [(image @ np.linalg.solve(sum(images), y)).sum() for image in images]
    actual = WienerFilter(leak=leak).transform_spectra(None, y[None, :, None].copy())
    np.testing.assert_allclose(actual.ravel(), expected, rtol=1e-8)


def test_wiener_filter_preserves_the_sum_and_a_single_talker():
    x = generate_voices(2, 3)
    np.testing.assert_allclose(run_node({"type": "WienerFilter"}, x).output.sum(1), x.sum(1), atol=1e-10)
    np.testing.assert_allclose(
        run_node({"type": "WienerFilter"}, x * [0, 1, 0]).output, x * [0, 1, 0], atol=1e-8
    )


@pytest.mark.parametrize(("block", "dry_db"), [(3, -11), (12, -14)])
def test_dereverberator_removes_a_late_reflection_only_when_dry(block, dry_db):
    dry = generate_voices(10)
    wet = dry + 0.4 * np.pad(dry, ((int(0.13 * RATE), 0), (0, 0)))[: len(dry)]
    for expected, is_dry, max_db in [(wet, False, -40), (dry, True, dry_db)]:
        graph = {
            "nodes": {"node": {"type": "Dereverberator", "dry": is_dry, "block": block}},
            "edges": ["input -> node -> output", "input -> node.microphones"],
        }
        y = flowbss.run(graph, wet, sample_rate=RATE).output
        assert 10 * np.log10(((y - expected) ** 2).sum() / (expected**2).sum()) < max_db  # from -8 dB


@pytest.mark.parametrize("rt60", [0.25, 0.5])
def test_room_has_the_expected_delays_and_rt60(rt60):
    room = {"type": "Room", "rt60": rt60, "microphones": 3, "spacing": 0.15, "angles": [90]}
    result = run_node(room, np.eye(RATE, 1), save=["node.talkers"])
    h = result.output
    distances = np.hypot(1.3 - np.array([-0.15, 0, 0.15]), 0.13)
    np.testing.assert_allclose(abs(h[:45]).argmax(0), distances / 343 * RATE, atol=0.6)
    np.testing.assert_allclose(result.signals["node.talkers"], h[:, :1], atol=1e-12)
    decay = np.cumsum(h[::-1, 0] ** 2)[::-1] / (h[:, 0] ** 2).sum()
    assert 3 * ((decay < 10**-0.5) & (decay > 10**-2.5)).sum() / RATE == pytest.approx(rt60, rel=0.3)


def test_voices_pause_and_differ_in_pitch_and_by_seed():
    x = generate_voices(10, 2)
    assert abs(x).max() < 1
    assert ((x == 0).mean(0) > 0.1).all()
    frequencies, power = welch(x, RATE, nperseg=512, axis=0)
    low_band_power = power[(frequencies > 80) & (frequencies < 140)].sum(0)
    assert low_band_power[0] > 30 * low_band_power[1]
    assert abs(np.corrcoef(x[:, 0], generate_voices(10, 1, seed=1)[:, 0])[0, 1]) < 0.1


@pytest.mark.parametrize(
    ("node", "changes"),
    [
        ({"type": "WienerFilter"}, {"leak": 0.3}),
        ({"type": "OnlineIVA", "window": 0.064}, {"rounds": 8, "interval": 0.6}),
        ({"type": "Dereverberator", "block": 1}, {"rounds": 1, "dry": True}),
    ],
)
def test_tunable_parameters_take_effect_between_pushes(node, changes):
    def run_stream(initial, tuned):
        edges = ["input -> node -> output"] + ["input -> node.microphones"] * ("dry" in changes)
        stream = flowbss.Stream({"nodes": {"node": node | initial}, "edges": edges}, 2, sample_rate=RATE)
        first = stream.push(x[: RATE // 2])
        stream.set_parameters({f"node.{name}": value for name, value in tuned.items()})
        return np.vstack([first, stream.push(x[RATE // 2 :]), stream.flush()])[RATE:]

    x = generate_voices(4, 2) @ [[1, 0.5], [0.4, 1]]
    actual = run_stream({}, changes)
    np.testing.assert_allclose(actual, run_stream(changes, {}), atol=1e-12)
    assert abs(actual - run_stream({}, {})).max() > 1e-4


def test_checkpoints_omit_room_taps_and_store_the_iva_filters_once(tmp_path):
    flowbss.run("speech-demo", samples=3 * RATE, sample_rate=RATE, checkpoint=tmp_path / "demo.npz")
    with np.load(tmp_path / "demo.npz") as archive:
        assert [key for key in archive if key.endswith(("taps", "filters"))] == [
            "fitted:separator/iva:filters"
        ]
