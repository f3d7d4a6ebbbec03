"""Linear systems, and the numbers behind plots."""

import csv

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import flowbss
from flowbss.visualization.sweep_report import _is_geometric, _needs_logarithmic_axis
from tests.cli.conftest import Command
from tests.helpers import build_chain, generate_noise

X = generate_noise(0, (300, 2))


def read_table(path):
    header, *rows = csv.reader(path.read_text(encoding="utf-8").splitlines())
    return dict(zip(header, zip(*rows, strict=True), strict=True))


def assert_same_points(actual, expected):
    assert len(actual) == len(expected)
    distances = abs(np.subtract.outer(actual, expected))
    assert max(distances.min(axis=0).max(), distances.min(axis=1).max()) < 1e-6


@pytest.mark.parametrize(
    "node",
    [
        {"type": "StateSpaceChannel", "ar": {1: [[0.5, 0.1], [0, -0.3]]}, "ma": {2: [[0.2, 0], [0.1, 0.4]]}},
        {"type": "FIRChannel", "taps": "random", "sensors": 3, "complex": True},
        {"type": "Gain", "gain": [[1, 2], [3, 4]]},
        {"type": "Filter", "highpass": 1, "notch": 50},
    ],
)
def test_a_linear_node_equals_its_system_in_time_and_frequency(node):
    x = np.vstack([np.zeros((1, 2)), X])
    result = flowbss.run(build_chain(it=node), x, sample_rate=250)
    system, outputs = result.system("it"), []
    assert isinstance(system, signal.dlti) and system.dt == 1 / 250
    state = np.zeros(len(system.A))
    for u in x:
        outputs.append(system.C @ state + system.D @ u)
        state = system.A @ state + system.B @ u
    assert_allclose(outputs, result.output, atol=1e-9)
    resolvent = np.linalg.inv(np.exp(0.3j) * np.eye(len(system.A)) - system.A)
    assert_allclose(system.freqresp([0.3])[1][0], system.D + system.C @ resolvent @ system.B, atol=1e-9)


def test_poles_and_zeros_are_the_roots_of_the_polynomials():
    ar, ma = [1, -0.9, 0.5], [1, 0.4, -0.6]
    node = {"type": "StateSpaceChannel", "ar": {1: [[ar[1]]], 2: [[ar[2]]]}, "ma": ma}
    system = flowbss.run(build_chain(it=node), X[:, 0]).system("it")
    assert_same_points(system.poles, np.roots(ar))
    assert_same_points(system.zeros, np.roots(ma))
    assert_allclose(system.freqresp(n=16)[1], signal.freqz(ma, ar, 16)[1])


def test_the_zeros_of_a_tall_channel_are_those_that_its_sensors_share():
    taps = np.transpose([np.poly([0.5, -0.2]), np.poly([0.5, 0.9])])[:, :, None]
    assert_same_points(
        flowbss.run(build_chain(it={"type": "FIRChannel", "taps": taps}), X[:, 0]).system("it").zeros, [0.5]
    )


def test_a_node_that_is_not_linear_has_no_system():
    with pytest.raises(flowbss.InputError, match=r"'source' is not a linear node.*channel"):
        flowbss.run("state-space", samples=10).system("source")


def test_the_command_exports_each_plot_and_prints_small_matrices(tmp_path):
    stdout = Command(tmp_path)("run", "fir-decorrelation", "--export-data", "data")[0]
    result = flowbss.run("fir-decorrelation")
    assert {path.stem for path in (tmp_path / "data").iterdir()} == result.plot_data.keys()
    assert {"channel-poles-and-zeros", "decorrelator-frequency-response"} < result.plot_data.keys()
    _, *curves = read_table(next((tmp_path / "data").glob("mse-*"))).values()
    assert_allclose(np.array(curves, float).T, result.nodes["mse"]["curve_db"])
    assert all(f"{value:.4g}" in stdout for value in result.nodes["ica"]["unmixing"].flat)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_exported_names_stay_text(tmp_path):
    np.savetxt(tmp_path / "x.csv", X, delimiter=",", header="=1+1,b", comments="")
    flowbss.run("unmix", tmp_path / "x.csv").export_data(tmp_path)
    assert read_table(tmp_path / "ica-components-weights.csv")["Sensor"] == ("'=1+1", "b")


def test_a_sweep_exports_the_ensemble_mean_of_its_learning_curves(tmp_path):
    arguments = "--samples", "11000", "--seeds", "3", "--jobs", "1", "--out", "sweep", "--export-data", "data"
    Command(tmp_path)("sweep", "fir-decorrelation", *arguments)
    curves = [
        flowbss.run("fir-decorrelation", samples=11_000, seed=i).nodes["mse"]["curve_db"] for i in range(3)
    ]
    expected = 10 * np.log10(np.mean(10 ** (np.mean(curves, axis=2) / 10), axis=0))
    assert_allclose(
        np.array(read_table(tmp_path / "data" / "curves-1.csv")["mean"], float), expected, atol=1e-3
    )


def test_step_sizes_and_error_rates_get_logarithmic_axes():
    assert _is_geometric(np.array([1e-4, 3e-4, 1e-3]))
    assert not _is_geometric(np.arange(1.0, 41))
    assert _needs_logarithmic_axis("ser.rate", np.array([0.2, 1e-3, 0]))
    assert not _needs_logarithmic_axis("score.db", np.array([0.2, 25]))
