"""A plug-in that copies a built-in node needs only public names."""

import inspect
import re

import pytest
from numpy.testing import assert_allclose

import flowbss
from flowbss.api.graphs import registry
from flowbss.testing import load_example
from tests.helpers import generate_noise
from tests.test_project import ROOT, read_code_blocks


@pytest.mark.parametrize("name", ["NoiseAdder", "Slicer", "KalmanEstimator"])
def test_a_copy_of_a_built_in_node_s_file_gives_the_same_output(name, tmp_path):
    node_type = registry.built_in[name]
    source = inspect.getsource(inspect.getmodule(node_type))
    source = re.sub(r"from flowbss\.(dsp|compiler)\S* import", "from flowbss.kernels import", source)
    source = re.sub(r"class (?=[A-Z])", "class Copied", source)
    (tmp_path / "copy.py").write_text(source)
    graph = load_example(node_type)
    overrides = {
        f"{key}.type": f"Copied{name}" for key, node in graph["nodes"].items() if node["type"] == name
    }
    copied = flowbss.run(graph, overrides=overrides, plugins=[tmp_path / "copy.py"])
    assert_allclose(copied.output, flowbss.run(graph).output, atol=1e-9)


def test_the_documented_lms_equals_the_built_in_one(tmp_path):
    (tmp_path / "lms.py").write_text(read_code_blocks("extending.md", "python")[2])
    schedule = {"schedule": "exponential", "initial": 0.05, "time_constant": 100}
    edges = ["input -> filter -> output", "input -> z^-2 -> filter.desired"]
    outputs = [
        flowbss.run(
            {"nodes": {"filter": node | {"order": 4, "learning_rate": schedule}}, "edges": edges},
            generate_noise(0, (200, 2), is_complex=True),
            plugins=[tmp_path / "lms.py"],
        ).output
        for node in ({"type": "LeakyLMS"}, {"type": "AdaptiveFilter", "rule": "lms"})
    ]
    assert_allclose(*outputs, atol=1e-12)


def test_every_kernel_is_documented():
    text = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    assert [name for name in flowbss.kernels.__all__ if name not in text] == []
