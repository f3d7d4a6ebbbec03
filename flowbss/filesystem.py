"""Which files may be used, and their atomic replacement, one at a time or together."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from flowbss.errors import InputError, RunError
from flowbss.interrupts import record_interrupts

_allowed_paths: ContextVar[list[Path] | None] = ContextVar("allowed_paths", default=None)
_pending_renames: ContextVar[list[tuple[Path, Path]] | None] = ContextVar("pending_renames", default=None)


@contextmanager
def restrict_paths(directory: Path, extra_files: Iterable[Path] = ()) -> Iterator[None]:
    """Make `check_path` reject all but these files and what is under `directory`, after symbolic links."""
    with _allowed_paths.set([path.resolve() for path in (directory, *extra_files)]):
        yield


def check_path(path: Path) -> Path:
    allowed = _allowed_paths.get()
    if allowed and not any(map(path.resolve().is_relative_to, allowed)):
        raise InputError(
            f"'{path}' is outside the editor's directory. Move it there, or start the editor above it."
        )
    return path


def is_same_file(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()


@contextmanager
def write_atomically(path: Path, *, immediately: bool = False) -> Iterator[Path]:
    """Yield a temporary file with the same extension, which replaces `path` if the block succeeds.

    Inside `commit_together`, that waits for the end of the outer block, unless `immediately` is set.
    """
    target = path.resolve()
    temporary = target.with_name(f".{target.stem[:64]}.{os.urandom(4).hex()}{path.suffix}")
    try:
        if target.exists() and not target.is_file():
            raise FileExistsError(errno.EEXIST, "It is a directory or a device. Give the name of a file")
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(path)) from None
    try:
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        if immediately or (pending := _pending_renames.get()) is None:
            temporary.replace(target)
        else:
            pending.append((temporary, target))
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise


@contextmanager
def name_write_errors(path: Path) -> Iterator[None]:
    """An error from `write`, such as a full disk, has no file name, or that of a temporary file."""
    try:
        yield
    except OSError as error:
        raise RunError(f"{path}: it could not be written. {error.strerror or error}.") from error


def write_file(path: Path, content: bytes) -> None:
    with write_atomically(path) as temporary, name_write_errors(path):
        temporary.write_bytes(content)


@contextmanager
def commit_together() -> Iterator[None]:
    """Replace the targets of every `write_atomically` that ends in this block or, on an error, none."""
    if _pending_renames.get() is not None:
        yield
        return
    pending: list[tuple[Path, Path]] = []
    try:
        with _pending_renames.set(pending):
            yield
        with record_interrupts(bool(pending)):
            for temporary, target in pending:
                temporary.replace(target)
    finally:
        for temporary, _ in pending:
            temporary.unlink(missing_ok=True)
