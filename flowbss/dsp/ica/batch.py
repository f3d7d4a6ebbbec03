"""The fit of a whole recording: by non-Gaussianity, high-passed if it drifts, and then by time structure."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.ica.coherence import detect_convolution
from flowbss.dsp.ica.drift import cancel_slow_leakage
from flowbss.dsp.ica.likelihood import normalize_rows
from flowbss.dsp.ica.prefiltering import fit_with_best_filter
from flowbss.dsp.ica.time_structure import refine_outputs
from flowbss.dsp.ica.unmixing import Unmixing
from flowbss.dsp.pca import compute_covariance, compute_principal_axes, remove_mean


class RecordingFit(NamedTuple):
    unmixing: Unmixing
    is_detrended: bool
    is_ambiguous: Array
    """For each component, whether neither its density nor its spectrum identifies it."""
    is_convolutive: bool


def fit_recording(
    segments: Sequence[Array],
    max_components: int,
    score: str = "auto",
    detrend: bool | Literal["auto"] = "auto",
    sample_rate: float | None = None,
) -> RecordingFit:
    """The independent components of segments of consecutive samples, up to their rank."""
    mean, centered = remove_mean(np.concatenate(segments))
    starts = np.cumsum([0, *map(len, segments[:-1])])
    principal = compute_principal_axes(compute_covariance(centered)).select_leading(max_components)
    fit = fit_with_best_filter((principal.whitening @ centered.T).T, starts, score, detrend, sample_rate)
    refinement = refine_outputs(fit.W @ fit.rows, starts, score)
    W = normalize_rows(cancel_slow_leakage(refinement.W @ fit.W @ fit.whitening, len(centered)))
    A = principal.axes * np.sqrt(principal.variances) @ np.linalg.inv(W)
    unmixing = Unmixing(mean, W @ principal.whitening, A, fit.converged)
    is_convolutive = detect_convolution(refinement.y, refinement.coherence, sample_rate)
    return RecordingFit(unmixing, fit.time_constant is not None, refinement.is_ambiguous, is_convolutive)
