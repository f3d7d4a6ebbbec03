"""Properties of every format."""

import pickle
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from flowbss.errors import InputError, RunError
from flowbss.io import (
    base,
    create_recording,
    open_recording,
    read_array,
    would_write,
    write_array,
)
from flowbss.io.csv import table
from flowbss.io.edf import records as edf_records
from flowbss.signals import Signal
from tests.io.helpers import generate_noise, load_recording, save_recording, truncate_file

LOSSLESS_EXTENSIONS = ["npy", "npz", "mat", "csv", "tsv", "txt", "dat", "sigmf", "sigmf-meta", "sigmf-data"]
TOLERANCES = dict.fromkeys(LOSSLESS_EXTENSIONS, 0) | {
    "wav": 3e-8,
    "rf64": 3e-8,
    **dict.fromkeys(["w64", "aiff", "caf", "au"], 3e-8),
    "flac": 6e-8,
    "edf": 8e-6,
    "bdf": 4e-8,
}
ALL_EXTENSIONS = [*TOLERANCES, "ogg", "mp3", "cf32", "ci16"]


@pytest.mark.parametrize("extension", LOSSLESS_EXTENSIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
def test_a_round_trip_is_exact(tmp_path, extension, dtype):
    samples = generate_noise(dtype=dtype) * np.array([1e-20, 1, 1e20], dtype)
    save_recording(tmp_path / f"a.{extension}", samples)
    actual, signal, _ = load_recording(tmp_path / f"a.{extension}")
    np.testing.assert_array_equal(actual, samples)
    assert actual.dtype == signal.dtype == (signal.double if extension in LOSSLESS_EXTENSIONS[3:7] else dtype)


@pytest.mark.parametrize("extension", TOLERANCES)
def test_any_range_can_be_read_in_any_order(tmp_path, extension, monkeypatch):
    monkeypatch.setattr(edf_records, "BATCH_BYTES", 1000)
    samples, path = generate_noise(1000), tmp_path / f"a.{extension.upper()}"
    save_recording(path, samples, sample_rate=100.0)
    with open_recording(path) as reader:
        assert reader.signal.length == 1000
        for start, count in [(0, 1000), (990, 10), (0, 1), (1, 433), (200, 0), (999, 5), (95, 10)]:
            expected = samples[start : start + count]
            np.testing.assert_allclose(reader.read(start, count), expected, 0, TOLERANCES[extension])


@pytest.mark.parametrize("extension", ["npz", "mat", "txt", "edf", "bdf", "sigmf", "sigmf-meta"])
def test_rate_names_and_units_are_preserved(tmp_path, extension):
    signal = Signal(2, sample_rate=250.0, names=("Fp1", "ECG lead II"), units=("uV", "mV"))
    save_recording(tmp_path / f"a.{extension}", generate_noise(channels=2), signal)
    _, actual, _ = load_recording(tmp_path / f"a.{extension}", channels=["ECG lead II", 0])
    assert (actual.sample_rate, actual.names, actual.units) == (250, signal.names[::-1], signal.units[::-1])


@pytest.mark.parametrize("extension", ALL_EXTENSIONS)
def test_a_failed_run_leaves_the_directory_unchanged(tmp_path, extension):
    path = tmp_path / f"a.{extension}"
    path.write_text("previous content")
    with pytest.raises(KeyboardInterrupt), create_recording(path, Signal(2, sample_rate=8000.0)) as writer:
        writer.write(generate_noise(channels=2))
        writer.finish()
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "previous content"


@pytest.mark.parametrize(
    ("name", "signal", "message"),
    [
        ("a.xyz", Signal(1), "'.xyz' is unknown"),
        ("missing/a.npy", Signal(1), "no directory"),
        ("a.wav", Signal(1), "--sample-rate"),
        ("a.edf", Signal(1), "--sample-rate"),
        ("a.wav", Signal(1, np.dtype(complex), 8000), "complex"),
        ("a.flac", Signal(9, sample_rate=8000), r"at most 8 channels.*output\.split=true"),
        ("a.mp3", Signal(1, sample_rate=250), "rate of 250 Hz"),
        ("a.voc", Signal(1, sample_rate=8000), "only read"),
        ("a.iq", Signal(1), "cf32"),
    ],
)
def test_an_unwritable_signal_fails_on_opening(tmp_path, name, signal, message):
    with pytest.raises(InputError, match=message), create_recording(tmp_path / name, signal):
        pytest.fail("it opened")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "extension",
    ["wav", "rf64", "w64", "aiff", "au", "flac", "ogg", "mp3", "npy", "edf", "bdf", "sigmf-data", "cf32"],
)
def test_a_truncated_file_is_rejected_unless_allowed(tmp_path, extension):
    path = tmp_path / f"a.{extension}"
    save_recording(path, generate_noise(80_000, 2))
    expected = load_recording(path)[0]
    truncate_file(path)
    with pytest.raises(InputError, match=r"truncated.*input\.allow_truncated=true"):
        load_recording(path)
    part, _, notes = load_recording(path, allow_truncated=True)
    assert "truncated" in notes
    assert 0.3 < len(part) / len(expected) < 0.7
    np.testing.assert_allclose(part, expected[: len(part)], atol=1e-6)


