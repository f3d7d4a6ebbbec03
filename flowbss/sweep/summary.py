"""Each variant's statistics over its seeds, and the report."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from flowbss.arrays import Array
from flowbss.errors import InputError, suggest_name
from flowbss.filesystem import write_file
from flowbss.sweep.grid import Labels
from flowbss.sweep.output_directory import Journal
from flowbss.sweep.records import STATUSES, Curve, Record, decode_points
from flowbss.sweep.variants import Variant
from flowbss.visualization.sweep_summary import QuantileCurve, Statistics, Summary, VariantSummary

CURVE_SEED_COUNT = 100
"""Curves are stored only for the first seeds."""
QUANTILES = (0.1, 0.5, 0.9)


def check_rank(rank: str | None, variants: list[Variant]) -> None:
    """A node's results are known only after a run, but its name can be checked before."""
    nodes = {name: None for variant in variants for name in variant.graph.nodes}
    name, _, result = (rank or "").partition(".")
    if rank and rank != "seconds" and (name not in nodes or not result):
        hint = "" if name in nodes else f" {suggest_name(name, nodes)}"
        raise InputError(f"can't rank by '{rank}': give NODE.RESULT, such as mse.db, or seconds.{hint}")


def summarize_runs(
    journal: Journal, keys: tuple[str, ...], variants: list[Variant], rank: str | None, highest: bool | None
) -> Summary:
    summaries = [_summarize_variant(item.labels, journal.read_records(item.labels)) for item in variants]
    columns = {column: None for summary in summaries for column in summary.results}
    nodes = {name: node for variant in variants for name, node in variant.graph.nodes.items()}
    if rank is None:
        metrics = [name for name, node in nodes.items() if not (node.outputs or node.is_sink)]
        metrics.sort(key=lambda name: nodes[name].is_higher_better() is None)
        rank = next((key for name in metrics for key in columns if key.startswith(f"{name}.")), None)
    elif rank not in columns and columns.keys() - {"seconds"}:
        hint = suggest_name(rank, columns)
        raise InputError(f"no run has a number '{rank}' to rank by. {hint} The runs are kept.")
    if highest is None:
        highest = bool((node := nodes.get((rank or "").partition(".")[0])) and node.is_higher_better())
    return Summary(variants[0].graph.name, keys, summaries, rank, highest)


def write_report(directory: Path, summary: Summary, journal: Journal) -> dict[str, dict[str, Array]]:
    """Returns the numbers behind each plot."""
    from flowbss.visualization import sweep_report

    best = {variant.labels for variant in summary.ranked[: sweep_report.MAX_LINES]}
    curves = compute_quantile_curves(journal, [labels for labels in summary.labels if labels in best])
    images = list(sweep_report.render_images(summary, curves))
    for name, content in sweep_report.render_files(summary, images).items():
        write_file(directory / name, content)
    return {image.name: image.table for image in images}


def compute_quantile_curves(journal: Journal, variants: Iterable[Labels]) -> Iterator[QuantileCurve]:
    for labels in variants:
        groups: dict[str, list[Curve]] = defaultdict(list)
        for record in islice(
            (run for run in journal.read_records(labels) if run["curves"]), CURVE_SEED_COUNT
        ):
            for curve in record["curves"]:
                groups[curve["title"]].append(curve)
        for title, (first, *others) in groups.items():
            x, y = decode_points(first)
            lines = np.array([y, *(np.interp(x, *decode_points(curve)) for curve in others)])
            if (is_finite := np.isfinite(lines).all(0)).any():
                lines = lines[:, is_finite].astype(float)
                quantiles, mean = np.quantile(lines, QUANTILES, axis=0), lines.mean(axis=0)
                if "dB" in first["y_label"]:  # An ensemble average is of powers, not of their logarithms.
                    mean = 10 * np.log10((10 ** (lines / 10)).mean(axis=0))
                yield QuantileCurve(
                    title, labels, x[is_finite], quantiles, mean, first["x_label"], first["y_label"]
                )


def _summarize_variant(labels: Labels, records: Iterable[Record]) -> VariantSummary:
    counts, message = dict.fromkeys(STATUSES, 0), ""
    columns: dict[str, array[float]] = defaultdict(lambda: array("d"))
    for record in records:
        counts[record["status"]] += 1
        message = message or record["message"]
        for column, value in (record["results"] | {"seconds": record["seconds"]}).items():
            if record["status"] == "ok" and isinstance(value, int | float):
                columns[column].append(value)
    results = {column: _compute_statistics(values) for column, values in columns.items()}
    return VariantSummary(labels, counts, results, message)


def _compute_statistics(column: array[float]) -> Statistics:
    from scipy.special import stdtrit

    values, count = np.array(column), len(column)
    deviation = float(values.std(ddof=1)) if count > 1 else None
    margin = None if deviation is None else float(stdtrit(count - 1, 0.975)) * deviation / math.sqrt(count)
    return Statistics(
        count, float(values.mean()), margin, deviation, *np.quantile(values, QUANTILES).tolist()
    )
