"""SigMF and raw IQ."""

import json
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import sigmf

from flowbss.errors import InputError
from flowbss.io import list_input_files
from tests.io.helpers import generate_noise, load_recording, save_recording

IQ = generate_noise(channels=1, dtype=np.complex64)


def write_sigmf_pair(directory, content, captures=({"core:sample_start": 0},), annotations=(), **fields):
    fields = {"datatype": "cf32_le", "version": "1.2.0", "sample_rate": 1e6} | fields
    metadata = {f"core:{key}": value for key, value in fields.items()}
    (directory / fields.get("dataset", "a.sigmf-data")).write_bytes(content)
    (directory / "a.sigmf-meta").write_text(
        json.dumps({"global": metadata, "captures": captures, "annotations": annotations})
    )
    return directory / "a.sigmf-meta"


@pytest.mark.parametrize(
    ("extension", "stored", "zero", "full_scale"),
    [("cfile", "<f4", 0, 1), ("cf64", "<f8", 0, 1), ("cs16", "<i2", 0, 2**15), ("cu8", "u1", 128, 128)],
)
def test_raw_iq(tmp_path, extension, stored, zero, full_scale):
    values = (np.array([-1, 0.5, 0.25, -0.125]) * full_scale + zero).astype(stored)
    values.tofile(tmp_path / f"a.{extension}")
    samples, signal, _ = load_recording(tmp_path / f"a.{extension}")
    assert samples.tolist() == [[-1 + 0.5j], [0.25 - 0.125j]]
    assert signal.dtype == (np.complex64 if stored == "<f4" else np.complex128)
    save_recording(tmp_path / f"b.{extension}", samples)
    assert (tmp_path / f"b.{extension}").read_bytes() == values.tobytes()


def test_integer_iq_does_not_wrap(tmp_path):
    assert "lowered" in save_recording(tmp_path / "a.ci8", IQ * 100)
    actual = np.fromfile(tmp_path / "a.ci8", "i1").astype(np.float32).view(np.complex64)
    assert abs(np.corrcoef(actual, IQ[:, 0])[0, 1]) > 0.9999


def test_a_raw_file_of_unknown_type_requires_an_option(tmp_path):
    IQ.tofile(tmp_path / "a.iq")
    IQ.tofile(tmp_path / "a.dat")
    for name in ("a.iq", "a.dat"):
        with pytest.raises(InputError, match=r"input\.datatype=cf32"):
            load_recording(tmp_path / name)
        np.testing.assert_array_equal(
            load_recording(tmp_path / name, datatype="cf32", interleaved=2)[0], IQ.reshape(-1, 2)
        )


@pytest.mark.parametrize("datatype", ["ci16_le", "ci16_be", "ri32_le", "cu8", "ru16_le"])
def test_sigmf_agrees_with_its_library(tmp_path, datatype):
    path = write_sigmf_pair(tmp_path, np.random.default_rng(0).bytes(1600), datatype=datatype, num_channels=2)
    samples, signal, _ = load_recording(path.with_suffix(".sigmf-data"))
    np.testing.assert_allclose(samples, sigmf.fromfile(path).read_samples(), atol=1e-7)
    assert signal.sample_rate == 1e6


@pytest.mark.parametrize("extension", ["sigmf-meta", "sigmf"])
def test_written_sigmf_is_valid_and_keeps_its_metadata(tmp_path, extension):
    captures = [{"core:sample_start": 0, "core:frequency": 915e6, "core:datetime": "2021-06-18T23:17:51.5Z"}]
    annotations = [{"core:sample_start": 8, "core:sample_count": 40, "core:comment": "burst"}]
    samples, signal, _ = load_recording(write_sigmf_pair(tmp_path, IQ.tobytes(), captures, annotations))
    signal = replace(signal, names=("antenna",))
    save_recording(tmp_path / f"b.{extension}", samples, signal)
    written = sigmf.fromfile(tmp_path / f"b.{extension}")
    written.validate()
    np.testing.assert_array_equal(written.read_samples(), IQ[:, 0])
    assert (written.get_captures(), written.get_annotations()) == (captures, annotations)
    save_recording(tmp_path / "half.sigmf-meta", samples[::2], signal.resampled(signal.relative_rate / 2))
    assert sigmf.fromfile(tmp_path / "half.sigmf-meta").get_annotations()[0]["core:sample_count"] == 20