@pytest.mark.parametrize("extension", ALL_EXTENSIONS)
def test_a_corrupt_file_gives_samples_or_a_message(tmp_path, extension):
    path, rng = tmp_path / f"a.{extension}", np.random.default_rng(0)
    save_recording(path, generate_noise(100, 2))
    content = path.read_bytes()
    rejected_count = 0
    for size in [0, 3, *rng.integers(0, len(content), 12)]:
        path.write_bytes(content[:size])
        try:
            load_recording(path)
        except InputError as error:
            rejected_count += 1
            assert str(error).startswith(str(path))
    assert rejected_count >= 2


@pytest.mark.parametrize("extension", ["npy", "npz", "mat", "wav", "sigmf"])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinite")])
def test_nan_and_infinity_are_named_by_row_and_channel(tmp_path, extension, value, word):
    samples = generate_noise()
    samples[120, 2] = value
    save_recording(tmp_path / f"a.{extension}", samples)
    with open_recording(tmp_path / f"a.{extension}") as reader, pytest.raises(InputError) as caught:
        reader.read(100, 50)
    assert f"row 120, channel 2 is {word}" in str(caught.value)


def test_interpolation_crosses_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(base, "BLOCK_VALUES", 10)
    line = np.arange(100.0)
    np.save(tmp_path / "a.npy", np.where(line % 9 > 0, np.nan, line))
    np.testing.assert_allclose(load_recording(tmp_path / "a.npy", fill_missing=True)[0][:, 0], line)


def test_one_file_per_channel_round_trips(tmp_path):
    samples = generate_noise(dtype=np.float32)
    save_recording(tmp_path / "a.wav", samples, split=True)
    paths = sorted(tmp_path.iterdir())
    actual, signal, _ = load_recording(paths)
    np.testing.assert_array_equal(actual, samples)
    assert (signal.names, signal.sample_rate, signal.dtype) == (("a_0", "a_1", "a_2"), 8000, np.float32)


def test_the_files_of_one_signal_share_a_gain_and_a_note(tmp_path, monkeypatch):
    monkeypatch.setattr(base, "BLOCK_VALUES", 100)
    samples = generate_noise() * [100, 10, 1]
    assert save_recording(tmp_path / "a.flac", samples, split=True).count("lowered") == 1
    expected = samples / np.abs(samples).max() * 10 ** (-1 / 20)
    np.testing.assert_allclose(load_recording(sorted(tmp_path.iterdir()))[0], expected, atol=1e-7)


def test_a_full_disk_names_its_file(tmp_path, monkeypatch):
    if not Path("/dev/full").exists():
        pytest.skip("there is no device that is always full")
    save_recording(tmp_path / "a.csv", generate_noise(3000))
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Path("/dev/full").open("r+b"))  # noqa: SIM115
    with pytest.raises(InputError, match=f"{tempfile.gettempdir()}: No space left"):
        load_recording(tmp_path / "a.csv")
    with pytest.raises(RunError, match=r"b\.npy: .*No space left"):
        save_recording(tmp_path / "b.npy", generate_noise(10))


def test_channel_names_ignore_case_and_errors_name_the_file(tmp_path):
    path, samples = tmp_path / "a.npz", generate_noise()
    save_recording(path, samples, Signal(3, names=("Fp1.", "Fp2.", "Cz..")))
    np.testing.assert_array_equal(load_recording(path, channels=["cz", "FP1"])[0], samples[:, [2, 0]])
    with pytest.raises(InputError, match=r"a\.npz: there is no channel 'Fp3'"):
        load_recording(path, channels="Fp3")


