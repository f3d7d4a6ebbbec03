"""EDF and BDF, with their + variants."""

from flowbss.io.base import Format
from flowbss.io.edf.reading import read_recording
from flowbss.io.edf.writing import check_signal, write_recording

FORMAT = Format(read_recording, write_recording, check_signal, selects_channels=True, stores_annotations=True)
