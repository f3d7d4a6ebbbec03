"""Treating denormal numbers as zero inside compiled code.

State that decays through a long silence reaches values below 1e-308, or 1e-38 in single precision,
on which x86 processors can be a hundred times as slow. The mode belongs to the thread, so it is restored.
"""

import platform
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

FLUSH_TO_ZERO = 0x8040
"""The bits of the register MXCSR that flush such results and such operands to zero."""
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")


def _define_set_denormal_mode(typing_context: Any, mode: Any) -> Any:
    """Set the FLUSH_TO_ZERO bits as in `mode`, and return their previous value."""

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not IS_X86:
            return arguments[0]
        word = ir.IntType(32)
        slot = cgutils.alloca_once(builder, word)

        def call_intrinsic(name: str) -> None:
            function_type = ir.FunctionType(ir.VoidType(), [slot.type])
            builder.call(
                cgutils.get_or_insert_function(builder.module, function_type, f"llvm.x86.sse.{name}"), [slot]
            )

        call_intrinsic("stmxcsr")
        previous = builder.load(slot)
        builder.store(builder.or_(builder.and_(previous, word(~FLUSH_TO_ZERO)), arguments[0]), slot)
        call_intrinsic("ldmxcsr")
        return builder.and_(previous, word(FLUSH_TO_ZERO))

    return types.int32(types.int32), generate_ir


set_denormal_mode = (lambda mode: mode) if numba.config.DISABLE_JIT else intrinsic(_define_set_denormal_mode)
