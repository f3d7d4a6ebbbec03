import json
import signal
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import flowbss

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")


def test_help_does_not_import_numpy(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "flowbss", "--help"]
    process = subprocess.run(arguments, env=command.environment, capture_output=True, text=True, check=True)
    assert "flowbss.cli" in process.stderr and "numpy" not in process.stderr


def test_a_run_prints_its_results_and_writes_its_signals(command, tmp_path):
    override = "estimator={type: BackpropEstimator}"
    arguments = "run", "state-space", "--set", override, "--samples", "1e3", "--seed", "2"
    stdout, _ = command(*arguments, "-o", "y.csv", "--save", "channel=u.npy", "--json")
    expected = flowbss.run(
        "state-space", overrides={"estimator": {"type": "BackpropEstimator"}}, samples=1000, seed=2
    )
    assert_allclose(json.loads(stdout)["isi"]["db"], expected.nodes["isi"]["db"])
    assert_allclose(np.load(tmp_path / "u.npy"), expected.signals["channel"])
    assert_allclose(flowbss.run({"edges": ["input -> output"]}, tmp_path / "y.csv").output, expected.output)


def test_table_explains_a_missing_metric_value(command):
    stdout, stderr = command("run", "fir-decorrelation", "--samples", "500")
    assert "no value" in stdout and "start is 10,000" in stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            "check state-space --set demixer.ordr=3",
            "--set demixer.ordr=3: StateSpaceDemixer has no parameter",
        ),
        ("run fir-decorelation", "Did you mean 'fir-decorrelation'"),
        ("run unmix", "needs an input"),
        ("run unmix -i x.npy -o ./x.npy", "would overwrite"),
        ("run state-space --save demixer.inovation=r.npy", "Did you mean 'innovation'"),
        ("run state-space --checkpoint .", "It is a directory"),
        ("run state-space --report absent/r.html", "absent/r.html"),
    ],
)
def test_invalid_option_exits_with_status_2(arguments, message, command, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((50, 2)))
    stdout, stderr = command(*arguments.split(), status=2)
    assert message in stderr and not stdout


def test_failed_run_exits_with_status_1_and_leaves_files_unchanged(command, tmp_path):
    for name in "y.npy", "r.html", "state":
        (tmp_path / name).write_text("original")
    arguments = "run state-space --set demixer.learning_rate=1 -o y.npy --report r.html --checkpoint state"
    assert "diverged" in command(*arguments.split(), status=1)[1]
    assert [path.read_text() for path in tmp_path.iterdir()] == ["original"] * 3


@posix_only
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_interrupt_leaves_the_output_unchanged_and_writes_a_checkpoint(signal_name, command, tmp_path):
    (tmp_path / "y.npy").write_text("original")
    if signal_name == "SIGHUP" and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        pytest.skip("the tests run under nohup")
    process = command.start_process(
        "run", "state-space", "--samples", "1e9", "-o", "y.npy", "--checkpoint", "state"
    )
    next(line for line in process.stderr if line.startswith("Running"))
    process.send_signal(getattr(signal, signal_name))
    stderr = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert sorted(path.name for path in tmp_path.iterdir()) == ["state", "y.npy"]
    assert (tmp_path / "y.npy").read_text() == "original"
    sample_count = int(stderr.split("after ")[1].split()[0].replace(",", ""))
    resumed = flowbss.run("state-space", samples=10, resume=tmp_path / "state").output
    assert_allclose(
        resumed,
        flowbss.run("state-space", samples=sample_count + 10, save=[]).output[sample_count:],
        atol=1e-9,
    )


def test_watch_redraws_after_each_save(command, tmp_path):
    text = command("graphs", "state-space")[0]
    (tmp_path / "g.yaml").write_text(text)
    process = command.start_process("draw", "g.yaml", "-o", "g.mmd", "--watch")
    try:
        assert "Drew" in process.stderr.readline()
        (tmp_path / "g.yaml").write_text(text.replace("order:", "ordr:"))
        next(line for line in process.stderr if "Did you mean 'order'" in line)
        (tmp_path / "g.yaml").write_text(text.replace("estimator", "tracker"))
        next(line for line in process.stderr if "Drew" in line)
        assert "tracker" in (tmp_path / "g.mmd").read_text()
    finally:
        process.kill()
        process.communicate()