def test_several_files_must_agree(tmp_path):
    paths = [tmp_path / f"{name}.wav" for name in "abc"]
    for path, length, rate in zip(paths, (300, 200, 300), (8000, 8000, 16000), strict=True):
        save_recording(path, generate_noise(length, 1), sample_rate=rate)
    with pytest.raises(InputError, match=r"different sample rates.*8000 Hz.*16000 Hz"):
        load_recording(paths[::2])
    with pytest.raises(InputError, match=r"different lengths.*input\.allow_truncated=true"):
        load_recording(paths[:2])
    assert load_recording(paths[:2], allow_truncated=True)[0].shape == (200, 2)


def test_every_name_of_a_file_that_would_be_replaced_is_known(tmp_path):
    original = tmp_path / "a_1.wav"
    original.touch()
    (tmp_path / "b_0.wav").hardlink_to(original)
    assert would_write(tmp_path / ".." / tmp_path.name / "a_1.wav", original)
    assert would_write(tmp_path / "a.wav", original, split=True)
    assert would_write(tmp_path / "b.wav", original, split=True)
    assert would_write(tmp_path / "c.sigmf-meta", tmp_path / "c.sigmf-data")
    assert would_write(tmp_path / "c.sigmf-meta", tmp_path / "c_2.sigmf-data", split=True)
    assert not would_write(tmp_path / "a.wav", original)
    assert not would_write(tmp_path / "c.wav", original, split=True)


class PicklePayload:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([PicklePayload()]))
    np.savez(tmp_path / "b.npz", payload=np.array([PicklePayload()]))
    (tmp_path / "c.npy").write_bytes(pickle.dumps(PicklePayload()))
    for path in tmp_path.iterdir():
        for read in (load_recording, read_array):
            with pytest.raises(InputError):
                read(path)


@pytest.mark.parametrize("extension", ["npy", "npz", "mat", "csv", "txt"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (4, 1), (3, 20)])
@pytest.mark.parametrize("labels", ["", "names", "numbers", "rows", "columns"])
def test_a_matrix_round_trips(tmp_path, extension, shape, labels):
    matrix = generate_noise(*shape, dtype=complex if shape[0] == 3 else float)
    rows, columns = ([f"{'' if labels == 'numbers' else 'IC '}{n}" for n in range(size)] for size in shape)
    rows, columns = (
        (None if labels in ("", "columns") else rows),
        (None if labels in ("", "rows") else columns),
    )
    write_array(tmp_path / f"a.{extension}", matrix, rows, columns)
    np.testing.assert_array_equal(read_array(tmp_path / f"a.{extension}"), matrix, strict=True)


@pytest.mark.parametrize("extension", ["npy", "npz", "mat"])
def test_taps_keep_their_dimensions(tmp_path, extension):
    taps = np.asfortranarray(generate_noise(5, 6).reshape(5, 2, 3))
    write_array(tmp_path / f"a.{extension}", taps)
    np.testing.assert_array_equal(read_array(tmp_path / f"a.{extension}"), taps)


@pytest.mark.parametrize(
    "extension", ["wav", "flac", "npy", "npz", "mat", "csv", "edf", "bdf", "sigmf", "cf32"]
)
def test_ten_times_the_length_takes_the_same_memory(tmp_path, extension, monkeypatch):
    monkeypatch.setattr(base, "BLOCK_VALUES", 2**11)
    monkeypatch.setattr(table, "BLOCK_CHARACTERS", 2**13)
    monkeypatch.setattr(edf_records, "BATCH_BYTES", 2**12)
    if extension == "mat":
        pytest.importorskip("h5py")
    chunk, path = generate_noise(1000, 4), tmp_path / f"a.{extension}"

    def measure_peak_memory(chunk_count):
        tracemalloc.start()
        with create_recording(path, Signal(4, sample_rate=10.0), hdf5=True) as writer:
            for _ in range(chunk_count):
                writer.write(chunk)
        with open_recording(path) as reader:
            assert sum(len(block) for block in reader.read_blocks(1000)) >= 1000 * chunk_count
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    measure_peak_memory(1)
    assert measure_peak_memory(30) - measure_peak_memory(3) < 27 * chunk.nbytes / 3


def test_no_format_library_is_imported_at_startup():
    libraries = "{'soundfile', 'scipy.io', 'h5py', 'edfio', 'sigmf', 'pyarrow'}"
    code = f"import sys, flowbss.nodes.sources.files; sys.exit(bool({libraries} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
