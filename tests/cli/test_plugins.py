"""Plugin nodes, and the cache of compiled code."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import flowbss
from tests.helpers import build_chain, generate_noise

PLUGIN = '''\
from flowbss import Field, Node
import helpers

class Scale(Node):
    """Scales."""
    gain: float = Field(0.5, description="The factor.")

    @staticmethod
    def step(s, x, y):
        for i in range(len(x)):
            y[i] = s.gain * helpers.apply_factor(x[i])
'''
HELPERS = """\
import flowbss
FACTOR = 1.0

@flowbss.inline
def apply_factor(x):
    return FACTOR * x
"""
LOOP = """\
nodes:
  sum: {type: Sum}
  scale: {type: Scale}
edges:
  - input -> sum -> output
  - sum -> scale -> z^-1 -> sum
"""
X = generate_noise(0, (30, 1))


@pytest.fixture
def run_feedback_loop(command, tmp_path):
    """Runs the plugin node in a feedback loop, checks the resulting pole, and returns stderr."""
    command.environment |= {"FLOWBSS_CACHE": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    np.save(tmp_path / "x.npy", X)
    for name, text in ("plugin.py", PLUGIN), ("helpers.py", HELPERS), ("g.yaml", LOOP):
        (tmp_path / name).write_text(text)

    def run_and_check(pole, *arguments):
        stderr = command("run", "g.yaml", "-i", "x.npy", "-o", "y.npy", *arguments)[1]
        assert_allclose(np.load(tmp_path / "y.npy"), signal.lfilter([1], [1, -pole], X, axis=0))
        return stderr

    return run_and_check


def test_edited_plugin_recompiles_and_a_parameter_change_does_not(run_feedback_loop, tmp_path):
    assert "Compiling" in run_feedback_loop(0.5, "--plugin", "plugin.py")
    assert "Compiling" not in run_feedback_loop(0.25, "--plugin", "plugin.py", "--set", "scale.gain=0.25")
    (tmp_path / "plugin.py").write_text(PLUGIN.replace("= s.gain", "=-s.gain"))
    run_feedback_loop(-0.5, "--plugin", "plugin.py")
    (tmp_path / "helpers.py").write_text(HELPERS.replace("1.0", "0.2"))
    run_feedback_loop(-0.1, "--plugin", "plugin.py")
    (tmp_path / "plugin.py").rename(tmp_path / "moved.py")
    run_feedback_loop(-0.1, "--plugin", "moved.py")


def test_duplicate_class_name_in_two_files_is_rejected(tmp_path):
    one, other = tmp_path / "one.py", tmp_path / "other.py"
    for path, factor in (one, 2), (other, 3):
        method = f"def process(self, state, context, x): return {factor} * x"
        path.write_text(f"import flowbss\nclass Duplicate(flowbss.Node):\n    {method}")
    graph = build_chain(node={"type": "Duplicate"})
    with pytest.raises(flowbss.InputError, match=r"one\.py.*other\.py.*both define 'Duplicate'"):
        flowbss.run(graph, X, plugins=[one, other])
    assert_allclose(flowbss.run(graph, X, plugins=[one, str(one)]).output, 2 * X)
    assert_allclose(flowbss.run(graph, X, plugins=[other]).output, 3 * X)


def test_changed_order_step_size_or_length_does_not_recompile(command, tmp_path):
    command.environment["FLOWBSS_CACHE"] = str(tmp_path / "cache")
    assert "Compiling" in command("run", "fir-decorrelation")[1]
    settings = ["--set", "decorrelator.order=37", "--set", "eta=1e-4", "--set", "noise.snr_db=7"]
    assert "Compiling" not in command("run", "fir-decorrelation", *settings, "--samples", "23456")[1]


def test_steps_run_with_jit_disabled(run_feedback_loop, command):
    command.environment["NUMBA_DISABLE_JIT"] = "1"
    run_feedback_loop(0.5, "--plugin", "plugin.py")
    command("run", "state-space", "--samples", "20", "-o", "y.npy")
    assert_allclose(np.load(command.directory / "y.npy"), flowbss.run("state-space", samples=20).output)


def test_node_from_an_unnamed_module_is_cached(run_feedback_loop, command):
    node_type = "runpy.run_path('plugin.py')['Scale']"
    script = f"import flowbss, runpy; flowbss.run('g.yaml', 'x.npy', plugins=[{node_type}])"
    for _ in range(2):
        subprocess.run(
            [sys.executable, "-c", script], cwd=command.directory, env=command.environment, check=True
        )


def test_entry_point_registers_nodes(run_feedback_loop, tmp_path):
    (tmp_path / "plugin-1.dist-info").mkdir()
    (tmp_path / "plugin-1.dist-info" / "METADATA").write_text(
        "Metadata-Version: 2.1\nName: plugin\nVersion: 1\n"
    )
    (tmp_path / "plugin-1.dist-info" / "entry_points.txt").write_text(
        "[flowbss.nodes]\nscale = plugin:Scale\n"
    )
    run_feedback_loop(0.5)


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("y[i] = s.absent * x[i]", flowbss.InputError, r"faulty\.py:11:1: .*doesn't compile.*'absent'"),
        ("y[i] = open(x[i])", flowbss.InputError, r"faulty\.py:11:1: .*doesn't compile.*'open'"),
        ("s.gain += 1", flowbss.InputError, r"faulty\.py:11:1: a step can't assign to 'gain'"),
        ("y[i] = x[i] = 0", flowbss.InputError, r"faulty\.py:11:1: .*changes an input"),
        ("y = s.gain * x", flowbss.InputError, r"faulty\.py:8:1: .*left an output unfilled"),
        ("y[i] = x[i", flowbss.InputError, r"faulty\.py:11:1: SyntaxError"),
        ("y[i] = x[i + 1]", flowbss.RunError, "'node' failed: index is out of bounds"),
    ],
)
def test_error_in_step_is_reported_with_its_location(line, error, message, tmp_path):
    text = PLUGIN.replace("import helpers", "").replace("y[i] = s.gain * helpers.apply_factor(x[i])", line)
    (tmp_path / "faulty.py").write_text(text.replace("Scale", "Faulty"))
    with pytest.raises(error, match=message):
        flowbss.run(build_chain(node={"type": "Faulty"}), X, plugins=[tmp_path / "faulty.py"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x + 1", "'node' gave 0 samples where 30 are due"),
        ("return x[1:]", "'node' gave 29 samples where 30 are due"),
        ("x *= 2", "faulty.py:5:1: Faulty.process raised ValueError: output array is read-only"),
    ],
)
def test_error_in_process_fails_the_run_and_writes_nothing(line, message, command, tmp_path):
    header = "from flowbss import Node\n\nclass Faulty(Node):\n    def process(self, state, context, x):\n"
    (tmp_path / "faulty.py").write_text(f"{header}        {line}\n")
    (tmp_path / "g.yaml").write_text(
        "nodes: {s: {type: Source}, node: {type: Faulty}}\nedges: [s -> node -> output]"
    )
    assert (
        message
        in command(*["run", "g.yaml", "--samples", "30", "--plugin", "faulty.py", "-o", "y.npy"], status=1)[1]
    )
    assert not (tmp_path / "y.npy").exists()
