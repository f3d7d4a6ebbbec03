"""Options that suit a file's first bytes. They are offered in errors, and never applied silently."""

import codecs
import re

import numpy as np

from flowbss.io.base import InputFile, Remedy
from flowbss.io.formats import MODULES

HEAD_BYTES = 2**16
SIGNATURES = {
    "wav": rb"(RIF[FX]|RF64)....WAVE",
    "w64": rb"riff\x2e\x91",
    "aiff": rb"FORM....AIF",
    "caf": rb"caff",
    "au": rb"\.snd|dns\.",
    "nist": rb"NIST_1A",
    "flac": rb"fLaC",
    "ogg": rb"OggS",
    "mp3": rb"ID3|\xff[\xe3\xf3\xfb]",
    "npy": rb"\x93NUMPY",
    "npz": rb"PK\x03\x04.{26}[^\0]{1,200}\.npy",
    "mat": rb"MATLAB \d",
    "edf": rb"0 {7}.{160}\d\d\D\d\d\D\d\d",
    "bdf": rb"\xffBIOSEMI",
}
"""By extension."""
UNICODE_SIGNATURES = {
    "utf-32": rb"\xff\xfe\0\0|\0\0\xfe\xff",
    "utf-16": rb"\xff\xfe[\t-~]|\xfe\xff.[\t-~]|\xff\xfe.*,\0",
    "utf-16-le": rb"([\t-~]\0){8}",
    "utf-16-be": rb"(\0[\t-~]){8}",
}
CONTROL_BYTE = re.compile(rb"[\0-\x08\x0e-\x19]")


def _read_head(file: InputFile) -> bytes:
    with file.path.open("rb") as stream:
        return stream.read(HEAD_BYTES)


def _match_signature(signatures: dict[str, bytes], head: bytes) -> str | None:
    return next((name for name, pattern in signatures.items() if re.match(pattern, head, re.DOTALL)), None)


def suggest_format(file: InputFile) -> dict[str, Remedy]:
    """The option `format`, if the content has a signature or is mostly numbers."""
    head = _read_head(file)
    if not (extension := _match_signature(SIGNATURES, head)):
        encoding = _match_signature(UNICODE_SIGNATURES, head) or "utf-8"
        text = codecs.decode(head, encoding, "replace").encode()
        last_lines = b"".join(text.splitlines()[-20:])
        has_numbers = len(re.findall(rb"\d", last_lines)) > len(re.findall(rb"[A-Za-z]", last_lines))
        extension = "csv" if has_numbers and not CONTROL_BYTE.search(text) else None
    if not extension or MODULES[extension] == MODULES.get(file.extension):
        return {}
    return {"format": (extension, f"read it as the {extension.upper()} file that it seems to be")}


def suggest_encoding(file: InputFile) -> dict[str, Remedy]:
    encoding = _match_signature(UNICODE_SIGNATURES, _read_head(file))
    return {"encoding": (encoding, f"read {encoding.upper()} text")} if encoding else {}


def suggest_datatype(file: InputFile) -> dict[str, Remedy]:
    """For binary content: the first common raw type that fits its size, with floats only if plausible."""
    head, size = _read_head(file), file.path.stat().st_size // file.options.interleaved
    if not CONTROL_BYTE.search(head):
        return {}
    with np.errstate(invalid="ignore"):
        magnitudes = np.abs(np.frombuffer(head, "<f4", len(head) // 4))
        has_floats = np.all((magnitudes == 0) | ((magnitudes > 1e-20) & (magnitudes < 1e12)))
    sizes = ({"cf32": 8, "rf32": 4} if has_floats else {}) | {"ci16": 4, "cu8": 2, "ru8": 1}
    datatype = next(name for name, sample_bytes in sizes.items() if size % sample_bytes == 0)
    return {"datatype": (datatype, "read raw samples with no header, if that is their type")}
