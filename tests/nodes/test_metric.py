"""Each measure against its definition, computed by brute force."""

from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose

import flowbss
from tests.engine.test_stored import STORED, continue_case
from tests.helpers import generate_noise


def score_outputs(y, s, chunk=None, **parameters):
    nodes = {"split": {"type": "Split", "first": y.shape[1]}, "metric": {"type": "Metric", **parameters}}
    edges = ["input -> split -> metric", "split.rest -> metric.reference"]
    return flowbss.run({"nodes": nodes, "edges": edges}, np.hstack([y, s]), chunk=chunk).nodes["metric"]


def score_response(taps, measure, **extra_nodes):
    nodes = {
        "g": {"type": "FIRChannel", "taps": taps},
        "metric": {"type": "Metric", "measure": measure},
        **extra_nodes,
    }
    edges = [" -> ".join(["input", "g", *extra_nodes, "metric"]), "input -> metric.reference"]
    return flowbss.run({"nodes": nodes, "edges": edges}, generate_noise(0, (20, taps.shape[2]))).nodes[
        "metric"
    ]


def compute_minimum_error(y, s, start, delay):
    t = np.arange(max(start, delay), min(len(y), len(y) + delay))
    return np.linalg.lstsq(y[t, None], s[t - delay])[1][0] / np.sum(abs(s[t - delay]) ** 2)


