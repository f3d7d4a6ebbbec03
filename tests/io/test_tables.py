import csv
import subprocess
import sys

import numpy as np
import pytest

from flowbss.errors import InputError
from flowbss.io import read_array, write_array
from flowbss.io.csv import table
from flowbss.signals import Signal
from tests.io.helpers import generate_noise, load_recording, save_recording

VALUES = (generate_noise(60) * 5000).round(2)
NAMES = ("Fp1", "Fp2", "Cz")


def format_table(rows, delimiter=",", format_cell=repr):
    return "".join(delimiter.join(map(format_cell, row)) + "\n" for row in np.asarray(rows).tolist())


def format_decimal_comma(value):
    return repr(value).replace(".", ",")


BODY, HEADER = format_table(VALUES), "Fp1,Fp2,Cz\n"
CLEAN = HEADER + BODY


@pytest.fixture
def read_table(tmp_path):
    def write_and_read(text, name="table.csv", file_encoding="utf-8", **options):
        (tmp_path / name).write_bytes(text.encode(file_encoding))
        return load_recording(tmp_path / name, **options)

    return write_and_read


WITH_NAMES = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows at the end": CLEAN + "\n  \n,,\n,,\n",
    "blank lines between": CLEAN.replace("\n", "\n\n"),
    "title": "Session 12, left side\n\n" + CLEAN,
    "padded title": "Session 12,,\n,,\n" + CLEAN,
    "details": "Subject,12\nDate,2024-03-01\nGain,1.5,dB\n" + CLEAN,
    "comments": "# one\n% two, three, four\n" + CLEAN + "# the end\n",
    "commented header": "# recorded at home\n# " + CLEAN,
    "units row": HEADER + "uV,uV,uV\n" + BODY,
    "row of no units": HEADER + "-,-,-\n" + BODY,
    "full-width brackets": "Fp1\uff08uV\uff09,Fp2,Cz\n" + BODY,
    "three decimals after commas": "Fp1 Fp2 Cz\n"
    + format_table(VALUES, " ", "{:.3f}".format).replace(".", ","),
    "group row": "frontal,frontal,central\n" + CLEAN,
    "decimal commas": "sep=;\nFp1;Fp2;Cz\n" + format_table(VALUES, ";", format_decimal_comma),
    "decimal commas and tabs": "Fp1\tFp2\tCz\n" + format_table(VALUES, "\t", format_decimal_comma),
    "decimal commas and spaces": "Fp1 Fp2 Cz\n" + format_table(VALUES, " ", format_decimal_comma),
    "quoted decimal commas": HEADER
    + format_table(VALUES, ",", lambda value: f'"{format_decimal_comma(value)}"'),
    "thousands": HEADER + format_table(VALUES, ",", '"{:,.2f}"'.format),
    "runs of spaces": "   Fp1   Fp2   Cz\n" + format_table(VALUES, "", "{:12.2f}".format),
    "spaces after commas": CLEAN.replace(",", ", "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter in the data": HEADER + BODY.replace("\n", ",\n"),
    "trailing delimiter in the header": HEADER.replace("\n", ",\n") + BODY,
    "minus signs": CLEAN.replace("-", "\u2212"),
    "Fortran": "Fp1 Fp2 Cz\n" + format_table(VALUES, " ", lambda value: f"{value:.8E}".replace("E", "D")),
    "a column of text": "Fp1,Fp2,Cz,state\n" + BODY.replace("\n", ",eyes open\n"),
    "pandas index": ",Fp1,Fp2,Cz\n" + "".join(f"{n},{line}\n" for n, line in enumerate(BODY.split())),
    "R": '"Fp1" "Fp2" "Cz"\n'
    + "".join(f'"{n + 1}" ' + format_table([row], " ") for n, row in enumerate(VALUES)),
}


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("dialect", WITH_NAMES)
def test_every_dialect_reads_as_the_clean_table(read_table, monkeypatch, dialect, is_large):
    if is_large:
        monkeypatch.setattr(table, "MIN_ARROW_BYTES", 0)
        monkeypatch.setattr(table, "MIN_ARROW_CELL_CHARACTERS", 0)
    samples, signal, _ = read_table(WITH_NAMES[dialect], "table.CSV")
    np.testing.assert_array_equal(samples, VALUES)
    assert signal.names == NAMES


