"""Directories that release 0.1.0 wrote. Never regenerate them: they represent those that users have."""

import json
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import flowbss

pytestmark = pytest.mark.usefixtures("in_process")
OPTIONS = {"graph": "graph.yaml", "plugins": ["plugin.py"], "output": "npy", "out": "from-command"}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format-1-inputs"), tmp_path / "inputs"))


def replace_text(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def test_more_seeds_extend_the_stored_runs(tmp_path):
    out = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "out")
    stored = [json.loads(line) for line in (out / "runs.jsonl").read_text().splitlines()]
    sweep = flowbss.run_sweep(out / "graph.yaml", seeds=3, out=out)
    rows = {(row["noise.snr_db"], row["seed"]): row for row in sweep.rows()}
    assert (len(stored), sweep.new_runs, len(rows)) == (4, 2, 6)
    for run in stored:
        row = rows[*run["variant"], run["seed"]]
        assert (row["mse.db"], row["seconds"]) == (run["results"]["mse.db"], run["seconds"])


def test_migration_repeats_no_run():
    for _ in "format 1", "format 2":
        sweep = flowbss.run_sweep(**OPTIONS)
        assert (sweep.new_runs, len(list(sweep.rows()))) == (0, 4)
        assert json.loads(Path("from-command/sweep.json").read_bytes())["format"] == 2


def test_a_missing_output_is_rewritten_as_the_release_wrote_it():
    path = Path("from-command/outputs/long+a.npy")
    expected = np.load(path)
    path.unlink()
    assert flowbss.run_sweep(**OPTIONS).new_runs == 1
    np.testing.assert_allclose(np.load(path), expected, atol=1e-12)


def test_variants_that_a_command_omits_are_not_lost():
    with pytest.raises(flowbss.InputError, match=r"it has variant=long.*which this one lacks"):
        flowbss.run_sweep(**OPTIONS, vary={"variant": ["short"]})
    assert flowbss.run_sweep(**OPTIONS).new_runs == 0


@pytest.mark.parametrize("is_migrated", [False, True])
@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("graph.yaml", "[0, 0.2]", "[0, 0.3]", "channel.taps was"),
        ("graph.yaml", "0.03125, 0.25]", "0.03125, 0.5]", "scale.weights was"),
        ("graph.yaml", "a: null", "a: 2", "scale.options was"),
        ("graph.yaml", "z^-2", "z^-3", r"z\^-3"),
        ("graph.yaml", "copy.csv", "copy.npy", r"was \.csv, and is now \.npy"),
        ("graph.yaml", "rate: 8000", "rate: 4000", "sample_rate was"),
        ("plugin.py", "sum(", "max(", "the plug-in Scale was"),
        ("takes/a.sigmf-meta", "flowbss", "another", "input.path was"),
    ],
)
def test_a_change_is_rejected(is_migrated, name, old, new, expected):
    if is_migrated:
        flowbss.run_sweep(**OPTIONS)
    manifest = Path("from-command/sweep.json").read_bytes()
    replace_text(name, old, new)
    with pytest.raises(flowbss.InputError, match=expected):
        flowbss.run_sweep(**OPTIONS)
    assert Path("from-command/sweep.json").read_bytes() == manifest


@pytest.mark.skipif(sys.version_info[:2] != (3, 14), reason="The directory holds a hash of 3.14's bytecode.")
@pytest.mark.parametrize("is_migrated", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("0.25", "0.5", "the plug-in Offset was"),
        ("= 1.0", "= 2.0", "ffset was"),
        ("20.0", "1.0, 21.0", "samples"),
    ],
)
def test_a_scripts_node_and_array_resume_only_unchanged(capsys, is_migrated, old, new, expected):
    if is_migrated:
        for _ in "format 1", "format 2":
            runpy.run_path("script.py", run_name="__main__")
            assert capsys.readouterr().out == "0\n"
    replace_text("script.py", old, new)
    with pytest.raises(flowbss.InputError, match=expected):
        runpy.run_path("script.py", run_name="__main__")
