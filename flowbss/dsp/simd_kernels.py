"""The inner loops of adaptive filters, on SIMD vectors.

Weights and targets come from `allocate_padded`. A window x is a vector, or rows of them. It sets the size,
and finite numbers must follow each of its rows up to a whole vector, as they do in a delay line.
"""

from typing import Any

from flowbss.arrays import Array
from flowbss.compiler.jit import inline
from flowbss.compiler.simd import (
    accumulate_products,
    broadcast_scalar,
    conjugate_vector,
    count_lanes,
    create_accumulator,
    load_vector,
    multiply_add,
    reduce_sum,
    scale_vector,
    splice_vectors,
    store_vector,
)
from flowbss.dsp.vectors import is_complex


@inline
def dot(w: Array, x: Array) -> Any:
    """The sum of w x, for a vector x."""
    a = create_accumulator(x)
    for t in range(0, len(x), count_lanes(x)):
        a = accumulate_products(a, load_vector(x, t), load_vector(w, t))
    return reduce_sum(a)


@inline
def matvec(y: Array, W: Array, x: Array) -> None:
    """y[i] = the sum of W[i] x."""
    if x.ndim == 1:
        _matvec(y, W[:, None], x[None, :])
    else:
        _matvec(y, W, x)


@inline
def _matvec(y: Array, W: Array, x: Array) -> None:
    # As many outputs as the registers hold share each load of x.
    block_size = 3 if is_complex(x[0, 0]) else 4
    for i in range(0, len(y), block_size):
        remaining = min(len(y) - i, block_size)
        a = b = c = d = create_accumulator(x)
        for row in range(len(x)):
            for t in range(0, x.shape[1], count_lanes(x)):
                v = load_vector(x, (row, t))
                a = accumulate_products(a, v, load_vector(W, (i, row, t)))
                if remaining > 1:
                    b = accumulate_products(b, v, load_vector(W, (i + 1, row, t)))
                if remaining > 2:
                    c = accumulate_products(c, v, load_vector(W, (i + 2, row, t)))
                if remaining > 3:
                    d = accumulate_products(d, v, load_vector(W, (i + 3, row, t)))
        y[i] = reduce_sum(a)
        if remaining > 1:
            y[i + 1] = reduce_sum(b)
        if remaining > 2:
            y[i + 2] = reduce_sum(c)
        if remaining > 3:
            y[i + 3] = reduce_sum(d)


@inline
def add_matrix_product(target: Array, start: Array, A: Array, B: Array) -> None:
    """target = start + A B, where all but A are padded."""
    for i in range(0, len(target), 4):  # Four rows share each load of B.
        remaining = len(target) - i
        for t in range(0, B.shape[1], count_lanes(B)):
            a, b = load_vector(start, (i, t)), load_vector(start, (i + (remaining > 1), t))
            c = load_vector(start, (i + 2 * (remaining > 2), t))
            d = load_vector(start, (i + 3 * (remaining > 3), t))
            for k in range(len(B)):
                v = load_vector(B, (k, t))
                a = multiply_add(a, broadcast_scalar(A[i, k], B), v)
                if remaining > 1:
                    b = multiply_add(b, broadcast_scalar(A[i + 1, k], B), v)
                if remaining > 2:
                    c = multiply_add(c, broadcast_scalar(A[i + 2, k], B), v)
                if remaining > 3:
                    d = multiply_add(d, broadcast_scalar(A[i + 3, k], B), v)
            store_vector(target, (i, t), a)
            if remaining > 1:
                store_vector(target, (i + 1, t), b)
            if remaining > 2:
                store_vector(target, (i + 2, t), c)
            if remaining > 3:
                store_vector(target, (i + 3, t), d)


@inline
def axpby(target: Array, decay: float, factor: Any, w: Array) -> None:
    """target = decay target + factor w, for padded vectors and a real `decay`."""
    factors = broadcast_scalar(factor, w)
    for t in range(0, len(w), count_lanes(w)):
        scaled = scale_vector(load_vector(target, t), decay)
        store_vector(target, t, multiply_add(scaled, factors, load_vector(w, t)))


@inline
def add_scaled(target: Array, factor: Any, w: Array) -> None:
    axpby(target, 1.0, factor, w)


@inline
def copy_conjugate(target: Array, x: Array) -> None:
    last = (len(x) - 1) & -count_lanes(x)
    for t in range(0, last, count_lanes(x)):
        store_vector(target, t, conjugate_vector(load_vector(x, t)))
    tail = conjugate_vector(load_vector(x, last))
    store_vector(target, last, splice_vectors(tail, len(x) - last, broadcast_scalar(0, x)))


@inline
def axpby_conjugate(target: Array, decay: float, factor: Any, x: Array) -> None:
    """target = decay target + factor conj(x), with a real `decay`."""
    if x.ndim == 1:
        _axpby_conjugate(target[None, :], decay, factor, x[None, :])
    else:
        _axpby_conjugate(target, decay, factor, x)


@inline
def _axpby_conjugate(target: Array, decay: float, factor: Any, x: Array) -> None:
    last = (x.shape[1] - 1) & -count_lanes(x)
    factors = broadcast_scalar(factor, x)
    tail_factors = splice_vectors(factors, x.shape[1] - last, broadcast_scalar(0, x))  # Padding stays zero.
    for row in range(len(x)):
        for t in range(0, last, count_lanes(x)):
            scaled = scale_vector(load_vector(target, (row, t)), decay)
            conjugate = conjugate_vector(load_vector(x, (row, t)))
            store_vector(target, (row, t), multiply_add(scaled, factors, conjugate))
        scaled = scale_vector(load_vector(target, (row, last)), decay)
        conjugate = conjugate_vector(load_vector(x, (row, last)))
        store_vector(target, (row, last), multiply_add(scaled, tail_factors, conjugate))


@inline
def store_lane(array: Array, index: Any, lane: int, value: Any) -> None:
    """Set one lane of the vector at `index`, by storing all of it.

    The processor forwards a store to a load of the same address and size. A wider load would stall.
    """
    vector = load_vector(array, index)
    tail = splice_vectors(broadcast_scalar(value, array), lane + 1, vector)
    store_vector(array, index, splice_vectors(vector, lane, tail))
