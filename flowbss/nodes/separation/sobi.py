"""Second-order blind identification."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from flowbss.arrays import Array
from flowbss.dsp.ica.joint_diagonalization import diagonalize_jointly
from flowbss.dsp.ica.lagged_covariance import find_equal_spectra, separate_segments, sum_lagged_products
from flowbss.dsp.training_set import SEGMENT_LENGTH, collect_training_segments, list_bad_intervals
from flowbss.errors import NodeError
from flowbss.node import Context, Recording, Results
from flowbss.nodes.separation._orthogonal import OrthogonalSeparator
from flowbss.state import State

Lag = Annotated[int, Field(ge=1, le=SEGMENT_LENGTH // 2)]
NO_SEPARATION = (
    "No separation: SOBI needs sources with different spectra, and each output has the same autocorrelation "
    "as another, so the outputs may be any mixture. For white sources, use ICAStage, FastICA or JADE. If the "
    "sources differ only at longer lags, raise lags."
)


class SOBI(OrthogonalSeparator):
    """Separates sources with different spectra, even Gaussian ones (Belouchrani and others).

    The recording is whitened to z. Jacobi rotations then find the unitary W that minimizes the off-diagonal
    energy of the matrices W R(p) W^H, where R(p) = E[z(k + p) z(k)^H] for each p in `lags`.

    Like a batch `ICAStage`, it ignores offset, scale, silence and clicks, and outputs components of zero mean
    and unit power, sorted by their power at the sensors. No lag spans an excluded sample.

    Results: `unmixing`, `mixing`, `mean`, `share` and `strongest`, as for `ICAStage`, and a `warning` if no
    component has a spectrum of its own, as with white sources.

    Example:
        samples: 2000
        nodes:
          source: {type: Source, signal: sine, channels: 2}
          channel: {type: FIRChannel, taps: [[1, 0.5], [0.3, 1]]}
          ica: {type: SOBI}
        edges:
          - source -> channel -> ica -> output
    """

    fitted_shapes: ClassVar = OrthogonalSeparator.fitted_shapes | {"unresolved": "n"}

    lags: Lag | Annotated[list[Lag], Field(min_length=1)] = Field(
        12, description="A list of lags, in samples, or the last of 1, 2, 3 and so on."
    )

    def list_lags(self) -> Sequence[int]:
        return range(1, self.lags + 1) if isinstance(self.lags, int) else sorted(set(self.lags))

    def fit(self, context: Context, recording: Recording) -> State:
        chunks, lags = (chunk for (chunk,) in recording), self.list_lags()
        segments = collect_training_segments(
            chunks, context.input.channels, list_bad_intervals(context.input)
        )
        x, lengths = np.concatenate(segments), [len(segment) for segment in segments]
        if max(lengths) <= lags[0]:
            raise NodeError(
                f"the shortest lag is {lags[0]}, and the longest usable segment has {max(lengths)} samples. "
                "Use shorter lags, or a longer recording.",
                parameter="lags",
            )

        def find_rotation(z: Array) -> tuple[Array, bool]:
            products = sum_lagged_products(separate_segments(z, lengths, lags[-1]), lags)
            return diagonalize_jointly(products, min_angle=0.01 / len(x) ** 0.5)

        fit = self.fit_rotation(x, context, find_rotation)
        is_unresolved = find_equal_spectra(separate_segments(fit.apply(x).T, lengths, lags[-1]), lags)
        return State(**fit._asdict(), unresolved=is_unresolved)

    def results(self, state: State, context: Context) -> Results:
        results = super().results(state, context)
        if state.unresolved.all():
            return results | {"warning": NO_SEPARATION}
        notes = [] if state.converged else ["The fit reached its sweep limit."]
        if count := len(indices := np.flatnonzero(state.unresolved)):
            subject = f"Components {', '.join(map(str, indices))}" if count < 9 else f"{count} components"
            notes.append(f"{subject} have similar spectra, and may be mixtures of one another.")
        return results | ({"note": " ".join(notes)} if notes else {})
