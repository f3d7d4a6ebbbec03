"""Writing recordings and small arrays atomically.

Samples are spooled and then encoded at the end, since headers need the length and integers need the peak.
"""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from flowbss.arrays import Array
from flowbss.errors import InputError, RunError
from flowbss.filesystem import is_same_file, write_atomically
from flowbss.io.base import OutputFile
from flowbss.io.disk_arrays import Spool
from flowbss.io.formats import READ_ONLY_AUDIO, list_recording_files, load_format
from flowbss.io.options import WriteOptions
from flowbss.io.quantization import measure_peak
from flowbss.signals import Signal


class Writer:
    """Accepts chunks of samples x channels. Its `notes` are complete after `finish`."""

    def __init__(self, file: OutputFile, signal: Signal) -> None:
        self.notes, self._file, self._format = file.notes, file, load_format(file, file.extension)
        if not self._format.write or file.extension in READ_ONLY_AUDIO:
            raise file.build_error(f".{file.extension} files are only read. Use .wav, .bdf or .npz.")
        self.end_index: int | None = None
        """For a part of a recording, the input's sample at which it ends. The metadata shifts to match."""
        self._write_recording = self._format.write
        self._format.check_signal(file, signal.select_channels([0]) if file.options.split else signal)
        channel_paths = [_get_channel_path(file.path, index) for index in range(signal.channels)]
        paths = channel_paths if file.options.split else [file.path]
        self._targets = [_create_temporary_files(replace(file, path=path)) for path in paths]
        self._directory = self._targets[0].temporary_paths[0].parent
        with _translate_errors(file):
            self._spool = Spool(file.resources, signal, self._directory)

    def write(self, chunk: Array) -> None:
        if chunk.shape[1:] != (self._spool.signal.channels,):
            raise ValueError(f"a chunk of shape {chunk.shape} for {self._spool.signal.channels} channels")
        with _translate_errors(self._file):
            self._spool.append_rows(chunk)

    def map_samples(self) -> Array:
        """The samples written so far, as a read-only memory map."""
        with _translate_errors(self._file):
            return self._spool.map_rows()

    def _shift_metadata(self, end_index: int) -> None:
        signal = self._spool.signal
        start_index = max(0, round(end_index - self._spool.length / signal.relative_rate))
        input_rate = signal.sample_rate and float(signal.sample_rate / signal.relative_rate)
        self._spool.signal = replace(signal, recording=signal.recording.skip_samples(start_index, input_rate))

    def finish(self) -> None:
        """Encode the temporary files, once. They replace their targets when the `with` block ends."""
        targets, self._targets = self._targets, []
        if targets and self.end_index is not None:
            self._shift_metadata(self.end_index)
        annotations = self._spool.create_reader().list_annotations()
        if targets and annotations and not self._format.stores_annotations:
            message = f"this format can't store the input's annotations, {len(annotations):,} in all."
            self._file.add_note(f"{message} EDF, BDF and SigMF do.")
        with _translate_errors(self._file):
            if targets and self._file.options.split:
                self._write_channels(targets)
            elif targets:
                self._write_recording(targets[0], self._spool.create_reader())

    def _write_channels(self, targets: list[OutputFile]) -> None:
        peak, first, last = measure_peak(self._spool.create_reader()), targets[0].path, targets[-1].path
        self._file.add_note(f"each channel has its own file, from {first.name} to {last.name}.")
        with tempfile.TemporaryFile(dir=self._directory) as buffer:
            for target, channel in zip(targets, self._spool.split_channels(buffer), strict=True):
                target.notes = []
                self._write_recording(target, replace(channel, shared_peak=peak))
                # A note that applies to every file is reported once.
                notes = [note.replace(target.path.name, self._file.path.name, 1) for note in target.notes]
                self.notes += [note for note in notes if note not in self.notes]


@contextmanager
def create_recording(
    path: str | Path, signal: Signal, *, node: str = "output", **options: Any
) -> Iterator[Writer]:
    """A recording that appears if the block succeeds. `options` are WriteOptions, named as `node`'s."""
    with ExitStack() as resources:
        writer = Writer(OutputFile(Path(path), resources, node, options=WriteOptions(**options)), signal)
        yield writer
        writer.finish()


def write_array(
    path: str | Path,
    array: Array,
    row_names: Sequence[str] | None = None,
    column_names: Sequence[str] | None = None,
) -> None:
    """Write an array as `read_array` reads it. Tables, MAT and NPZ files store the names."""
    file = OutputFile(Path(path), ExitStack())
    if not (write := load_format(file, file.extension).write_array):
        raise file.build_error("a matrix can be written as .npy, .npz, .mat, .csv, .tsv, .txt or .dat.")
    axes = {"row_names": row_names, "column_names": column_names}
    labels = {axis: tuple(names) for axis, names in axes.items() if names}
    with file.resources, _translate_errors(file):
        write(_create_temporary_files(file), np.asarray(array), labels)


def would_write(path: Path, other: Path, split: bool = False) -> bool:
    """Whether a recording at `path` may replace the file `other`, under any of its names."""
    targets = list_recording_files(path)
    if split:
        candidates = [other, *(path.parent.iterdir() if path.parent.is_dir() else ())]
        indices = {int(match[1]) for file in candidates if (match := re.search(r"_([0-9]+)$", file.stem))}
        targets = [_get_channel_path(target, index) for target in targets for index in indices]
    return any(is_same_file(target, other) for target in targets)


def _get_channel_path(path: Path, index: int) -> Path:
    return path.with_stem(f"{path.stem}_{index}")


def _create_temporary_files(file: OutputFile) -> OutputFile:
    if not file.path.parent.is_dir():
        raise file.build_error(f"there is no directory '{file.path.parent}'. Create it first.")
    try:
        paths = [
            file.resources.enter_context(write_atomically(path)) for path in list_recording_files(file.path)
        ]
    except OSError as error:
        raise InputError(f"{error.filename}: it can't be written. {error.strerror}.") from error
    return replace(file, temporary_paths=paths)


@contextmanager
def _translate_errors(file: OutputFile) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(f"{file.path}: it could not be written. {error.strerror or error}.") from error
