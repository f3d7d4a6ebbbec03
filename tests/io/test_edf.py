"""EDFlib, which is strict and shares no code with the product, validates what is written."""

from dataclasses import replace
from datetime import date, datetime, time

import edfio
import numpy as np
import pyedflib
import pytest

from flowbss.errors import InputError
from flowbss.io.edf import records
from flowbss.signals import Signal
from tests.io.helpers import generate_noise, load_recording, save_recording

EVENTS = [(0.5, None, "Lights off"), (3.25, 1.5, "Tête: 眨眼"), (3.25, 0.0, "x" * 100), (9.75, None, "End")]


def read_with_edflib(path):
    with pyedflib.EdfReader(str(path)) as reader:
        samples = np.array([reader.readSignal(n) for n in range(reader.signals_in_file)]).T
        events = sorted(zip(*(field.tolist() for field in reader.readAnnotations()), strict=True))
        return samples, reader.getSignalHeaders(), reader.getHeader(), events


@pytest.fixture
def original(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "BATCH_BYTES", 2000)
    signals = [
        edfio.EdfSignal(100 * column, 100, label=f"EEG {n}", physical_dimension="uV", prefiltering="HP:1Hz")
        for n, column in enumerate(generate_noise(1000).T)
    ]
    edfio.Edf(
        signals,
        patient=edfio.Patient(code="P7", sex="F"),
        recording=edfio.Recording(startdate=date(2020, 1, 24), equipment_code="amp"),
        starttime=time(23, 59, 56, 250000),
        annotations=[edfio.EdfAnnotation(*event) for event in EVENTS],
    ).write(tmp_path / "original.edf")
    return tmp_path / "original.edf"


def assert_converts_without_loss(source, copy):
    samples, signal, _ = load_recording(source)
    assert not save_recording(copy, samples, signal)
    expected, written = read_with_edflib(source), read_with_edflib(copy)
    np.testing.assert_allclose(samples, expected[0], atol=1e-9)
    np.testing.assert_array_equal(written[0], expected[0])
    assert written[1:] == expected[1:]


@pytest.mark.parametrize("extension", ["edf", "bdf"])
def test_a_conversion_is_lossless(original, extension):
    assert_converts_without_loss(original, original.with_name(f"copy.{extension}"))
    assert load_recording(original)[1].recording.start_time == datetime(2020, 1, 24, 23, 59, 56, 250000)


@pytest.mark.parametrize("name", ["eeg/64_channels.edf", "formats/test_utf8.edf"])
def test_real_files_convert_without_loss(data, tmp_path, name):
    assert_converts_without_loss(data / name, tmp_path / "copy.edf")


@pytest.mark.parametrize(("extension", "bits"), [("edf", 16), ("bdf", 24)])
def test_changed_samples_get_a_range_that_fits_them(original, extension, bits):
    signal = replace(load_recording(original)[1], channels=6, names=("EEG 0", *"bcdef"), units=None)
    samples = generate_noise(1000, 6) * [1e4, 1e-6, 1e12, 1, 0, 0] + [0, 0, 0, -5000, 0, -3.3]
    save_recording(original.with_name(f"b.{extension}"), samples, signal)
    actual, _, _, events = read_with_edflib(original.with_name(f"b.{extension}"))
    assert np.all(
        np.abs(actual - samples).max(axis=0) <= np.maximum(np.ptp(samples, axis=0) * 2**-bits, 1e-12)
    )
    assert events == read_with_edflib(original)[3]


@pytest.mark.parametrize("rate", [100, 250, 256, 360, 487.5, 1000 / 3, 44100, 0.1])
@pytest.mark.parametrize("length", [1, 700, 1009])
def test_any_length_and_rate_round_trip(tmp_path, rate, length):
    notes = save_recording(tmp_path / "a.edf", generate_noise(length), sample_rate=rate)
    samples, signal, _ = load_recording(tmp_path / "a.edf")
    np.testing.assert_allclose(samples, generate_noise(length), atol=1e-4)
    assert signal.sample_rate == pytest.approx(rate, rel=1e-12)
    assert not signal.recording.annotations
    edflib_samples, headers, _, events = read_with_edflib(tmp_path / "a.edf")
    assert headers[0]["sample_frequency"] == pytest.approx(rate, rel=1e-12)
    assert (len(edflib_samples) > length) == ("BAD_padding" in notes) == bool(events)
    assert len(edflib_samples) == length or rate not in (100, 250, 0.1)


