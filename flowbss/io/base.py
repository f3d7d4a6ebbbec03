"""What every format shares: the open file, the block-wise reader, and the format contract."""

import json
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from flowbss.arrays import Array
from flowbss.errors import FlowbssError, InputError, NodeError
from flowbss.io.options import Options, ReadOptions, WriteOptions
from flowbss.metadata import Annotation
from flowbss.signals import Signal, find_channels

BLOCK_VALUES = 2**17
"""The number of values in memory at once in a pass over a file."""

type Remedy = tuple[object, str]
"""An option's value and purpose: `iq=("true", "join them")` gives "To join them, use --set NODE.iq=true"."""
type ArrayLabels = dict[str, tuple[str, ...]]
"""A matrix's `row_names` and `column_names`, where it has them."""


@dataclass
class File:
    path: Path
    resources: ExitStack
    node: str | None = None
    """The node whose parameters are the options. A matrix parameter has none, so its errors offer none."""
    notes: list[str] = field(default_factory=list)
    options: Options = field(default_factory=Options)

    @property
    def extension(self) -> str:
        return self.path.suffix[1:].lower()

    def format_remedies(self, **remedies: Remedy) -> str:
        """A sentence for each remedy, unless its option already has that value."""
        sentences = []
        for key, (value, goal) in remedies.items() if self.node else ():
            if str(getattr(self.options, key)).replace(" ", "").lower() != str(value).lower():
                argument = f"{self.node}.{key}={value}"
                argument = shlex.quote(argument) if re.search(r"[^\w.,=\[\]{}-]", argument) else argument
                sentences.append(f" To {goal}, use --set {argument}.")
        return "".join(sentences)

    def build_error(self, message: str, **remedies: Remedy) -> InputError:
        return InputError(f"{self.path}: {message}{self.format_remedies(**remedies)}")

    def add_note(self, message: str, **remedies: Remedy) -> None:
        self.notes.append(f"{self.path.name}: {message}{self.format_remedies(**remedies)}")


@dataclass
class InputFile(File):
    options: ReadOptions = field(default_factory=ReadOptions)

    @property
    def extension(self) -> str:
        return (self.options.format or self.path.suffix).lower().lstrip(".")

    def find_indices(
        self, selection: Sequence[int | str] | None, labels: Sequence[str], noun: str = "channel"
    ) -> list[int]:
        """The indices of the selected channels or columns, or of all if `selection` is None."""
        try:
            return find_channels(selection or range(len(labels)), labels, noun=noun)
        except NodeError as error:
            raise self.build_error(str(error)) from None

    def suggest_channels(self, indices: Sequence[int], goal: str) -> dict[str, Remedy]:
        """The option `channels` for these indices into the selected channels, if there are any."""
        keys = [self.options.channels[index] for index in indices] if self.options.channels else indices
        return {"channels": (json.dumps(list(keys), separators=(",", ":")), goal)} if keys else {}

    def report_truncation(self, evidence: str) -> None:
        message = f"the file is truncated: {evidence}."
        if not self.options.allow_truncated:
            raise self.build_error(message, allow_truncated=("true", "read the remaining samples"))
        self.add_note(f"{message} The remaining samples were read.")

    def report_gap(self, evidence: str, **remedies: Remedy) -> None:
        if not self.options.allow_gaps:
            message = f"there is a gap in time: {evidence}."
            raise self.build_error(message, allow_gaps=("true", "ignore gaps"), **remedies)
        self.add_note(f"a gap in time was ignored: {evidence}.")

    @contextmanager
    def translate_errors(self, suggest: Callable[[], dict[str, Remedy]] = dict) -> Iterator[None]:
        """Report a library's exception as an invalid file. Corruption causes exceptions of every type."""
        try:
            yield
        except FlowbssError, MemoryError:
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.strerror:
                raise InputError(f"{error.filename or self.path}: {error.strerror}.") from error
            cause = str(error).rstrip(".") or type(error).__name__
            message = f"it is corrupt, truncated, or not a .{self.extension} file ({cause})."
            raise self.build_error(message, **suggest()) from error


@dataclass
class OutputFile(File):
    options: WriteOptions = field(default_factory=WriteOptions)
    temporary_paths: Sequence[Path] = ()
    """What a format writes to: one file or, for a SigMF pair, the data and the metadata."""

    def require_sample_rate(self, signal: Signal) -> float:
        if not signal.sample_rate:
            raise self.build_error("it needs a sample rate, and the signal has none. Use --sample-rate.")
        return signal.sample_rate

    def require_real(self, signal: Signal) -> None:
        if signal.is_complex:
            raise self.build_error("this format can't store complex samples. Use .sigmf, .npy, .mat or .csv.")


@dataclass(frozen=True)
class Reader:
    """A recording of known length. `read(start, count)` returns samples x channels from within it."""

    signal: Signal
    read: Callable[[int, int], Array]
    notes: Sequence[str] = ()
    shared_peak: float | None = None
    """The peak of the signal that this channel was split from, so that all of its files get one gain."""

    @property
    def length(self) -> int:
        return self.signal.length or 0

    @property
    def block_length(self) -> int:
        return max(1, BLOCK_VALUES // self.signal.channels)

    def read_blocks(self, block_length: int | None = None) -> Iterator[Array]:
        block_length = block_length or self.block_length
        for start in range(0, self.length, block_length):
            yield self.read(start, min(block_length, self.length - start))

    def read_all(self) -> Array:
        return self.read(0, self.length)

    def replace_signal(self, **changes: Any) -> Reader:
        return replace(self, signal=replace(self.signal, **changes))

    def replace_metadata(self, **changes: Any) -> Reader:
        return self.replace_signal(recording=replace(self.signal.recording, **changes))

    def select_channels(self, indices: Sequence[int]) -> Reader:
        if list(indices) == list(range(self.signal.channels)):
            return self
        signal = self.signal.select_channels(indices)
        return Reader(signal, lambda start, count: self.read(start, count).take(indices, axis=1))

    def list_annotations(self) -> list[Annotation]:
        """The annotations that start within the recording, in samples at its own rate."""
        ratio = float(self.signal.relative_rate)
        return [
            Annotation(start * ratio, length and length * ratio, text, extra)
            for start, length, text, extra in self.signal.recording.annotations
            if start * ratio <= self.length
        ]


class Format(NamedTuple):
    """The contract of a format's module, which declares one as `FORMAT`."""

    read: Callable[[InputFile], Reader]
    write: Callable[[OutputFile, Reader], None] | None = None
    check_signal: Callable[[OutputFile, Signal], None] = lambda file, signal: None
    """Rejects, before the run, a signal that the format can't store."""
    read_array: Callable[[InputFile], Any] | None = None
    """Returns a matrix parameter as a `LazyArray`. Without it, the matrix is samples x channels."""
    write_array: Callable[[OutputFile, Array, ArrayLabels], None] | None = None
    selects_channels: bool = False
    """Whether `read` applies the option `channels` itself, in order to validate only those."""
    stores_annotations: bool = False


def format_channel(signal: Signal, index: int) -> str:
    return f"channel {index}" + (f" ('{signal.names[index]}')" if signal.names else "")


def format_list(items: Sequence[object], limit: int = 8) -> str:
    return ", ".join(map(str, items[:limit])) + (f" and {len(items) - limit} more" if items[limit:] else "")
