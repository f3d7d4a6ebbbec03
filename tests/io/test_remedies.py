"""Every option that a message advises is followed, and must resolve that message."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import soundfile
import yaml

import flowbss
from flowbss.errors import InputError
from tests.io.helpers import generate_noise, save_recording, truncate_file

COPY = {"nodes": {}, "edges": ["input -> output"]}
X = generate_noise(2000, 4).round(3)
BODY = "".join(",".join(map(str, row)) + "\n" for row in X[:50].tolist())
TIMES = np.arange(50) / 100


def write_text(text, encoding="utf-8"):
    return lambda path: path.write_bytes(text.encode(encoding))


def write_time_table(name, times):
    return write_text(
        f"{name},a\n" + "".join(f"{time},{x}\n" for time, x in zip(times, X[:, 0], strict=False))
    )


def write_format(extension, fraction=None):
    def write(path):
        save_recording(source := path.with_name(f"source.{extension}"), generate_noise(40_000, 2))
        if fraction:
            truncate_file(source, fraction)
        source.rename(path)

    return write


def write_changing_chain(path):
    soundfile.write("1.ogg", X, 8000)
    soundfile.write("2.ogg", X[:, 0], 16000)
    path.write_bytes(Path("1.ogg").read_bytes() + Path("2.ogg").read_bytes())


def write_sigmf_gap(path):
    X.astype("<f4").tofile(path.with_suffix(".sigmf-data"))
    captures = [{"core:sample_start": 0}, {"core:sample_start": 9, "core:global_index": 20}]
    path.write_text(
        json.dumps({"global": {"core:datatype": "rf32_le"}, "captures": captures, "annotations": []})
    )


FILES = {
    **{
        f"{kind}.unknown": write_format(kind)
        for kind in ["wav", "flac", "aiff", "mp3", "npy", "npz", "mat", "bdf"]
    },
    **{f"wav.{extension}": write_format("wav") for extension in ["csv", "npy", "edf", "mat", "bin", "sigmf"]},
    **{f"truncated.{kind}": write_format(kind, 0.6) for kind in ["wav", "aiff", "ogg", "npy", "edf", "cf32"]},
    "edf.wav": write_format("edf"),
    "table.log": write_text(BODY),
    "table.npy": write_text(BODY),
    "table.bin": write_text(BODY),
    "utf16.log": write_text(BODY, "utf-16"),
    **{
        f"{encoding}.csv": write_text(BODY, encoding)
        for encoding in ["utf-16", "utf-16-le", "utf-16-be", "utf-32"]
    },
    "cp1252.csv": write_text("a (µV),b,c,d\n" + BODY, "cp1252"),
    "floats.dat": X.astype("<f4").tofile,
    "floats.sigmf-data": X.astype("<f4").tofile,
    "integers.iq": (X[:-1, :3] * 3e4).astype("<i2").tofile,
    "integers.unknown": (X * 3e4).astype("<i2").tofile,
    "long preamble.csv": write_text("some text\n" * 1500 + BODY),
    "empty cell.csv": write_text(BODY + "1,,3,4\n" + BODY),
    "dead channel.csv": write_text(BODY.replace("\n", ",nan\n")),
    "empty time.csv": write_time_table("time", [*TIMES[:9], "", *TIMES[10:]]),
    "numeric names.csv": write_text("1,2,x,4\n" + BODY),
    "empty row.csv": write_text(BODY + ",,,\n" + BODY),
    "short row.txt": write_text("50 4\n" + BODY.replace(",", " ")),
    "incomplete.csv": write_text(BODY + "1,2"),
    "thousands.tsv": write_text("1,234\t12\n987\t-4,500\n"),
    "two commas.csv": write_text("a,b,c,d\n" + BODY.replace(".", ",")),
    "wide.csv": lambda path: np.savetxt(path, X.T, delimiter=","),
    "gap.csv": write_time_table("time", TIMES + (TIMES > 0.2)),
    "clock gap.csv": write_time_table("time", [f"12:00:{time:05.2f}" for time in TIMES + (TIMES > 0.2)]),
    "decreasing.csv": write_time_table("time", -TIMES),
    "ramp.csv": write_time_table("strain", TIMES),
    "only time.csv": write_text("time\n" + "\n".join(map(str, TIMES))),
    "wide.npy": lambda path: np.save(path, X[:100].T),
    "many channels.npy": lambda path: np.save(path, np.ones((1100, 1030), "f2")),
    "nan.npy": lambda path: np.save(path, np.where(X > 0.49, np.nan, X)),
    "dead channel.npy": lambda path: np.save(path, X * [np.nan, 1, 1, 1]),
    "several.npz": lambda path: np.savez(path, **{"my data": X, "other": X[:5], "cube": np.ones((30,) * 3)}),
    "several.mat": lambda path: scipy.io.savemat(path, {"runs": [{"x": X}, {"x": X}], "gains": [1, 2]}),
    "chain.ogg": write_changing_chain,
    "gap.sigmf-meta": write_sigmf_gap,
}


def follow_advice(path, output, overrides, previous_causes=()):
    """Follow each remedy of each message in turn, and return how many messages there were."""
    is_error = False
    try:
        result = flowbss.run(COPY, path, output=output, overrides=overrides)
        message = " ".join(results.get("note", "") for results in result.nodes.values())
    except InputError as error:
        message, is_error = str(error), True
    remedies = [
        shlex.split(text)[0].split("=", 1) for text in re.findall(r"--set ('.*?'|\S+)\.(?: |$)", message)
    ]
    assert remedies or not is_error, message
    if not remedies or (previous_causes and not is_error):
        return 0
    cause = message.partition(" To ")[0]
    assert cause not in previous_causes
    count = 1
    for key, text in remedies:
        value = yaml.safe_load(text)
        assert overrides.get(key) != value
        count += follow_advice(path, output, overrides | {key: value}, (*previous_causes, cause))
    return count


@pytest.mark.parametrize("name", FILES)
def test_the_advice_for_an_input_works(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    FILES[name](tmp_path / name)
    assert follow_advice(name, "out.npy", {})


@pytest.mark.parametrize(
    ("extension", "channels"), [("ogg", 6), ("mp3", 3), ("opus", 3), ("flac", 9), ("wav", 1)]
)
def test_the_advice_for_an_output_works(tmp_path, extension, channels):
    save_recording(tmp_path / "a.npz", generate_noise(500, channels) * 10, sample_rate=48000.0)
    assert follow_advice(tmp_path / "a.npz", tmp_path / f"b.{extension}", {})


@pytest.mark.parametrize(
    ("name", "content", "overrides"),
    [
        ("a.xyz", bytes(range(256)), {}),
        ("a.xyz", b"[Common Infos]\nDataFile=test.eeg\n", {}),
        ("a.csv", bytes(range(256)), {"input.encoding": "cp1252"}),
    ],
)
def test_no_table_option_is_advised_for_what_is_not_a_table(tmp_path, name, content, overrides):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError) as error:
        flowbss.run(COPY, tmp_path / name, overrides=overrides)
    assert not re.search("format=|encoding=", str(error.value))


def test_an_option_that_is_already_set_is_not_advised(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"a\x81,b,c,d\n" + BODY.encode())
    result = flowbss.run(COPY, tmp_path / "a.csv", overrides={"input.encoding": "cp1252"})
    assert "--set" not in result.nodes["input"]["note"]
