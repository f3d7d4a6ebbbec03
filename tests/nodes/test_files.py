import sys

import numpy as np
import pytest
import scipy.io
import soundfile

import flowbss
from flowbss.engine.runtime import Options, Runtime
from flowbss.errors import InputError
from flowbss.io import mat
from flowbss.nodes.sources.files import FileSink, FileSource
from flowbss.testing import check_node
from tests.io.helpers import generate_noise


def build_conversion(source, sink, **settings):
    nodes = {"mic": {"type": "FileSource", **source}, "file": {"type": "FileSink", **sink}}
    return {"nodes": nodes, "edges": ["mic -> file"], **settings}


@pytest.mark.parametrize("chunk", [1, 7, None])
def test_a_table_becomes_audio_at_the_rate_of_its_time_column(tmp_path, chunk):
    np.savetxt(tmp_path / "a.txt", np.c_[np.arange(300) / 8000, generate_noise() * 100])
    graph = build_conversion({"path": str(tmp_path / "a.txt")}, {"path": str(tmp_path / "b.flac")})
    result = flowbss.run(graph, chunk=chunk)
    samples, rate = soundfile.read(tmp_path / "b.flac")
    np.testing.assert_allclose(
        samples, generate_noise() * 10 ** (-1 / 20) / np.abs(generate_noise()).max(), atol=1e-7
    )
    assert rate == 8000
    assert "8000 Hz" in result.nodes["mic"]["note"]
    assert "lowered" in result.nodes["file"]["note"]


@pytest.mark.parametrize("node", [FileSource, FileSink])
def test_the_examples_conform_to_the_contract(tmp_path, monkeypatch, node):
    monkeypatch.chdir(tmp_path)
    soundfile.write("recording.wav", generate_noise(), 8000)
    check_node(node)


def test_the_run_rate_overrides_the_node_rate_which_overrides_the_file_rate(tmp_path):
    soundfile.write(tmp_path / "a.wav", generate_noise(), 8000)
    graph = build_conversion(
        {"path": str(tmp_path / "a.wav"), "sample_rate": 250}, {"path": str(tmp_path / "b.wav")}
    )
    for sample_rate, expected in [(None, 250), (500, 500)]:
        flowbss.run(graph, sample_rate=sample_rate)
        assert soundfile.info(tmp_path / "b.wav").samplerate == expected


def test_an_error_names_the_option_on_the_node_that_has_it(tmp_path):
    np.savez(tmp_path / "a.npz", eeg=generate_noise(), other=generate_noise(10))
    graph = build_conversion({"path": str(tmp_path / "a.npz")}, {"path": str(tmp_path / "b.npy")})
    with pytest.raises(InputError, match=r"--set mic\.variable=eeg"):
        flowbss.run(graph)
    flowbss.run(graph, overrides={"mic.variable": "eeg"})
    np.testing.assert_array_equal(np.load(tmp_path / "b.npy"), generate_noise())


def test_an_invalid_sample_late_in_the_run_leaves_the_old_output(tmp_path):
    np.save(tmp_path / "a.npy", np.r_[generate_noise(), [[0, np.nan, 0]]])
    (tmp_path / "b.csv").write_text("previous content")
    with pytest.raises(InputError, match="row 300, channel 1"):
        flowbss.run(
            build_conversion({"path": str(tmp_path / "a.npy")}, {"path": str(tmp_path / "b.csv")}), chunk=10
        )
    assert (tmp_path / "b.csv").read_text() == "previous content"


def test_a_sink_detects_the_input_files_that_it_would_overwrite(tmp_path):
    source = FileSource(path=[tmp_path / "a.sigmf-meta", tmp_path / "b_1.wav"])
    assert [path.name for path in source.list_input_paths()] == ["a.sigmf-data", "a.sigmf-meta", "b_1.wav"]
    sinks = [FileSink(path=tmp_path / "a.sigmf-data"), FileSink(path=tmp_path / "b.wav", split=True)]
    assert [[sink.would_overwrite(path) for path in source.list_input_paths()] for sink in sinks] == [
        [True, True, False],
        [False, False, True],
    ]


def test_without_h5py_only_mat_7_3_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    scipy.io.savemat(tmp_path / "a.mat", {"x": generate_noise()})
    flowbss.run(build_conversion({"path": str(tmp_path / "a.mat")}, {"path": str(tmp_path / "b.mat")}))
    np.testing.assert_array_equal(scipy.io.loadmat(tmp_path / "b.mat")["data"], generate_noise())
    (tmp_path / "c.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(512))
    with pytest.raises(InputError, match=r"c\.mat: MAT 7.3 needs h5py.*pip install h5py"):
        flowbss.run(build_conversion({"path": str(tmp_path / "c.mat")}, {"path": str(tmp_path / "d.npy")}))


@pytest.mark.parametrize(("hdf5", "max_bytes"), [(True, 10**6), (False, 1000)])
def test_without_h5py_writing_mat_7_3_fails_before_the_first_sample(tmp_path, monkeypatch, hdf5, max_bytes):
    monkeypatch.setitem(sys.modules, "h5py", None)
    monkeypatch.setattr(mat, "MAX_VERSION_5_BYTES", max_bytes)
    np.save(tmp_path / "a.npy", np.full((300, 3), np.nan))  # Reading any sample would raise another error.
    graph = build_conversion(
        {"path": str(tmp_path / "a.npy")}, {"path": str(tmp_path / "b.mat"), "hdf5": hdf5}
    )
    with pytest.raises(InputError, match="pip install h5py"):
        flowbss.run(graph)


def test_a_sink_exports_its_samples_and_continues(tmp_path):
    np.save(tmp_path / "a.npy", samples := generate_noise())
    graph = flowbss.load(
        build_conversion({"path": str(tmp_path / "a.npy")}, {"path": str(tmp_path / "b.npy")})
    )
    with Runtime(graph, Options()) as runtime:
        sink, schedule = runtime.plan.nodes["file"], runtime.schedule
        for count in (0, 100, 200):
            exported = sink.export_samples(schedule.states["file"], schedule.contexts["file"])
            np.testing.assert_array_equal(exported, samples[:count])
            runtime.advance(100)
        runtime.close()
    np.testing.assert_array_equal(np.load(tmp_path / "b.npy"), samples)
