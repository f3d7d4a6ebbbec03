"""Serial updates U <- (I - mu H(y)) U that need no step size, score or input scale from the user.

With y = U (x - mean) and f = y + g(y), H is f y^H - I, and for EASI also - y g^H. Each g_i is the nonlinear
part of a score, times a weight whose sign makes the solution stable for that output's distribution.
The initial U whitens one block of samples. So does U after the input leaves the range that it can follow.
"""

import math
from typing import Any

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import inline
from flowbss.dsp.ica.block_whitening import add_sample, create_block_moments, whiten_block
from flowbss.dsp.ica.step_control import (
    BLOCK_LENGTH,
    add_gradient,
    create_step_control,
    limit_step_size,
    reset_step_control,
)
from flowbss.dsp.scores import CUBIC
from flowbss.dsp.vectors import (
    add_scaled,
    compute_energy,
    compute_power,
    copy_vector,
    dot_conjugate,
    is_complex,
    matvec,
    scale_by_real,
)
from flowbss.state import State

MAX_OUTPUT = 50.0
"""While it learns, a larger output is an overload: it is scaled down to this, and not learned from."""
MAX_OVERLOADS = 16
"""More than this many in about 1,000 samples are a rise in level, and fewer are clicks."""
MAX_MEAN_POWER = 4
"""Of the outputs, over about 2,000 samples. More is a rise in level too."""
MAX_GAIN = 1e12
"""An output with this power gain has lost its source, and would amplify rounding error."""
MAX_RESIDUAL = 1e-6
"""A channel with this fraction of its power outside the span of the outputs has gained a source."""
MAX_REPEATS = 32
"""A longer run of equal samples is silence."""
MAX_WHITENING_LENGTH = 4096
HISTORY_LENGTH = 4096
"""This many outputs are kept, for the test of Gaussianity and the report."""
POWER, SLOPE, CORRELATION, ENERGY = range(4)
"""The running means of |y|^2, phi'(y), phi(y) conj(y) and |phi(y)|^2, for each output and the score phi."""


def create_network(channels: int, n: int, score: int, dtype: np.dtype[Any]) -> State:
    min_length = max(BLOCK_LENGTH, 8 * channels)
    mean, previous, centered, row = np.zeros((4, channels), dtype)
    y, f, g = np.zeros((3, n), dtype)
    return State(
        mean=mean,
        U=np.zeros((n, channels), dtype),
        At=np.zeros((n, channels), dtype),  # The mixing matrix, transposed.
        rank=np.zeros(1, np.int64),
        moments=np.zeros((n, 4)),
        conjugate_slopes=np.zeros(n, dtype),  # The running mean of d phi / d conj(y).
        history=np.zeros((HISTORY_LENGTH, n), dtype),
        previous=previous,
        repeat_count=np.full(1, MAX_REPEATS),
        overload_count=np.zeros(1),
        is_whitening=np.ones(1, bool),
        whitening_length=np.full(1, min_length),
        block=create_block_moments(channels, dtype),
        control=create_step_control(n, dtype),
    ).add_transient(centered=centered, row=row, y=y, f=f, g=g, score=score, min_whitening_length=min_length)


def get_recent_outputs(s: State) -> Array:
    """The last samples that it learned from since its start, in the outputs up to the rank."""
    count = s.control.sample_count[0]
    return np.asarray(
        s.history[np.arange(max(count - HISTORY_LENGTH, 0), count) % HISTORY_LENGTH, : s.rank[0]]
    )


@inline
def step_network(s: State, x: Array, output: Array, is_easi: bool, learn: bool) -> None:
    for j in range(len(x)):
        s.centered[j] = x[j] - s.mean[j]
    matvec(s.y, s.U, s.centered)
    peak = 0.0
    for i in range(len(output)):
        peak = max(peak, compute_power(s.y[i]))
    is_overloaded = learn and peak > MAX_OUTPUT**2
    for i in range(len(output)):
        output[i] = scale_by_real(s.y[i], MAX_OUTPUT / math.sqrt(peak)) if is_overloaded else s.y[i]
    if not learn or _detect_silence(s, x):
        return
    s.overload_count[0] = 0.999 * s.overload_count[0] + is_overloaded
    if not s.is_whitening[0] and (_has_level_risen(s) or _has_rank_changed(s)):
        # Slow sources need a longer block, which shows as another reinitialization soon after the last.
        is_soon = s.control.sample_count[0] < 16 * s.whitening_length[0]
        length = min(2 * s.whitening_length[0], MAX_WHITENING_LENGTH) if is_soon else 0
        s.is_whitening[0], s.whitening_length[0] = True, max(length, s.min_whitening_length)
    if s.is_whitening[0]:
        _accumulate_block(s, x)
    elif not is_overloaded:
        copy_vector(s.history[s.control.sample_count[0] % HISTORY_LENGTH], s.y)
        _update_weights(s, is_easi)


@inline
def _detect_silence(s: State, x: Array) -> bool:
    s.repeat_count[0] += 1
    for j in range(len(x)):
        if x[j] != s.previous[j]:
            s.repeat_count[0], s.previous[j] = 0, x[j]
    return bool(s.repeat_count[0] > MAX_REPEATS)


