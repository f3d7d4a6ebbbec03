"""Measures of separation. G is a global response: lags x outputs x sources."""

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import compiled
from flowbss.dsp.scoring.alignment import Alignment, assign_outputs, divide_or_zero
from flowbss.dsp.vectors import compute_power

MIN_RATIO = 1e-15
"""Rounding hides smaller ratios, so results are clipped to 150 dB."""


def convert_to_db(power: Array | list[float]) -> Array:
    return np.asarray(10 * np.log10(np.clip(power, MIN_RATIO, 1 / MIN_RATIO)))


def divide_or_nan(numerator: Array, denominator: Array) -> Array:
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))


def compute_isi(G: Array) -> tuple[Array, Array]:
    """For each source: its output, and that output's energy off the source's largest tap, over that tap's.

    The ratio is NaN for a source that has no output, or that does not reach it.
    """
    fractions = np.empty(G.shape[1:])
    _compute_peak_fractions(np.ascontiguousarray(G.transpose(1, 2, 0), np.result_type(G, float)), fractions)
    outputs = assign_outputs(fractions)
    peaks = [fractions.item(i, source) if i >= 0 else 0 for source, i in enumerate(outputs.tolist())]
    return outputs, np.array([(1 - peak) / peak if peak > MIN_RATIO else np.nan for peak in peaks])


@compiled
def _compute_peak_fractions(paths: Array, fractions: Array) -> None:
    """The energy of each path's largest tap, over that of its output. `paths` is outputs x sources x lags."""
    for i in range(len(paths)):
        total = 0.0
        for j in range(paths.shape[1]):
            peak = 0.0
            for lag in range(paths.shape[2]):
                energy = compute_power(paths[i, j, lag])
                total += energy
                peak = energy if energy > peak else peak
            fractions[i, j] = peak
        for j in range(paths.shape[1]):
            fractions[i, j] = fractions[i, j] / total if total else 0.0


def compute_amari_index(G: Array) -> float:
    """0 for a scaled permutation, and 1 when all paths are equal. A path's gain is its root energy."""
    if not G.any():
        return np.nan
    gains = np.sqrt((abs(G) ** 2).sum(axis=0))
    outputs = assign_outputs(divide_or_zero(gains, np.linalg.norm(gains, axis=1, keepdims=True)))
    gains, count = gains[outputs] * (outputs >= 0)[:, None], len(outputs)
    ratios = [divide_or_zero(gains.sum(axis), gains.max(axis)) for axis in (0, 1)]
    excess = sum((np.where(ratio == 0, count, ratio) - 1).sum() for ratio in ratios)
    return float(excess / (2 * count * max(count - 1, 1)))


def compute_sir(cross: Array, auto: Array, alignment: Alignment, lags: int) -> Array:
    """For each source: the energy of its output that it explains, over the further energy that the others do.

    A source explains what a filter of it can, with `lags` on each side of the output's delay. `cross` and
    `auto` are the outputs' and the sources' correlations with the sources, from `correlate`.
    The ratio is NaN for a silent source, a silent or missing output, or a source that has no interferer.
    """
    count, max_lag, taps = len(auto), cross.shape[2] // 2, np.arange(2 * lags + 1)
    gram = auto[:, :, max_lag + taps - taps[:, None]].transpose(0, 2, 1, 3).reshape(count * len(taps), -1)
    scale = divide_or_zero(np.ones(len(gram)), np.sqrt(gram.diagonal().real))
    gram = gram * scale * scale[:, None] + 1e-12 * np.eye(len(gram))
    sir = np.full(count, np.nan)
    is_active = alignment.source_energy > 0
    for source in np.flatnonzero(is_active & (alignment.outputs >= 0)) if is_active.sum() > 1 else ():
        output, delay = alignment.outputs[source], alignment.delays[source]
        r = cross[output][:, max_lag - delay - lags + taps].ravel() * scale
        spans = slice(source * len(taps), (source + 1) * len(taps)), slice(None)
        target, total = ((r[span] @ np.linalg.solve(gram[span, span], r[span].conj())).real for span in spans)
        sir[source] = target / max(total - target, MIN_RATIO * target) if total > 0 else np.nan
    return sir
