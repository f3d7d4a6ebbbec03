"""Measures of the global response, at the end of the run and at regular samples during it."""

import math
from contextlib import suppress

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.scoring.curve import MAX_POINTS
from flowbss.dsp.scoring.measures import compute_amari_index, compute_isi, convert_to_db
from flowbss.dsp.systems import count_significant_lags
from flowbss.errors import NodeError
from flowbss.node import Context, Results
from flowbss.nodes.metrics.metric._parameters import MetricParameters
from flowbss.plots import Curves, Plot, Responses
from flowbss.state import Entries, State

DEFAULT_MAX_POINTS = 40
"""Without an explicit `window`. Each point solves the whole path, which costs far more than an MSE's."""
MIN_PLOTTED_AMPLITUDE = 1e-2


class ResponseMeasure(MetricParameters):
    """`state.curve` has a row of scores at each multiple of `state.window`, in samples of the sources."""

    state_version = 2
    undefined_cause = "the response from the reference is zero, or there is no output for it"

    def count_scores(self, context: Context) -> int:
        raise NotImplementedError

    def compute_scores(self, G: Array) -> Array:
        raise NotImplementedError

    def build_results(self, G: Array, initial_scores: Array, curve: Array) -> Results:
        raise NotImplementedError

    def plot_curve(self, indices: Array, curve: Array, context: Context) -> Curves:
        raise NotImplementedError

    def compute_response(self, context: Context, is_initial: bool = False) -> Array:
        # The field's default stays 50, for SIR and so that stored graphs still match.
        lags = self.lags + 1 if "lags" in self.model_fields_set else None
        return context.compute_response("reference", "input", lags, is_initial)

    def initial_state(self, context: Context) -> State:
        scores = self._score_response(context, is_initial=True)
        return State(initial_scores=scores, curve=np.zeros((0, len(scores))), window=self.window, count=0)

    def migrate_state(self, entries: Entries, version: int, context: Context) -> Entries:
        scores = self.compute_scores(entries["initial_response" if version else "first"])
        state = State(initial_scores=scores, curve=np.zeros((0, len(scores))), window=self.window)
        return state.export_entries() | {"count": entries["count"]}

    def process(self, state: State, context: Context, y: Array, s: Array) -> None:
        state.count += len(y)

    def choose_observation_period(self, sample_count: int) -> int:
        max_points = MAX_POINTS if "window" in self.model_fields_set else DEFAULT_MAX_POINTS
        period = self.window
        while sample_count > max_points * period:
            period *= 2
        return period

    def observe_graph(self, state: State, context: Context, clock: int, period: int) -> None:
        if clock % (window := max(period, state.window)) == 0:
            state.curve, state.window = _resample_curve(state, window, clock // window), window
            state.curve[-1] = self._score_response(context)

    def compute_results(self, state: State, context: Context) -> Results:
        try:
            G = self.compute_response(context)
        except NodeError as error:
            return {
                self.score_key: None,
                "note": f"No value: {error}. Use the measure mse or sir.",
            }
        indices, curve = self._complete_curve(state, context, G)
        return self.build_results(G, state.initial_scores, curve) | {"curve_window": int(indices[0])}

    def plots(self, state: State, context: Context) -> list[Plot]:
        with suppress(NodeError):
            indices, curve = self._complete_curve(state, context, G := self.compute_response(context))
            lag_count = self.lags + 1
            if "lags" not in self.model_fields_set:
                lag_count = max(lag_count, count_significant_lags(G, MIN_PLOTTED_AMPLITUDE))
            G = np.pad(G[:lag_count], [(0, max(lag_count - len(G), 0)), (0, 0), (0, 0)])
            return [
                self.plot_curve(np.append(0, indices), np.vstack([state.initial_scores, curve]), context),
                Responses("The global response G(z) = W(z) H(z)", G),
            ]
        return []

    def _score_response(self, context: Context, is_initial: bool = False) -> Array:
        with suppress(NodeError):
            return self.compute_scores(self.compute_response(context, is_initial))
        return np.full(self.count_scores(context), np.nan)

    def _complete_curve(self, state: State, context: Context, G: Array) -> tuple[Array, Array]:
        """The points' sample indices and scores. The last point is the present."""
        rate = context.input.relative_rate
        clock = max(math.ceil(state.count / rate), 1)
        window = max(self.choose_observation_period(clock), state.window)
        curve = _resample_curve(state, window, -(-clock // window))
        curve[-1] = self.compute_scores(G)
        return np.minimum(np.arange(1, len(curve) + 1) * math.ceil(window * rate), state.count), curve


class ISI(ResponseMeasure):
    def count_scores(self, context: Context) -> int:
        return context.inputs["reference"].channels

    def compute_scores(self, G: Array) -> Array:
        return compute_isi(G)[1]

    def build_results(self, G: Array, initial_scores: Array, curve: Array) -> Results:
        outputs, ratios = compute_isi(G)
        return {
            "db": convert_to_db(ratios),
            "mean_db": _compute_mean_db(ratios),
            "initial_db": _compute_mean_db(initial_scores),
            "outputs": outputs,
            "curve_db": convert_to_db(curve),
        }

    def plot_curve(self, indices: Array, curve: Array, context: Context) -> Curves:
        labels = tuple(f"source {label}" for label in context.inputs["reference"].labels)
        return Curves("Intersymbol interference", indices, convert_to_db(curve), "Sample", "dB", labels)


class AmariIndex(ResponseMeasure):
    score_key = "index"

    def count_scores(self, context: Context) -> int:
        return 1

    def compute_scores(self, G: Array) -> Array:
        return np.array([compute_amari_index(G)])

    def build_results(self, G: Array, initial_scores: Array, curve: Array) -> Results:
        return {"index": curve[-1].item(), "initial_index": initial_scores.item(), "curve": curve[:, 0]}

    def plot_curve(self, indices: Array, curve: Array, context: Context) -> Curves:
        return Curves("Amari index", indices, curve, "Sample", "Index")


def _resample_curve(state: State, window: int, point_count: int) -> Array:
    """The curve at a multiple of its window, with NaN for the points that were not observed."""
    step = window // state.window
    points = state.curve[step - 1 :: step][:point_count]
    curve = np.full((point_count, points.shape[1]), np.nan)
    curve[: len(points)] = points
    return curve


def _compute_mean_db(ratios: Array) -> float:
    """Over the sources that have a value."""
    defined = ratios[~np.isnan(ratios)]
    return float(convert_to_db(np.asarray(defined.mean()))) if len(defined) else math.nan
