"""Source counting by the eigenvalues of the covariance, and dimension reduction."""

from collections.abc import Iterator
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from flowbss.arrays import Array
from flowbss.dsp import pca
from flowbss.dsp.screening import select_rows
from flowbss.dsp.source_count import count_sources
from flowbss.dsp.training_set import collect_training_samples, list_bad_intervals
from flowbss.errors import NodeError
from flowbss.node import Context, Node, Recording, Results
from flowbss.nodes._validation import check_rank, check_source_count
from flowbss.parameters import Channels
from flowbss.plots import Bars, Plot
from flowbss.signals import Signal, get_mixing_model
from flowbss.state import Entries, State, rename_entries

EXCERPT_LENGTH = 8192
"""The sample count for testing whether a weak component is Gaussian."""


class PCACounter(Node):
    """Counts the sources by the eigenvalues of the covariance, and can keep the leading principal components.

    The count is the smallest k for which the covariance is A A^H + Psi within its sampling error, where A has
    k columns and the noise Psi is diagonal: equal on all sensors, proportional to their power or, if there
    are enough sensors to identify it, arbitrary. The other components are the noise floor. It must be
    Gaussian, apart from delayed copies of the sources, unless its flatness alone is conclusive. A floor that
    is colored, or uneven as after a decorrelator, must also lie below a gap. With no floor, the count is the
    rank: constant, duplicated and average-referenced channels add none. White noise alone has the count 0.

    Without `keep` the input passes unchanged. With it the node first fits at most 2^18 samples and 2^24
    values from across the recording, without silence and clicks, and outputs zero-mean principal components.
    If the count is 0, `auto` keeps them all.

    Results: `count`, and `eigenvalues`, largest first.

    Example:
        samples: 2000
        nodes:
          source: {type: Source, signal: binary, channels: 2}
          channel: {type: FIRChannel, taps: [[1, 0.5], [0.3, 1], [0.7, -0.6]]}
          noise: {type: NoiseAdder, snr_db: 20}
          counter: {type: PCACounter, keep: auto}
        edges:
          - source -> channel -> noise -> counter -> output
    """

    role = "measure"
    outputs: ClassVar = {"output": "The input, or with `keep` its principal components."}

    start: int = Field(0, ge=0, description="The index of the first sample to analyze.")
    keep: Channels | Literal["auto", "all"] | None = Field(
        None, description="The output count: an integer, auto for the source count, or all for the rank."
    )

    def select_algorithm(self) -> type[Node]:
        return _StreamingCounter if self.keep is None else _BatchProjector

    def plots(self, state: State, context: Context) -> list[Plot]:
        if (results := self.results(state, context))["count"] is None:
            return []
        return [
            Bars("Eigenvalue spread", results["eigenvalues"], "Component", "Eigenvalue", results["count"])
        ]

    def _explain_short_run(self, sample_count: int) -> str:
        return f"The run ended after {sample_count:,} samples, and start is {self.start:,}."


