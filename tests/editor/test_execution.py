"""The editor's run process gives the numbers of `flowbss.run`, and survives what a graph does."""

import io
import os
from pathlib import Path
from queue import SimpleQueue

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose

import flowbss
from flowbss.api.graphs import registry
from flowbss.editor.execution.process import RunProcess
from flowbss.editor.execution.scopes import Scope

PAPER = registry.graphs["fir-decorrelation"].read_text(encoding="utf-8")
PLUGIN = """
import os, time, flowbss

class Faulty(flowbss.Node):
    hangs: bool = False

    def process(self, state, context, x):
        print("This must not reach the pipe.")
        time.sleep(600) if self.hangs else os.abort()
"""


class Client:
    def __init__(self, directory):
        self.directory, self.events = directory, SimpleQueue()
        (directory / "plugin.py").write_text(PLUGIN)
        self.process = RunProcess(
            directory, [], [directory / "plugin.py"], lambda *event: self.events.put(event)
        )

    def send(self, command_type, **fields):
        self.process.send_command({"type": command_type, **fields})

    def wait_for(self, event_type, **expected):
        while True:
            header, payload = self.events.get(timeout=120)
            if header["type"] == event_type and expected.items() <= header.items():
                return header | {"payload": payload}
            assert header["type"] != "error", header["message"]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(flowbss.__file__).parents[1]))
        client = Client(tmp_path_factory.mktemp("editor"))
        yield client
        client.process.close()


def test_a_stepped_and_watched_run_gives_the_numbers_of_a_plain_one(client):
    expected = flowbss.run("fir-decorrelation")
    client.send(
        "watch", views=[{"id": 1, "signal": "ica", "kind": "waveform"}, {"id": 2, "node": "decorrelator"}]
    )
    client.send("start", text=PAPER, path="g.yaml", paused=True)
    client.send("step", count=700)
    frame = client.wait_for("scope", shape=[3, 700])
    assert_allclose(np.frombuffer(frame["payload"], "<f4").reshape(3, -1).T, expected.output[:700], atol=1e-5)
    assert client.wait_for("plots", id=2)["plots"][0]["type"] == "Responses"
    client.wait_for("status", state="paused", samples=700)
    client.send("resume")
    results = client.wait_for("results", final=True)
    assert_allclose(results["nodes"]["mse"]["db"], expected.nodes["mse"]["db"])
    assert_allclose(results["curves"][0]["y"], expected.nodes["mse"]["curve_db"])
    client.wait_for("status", state="finished")


@pytest.mark.parametrize(
    ("old", "new"), [("eta: 5e-4", "eta: 0"), ("snr_db: 20", "snr_db: 20, bypass: true")]
)
def test_a_change_during_a_run_keeps_what_was_learned(client, old, new):
    client.send("start", text=PAPER, path="g.yaml", paused=True)
    client.send("step", count=10_000)
    client.wait_for("status", state="paused", samples=10_000)
    client.send("update", text=PAPER.replace(old, new))
    client.send("resume")
    actual = client.wait_for("results", final=True)["nodes"]["mse"]["db"]
    assert max(actual) < -10
    assert not np.allclose(actual, flowbss.run("fir-decorrelation").nodes["mse"]["db"], atol=1e-3)
    client.wait_for("status", state="finished")


def test_divergence_names_its_node(client):
    client.send("start", text=PAPER.replace("eta: 5e-4", "eta: 9"), path="g.yaml")
    assert client.wait_for("error")["node"] == "decorrelator"
    client.wait_for("status", state="failed")


@pytest.mark.skipif(os.name != "posix", reason="an abort opens a dialog on Windows")
@pytest.mark.parametrize("hangs", [False, True])
def test_after_a_crash_or_a_hang_the_next_run_works(client, hangs):
    client.send(
        "start", text=PAPER.replace("NoiseAdder, snr_db: 20", f"Faulty, hangs: {hangs}"), path="g.yaml"
    )
    client.wait_for("status", state="running")
    client.send("stop") if hangs else client.wait_for("error", node="noise")
    client.wait_for("status", state="stopped" if hangs else "failed")
    client.send("start", text=PAPER, path="g.yaml")
    client.wait_for("status", state="finished")


def test_a_recording_is_processed_heard_and_saved_only_inside_the_directory(client):
    x = np.random.default_rng(0).uniform(-0.3, 0.3, 4000)
    soundfile.write(client.directory / "x.wav", x, 16_000, "DOUBLE")
    text = "nodes: {gain: {type: Gain, gain: -2}}\nedges: [input -> gain -> output]"
    client.send("start", text=text, path="g.yaml", input="x.wav", output="../y.npy")
    assert "outside the editor's directory" in client.wait_for("error")["message"]
    client.send("start", text=text, path="g.yaml", input="x.wav", output="y.npy")
    client.wait_for("status", state="finished")
    assert_allclose(np.load(client.directory / "y.npy")[:, 0], -2 * x)
    client.send("audio", id=3, signal="gain")
    sound, rate = soundfile.read(io.BytesIO(client.wait_for("audio", id=3)["payload"]))
    assert rate == 16_000 and np.corrcoef(sound, x)[0, 1] < -0.999


def test_a_sweep_reports_its_progress_and_ranking(client):
    text = PAPER + "sweep: {variants: {noisy: {noise.snr_db: 5}, quiet: {}}}"
    client.send("sweep", text=text, path="g.yaml", out="sweep")
    client.wait_for("sweep", completed=2, total=2)
    assert [row[1] for row in client.wait_for("sweep_result")["rows"]] == ["quiet", "noisy"]


def test_scopes_show_a_tone_at_its_frequency_and_time():
    scope = Scope(flowbss.Signal(1, np.dtype(complex), 1024))
    scope.append_chunk(np.exp(-2j * np.pi * 100 * np.arange(20_000) / 1024)[:, None])
    for frame in scope.build_spectrum(), scope.build_spectrogram():
        assert_allclose(frame.x_start + frame.x_step * frame.rows.argmax(axis=1), -100)
    assert scope.build_waveform().x_start == (20_000 - 1024) / 1024
    assert_allclose(np.hypot(*scope.build_constellation().rows), 1)
    histogram = scope.build_histogram()
    assert_allclose(histogram.rows.sum(axis=1) * histogram.x_step, 1)
