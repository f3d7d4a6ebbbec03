"""SOBI, JADE and FastICA."""

from itertools import combinations

import numpy as np
import pytest
from scipy.signal import lfilter

import flowbss
from flowbss.dsp.ica.cumulants import compute_cumulant_matrices
from tests.helpers import build_chain, generate_noise, run_node
from tests.instantaneous import FAULTS, MIXED_DISTRIBUTIONS, compute_sinr_db, generate_mixture

SEPARATORS = ("SOBI", "JADE", "FastICA")
COMPLEX_DISTRIBUTIONS = ("qpsk", "complex laplace", "binary")


def generate_colored_mixture(seed, distributions=MIXED_DISTRIBUTIONS, poles=(0.5, -0.5, 0), samples=8000):
    white, x = generate_mixture(seed, distributions, samples)
    sources = np.column_stack([lfilter([1], [1, -pole], s) for pole, s in zip(poles, white.T, strict=True)])
    return sources, sources @ np.linalg.lstsq(white, x)[0]


def run_separator(node_type, x, **parameters):
    return flowbss.run(build_chain(ica={"type": node_type, **parameters}), x)


def whiten_rows(x):
    variances, vectors = np.linalg.eigh(np.cov(x.T, bias=True))
    return (vectors / np.sqrt(variances)).conj().T @ (x - x.mean(axis=0)).T


def compute_cumulant_tensor(z):
    """cum(z_i, conj z_j, z_k, conj z_l), from its definition."""
    count = z.shape[1]
    R, P = z @ z.conj().T / count, z @ z.T / count
    moments = np.einsum("it,jt,kt,lt->ijkl", z, z.conj(), z, z.conj()) / count
    pairings = ("ij,kl", R, R), ("il,kj", R, R), ("ik,jl", P, P.conj())
    return moments - sum(np.einsum(f"{indices}->ijkl", a, b) for indices, a, b in pairings)


def diagonalize_as_published(matrices):
    """Cardoso and Souloumiac's rotation, from the leading eigenvector of a 3 x 3 matrix."""
    matrices, n = np.array(matrices, complex), len(matrices[0])
    W = np.eye(n, dtype=complex)
    for p, q in list(combinations(range(n), 2)) * 20:
        (a, b), (c, d) = matrices[:, [p, q]][:, :, [p, q]].transpose(1, 2, 0)
        h = np.array([a - d, b + c, 1j * (c - b)])
        vector = np.linalg.eigh((h @ h.conj().T).real)[1][:, -1]
        x, y, z = vector * np.sign(vector[0])
        cosine, sine, R = np.sqrt((1 + x) / 2), (y - 1j * z) / np.sqrt(2 * (1 + x)), np.eye(n, dtype=complex)
        R[np.ix_([p, q], [p, q])] = [[cosine, sine.conjugate()], [-sine, cosine]]
        matrices, W = R @ matrices @ R.conj().T, R @ W
    return W


@pytest.mark.parametrize("distributions", [MIXED_DISTRIBUTIONS, COMPLEX_DISTRIBUTIONS])
def test_sobi_matches_its_equations(distributions):
    _, x = generate_colored_mixture(0, distributions)
    z, lags = whiten_rows(x), [1, 2, 5]
    matrices = [z[:, lag:] @ z[:, :-lag].conj().T for lag in lags]
    assert compute_sinr_db(run_node(x, "SOBI", lags=lags), (diagonalize_as_published(matrices) @ z).T) > 70


@pytest.mark.parametrize("distributions", [MIXED_DISTRIBUTIONS, COMPLEX_DISTRIBUTIONS])
def test_jade_matches_its_equations(distributions):
    _, x = generate_mixture(0, distributions, 3000)
    cumulants = compute_cumulant_tensor(z := whiten_rows(x))
    assert np.linalg.norm(compute_cumulant_matrices(z)) == pytest.approx(np.linalg.norm(cumulants))
    W = diagonalize_as_published(cumulants.reshape(3, 3, 9).transpose(2, 0, 1))
    assert compute_sinr_db(run_node(x, "JADE"), (W @ z).T) > 70


