"""The checkpoint file: a NumPy archive of arrays and a JSON header. Nothing is pickled."""

import json
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, NonNegativeInt, ValidationError

from flowbss.arrays import Array
from flowbss.engine.checkpoint import format1
from flowbss.errors import InputError, SourceLocation
from flowbss.graph.fingerprint import EdgeFingerprint, Fingerprint

FORMAT = 2


class NodeRecord(BaseModel, defer_build=True):
    state_version: NonNegativeInt
    variable_keys: list[str] = []
    generator_state: dict[str, Any] | None = None
    counts: tuple[NonNegativeInt, NonNegativeInt] | None = None
    """The step count and output count, for the first node of a stage."""


class SourceRecord(BaseModel, defer_build=True):
    """An input of the graph, whose format a resumed run has to match."""

    channels: int
    is_complex: bool
    sample_rate: float | None
    names: list[str]
    digests: list[str] = []
    """For a recording: its length, and the digests of its first and last samples."""
    position: NonNegativeInt = 0

    def describe_format(self) -> str:
        rate = f" at {self.sample_rate:.6g} Hz" if self.sample_rate else ""
        return f"{self.channels} {'complex' if self.is_complex else 'real'} channels{rate}"


class InterruptionRecord(BaseModel, defer_build=True):
    """An interrupted run writes no file. Its sinks' samples are in the arrays `sink:NODE:TYPE`."""

    requested_count: int | None
    remaining_count: NonNegativeInt


class Header(BaseModel, defer_build=True):
    """The arrays are called `state:NODE:KEY`, `fitted:NODE:KEY`, and `edge:INDEX` for `buffered_edges`."""

    format: int
    seed: NonNegativeInt
    clock: NonNegativeInt
    is_flushed: bool
    """Whether the run went on to write its pending samples, which a stream leaves to the next."""
    fingerprint: Fingerprint
    bundled_sources: dict[str, str]
    sources: dict[str, SourceRecord]
    nodes: dict[str, NodeRecord]
    buffered_edges: list[EdgeFingerprint]
    interruption: InterruptionRecord | None
    checksums: dict[str, int] = {}


class Checkpoint(NamedTuple):
    path: Path
    header: Header
    arrays: dict[str, Array]

    def build_error(self, message: str) -> InputError:
        return InputError(message, SourceLocation(str(self.path)))

    def select_arrays(self, prefix: str) -> dict[str, Array]:
        return {
            key.removeprefix(prefix): array for key, array in self.arrays.items() if key.startswith(prefix)
        }


def write_archive(path: Path, header: Header, arrays: dict[str, Any]) -> None:
    header.checksums = {key: _compute_checksum(array) for key, array in arrays.items()}
    save = np.savez if header.interruption else np.savez_compressed  # Compressing a long output is slow.
    with path.open("wb") as file:
        save(file, header=np.frombuffer(json.dumps(header.model_dump()).encode(), np.uint8), **arrays)


def read_checkpoint(path: Path) -> Checkpoint:
    location = SourceLocation(str(path))

    def build_damage_error(cause: object) -> InputError:
        return InputError(f"this is not a whole checkpoint: {cause}. Write one with --checkpoint.", location)

    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = {key: np.asarray(array) for key, array in archive.items()}
        fields = json.loads(arrays.pop("header").tobytes())
        if (version := fields["format"]) == 1:
            fields = format1.convert_header(fields, arrays)
        header = Header.model_validate(fields) if version in (1, FORMAT) else None
    except ValidationError as error:
        raise build_damage_error(
            f"its header has no valid '{'.'.join(map(str, error.errors()[0]['loc']))}'"
        ) from None
    except KeyError as error:
        raise build_damage_error(f"{error} is missing") from None
    except Exception as error:  # Damage surfaces in zipfile, zlib, NumPy or json, with no common base.
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"can't be read: {error.strerror}.", location) from None
        raise build_damage_error(str(error).rstrip(".")) from None
    if not header:
        raise InputError(
            f"its format is {version}, and this version reads 1 to {FORMAT}. Upgrade flowbss.", location
        )
    for key in header.checksums | arrays if version == FORMAT else ():
        if key not in arrays or header.checksums.get(key) != _compute_checksum(arrays[key]):
            raise build_damage_error(f"the array '{key}' {'was altered' if key in arrays else 'is missing'}")
    return Checkpoint(path, header, arrays)


def _compute_checksum(array: Array) -> int:
    return zlib.crc32(array.ravel().view(np.uint8), zlib.crc32(f"{array.dtype.str} {array.shape}".encode()))