@pytest.mark.parametrize("preamble", ["", "My recording\n", "Subject,12\n", "0,1,2\n", "# a note\n"])
def test_a_table_without_names_keeps_its_first_row(read_table, preamble):
    samples, signal, _ = read_table(preamble + BODY)
    np.testing.assert_array_equal(samples, VALUES)
    assert signal.names in (None, ("0", "1", "2"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1.5\n-2\n3\n", [[1.5], [-2], [3]]),
        ("1,5\n-0,25\n3\n", [[1.5], [-0.25], [3]]),
        ("1,5\n-2,25\n3,7\n", [[1, 5], [-2, 25], [3, 7]]),
        ("a,b\n1,05\n2,07\n", [[1, 5], [2, 7]]),
        ("1,2\n3,4\n5,6\n", [[1, 2], [3, 4], [5, 6]]),
        ("1+2i,3\n-1.5e-3-2i,4 + 1i\n", [[1 + 2j, 3], [-1.5e-3 - 2j, 4 + 1j]]),
        (" (1+2j)  (3+-1j)\n (0-2j)  (4+1j)\n", [[1 + 2j, 3 - 1j], [-2j, 4 + 1j]]),
    ],
)
def test_narrow_and_complex_tables(read_table, text, expected):
    np.testing.assert_array_equal(read_table(text)[0], expected)


def test_a_decimal_comma_or_a_complex_number_may_first_appear_in_a_later_block(read_table, monkeypatch):
    monkeypatch.setattr(table, "BLOCK_CHARACTERS", 100)
    assert read_table("0;0\n" * 200 + "1,5;2,25\n")[0][-1].tolist() == [1.5, 2.25]
    assert read_table("0,0\n" * 200 + "1+2i,3\n")[0][-2:].tolist() == [[0, 0], [1 + 2j, 3]]


def test_a_mark_that_may_separate_thousands_requires_an_option(read_table):
    text = "1,234\t12\n987\t-4,500\n"
    with pytest.raises(InputError, match=r"'1,234'.*input\.decimal="):
        read_table(text)
    assert read_table(text, decimal="point")[0].tolist() == [[1234, 12], [987, -4500]]
    assert read_table(text, decimal="comma")[0].tolist() == [[1.234, 12], [987, -4.5]]


def test_an_error_in_a_later_block_names_its_line(read_table, monkeypatch):
    monkeypatch.setattr(table, "BLOCK_CHARACTERS", 200)
    text = CLEAN + "\n# a comment\n" + BODY
    with pytest.raises(InputError, match=r"line 124: row 120, channel 1 .* is 'x'"):
        read_table(text + "1,x,3\n" + BODY)
    with pytest.raises(InputError, match="line 124 has 2 cells"):
        read_table(text + '1,"2,3"\n' + BODY)


def test_pyarrow_memory_is_independent_of_the_length_and_pandas_is_not_imported(tmp_path):
    code = """
import sys, pyarrow
from flowbss.io import read_array
from flowbss.io.csv import table
table.BLOCK_CHARACTERS = 2**13
table.MIN_ARROW_BYTES = table.MIN_ARROW_CELL_CHARACTERS = 0
for path in sys.argv[1:]:
    read_array(path)
    print(pyarrow.default_memory_pool().max_memory())
assert "pandas" not in sys.modules
"""
    paths = [tmp_path / "short.csv", tmp_path / "long.csv"]
    for path, count in zip(paths, (20, 200), strict=True):
        path.write_text(BODY.replace("\n", ",rest\n") * count)
    short_peak, long_peak = map(int, subprocess.check_output([sys.executable, "-c", code, *paths]).split())
    assert 0 < long_peak < 1.5 * short_peak


