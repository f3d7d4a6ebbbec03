"""One fit of the causal deconvolver, whose outputs keep their order, phase and delay."""

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.deconvolution.block_filter import filter_rows
from flowbss.dsp.deconvolution.channel_model import refine_filters
from flowbss.dsp.deconvolution.extraction import Extractor, SourceEstimate
from flowbss.dsp.deconvolution.frames import extract_stationary_frames
from flowbss.dsp.ring_buffer import get_last_rows
from flowbss.errors import SignalError
from flowbss.state import State

MIN_COHERENCE = 0.8
"""An output keeps its delay if this fraction of its power is already the source."""
MAX_EXPLAINED, EM_ITERATIONS = 0.95, 10
"""A fit is repeated, so it spends less time than a batch fit on weak sources and on the channel model."""


def drop_filters(s: State, mask: Array) -> None:
    """These outputs return to the estimates."""
    s.taps[mask], s.estimate_weights[mask], s.miss_counts[mask], s.power_fractions[mask] = 0, 1, 0, 0
    s.gradient_sums[:, mask], s.gradient_moments[:, :, mask] = 0, 0


def refit_filters(s: State, length: int, should_search: bool) -> bool:
    """Fit the last `length` samples, from the current filters. False if they are too few to improve those."""
    try:
        frames = extract_stationary_frames([get_last_rows(s.history, length)], s.x.shape[1], s.order)
    except SignalError:
        return False
    extractor = Extractor(frames, s.order)
    sources = [_update_source(extractor, s, int(index)) for index in np.flatnonzero(s.taps.any(axis=1))]
    if length < len(s.history.rows) and not all(source.is_significant for source in sources):
        return False
    sources = [source for source in sources if source.is_significant]
    sources = extractor.extend_sources(
        sources, 0, len(s.taps) if should_search else len(sources), MAX_EXPLAINED
    )
    drop_filters(s, np.ones(len(s.taps), bool))
    if sources := [source for source in sources if source.is_significant]:
        _install_filters(s, extractor, sources)
    return True


def _update_source(extractor: Extractor, s: State, index: int) -> SourceEstimate:
    sensors = extractor.sensors
    taps = s.taps[index].reshape(s.order + 1, -1)[::-1] @ (sensors.axes * np.sqrt(sensors.variances))
    source = extractor.iterate_filter(extractor.whiten_taps(taps), s.exponents[index])
    return extractor.optimize_delay(source) if source.is_significant else source


def _convert_taps(extractor: Extractor, taps: Array) -> Array:
    """From ... x lags x whitened channels to rows of stacked sensors, oldest first."""
    return np.reshape(taps[..., ::-1, :] @ extractor.sensors.whitening, (*taps.shape[:-2], -1))


def _filter_block(s: State, extractor: Extractor, sources: list[SourceEstimate]) -> Array:
    return filter_rows(s.x, _convert_taps(extractor, np.array([source.taps for source in sources])))


def _correlate_outputs(s: State, z: Array) -> Array:
    """Normalized, as sources x outputs x lags. Lag p means y(k) = z(k - p), and negative lags come last."""
    size, lags = 2 * len(s.y), np.r_[: s.order + s.delay + 1, -s.order : 0]
    z, y = z[:, -len(s.y) :], s.y.T
    spectra = [np.fft.fft(v / np.linalg.norm(v, axis=1, keepdims=True).clip(1e-150), size) for v in (z, y)]
    correlation = np.array([np.fft.ifft(row.conj() * spectra[1])[:, lags] for row in spectra[0]])
    return correlation if np.iscomplexobj(z) else correlation.real


def _install_filters(s: State, extractor: Extractor, sources: list[SourceEstimate]) -> None:
    """Each source replaces the output that it resembles most."""
    correlation = _correlate_outputs(s, _filter_block(s, extractor, sources))
    coherence = abs(correlation).max(axis=2) ** 2
    assignments = {}
    for _ in range(min(coherence.shape)):
        row, index = divmod(int(coherence.argmax()), coherence.shape[1])
        arrival = extractor.find_arrival(sources[row])
        s.power_fractions[index] = arrival.power_fraction
        lag = int(abs(correlation[row, index]).argmax())
        if coherence[row, index] < MIN_COHERENCE:
            lag = max(s.delay - arrival.delay, 0)
        elif lag > s.order + s.delay:  # The best filter is later than the output, so use an earlier one.
            w = extractor.solve_delayed_filters(sources[row].correlation)[lag - s.order - s.delay - 1]
            sources[row], lag = extractor.iterate_filter(w, sources[row].target.exponent), 0
        assignments[row], coherence[row], coherence[:, index] = (index, lag), -1, -1

    sources, lag_count = refine_filters(extractor.frames, sources, EM_ITERATIONS), s.order + 1
    basis = _convert_taps(extractor, extractor.basis.T.reshape(-1, lag_count, extractor.frames.channels))
    s.basis[...], s.whitened_taps[...] = 0, 0
    s.basis[:, : len(basis)] = basis.T.conj()
    signals = _filter_block(s, extractor, sources)
    for row, (index, padding) in assignments.items():
        source, z = sources[row], signals[row, : signals.shape[1] - padding][-len(s.y) :]
        phase = np.sign(np.vdot(z, s.y[:, index])) or 1
        s.taps[index], s.paddings[index] = phase * _convert_taps(extractor, source.taps), padding
        s.whitened_taps[index, : len(basis)] = phase * extractor.whiten_taps(source.taps)
        s.exponents[index], s.noise_powers[index] = source.target.exponent, source.target.noise_power
        # James-Stein shrinkage: an estimate that is within the filter's error of it is the better one.
        distance = np.mean(abs(phase * z - s.estimates[: len(z), index]) ** 2)
        s.estimate_weights[index] = source.error / max(source.error, distance, 1e-300)