class _StreamingCounter(PCACounter):
    """Accumulates the covariance, and counts at the end."""

    state_version = 2

    def initial_state(self, context: Context) -> State:
        n, dtype = context.input.channels, context.input.double
        excerpt, products = np.zeros((EXCERPT_LENGTH, n), dtype), np.zeros((n, n), dtype)
        state = State(sample_count=0, excerpt=excerpt, sums=np.zeros(n, dtype), products=products)
        return state.add_transient(estimate=None, estimate_length=0)

    def migrate_state(self, entries: Entries, version: int, context: Context) -> Entries:
        entries = rename_entries(entries, sample_count="seen", excerpt="first")
        padding = (0, EXCERPT_LENGTH - len(entries["excerpt"])), (0, 0)
        return entries | {"excerpt": np.pad(entries["excerpt"], padding)}

    def describe(self, context: Context) -> Signal:
        return context.input.mark_unmodified()

    def process(self, state: State, context: Context, x: Array) -> Array:
        analyzed = x[max(self.start - state.sample_count, 0) :]
        unfilled = state.excerpt[max(state.sample_count - self.start, 0) :][: len(analyzed)]
        unfilled[:] = analyzed[: len(unfilled)]
        state.sample_count += len(x)
        # Relative to the first sample, so that an offset costs no precision.
        pca.add_moments(analyzed, state.excerpt[0], state.sums, state.products)
        return x

    def response(self, state: State, context: Context, lags: int) -> Array:
        return np.eye(context.input.channels)[None]

    def results(self, state: State, context: Context) -> Results:
        if (length := state.sample_count - self.start) <= 0:
            note = f"No count. {self._explain_short_run(state.sample_count)}"
            return {"count": None, "eigenvalues": None, "note": note}
        if state.estimate_length != length:  # Results and plots share it.
            state.estimate, state.estimate_length = self._estimate_count(state, length), length
        count, variances = state.estimate
        return _build_results(count, variances, context)

    @staticmethod
    def _estimate_count(state: State, length: int) -> tuple[int, Array]:
        """The source count and the eigenvalues."""
        mean = state.sums / length
        principal = pca.compute_principal_axes(state.products / length - np.outer(mean, mean.conj()))
        excerpt = state.excerpt[:length]
        is_nonzero = np.abs(excerpt) @ np.ones(len(mean)) > 0  # Digital silence is not Gaussian.
        excerpt = select_rows(excerpt, is_nonzero) if is_nonzero.any() else excerpt
        return count_sources(principal, length, excerpt), principal.variances


class _BatchProjector(PCACounter):
    """Fits the principal axes, and projects onto the leading ones."""

    fitted_shapes: ClassVar = {"mean": "channels", "projection": "n channels", "axes": "channels n"} | {
        "variances": "rank",
        "count": "",
    }

    def fit(self, context: Context, recording: Recording) -> State:
        channels = context.input.channels
        if isinstance(self.keep, int):
            check_source_count(self.keep, channels, "keep")
        excluded = [
            (start - self.start, stop - self.start) for start, stop in list_bad_intervals(context.input)
        ]
        mean, centered = pca.remove_mean(
            collect_training_samples(self._skip_to_start(recording), channels, excluded)
        )
        principal = pca.compute_principal_axes(pca.compute_covariance(centered))
        count = count_sources(principal, len(centered), centered[-2 * EXCERPT_LENGTH :])
        rank = len(principal.variances)
        keep = self.keep if isinstance(self.keep, int) else count if self.keep == "auto" and count else rank
        check_rank(keep, rank, channels, "keep")
        _, projection, axes = principal.select_leading(keep)
        return State(mean=mean, projection=projection, axes=axes, variances=principal.variances, count=count)

    def _skip_to_start(self, recording: Recording) -> Iterator[Array]:
        sample_count = 0
        for (x,) in recording:
            yield x[max(self.start - sample_count, 0) :]
            sample_count += len(x)
        if 0 < sample_count <= self.start:
            raise NodeError(f"{self._explain_short_run(sample_count)} Lower start.", parameter="start")

    def describe(self, context: Context) -> Signal:
        fitted = context.fitted
        model = get_mixing_model(context.input).append_stage(
            "PC", fitted.projection, fitted.axes, fitted.mean
        )
        return context.input.describe_components(model)

    def initial_state(self, context: Context) -> State:
        return State().add_transient(**vars(context.fitted))

    def process(self, state: State, context: Context, x: Array) -> Array:
        return np.asarray(pca.subtract_row(x, state.mean) @ state.projection.T, x.dtype)

    def response(self, state: State, context: Context, lags: int) -> Array:
        return np.asarray(state.projection[None])

    def results(self, state: State, context: Context) -> Results:
        return _build_results(state.count, state.variances, context)


def _build_results(count: int, variances: Array, context: Context) -> Results:
    return {"count": count, "eigenvalues": np.pad(variances, (0, context.input.channels - len(variances)))}
