"""Resuming, extending and rejecting a directory."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import flowbss
from tests.sweep.helpers import PROBE, build_noise_graph, build_probe_graph, read_probe_log, read_table

pytestmark = pytest.mark.usefixtures("in_process")


def test_more_seeds_and_values_extend_a_directory(tmp_path):
    extended, whole = tmp_path / "extended", tmp_path / "whole"
    flowbss.run_sweep(build_noise_graph(), vary={"noise.snr_db": [20]}, seeds=2, out=extended)
    before = read_table(extended, excluded=())
    assert (
        flowbss.run_sweep(
            build_noise_graph(), vary={"noise.snr_db": [10, 20]}, seeds=3, out=extended
        ).new_runs
        == 4
    )
    assert read_table(extended, excluded=())[3:5] == before
    assert (
        flowbss.run_sweep(
            build_noise_graph(), vary={"noise.snr_db": [10, 20]}, seeds=1, out=extended
        ).new_runs
        == 0
    )
    flowbss.run_sweep(build_noise_graph(), vary={"noise.snr_db": [10, 20], "seed": [2, 0, 1]}, out=whole)
    assert read_table(extended) == read_table(whole)


def test_a_journal_truncated_anywhere_loses_only_the_later_runs(tmp_path):
    flowbss.run_sweep(build_noise_graph(), seeds=4, out=tmp_path)
    journal, expected = tmp_path / "runs.jsonl", read_table(tmp_path)
    whole = journal.read_bytes()
    for length in (
        0,
        whole.index(b"\n"),
        len(whole) - 1,
        *np.random.default_rng(0).integers(len(whole), size=4),
    ):
        journal.write_bytes(whole[:length])
        (tmp_path / "results.csv").write_text("seed,mse")
        (tmp_path / ".results.0123abcd.csv").touch()
        assert flowbss.run_sweep(build_noise_graph(), seeds=4, out=tmp_path).new_runs == 4 - whole[
            :length
        ].count(b"\n")
        assert read_table(tmp_path) == expected
        assert not list(tmp_path.glob(".results*"))
    journal.write_bytes(b"\0" * 50 + whole[50:])
    assert flowbss.run_sweep(build_noise_graph(), seeds=4, out=tmp_path).new_runs == 1
    assert read_table(tmp_path) == expected


def test_only_a_failed_run_is_retried(tmp_path):
    graph, out = build_probe_graph(directory=str(tmp_path)), tmp_path / "out"
    options = {"vary": {"probe.fault": ["raise", "none"]}, "plugins": [PROBE], "out": out}
    (tmp_path / "broken").touch()
    flowbss.run_sweep(graph, **options)
    assert [(row["status"], row["message"]) for row in read_table(out)] == [
        ("failed", "OSError: The disk is full"),
        ("ok", ""),
    ]
    (tmp_path / "broken").unlink()
    flowbss.run_sweep(graph, **options)
    assert [row["status"] for row in read_table(out)] == ["ok", "ok"]
    assert len(read_probe_log(tmp_path)) == 3


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"overrides": {"source.channels": 3}}, "source.channels was 2, and is now 3"),
        ({"overrides": {"mse.start": 3}}, "mse.start was 0, and is now 3"),
        ({"overrides": {"samples": 5}}, "samples was 2000, and is now 5"),
        ({"overrides": {"noise.bypass": True}}, "it has a node 'noise', which this graph lacks"),
        (
            {
                "graph": build_noise_graph()
                | {"edges": ["source -> noise -> z^-1 -> mse", "source -> mse.reference"]}
            },
            "z^-1",
        ),
        ({"vary": {"noise.snr_db": [10]}}, "it has noise.snr_db=20, which this one lacks"),
        ({"vary": {"samples": [10]}}, "it varies noise.snr_db, and this one samples"),
    ],
)
def test_a_directory_of_another_sweep_is_rejected_and_left_as_it_was(tmp_path, change, expected):
    options = {"graph": build_noise_graph(), "vary": {"noise.snr_db": [20]}, "out": tmp_path}
    flowbss.run_sweep(**options)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(flowbss.InputError) as error:
        flowbss.run_sweep(**options | change)
    assert expected in str(error.value)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_inputs_and_plugins_count_by_their_content(tmp_path):
    graph = {"nodes": {"probe": {"type": "Probe"}}, "edges": ["input -> probe"]}
    out, plugin = tmp_path / "out", Path(shutil.copy(PROBE, tmp_path))
    for name, level in ("a", 1.0), ("copy", 1.0), ("other", 2.0):
        np.save(tmp_path / f"{name}.npy", np.full((9, 2), level))
    flowbss.run_sweep(graph, tmp_path / "a.npy", plugins=[PROBE], out=out)
    assert flowbss.run_sweep(graph, tmp_path / "copy.npy", plugins=[plugin], out=out).new_runs == 0
    with pytest.raises(flowbss.InputError, match=r"input\.path was .*sha256"):
        flowbss.run_sweep(graph, tmp_path / "other.npy", plugins=[plugin], out=out)
    plugin.write_text(plugin.read_text().replace("x.sum()", "x.max()"))
    with pytest.raises(flowbss.InputError, match="the plug-in Probe was"):
        flowbss.run_sweep(graph, tmp_path / "a.npy", plugins=[plugin], out=out)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("results.csv", "mine", "holds other files"),
        ("sweep.json", "[]", "damaged.*top level"),
        ("sweep.json", '{"format": 2, "rel', "damaged.*Unterminated string"),
        ("sweep.json", '{"format": 1}', "damaged.*releases: Field required"),
        ("sweep.json", '{"format": 2, "releases": [], "keys": [], "variants": [{}]}', "damaged.*0.labels"),
        ("sweep.json", '{"format": 3}', "format 3, from a later flowbss"),
    ],
)
def test_a_foreign_directory_is_rejected(tmp_path, run_command, name, content, expected):
    (tmp_path / name).write_text(content)
    status, _, error = run_command("sweep", "fir-decorrelation", "--out", tmp_path)
    assert status == 2
    assert re.search(expected, " ".join(error.split()))
    assert (tmp_path / name).read_text() == content


@pytest.mark.parametrize(
    ("output", "overrides", "deleted_name"),
    [
        ("npy", {}, "run+seed=1.npy"),
        ("sigmf-meta", {}, "run+seed=1.sigmf-data"),
        ("npy", {"output.split": True}, "run+seed=1_1.npy"),
    ],
)
def test_only_a_run_that_lacks_an_output_file_is_repeated(tmp_path, output, overrides, deleted_name):
    graph = build_noise_graph() | {
        "edges": ["source -> noise -> mse", "source -> mse.reference", "noise -> output"]
    }
    options = {"seeds": 3, "output": output, "overrides": overrides, "out": tmp_path}
    flowbss.run_sweep(graph, **options)
    assert flowbss.run_sweep(graph, **options).new_runs == 0
    path = tmp_path / "outputs" / deleted_name
    expected = path.read_bytes()
    path.unlink()
    assert flowbss.run_sweep(graph, **options).new_runs == 1
    assert (path.read_bytes(), len(read_table(tmp_path))) == (expected, 3)


def test_only_the_sweeps_own_temporary_files_are_deleted(tmp_path):
    flowbss.run_sweep(build_noise_graph(), out=tmp_path)
    (tmp_path / "outputs").mkdir()
    user_names = [
        ".notes.20270106.txt",
        ".notes.0123abcd.txt",
        ".results.20270106.csv",
        "outputs/.a.0123abcd.npy",
    ]
    temporary_names = [".sweep.0123abcd.json", ".trend-2.0123abcd.svg", "outputs/.run+seed=3.0123abcd.npy"]
    for name in user_names + temporary_names:
        (tmp_path / name).touch()
    flowbss.run_sweep(build_noise_graph(), out=tmp_path)
    assert [name for name in user_names + temporary_names if (tmp_path / name).exists()] == user_names
