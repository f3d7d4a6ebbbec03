"""The compile cache never runs stale code, and a faulty cache costs only a compilation."""

import os
import subprocess
import sys
from types import ModuleType

import pytest

from flowbss.compiler.fingerprint import hash_code, hash_dependencies

KERNEL_SCRIPT = """
import logging
from flowbss.compiler.jit import compiled

logging.basicConfig(level="INFO")
print(compiled(lambda x: 2 * x)(21))
"""
PLUGIN_SCRIPT = """
import flowbss, numpy as np, helpers

class Scale(flowbss.Node):
    @staticmethod
    def step(s, x, y):
        y[0] = helpers.scale(x[0])

graph = {"nodes": {"scale": Scale()}, "edges": ["input -> scale -> output"]}
print(int(flowbss.run(graph, np.ones((1, 1))).output[0, 0]))
"""
HELPERS = {
    "function": "def scale(x): return GAIN * x",
    "njit": "@numba.njit\ndef scale(x): return GAIN * x",
    "vectorize": "@numba.vectorize\ndef scale(x): return GAIN * x",
    "guvectorize": "@numba.guvectorize('()->()')\ndef scale(x, y): y[0] = GAIN * x",
    "partial function": "scale = functools.partial(lambda x: GAIN * x)",
    "partial argument": "scale = functools.partial(max, GAIN)",
    "static method": "class scale:\n    apply = staticmethod(lambda x: GAIN * x)",
    "inherited attribute": "class Base: gain = GAIN\nclass scale(Base): pass",
    "bound method": "class A:\n    def apply(self): pass\na = A(); a.gain = GAIN; scale = a.apply",
    "dict": "scale = {'key': lambda x: GAIN * x}; scale['cycle'] = scale",
    "tuple": "scale = None, (lambda x: GAIN * x,)",
    "namespace": "scale = types.SimpleNamespace(gain=GAIN)",
    "enum": "scale = enum.Enum('Gain', {'value_': GAIN}).value_",
    "closure": "scale = (lambda gain: lambda x: gain * x)(GAIN)",
    "keyword default": "def scale(x, *, gain=GAIN): return gain * x",
}


def run_script(script, directory, **environment):
    environment = os.environ | {"FLOWBSS_CACHE": str(directory / "cache"), **environment}
    command = [sys.executable, "-B", "-c", script]
    process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout.strip(), process.stderr


def test_a_damaged_entry_is_compiled_again_and_replaced(tmp_path):
    run_script(KERNEL_SCRIPT, tmp_path)
    (path,) = (tmp_path / "cache").glob("*.bin")
    content = path.read_bytes()
    start = len(content) // 2
    garbled = content[:start] + bytes([content[start] ^ 1]) + content[start + 1 :]
    for damaged in b"", content[:start], bytes(len(content)), garbled:
        path.write_bytes(damaged)
        output, log = run_script(KERNEL_SCRIPT, tmp_path)
        assert output == "42" and "Compiling" in log
    assert run_script(KERNEL_SCRIPT, tmp_path) == ("42", "")


@pytest.mark.parametrize("fault", ["file", "read-only", "full"])
def test_an_unwritable_cache_is_reported_and_the_run_succeeds(fault, tmp_path):
    script = KERNEL_SCRIPT
    if fault == "file":
        (tmp_path / "cache").touch()
    elif fault == "read-only":
        (tmp_path / "cache").mkdir(0o500)
        if os.access(tmp_path / "cache", os.W_OK):
            pytest.skip("this user can write to a read-only directory")
    else:
        pytest.importorskip("resource")
        script = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n{script}"
    output, log = run_script(script, tmp_path)
    assert output == "42" and "Set FLOWBSS_CACHE to a writable directory" in log
    assert all(path.suffix == ".lock" for path in tmp_path.glob("cache/*"))


@pytest.mark.parametrize("name", HELPERS)
def test_the_cache_key_covers_each_kind_of_helper(name):
    def hash_step(gain):
        helpers = ModuleType("helpers")
        exec(f"import enum, functools, numba, types\n{HELPERS[name]}".replace("GAIN", gain), vars(helpers))
        return hash_dependencies(lambda x: helpers.scale(x))

    assert hash_step("2") == hash_step("2") != hash_step("3")


@pytest.mark.parametrize(
    "helper",
    [
        HELPERS["vectorize"],
        "from stub import scale\nnumba.extending.overload(scale)(lambda x: lambda x: GAIN * x)",
    ],
    ids=["vectorize", "overload"],
)
def test_a_step_is_compiled_again_after_an_edit_to_its_helper(helper, tmp_path):
    (tmp_path / "stub.py").write_text("def scale(x): pass")
    for gain in "2", "30":
        (tmp_path / "helpers.py").write_text(f"import numba.extending\n{helper}".replace("GAIN", gain))
        assert run_script(PLUGIN_SCRIPT, tmp_path)[0] == gain


def test_a_code_hash_depends_on_constants_and_not_on_the_process_or_the_line(tmp_path):
    script = "print(hash_code([lambda x: x in {'a', 'b', 'c', 'd'}]))"
    script = f"from flowbss.compiler.fingerprint import hash_code\n{script}"
    expected = hash_code(lambda x: x in {"a", "b", "c", "d"})
    assert expected != hash_code(lambda x: x in {"a", "b", "c", "e"})
    assert {run_script(script, tmp_path, PYTHONHASHSEED=seed)[0] for seed in "12"} == {expected}
