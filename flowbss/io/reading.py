"""Opening recordings and small arrays, in any format."""

import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from flowbss.arrays import MAX_ARRAY_BYTES, MAX_CHANNELS, Array
from flowbss.errors import InputError
from flowbss.io.base import Format, InputFile, Reader, format_channel, format_list
from flowbss.io.channel_types import mark_channel_types
from flowbss.io.disk_arrays import Spool
from flowbss.io.formats import MODULES, load_format
from flowbss.io.options import ReadOptions, wrap_in_list
from flowbss.io.signatures import suggest_datatype, suggest_format
from flowbss.metadata import merge_metadata
from flowbss.signals import concatenate_signals


@contextmanager
def open_recording(
    paths: str | Path | Sequence[str | Path], *, node: str = "input", **options: Any
) -> Iterator[Reader]:
    """One file, or several side by side. `options` are ReadOptions, and errors name them as `node`'s."""
    read_options = ReadOptions(**options)
    notes: list[str] = []
    with ExitStack() as resources:
        files = [InputFile(Path(path), resources, node, notes, read_options) for path in wrap_in_list(paths)]
        readers = [_open_file(file) for file in files]
        reader = _concatenate_readers(files, readers) if files[1:] else readers[0]
        if read_options.iq:
            reader = _combine_iq_pairs(files[0], reader)
        if reader.signal.channels > MAX_CHANNELS:
            message = f"it has {reader.signal.channels:,} channels, and the limit is {MAX_CHANNELS:,}."
            raise files[0].build_error(message, channels=("[0,1]", "read a subset"))
        yield replace(reader, notes=notes)


def read_array(path: str | Path) -> Array:
    """A small array as it is stored. A table or a recording is rows x columns."""
    file = InputFile(Path(path), ExitStack())
    with file.resources, file.translate_errors():
        file_format = _select_format(file)
        if file_format.read_array:
            array = file_format.read_array(file)
            _check_array_size(file, array.shape)
            return np.asarray(array[:])
        reader = file_format.read(file)
        _check_array_size(file, (reader.length, reader.signal.channels))
        return reader.read_all()


def _check_array_size(file: InputFile, shape: tuple[int, ...]) -> None:
    if np.prod(shape, dtype=float) * 8 > MAX_ARRAY_BYTES:
        raise file.build_error(f"it is larger than the limit for a matrix, {MAX_ARRAY_BYTES // 2**30} GB.")


def _select_format(file: InputFile) -> Format:
    try:
        status = file.path.stat()
    except FileNotFoundError:
        raise file.build_error("there is no such file.") from None
    if not stat.S_ISREG(status.st_mode):
        file_type = "a directory" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
        raise file.build_error(f"it is {file_type}, not a file.")
    if not status.st_size:
        raise file.build_error("the file is empty.")
    extension = "raw" if file.options.datatype else file.extension
    remedies = {} if extension in MODULES else suggest_format(file) or suggest_datatype(file)
    return load_format(file, extension, **remedies)


def _open_file(file: InputFile) -> Reader:
    with file.translate_errors(lambda: suggest_format(file)):
        file_format = _select_format(file)
        reader = file_format.read(file)
        if not reader.length or not reader.signal.channels:
            raise file.build_error("it contains no samples.")
        if not file_format.selects_channels:
            reader = reader.select_channels(file.find_indices(file.options.channels, reader.signal.labels))
        reader = mark_channel_types(reader)
        sample_rate = file.options.sample_rate or reader.signal.sample_rate
        if sample_rate is not None and not 0 < sample_rate < np.inf:
            raise file.build_error(f"it has a sample rate of {sample_rate:g} Hz. Use --sample-rate.")
        if file.options.fill_missing:
            reader = _interpolate_missing(file, reader)

    def read_finite_rows(start: int, count: int) -> Array:
        with file.translate_errors():
            rows = reader.read(start, max(0, min(count, reader.length - start)))
        if not np.isfinite(rows).all():
            row, channel = np.argwhere(~np.isfinite(rows))[0].tolist()
            value = "NaN" if np.isnan(rows[row, channel]) else "infinite"
            location = f"row {start + row}, {format_channel(reader.signal, channel)}"
            message = f"{location} is {value}, counting from 0."
            raise file.build_error(message, fill_missing=("true", "interpolate over such values"))
        return rows

    return Reader(replace(reader.signal, sample_rate=sample_rate), read_finite_rows)


