"""Base classes for the separators of instantaneous mixtures."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from flowbss.arrays import Array
from flowbss.dsp.gaussianity import NO_SEPARATION
from flowbss.dsp.ica.unmixing import Unmixing
from flowbss.dsp.pca import compute_leading_phases, subtract_row
from flowbss.dsp.ring_buffer import append_rows, create_ring_buffer, get_last_rows
from flowbss.errors import NodeError
from flowbss.io import write_array
from flowbss.metadata import MixingModel
from flowbss.node import Context, Node, Results
from flowbss.nodes._validation import check_rank, check_source_count
from flowbss.parameters import Channels, FilePath
from flowbss.plots import Components, Plot
from flowbss.signals import Signal, get_mixing_model
from flowbss.state import State

MAX_TRACE_VALUES = 2**21
"""The report shows the end of the output, up to this many values."""


class InstantaneousSeparator(Node):
    """Outputs z = U (y - mean). The state has `mean`, `U` and, unless `compute_mixing` derives it, `A`."""

    role = "separator"
    outputs: ClassVar = {"output": "The components."}
    output_parameters = ("save_mixing", "save_unmixing")

    sources: Channels | Literal["all"] = Field(
        "all", description="The output count. That many leading principal components are separated."
    )
    min_sensors: Channels = Field(1, description="Reject a recording with fewer channels.")
    save_mixing: FilePath | None = Field(None, description="A file for the mixing matrix.")
    save_unmixing: FilePath | None = Field(None, description="A file for the unmixing matrix.")

    def count_components(self, context: Context) -> int:
        """The requested output count, after checking the sensor count."""
        if (sensor_count := len(get_mixing_model(context.input).sensors)) < self.min_sensors:
            raise NodeError(
                f"the recording has {sensor_count} channel{'s' * (sensor_count > 1)}, and separation needs "
                f"at least {self.min_sensors}: one for each source. Use a recording with more channels.",
                port="input",
            )
        count = context.input.channels if self.sources == "all" else self.sources
        check_source_count(count, context.input.channels, "sources")
        return count

    def describe(self, context: Context) -> Signal:
        return context.input.mixed(self.count_components(context))

    def process(self, state: State, context: Context, y: Array) -> Array:
        return np.asarray(subtract_row(y, state.mean) @ state.U.T, y.dtype)

    def response(self, state: State, context: Context, lags: int) -> Array:
        return np.asarray(state.U[None])

    def compute_mixing(self, state: State) -> Array:
        return np.asarray(state.A)

    def build_mixing_model(self, state: State, context: Context) -> MixingModel:
        return get_mixing_model(context.input).append_stage(
            "IC", state.U, self.compute_mixing(state), state.mean
        )

    def results(self, state: State, context: Context) -> Results:
        model = self.build_mixing_model(state, context)
        return {"unmixing": model.unmixing, "mixing": model.mixing, "mean": model.mean}

    def summarize_components(self, state: State, context: Context) -> Results:
        """For components of unit power: each one's fraction of the sensors' power, and strongest sensor."""
        model = self.build_mixing_model(state, context)
        powers = np.abs(model.mixing) ** 2
        strongest = [model.sensors[index] for index in powers.argmax(axis=0)]
        return {"share": powers.sum(axis=0) / (powers.sum() or 1), "strongest": strongest}

    def write_files(self, state: State, context: Context) -> None:
        model = self.build_mixing_model(state, context)
        if self.save_mixing:
            write_array(self.save_mixing, model.mixing, model.sensors, model.components)
        if self.save_unmixing:
            write_array(self.save_unmixing, model.unmixing, model.components, model.sensors)

    def plot_components(self, traces: Array, state: State, context: Context) -> list[Plot]:
        model, rate = self.build_mixing_model(state, context), context.input.sample_rate
        return [Components("Components", traces, rate, model.mixing, model.sensors)] if len(traces) else []


class BatchSeparator(InstantaneousSeparator):
    """Applies a fixed matrix. A subclass defines `fit`, and returns the fields of a normalized `Unmixing`."""

    fitted_shapes: ClassVar = {"mean": "channels", "U": "n channels", "A": "channels n", "converged": ""}

    def normalize_components(self, fit: Unmixing, context: Context) -> Unmixing:
        """Check the rank, sort by power at the sensors, and make each largest sensor weight positive."""
        if self.sources != "all":
            check_rank(self.sources, len(fit.U), context.input.channels, "sources")
        weights = get_mixing_model(context.input).mixing @ fit.A
        order, phases = np.argsort(-np.linalg.norm(weights, axis=0)), compute_leading_phases(weights)
        return fit._replace(U=(fit.U * phases[:, None])[order], A=(fit.A / phases)[:, order])

    def describe(self, context: Context) -> Signal:
        return context.input.describe_components(self.build_mixing_model(context.fitted, context))

    def initial_state(self, context: Context) -> State:
        count = len(context.fitted.U)
        length = min(context.samples or MAX_TRACE_VALUES, MAX_TRACE_VALUES // count)
        traces = create_ring_buffer(length, count, context.input.dtype)
        return State().add_transient(**vars(context.fitted), traces=traces)

    def process(self, state: State, context: Context, y: Array) -> Array:
        append_rows(state.traces, z := super().process(state, context, y))
        return z

    def plots(self, state: State, context: Context) -> list[Plot]:
        return self.plot_components(get_last_rows(state.traces), state, context)


def build_diagnostics(is_gaussian: Array, converged: bool = True) -> Results:
    """The warning or note of a separator that relies on non-Gaussian sources."""
    if is_gaussian.all():
        return {"warning": NO_SEPARATION}
    notes = [] if converged else ["The fit reached its iteration limit, so weak components may be inexact."]
    if (count := len(indices := np.flatnonzero(is_gaussian))) > 1:
        subject = f"Components {', '.join(map(str, indices))}" if count < 9 else f"{count} components"
        notes.append(f"{subject} are close to Gaussian, and may be mixtures of one another.")
    return {"note": " ".join(notes)} if notes else {}
