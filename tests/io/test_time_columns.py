from datetime import datetime, timedelta

import numpy as np
import pytest

from flowbss.errors import InputError
from flowbss.io import sample_rate, time_columns
from tests.io.helpers import generate_noise, load_recording

N = np.arange(3000)
SENSORS = generate_noise(len(N), 2).round(4)
RNG = np.random.default_rng(1)


@pytest.fixture
def read_table(tmp_path, monkeypatch):
    monkeypatch.setattr(time_columns, "WINDOW_ROWS", 1000)
    monkeypatch.setattr(sample_rate, "WINDOW_ROWS", 1000)

    def write_and_read(column, name=None, template="{}", **options):
        lines = [f"{template.format(time)},{a},{b}" for time, (a, b) in zip(column, SENSORS, strict=False)]
        (tmp_path / "a.csv").write_text("\n".join([f"{name},a,b"] * (name is not None) + lines))
        return load_recording(tmp_path / "a.csv", **options)

    return write_and_read


@pytest.mark.parametrize(
    ("column", "name", "template", "rate"),
    [
        (N / 250, None, "{}", 250),
        (N[:20] / 250, None, "{:.3f}", 250),
        (N / 256, None, "{:.3f}", 256),
        (N / 360, None, "{:g}", 360),
        (N / 44100, None, "{:.7e}", 44100),
        (N[:500] / 44100, None, "{:.5g}", 44100),
        (N / 250 + 95, None, "{:.5g}", 250),
        (np.float32(N / 300), None, "{:.18e}", 300),
        (N / 500 - 1, "Zeitpunkt", "{:.3f}", 500),
        (N / 128, "t", "{:.2f}", 128),
        (N / 8000, "Time [s]", "{:.3f}", 8000),
        (N * 4, "time_ms", "{}", 250),
        (N * 4, "Time (ms)", "{}", 250),
        (N * 125, "timeUs", "{}", 8000),
        (1.7e9 + N / 1000, "timestamp", "{:.3f}", 1000),
        (1_700_000_000_000_000_000 + N * 4_000_000, "timestamp_ns", "{}", 250),
        ((N + RNG.uniform(-0.2, 0.2, len(N))) / 100, "time", "{:.6f}", 100),
        ([datetime(2024, 3, 1, 23, 59, 59) + timedelta(milliseconds=4 * int(n)) for n in N], None, "{}", 250),
        ([f"'0:{n / 125:06.3f}'" for n in N], "'Elapsed time'", "{}", 125),
        (N, None, "{}", None),
        (N + 1, "Sample #", "{}", None),
        (N % 256, "Sample Index", "{}", None),
        (N * 4, "time", "{}", None),
    ],
)
def test_a_time_or_index_column_is_not_a_sensor_and_sets_the_rate_where_it_can(
    read_table, column, name, template, rate
):
    samples, signal, notes = read_table(column, name, template)
    np.testing.assert_array_equal(samples, SENSORS[: len(column)])
    assert signal.sample_rate == rate
    assert "not a sensor" in notes


@pytest.mark.parametrize("name", [None, "T", "T7", "sample", "drift"])
@pytest.mark.parametrize(
    "column",
    [
        RNG.normal(size=len(N)),
        RNG.exponential(size=len(N)).cumsum(),
        N / 100 + RNG.normal(size=len(N)),
        (N % 100) / 50 - 1,
        np.sin(N / 4000),
        np.sqrt(N),
        np.zeros(len(N)),
        N // 1000,
    ],
    ids=["noise", "rising", "noisy ramp", "sawtooth", "slow sine", "root", "constant", "step function"],
)
def test_a_sensor_is_never_detected_as_the_time(read_table, column, name):
    np.testing.assert_array_equal(read_table(column, name)[0][:, 0], column)


def test_a_column_that_may_be_either_requires_an_option(read_table):
    column = (N + RNG.uniform(-0.1, 0.1, len(N))) / 100
    with pytest.raises(InputError, match=r"a time or a sensor.*input\.time_column=0"):
        read_table(column)
    assert read_table(column, time_column=0)[1].sample_rate == 100
    assert read_table(column, time_column=False)[1].channels == 3
    assert read_table(column, "strain")[1].channels == 3
    with pytest.raises(InputError, match="'strain' increases steadily"):
        read_table(N / 100, "strain")
    assert read_table(N / 100, "strain (mm)")[1].channels == 3


