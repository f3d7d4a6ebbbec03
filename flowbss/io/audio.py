"""Audio files, through libsndfile."""

import io
import os
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from flowbss.arrays import Array
from flowbss.io.base import Format, InputFile, OutputFile, Reader
from flowbss.io.disk_arrays import Spool
from flowbss.io.ogg import find_links
from flowbss.io.quantization import compute_gain, measure_peak, quantize_block
from flowbss.metadata import RecordingMetadata
from flowbss.signals import Signal

SUBTYPES = {16: "PCM_16", 24: "PCM_24", 32: "FLOAT", 64: "DOUBLE"}
LOSSY_SUBTYPES = {"ogg": "VORBIS", "opus": "OPUS", "mp3": "MPEG_LAYER_III"}
FLOAT32_SUBTYPES = ("FLOAT", "VORBIS", "OPUS", "MPEG_LAYER_I", "MPEG_LAYER_II", "MPEG_LAYER_III")
SEEKABLE_SUBTYPES = ("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW")
CONTAINERS = {"aif": "AIFF", "opus": "OGG"}
MAX_CHANNELS = {"flac": 8, "ogg": 255, "opus": 2, "mp3": 2}
"""With more channels, Opus assumes a surround layout, and degrades some of them."""
VORBIS_SURROUND_RATES = range(40_000, 70_001)
"""At these rates, Vorbis takes six channels for 5.1, and removes all but the bass from the last."""
MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
RATES: dict[str, Sequence[int]] = {
    "flac": range(1, 655_351),
    "ogg": range(1, 200_001),
    "opus": (8000, 12000, 16000, 24000, 48000),
    "mp3": MP3_RATES,
}
MAX_WAV_BYTES = 2**32 - 2**16
PLACEHOLDER_SIZES = (2**31 - 2**13, 2**32 - 2**13)
"""A program that writes WAV to a pipe declares a size just above one of these."""
CODEC_BLOCK_LENGTH = 4096
"""Frames per call to a codec. The Vorbis encoder allocates them on its stack."""
COMPRESSION_LEVEL = 0.1
"""From 0, the highest quality, to 1. Separation needs the small differences between channels."""
UNKNOWN_LENGTH = 2**62
MAX_TRAILER_BYTES = 4096
SFC_SET_ADD_PEAK_CHUNK = 0x1050


class _SequentialFile(soundfile.SoundFile):  # type: ignore[misc]
    """soundfile seeks after every read if it can, which slows FLAC and corrupts MP3."""

    def seekable(self) -> bool:
        return False


class _PaddedFile(io.FileIO):
    """An MP3 file with no Xing or Info frame, which reports 64 times its size.

    libsndfile estimates such a file's length from its size and its first frame, and stops at the estimate.
    """

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        if whence == os.SEEK_END:
            return super().seek(64 * super().seek(0, os.SEEK_END) + offset)
        return super().seek(offset, whence)

    def readinto(self, buffer: Any, /) -> int:
        return len(buffer) if self.tell() > os.fstat(self.fileno()).st_size else super().readinto(buffer)


def read_recording(file: InputFile) -> Reader:
    if (links := find_links(file.path))[1:]:
        return _decode_links(file, links)
    stream = file.resources.enter_context(io.FileIO(file.path))
    if file.extension in ("mp2", "mp3") and not re.search(rb"(Xing|Info)\0\0\0|VBRI\0", stream.read(2**23)):
        stream = file.resources.enter_context(_PaddedFile(file.path))
    stream.seek(0)
    # A descriptor is read without calls into Python, and its offset shows how far the library has read.
    source = stream if isinstance(stream, _PaddedFile) else stream.fileno()
    sound = file.resources.enter_context(_open_sound(source))
    signal = _describe_sound(sound)
    _check_chunk_sizes(file, sound)
    is_seekable = sound.subtype.startswith(SEEKABLE_SUBTYPES) and sound.format != "SDS"
    if not is_seekable or (sound.format == "FLAC" and not _can_read_last_frame(file.path)):
        spool = Spool(file.resources, signal)
        _decode_to_spool(file, sound, spool, stream)
        return spool.create_reader()
    position = 0

    def read_rows(start: int, count: int) -> Array:
        nonlocal position
        if count and start != position:
            position = sound.seek(start)
        rows: Array = sound.read(count, signal.dtype.name, always_2d=True)
        position += len(rows)
        if len(rows) < count:
            raise EOFError(f"it ends at sample {position:,}")
        return rows

    return Reader(signal, read_rows)