@pytest.mark.parametrize(
    ("score", "g", "derivative"),
    [("tanh", np.tanh, lambda y: 1 - np.tanh(y) ** 2), ("cubic", lambda y: y**3, lambda y: 3 * y**2)],
)
def test_fast_ica_matches_its_equations(score, g, derivative):
    _, x = generate_mixture(0)
    z, W = whiten_rows(x), np.eye(3)
    for _ in range(50):
        W = g(W @ z) @ z.T / len(x) - derivative(W @ z).mean(axis=1, keepdims=True) * W
        eigenvalues, vectors = np.linalg.eigh(W @ W.T)
        W = vectors / np.sqrt(eigenvalues) @ vectors.T @ W
    assert compute_sinr_db(run_node(x, "FastICA", score=score, tolerance=1e-10), (W @ z).T) > 70


@pytest.mark.parametrize("node_type", SEPARATORS)
@pytest.mark.parametrize("distributions", [MIXED_DISTRIBUTIONS, COMPLEX_DISTRIBUTIONS, ("binary",) * 3])
def test_it_separates_complex_mixtures_and_its_results_give_its_output(node_type, distributions):
    for seed in range(5):
        sources, x = generate_colored_mixture(seed, distributions)
        x = x @ generate_noise(seed, (3, 3), is_complex=True) + 5
        result = run_separator(node_type, x)
        results = result.nodes["ica"]
        assert compute_sinr_db(result.output, sources) > 24
        assert "warning" not in results
        np.testing.assert_allclose((x - results["mean"]) @ results["unmixing"].T, result.output, atol=1e-9)
        np.testing.assert_allclose(result.output @ results["mixing"].T + results["mean"], x, atol=1e-9)


@pytest.mark.parametrize("node_type", SEPARATORS)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_recording_is_still_separated(node_type, fault):
    sources, x = generate_colored_mixture(1)
    assert compute_sinr_db(run_node(FAULTS[fault](x), node_type)[-3000:], sources[-3000:]) > 24


@pytest.mark.parametrize("node_type", SEPARATORS)
@pytest.mark.parametrize(
    ("x", "parameters", "message"),
    [
        (generate_noise(0, (20, 3)), {}, "too few samples"),
        (np.ones((500, 3)), {}, "silent"),
        (generate_noise(0, (500, 2))[:, [0, 1, 1]], {"sources": 3}, "rank 2"),
    ],
)
def test_an_unusable_recording_is_rejected(node_type, x, parameters, message):
    with pytest.raises(flowbss.InputError, match=message):
        run_node(x, node_type, **parameters)


@pytest.mark.filterwarnings("ignore:.*No separation")
@pytest.mark.parametrize("node_type", SEPARATORS)
def test_it_warns_exactly_where_its_assumption_fails(node_type):
    for seed in range(3):
        _, white = generate_mixture(seed)
        _, gaussian = generate_colored_mixture(seed, ("gaussian",) * 3)
        assert ("warning" in run_separator(node_type, white).nodes["ica"]) == (node_type == "SOBI")
        assert ("warning" in run_separator(node_type, gaussian).nodes["ica"]) == (node_type != "SOBI")


def test_sobi_names_the_components_that_share_a_spectrum_and_accepts_slow_sines():
    _, x = generate_colored_mixture(0, poles=(0.9, 0, 0))
    assert "Components 1, 2 have similar spectra" in run_separator("SOBI", x).nodes["ica"]["note"]
    sines = np.sin(np.arange(8000)[:, None] * [0.02, 0.03]) @ [[1, 0.5], [0.3, 1]]
    assert not {"note", "warning"} & set(run_separator("SOBI", sines).nodes["ica"])


def test_sobi_keeps_the_time_structure_of_a_subsampled_recording():
    sources = generate_noise(0, (300_000, 2))
    sources[100:] += sources[:-100] * [0.8, -0.8]
    assert compute_sinr_db(run_node(sources @ [[1, 0.5], [0.3, 1]], "SOBI", lags=[100]), sources) > 35


def test_sobi_rejects_lags_beyond_the_recording():
    with pytest.raises(flowbss.InputError, match="shorter lags"):
        run_node(generate_noise(0, (100, 2)), "SOBI", lags=[200])


def test_jade_has_a_component_limit_and_its_advice_works():
    sources, x = generate_mixture(0, sensors=41, snr_db=40)
    with pytest.raises(flowbss.InputError, match="at most 40 components"):
        run_node(x, "JADE")
    assert compute_sinr_db(run_node(x, "JADE", sources=3), sources) > 24
