"""The checks and results that the deconvolving nodes share."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.deconvolution.extraction import Extractor, SourceEstimate
from flowbss.dsp.deconvolution.frames import extract_stationary_frames
from flowbss.errors import NodeError
from flowbss.node import Results
from flowbss.nodes._validation import check_rank
from flowbss.state import State

MAX_TAPS = 2048
"""Channels x lags in one filter. The time of a fit grows with its cube."""
MIN_EXPLAINED_FRACTION = 0.8
COLORED_ADVICE = "For colored sources use the graph unmix, or speech for talkers in a room."
FAILURE_CAUSES = (
    "may be Gaussian, not white, or more than the sensors, or need a longer recording or another order. "
    + COLORED_ADVICE
)
SUMMARY_SHAPES = {"power_fractions": "n", "source_count": ""}


def check_tap_count(channels: int, order: int) -> None:
    if (count := channels * (order + 1)) > MAX_TAPS:
        message = f"{channels} channels x {order + 1} lags make {count:,} taps. The limit is {MAX_TAPS:,}."
        raise NodeError(f"{message} Use a lower order or fewer channels.", parameter="order")


def extract_sources(
    chunks: Iterable[Array], channels: int, order: int, sources: int | Literal["auto", "all"]
) -> tuple[Extractor, list[SourceEstimate]]:
    check_tap_count(channels, order)
    extractor = Extractor(extract_stationary_frames(chunks, channels, order), order)
    rank = extractor.frames.channels
    count = None if sources == "auto" else rank if sources == "all" else sources
    check_rank(count or 0, rank, channels, "sources")
    return extractor, extractor.extract_sources(count)


def summarize_sources(extractor: Extractor, sources: list[SourceEstimate], **entries: object) -> State:
    fractions = np.array([extractor.find_arrival(source).power_fraction for source in sources])
    return State(power_fractions=fractions, source_count=sum(s.is_significant for s in sources), **entries)


def build_results(fitted: State) -> Results:
    count, fractions = int(fitted.source_count), fitted.power_fractions
    if not count:
        warning = "No separation: the output looks like Gaussian noise. The sources"
    elif count < len(fractions):
        outputs = f"the last {len(fractions) - count} of the {len(fractions)} outputs"
        warning = f"No separation in {outputs}, which look like Gaussian noise. Any further sources"
    elif fractions.sum() < MIN_EXPLAINED_FRACTION:
        warning = f"The outputs explain only {fractions.sum():.0%} of the sensors' power."
        warning += " The rest is noise, or other sources, which"
    else:
        return {"count": count, "shares": fractions}
    return {"count": count, "shares": fractions, "warning": f"{warning} {FAILURE_CAUSES}"}
