"""Ctrl-C loses no output, and prints no traceback."""

import os
import signal
import time
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose

import flowbss
from flowbss.engine.runtime import Options, Runtime, run_graph
from tests.helpers import build_chain, generate_noise

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it sends POSIX signals")


class Interrupter(flowbss.Node):
    """Presses Ctrl-C during the chunks that contain these samples."""

    indices: ClassVar = []

    def initial_state(self, context):
        return flowbss.State(count=0)

    def process(self, state, context, x):
        state.count += len(x)
        if self.indices and self.indices[0] < state.count:
            self.indices.pop(0)
            signal.raise_signal(signal.SIGINT)
        return x


@pytest.mark.parametrize("output", [None, "y.npy", "y.wav"])
@pytest.mark.parametrize("is_simulated", [False, True])
def test_resuming_after_interrupts_gives_every_sample(is_simulated, output, tmp_path):
    graph = build_chain(it=Interrupter(), filter={"type": "Filter", "lowpass": 100, "zero_phase": True})
    x = None if is_simulated else generate_noise(0, (3000, 2))
    if is_simulated:
        graph = {"nodes": graph["nodes"] | {"source": {"type": "Source"}}, "samples": 3000}
        graph["edges"] = ["source -> it -> filter -> z^-3 -> output"]
    options = {"sample_rate": 1000, "chunk": 500, "checkpoint": tmp_path / "state"}
    expected = flowbss.run(graph, x, **options).output
    options["output"] = output and tmp_path / output
    Interrupter.indices[:] = 700, 1800
    for resume in None, tmp_path / "state":
        with pytest.raises(KeyboardInterrupt, match="--resume"):
            flowbss.run(graph, x, resume=resume, **options)
        assert [path.name for path in tmp_path.iterdir()] == ["state"]
    y = flowbss.run(graph, x, resume=tmp_path / "state", **options).output
    y = flowbss.run({"edges": ["input -> output"]}, tmp_path / output).output if output else y
    assert_allclose(y, expected, atol=1e-6)


def test_a_large_state_gets_short_chunks():
    assert Runtime(flowbss.load("state-space"), Options()).chunk_size > 3000
    assert Runtime(flowbss.load("state-space", {"demixer.order": 500}), Options()).chunk_size < 10


def test_a_slow_plug_in_step_gets_short_chunks(monkeypatch):
    class Copy(flowbss.Node):
        @staticmethod
        def step(state, x, y):
            y[0] = x[0]

    counts = [0]
    clock = iter(range(10**6))
    monkeypatch.setattr(time, "perf_counter", lambda: next(clock))  # Every call of the loop takes a second.
    graph = {"samples": 40, "nodes": {"s": {"type": "Source"}, "c": Copy()}, "edges": ["s -> c -> output"]}
    run_graph(flowbss.load(graph), Options(progress=lambda task, count, total: counts.append(count)))
    assert np.diff(counts)[:4].tolist() == [16, 4, 1, 1]


@pytest.mark.parametrize("delay", [0, 0.3, 1.5])
def test_an_interrupt_during_compilation_prints_no_traceback(delay, command, tmp_path):
    command.environment = command.environment | {"FLOWBSS_CACHE": str(tmp_path / "cache")}
    process = command.start_process("run", "state-space", "--samples", "1e9")
    assert "Compiling" in process.stderr.readline()
    time.sleep(delay)
    process.send_signal(signal.SIGINT)
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert "Traceback" not in errors
