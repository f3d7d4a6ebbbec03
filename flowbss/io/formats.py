"""The module that handles each extension, and the files that make up a recording."""

import json
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import cast

from flowbss.io.base import File, Format, Remedy

RAW_DATATYPES = {
    **dict.fromkeys(["cf32", "fc32", "cfile"], "cf32"),
    **dict.fromkeys(["cf64", "fc64"], "cf64"),
    **dict.fromkeys(["ci16", "cs16", "sc16"], "ci16"),
    **dict.fromkeys(["ci8", "cs8", "sc8"], "ci8"),
    "cu8": "cu8",
}
SIGMF_PAIR = ("sigmf-data", "sigmf-meta")
READ_ONLY_AUDIO = (
    *("wave", "bwf", "aifc", "snd", "oga", "mp2", "nist", "sph", "voc", "ircam"),
    *("sf", "paf", "pvf", "htk", "avr", "svx", "8svx", "sds", "wve", "xi"),
)
MODULES = {
    **dict.fromkeys(
        ["wav", "rf64", "w64", "aiff", "aif", "caf", "au", "flac", "ogg", "opus", "mp3"], "audio"
    ),
    **dict.fromkeys(["csv", "tsv", "txt", "dat"], "csv"),
    **{extension: extension for extension in ["npy", "npz", "mat"]},
    **dict.fromkeys(["edf", "bdf"], "edf"),
    **dict.fromkeys(["sigmf", *SIGMF_PAIR], "sigmf"),
    **dict.fromkeys([*RAW_DATATYPES, "iq", "raw", "bin"], "raw"),
    **dict.fromkeys(READ_ONLY_AUDIO, "audio"),
}


def load_format(file: File, extension: str, **remedies: Remedy) -> Format:
    if extension not in MODULES:
        cause = f"the extension '.{extension}' is unknown" if extension else "it has no extension"
        extensions = ", ".join(name for name in MODULES if name not in READ_ONLY_AUDIO)
        raise file.build_error(f"{cause}. The formats are: {extensions}.", **remedies)
    return cast(Format, import_module(f"flowbss.io.{MODULES[extension]}").FORMAT)


def list_recording_files(path: Path) -> list[Path]:
    """The files that make up the recording at `path`: itself, or SigMF's data and metadata."""
    if (extension := path.suffix[1:].lower()) not in SIGMF_PAIR:
        return [path]
    return [path if member == extension else path.with_suffix(f".{member}") for member in SIGMF_PAIR]


def find_sigmf_dataset(path: Path) -> Path | None:
    """The file that SigMF metadata names as its samples, if any. The standard puts it in that directory."""
    if path.suffix.lower() == ".sigmf-meta" and path.is_file():
        with suppress(OSError, ValueError, LookupError, TypeError):
            return path.with_name(json.loads(path.read_bytes())["global"]["core:dataset"])
    return None


def list_input_files(path: Path) -> list[Path]:
    """Every file that is read for the recording at `path`."""
    paths = list_recording_files(path)
    return [*paths, *filter(None, map(find_sigmf_dataset, paths))]
