"""NPY, NPZ and MAT."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from flowbss.errors import InputError
from flowbss.io import open_recording, read_array
from flowbss.signals import Signal
from tests.io.helpers import generate_noise, load_recording, save_recording

X = generate_noise()
SAVERS = {"npz": lambda path, variables: np.savez_compressed(path, **variables), "mat": scipy.io.savemat}


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("stored_dtype", "expected_dtype"),
    [("i2", "f8"), ("u1", "f8"), ("f2", "f4"), (">f4", "f4"), (">f8", "f8"), (">c8", "c8")],
)
def test_npy_keeps_single_precision_and_makes_integers_double(tmp_path, order, stored_dtype, expected_dtype):
    array = np.array(np.abs(X) * 200, stored_dtype, order=order)
    np.save(tmp_path / "a.npy", array)
    with open_recording(tmp_path / "a.npy") as reader:
        np.testing.assert_array_equal(reader.read(7, 100), array[7:107].astype(expected_dtype), strict=True)


def test_an_npy_of_channels_by_samples_requires_an_option(tmp_path):
    np.save(tmp_path / "a.npy", X.T.copy())
    with pytest.raises(InputError, match=r"3 x 300.*channels x samples.*--set mic\.transpose=true"):
        load_recording(tmp_path / "a.npy", node="mic")
    np.testing.assert_array_equal(load_recording(tmp_path / "a.npy", transpose=True)[0], X)
    np.testing.assert_array_equal(load_recording(tmp_path / "a.npy", transpose=False)[0], X.T)


@pytest.mark.parametrize(
    ("array", "message"),
    [(np.ones((9, 2, 2)), "3 dimensions"), (np.ones((0, 2)), "no samples"), (np.array(["a"]), "dtype <U1")],
)
def test_an_npy_that_is_not_a_recording_is_rejected(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=message):
        load_recording(tmp_path / "a.npy")


@pytest.mark.parametrize("array", [X, X.T])
def test_a_mat_file_with_a_matrix_and_fs_reads_in_either_orientation(tmp_path, array):
    scipy.io.savemat(tmp_path / "a.mat", {"eeg": array, "Fs": np.uint8(250), "subject": 12, "note": "rest"})
    samples, signal, _ = load_recording(tmp_path / "a.mat")
    np.testing.assert_array_equal(samples, X)
    assert signal.sample_rate == 250


@pytest.mark.parametrize("extension", SAVERS)
def test_several_arrays_are_listed_and_one_can_be_chosen(tmp_path, extension):
    path = tmp_path / f"a.{extension}"
    SAVERS[extension](path, {"events": np.arange(5), "eeg": X, "fs": 100})
    with pytest.raises(InputError, match=r"'eeg' \(300 x 3\), 'events'.*input\.variable=eeg"):
        load_recording(path)
    with pytest.raises(InputError, match="Did you mean 'eeg'"):
        load_recording(path, variable="eg")
    np.testing.assert_array_equal(load_recording(path, variable="eeg")[0], X)


@pytest.mark.parametrize("extension", SAVERS)
def test_a_vector_of_times_sets_the_rate(tmp_path, extension):
    SAVERS[extension](tmp_path / f"a.{extension}", {"t": np.arange(300) / 128, "x": X})
    samples, signal, _ = load_recording(tmp_path / f"a.{extension}")
    np.testing.assert_array_equal(samples, X)
    assert signal.sample_rate == 128


def test_a_struct_as_eeglab_saves_it(tmp_path):
    locations = np.array([("Fp1", 1), ("Fp2", 2), ("Cz", 3)], [("labels", object), ("X", float)])
    scipy.io.savemat(tmp_path / "a.mat", {"EEG": {"data": X.T, "srate": 500, "chanlocs": locations}})
    samples, signal, _ = load_recording(tmp_path / "a.mat")
    np.testing.assert_array_equal(samples, X)
    assert (signal.sample_rate, signal.names) == (500, ("Fp1", "Fp2", "Cz"))


def create_cell(*items):
    cell = np.empty((1, len(items)), object)
    for index, item in enumerate(items):
        cell[0, index] = item
    return cell


@pytest.mark.parametrize("trial_count", [1, 3])
@pytest.mark.parametrize("toolbox", ["fieldtrip", "eeglab"])
def test_a_toolbox_struct_gives_its_samples_and_not_its_metadata(tmp_path, toolbox, trial_count):
    trials, names = np.split(X.T, trial_count, axis=1), ("Fp1", "Fp2", "Cz")
    if toolbox == "fieldtrip":
        struct = {"trial": create_cell(*trials), "label": create_cell(*names).T, "fsample": 250.0}
        struct |= {
            "sampleinfo": [[1.0, 300]],
            "time": create_cell(*(np.arange(len(t.T)) / 250 for t in trials)),
        }
        struct = {"hdr": {"Fs": 1000.0, "label": create_cell(*"abc")}, **struct}
    else:
        locations = np.array([(name,) for name in names], [("labels", object)])
        struct = {"data": np.dstack(trials).squeeze(), "srate": 250.0, "nbchan": 3.0, "chanlocs": locations}
        struct |= {"icaweights": np.eye(3), "icaact": X.T, "times": np.arange(300) * 4.0}
    scipy.io.savemat(tmp_path / "a.mat", {"data": struct})
    if trial_count > 1:
        with pytest.raises(InputError, match=r"3 separate trials.*allow_gaps"):
            load_recording(tmp_path / "a.mat")
    samples, signal, _ = load_recording(tmp_path / "a.mat", allow_gaps=trial_count > 1)
    np.testing.assert_array_equal(samples, X)
    assert (signal.sample_rate, signal.names) == (250, names)


def test_fieldtrip_in_mat_7_3(tmp_path):
    h5py = pytest.importorskip("h5py")
    save_recording(tmp_path / "a.mat", X, Signal(3, sample_rate=250.0, names=("a", "b", "c")), hdf5=True)
    with h5py.File(tmp_path / "a.mat", "r+") as root:
        root["#refs#/trial"] = X
        del root["data"]
        root.move("names", "data/label")
        root.move("fs", "data/fsample")
        root["data/trial"] = np.array([[root["#refs#/trial"].ref]], h5py.ref_dtype)
        root["data/sampleinfo"] = [[1.0], [300]]
    samples, signal, _ = load_recording(tmp_path / "a.mat")
    np.testing.assert_array_equal(samples, X)
    assert (signal.sample_rate, signal.names) == (250, ("a", "b", "c"))


@pytest.mark.parametrize(
    ("extension", "variables", "message"),
    [
        ("mat", {"EEG": {"data": "a.fdt", "nbchan": 3, "icawinv": np.eye(3)}}, r"another file, 'a\.fdt'"),
        ("mat", {"x": scipy.sparse.csc_array(X), "gains": np.ones(3)}, "'gains' seems to be metadata"),
        ("mat", {"runs": create_cell(X, X), "gains": np.ones(3)}, r"variable=runs\{1\}"),
        ("mat", {"sampleinfo": [[1, 300]]}, "metadata"),
        ("npz", {"runs": create_cell(X, X), "gains": np.ones(3)}, "'gains' seems to be metadata"),
    ],
)
def test_the_only_plain_array_is_not_read_if_it_is_metadata(tmp_path, extension, variables, message):
    SAVERS[extension](tmp_path / f"a.{extension}", variables)
    with pytest.raises(InputError, match=message):
        load_recording(tmp_path / f"a.{extension}")


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_mat_7_3_round_trips(tmp_path, dtype):
    h5py = pytest.importorskip("h5py")
    samples, signal = (
        generate_noise(dtype=dtype),
        Signal(3, np.dtype(dtype), 250.0, names=("a", "Tête", "ccc")),
    )
    save_recording(tmp_path / "a.mat", samples, signal, hdf5=True)
    with (tmp_path / "a.mat").open("rb") as stream:
        assert scipy.io.matlab.matfile_version(stream) == (2, 0)
    with h5py.File(tmp_path / "a.mat", "r+") as root:
        np.testing.assert_array_equal(root["data"][()].view(dtype).T, samples)
        root["wide"] = root["data"][()].T
    for variable in ("data", "wide"):
        actual, actual_signal, _ = load_recording(tmp_path / "a.mat", variable=variable)
        np.testing.assert_array_equal(actual, samples, strict=True)
        assert (actual_signal.sample_rate, actual_signal.names) == (250, signal.names)


def test_a_mat_file_cannot_reference_another_file(tmp_path):
    h5py = pytest.importorskip("h5py")
    save_recording(tmp_path / "a.mat", X, hdf5=True)
    (tmp_path / "private").write_bytes(bytes(800))
    with h5py.File(tmp_path / "a.mat", "r+") as root:
        root.create_dataset("outside", (1, 100), float, external=[(tmp_path / "private", 0, 800)])
    with pytest.raises(InputError, match="no numeric array 'outside'"):
        load_recording(tmp_path / "a.mat", variable="outside")


def test_mat_7_3_from_matlab(data):
    pytest.importorskip("h5py")
    samples = load_recording(data / "formats/testhdf5_7.4_GLNX86.mat")[0]
    np.testing.assert_allclose(samples[:, 0], np.pi / 4 * np.arange(9))


def test_mat_5_from_matlab(data):
    theta = np.pi / 4 * np.arange(9)[:, None]
    np.testing.assert_allclose(
        load_recording(data / "formats/testcomplex_7.4_GLNX86.mat")[0], np.exp(1j * theta)
    )
    np.testing.assert_allclose(
        load_recording(data / "formats/testmulti_7.4_GLNX86.mat", variable="theta")[0], theta
    )
    assert read_array(data / "formats/testmatrix_7.4_GLNX86.mat")[0].tolist() == [1, 2, 3, 4, 5]
