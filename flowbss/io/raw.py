"""Raw IQ: samples with no header, of a SigMF datatype that the extension or an option gives."""

from pathlib import Path
from typing import Any

import numpy as np

from flowbss.arrays import Array
from flowbss.io.base import Format, InputFile, OutputFile, Reader
from flowbss.io.disk_arrays import RawArray, create_reader
from flowbss.io.formats import RAW_DATATYPES
from flowbss.io.quantization import compute_gain, quantize_block, view_as_real
from flowbss.io.signatures import suggest_datatype, suggest_format
from flowbss.signals import Signal


def _parse_datatype(datatype: str) -> tuple[np.dtype[Any], int, int]:
    """The dtype of each I, Q or real value in a datatype such as ci16_le, its bits, and its zero offset."""
    kind, bits = datatype[1], int(datatype[2:].partition("_")[0])
    dtype = np.dtype(f"{'>' if datatype.endswith('_be') else '<'}{kind}{bits // 8}")
    return dtype, bits, 2 ** (bits - 1) if kind == "u" else 0


def read_samples(file: InputFile, path: Path, datatype: str, channel_count: int, byte_range: range) -> Reader:
    """Integers are scaled so that full scale is 1."""
    (dtype, bits, zero_offset), is_complex = _parse_datatype(datatype), datatype[0] == "c"
    column_count = channel_count * (2 if is_complex else 1)
    length, remainder = divmod(len(byte_range), column_count * dtype.itemsize)
    if remainder:
        file.report_truncation(f"it ends within a sample, read as {channel_count} x {datatype}")
    stream = file.resources.enter_context(path.open("rb"))
    values = create_reader(RawArray(stream, (length, column_count), dtype, byte_range.start))
    signal = values.signal.mixed(channel_count, np.array(1j if is_complex else 1))

    def read_rows(start: int, count: int) -> Array:
        rows = values.read(start, count)
        return (rows if dtype.kind == "f" else (rows - zero_offset) / 2.0 ** (bits - 1)).view(signal.dtype)

    return Reader(signal, read_rows)


def read_recording(file: InputFile) -> Reader:
    if not (datatype := file.options.datatype or RAW_DATATYPES.get(file.extension)):
        datatypes = "cf32 (GNU Radio), cu8 (RTL-SDR), ci8 (HackRF), ci16, or a real one such as ri16"
        remedies = suggest_format(file) or suggest_datatype(file) or {"datatype": ("ru8", "read its bytes")}
        raise file.build_error(f"a raw file needs a datatype: {datatypes}.", **remedies)
    return read_samples(file, file.path, datatype, file.options.interleaved, range(file.path.stat().st_size))


def check_signal(file: OutputFile, signal: Signal) -> None:
    if file.extension not in RAW_DATATYPES:
        raise file.build_error("the extension gives no datatype. Use .cf32, .cf64, .ci16, .ci8 or .cu8.")


def write_samples(file: OutputFile, recording: Reader, datatype: str, path: Path) -> None:
    dtype, bits, zero_offset = _parse_datatype(datatype)
    gain = 1.0 if dtype.kind == "f" else compute_gain(file, recording, bits)
    with path.open("wb") as stream:
        for block in recording.read_blocks():
            if datatype[0] == "c":
                block = block.astype(np.result_type(block, np.complex64), copy=False)
            if dtype.kind != "f":
                block = quantize_block(block, gain, bits) + zero_offset
            stream.write(view_as_real(block).astype(dtype, copy=False).tobytes())


def write_recording(file: OutputFile, recording: Reader) -> None:
    write_samples(file, recording, RAW_DATATYPES[file.extension], file.temporary_paths[0])
    if recording.signal.channels > 1:
        message = f"its {recording.signal.channels} channels are interleaved, which it doesn't record."
        file.add_note(message, split=("true", "write one file per channel"))


FORMAT = Format(read_recording, write_recording, check_signal)
