"""A real dask scheduler and workers, on loopback."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest

import flowbss
from tests.sweep.helpers import (
    PROBE,
    ROOT,
    build_probe_graph,
    read_probe_log,
    read_table,
    save_graph,
    wait_until,
)

LOCAL = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


@pytest.fixture
def start_module(tmp_path):
    """Starts a module in a directory, and ends it with the test."""

    def start_process(directory, *arguments, **options):
        environment = {name: value for name, value in os.environ.items() if name != "NUMBA_NUM_THREADS"}
        environment |= {
            "PYTHONPATH": str(ROOT),
            "OPENBLAS_NUM_THREADS": "1",
            "DASK_TEMPORARY_DIRECTORY": str(tmp_path),
        }
        (tmp_path / directory).mkdir(exist_ok=True)
        command = [sys.executable, "-m", "tests.sweep.loopback", *map(str, arguments)]
        process = stack.enter_context(
            subprocess.Popen(command, cwd=tmp_path / directory, env=environment, **options)
        )
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        yield start_process


def start_scheduler(start_module, tmp_path):
    """Its process and address."""
    file = tmp_path / "scheduler.json"
    scheduler = start_module(
        "cluster", "distributed.cli.dask_scheduler", *LOCAL, "--port", 0, "--scheduler-file", file
    )
    wait_until(lambda: scheduler.poll() is not None or (file.exists() and file.read_text().endswith("}")))
    return scheduler, json.loads(file.read_text())["address"]


def start_worker(start_module, address):
    return start_module(
        "cluster", "distributed.cli.dask_worker", address, *LOCAL, "--nthreads", 1, "--no-nanny"
    )


def test_a_crash_does_not_fail_the_runs_queued_on_its_worker(tmp_path, start_module, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")  # Fewer workers to start.
    _, address = start_scheduler(start_module, tmp_path)
    graph = save_graph(build_probe_graph(fault="crash"), tmp_path)
    options = "--plugin", PROBE, "--scheduler", address, "--vary", "seed=1,2,3,4", "--out", "out"
    sweep = start_module(".", "flowbss", "sweep", graph, *options)
    for _ in range(3):  # Seed 1 kills two workers.
        worker = start_worker(start_module, address)
        wait_until(lambda worker=worker: worker.poll() is not None or sweep.poll() is not None)
    assert sweep.wait(120) == 1
    assert [row["status"] for row in read_table(tmp_path / "out")] == ["failed", "ok", "ok", "ok"]


def test_a_cluster_gives_the_same_table_though_a_worker_is_killed(tmp_path, start_module, in_process):
    scheduler, address = start_scheduler(start_module, tmp_path)
    for _ in range(2):
        start_worker(start_module, address)

    nodes = {
        "noise": {"type": "NoiseAdder", "snr_db": 0},
        "probe": {"type": "Probe", "directory": str(tmp_path)},
    }
    graph = save_graph({"nodes": nodes, "edges": ["input -> noise -> probe", "noise -> output"]}, tmp_path)
    np.save(tmp_path / "take.npy", np.ones((50, 2)))
    plugin = shutil.copy(PROBE, tmp_path)
    arguments = (
        "flowbss",
        "sweep",
        graph,
        "-i",
        "take.npy",
        "-o",
        "npy",
        "--plugin",
        plugin,
        "--scheduler",
        address,
    )
    (tmp_path / "block-4").touch()
    sweep = start_module(".", *arguments, "--seeds", 12, "--out", "remote")
    pid = wait_until(lambda: dict(read_probe_log(tmp_path)).get(4) or sweep.poll() is not None)
    assert sweep.poll() is None
    os.kill(pid, signal.SIGKILL)
    (tmp_path / "probe.py").unlink()  # The workers never read it.
    (tmp_path / "block-4").unlink()
    assert sweep.wait(120) == 0
    assert len({worker for seed, worker in read_probe_log(tmp_path) if seed == 4}) == 2

    local, remote = tmp_path / "local", tmp_path / "remote"
    flowbss.run_sweep(graph, tmp_path / "take.npy", output="npy", plugins=[PROBE], seeds=12, out=local)
    nondeterministic = "seconds", "probe.threads"
    assert read_table(remote, nondeterministic) == read_table(local, nondeterministic)
    assert {row["probe.threads"] for row in read_table(remote)} == {"1"}
    for row in read_table(remote):
        np.testing.assert_array_equal(
            np.load(remote / row["output.file"]), np.load(local / row["output.file"])
        )

    shutil.copy(PROBE, tmp_path)
    (tmp_path / "block-13").touch()
    sweep = start_module(".", *arguments, "--seeds", 14, "--out", "remote", stderr=subprocess.PIPE, text=True)
    wait_until(lambda: 13 in dict(read_probe_log(tmp_path)) or sweep.poll() is not None)
    scheduler.kill()
    error = sweep.communicate(timeout=120)[1]
    assert sweep.returncode == 1
    assert "lost the scheduler" in error
    assert len(read_table(remote)) >= 12
