"""What a sweep runs, and what it rejects."""

import json

import numpy as np
import pytest
from scipy import stats

import flowbss
from flowbss.nodes.channels.noise_adder import NoiseAdder
from tests.sweep.helpers import PROBE, build_noise_graph, build_probe_graph, read_table, save_graph

pytestmark = pytest.mark.usefixtures("in_process")
COPY = {"nodes": {"gain": {"type": "NoiseAdder", "variance": 0}}, "edges": ["input -> gain -> output"]}


def test_each_row_is_the_run_that_it_names(tmp_path):
    vary = {"noise.snr_db": np.array([-3, 10]), "source.channels": range(2, 4)}
    sweep = flowbss.run_sweep(build_noise_graph(), vary=vary, seeds=2, overrides={"seed": 5}, out=tmp_path)
    rows = read_table(tmp_path)
    grid = [(snr, channels, seed) for snr in (-3, 10) for channels in (2, 3) for seed in (5, 6)]
    assert [(int(r["noise.snr_db"]), int(r["source.channels"]), int(r["seed"])) for r in rows] == grid
    for row, (snr, channels, seed) in zip(rows, grid, strict=True):
        changes = {"noise.snr_db": snr, "source.channels": channels}
        expected = flowbss.run(build_noise_graph(), overrides=changes, seed=seed).nodes["mse"]["db"]
        assert (float(row["mse.db"]), float(row["mse.db[1]"]), row["status"]) == (
            expected.mean(),
            expected[1],
            "ok",
        )
    assert [row["mse.db"] for row in sweep.rows()] == [float(row["mse.db"]) for row in rows]


def test_every_variant_sees_the_same_signals(tmp_path):
    graph = build_probe_graph()
    graph["nodes"] = {"other": {"type": "Source"}} | graph["nodes"]
    flowbss.run_sweep(graph, vary={"other.channels": [1, 5]}, seeds=3, plugins=[PROBE], out=tmp_path)
    totals = [row["probe.total"] for row in read_table(tmp_path)]
    assert totals[:3] == totals[3:]
    assert len(set(totals)) == 3


def test_whole_nodes_and_pairs_on_the_command_line(tmp_path, run_command):
    status, out, _ = run_command(
        *(
            "sweep",
            save_graph(build_noise_graph(), tmp_path),
            "--out",
            tmp_path / "out",
            "--json",
            "--seeds",
            3,
        ),
        *("--vary", "source.channels,samples=[1,500],[3,1000]", "--set", "noise.snr_db=30"),
        *("--vary", "noise={type: NoiseAdder, snr_db: 0},{type: NoiseAdder, bypass: true}"),
    )
    rows = read_table(tmp_path / "out")[::3]
    assert status == 0
    assert [(row["samples"], bool(row["mse.db[2]"])) for row in rows] == [("500", False)] * 2 + [
        ("1000", True)
    ] * 2
    assert rows[0]["noise"] == "{type: NoiseAdder, snr_db: 0}"
    assert float(rows[0]["mse.db"]) == pytest.approx(-30, abs=1), "--set holds in a node that is swapped in"
    assert json.loads(out)["variants"][0]["values"]["noise"] == "{type: NoiseAdder, bypass: true}"