def _interpolate_missing(file: InputFile, reader: Reader) -> Reader:
    """Linear interpolation with one block of lookahead. Across a longer gap, the last value is held."""
    spool, block_length, missing_count = Spool(file.resources, reader.signal), reader.block_length, 0
    previous_row = np.full((1, reader.signal.channels), np.nan, reader.signal.dtype)
    for start in range(0, reader.length, block_length):
        rows = np.vstack([previous_row, reader.read(start, min(2 * block_length, reader.length - start))])
        is_missing = ~np.isfinite(rows)
        for channel in np.flatnonzero(is_missing.any(axis=0)).tolist():
            missing, valid = np.flatnonzero(is_missing[:, channel]), np.flatnonzero(~is_missing[:, channel])
            if not valid.size:
                message = f"{format_channel(reader.signal, channel)} has no values to interpolate between."
                others = np.flatnonzero(~is_missing.all(axis=0)).tolist()
                raise file.build_error(message, **file.suggest_channels(others, "read only the others"))
            rows[missing, channel] = np.interp(missing, valid, rows[valid, channel])
        missing_count += int(is_missing[1 : block_length + 1].sum())
        spool.append_rows(rows[1 : block_length + 1])
        previous_row = rows[block_length : block_length + 1]
    if missing_count:
        file.add_note(f"missing values were interpolated: {missing_count:,} in all.")
    return spool.create_reader()


def _concatenate_readers(files: list[InputFile], readers: list[Reader]) -> Reader:
    signals = [(file.path, reader.signal) for file, reader in zip(files, readers, strict=True)]
    if len({signal.sample_rate for _, signal in signals} - {None}) > 1:
        rates = [f"{path} {signal.sample_rate:g} Hz" for path, signal in signals if signal.sample_rate]
        remedy = "Resample them or, if they do share one rate, give it with --sample-rate."
        raise InputError(f"The files have different sample rates: {format_list(rates)}. {remedy}")
    length = min(reader.length for reader in readers)
    if any(reader.length > length for reader in readers):
        if not files[0].options.allow_truncated:
            lengths = format_list([f"{path} {signal.length:,}" for path, signal in signals])
            remedy = files[0].format_remedies(allow_truncated=("true", "truncate them to the shortest"))
            raise InputError(f"The files have different lengths, in samples: {lengths}.{remedy}")
        files[0].notes.append(f"The files have different lengths, and were truncated to {length:,} samples.")
    combined = concatenate_signals([signal for _, signal in signals])
    names = combined.names or ()
    if len(set(names)) < combined.channels:
        names = tuple(
            path.stem if signal.channels == 1 else f"{path.stem} {label}"
            for path, signal in signals
            for label in signal.labels
        )
    new_names = iter(names)
    metadata = merge_metadata(
        [s.recording.rename_channels(dict(zip(s.labels, new_names, strict=False))) for _, s in signals]
    )
    combined = replace(combined, length=length, names=names, recording=metadata, edge_channel_counts=())

    def read_rows(start: int, count: int) -> Array:
        return np.hstack([reader.read(start, min(count, length - start)) for reader in readers])

    return Reader(combined, read_rows)


def _combine_iq_pairs(file: InputFile, reader: Reader) -> Reader:
    if reader.signal.is_complex or reader.signal.channels % 2:
        actual = f"{reader.signal.channels} {'complex' if reader.signal.is_complex else 'real'}"
        raise file.build_error(f"iq joins pairs of real channels, and the file has {actual}.")
    signal = reader.signal.mixed(reader.signal.channels // 2, np.array(1j))
    signal = replace(signal, units=reader.signal.units and reader.signal.units[::2])
    return Reader(signal, lambda start, count: reader.read(start, count).view(signal.dtype))
