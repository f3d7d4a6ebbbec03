"""Real worker processes, and what happens when they or their parent die."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

import flowbss
from tests.sweep.helpers import (
    PROBE,
    ROOT,
    build_probe_graph,
    read_probe_log,
    read_table,
    save_graph,
    start_sweep,
    wait_until,
)


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["kill", "interrupt"])
def test_a_killed_sweep_resumes_and_leaves_no_worker(tmp_path, request, number):
    graph, out = save_graph(build_probe_graph(directory=str(tmp_path)), tmp_path), tmp_path / "out"
    options = {"seeds": 6, "plugins": [PROBE]}
    (tmp_path / "block-3").touch()
    with start_sweep(graph, "--seeds", 6, "--jobs", 1, "--plugin", PROBE, "--out", out) as parent:
        try:
            wait_until(
                lambda: (
                    len(read_probe_log(tmp_path)) == 4
                    and (out / "results.csv").exists()
                    and len(read_table(out)) == 3
                )
            )
            with pytest.raises(flowbss.InputError, match="another sweep is running"):
                flowbss.run_sweep(graph, out=out, **options)
            before = read_table(out, excluded=())
            parent.send_signal(number)
            wait_until(lambda: has_exited(read_probe_log(tmp_path)[-1][1]))
            assert parent.wait() == (130 if number == signal.SIGINT else -number)
            assert "Traceback" not in parent.stderr.read()
        finally:
            (tmp_path / "block-3").unlink()
    request.getfixturevalue("in_process")
    flowbss.run_sweep(graph, out=out, **options)
    assert [seed for seed, _ in read_probe_log(tmp_path)] == [0, 1, 2, 3, 3, 4, 5]
    assert read_table(out, excluded=())[:3] == before
    assert [row["seed"] for row in read_table(out)] == list("012345")


def test_the_table_is_the_same_with_two_workers_of_which_one_is_killed(tmp_path, request, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "4")
    graph, out = (
        save_graph(build_probe_graph(directory=str(tmp_path), fault="print"), tmp_path),
        tmp_path / "two",
    )
    (tmp_path / "block-0").touch()
    with start_sweep(graph, "--seeds", 5, "--jobs", 2, "--plugin", PROBE, "--out", out, "--json") as parent:
        try:
            wait_until(
                lambda: len(read_probe_log(tmp_path)) == 5
            )  # The other worker has done the later seeds first.
            os.kill(dict(read_probe_log(tmp_path))[0], signal.SIGKILL)
        finally:
            (tmp_path / "block-0").unlink()
        summary = json.loads(parent.communicate()[0])
    assert (parent.returncode, summary["runs"]) == (0, {"ok": 5, "diverged": 0, "failed": 0})
    assert sorted(seed for seed, _ in read_probe_log(tmp_path)) == [0, 0, 1, 2, 3, 4]
    assert {row["probe.threads"] for row in read_table(out)} == {"1"}
    request.getfixturevalue("in_process")
    flowbss.run_sweep(graph, seeds=5, plugins=[PROBE], out=tmp_path / "one")
    nondeterministic = "seconds", "probe.threads"
    assert read_table(out, nondeterministic) == read_table(tmp_path / "one", nondeterministic)


def test_a_run_that_kills_every_worker_is_a_failed_row(tmp_path, run_command):
    graph, out = save_graph(build_probe_graph(fault="crash"), tmp_path), tmp_path / "out"
    status, _, error = run_command("sweep", graph, "--seeds", 3, "--jobs", 1, "--plugin", PROBE, "--out", out)
    assert (status, [row["status"] for row in read_table(out)]) == (1, ["ok", "failed", "ok"])
    assert "seed=1 failed: Its worker died" in error


def test_on_a_cold_cache_one_worker_compiles_and_the_other_loads(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWBSS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NUMBA_DEBUG_CACHE", "1")
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    graph = {
        "samples": 9,
        "nodes": {"a": {"type": "Source"}, "b": {"type": "Gain", "gain": 2}},
        "edges": ["a -> b"],
    }
    with start_sweep(
        save_graph(graph, tmp_path), "--seeds", 2, "--jobs", 2, "--out", tmp_path / "out"
    ) as parent:
        log = parent.communicate()[1]
    assert log.count("data saved") == log.count("data loaded") > 0


def test_a_script_needs_no_guard_and_its_own_node_reaches_the_workers(tmp_path):
    script = tmp_path / "script.py"
    call = f"flowbss.run_sweep({build_probe_graph()}, plugins=[Probe], seeds=2, jobs=1, out='out')"
    script.write_text(f"{PROBE.read_text()}\nimport flowbss\n{call}\n")
    subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True
    )
    assert [row["status"] for row in read_table(tmp_path / "out")] == ["ok", "ok"]


def test_a_plugin_that_calls_exit_fails_only_its_run(tmp_path, in_process):
    flowbss.run_sweep(
        build_probe_graph(), vary={"probe.fault": ["exit", "none"]}, plugins=[PROBE], out=tmp_path
    )
    assert [row["message"] for row in read_table(tmp_path)] == ["SystemExit: 3", ""]


def test_workers_import_nothing_from_the_working_directory(tmp_path):
    (tmp_path / "signal.py").write_text("open('imported', 'w').close()")
    graph = save_graph(build_probe_graph(), tmp_path)
    command = [sys.executable, "-c", "import sys; del sys.path[0]; from flowbss.cli import main; main()"]
    arguments = ["sweep", graph, "--plugin", PROBE, "--jobs", "1", "--out", "out"]
    subprocess.run(command + arguments, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)
    assert not (tmp_path / "imported").exists()
