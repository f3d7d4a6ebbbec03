"""Maximum-likelihood independent component analysis. Signals here are rows, and z is white.

The search is L-BFGS on relative updates W <- (I + E) W, preconditioned by the Hessian for independent
sources: the method of Picard (Ablin, Cardoso and Gramfort). The densities are refitted between iterations.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.ica.densities import compute_cost_and_scores, compute_score_derivatives, fit_densities
from flowbss.dsp.pca import compute_covariance

BATCH_COUNT = 16
HISTORY_LENGTH = 10
MIN_CURVATURE = 0.01
MAX_INTERFERENCE = 0.5
"""That of two sources which are not separated."""
TOLERANCE = 2.5e-4
"""The search ends when a step's predicted gain in total log-likelihood is below this, for each weight."""
MAX_ITERATIONS = 500


class Point(NamedTuple):
    W: Array
    y: Array
    cost: float
    gradient: Array
    linear: Array
    """The linear term of each score."""


class SourceModel(Protocol):
    """The probability model of the sources, fitted to the current outputs."""

    def evaluate_point(self, W: Array, y: Array) -> Point: ...
    def approximate_hessian(self, point: Point) -> Array:
        """h, where the Hessian for the pair (E_ij, E_ji) is [[h_ij, 1], [1, h_ji]]."""


class WhiteModel:
    """Each source has its own density, and independent samples."""

    def __init__(self, y: Array, score: str) -> None:
        self.densities = fit_densities(y, score)

    def evaluate_point(self, W: Array, y: Array) -> Point:
        scores = np.empty_like(y)
        cost = compute_cost_and_scores(y, self.densities, scores) - np.linalg.slogdet(W)[1]
        products = scores @ y.conj().T / y.shape[1]
        linear = 1 - products.diagonal().real.astype(float)
        return Point(W, y, cost, products + linear[:, None] * (W @ W.conj().T) - np.eye(len(W)), linear)

    def approximate_hessian(self, point: Point) -> Array:
        powers = (point.y * point.y.conj()).real
        compute_score_derivatives(
            point.y, self.densities, derivatives := np.empty(powers.shape, powers.dtype)
        )
        return np.asarray(derivatives @ powers.T / powers.shape[1] + point.linear[:, None])


