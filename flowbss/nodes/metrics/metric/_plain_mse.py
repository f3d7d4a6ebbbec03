"""The mean squared error with no fitted order, delay or gain."""

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.scoring.curve import add_errors, compute_mean_errors, create_curve, extend_curve
from flowbss.dsp.scoring.measures import MIN_RATIO, convert_to_db, divide_or_nan
from flowbss.node import Context, Results
from flowbss.nodes.metrics.metric._mse import plot_curve
from flowbss.nodes.metrics.metric._parameters import MetricParameters
from flowbss.plots import Plot
from flowbss.state import State


class PlainMSE(MetricParameters):
    def initial_state(self, context: Context) -> State:
        errors, energies = np.zeros((2, context.input.channels))
        return State(curve=create_curve(self.window, len(errors)), errors=errors, energies=energies, count=0)

    def process(self, state: State, context: Context, y: Array, s: Array) -> None:
        curve, dtype = state.curve, np.result_type(y, s, float)
        y, s = np.array(y.T, dtype, order="C"), np.array(s.T, dtype, order="C")
        extend_curve(curve, state.count + y.shape[1])
        for i in range(len(y)):
            add_errors(state.count, y[i], s[i], 1.0, 1.0, curve.window, curve.errors[i], curve.counts[i])
        scored = slice(max(self.start - state.count, 0), None)
        for total, x in (state.errors, y[:, scored] - s[:, scored]), (state.energies, s[:, scored]):
            total += np.vecdot(x, x).real
        state.count += y.shape[1]

    def compute_results(self, state: State, context: Context) -> Results:
        return {
            "db": self._convert_to_db(state.errors / (state.count - self.start), state),
            "relative_db": convert_to_db(divide_or_nan(state.errors, state.energies)),
            "curve_db": self._convert_to_db(compute_mean_errors(state.curve), state),
        }

    def plots(self, state: State, context: Context) -> list[Plot]:
        return [
            plot_curve(
                self._convert_to_db(compute_mean_errors(state.curve), state), state.curve, state, context
            )
        ]

    def _convert_to_db(self, errors: Array, state: State) -> Array:
        """The floor is relative to the reference's power, so that it holds in any unit."""
        floor = MIN_RATIO * state.energies / max(state.count - self.start, 1)
        errors = np.maximum(errors, floor)
        return np.asarray(10 * np.log10(np.where(errors > 0, errors, np.nan)))