@pytest.mark.parametrize("name", [None, "time"])
@pytest.mark.parametrize("rate", [1000, 256])
@pytest.mark.parametrize(
    ("row", "missing_count"), [(1, 1), (700, 1), (1000, 50), (2999, 2), (1500, -1500), (2500, -1)]
)
def test_a_gap_in_time_is_rejected_unless_allowed(read_table, name, rate, row, missing_count):
    column = (N + missing_count * (row <= N)) / rate
    with pytest.raises(InputError, match=rf"gap in time.* at row {row}\b.*input\.allow_gaps=true"):
        read_table(column, name, "{:.3f}")
    samples, signal, notes = read_table(column, name, "{:.3f}", allow_gaps=True)
    assert (samples.shape, signal.sample_rate) == (SENSORS.shape, rate)
    assert "gap" in notes


@pytest.mark.parametrize("name", [None, "time", "index"])
def test_frequent_lost_rows_are_not_mistaken_for_rounding(read_table, name):
    with pytest.raises(InputError, match="gap in time"):
        read_table(N[np.random.default_rng(2).random(len(N)) > 0.05], name)


def test_a_given_rate_overrides_the_column(read_table):
    _, signal, notes = read_table(N / 500, sample_rate=250)
    assert signal.sample_rate == 250
    assert "250 Hz is used" in notes


def test_an_index_and_a_time_are_removed_at_any_position(tmp_path):
    np.savetxt(tmp_path / "a.txt", np.c_[N, N / 200, SENSORS])
    np.savetxt(tmp_path / "b.txt", np.c_[SENSORS, N / 200])
    np.savetxt(tmp_path / "c.txt", np.c_[N, SENSORS[:, 0], N * 5, SENSORS[:, 1]], header="n a time(ms) b")
    for name in "abc":
        samples, signal, _ = load_recording(tmp_path / f"{name}.txt")
        np.testing.assert_array_equal(samples, SENSORS)
        assert signal.sample_rate == 200


@pytest.mark.parametrize(
    ("header", "columns", "options"),
    [
        (",time", [N, N / 250], {}),
        (",time", [N, N / 250], {"time_column": "time"}),
        (",Unnamed: 0,time", [N, N + 70, N / 250], {}),
        ("time,PacketCounter", [N / 250, N % 200], {}),
        ("time,nr_pkt", [N / 250, N % 128], {}),
        ("seq,lsl", [N % 255 + 1, 1.7e12 + 4 * N], {}),
    ],
)
def test_no_index_or_counter_is_a_sensor_beside_a_time(read_table, header, columns, options):
    rows = [",".join(map(repr, row)) for row in np.transpose(columns).tolist()]
    samples, signal, _ = read_table(rows, header, **options)
    np.testing.assert_array_equal(samples, SENSORS)
    assert signal.sample_rate == 250


def generate_arrival_times(kind, seed):
    rng = np.random.default_rng(seed)
    if kind == "gaussian":
        return N / 250 + rng.normal(0, 0.001, len(N))
    if kind == "packets":
        return (N // 12 * 12 / 250 + rng.uniform(0, 0.01, len(N))[N // 12]).round(3)
    delays = rng.exponential(0.002, len(N)) + 0.5 * (N == 1700)
    return np.maximum.accumulate(N / 250 + delays).round(3)


@pytest.mark.parametrize("kind", ["gaussian", "packets", "stall"])
@pytest.mark.parametrize("seed", range(3))
def test_jitter_is_not_a_gap_and_yields_to_the_header(read_table, kind, seed):
    times = generate_arrival_times(kind, seed)
    assert read_table(times, "time (s)")[1].sample_rate == pytest.approx(250, rel=0.005)
    assert read_table(times, "# Sample rate: 250.5 Hz\ntime (s)")[1].sample_rate == 250.5
    for row in (400, 2500):
        with pytest.raises(InputError, match=f"gap in time.* at row {row},"):
            read_table(times + 0.3 * (row <= N), "# Sample rate: 250 Hz\ntime (s)")


def test_exact_times_overrule_a_header_that_they_contradict(read_table):
    _, signal, notes = read_table(N / 125, "# Sample rate: 250 Hz\ntime (s)")
    assert signal.sample_rate == 125
    assert "250 Hz contradicts" in notes