def test_multiline_annotations_are_preserved(tmp_path):
    text = "Seizure onset\nleft temporal\r\nreviewed"
    channel = edfio.EdfSignal(generate_noise(200, 1)[:, 0], 100)
    edfio.Edf([channel], annotations=[edfio.EdfAnnotation(0.5, 1, text)]).write(tmp_path / "a.edf")
    samples, signal, _ = load_recording(tmp_path / "a.edf")
    assert [annotation[:3] for annotation in signal.recording.annotations] == [(50, 100, text)]
    save_recording(tmp_path / "b.edf", samples, signal)
    assert read_with_edflib(tmp_path / "b.edf")[3] == [(0.5, 1, text)]


def test_annotations_stay_with_their_samples_at_another_rate(original):
    samples, signal, _ = load_recording(original, sample_rate=200)
    save_recording(original.with_name("b.edf"), samples[:500], signal)
    assert [event[:2] for event in read_with_edflib(original.with_name("b.edf"))[3]] == [
        (0.25, -1),
        (1.625, 0),
        (1.625, 0.75),
    ]


def test_labels_that_do_not_fit_are_changed_with_a_note(tmp_path):
    signal = Signal(2, sample_rate=100, names=("Tête", "a very long label indeed"), units=("µV", "mV"))
    assert "'Tête' to 'Tete'" in save_recording(tmp_path / "a.edf", generate_noise(channels=2), signal)
    headers = read_with_edflib(tmp_path / "a.edf")[1]
    assert [(header["label"], header["dimension"]) for header in headers] == [
        ("Tete", "uV"),
        ("a very long labe", "mV"),
    ]


@pytest.mark.parametrize("batch_bytes", [500, 2**20])
def test_slower_channels_are_upsampled(tmp_path, monkeypatch, batch_bytes):
    monkeypatch.setattr(records, "BATCH_BYTES", batch_bytes)
    rates, codes = (100, 30, 10), np.arange(200) // 7 % 4
    signals = [edfio.BdfSignal(50 + np.sin(np.arange(20 * r) / r * 19), r, label=f"c{r}") for r in rates]
    trigger = edfio.BdfSignal(codes * 1.0, 10, label="Trigger", physical_range=(0, 3), digital_range=(0, 3))
    edfio.Bdf([*signals, trigger]).write(tmp_path / "a.bdf")
    samples, signal, notes = load_recording(tmp_path / "a.bdf")
    expected = 50 + np.sin(np.arange(2000) / 100 * 19)
    assert np.abs(samples[200:-200, :3] - expected[200:-200, None]).max() < 2e-3
    np.testing.assert_array_equal(samples[:, 3], codes.repeat(10))
    assert signal.sample_rate == 100
    assert "'c30' (30 Hz)" in notes
    assert load_recording(tmp_path / "a.bdf", channels="c30")[1].sample_rate == 30


HEADER_DEVIATIONS = {
    "null padding": lambda h: (
        h[:184] + h[184:256].replace(b" ", b"\0") + h[256:672] + h[672:].replace(b" ", b"\0")
    ),
    "decimal commas": lambda h: h[:672] + h[672:736].replace(b".", b",") + h[736:],
    "decimals in integers": lambda h: h.replace(b"-32768  ", b"-32768.0"),
    "another version": lambda h: b"1.0     " + h[8:],
    "invalid date and time": lambda h: h[:168] + b"00.00.0025:61:00" + h[184:],
    "no record count": lambda h: h[:236] + b"-1      " + h[244:],
    "stale record count": lambda h: h[:236] + b"3       " + h[244:],
    "no record duration": lambda h: h[:244] + b"0       " + h[252:],
}