def test_nodes_from_python_are_values(tmp_path):
    flowbss.run_sweep(
        build_noise_graph(), vary={"noise": [NoiseAdder(snr_db=30), NoiseAdder(variance=0.01)]}, out=tmp_path
    )
    assert [float(row["mse.db"]) for row in read_table(tmp_path)] == pytest.approx([-30, -20], abs=0.5)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [("one", "10"), ("one", "20"), ("two", "10"), ("two", "20")]),
        ({"vary": {"variant": ["two"]}}, [("two", "10"), ("two", "20")]),
        ({"vary": {"noise.snr_db": [5]}}, [("one", "5"), ("two", "5")]),
        ({"overrides": {"noise.snr_db": 5}}, [("one", None), ("two", None)]),
        ({"overrides": {"variant": "two"}}, [(None, "10"), (None, "20")]),
    ],
)
def test_options_change_the_sweep_of_a_file(tmp_path, options, expected):
    graph = build_noise_graph(
        variants={"one": {"source.channels": 1}, "two": None}, vary={"noise.snr_db": [10, 20]}, seeds=2
    )
    flowbss.run_sweep(save_graph(graph, tmp_path), out=tmp_path / "out", **options)
    rows = read_table(tmp_path / "out")
    assert [(row.get("variant"), row.get("noise.snr_db")) for row in rows] == [
        e for e in expected for _ in "ab"
    ]
    assert all(bool(row["mse.db[1]"]) == (row.get("variant") != "one") for row in rows)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--vary noise.snr_db=10,loud", "in the variant noise.snr_db=loud"),
        ("--vary noise.snr=10", "Did you mean 'snr_db'"),
        ("--vary mse.measure=mse,sir --set mse.lags=2000", "lags can be"),
        ("--vary noise.snr_db=1,1", "listed twice"),
        ("--vary noise.snr_db=", "needs a list"),
        ("--vary noise.snr_db", "KEY=A,B,C"),
        ("--vary noise.snr_db=[1,2", "not valid YAML"),
        ("--vary noise.snr_db=1 --vary noise.snr_db=2", "varied twice"),
        ("--vary noise.snr_db=1 --set noise.snr_db=2", "also set"),
        ("--vary noise.snr_db,samples=[1,2],[3]", "vary together"),
        ("--vary seed=1,-2", "integers"),
        ("--vary seed=1,2 --seeds 3", "list of seeds"),
        ("--vary samples=null", "no length"),
        ("--vary input=3", "should be a file"),
        ("--seeds 0", "1 or more"),
        ("--seeds 1000000000000", "the limit is 1,000,000"),
        ("--jobs 0", "1 or more"),
        ("--rank mes.db", "Did you mean 'mse'"),
        ("-o out.wav", "only their format"),
    ],
)
def test_an_invalid_option_is_rejected_before_any_run(tmp_path, run_command, arguments, expected):
    status, out, error = run_command(
        "sweep", save_graph(build_noise_graph(), tmp_path), "--out", tmp_path / "out", *arguments.split()
    )
    assert (status, out) == (2, "")
    assert expected in error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("seed: 3", "6:3: the sweep has no key 'seed'. Did you mean 'seeds'?"),
        ("seeds: 0", "6:10: 'seeds' of the sweep can't be 0"),
        ("vary: {a.channels: 3}", "6:10: 'a.channels' needs a list"),
        ("vary: {a.channels: [1, 0]}", "6:10: 'channels' of Source can't be 0"),
        ("variants: {fast: {a.chanels: 3}}", "6:21: Source has no parameter 'chanels'"),
        ("variants: {fast: 3}", "6:20: the variant 'fast' should be changes"),
    ],
)
def test_check_gives_the_location_of_an_error_in_the_file(tmp_path, run_command, lines, expected):
    path = tmp_path / "graph.yaml"
    path.write_text(f"samples: 9\nnodes:\n  a: {{type: Source}}\nedges: [a -> output]\nsweep:\n  {lines}\n")
    status, _, error = run_command("check", path)
    assert status == 2
    assert expected in error


def test_a_run_that_diverges_is_a_row_and_ranks_last(tmp_path, run_command):
    graph = build_noise_graph()
    graph["nodes"]["gain"] = {"type": "Gain"}
    graph["edges"][0] = "source -> noise -> gain -> mse"
    status, out, _ = run_command(
        "sweep", save_graph(graph, tmp_path), "--vary", "gain.gain=1e308,1", "--out", tmp_path / "out"
    )
    first, second = read_table(tmp_path / "out")
    assert (status, first["status"], first["mse.db"], second["status"]) == (0, "diverged", "", "ok")
    assert "'gain' (Gain) diverged" in first["message"]
    assert "2 runs, 1 diverged" in out
    assert [line.split()[:2] for line in out.splitlines()[2:4]] == [["1", "1"], ["2", "1.0e+308"]]


@pytest.mark.parametrize(
    ("options", "best"),
    [({}, "30"), ({"overrides": {"mse.measure": "si_sdr"}}, "30"), ({"highest": True}, "10")],
)
def test_the_summary_ranks_and_gives_students_interval(tmp_path, options, best):
    sweep = flowbss.run_sweep(
        build_noise_graph(), vary={"noise.snr_db": [20, 30, 10]}, seeds=4, out=tmp_path, **options
    )
    first = sweep.summary.ranked[0]
    values = [float(row["mse.db"]) for row in read_table(tmp_path) if row["noise.snr_db"] == best]
    result = first.results["mse.db"]
    assert first.labels == (best,)
    interval = stats.ttest_1samp(values, 0).confidence_interval()
    assert (result.mean - result.ci95, result.mean + result.ci95) == pytest.approx(tuple(interval))