def _open_sound(source: int | io.FileIO) -> _SequentialFile:
    try:
        return _SequentialFile(source, closefd=False)
    except soundfile.LibsndfileError as error:
        raise ValueError(error.error_string) from error


def _describe_sound(sound: _SequentialFile) -> Signal:
    dtype = np.dtype(np.float32 if sound.subtype in FLOAT32_SUBTYPES else np.float64)
    metadata = RecordingMetadata(float_bits=64 if sound.subtype in ("PCM_32", "ALAC_32", "DOUBLE") else 32)
    return Signal(sound.channels, dtype, float(sound.samplerate), sound.frames, recording=metadata)


def _decode_links(file: InputFile, links: Sequence[range]) -> Reader:
    """A chained Ogg file. The library gets a copy of each link."""
    spool = None
    for link in links:
        with file.path.open("rb") as stream, tempfile.TemporaryFile() as copy:
            stream.seek(link.start)
            copy.writelines(stream.read(min(2**20, link.stop - offset)) for offset in link[:: 2**20])
            copy.seek(0)
            with _open_sound(copy.fileno()) as sound:
                spool = spool or Spool(file.resources, _describe_sound(sound))
                if (sound.channels, sound.samplerate) != (spool.signal.channels, spool.signal.sample_rate):
                    change = f"changes to {sound.channels} channels at {sound.samplerate} Hz"
                    message = f"it {change} at sample {spool.length:,}."
                    if not file.options.allow_truncated:
                        raise file.build_error(message, allow_truncated=("true", "read only the part before"))
                    file.add_note(f"{message} Only the part before was read.")
                    break
                _decode_to_spool(file, sound, spool)
    assert spool
    return spool.create_reader()


def _can_read_last_frame(path: Path) -> bool:
    with suppress(soundfile.LibsndfileError), _SequentialFile(path) as sound:
        sound.seek(sound.frames - 1)
        return len(sound.read(1)) == 1
    return False


def _check_chunk_sizes(file: InputFile, sound: _SequentialFile) -> None:
    """libsndfile accepts a truncated file, and reports that only in its log."""
    if sizes := re.findall(
        r"(?:RIF[FX]|Riff size|riff|FORM|data|Data Size) *: (\d+) \(should be (\d+)\)", sound.extra_info
    ):
        declared, actual = map(int, sizes[-1])
        is_placeholder = sound.format != "RF64" and any(0 <= declared - s < 2**14 for s in PLACEHOLDER_SIZES)
        if declared > actual + 8 and not is_placeholder:
            file.report_truncation(f"it has {actual:,} of its {declared:,} bytes")
    elif "Seems to be a truncated file" in sound.extra_info:
        file.report_truncation(f"it ends at sample {sound.frames:,}")
    riff = re.search(r"(?:RIF[FX]|Riff size|FORM) : (\d+)", sound.extra_info)
    if riff and int(riff[1]) >= sound.frames:  # A smaller size is invalid, and the library has ignored it.
        _check_trailer(file, int(riff[1]) + 8, rb"\0?(ID3|TAG|id3 |LIST|JUNK|bext|iXML)")


def _decode_to_spool(
    file: InputFile, sound: _SequentialFile, spool: Spool, stream: io.FileIO | None = None
) -> None:
    """For files whose declared length or seeking is unreliable."""
    declared_end, is_truncated = spool.length + sound.frames, True
    with suppress(soundfile.LibsndfileError):
        while len(rows := sound.read(CODEC_BLOCK_LENGTH, spool.signal.dtype.name, always_2d=True)):
            spool.append_rows(rows)
        has_exact_length = sound.format in ("OGG", "MP3", "FLAC") and not isinstance(stream, _PaddedFile)
        is_truncated = has_exact_length and spool.length < declared_end < UNKNOWN_LENGTH
    if is_truncated:
        file.report_truncation(f"it can't be decoded past sample {spool.length:,}")
    elif sound.format == "OGG" and (sound.frames >= UNKNOWN_LENGTH or "lacks an end-of" in sound.extra_info):
        file.report_truncation("its last page is missing, or belongs to another stream")
    elif sound.format == "MP3" and stream:
        _check_trailer(file, stream.tell(), rb"TAG|APETAGEX|LYRICS")


