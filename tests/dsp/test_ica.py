import numpy as np
import pytest

from flowbss.dsp import ring_buffer, screening, training_set
from flowbss.dsp.gaussianity import measure_non_gaussianity
from flowbss.dsp.ica.densities import compute_cost_and_scores, compute_score_derivatives
from flowbss.dsp.ica.unmixing import FitOptions, fit_unmixing
from flowbss.dsp.pca import compute_covariance, compute_principal_axes, remove_mean
from tests.instantaneous import MIXED_DISTRIBUTIONS, compute_sinr_db, generate_mixture


@pytest.mark.parametrize(
    ("distributions", "min_sinr_db"),
    [
        (("binary", "binary"), 35),
        (("uniform",) * 4, 30),
        (("laplace",) * 4, 25),
        ((*MIXED_DISTRIBUTIONS, "sparse", "sine", "gaussian"), 25),
        (("qpsk", "qpsk", "complex laplace"), 30),
        (("qpsk", "binary", "binary"), 30),
    ],
)
def test_fit_separates_every_distribution(distributions, min_sinr_db):
    for seed in range(8):
        sources, x = generate_mixture(seed, distributions)
        fit = fit_unmixing(x, FitOptions(len(distributions)))
        assert fit.converged
        assert compute_sinr_db(fit.apply(x), sources) > min_sinr_db
        np.testing.assert_allclose(fit.apply(x).std(axis=0), 1)
        np.testing.assert_allclose(fit.apply(x) @ fit.A.T + fit.mean, x, atol=1e-9)


@pytest.mark.parametrize(
    ("score", "distribution"), [("cubic", "uniform"), ("tanh", "laplace"), ("sign", "laplace")]
)
def test_named_score_separates_matching_sources(score, distribution):
    sources, x = generate_mixture(0, (distribution,) * 3)
    assert compute_sinr_db(fit_unmixing(x, FitOptions(3, score)).apply(x), sources) > 25


def test_score_and_its_derivative_match_finite_differences():
    densities, step = np.array([[0.7, 0.3]]), 1e-6
    for value in -2.0, 0.1, 0.9:
        y, below, above, middle, derivative = np.array([[value]]), *np.empty((4, 1, 1))
        compute_cost_and_scores(y, densities, middle)
        difference = compute_cost_and_scores(y + step, densities, above) - compute_cost_and_scores(
            y - step, densities, below
        )
        np.testing.assert_allclose(middle, difference / (2 * step), rtol=1e-6)
        compute_score_derivatives(y, densities, derivative)
        np.testing.assert_allclose(derivative, (above - below) / (2 * step), rtol=1e-6)


def test_principal_axes_are_the_nonzero_eigenvectors():
    covariance = compute_covariance(remove_mean(generate_mixture(0, ("qpsk",) * 3, sensors=5)[1])[1])
    variances, projection, axes = compute_principal_axes(covariance)
    np.testing.assert_allclose(variances, np.linalg.eigvalsh(covariance)[:1:-1])
    np.testing.assert_allclose(covariance @ axes, axes * variances, atol=1e-12)
    np.testing.assert_allclose(projection @ axes, np.eye(3), atol=1e-12)


@pytest.mark.parametrize("filter_length", [1, 20])
@pytest.mark.parametrize("imaginary", [0, 0.3j, 1j])
def test_non_gaussianity_of_gaussian_noise_is_about_one(filter_length, imaginary):
    real, other = np.random.default_rng(0).normal(size=(2, 4000 + filter_length, 100)).cumsum(axis=1)
    y = real + imaginary * other
    assert 0.5 < np.median(measure_non_gaussianity(y[filter_length:] - y[:-filter_length])) < 1.6


def test_screening_excludes_a_click_but_not_recurring_spikes():
    x = generate_mixture(0, ("uniform", "uniform"))[1]
    x[300::800, 0] += 50
    assert screening.find_usable_samples(x).all()
    x[4000:4005, 1] = 1e5
    assert list(np.flatnonzero(~screening.find_usable_samples(x))) == list(range(4000, 4005))


def test_subsampling_is_uniform_for_any_chunk_size(monkeypatch):
    monkeypatch.setattr(training_set, "MAX_ROWS", 4096)
    x = np.arange(100_000.0)[:, None]
    unchunked, chunked = (
        training_set.subsample_recording(np.array_split(x, chunks), 1)[0] for chunks in (1, 77)
    )
    np.testing.assert_array_equal(unchunked, chunked)
    assert 2000 < len(unchunked) <= 4096
    assert np.histogram(unchunked, 5, (0, len(x)))[0].min() > len(unchunked) / 6


def test_ring_buffer_returns_the_last_rows():
    rng, all_rows = np.random.default_rng(0), np.empty((0, 2))
    buffer = ring_buffer.create_ring_buffer(10, 2, float)
    for length in rng.integers(1, 14, 50):
        all_rows = np.concatenate([all_rows, chunk := rng.normal(size=(length, 2))])
        ring_buffer.append_rows(buffer, chunk)
        row_count = rng.integers(1, 11)
        np.testing.assert_array_equal(ring_buffer.get_last_rows(buffer, row_count), all_rows[-row_count:])