@inline
def _has_level_risen(s: State) -> bool:
    is_high = s.control.sample_count[0] > 1000 and s.control.energies[0] > MAX_MEAN_POWER * len(s.y)
    return bool(is_high or s.overload_count[0] > MAX_OVERLOADS)


@inline
def _has_rank_changed(s: State) -> bool:
    variances, has_changed = s.block.variances, False
    if s.rank[0] < len(s.U):
        for j in range(len(variances)):
            residual = s.centered[j]
            for i in range(s.rank[0]):
                residual -= s.At[i, j] * s.y[i]
            has_changed |= compute_power(residual) > MAX_RESIDUAL * variances[j]
    if s.control.sample_count[0] % BLOCK_LENGTH == 0:
        for i in range(s.rank[0]):
            for j in range(len(variances)):
                has_changed |= compute_power(s.U[i, j]) * variances[j] > MAX_GAIN
    return has_changed


@inline
def _accumulate_block(s: State, x: Array) -> None:
    add_sample(s.block, x)
    if s.block.count[0] >= s.whitening_length[0]:
        s.rank[0] = whiten_block(s.block, s.mean, s.U, s.At)
        s.is_whitening[0], s.overload_count[0] = False, 0
        s.moments.fill(0)
        s.conjugate_slopes.fill(0)
        reset_step_control(s.control)


@inline
def _update_weights(s: State, is_easi: bool) -> None:
    mu = limit_step_size(s.control, compute_energy(s.y))
    weight = max(mu / 4, 1 / (s.control.sample_count[0] + 1), 1e-3)
    for i in range(len(s.y)):
        s.g[i] = _fit_nonlinearity(s.moments[i], s.conjugate_slopes[i:], s.y[i], s.score, weight)
        s.f[i] = s.y[i] + s.g[i]
    add_scaled(s.mean, mu / 2, s.centered)
    # The normalization keeps each factor invertible, and bounds the influence of an outlier.
    normalized = mu / (1 + mu * (compute_energy(s.y) + compute_energy(s.g)) * 2)
    _apply_factor(s, -normalized, s.f, s.y, 1 + normalized)
    if is_easi:
        _apply_factor(s, normalized, s.y, s.g, 1.0)
    for i in range(len(s.y)):
        s.f[i] = scale_by_real(s.f[i], normalized / mu)
    add_gradient(s.control, s.f, s.y, mu)


@inline
def _fit_nonlinearity(moments: Array, conjugate_slope: Array, y: Any, score: int, weight: float) -> Any:
    """g(y), after updating the moments. Its weight has the sign of the stability moment kappa."""
    power = compute_power(y)
    if score == CUBIC:
        gain, slope = power, 3 * power
    else:
        magnitude = math.sqrt(power) + 1e-10
        value = math.tanh(magnitude)
        gain, slope = value / magnitude, 1 - value * value
    phi = scale_by_real(y, gain)
    if is_complex(y):  # Without the term in conj(y), two BPSK sources in quadrature would pass for one.
        derivative = scale_by_real(y * y, (slope - gain) / (2 * power + 1e-30))
        conjugate_slope[0] += scale_by_real(derivative - conjugate_slope[0], weight)
        phi, slope = phi - conjugate_slope[0] * y.conjugate(), (slope + gain) / 2
    for index, value in enumerate((power, slope, (phi * y.conjugate()).real, compute_power(phi))):
        moments[index] += weight * (value - moments[index])
    linear = moments[CORRELATION] / (moments[POWER] + 1e-30)
    kappa = moments[SLOPE] - linear
    variance = max(moments[ENERGY] - linear * moments[CORRELATION], 0.0) / (moments[POWER] + 1e-30)
    deviation = math.sqrt(kappa**2 + variance + 1e-4)
    # A full weight on a nearly Gaussian output would make some mixtures stable.
    confidence = min(max(2 * kappa / deviation, -1), 1)
    return scale_by_real(phi - scale_by_real(y, linear), confidence / deviation)


@inline
def _apply_factor(s: State, factor: float, a: Array, b: Array, gain: float) -> None:
    """U <- gain (I + factor a b^H) U. The mixing matrix follows by the Sherman-Morrison formula."""
    _add_outer_product(s.U, s.row, factor, a, b, gain, False)
    _add_outer_product(s.At, s.row, -factor / (1 + factor * dot_conjugate(a, b)), b, a, 1 / gain, True)


@inline
def _add_outer_product(
    M: Array, row: Array, factor: Any, a: Array, b: Array, gain: float, conjugate: bool
) -> None:
    """M <- gain (I + factor a b^H) M, or with `conjugate` the same for conj(a) and conj(b)."""
    row.fill(0)
    for i in range(len(M)):
        add_scaled(row, b[i] if conjugate else b[i].conjugate(), M[i])
    for i in range(len(M)):
        coefficient = factor * (a[i].conjugate() if conjugate else a[i])
        for j in range(len(row)):
            M[i, j] = scale_by_real(M[i, j] + coefficient * row[j], gain)
