"""A maximum-likelihood fit of the whole recording."""

from typing import ClassVar

import numpy as np

from flowbss.dsp.ica.batch import fit_recording
from flowbss.dsp.training_set import collect_training_segments, list_bad_intervals
from flowbss.node import Context, Recording, Results
from flowbss.nodes.separation._instantaneous import BatchSeparator, build_diagnostics
from flowbss.nodes.separation.ica_stage._parameters import ICAParameters
from flowbss.state import Entries, State

CONVOLUTIVE_MIXTURE = (
    "The outputs still predict one another at other lags, so the mixture has delays or echoes, and no matrix "
    "separates it. Use the graph deconvolve for white sources, or speech for audio."
)


class BatchICA(BatchSeparator, ICAParameters):
    state_version = 2
    fitted_shapes: ClassVar = BatchSeparator.fitted_shapes | {
        "gaussian": "n",
        "detrended": "",
        "convolutive": "",
    }

    def fit(self, context: Context, recording: Recording) -> State:
        count, signal = self.count_components(context), context.input
        chunks = (chunk for (chunk,) in recording)
        segments = collect_training_segments(chunks, signal.channels, list_bad_intervals(signal))
        fit = fit_recording(segments, count, self.score, self.detrend, signal.sample_rate)
        unmixing = self.normalize_components(fit.unmixing, context)
        order = np.abs(unmixing.U @ fit.unmixing.A).argmax(axis=1)
        return State(
            **unmixing._asdict(),
            gaussian=fit.is_ambiguous[order],
            detrended=fit.is_detrended,
            convolutive=fit.is_convolutive,
        )

    def migrate_state(self, entries: Entries, version: int, context: Context) -> Entries:
        return entries | {"fitted.convolutive": np.array(False)}

    def results(self, state: State, context: Context) -> Results:
        results = super().results(state, context) | self.summarize_components(state, context)
        results |= {"detrended": state.detrended}
        if state.convolutive:
            return results | {"warning": CONVOLUTIVE_MIXTURE}
        return results | build_diagnostics(state.gaussian, state.converged)
