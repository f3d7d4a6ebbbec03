"""The random streams of steps are NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from flowbss.compiler.jit import compiled
from flowbss.dsp import rng

COUNT = 200_000  # About 50 Gaussian numbers come from the tail.


@compiled
def draw_samples(rows, stream, count):
    for i in range(rows.shape[1]):
        rows[0, i] = rng.draw_gaussian(stream)
    for i in range(rows.shape[1]):
        rows[1, i] = rng.draw_uniform(stream)
    for i in range(rows.shape[1]):
        rows[2, i] = rng.draw_laplace(stream)
    for i in range(rows.shape[1]):
        rows[3, i] = rng.draw_index(stream, count)


@pytest.mark.parametrize(("seed", "count"), [(0, 2), (1, 6), (2, 1024), (3, 1_500_000_001)])
def test_each_distribution_equals_numpy(seed, count):
    random, rows = np.random.default_rng(seed), np.empty((4, COUNT))
    draw_samples(rows, rng.export_generator_state(random), count)
    expected = [random.standard_normal(COUNT), random.random(COUNT), random.laplace(size=COUNT)]
    assert_allclose(rows, [*expected, random.integers(count, size=COUNT)], rtol=1e-11, atol=1e-15)