def test_sigmf_metadata_may_describe_another_file(tmp_path):
    captures = [{"core:sample_start": 0, "core:header_bytes": 5}]
    path = write_sigmf_pair(
        tmp_path, b"head:" + IQ.tobytes() + b"end", captures, dataset="a.bin", trailing_bytes=3
    )
    np.testing.assert_array_equal(load_recording(path)[0], IQ)
    assert tmp_path / "a.bin" in list_input_files(path)


def test_sigmf_that_lost_samples_or_its_data_file_is_rejected(tmp_path):
    captures = [{"core:sample_start": 0}, {"core:sample_start": 100, "core:global_index": 150}]
    path = write_sigmf_pair(tmp_path, IQ.tobytes(), captures)
    with pytest.raises(InputError, match=r"50 samples were lost.*allow_gaps"):
        load_recording(path)
    path.with_suffix(".sigmf-data").unlink()
    with pytest.raises(InputError, match=r"a\.sigmf-data, is missing"):
        load_recording(path)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"sample_rate": np.nan}, "rate of nan"),
        ({"num_channels": "2"}, "num_channels"),
        ({"datatype": "x"}, "type"),
    ],
)
def test_invalid_sigmf_fields_are_named(tmp_path, fields, message):
    with pytest.raises(InputError, match=message):
        load_recording(write_sigmf_pair(tmp_path, IQ.tobytes(), **fields))


def test_the_sigmf_logo(data):
    samples, signal, _ = load_recording(data / "formats/sigmf_logo.sigmf-meta")
    stored = np.fromfile(data / "formats/sigmf_logo.sigmf-data", "<i2").reshape(-1, 2)
    np.testing.assert_array_equal(samples * 2**15, stored)
    assert (signal.sample_rate, len(signal.recording.annotations)) == (48000, 3)


@pytest.mark.parametrize(
    ("times", "has_gap"),
    [
        (("00", "02"), True),
        (("00.000", "00.103"), True),
        (("00.000", "00.100"), False),
        (("00", "00"), False),
    ],
)
def test_a_gap_between_capture_times_is_rejected(tmp_path, times, has_gap):
    captures = [
        {"core:sample_start": start, "core:datetime": f"2026-01-01T10:00:{seconds}Z"}
        for start, seconds in zip((0, 100), times, strict=True)
    ]
    path = write_sigmf_pair(tmp_path, IQ.tobytes(), captures, sample_rate=1000)
    with pytest.raises(InputError, match="missing before sample 100") if has_gap else nullcontext():
        load_recording(path)


def test_a_conversion_keeps_the_fields_of_every_namespace(tmp_path):
    captures = [{"core:sample_start": 0, "core:global_index": 500, "antenna:azimuth_angle": 12.5}]
    annotations = [{"core:sample_start": 8, "core:sample_count": 40, "antenna:polarization": "vertical"}]
    extensions = [{"name": "antenna", "version": "1.0.0", "optional": True}]
    path = write_sigmf_pair(
        tmp_path, IQ.tobytes(), captures, annotations, extensions=extensions, recorder="rx"
    )
    original = json.loads(path.read_text())
    original["global"]["antenna:model"] = "dipole"
    path.write_text(json.dumps(original))
    save_recording(tmp_path / "b.sigmf-meta", *load_recording(path)[:2])
    written = json.loads((tmp_path / "b.sigmf-meta").read_text())
    assert (written["captures"], written["annotations"]) == (captures, annotations)
    del original["global"]["core:version"]
    assert {key: written["global"][key] for key in original["global"]} == original["global"]
