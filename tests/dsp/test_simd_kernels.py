"""The SIMD kernels against NumPy, in every dtype and at lengths around the lane count."""

from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

from flowbss.compiler.array_views import slice_last_axis
from flowbss.compiler.jit import compiled
from flowbss.compiler.simd import copy_padded
from flowbss.dsp import simd_kernels
from flowbss.dsp.delay_line import create_delay_line, push_rows
from flowbss.dsp.structured import add_product, compress_matrix
from tests.helpers import generate_noise

DTYPES = [np.float32, np.float64, np.complex64, np.complex128]
Line = namedtuple("Line", "samples head size period")
Matrix = namedtuple("Matrix", "runs values")


def draw_array(seed, shape, dtype):
    return generate_noise(seed, shape, np.dtype(dtype).kind == "c").astype(dtype)


@compiled
def filter_and_update(y, W, memory, size, factor):
    x = slice_last_axis(memory, 1, size)
    simd_kernels.matvec(y, W, x)
    simd_kernels.axpby_conjugate(W[0], 0.5, factor, x)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_filter_and_its_update_ignore_what_follows_the_window(dtype):
    for size in range(1, 36):
        outputs, rows = 1 + size % 9, 1 + size % 3
        W, memory = draw_array(size, (outputs, rows, size), dtype), draw_array(99, (rows, size + 20), dtype)
        x, y, factor = memory[:, 1 : size + 1], np.zeros(outputs, dtype), draw_array(1, (1,), dtype)[0]
        updated = copy_padded(W, dtype)
        filter_and_update(y, updated, memory, size, factor)
        tolerance = 200 * np.finfo(dtype).eps
        assert_allclose(y, (W * x).sum(axis=(1, 2)), atol=tolerance)
        W[0] = 0.5 * W[0] + factor * x.conj()
        assert_allclose(updated, copy_padded(W, dtype), atol=tolerance)


@compiled
def record_windows(windows, samples, head, size, period, x, is_newest_first):
    line = Line(samples, head, size, period)
    for k in range(len(x)):
        window = push_rows(line, x[k], is_newest_first)
        for i in range(len(window)):
            for lag in range(size):
                windows[k, i, lag] = window[i, lag]


@pytest.mark.parametrize("is_newest_first", [False, True])
def test_a_delay_line_holds_the_last_samples_through_many_wraparounds(is_newest_first):
    x = generate_noise(0, (150, 3))
    for lags in range(1, 27):
        line, windows = create_delay_line(lags, 1, float, 3), np.empty((len(x), 3, lags))
        record_windows(windows, line.samples, line.head, lags, line.period, x, is_newest_first)
        expected = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(lags - 1, 0), (0, 0)]), lags, axis=0)
        assert np.array_equal(windows, expected[:, :, ::-1] if is_newest_first else expected)


@compiled
def multiply_structured(target, runs, values, x):
    add_product(target, Matrix(runs, values), x)


@pytest.mark.parametrize("seed", range(12))
def test_a_structured_matrix_multiplies_as_the_dense_one_does(seed):
    random = np.random.default_rng(seed)
    shape = random.integers(1, 12, 2)
    matrix = generate_noise(seed, shape) * (random.random(shape) < seed / 11)
    x, y = generate_noise(1, shape[1:]), np.ones(shape[0])
    compressed = compress_matrix(matrix)
    multiply_structured(y, compressed.runs, compressed.values, x)
    assert_allclose(y, 1 + matrix @ x, atol=1e-12)


@pytest.mark.parametrize("is_observer", [False, True])
def test_a_companion_matrix_stores_only_its_nonzero_entries(is_observer):
    A = np.eye(60, k=-3)
    A[:3] = generate_noise(0, (3, 60))
    compressed = compress_matrix(A.T if is_observer else A)
    assert len(compressed.runs) == 4 and len(compressed.values) == np.count_nonzero(A)
