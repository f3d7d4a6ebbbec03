"""A disk cache of machine code. A stale, damaged or unwritable entry costs only a compilation.

Numba's own cache checks only the file of the cached function, so it would run old code after an edit to
a callee, and it loads damaged code unchecked. Here an entry is one file, named by a hash of all the code
that the function reaches and of its argument types, and it begins with a checksum.
"""

import functools
import hashlib
import logging
import os
import pickle
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import serialize
from numba.core.caching import _cache_log
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

from flowbss.compiler.fingerprint import hash_lines
from flowbss.filesystem import write_atomically

log = logging.getLogger("flowbss")

# As it loads an entry, Numba imports each function's module. It gives this name to one that it can't import.
sys.modules.setdefault("<dynamic>", ModuleType("<dynamic>"))


def get_cache_directory() -> Path:
    return Path(os.environ.get("FLOWBSS_CACHE") or platformdirs.user_cache_dir("flowbss"))


class CachedDispatcher(CPUDispatcher):  # type: ignore[misc]
    """A jitted function, whose module must be named by a hash of the code that it reaches."""

    def __init__(self, function: Any, options: dict[str, Any], title: str, has_user_code: bool) -> None:
        super().__init__(function, targetoptions={"nopython": True, **options})
        self.title, self.has_user_code = title, has_user_code

    def compile(self, signature: tuple[Any, ...]) -> Any:
        with global_compiler_lock, ExitStack() as stack:
            target = sys.version, numba.__version__, np.__version__, self.targetctx.codegen().magic_tuple()
            key = hash_lines([self.py_func.__module__, str(signature), str(target)])
            path = get_cache_directory() / f"{key[:32]}.bin"
            if signature not in self.overloads and not self._load_entry(path):
                from filelock import FileLock

                _log_once(logging.INFO, f"Compiling {self.title}. This happens once.", path.parent)
                with suppress(OSError):  # While one process compiles, the others wait for its result.
                    stack.enter_context(FileLock(path.with_suffix(".lock")))
                if not self._load_entry(path):
                    super().compile(signature)
                    _save_entry(path, self.overloads[signature])
            return self.overloads[signature].entry_point

    def _load_entry(self, path: Path) -> bool:
        try:
            checksum, _, payload = path.read_bytes().partition(b"\n")
        except OSError:
            return False
        if checksum != _compute_checksum(path, payload):
            return False
        if self.has_user_code:
            self.targetctx.refresh()
        else:  # A refresh imports all that Numba can compile, which takes a third of a short run.
            rtsys.initialize(self.targetctx)
        self.add_overload(CompileResult._rebuild(self.targetctx, *pickle.loads(payload)))
        _cache_log("[cache] data loaded from %s", path)
        return True


def _save_entry(path: Path, result: Any) -> None:
    if result.lifted or result.library.has_dynamic_globals:  # It holds addresses in this process.
        return
    payload = serialize.dumps(result._reduce())
    try:
        with write_atomically(path, immediately=True) as temporary:
            temporary.write_bytes(_compute_checksum(path, payload) + b"\n" + payload)
        _cache_log("[cache] data saved to %s", path)
    except OSError as error:
        cause = f"Can't write to the compile cache {path.parent} ({error.strerror}), so every run compiles."
        _log_once(logging.WARNING, f"{cause} Set FLOWBSS_CACHE to a writable directory.", path.parent)


def _compute_checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).hexdigest().encode()


@functools.cache
def _log_once(level: int, message: str, cache_directory: Path) -> None:
    log.log(level, message)
