import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import flowbss
from flowbss.dsp.constellations import build_constellation
from tests.helpers import generate_noise, run_node

FUNCTIONS = {
    "linear": lambda x: x,
    "cubic": lambda x: abs(x) ** 2 * x,
    "tanh": lambda x: np.sign(x) * np.tanh(abs(x)),
    "sign": np.sign,
    "clip": lambda x: np.sign(x) * abs(x).clip(0, 1),
    "square": np.square,
    "exp": np.exp,
    "conjugate": np.conj,
    "abs": abs,
    "power": lambda x: abs(x) ** 2,
    "real": np.real,
    "imag": np.imag,
    "relu": lambda x: x.real.clip(0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x.real)),
}


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_each_function_matches_numpy_s(function, is_complex):
    x = 3 * generate_noise(0, (50, 2), is_complex) * np.arange(50).clip(0, 1)[:, None]
    assert_allclose(
        run_node(x, "Nonlinearity", function=function), FUNCTIONS[function](x), atol=1e-12, strict=True
    )


@pytest.mark.parametrize(("constellation", "is_complex"), [("pam4", False), ("qam16", True), (None, True)])
def test_the_slicer_gives_the_nearest_symbol(constellation, is_complex):
    x, points = generate_noise(1, (200, 2), is_complex), build_constellation(constellation or "qpsk")
    expected = points[abs(x[..., None] - points).argmin(axis=-1)]
    assert_array_equal(run_node(x, "Slicer", constellation=constellation), expected)


def test_a_product_broadcasts_an_edge_of_one_channel():
    nodes = {"a": {"type": "Constant", "value": "2j"}, "b": {"type": "Constant", "value": [1, -3]}}
    edges = ["a -> product", "input -> product -> output", "b -> product"]
    graph = {"nodes": nodes | {"product": {"type": "Product"}}, "edges": edges}
    assert_allclose(flowbss.run(graph, x := generate_noise(2, (20, 2))).output, 2j * x * [1, -3])
    with pytest.raises(flowbss.InputError, match="have 1, 3, 2 channels"):
        flowbss.run(graph, generate_noise(2, (20, 3)))


def test_primitives_in_a_feedback_loop_make_an_adaptive_gain():
    """w += mu (slice(y) - y) conj(x), with y = w x and w from 1."""
    nodes = {
        "one": {"type": "Constant", "channels": 2},
        "w": {"type": "Sum"},
        "y": {"type": "Product"},
        "slicer": {"type": "Slicer"},
        "error": {"type": "Sum", "weights": [0.1, -0.1]},
        "conjugate": {"type": "Nonlinearity", "function": "conjugate"},
        "update": {"type": "Product"},
        "total": {"type": "Sum"},
    }
    edges = ["one -> w -> y -> slicer -> error -> update -> total -> z^-1 -> w", "total -> z^-1 -> total"]
    edges += ["input -> y -> error", "input -> conjugate -> update", "y -> output"]
    x, w, expected = generate_noise(3, (100, 2), is_complex=True), np.ones(2, complex), []
    for sample in x:
        expected.append(y := w * sample)
        w += 0.1 * ((np.sign(y.real) + 1j * np.sign(y.imag)) / np.sqrt(2) - y) * sample.conj()
    assert_allclose(flowbss.run({"nodes": nodes, "edges": edges}, x).output, expected, atol=1e-12)
