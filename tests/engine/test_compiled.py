"""Compiled code restores the denormal mode, allocates nothing, and equals its Python source."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

import flowbss
from flowbss.compiler.denormals import IS_X86
from flowbss.compiler.jit import OPTIONS, compiled
from tests.helpers import build_chain, generate_noise, run_node

SMALLEST_NORMAL = np.finfo(float).tiny


def has_denormals():
    return np.float64(SMALLEST_NORMAL) / 4 > 0


class OutOfBounds(flowbss.Node):
    """Reads past its input."""

    @staticmethod
    def step(s, x, y):
        y[0] = x[len(x)]


@pytest.mark.skipif(not IS_X86, reason="other processors aren't slowed by them")
def test_state_that_decays_in_silence_never_becomes_denormal():
    y = run_node(np.eye(9000, 1), "StateSpaceChannel", A=[[0.9]], B=[[1]], C=[[1]])[:, 0]
    assert y[6000] == pytest.approx(0.9**5999, rel=1e-12, abs=0) and not y[7000:].any()
    assert not ((y > 0) & (y < SMALLEST_NORMAL)).any()
    assert has_denormals()


def test_a_run_that_fails_restores_the_denormal_mode():
    with pytest.raises(flowbss.RunError, match="indices"):
        flowbss.run(build_chain(node=OutOfBounds()), generate_noise(0, (5, 1)))
    assert has_denormals()
    with pytest.raises(flowbss.DivergedError):
        flowbss.run("fir-decorrelation", overrides={"eta": 10})
    assert has_denormals()


def test_a_kernel_that_raises_restores_the_denormal_mode():
    @compiled
    def reject_negative(x):
        if x < 0:
            raise ValueError("x is negative")

    with pytest.raises(ValueError, match="negative"):
        reject_negative(-1)
    assert has_denormals()


@pytest.mark.parametrize("graph", ["fir-decorrelation", "state-space"])
def test_the_papers_loops_neither_allocate_nor_count_references(graph):
    loops = [
        stage.loop._function
        for stage in flowbss.run(graph, samples=9).details.schedule.stages
        if hasattr(stage, "loop")
    ]
    assert loops
    for loop in loops:  # Code from the cache can't be read, so it is compiled again.
        recompiled = numba.njit(
            loop.signatures[0], no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS
        )(loop.py_func)
        code = recompiled.inspect_llvm(loop.signatures[0])
        body = code[code.index("\ndefine ") :].partition("\n}")[0]
        assert "fmul" in body and "@NRT_" not in body


RUNS_SCRIPT = """
import sys, numpy as np, flowbss
link = {
    "source": {"type": "Source", "signal": "qpsk", "channels": 2},
    "noise": {"type": "NoiseAdder", "snr_db": 20},
    "equalizer": {"type": "Equalizer", "order": 5, "learning_rate": 1e-2},
}
runs = [
    flowbss.run("fir-decorrelation", samples=150),
    flowbss.run("fir-decorrelation", samples=150, overrides={"decorrelator.rule": "standard"}),
    flowbss.run("state-space", samples=30),
    flowbss.run({"nodes": link, "edges": ["source -> noise -> equalizer -> output"]}, samples=100),
]
np.save(sys.argv[1], np.concatenate([run.output.ravel() for run in runs]))
"""


def test_built_in_steps_give_equal_results_without_the_compiler_and_from_the_cache(tmp_path):
    for name, disabled in ("interpreted", "1"), ("compiled", "0"), ("cached", "0"):
        environment = os.environ | {"NUMBA_DISABLE_JIT": disabled}
        subprocess.run([sys.executable, "-c", RUNS_SCRIPT, tmp_path / name], env=environment, check=True)
        assert_allclose(np.load(tmp_path / f"{name}.npy"), np.load(tmp_path / "interpreted.npy"), atol=1e-10)
