"""CSV, TSV, TXT and DAT: delimited tables, in the dialects that programs and spreadsheets write."""

from flowbss.io.base import Format
from flowbss.io.csv.reading import read_array, read_recording
from flowbss.io.csv.writing import check_signal, write_array, write_recording

FORMAT = Format(read_recording, write_recording, check_signal, read_array, write_array, selects_channels=True)
