"""Triggers, annotations and calibrations, through conversions and the bundled graphs."""

from datetime import date, time

import edfio
import numpy as np
import pytest

import flowbss
from flowbss.errors import InputError
from flowbss.signals import Signal
from tests.io.helpers import generate_noise, load_recording, save_recording

COPY = {"nodes": {}, "edges": ["input -> output"]}
CODES = np.tile([0, 1, 0, 2, 0, 255, 0, 40000], 10).repeat(32)
SENSORS = np.random.default_rng(0).laplace(size=(len(CODES), 3)) @ (np.eye(3) + 0.4)


def write_edf(path, annotations, seed=0):
    signals = [
        edfio.EdfSignal(generate_noise(1000, 1, seed=seed)[:, 0], 100, label="Fp1", transducer_type="AgCl")
    ]
    events = [edfio.EdfAnnotation(*annotation) for annotation in annotations]
    recording = edfio.Recording(startdate=date(2020, 1, 24))
    edfio.Edf(signals, annotations=events, starttime=time(12), recording=recording).write(path)
    return path


@pytest.mark.parametrize(
    ("extension", "name"),
    [("csv", "Marker"), ("npz", "STI 014"), ("edf", "trigger"), ("bdf", "Status"), ("sigmf", "TTL")],
)
def test_a_trigger_is_not_fitted_and_passes_through_clean_exactly(tmp_path, extension, name):
    path, signal = tmp_path / f"a.{extension}", Signal(4, sample_rate=256.0, names=("a", name, "b", "c"))
    save_recording(path, np.insert(SENSORS, 1, CODES, axis=1), signal)
    assert flowbss.run("unmix", path, sample_rate=256).output.shape[1] == 3
    flowbss.run("clean", path, output=tmp_path / "b.edf", sample_rate=256, overrides={"drop": [0]})
    np.testing.assert_array_equal(edfio.read_edf(tmp_path / "b.edf").get_signal(name).data, CODES)


def test_a_measurement_is_a_sensor_whatever_its_name(tmp_path):
    save_recording(tmp_path / "a.csv", SENSORS, Signal(3, names=("stimulus", "marker 1", "sample")))
    assert not load_recording(tmp_path / "a.csv")[1].recording.channel_types


def test_an_empty_cell_of_a_trigger_column_is_no_event(tmp_path):
    (tmp_path / "a.csv").write_text("a,event\n1.5,\n2.5,7\n0.5,\n")
    assert load_recording(tmp_path / "a.csv")[0].tolist() == [[1.5, 0], [2.5, 7], [0.5, 0]]


@pytest.mark.parametrize("physical_range", [(-(2**23), 2**23 - 1), (-262144, 262143)])
def test_biosemi_status_keeps_all_bits_in_bdf_and_its_trigger_bits_in_edf(tmp_path, physical_range):
    status = (CODES + np.arange(len(CODES)) // 256 % 2 * (2**16 - 2**23)).astype(np.int32)
    channel = edfio.BdfSignal.from_digital(status, 256, label="Status", physical_range=physical_range)
    edfio.Bdf([edfio.BdfSignal(SENSORS[:, 0], 256), channel]).write(tmp_path / "a.bdf")
    samples, signal, _ = load_recording(tmp_path / "a.bdf")
    assert not save_recording(tmp_path / "b.bdf", samples, signal)
    np.testing.assert_array_equal(edfio.read_bdf(tmp_path / "b.bdf").get_signal("Status").digital, status)
    assert "16 trigger bits" in save_recording(tmp_path / "b.edf", samples, signal)
    np.testing.assert_array_equal(edfio.read_edf(tmp_path / "b.edf").get_signal("Status").data, CODES)


def test_trigger_codes_that_exceed_16_bits_are_never_rounded(tmp_path):
    save_recording(
        tmp_path / "a.npz", CODES[:, None] * 10.0, Signal(1, sample_rate=256.0, names=("Trigger",))
    )
    with pytest.raises(InputError, match=r"'Trigger'.*Use \.bdf"):
        flowbss.run(COPY, tmp_path / "a.npz", output=tmp_path / "b.edf")
    flowbss.run(COPY, tmp_path / "a.npz", output=tmp_path / "b.bdf")
    np.testing.assert_array_equal(edfio.read_bdf(tmp_path / "b.bdf").signals[0].data, CODES * 10)


def test_files_side_by_side_keep_all_annotations_and_calibrations(tmp_path):
    paths = [
        write_edf(tmp_path / "a.edf", [(1, None, "both"), (5, 1, "first")]),
        write_edf(tmp_path / "b.edf", [(1, None, "both"), (3, None, "second")], seed=1),
    ]
    samples, signal, _ = load_recording(paths)
    save_recording(tmp_path / "c.edf", samples, signal)
    written = edfio.read_edf(tmp_path / "c.edf")
    assert written.annotations == ((1, None, "both"), (3, None, "second"), (5, 1, "first"))
    for channel, path in zip(written.signals, paths, strict=True):
        np.testing.assert_array_equal(channel.data, edfio.read_edf(path).signals[0].data)
        assert channel.transducer_type == "AgCl"
    assert "annotations, 3 in all" in save_recording(tmp_path / "c.npy", samples, signal)


def test_a_resumed_run_shifts_the_annotations_and_the_start_time(tmp_path):
    path = write_edf(tmp_path / "a.edf", [(1, None, "before"), (3, 2, "across"), (7.5, None, "after")])
    flowbss.run(COPY, path, samples=400, checkpoint=tmp_path / "state.npz")
    flowbss.run(
        COPY,
        path,
        resume=tmp_path / "state.npz",
        output=tmp_path / "b.edf",
        samples=500,
        checkpoint=tmp_path / "next.npz",
    )
    written = edfio.read_edf(tmp_path / "b.edf")
    assert written.annotations == ((0, 1, "across"), (3.5, None, "after"))
    assert (written.starttime, written.duration) == (time(12, 0, 4), 5)


def test_a_muse_export_has_events_between_its_samples(tmp_path):
    lines = [f"2024-01-01 12:00:{n / 256:06.3f},0.5,{a},{b},{c},99.0" for n, (a, b, c) in enumerate(SENSORS)]
    lines.insert(100, "2024-01-01 12:00:00.389,,,,,,/muse/elements/blink")
    lines.insert(0, "2024-01-01 12:00:00.000,,,,,,/muse/event/connected")
    header = "TimeStamp,Delta_TP9,RAW_TP9,RAW_AF7,RAW_AF8,Battery,Elements"
    (tmp_path / "a.csv").write_text("\n".join([header, *lines]))
    samples, signal, _ = load_recording(tmp_path / "a.csv")
    np.testing.assert_array_equal(samples[:, 1:4], SENSORS)
    assert signal.sample_rate == 256
    assert [(item.start, item.text[-5:]) for item in signal.recording.annotations] == [
        (0, "ected"),
        (100, "blink"),
    ]
    assert set(signal.recording.channel_types) == {"Delta_TP9", "Battery"}


@pytest.mark.parametrize(
    ("name", "length", "rate", "sensor_count"),
    [
        ("openbci_v6.txt", 2500, 250, 8),
        ("muse_monitor.csv", 26, 0.983, 4),
        ("biosemi_status.bdf", 15360, 256, 16),
    ],
)
def test_real_exports_open_as_they_are(data, name, length, rate, sensor_count):
    signal = load_recording(data / "formats" / name)[1]
    assert (signal.length, signal.sample_rate) == (length, rate)
    assert len(set(signal.names) - set(signal.recording.channel_types)) == sensor_count
