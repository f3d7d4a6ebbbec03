"""The nodes that read and write recordings."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import BaseModel, BeforeValidator, Field

from flowbss import io
from flowbss.arrays import MAX_CHANNELS, Array
from flowbss.io.options import wrap_in_list
from flowbss.node import Context, Node, Results
from flowbss.parameters import FilePath
from flowbss.signals import Signal
from flowbss.state import State


# Each path is declared in a base class, so that help lists it before the options.
class _InputPaths(BaseModel, defer_build=True):
    path: Annotated[
        list[FilePath], BeforeValidator(wrap_in_list, json_schema_input_type=FilePath | list[FilePath])
    ] = Field(min_length=1, max_length=MAX_CHANNELS, description="The file, or several to read side by side.")


class _OutputPath(BaseModel, defer_build=True):
    path: FilePath = Field(description="The file. Its extension chooses the format.")


def _get_start_indices(context: Context) -> dict[str, int]:
    """By FileSource, the first sample of this run. A sink needs it to shift annotations on resuming."""
    return context.runtime.open_resource("file start indices", lambda: nullcontext(dict[str, int]()))


class FileSource(Node, io.ReadOptions, _InputPaths):
    """A recording from a file, with its rate, channel names and units.

    It reads audio (WAV, FLAC, OGG, MP3, AIFF and more), EDF, BDF, SigMF, raw IQ, NPY, NPZ, MAT and tables.
    Single precision stays single, and integers become double. `-i FILE` makes one of these, called `input`,
    so `--set input.variable=eeg` sets an option. Where a file is ambiguous or corrupt, the error names the
    option that resolves it. Its result `note` reports what it inferred, such as a rate from a time column.

    Example:
        nodes:
          recording: {type: FileSource, path: recording.wav}
          copy: {type: FileSink, path: copy.flac}
        edges:
          - recording -> copy
    """

    role = "source"
    inputs: ClassVar = {}
    outputs: ClassVar = {"output": "The recording."}

    def list_input_paths(self) -> list[Path]:
        return [file for path in self.path for file in io.list_input_files(path)]

    def _open_reader(self, context: Context) -> io.Reader:
        options = {name: value for name, value in self if name in io.ReadOptions.model_fields}
        options["sample_rate"] = context.runtime.sample_rate or self.sample_rate
        return context.open_resource(lambda: io.open_recording(self.path, node=context.name, **options))

    def describe(self, context: Context) -> Signal:
        return self._open_reader(context).signal

    def initial_state(self, context: Context) -> State:
        return State()

    def process(self, state: State, context: Context, indices: range) -> Array:
        _get_start_indices(context).setdefault(context.name, indices.start)
        return self._open_reader(context).read(indices.start, len(indices))

    def results(self, state: State, context: Context) -> Results:
        notes = self._open_reader(context).notes
        return {"note": " ".join(notes)} if notes else {}


class FileSink(Node, io.WriteOptions, _OutputPath):
    """Writes its input to a file, which appears only if the run succeeds.

    It writes the formats that FileSource reads. WAV stores floats, so the level is kept. An integer format
    is scaled if it would clip, and the result `note` says by how much. `-o FILE` makes one of these, called
    `output`, so `--set output.split=true` gives one file per channel.

    Example:
        samples: 1000
        nodes:
          source: {type: Source, channels: 2}
          file: {type: FileSink, path: sources.npy}
        edges:
          - source -> file
    """

    role = "sink"
    outputs: ClassVar = {}
    is_sink = True
    output_parameters = ("path",)

    def would_overwrite(self, path: Path) -> bool:
        return io.would_write(self.path, path, self.split)

    def _open_writer(self, context: Context) -> io.Writer:
        options = {name: value for name, value in self if name in io.WriteOptions.model_fields}
        signal = replace(context.input, length=context.samples)
        return context.open_resource(
            lambda: io.create_recording(self.path, signal, node=context.name, **options)
        )

    def initial_state(self, context: Context) -> State:
        self._open_writer(context)
        _get_start_indices(context).clear()  # Earlier reads, for a fit or a digest, are not part of the run.
        return State()

    def process(self, state: State, context: Context, chunk: Array) -> tuple[()]:
        writer, runtime = self._open_writer(context), context.runtime
        if runtime.is_resumed and runtime.samples and (start_indices := _get_start_indices(context)):
            writer.end_index = min(start_indices.values()) + runtime.samples
        writer.write(chunk)
        return ()

    def export_samples(self, state: State, context: Context) -> Array:
        """All samples written so far, as a read-only memory map. Writing may continue."""
        return self._open_writer(context).map_samples()

    def results(self, state: State, context: Context) -> Results:
        writer = self._open_writer(context)
        writer.finish()
        return {"note": " ".join(writer.notes)} if writer.notes else {}
