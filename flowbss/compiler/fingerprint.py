"""Hashes of code that are equal in every process."""

import functools
import hashlib
import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numba
import numpy as np
from numba.core.typing.templates import builtin_registry

LIBRARIES = {"numpy", "numba", "llvmlite", "scipy", *sys.stdlib_module_names}
"""Packages whose code is identified by name, and not traversed."""
LITERAL_TYPES = int, float, complex, str, bytes, slice, range, np.generic, np.dtype, Enum, numba.types.Type


def hash_code(value: Any) -> str:
    """The digest of the bytecode and constants of a function, or of a list of functions."""
    functions = value if isinstance(value, list) else [value]
    return hash_lines(_serialize_value([inspect.unwrap(function).__code__ for function in functions], {}))


def hash_dependencies(value: Any) -> str:
    """The digest of `value`, of all the code and constants that it refers to, and of that code's files."""
    return hash_lines(_serialize_value(value, {}))


def hash_lines(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode(errors="backslashreplace")).hexdigest()


def list_user_overloads() -> list[Any]:
    """The functions under `numba.extending.overload`. A step reaches them through Numba, not by name."""
    overloads = (getattr(template, "_overload_func", None) for template in builtin_registry.functions)
    return [overload for overload in overloads if overload and not _is_library(overload.__module__)]


def _serialize_value(value: Any, visited: dict[Any, Any], names: tuple[str, ...] = ()) -> Iterator[str]:
    """`names` are those that the referring function uses, and select the attributes of a module."""
    key = id(value), names if isinstance(value, ModuleType | tuple | list | Mapping) else ()
    if value is None or isinstance(value, LITERAL_TYPES):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, set | frozenset):  # Their order differs between processes.
        yield from sorted(" ".join(_serialize_value(item, visited.copy(), names)) for item in value)
    elif isinstance(value, CodeType):
        yield f"{value.co_code.hex()} {value.co_names}"
        yield from _serialize_value(value.co_consts, visited)
    elif isinstance(value, tuple):  # Equal tuples may or may not be one object, so none counts as visited.
        yield f"tuple {len(value)} {getattr(value, '_fields', '')}"
        for item in value:
            yield from _serialize_value(item, visited, names)
    else:
        is_named = isinstance(value, FunctionType | type | np.ufunc | ModuleType) or inspect.isbuiltin(value)
        yield value.__name__ if is_named else type(value).__name__
        if key not in visited:
            visited[key] = value  # The reference keeps its id from being reused.
            if isinstance(value, FunctionType):
                yield from _serialize_function(value, visited)
            else:
                yield from _serialize_value(tuple(_list_referents(value, names)), visited, names)


def _serialize_function(function: FunctionType, visited: dict[Any, Any]) -> Iterator[str]:
    # Cached code records whether the module can be imported.
    yield f"{function.__module__} {function.__module__ in sys.modules}"
    if not _is_library(function.__module__):
        yield _hash_file(function.__code__.co_filename)
        names = tuple(dict.fromkeys(_list_names(function.__code__)))
        referents = [function.__code__, function.__defaults__, function.__kwdefaults__]
        referents += [function.__globals__.get(name) for name in names]
        referents += [cell.cell_contents for cell in function.__closure__ or ()]
        yield from _serialize_value(tuple(referents), visited, names)


def _list_referents(value: Any, names: tuple[str, ...]) -> Iterable[Any]:
    match value:
        case list():
            return value
        case Mapping():
            return value.items()
        case ModuleType():
            return () if _is_library(value.__name__) else map(vars(value).get, names)
        case functools.partial():
            return value.func, value.args, value.keywords
        case MethodType():
            return value.__func__, value.__self__
        case property():
            return value.fget, value.fset
        case type():
            bases = (base for base in value.__mro__ if not _is_library(base.__module__))
            members = (member for base in bases for member in vars(base).items())
            return [(name, item) for name, item in members if name[:2] != "__" or inspect.isfunction(item)]
    if isinstance(value, SimpleNamespace) or not _is_library(type(value).__module__):
        return type(value), object.__getstate__(value)
    return [getattr(value, "__wrapped__", None)]  # Numba's decorators, staticmethod and functools.cache


def _list_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_names(constant)


def _is_library(module_name: str | None) -> bool:
    return (module_name or "").partition(".")[0] in LIBRARIES


@functools.cache
def _hash_file(filename: str) -> str:
    """Covers what bytecode omits, such as a decorator's options. A notebook cell has no file."""
    path = Path(filename)
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""