def maximize_likelihood(
    z: Array,
    fit_model: Callable[[Array], SourceModel],
    initial: Array | None = None,
    max_iterations: int = MAX_ITERATIONS,
) -> tuple[Array, bool]:
    """The W, with unit-norm rows, that maximizes the likelihood of z, and whether the search converged."""
    if len(z) ** 2 * z.shape[1] > 2**24:  # Twice as fast, and still far finer than the sampling error.
        z = z.astype(np.complex64 if np.iscomplexobj(z) else np.float32)
    W = normalize_rows(_optimize_kurtosis(z) if initial is None else initial)
    history: deque[tuple[Array, Array]] = deque(maxlen=HISTORY_LENGTH)
    iteration, y = 0, W.astype(z.dtype) @ z
    while iteration < max_iterations:
        # The model and curvature converge, so they are updated at increasing intervals.
        model = fit_model(y)
        point = model.evaluate_point(W, y)
        curvature = _regularize_hessian(model.approximate_hessian(point))
        step_count = 0
        while step_count < min(3 + iteration // 2, 25):
            direction = _compute_direction(point.gradient, curvature, history)
            if -_dot(direction, point.gradient) * z.shape[1] < TOLERANCE * W.size:
                break
            if accepted := _search_line(point, direction, z, model):
                step, next_point = accepted
                if _dot(step, change := next_point.gradient - point.gradient) > 0:
                    history.append((step, change))
                point = next_point
                step_count += 1
            elif history:
                history.clear()
            else:
                break
        W, y, iteration = point.W, point.y, iteration + step_count
        if step_count <= 1:
            return W, True
    return W, False


def estimate_interference(y: Array, score: str) -> Array:
    """[i, j]: the expected power of source j in row i of y, the outputs of a fit of a `WhiteModel`.

    It is the variance of the Newton step between batches, so it allows for colored and dependent signals.
    It is too low for a pair of Gaussian rows, which are not at a true maximum.
    """
    model, n = WhiteModel(y, score), len(y)
    compute_cost_and_scores(y, model.densities, scores := np.empty_like(y))
    linear = 1 - np.vecdot(y, scores).real / y.shape[1]
    scores += linear[:, None] * y
    h = _regularize_hessian(model.approximate_hessian(Point(np.eye(n), y, 0, np.eye(n), linear)))
    batches = zip(*(np.array_split(rows, BATCH_COUNT, axis=1) for rows in (scores, y)), strict=True)
    steps = [_compute_direction(left @ right.conj().T / left.shape[1], h, ()) for left, right in batches]
    return np.asarray((np.var(steps, axis=0) / BATCH_COUNT).clip(0, MAX_INTERFERENCE))


def _optimize_kurtosis(z: Array) -> Array:
    """An initial rotation, by the cubic fixed-point rule. The kurtosis has no spurious optima."""
    n, sample_count = z.shape
    # The principal axes are often a saddle point, and an arbitrary rotation is not.
    W = _orthogonalize_rows(np.random.default_rng(0).normal(size=(n, n))).astype(z.dtype)
    pseudo_covariance = z @ z.T / sample_count
    for _ in range(20):
        y = W @ z
        y *= (y * y.conj()).real
        pseudo_variances = np.sum(W @ pseudo_covariance * W, axis=1, keepdims=True)
        cumulants = y @ z.conj().T / sample_count - 2 * W - pseudo_variances * (W @ pseudo_covariance).conj()
        previous, W = W, _orthogonalize_rows(cumulants)
        if np.abs(np.sum(W * previous.conj(), axis=1)).min() > 1 - 1e-7:
            break
    return W.astype(np.result_type(W, np.float64))


def _orthogonalize_rows(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix)
    return np.asarray(left @ right)


def compute_whitening(rows: Array) -> Array:
    """A square whitening matrix for signals of zero mean, even if some have almost no power."""
    variances, vectors = np.linalg.eigh(compute_covariance(rows.T))
    return np.asarray((vectors / np.sqrt(variances.clip(1e-12))).conj().T)


def normalize_rows(W: Array) -> Array:
    return np.asarray(W / np.linalg.norm(W, axis=1, keepdims=True))


def _dot(a: Array, b: Array) -> float:
    return float(np.vdot(a, b).real)


def _regularize_hessian(h: Array) -> Array:
    """Make the Hessian of each pair positive definite."""
    min_eigenvalues = (h + h.T - np.sqrt((h - h.T) ** 2 + 4)) / 2
    return np.asarray(h + (MIN_CURVATURE - min_eigenvalues).clip(0))


def _compute_direction(gradient: Array, h: Array, history: Sequence[tuple[Array, Array]]) -> Array:
    """The two-loop recursion of L-BFGS."""
    q, weights = gradient, []
    for step, change in reversed(history):
        weights.append(_dot(step, q) / _dot(step, change))
        q = q - weights[-1] * change
    q = (h.T * q - q.conj().T) / (h * h.T - 1)
    np.fill_diagonal(q, 0)
    for step, change in history:
        q = q + (weights.pop() - _dot(change, q) / _dot(step, change)) * step
    return np.asarray(-q)


def _search_line(point: Point, step: Array, z: Array, model: SourceModel) -> tuple[Array, Point] | None:
    step = step / max(1, 2 * np.abs(step).max())
    for _ in range(8):
        W = normalize_rows(point.W + step @ point.W)
        next_point = model.evaluate_point(W, W.astype(z.dtype) @ z)
        if next_point.cost < point.cost:
            return step, next_point
        step = step / 3
    return None