def test_a_small_table_does_not_import_pyarrow(tmp_path):
    (tmp_path / "a.csv").write_text(BODY.replace("\n", ",rest\n"))
    code = "import sys, flowbss.io; flowbss.io.read_array(sys.argv[1]); assert 'pyarrow' not in sys.modules"
    subprocess.check_call([sys.executable, "-c", code, tmp_path / "a.csv"])


def test_short_names_below_a_title_are_not_units(read_table):
    assert read_table("Session,left,rest\na,b,c\n" + BODY)[1].names == ("a", "b", "c")


def test_a_point_that_may_separate_thousands_requires_an_option(read_table):
    with pytest.raises(InputError, match=r"'1.234'.*input\.decimal="):
        read_table("1.234;12\n987;-4.500\n")
    assert read_table("1.234;12\n9.870;-4\n")[0].tolist() == [[1.234, 12], [9.87, -4]]


def test_other_encodings_are_named(read_table):
    with pytest.raises(InputError, match=r"input\.encoding=utf-16"):
        read_table(CLEAN, file_encoding="utf-16")
    np.testing.assert_array_equal(read_table(CLEAN, file_encoding="utf-16", encoding="utf-16")[0], VALUES)
    samples, _, notes = read_table("a (µV),b,c\n" + BODY, file_encoding="cp1252")
    assert "input.encoding=cp1252" in notes
    np.testing.assert_array_equal(samples, VALUES)


@pytest.mark.parametrize("header", [HEADER, ""])
@pytest.mark.parametrize("row", [0, 7, 59])
@pytest.mark.parametrize("column", [0, 2])
@pytest.mark.parametrize("cell", ["", "NaN", "-inf", "n/a", "#DIV/0!", "about 3"])
def test_an_invalid_cell_is_named_by_row_and_channel(read_table, header, row, column, cell):
    rows = [line.split(",") for line in BODY.split()]
    rows[row][column] = cell
    location = f"line {row + 1 + bool(header)}: row {row}, channel {column} "
    with pytest.raises(InputError, match=location + r".*input\.fill_missing=true"):
        read_table(header + format_table(rows, format_cell=str))


def test_missing_cells_are_interpolated_on_request(read_table):
    samples, _, notes = read_table("a,b\n1,\n,5\n,NaN\n7,3\n", fill_missing=True)
    assert samples.tolist() == [[1, 5], [3, 5], [5, 4], [7, 3]]
    assert "4 in all" in notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER, "no rows of numbers"),
        ("\n\n", "no rows of numbers"),
        (CLEAN + "1.5,2", "truncated.*allow_truncated"),
        (CLEAN + "1,2,3,4\n" + BODY, "line 62 has 4 cells"),
        (CLEAN + "1,2\n" + BODY, "line 62 has 2 cells"),
        ("1.5 2.5\n" + format_table(VALUES, " "), "line 1 has 2 cells"),
        (CLEAN + ",,\n" + BODY, "line 62 is a row of empty cells"),
        (HEADER + "(1.5),(2),3\n" * 5 + BODY, r"line 2: row 0, channel 0 .* is '\(1.5\)'"),
        ("time,a\n0,5\n,3\n0.2,4\n", "line 3: row 1, column 'time' is empty"),
        (CLEAN + CLEAN, "row 60, channel 0 .* is 'Fp1'"),
        (HEADER + BODY.replace("\n", " mV\n"), "row 0, channel 2 .* mV'"),
        (HEADER + format_table(np.c_[VALUES[:, :2], np.full(60, np.nan)]), "row 0, channel 2"),
        (HEADER + format_table(VALUES, ",", format_decimal_comma), "3 names.*6 cells"),
        (format_table(VALUES.T), r"channels x samples.*input\.transpose=true"),
    ],
)
def test_a_malformed_table_is_rejected_with_its_cause(read_table, text, message):
    with pytest.raises(InputError, match=message):
        read_table(text)