@pytest.mark.parametrize("seed", range(8))
def test_mse_removes_order_gain_and_delay(seed):
    rng = np.random.default_rng(seed)
    length, start = [(900, 0), (3000, 1234), (140_000, 10), (70_000, 66_000)][seed // 2]
    s, delays = generate_noise(seed, (length, 2), seed % 2), rng.integers(-100, 100, 2)
    y = generate_noise(99, (length, 3), seed % 2) * [1e-3, 1, 0.3]
    y[:, 2] += -3 * np.roll(s[:, 0], delays[0])
    y[:, 0] += (0.5j if seed % 2 else 0.5) * np.roll(s[:, 1], delays[1])
    result = score_outputs(y, s, start=start, chunk=int(rng.integers(100, 9000)))
    expected = [compute_minimum_error(y[:, i], s[:, j], start, delays[j]) for j, i in enumerate([2, 0])]
    assert_allclose(result["db"], 10 * np.log10(expected), atol=1e-6)
    assert result["outputs"].tolist() == [2, 0] and result["delays"].tolist() == delays.tolist()


def test_the_curve_is_the_error_in_each_window():
    s = np.sign(generate_noise(0, (5000, 1)))
    y = 2 * s + generate_noise(1, (5000, 1)) * np.linspace(2, 0.01, 5000)[:, None]
    error = (y * np.linalg.lstsq(y, s)[0] - s) ** 2
    assert_allclose(
        score_outputs(y, s, window=100)["curve_db"],
        10 * np.log10(error.reshape(50, 100, 1).mean(1)),
        atol=1e-6,
    )


def test_a_long_curve_has_at_most_4096_points():
    s = np.sign(generate_noise(0, (300_000, 1)))
    curve = score_outputs(s + 0.1 * np.sign(generate_noise(1, s.shape)), s, window=10, start=123_456)[
        "curve_db"
    ]
    assert 2048 < len(curve) <= 4096
    assert_allclose(curve, -20, atol=0.5)


def test_two_copies_of_one_source_are_not_a_separation():
    s = generate_noise(0, (2000, 2))
    assert max(score_outputs(s[:, [0, 0]], s)["db"]) > -0.1
    assert score_outputs(s[:, :1], s)["db"][1] == 0
    assert max(score_response(np.array([[[1.0, 0.01], [1, 0.01]]]), "isi")["db"]) > 39


def test_si_sdr_follows_its_definition_in_the_best_order():
    s = generate_noise(0, (4000, 3))
    y = s @ (np.eye(3)[[1, 2, 0]] + 0.3 * generate_noise(1, (3, 3)))

    def compute_si_sdr(estimate, source):
        target = source * (estimate @ source) / (source @ source)
        return 10 * np.log10(np.sum(target**2) / np.sum((estimate - target) ** 2))

    best = max(
        ([compute_si_sdr(y[:, i], s[:, j]) for j, i in enumerate(order)] for order in permutations(range(3))),
        key=sum,
    )
    assert_allclose(score_outputs(y, s, measure="si_sdr")["db"], best, atol=1e-6)


@pytest.mark.parametrize("is_complex", [False, True])
def test_sir_counts_other_sources_but_not_noise_or_coloring(is_complex):
    s = generate_noise(0, (60_000, 2), is_complex)
    s[:, 1] += 0.5j * np.roll(s[:, 1], 1) if is_complex else 0
    target = np.roll(s, 7, axis=0) + (0.5j if is_complex else 0.5) * np.roll(s, 9, axis=0)
    interference = np.roll(s[:, ::-1], 3, axis=0) * [0.1, 0.2]
    result = score_outputs(
        target + interference + 0.1 * generate_noise(1, s.shape), s, measure="sir", lags=10, start=500
    )
    assert_allclose(result["db"], 10 * np.log10(target.var(axis=0) / interference.var(axis=0)), atol=0.15)


def test_ser_counts_symbol_errors():
    rng = np.random.default_rng(0)
    s = rng.choice([-3, -1, 1, 3], (8000, 2)) + 1j * rng.choice([-3, -1, 1, 3], (8000, 2))
    y = s + 0.3 * generate_noise(1, s.shape, True)
    y[1000:1040, 0] *= -1
    assert_allclose(score_outputs(0.2j * y[:, ::-1], s, measure="ser")["rate"], [40 / 8000, 0])


def test_isi_and_amari_match_the_global_response():
    taps = np.array([[[0.1, 2], [0.2, 0]], [[0.3, 0.4], [-1, 0.1]]])
    ratios = [(0.2**2 + 0.1**2) / 1, (0.1**2 + 0.3**2 + 0.4**2) / 4]
    result = score_response(taps, "isi")
    assert_allclose(result["db"], 10 * np.log10(ratios))
    assert result["mean_db"] == pytest.approx(10 * np.log10(np.mean(ratios)))
    mixing = generate_noise(0, (1, 3, 3))
    assert (
        score_response(mixing, "amari", w={"type": "Gain", "gain": np.linalg.inv(mixing[0])[::-1]})["index"]
        < 1e-12
    )
    assert score_response(np.ones((1, 3, 3)), "amari")["index"] == pytest.approx(1)
    assert score_response(np.array([[[1, 0.2], [0.1, 1]]]), "amari")["index"] == pytest.approx(
        (0.3 + 0.3) / 4
    )


@pytest.mark.parametrize("measure", ["mse", "sir", "si_sdr"])
def test_a_start_that_is_never_reached_gives_no_value_and_a_note(measure):
    result = score_outputs(
        generate_noise(0, (100, 1)), generate_noise(1, (100, 1)), measure=measure, start=100
    )
    assert result["db"] is None and "start is 100" in result["note"]


def test_ser_rejects_an_analog_reference():
    with pytest.raises(flowbss.InputError, match="isn't digital"):
        score_outputs(generate_noise(0, (5000, 1)), generate_noise(1, (5000, 1)), measure="ser")


def test_a_checkpoint_omits_spare_capacity(tmp_path):
    nodes = {"metric": {"type": "Metric", "max_delay": 4}}
    graph = {"nodes": nodes, "edges": ["input -> metric", "input -> metric.reference"]}
    flowbss.run(graph, generate_noise(0, (300, 1)), checkpoint=tmp_path / "run.ckpt")
    assert np.load(tmp_path / "run.ckpt")["state:metric:buffer.samples"].shape == (2, 4 + 300)


@pytest.mark.parametrize(
    ("key", "corrupt"),
    [
        *((key, lambda count: count + 10**6) for key in ("held", "done")),
        *((key, lambda count: -count) for key in ("held", "done", "curve.span")),
        *((key, lambda array: array[:1]) for key in ("y", "s", "curve.errors", "curve.counts")),
        *((key, lambda array: array[:, :0]) for key in ("y", "s", "curve.errors", "curve.counts")),
    ],
)
def test_inconsistent_lengths_in_format_1_are_rejected(key, corrupt, tmp_path):
    arrays = dict(np.load(STORED / "metrics.ckpt"))
    arrays[f"state:mse:compared.{key}"] = corrupt(arrays[f"state:mse:compared.{key}"])
    np.savez(tmp_path / "damaged.npz", **arrays)
    with pytest.raises(flowbss.InputError, match=r"'mse' can't be restored: its .* match"):
        continue_case("metrics", tmp_path / "damaged.npz")


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("chunk", [None, 37])
def test_alignment_none_gives_the_plain_mse(is_complex, chunk):
    s = 1e-9 * generate_noise(0, (3000, 2), is_complex)
    y = np.column_stack([0.5 * s[:, 0], np.roll(s[:, 0], 1)])
    result = score_outputs(y, s, chunk, alignment="none", start=1010, window=100)
    errors, powers = abs(y - s) ** 2, abs(s) ** 2
    assert_allclose(result["db"], 10 * np.log10(errors[1010:].mean(0)))
    assert_allclose(result["relative_db"], 10 * np.log10(errors[1010:].sum(0) / powers[1010:].sum(0)))
    assert_allclose(result["curve_db"], 10 * np.log10(errors.reshape(30, 100, 2).mean(1)))


def test_alignment_none_counts_inverted_symbols_as_errors():
    s = np.sign(generate_noise(0, (1000, 2)))
    assert score_outputs(s * [0.9, -1], s, measure="ser", alignment="none")["rate"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({}, "make them agree"), ({"measure": "sir"}, "mse and ser"), ({"max_delay": 3}, "Remove max_delay")],
)
def test_alignment_none_rejects_what_it_cannot_compare(parameters, message):
    with pytest.raises(flowbss.InputError, match=message):
        score_outputs(
            generate_noise(0, (100, 3)), generate_noise(1, (100, 2)), alignment="none", **parameters
        )


