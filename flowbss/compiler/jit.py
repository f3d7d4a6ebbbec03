"""Compiling steps and kernels with Numba."""

import functools
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, cast

import numba
import numpy as np
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import intrinsic, is_jitted, register_jitable

from flowbss.compiler.cache import CachedDispatcher
from flowbss.compiler.denormals import FLUSH_TO_ZERO, set_denormal_mode
from flowbss.compiler.fingerprint import hash_dependencies, list_user_overloads

# Full fastmath would let the compiler remove the checks for NaN.
OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}, "nogil": True}
COMPILATION_ERRORS = NumbaError, UnsupportedBytecodeError
KERNEL_SOURCE = """def run({arguments}):
    mode = set_denormal_mode(FLUSH_TO_ZERO)
    result = kernel({arguments})
    set_denormal_mode(mode)
    return result
"""

_compiled_sources: dict[tuple[Any, ...], Callable[..., Any]] = {}


class _UnoptimizedLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        """Left to the caller that inlines it, which knows the sizes. Optimizing twice gives worse code."""


class _InlineCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, typing_context: Any, target: Any, library: Any, *arguments: Any) -> None:
        super().__init__(typing_context, target, _UnoptimizedLibrary(target.codegen(), "inline"), *arguments)


def inline[F: Callable[..., Any]](function: F, check_bounds: bool = False) -> F:
    """Compile a function into the steps and kernels that call it."""
    options = {"forceinline": True, "no_cfunc_wrapper": True, "boundscheck": check_bounds or None, **OPTIONS}
    if not function.__module__.startswith("flowbss."):  # Numba's errors then point at the user's line.
        return cast(F, numba.njit(function, **options))
    return cast(F, register_jitable(pipeline_class=_InlineCompiler, **options)(function))


def define_intrinsic(reference: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Decorates an intrinsic. `reference` is its Python equivalent, for `NUMBA_DISABLE_JIT=1`."""
    return lambda definition: reference if numba.config.DISABLE_JIT else intrinsic(definition)


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Compile a kernel that Python calls, with positional arguments. It is cached, and releases the GIL."""
    source = KERNEL_SOURCE.format(arguments=", ".join(f"a{i}" for i in range(function.__code__.co_argcount)))
    scope = {
        "kernel": inline(function),
        "set_denormal_mode": set_denormal_mode,
        "FLUSH_TO_ZERO": FLUSH_TO_ZERO,
    }
    title = f"the {function.__module__.split('.')[:3][-1]} routines"
    get_dispatcher = functools.cache(lambda: _create_dispatcher(title, source, scope))

    @functools.wraps(function)
    def call_kernel(*arguments: Any) -> Any:
        try:
            return get_dispatcher()(*arguments)
        except Exception:
            restore_denormal_mode()
            raise

    return cast(F, call_kernel)


def compile_source(
    title: str, source: str, scope: Mapping[str, Any], arguments: tuple[Any, ...]
) -> Callable[..., Any]:
    """The function `run` in `source`, with the globals `scope`, compiled for the types of `arguments`."""
    key = source, *scope.values(), *map(_compute_type_key, arguments)
    if key not in _compiled_sources:
        dispatcher = _create_dispatcher(title, source, scope)
        if not numba.config.DISABLE_JIT:
            dispatcher.compile(tuple(map(numba.typeof, arguments)))
        _compiled_sources[key] = dispatcher
    return _compiled_sources[key]


def restore_denormal_mode() -> None:
    """Stop flushing denormals in this thread. Compiled code that raises an exception skips its own reset."""
    compile_source(
        "the error handler", "def run():\n    set_mode(0)\n", {"set_mode": set_denormal_mode}, ()
    )()


def get_python_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function that Numba has wrapped, or else the function itself."""
    return getattr(function, "py_func", function)


def get_thread_count() -> int:
    """`NUMBA_NUM_THREADS`, which defaults to the available cores. `numba.get_num_threads` starts a pool."""
    return int(numba.config.NUMBA_NUM_THREADS)


def _create_dispatcher(title: str, source: str, scope: Mapping[str, Any]) -> Any:
    has_user_code = any(map(is_jitted, scope.values()))
    overloads = list_user_overloads() if has_user_code else []
    name = f"flowbss_{hash_dependencies((source, *scope.values(), inline, *overloads))[:32]}"
    with global_compiler_lock:  # The threads of `map_ranges` reach a kernel together.
        if name not in sys.modules:
            module: Any = ModuleType(name)
            vars(module).update(scope)
            exec(compile(source, f"<{name}>", "exec"), vars(module))
            if not numba.config.DISABLE_JIT:
                options = {"no_cfunc_wrapper": True, **OPTIONS}
                module.run = CachedDispatcher(module.run, options, title, has_user_code)
            sys.modules[name] = module  # Numba finds a cached function's globals here.
    return sys.modules[name].run


def _compute_type_key(value: Any) -> Any:
    """What decides a value's Numba type. It is faster than `numba.typeof`."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num
    return tuple(map(_compute_type_key, value)) if isinstance(value, tuple) else type(value)
