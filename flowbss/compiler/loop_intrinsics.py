"""What generated loops call to reach one sample of an edge."""

import math
from typing import Any

from numba.core import cgutils, types

from flowbss.arrays import MAX_MAGNITUDE, Array
from flowbss.compiler.jit import define_intrinsic, inline

nan = math.nan


@define_intrinsic(lambda array, shape: array)
def borrow_array(typing_context: Any, array: Any, shape: Any) -> Any:
    """The array without its owner. Views of it need no reference counting, which would dwarf a small step.

    `shape` is its own, but may be written with constants, over which the compiler unrolls loops.
    """

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        strides = None if array.layout == "C" else view.strides
        return _build_view(context, builder, array, view.data, arguments[1], strides)

    return array(array, types.UniTuple(types.intp, array.ndim)), generate_ir


@define_intrinsic(lambda: None)
def declare_no_aliasing(typing_context: Any) -> Any:
    """Promise that no array that the loop writes overlaps another, so that state can stay in registers."""

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for argument in builder.function.args:
            if argument.name.startswith("arg.") and argument.name.endswith(".4"):  # an array's data
                argument.add_attribute("noalias")

    return types.none(), generate_ir


@define_intrinsic(lambda row, offset, shape: row[offset : offset + math.prod(shape)].reshape(shape))
def view_field(typing_context: Any, row: Any, offset: Any, shape: Any) -> Any:
    """`row[offset:][:size].reshape(shape)`, without Numba's call to its general reshape."""
    view_type = row.copy(ndim=len(shape))

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(row)(context, builder, arguments[0]).data
        return _build_view(context, builder, view_type, builder.gep(data, [arguments[1]]), arguments[2])

    return view_type(row, types.intp, types.UniTuple(types.intp, len(shape))), generate_ir


def _build_view(
    context: Any, builder: Any, view_type: Any, data: Any, shape: Any, strides: Any = None
) -> Any:
    itemsize = context.get_constant(
        types.intp, context.get_abi_sizeof(context.get_data_type(view_type.dtype))
    )
    sizes = cgutils.unpack_tuple(builder, shape)
    if strides is None:
        strides = [itemsize]
        for size in reversed(sizes[1:]):
            strides.insert(0, builder.mul(strides[0], size))
    view = context.make_array(view_type)(context, builder)
    context.populate_array(view, data=data, shape=sizes, strides=strides, itemsize=itemsize, meminfo=None)
    return view._getvalue()


@inline
def has_invalid_value(values: Array) -> bool:
    total = 0.0
    for i in range(len(values)):
        total += abs(values[i].real) + abs(values[i].imag)
    return not total < MAX_MAGNITUDE


@inline
def copy_at(target: Array, offset: int, values: Array) -> int:
    """Copy `values` into `target` at `offset`, and return the offset after them."""
    for i in range(len(values)):
        target[offset + i] = values[i]
    return offset + len(values)


@inline
def record_failure(failure: int, values: Array, code: int) -> int:
    return code if has_invalid_value(values) and failure < 0 else failure
