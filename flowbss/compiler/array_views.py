"""Views of an array with no run-time overhead."""

from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.core.imputils import impl_ret_borrowed
from numba.np.arrayobj import populate_array

from flowbss.compiler.jit import define_intrinsic


@define_intrinsic(lambda array, start, size: array[..., start : start + size])
def slice_last_axis(typing_context: Any, array: Any, start: Any, size: Any) -> Any:
    """`array[..., start : start + size]`, without the many checks of a slice."""
    view_type = array.copy(layout="A") if array.ndim > 1 else array

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        view.data = builder.gep(view.data, [arguments[1]], inbounds=True)
        view.shape = builder.insert_value(view.shape, arguments[2], array.ndim - 1)
        return impl_ret_borrowed(context, builder, view_type, view._getvalue())

    return view_type(array, types.intp, types.intp), generate_ir


@define_intrinsic(lambda array: array.swapaxes(0, 1))
def swap_axes(typing_context: Any, array: Any) -> Any:
    """`array.swapaxes(0, 1)`, for which Numba would call a library."""
    view_type = array.copy(layout="A")

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        for name in "shape", "strides":
            first, second, *rest = cgutils.unpack_tuple(builder, getattr(view, name))
            setattr(view, name, cgutils.pack_array(builder, [second, first, *rest]))
        return impl_ret_borrowed(context, builder, view_type, view._getvalue())

    return view_type(array), generate_ir


@define_intrinsic(np.ravel)
def flatten_array(typing_context: Any, array: Any) -> Any:
    """`array.ravel()` of a contiguous array, for which Numba would call a library and count references."""
    view_type = array.copy(ndim=1)

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(array)(context, builder, arguments[0])
        view = context.make_array(view_type)(context, builder)
        populate_array(view, source.data, [source.nitems], [source.itemsize], source.itemsize, source.meminfo)
        return impl_ret_borrowed(context, builder, view_type, view._getvalue())

    return (view_type(array), generate_ir) if array.layout == "C" else None