def test_options_resolve_rejected_tables(read_table):
    np.testing.assert_array_equal(read_table(CLEAN + "1.5,2", allow_truncated=True)[0], VALUES)
    np.testing.assert_array_equal(read_table(format_table(VALUES.T), transpose=True)[0], VALUES)
    np.testing.assert_array_equal(read_table("60,3\n" + BODY, skip_lines=1)[0], VALUES)
    np.testing.assert_array_equal(read_table("10,20,30\n" + BODY, header=True)[0], VALUES)
    np.testing.assert_array_equal(read_table(CLEAN + "1,,3\n", channels=["Cz", 0])[0][:-1], VALUES[:, [2, 0]])


def test_rows_as_channels_keep_their_names_and_time(read_table):
    rows = zip(("time", *NAMES), np.c_[np.arange(60) / 100, VALUES].T, strict=True)
    samples, signal, _ = read_table(
        "".join(f"{name},{format_table([row])}" for name, row in rows), transpose=True
    )
    np.testing.assert_array_equal(samples, VALUES)
    assert (signal.names, signal.sample_rate) == (NAMES, 100)


@pytest.mark.parametrize("extension", ["csv", "tsv", "txt", "dat"])
@pytest.mark.parametrize("channels", [1, 2])
def test_names_units_and_rate_round_trip(tmp_path, extension, channels):
    names, units = ('=1+1, "a"', "7")[:channels], ("µV", "")[:channels]
    path, samples = tmp_path / f"a.{extension}", generate_noise(50, channels)
    save_recording(
        path, samples, Signal(channels, sample_rate=256.0, names=names, units=units), time_column=True
    )
    actual, signal, _ = load_recording(path)
    np.testing.assert_array_equal(actual, samples)
    assert (signal.names, signal.units, signal.sample_rate) == (names, units, 256)


@pytest.mark.parametrize("extension", ["csv", "txt"])
@pytest.mark.parametrize("names", [None, ("IC 1", "IC 2")])
def test_a_written_ramp_round_trips_as_a_channel(tmp_path, extension, names):
    samples = np.c_[np.arange(50) / 100, generate_noise(50, 1)]
    save_recording(tmp_path / f"a.{extension}", samples, Signal(2, names=names))
    actual, signal, _ = load_recording(tmp_path / f"a.{extension}")
    np.testing.assert_array_equal(actual, samples)
    assert signal.names == names


def test_numpy_reads_what_is_written(tmp_path):
    samples = generate_noise(dtype=complex)
    save_recording(tmp_path / "a.csv", samples)
    save_recording(tmp_path / "a.txt", samples.real)
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "a.csv", complex, delimiter=",", skiprows=1), samples)
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "a.txt"), samples.real)


@pytest.mark.parametrize("delimiter", [",", ";"])
def test_no_name_becomes_a_formula_in_a_spreadsheet(tmp_path, delimiter):
    names = ("=cmd|' /C calc'!A0", "+1", "-a", "@SUM(A1)", "\t=1", "a;=1", "a\n=1")
    save_recording(tmp_path / "a.csv", generate_noise(5, 7), Signal(7, names=names))
    write_array(tmp_path / "b.csv", generate_noise(7, 7), names, names)
    header = (tmp_path / "a.csv").read_text().splitlines()[0]
    labels = [line.split(",")[0] for line in (tmp_path / "b.csv").read_text().splitlines()]
    cells = [cell for row in csv.reader([header, *labels], delimiter=delimiter) for cell in row]
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)


def test_a_matrix_is_read_as_stored(tmp_path):
    matrix = np.c_[np.arange(12.0), generate_noise(12, 20)]
    (tmp_path / "a.csv").write_text(format_table([np.arange(21)]) + format_table(matrix))
    np.testing.assert_array_equal(read_array(tmp_path / "a.csv"), np.r_[[np.arange(21)], matrix])


def test_the_foetal_ecg(data):
    samples, signal, notes = load_recording(data / "ecg" / "foetal_ecg.dat")
    np.testing.assert_array_equal(samples, np.loadtxt(data / "ecg" / "foetal_ecg.dat")[:, 1:])
    assert signal.sample_rate == 500
    assert "500 Hz" in notes
