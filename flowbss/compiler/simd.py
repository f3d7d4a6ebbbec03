"""SIMD vectors, for the kernels in `dsp`.

The auto-vectorizer splits complex numbers, and ends each loop with a scalar remainder. Here they
stay interleaved, and arrays are padded to whole vectors. LLVM splits a vector to suit the processor. Nothing
is masked in memory, which many processors do slowly.

Each intrinsic is decorated with its NumPy equivalent. An array's last axis must be contiguous.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model
from numpy.typing import DTypeLike

from flowbss.arrays import Array, allocate_zeros
from flowbss.compiler.jit import define_intrinsic

BYTES = 64
FLAGS = ("contract", "reassoc", "nsz")
I32 = ir.IntType(32)


def round_up_to_lanes(length: int, dtype: DTypeLike) -> int:
    """The length, rounded up to whole vectors."""
    count = BYTES // np.dtype(dtype).itemsize
    return -(-length // count) * count


def allocate_padded(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeros whose rows are padded to whole, aligned vectors."""
    size, shape = np.dtype(dtype).itemsize, (*shape[:-1], round_up_to_lanes(shape[-1], dtype))
    memory = allocate_zeros(math.prod(shape) + BYTES // size, dtype)
    start = -memory.__array_interface__["data"][0] % BYTES // size
    return memory[start : start + math.prod(shape)].reshape(shape)


def copy_padded(array: Array, dtype: DTypeLike) -> Array:
    copy = allocate_padded(array.shape, dtype)
    copy[..., : array.shape[-1]] = array
    return copy


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, vector_count: int = 1) -> None:
        super().__init__(f"Vector({dtype}, {vector_count})")
        self.dtype, self.count = dtype, 8 * BYTES // dtype.bitwidth
        self.parts = 2 if isinstance(dtype, types.Complex) else 1
        self.size, self.bits = vector_count * self.count * self.parts, dtype.bitwidth // self.parts
        self.llvm = ir.VectorType(ir.FloatType() if self.bits == 32 else ir.DoubleType(), self.size)


register_model(_VectorType)(
    lambda manager, vector_type: models.PrimitiveModel(manager, vector_type, vector_type.llvm)
)


def _shuffle_lanes(builder: Any, a: Any, order: Iterable[int], b: Any = None) -> Any:
    order = list(order)
    return builder.shuffle_vector(a, a if b is None else b, ir.VectorType(I32, len(order))(order))


def _repeat_values(builder: Any, values: list[Any], size: int) -> Any:
    packed = ir.VectorType(values[0].type, len(values))(None)
    for i, value in enumerate(values):
        packed = builder.insert_element(packed, value, I32(i))
    return _shuffle_lanes(builder, packed, (i % len(values) for i in range(size)))


def _swap_parts(builder: Any, a: Any) -> Any:
    """With real and imaginary parts exchanged."""
    return _shuffle_lanes(builder, a, (i ^ 1 for i in range(a.type.count)))


def _negate_part(builder: Any, a: Any, part: int) -> Any:
    """With the sign of each real (0) or imaginary (1) part flipped."""
    size, bits = a.type.count, 8 * BYTES // a.type.count
    signs = ir.VectorType(ir.IntType(bits), size)([(i % 2 == part) << bits - 1 for i in range(size)])
    return builder.bitcast(builder.xor(builder.bitcast(a, signs.type), signs), a.type)


def _multiply_add(builder: Any, start: Any, a: Any, b: Any) -> Any:
    return builder.fadd(start, builder.fmul(a, b, flags=FLAGS), flags=FLAGS)


def _compute_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type, (array, index, *_) = signature.args[0], arguments
    view = context.make_array(array_type)(context, builder, array)
    *outer, last = cgutils.unpack_tuple(builder, index) if array_type.ndim > 1 else [index]
    start = view.data
    for outer_index, stride in zip(outer, cgutils.unpack_tuple(builder, view.strides), strict=False):
        offset = builder.mul(outer_index, stride)
        start = builder.gep(builder.bitcast(start, cgutils.voidptr_t), [offset], inbounds=True)
    start = builder.gep(builder.bitcast(start, view.data.type), [last], inbounds=True)
    return builder.bitcast(start, _VectorType(array_type.dtype).llvm.as_pointer())


def _get_index_type(array: Any) -> Any:
    return types.UniTuple(types.intp, array.ndim) if array.ndim > 1 else types.intp


def _count_lanes_in_python(array: Array) -> int:
    return BYTES // array.itemsize


def _slice_lanes(array: Array, index: Any) -> Array:
    *outer, last = index if array.ndim > 1 else [index]
    elements: Array = array[*outer, last : last + _count_lanes_in_python(array)]
    return elements


def _load_in_python(array: Array, index: Any) -> Array:
    elements = _slice_lanes(array, index)
    return np.concatenate([elements, np.zeros(_count_lanes_in_python(array) - len(elements), array.dtype)])


def _store_in_python(array: Array, index: Any, a: Array) -> None:
    elements = _slice_lanes(array, index)
    elements[:] = a[: len(elements)]


@define_intrinsic(_count_lanes_in_python)
def count_lanes(typing_context: Any, array: Any) -> Any:
    """The number of the array's elements in one vector."""
    return types.intp(array), lambda context, *_: context.get_constant(
        types.intp, _VectorType(array.dtype).count
    )


