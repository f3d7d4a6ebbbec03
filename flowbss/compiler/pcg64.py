"""NumPy's default bit generator, PCG64 (O'Neill, 2014). Numba has no type for its 128-bit arithmetic."""

from typing import Any

from llvmlite import ir
from numba.core import types

from flowbss.arrays import Array
from flowbss.compiler.jit import define_intrinsic

MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
WORD = 2**64


def _draw_bits_in_python(stream: Array) -> int:
    state, increment = (int(stream[i]) + int(stream[i + 1]) * WORD for i in (0, 2))
    stream[1], stream[0] = high, low = divmod((state * MULTIPLIER + increment) % WORD**2, WORD)
    return ((high ^ low) * (WORD + 1) >> (high >> 58)) % WORD


@define_intrinsic(_draw_bits_in_python)
def draw_bits(typing_context: Any, stream: Any) -> Any:
    """The next 64 bits. Callers mask them, since the compiled integer is signed."""

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        i64, i128 = ir.IntType(64), ir.IntType(128)
        data = context.make_array(stream)(context, builder, arguments[0]).data
        pointers = [builder.bitcast(builder.gep(data, [i64(i)]), i128.as_pointer()) for i in (0, 2)]
        state, increment = (builder.load(pointer, align=8) for pointer in pointers)
        state = builder.add(builder.mul(state, i128(MULTIPLIER)), increment)
        builder.store(state, pointers[0], align=8)
        high = builder.trunc(builder.lshr(state, i128(64)), i64)
        mixed = builder.xor(high, builder.trunc(state, i64))
        rotate = builder.module.declare_intrinsic("llvm.fshr", [i64], ir.FunctionType(i64, [i64] * 3))
        return builder.call(rotate, [mixed, mixed, builder.lshr(high, i64(58))])

    return types.int64(stream), generate_ir
