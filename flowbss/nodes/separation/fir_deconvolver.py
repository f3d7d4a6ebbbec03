"""Blind deconvolution of a whole recording, for a channel of any phase."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from flowbss.arrays import Array
from flowbss.compiler.simd import copy_padded
from flowbss.dsp.deconvolution.channel_model import refine_filters
from flowbss.dsp.deconvolution.extraction import Extractor, SourceEstimate
from flowbss.dsp.deconvolution.frames import extract_stationary_frames
from flowbss.dsp.delay_line import create_delay_line, push_sample
from flowbss.dsp.simd_kernels import matvec
from flowbss.errors import NodeError
from flowbss.node import Context, Node, Recording, Results
from flowbss.nodes import _deconvolution as deconvolution
from flowbss.parameters import Channels
from flowbss.plots import Bars, Plot, Responses
from flowbss.signals import Signal
from flowbss.state import Entries, State, rename_entries


class _AlignedInverse(Node):
    """Fitted FIR filters, whose outputs are aligned with their source's strongest path to the sensors."""

    role = "separator"
    outputs: ClassVar = {"output": "The sources."}
    fitted_shapes: ClassVar = {"taps": "n lags channels", "latency": "", **deconvolution.SUMMARY_SHAPES}

    order: int = Field(24, ge=1, le=2047, description="The filters' last lag: about 5 times the channel's.")

    def _align_taps(self, extractor: Extractor, sources: list[SourceEstimate], filters: list[Array]) -> State:
        arrivals, whitening = list(map(extractor.find_arrival, sources)), extractor.sensors.whitening
        latency = max(arrival.delay for arrival in arrivals)
        taps = np.zeros((len(sources), self.order + 1 + latency, whitening.shape[1]), whitening.dtype)
        for row, w, arrival in zip(taps, filters, arrivals, strict=True):
            row[latency - arrival.delay :][: len(w)] = arrival.phase * w @ whitening
        return deconvolution.summarize_sources(extractor, sources, taps=taps, latency=latency)

    def describe(self, context: Context) -> Signal:
        return context.input.mixed(len(context.fitted.taps))

    def latency(self, context: Context) -> int:
        return int(context.fitted.latency)

    def initial_state(self, context: Context) -> State:
        taps = context.fitted.taps.reshape(len(context.fitted.taps), -1)
        delay_line = create_delay_line(taps.shape[1], context.input.channels, taps.dtype)
        return State(delay_line=delay_line).add_transient(taps=copy_padded(taps, taps.dtype))

    def migrate_state(self, entries: Entries, version: int, context: Context) -> Entries:
        taps = entries["fitted.taps"]
        entries["fitted.taps"] = taps.reshape(len(taps), -1, context.input.channels)
        return rename_entries(entries, delay_line="line", power_fractions="shares", source_count="clear")

    def response(self, state: State, context: Context, lags: int) -> Array:
        return np.asarray(context.fitted.taps).swapaxes(0, 1)[:lags]


class FIRDeconvolver(_AlignedInverse):
    """Counts and recovers independent, white sources after an unknown channel of any phase.

    Each output is an FIR filter of all the sensors, fitted for maximum non-Gaussianity (the super-exponential
    method of Shalvi and Weinstein, with a score chosen for each source). Sources are extracted one at a
    time, each at its best delay, until the remainder is Gaussian.

    Outputs have unit power, come strongest first, and are aligned with their source's strongest path to the
    sensors. The fit omits silence. It stores 2^20 values from across the recording, or 320 samples for each
    tap of a filter if that is more, and needs 20 for each tap.

    Results: `count`; `shares`, each source's fraction of the sensors' power; and a `warning` if an output is
    not separated, or over 20% of the power is unexplained.

    Example:
        samples: 4000
        nodes:
          source: {type: Source, signal: binary, channels: 1}
          channel: {type: FIRChannel, taps: [0.4, 1, -0.3]}
          deconvolver: {type: FIRDeconvolver, order: 12}
        edges:
          - source -> channel -> deconvolver -> output
    """

    sources: Channels | Literal["auto", "all"] = Field(
        "auto", description="The source count, auto to estimate it, or all for one for each sensor."
    )

    def fit(self, context: Context, recording: Recording) -> State:
        chunks, channels = (x for (x,) in recording), context.input.channels
        extractor, sources = deconvolution.extract_sources(chunks, channels, self.order, self.sources)
        return self._align_taps(extractor, sources, [source.taps for source in sources])

    @staticmethod
    def step(state: State, x: Array, y: Array) -> None:
        matvec(y, state.taps, push_sample(state.delay_line, x))

    def results(self, state: State, context: Context) -> Results:
        return deconvolution.build_results(context.fitted)

    def plots(self, state: State, context: Context) -> list[Plot]:
        fractions, count = context.fitted.power_fractions, context.fitted.source_count
        return [Bars("Sources at the sensors", fractions, "Output", "Fraction of the power", count)]


class ChannelRefiner(_AlignedInverse):
    """Improves blind estimates of white sources, through a short model of their channel.

    A blind filter has an estimation error in every tap, which at a high SNR exceeds the noise. This node fits
    x = H(z) s + white noise, with only the statistically significant taps of H, and moves each filter
    towards that model's Wiener filter by James-Stein shrinkage. Where the model is wrong, the filter
    is unchanged. The outputs' scale and timing, and the fit's memory, are those of `FIRDeconvolver`.

    Example:
        samples: 4000
        nodes:
          source: {type: Source, signal: laplace, channels: 1}
          channel: {type: FIRChannel, taps: {0: [[0.4], [1]], 1: [[1], [-0.5]]}}
          noise: {type: NoiseAdder, snr_db: 20}
          deconvolver: {type: FIRDeconvolver, order: 12}
          refiner: {type: ChannelRefiner, order: 12}
        edges:
          - source -> channel -> noise -> refiner -> output
          - noise -> deconvolver -> refiner.estimates
    """

    inputs: ClassVar = {"input": "The sensors.", "estimates": "The sources, from a blind filter."}

    def fit(self, context: Context, recording: Recording) -> State:
        channels = context.input.channels
        deconvolution.check_tap_count(channels, self.order)
        frames = extract_stationary_frames(map(np.hstack, recording), channels, self.order)
        extractor = Extractor(frames[..., :channels], self.order)
        estimates = frames[:, extractor.frames.body, channels:].T
        if not estimates.any(axis=(1, 2)).all():
            raise NodeError("one of the estimates is constant. Remove that channel.", port="estimates")
        sources = [extractor.fit_signal(y) for y in estimates]
        filters = [source.taps for source in refine_filters(extractor.frames, sources)]
        return self._align_taps(extractor, sources, filters)

    @staticmethod
    def step(state: State, x: Array, estimates: Array, y: Array) -> None:
        matvec(y, state.taps, push_sample(state.delay_line, x))

    def plots(self, state: State, context: Context) -> list[Plot]:
        return [Responses("Inverse filter", self.response(state, context, state.delay_line.size), "W")]