@define_intrinsic(_load_in_python)
def load_vector(typing_context: Any, array: Any, index: Any) -> Any:
    """The vector that starts at this index. It may run past the end of a view, into its padding."""

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_compute_address(context, builder, signature, arguments), align=4)

    return _VectorType(array.dtype)(array, _get_index_type(array)), generate_ir


@define_intrinsic(_store_in_python)
def store_vector(typing_context: Any, array: Any, index: Any, a: Any) -> Any:
    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _compute_address(context, builder, signature, arguments), align=4)

    return types.none(array, _get_index_type(array), _VectorType(array.dtype)), generate_ir


@define_intrinsic(lambda value, like: np.full(_count_lanes_in_python(like), value, like.dtype))
def broadcast_scalar(typing_context: Any, value: Any, like: Any) -> Any:
    """The value in every lane, in the dtype of the array `like`."""
    vector_type = _VectorType(like.dtype)

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts = cgutils.unpack_tuple(builder, arguments[0], 2) if vector_type.parts == 2 else [arguments[0]]
        return _repeat_values(builder, parts, vector_type.size)

    return vector_type(like.dtype, like), generate_ir


@define_intrinsic(lambda a, count, b: np.where(np.arange(len(a)) < count, a, b))
def splice_vectors(typing_context: Any, a: Any, count: Any, b: Any) -> Any:
    """The first `count` lanes of a, and the rest of b. A fence keeps the compiler from masking the store."""

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        limit = _repeat_values(builder, [arguments[1]], a.size)
        is_first = builder.icmp_signed("<", limit.type([i // a.parts for i in range(a.size)]), limit)
        name, fence_type = f"llvm.arithmetic.fence.v{a.size}f{a.bits}", ir.FunctionType(a.llvm, [a.llvm])
        fence = cgutils.get_or_insert_function(builder.module, fence_type, name)
        return builder.call(fence, [builder.select(is_first, arguments[0], arguments[2])])

    return a(a, types.Integer.from_bitwidth(a.bits), a), generate_ir


@define_intrinsic(np.conj)
def conjugate_vector(typing_context: Any, a: Any) -> Any:
    return a(a), lambda _, builder, __, b: _negate_part(builder, b[0], 1) if a.parts == 2 else b[0]


@define_intrinsic(lambda a, factor: a * a.real.dtype.type(factor))
def scale_vector(typing_context: Any, a: Any, factor: Any) -> Any:
    """By a real number."""

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fmul(arguments[0], _repeat_values(builder, [arguments[1]], a.size), flags=FLAGS)

    return a(a, getattr(a.dtype, "underlying_float", a.dtype)), generate_ir


@define_intrinsic(lambda a, factor, b: a + factor * b)
def multiply_add(typing_context: Any, a: Any, factor: Any, b: Any) -> Any:
    """a + factor b. A complex factor is unpacked, so it should be the operand that several calls share."""

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if a.parts == 1:
            return _multiply_add(builder, *arguments)
        start, factors, right = arguments
        real, imaginary = (
            _shuffle_lanes(builder, factors, (i & ~1 | part for i in range(a.size))) for part in range(2)
        )
        start = _multiply_add(builder, start, real, right)
        return _multiply_add(builder, start, _negate_part(builder, imaginary, 0), _swap_parts(builder, right))

    return a(a, a, a), generate_ir


@define_intrinsic(lambda like: 0)
def create_accumulator(typing_context: Any, like: Any) -> Any:
    """Zero, for `accumulate_products`. A complex accumulator is two vectors, which `reduce_sum` combines."""
    vector_type = _VectorType(like.dtype, 2 if isinstance(like.dtype, types.Complex) else 1)
    return vector_type(like), lambda *_: vector_type.llvm(None)


@define_intrinsic(lambda sums, a, b: sums + a * b)
def accumulate_products(typing_context: Any, sums: Any, a: Any, b: Any) -> Any:
    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, left, right = arguments
        if a.parts == 2:
            left = _shuffle_lanes(builder, left, range(sums.size), _swap_parts(builder, left))
            right = _shuffle_lanes(builder, right, range(sums.size), right)
        return _multiply_add(builder, start, left, right)

    return sums(sums, a, a), generate_ir


@define_intrinsic(np.sum)
def reduce_sum(typing_context: Any, sums: Any) -> Any:
    def fold_halves(builder: Any, a: Any, size: int) -> Any:
        while (half := a.type.count // 2) >= size:
            a = builder.fadd(
                _shuffle_lanes(builder, a, range(half)), _shuffle_lanes(builder, a, range(half, 2 * half))
            )
        return a

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if sums.parts == 1:
            return builder.extract_element(fold_halves(builder, arguments[0], 1), I32(0))
        half, parts = sums.size // 2, []
        for start, join in (0, builder.fsub), (half, builder.fadd):
            pair = fold_halves(builder, _shuffle_lanes(builder, arguments[0], range(start, start + half)), 2)
            parts.append(join(*(builder.extract_element(pair, I32(i)) for i in range(2))))
        return cgutils.make_anonymous_struct(builder, parts)

    return sums.dtype(sums), generate_ir