def test_text_is_safe_in_a_spreadsheet_and_numbers_stay_numbers(tmp_path):
    texts = {
        "=1+1": "'=1+1",
        "@A1": "'@A1",
        "\t-A1": "'-A1",
        "a;=B2": "a;'=B2",
        "-1e-3": "-1e-3",
        "[1, -2]": "[1, -2]",
    }
    flowbss.run_sweep(build_probe_graph(), vary={"probe.text": list(texts)}, plugins=[PROBE], out=tmp_path)
    rows = read_table(tmp_path)
    assert (
        [row["probe.text"] for row in rows]
        == [row["probe.text (result)"] for row in rows]
        == [*texts.values()]
    )


@pytest.mark.parametrize(
    "arguments", ["-i takes", "-i takes/a.npy -i takes/b.npy", "--vary input=takes/a.npy,takes/b.npy"]
)
def test_each_recording_of_a_directory_gets_its_output(tmp_path, run_command, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "takes").mkdir()
    (tmp_path / "takes/notes.md").touch()
    recordings = {name: np.full((50, 2), level) for name, level in (("a", 1.0), ("b", 2.0))}
    for name, x in recordings.items():
        np.save(f"takes/{name}.npy", x)
    assert (
        run_command("sweep", save_graph(COPY, tmp_path), "-o", "npy", "--out", "out", *arguments.split())[0]
        == 0
    )
    rows = [(row["input"], row["output.file"]) for row in read_table(tmp_path / "out")]
    assert rows == [("takes/a.npy", "outputs/a.npy"), ("takes/b.npy", "outputs/b.npy")]
    for name, x in recordings.items():
        np.testing.assert_array_equal(np.load(f"out/outputs/{name}.npy"), x)


def test_no_two_runs_write_one_file(tmp_path):
    for level, name in enumerate(["x/take.npy", "y/Take.npy"]):
        (tmp_path / name).parent.mkdir()
        np.save(tmp_path / name, np.full((50, 1), float(level)))
    graph = {
        "nodes": {"file": {"type": "FileSink", "path": "same.npy"}},
        "edges": ["input -> file", "input -> output"],
    }
    out = tmp_path / "out"
    flowbss.run_sweep(
        save_graph(graph, tmp_path), [tmp_path / "x", tmp_path / "y"], seeds=2, output="npy", out=out
    )
    assert len({path.name.lower() for path in (out / "outputs").iterdir()}) == 8
    assert [np.load(out / row["file.file"]).mean() for row in read_table(out)] == [0, 0, 1, 1]
    assert not (tmp_path / "same.npy").exists()


def test_a_nodes_output_files_are_each_runs_own(tmp_path):
    graph = build_noise_graph()
    graph["nodes"]["ica"] = {
        "type": "ICAStage",
        "learning_rate": 1e-3,
        "save_unmixing": str(tmp_path / "U.npy"),
    }
    graph["edges"].append("noise -> ica")
    for seed in 0, 1:
        flowbss.run_sweep(graph, overrides={"seed": seed}, out=tmp_path / "out")
    first, second = (
        np.load(tmp_path / "out" / row["ica.save_unmixing.file"]) for row in read_table(tmp_path / "out")
    )
    assert not np.array_equal(first, second)
    assert not (tmp_path / "U.npy").exists()


def test_a_step_that_does_not_compile_ends_the_sweep_and_can_be_fixed(tmp_path, run_command):
    plugin, graph = tmp_path / "mine.py", build_probe_graph()
    graph["nodes"]["probe"] = {"type": "Mine"}
    head = "import flowbss\nclass Mine(flowbss.Node):\n    @staticmethod\n    def step(state, x, y):\n"
    arguments = (
        "sweep",
        save_graph(graph, tmp_path),
        "--plugin",
        plugin,
        "--seeds",
        3,
        "--out",
        tmp_path / "out",
    )
    plugin.write_text(f"{head}        y[0] = x.nothing\n")
    status, _, error = run_command(*arguments)
    assert (status, read_table(tmp_path / "out")) == (2, [])
    assert "mine.py:5" in error
    plugin.write_text(f"{head}        y[0] = x[0]\n")
    assert run_command(*arguments)[0] == 0


def test_an_array_is_an_input(tmp_path):
    x = np.arange(20.0).reshape(10, 2)
    flowbss.run_sweep(COPY, x, output="npy", out=tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "outputs/run.npy"), x)
    with pytest.raises(flowbss.InputError, match=r"input\.samples was \{'shape': \[10, 2\]"):
        flowbss.run_sweep(COPY, x + 1, output="npy", out=tmp_path)