def _check_trailer(file: InputFile, end: int, tag_pattern: bytes) -> None:
    """Reject data past the declared end, as after a recorder's crash or a concatenation of files."""
    with file.path.open("rb") as stream:
        size = stream.seek(0, os.SEEK_END) - end
        if size > MAX_TRAILER_BYTES and stream.seek(end) and not re.match(tag_pattern, stream.read(8)):
            file.report_truncation(f"its header omits its last {size:,} bytes, so it needs repair")


def check_signal(file: OutputFile, signal: Signal) -> None:
    file.require_real(signal)
    sample_rate, format_name = file.require_sample_rate(signal), file.extension.upper()
    if signal.channels > (limit := MAX_CHANNELS.get(file.extension, signal.channels)):
        message = f"{format_name} has at most {limit} channels, not {signal.channels}. Use .wav."
        raise file.build_error(message, split=("true", "write one file per channel"))
    if round(sample_rate) not in (rates := RATES.get(file.extension, range(1, 2**31))):
        allowed = f"1 to {rates[-1]:,}" if isinstance(rates, range) else ", ".join(map(str, rates))
        message = f"{format_name} can't store a rate of {sample_rate:g} Hz, only {allowed}."
        raise file.build_error(f"{message} Use {'.wav' if 1 <= sample_rate < 2**31 else '.npz'}.")
    if file.extension == "ogg" and signal.channels == 6 and round(sample_rate) in VORBIS_SURROUND_RATES:
        message = "Vorbis takes 6 channels for 5.1, and would filter the last channel. Use .flac or .wav."
        raise file.build_error(message, split=("true", "write one file per channel"))
    if file.extension == "flac" and round(sample_rate) > 65_535 and round(sample_rate) % 10:
        message = f"FLAC can't store a rate of {sample_rate:g} Hz: above 65,535 it must be a multiple of 10."
        raise file.build_error(f"{message} Use .wav.")
    if file.extension in ("aif", "aiff") and _count_bytes(file, signal) > MAX_WAV_BYTES // 2:
        raise file.build_error("AIFF is limited to 2 GB. Use .wav or .caf.")
    if file.extension == "flac" and file.options.bits not in (None, 16, 24):
        raise file.build_error(f"FLAC has 16 or 24 bits, not {file.options.bits}. Use .wav for floats.")


def _choose_bits(file: OutputFile, signal: Signal) -> int:
    default_bits = 24 if file.extension == "flac" else signal.recording.float_bits
    return 24 if file.extension in LOSSY_SUBTYPES else file.options.bits or default_bits


def _count_bytes(file: OutputFile, signal: Signal) -> int:
    return (signal.length or 0) * signal.channels * _choose_bits(file, signal) // 8


def write_recording(file: OutputFile, recording: Reader) -> None:
    check_signal(file, recording.signal)  # A live signal's length is known only now.
    signal, extension, is_lossy = recording.signal, file.extension, file.extension in LOSSY_SUBTYPES
    rate = file.require_sample_rate(signal)
    if abs(round(rate) - rate) > 1e-9 * rate:
        file.add_note(f"the format has only integer rates, so {rate:.9g} Hz is stored as {round(rate)}.")
    bits = _choose_bits(file, signal)
    gain = compute_gain(file, recording, bits) if bits < 32 else 1.0
    if bits >= 32 and (peak := measure_peak(recording)) > 1:
        message = f"it stores floats with a peak of {peak:.3g}, and a player's full scale is 1."
        file.add_note(message, bits=(24, "scale it for listening"))
    needs_rf64 = extension == "wav" and _count_bytes(file, signal) > MAX_WAV_BYTES
    encoding = {
        "format": "RF64" if needs_rf64 else CONTAINERS.get(extension, extension.upper()),
        "subtype": LOSSY_SUBTYPES.get(extension, SUBTYPES[bits]),
        "compression_level": COMPRESSION_LEVEL if is_lossy else None,
    }
    try:
        with _SequentialFile(file.temporary_paths[0], "w", round(rate), signal.channels, **encoding) as sound:
            # The PEAK chunk has a timestamp, so equal runs would give different files.
            soundfile._snd.sf_command(sound._file, SFC_SET_ADD_PEAK_CHUNK, soundfile._ffi.NULL, 0)
            for block in recording.read_blocks(CODEC_BLOCK_LENGTH if is_lossy else None):
                is_float = is_lossy or bits >= 32
                sound.write(block * gain if is_float else quantize_block(block, gain, bits) << (32 - bits))
    except soundfile.LibsndfileError as error:
        raise OSError(error.error_string.rstrip(".")) from error


FORMAT = Format(read_recording, write_recording, check_signal)
