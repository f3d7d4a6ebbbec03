"""ComponentRemover with nodes before its components, and frozen on other recordings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import flowbss
from tests.instantaneous import generate_mixture

SENSORS = generate_mixture(0)[1] + 5


def build_graph(node, link="between"):
    nodes = {
        "ica": {"type": "ICAStage", "rule": "batch"},
        "remover": {"type": "ComponentRemover", "drop": [1]},
    }
    edges = ["input -> remover -> output", f"input -> ica -> {link} -> remover.components"]
    return {"nodes": nodes | {"between": node}, "edges": edges, "sample_rate": 250}


@pytest.mark.parametrize("node", [{"type": "Gain", "gain": -3}, {"type": "Select"}, {"type": "PCACounter"}])
def test_scaled_or_unchanged_components_are_removed(node):
    result = flowbss.run(build_graph(node), SENSORS)
    model = result.nodes["ica"]
    component = (SENSORS - model["mean"]) @ model["unmixing"][1]
    assert_allclose(result.output, SENSORS - np.outer(component, model["mixing"][:, 1]), atol=1e-9)


@pytest.mark.parametrize(
    ("node", "link", "message"),
    [
        ({"type": "Filter", "lowpass": 20}, "between", "'between' changes the components"),
        ({"type": "Declicker"}, "between", "'between' changes the components"),
        ({"type": "Select"}, "z^-3 -> between", "a delay changes the components"),
        ({"type": "Gain", "gain": 2}, "between -> z^-1", "a delay changes the components"),
        ({"type": "Gain", "gain": 0}, "between", "no mixing matrix"),
        ({"type": "Conditioner"}, "between", "no mixing matrix"),
    ],
)
def test_changed_components_are_rejected(node, link, message):
    with pytest.raises(flowbss.InputError, match=message):
        flowbss.run(build_graph(node, link), SENSORS)


@pytest.mark.parametrize("offset", [0, 10, 1e4])
def test_frozen_run_preserves_new_offsets(offset, tmp_path):
    options, offsets = {"overrides": {"drop": [0]}}, offset * np.array([1, -0.7, 0.2])
    expected = flowbss.run("clean", SENSORS, checkpoint=tmp_path / "fit", **options).output
    y = flowbss.run("clean", SENSORS + offsets, resume=tmp_path / "fit", freeze=True, **options).output
    assert_allclose(y[500:] - offsets, expected[500:], atol=0.15 if offset else 1e-9)
