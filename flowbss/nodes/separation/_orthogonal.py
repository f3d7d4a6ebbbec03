"""Base classes for the batch separators that whiten, and then rotate."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.gaussianity import find_gaussian_outputs
from flowbss.dsp.ica.unmixing import Unmixing
from flowbss.dsp.pca import compute_covariance, compute_principal_axes, remove_mean
from flowbss.dsp.training_set import collect_training_samples, list_bad_intervals
from flowbss.node import Context, Recording, Results
from flowbss.nodes.separation._instantaneous import BatchSeparator, build_diagnostics
from flowbss.state import State

MAX_TEST_SAMPLES = 2**14
"""The outputs are tested on this many samples first, which is enough for most sources."""


class OrthogonalSeparator(BatchSeparator):
    def fit_rotation(
        self, x: Array, context: Context, find_rotation: Callable[[Array], tuple[Array, bool]]
    ) -> Unmixing:
        """`find_rotation` maps white rows to a unitary matrix, and whether its search converged."""
        mean, centered = remove_mean(x)
        principal = compute_principal_axes(compute_covariance(centered))
        principal = principal.select_leading(self.count_components(context))
        W, converged = find_rotation(principal.whitening @ centered.T)
        A = principal.axes * np.sqrt(principal.variances) @ W.conj().T
        return self.normalize_components(Unmixing(mean, W @ principal.whitening, A, converged), context)

    def results(self, state: State, context: Context) -> Results:
        return super().results(state, context) | self.summarize_components(state, context)


class NonGaussianSeparator(OrthogonalSeparator):
    """Ignores the order of the samples. A subclass defines `find_rotation`."""

    fitted_shapes: ClassVar = BatchSeparator.fitted_shapes | {"gaussian": "n"}

    def find_rotation(self, z: Array) -> tuple[Array, bool]:
        raise NotImplementedError

    def fit(self, context: Context, recording: Recording) -> State:
        chunks = (chunk for (chunk,) in recording)
        x = collect_training_samples(chunks, context.input.channels, list_bad_intervals(context.input))
        fit = self.fit_rotation(x, context, self.find_rotation)
        is_gaussian = find_gaussian_outputs(fit.apply(x[:MAX_TEST_SAMPLES]))
        if len(x) > MAX_TEST_SAMPLES and is_gaussian.any():
            is_gaussian &= find_gaussian_outputs(fit.apply(x))
        return State(**fit._asdict(), gaussian=is_gaussian)

    def results(self, state: State, context: Context) -> Results:
        return super().results(state, context) | build_diagnostics(state.gaussian, state.converged)