@pytest.mark.parametrize("measure", ["mse", "si_sdr", "sir", "ser"])
def test_a_silent_reference_has_no_score(measure):
    s, key = np.sign(generate_noise(0, (2000, 3))), "rate" if measure == "ser" else "db"
    y = s + 0.1 * s[:, [1, 2, 0]]
    result = score_outputs(y, 0 * s, measure=measure)
    assert result[key] is None and "No value" in result["note"]
    result = score_outputs(y, s * [1, 0, 1], measure=measure)
    assert np.isnan(result[key]).tolist() == [False, True, False] and "source 1" in result["note"]


@pytest.mark.parametrize("measure", ["si_sdr", "sir"])
def test_a_silent_or_missing_output_has_no_ratio(measure):
    s = generate_noise(0, (2000, 2))
    assert score_outputs(0 * s, s, measure=measure)["db"] is None
    assert np.isnan(score_outputs(s @ [[1], [0.1]], s, measure=measure)["db"]).tolist() == [False, True]


def test_a_single_source_has_no_sir():
    s = generate_noise(0, (2000, 1))
    assert score_outputs(s + 0.1 * generate_noise(1, s.shape), s, measure="sir")["db"] is None


@pytest.mark.parametrize("change", ["order", "sign", "gain", "delay", "phase"])
@pytest.mark.parametrize(
    ("length", "index", "start"),
    [(2000, 700, 0), (40_000, 3333, 0), (40_000, 20_010, 30_000), (90_000, 65_000, 0)],
)
def test_the_curve_follows_a_change_of_alignment(change, length, index, start):
    s = generate_noise(0, (length, 2), change == "phase")
    y = s + 0.03 * generate_noise(1, s.shape, change == "phase")
    changes = {
        "order": y[:, ::-1],
        "sign": y * [1, -1],
        "gain": 3 * y,
        "delay": np.roll(y, 5, 0),
        "phase": 1j * y,
    }
    y = np.vstack([y[:index], changes[change][index:]])
    curve = score_outputs(y, s, start=start, window=100, chunk=777)["curve_db"]
    assert_allclose(curve, 20 * np.log10(0.03), atol=2.7)


def test_the_curve_of_unrelated_signals_stays_at_0_db():
    curve = score_outputs(generate_noise(0, (6000, 2)), generate_noise(1, (6000, 2)), window=500)["curve_db"]
    assert_allclose(curve.mean(), 0, atol=0.05)
