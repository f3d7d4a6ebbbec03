import numpy as np
import pytest

from flowbss.dsp.deconvolution.frames import MAX_VALUES, Frames, extract_stationary_frames
from tests.graphs.convolutive import draw_sources


@pytest.mark.parametrize("distribution", ["gaussian", "complex gaussian"])
@pytest.mark.parametrize(("channels", "order"), [(1, 1), (3, 7)])
def test_ffts_agree_with_the_stacked_data_matrix(distribution, channels, order):
    rng = np.random.default_rng(order)
    x, taps = (
        draw_sources(rng, distribution, (5, 128, channels)),
        draw_sources(rng, distribution, (order + 1, channels)),
    )
    frames = Frames(x, order)
    k = np.arange(128)[frames.body]
    X = np.concatenate([x[:, k - lag] for lag in range(order + 1)], axis=2).transpose(1, 0, 2)
    y = X @ taps.ravel()
    np.testing.assert_allclose(frames.apply_filter(taps), y, atol=1e-12)
    np.testing.assert_allclose(frames.covariance, np.einsum("kfa,kfb->ab", X.conj(), X) / y.size, atol=1e-12)
    for lag in (-order, 0, 2 * order):
        expected = np.einsum("fki,kf->i", x[:, k - lag].conj(), y) / y.size
        np.testing.assert_allclose(frames.correlate_signal(y)[lag], expected, atol=1e-12)


def test_a_long_recording_is_subsampled_evenly_to_max_values():
    rng = np.random.default_rng(0)
    chunks = (np.column_stack([rng.random(50_000), np.full(50_000, 1e-6 * i)]) for i in range(50))
    frames = extract_stationary_frames(chunks, 2, 24)
    assert MAX_VALUES / 2.1 < frames.size <= MAX_VALUES
    per_chunk = np.unique(frames[:, 0, 1], return_counts=True)[1]
    assert len(per_chunk) == 50 and np.ptp(per_chunk) <= 1


def test_frames_are_independent_of_the_chunk_size():
    x = np.random.default_rng(0).normal(size=(9000, 2))
    x[3000:5000] = 0
    np.testing.assert_array_equal(
        extract_stationary_frames(np.array_split(x, 700), 2, 8), extract_stationary_frames([x], 2, 8)
    )
