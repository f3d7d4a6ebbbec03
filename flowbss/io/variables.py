"""Files of named arrays, MAT and NPZ: which variable is the recording, and which give its rate and names."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from flowbss.arrays import MAX_CHANNELS
from flowbss.errors import suggest_name
from flowbss.io.base import InputFile, Reader, format_list
from flowbss.io.disk_arrays import LazyArray, create_reader, is_transposed
from flowbss.io.sample_rate import infer_sample_rate
from flowbss.io.time_columns import find_time_columns, is_time_name
from flowbss.signals import Signal

RATE_NAMES = (
    "fs",
    "samplerate",
    "samplingrate",
    "samplingfrequency",
    "srate",
    "sfreq",
    "fsample",
    "sr",
    "rate",
)
LABEL_NAMES = ("names", "channelnames", "chnames", "labels", "label", "channels")
MAX_METADATA_VALUES = 4
"""A cell with at most this many values, such as a position, is not listed as a variable."""
METADATA_NAME = re.compile(
    r"(?i)(^|\.)(sampleinfo|trialinfo|cfg|hdr|elec|grad|chanlocs|chaninfo|(ur)?events?|ica(weights|sphere|winv))\b"
)
"""Fields of FieldTrip and EEGLAB that never contain the samples."""


class Variables(NamedTuple):
    """A file's variables by name. A field is named `struct.field`, and a cell or element `array{1}`."""

    file: InputFile
    shapes: Mapping[str, tuple[int, ...]]
    """Of the numeric variables."""
    load_array: Callable[[str], LazyArray]
    strings: Mapping[str, tuple[str, ...]]
    unreadable_sizes: Mapping[str, int]
    """The approximate value count of each sparse matrix, object or pickle."""

    def read_array(self) -> LazyArray:
        """The only array of a file that is given as a matrix."""
        return self.load_array(self._require_single(self._list_nonscalars() or list(self.shapes)))

    def read_recording(self, is_matlab: bool) -> Reader:
        """MATLAB has no convention for a recording's orientation, so there the longer axis is time."""
        name = self._select_recording()
        if trials := self._list_trials(name):
            array = self._concatenate_trials(name, trials)
        elif name in self.shapes:
            array = self.load_array(name)
        else:
            raise self.file.build_error(f"no numeric array '{name}'. {suggest_name(name, self.shapes)}")
        if trials and self.file.options.transpose is None:
            transpose = True
        elif is_matlab and len(array.shape) == 2 and self.file.options.transpose is None:
            row_count, column_count = array.shape
            transpose = row_count < column_count and not self._find_strings(name, LABEL_NAMES, column_count)
            if transpose and row_count > 1:
                message = f"'{name}' is {row_count:,} x {column_count:,}, and was read as channels x samples."
                self.file.add_note(message, transpose=("false", "read it as stored"))
        else:
            transpose = is_transposed(self.file, array.shape)
        reader = create_reader(array.transpose() if transpose else array)
        return reader.replace_signal(
            sample_rate=self.file.options.sample_rate or self._find_sample_rate(name, reader.length),
            names=self._find_strings(name, LABEL_NAMES, reader.signal.channels),
            units=self._find_strings(name, ("units",), reader.signal.channels),
        )

    def _list_nonscalars(self) -> list[str]:
        return [name for name, shape in self.shapes.items() if math.prod(shape) > 1]

    def _is_time_vector(self, name: str) -> bool:
        return sum(size > 1 for size in self.shapes[name]) == 1 and is_time_name(_normalize_name(name))

    def _select_recording(self) -> str:
        if (name := self.file.options.variable) is not None:
            return name
        if names := self._list_toolbox_recordings():
            return self._require_single(names)
        candidates = self._list_nonscalars()
        largest = max(candidates, key=lambda name: math.prod(self.shapes[name]), default="")
        if "{" not in largest:  # The cells beside a larger matrix are its metadata.
            candidates = [name for name in candidates if "{" not in name]
        names = [name for name in candidates if not self._is_time_vector(name)] or candidates
        name = self._require_single(names)
        larger = [key for key, size in self.unreadable_sizes.items() if size > math.prod(self.shapes[name])]
        if larger or METADATA_NAME.search(name):
            cause = (
                f"its largest variable ({larger[0]}) can't be read"
                if larger
                else "it has no array of samples"
            )
            message = f"{cause}, and '{name}' seems to be metadata. Save the samples as a full matrix."
            raise self.file.build_error(message, variable=(name, f"read '{name}' as the samples"))
        return name

    def _list_toolbox_recordings(self) -> list[str]:
        """FieldTrip's `trial` beside `label`, and EEGLAB's `data` beside `srate` and `nbchan`."""
        names = [name.removesuffix("{1}") for name in self.shapes if re.search(r"(^|\.)trial\{1\}$", name)]
        names = [name for name in names if f"{name.removesuffix('trial')}label" in self.strings]
        for prefix in (name.removesuffix("nbchan") for name in self.shapes if name.endswith("nbchan")):
            if paths := self.strings.get(f"{prefix}data"):
                message = f"its samples are in another file, '{paths[0]}'. Export the dataset as EDF."
                raise self.file.build_error(message)
            names += [f"{prefix}data"] * (f"{prefix}data" in self.shapes)
        return names

    def _list_trials(self, name: str) -> list[str]:
        """The arrays of channels x samples (x epochs) that make up a toolbox's recording."""
        if name.endswith("data") and f"{name.removesuffix('data')}nbchan" in self.shapes:
            return [name] * (name in self.shapes)
        if name.rpartition(".")[2] != "trial":
            return []
        return [key for key in self.shapes if re.fullmatch(rf"{re.escape(name)}\{{\d+\}}", key)]

    def _concatenate_trials(self, name: str, trials: list[str]) -> LazyArray:
        if (count := sum(math.prod(self.shapes[trial][2:]) for trial in trials)) == 1:
            return self.load_array(trials[0])
        self.file.report_gap(f"'{name}' has {count:,} separate trials")
        arrays = [self.load_array(trial)[:] for trial in trials]
        return np.hstack([array.reshape(len(array), -1, order="F") for array in arrays])

    def _require_single(self, names: list[str]) -> str:
        if not names:
            raise self.file.build_error(
                "it has no numeric array. Sparse matrices, objects and pickles are not read."
            )
        if names[1:]:
            shapes = {name: self.shapes.get(name) or self.shapes[f"{name}{{1}}"] for name in names}
            names.sort(key=lambda name: (len(shapes[name]) > 2, -math.prod(shapes[name])))
            arrays = format_list([f"'{name}' ({' x '.join(map(str, shapes[name]))})" for name in names])
            raise self.file.build_error(f"it has several arrays: {arrays}.", variable=(names[0], "pick one"))
        return names[0]

    def _find_sample_rate(self, recording_name: str, length: int) -> float | None:
        """From a scalar such as `fs`, preferably in the recording's struct, or else from a time vector."""
        rates = {
            name: float(np.real(self.load_array(name)[:].item()))
            for name, shape in self.shapes.items()
            if _normalize_name(name) in RATE_NAMES and math.prod(shape) == 1
        }
        struct = recording_name.rpartition(".")[0]
        rates = {name: rate for name, rate in rates.items() if name.rpartition(".")[0] == struct} or rates
        if len(set(rates.values())) > 1 or not all(0 < rate < math.inf for rate in rates.values()):
            values = format_list([f"{name} = {rate:g}" for name, rate in rates.items()])
            raise self.file.build_error(f"it has no single, positive rate: {values}. Use --sample-rate.")
        if rates:
            return next(iter(rates.values()))
        for name, shape in self.shapes.items():
            if name != recording_name and self._is_time_vector(name) and math.prod(shape) == length:
                times = self.load_array(name)
                reader = create_reader(times if shape[0] == length else times.transpose())
                reader = reader.replace_signal(names=(name.rpartition(".")[2].partition("{")[0],))
                return infer_sample_rate(self.file, reader, find_time_columns(self.file, reader))
        return None

    def _find_strings(
        self, recording_name: str, names: tuple[str, ...], count: int
    ) -> tuple[str, ...] | None:
        """Those in the recording's own struct have priority."""
        struct = recording_name.rpartition(".")[0]
        keys = sorted(self.strings, key=lambda key: (not key.startswith(struct), key.count(".")))
        matches = (self.strings[key] for key in keys if _normalize_name(key) in names)
        return next((strings for strings in matches if len(strings) == count <= MAX_CHANNELS), None)


def build_metadata_variables(signal: Signal) -> dict[str, Any]:
    variables = {"fs": signal.sample_rate, "names": signal.names, "units": signal.units}
    return {name: value for name, value in variables.items() if value}


def _normalize_name(name: str) -> str:
    return name.rpartition(".")[2].partition("{")[0].lower().replace("_", "")