@pytest.mark.parametrize("deviation", HEADER_DEVIATIONS)
def test_a_header_that_deviates_from_the_standard_is_read_as_mne_reads_it(original, deviation):
    mne = pytest.importorskip("mne")
    content = original.read_bytes()
    original.write_bytes(HEADER_DEVIATIONS[deviation](content[:1280]) + content[1280:])
    expected = mne.io.read_raw_edf(original, verbose="error")
    samples, signal, _ = load_recording(original)
    np.testing.assert_allclose(samples, expected.get_data().T * 1e6, atol=1e-9)
    assert signal.sample_rate == expected.info["sfreq"]
    assert len(signal.recording.annotations) == len(EVENTS)


def test_annotations_in_another_encoding_are_all_kept(original):
    original.write_bytes(original.read_bytes().replace(b"Lights off", b"Licht \xfcber"))
    _, signal, notes = load_recording(original)
    assert [item.text for item in signal.recording.annotations][::3] == ["Licht \ufffdber", "End"]
    assert "input.encoding=latin-1" in notes
    assert load_recording(original, encoding="latin-1")[1].recording.annotations[0].text == "Licht über"


@pytest.mark.parametrize(("length", "channels"), [(32029, 2), (1009, 64), (2048, 300)])
def test_a_record_has_at_most_the_recommended_size(tmp_path, length, channels):
    save_recording(tmp_path / "a.edf", generate_noise(length, channels), sample_rate=250.0)
    with pyedflib.EdfReader(str(tmp_path / "a.edf")) as reader:
        assert (tmp_path / "a.edf").stat().st_size - 256 * (
            channels + 2
        ) <= 61440 * reader.datarecords_in_file
    assert load_recording(tmp_path / "a.edf")[0].shape == (length, channels)


@pytest.mark.parametrize(("extension", "peak"), [("edf", 1e3), ("edf", -1e6), ("bdf", 1e9)])
@pytest.mark.parametrize("outlier_length", [1, 30])
def test_an_outlier_is_annotated_and_costs_no_resolution(tmp_path, extension, peak, outlier_length):
    samples, path = generate_noise(10_000, 2), tmp_path / f"a.{extension}"
    samples[4000 : 4000 + outlier_length, 1] = peak
    assert "BAD_clipped" in save_recording(path, samples, sample_rate=250.0)
    actual, _, _, events = read_with_edflib(path)
    assert np.abs(actual - samples)[np.abs(samples) < 1].max() < 1e-4
    assert events == [(16, outlier_length / 250, f"BAD_clipped {peak:.7g} in channel 1")]


@pytest.mark.parametrize(("floor", "period"), [(1e-4, 200), (1e-16, 10_000), (0, 10_000)])
def test_recurring_peaks_and_an_impulse_are_not_outliers(tmp_path, floor, period):
    samples = generate_noise(10_000, 1) * floor + 0.7 * (np.arange(10_000)[:, None] % period == 7)
    save_recording(tmp_path / "a.edf", samples, sample_rate=250.0)
    np.testing.assert_allclose(read_with_edflib(tmp_path / "a.edf")[0], samples, atol=1e-5)


def test_a_real_bdf_of_mixed_rates(data):
    path = data / "formats/test_generator_datarec_generator_2.bdf"
    with pyedflib.EdfReader(str(path)) as reader:
        np.testing.assert_allclose(
            load_recording(path, channels="pink noise")[0][:, 0], reader.readSignal(3), atol=1e-9
        )


@pytest.mark.parametrize("gap_record", [7, 8, 9])
def test_a_discontinuous_file_is_rejected_only_if_it_has_a_gap(original, gap_record):
    content = original.read_bytes().replace(b"EDF+C", b"EDF+D")
    original.write_bytes(content)
    assert len(load_recording(original)[0]) == 1000
    for record in range(gap_record, 10):
        content = content.replace(b"+%d.25\x14\x14" % record, b"+%d.75\x14\x14" % record)
    original.write_bytes(content)
    with pytest.raises(InputError, match=rf"0.5 s are missing after {gap_record} s.*input\.allow_gaps=true"):
        load_recording(original)
    assert len(load_recording(original, allow_gaps=True)[0]) == 1000
