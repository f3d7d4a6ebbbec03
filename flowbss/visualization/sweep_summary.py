"""A sweep's ranked variants: as data, and as a table."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from rich.table import Table
from rich.text import Text

from flowbss.arrays import Array
from flowbss.errors import escape_control_characters

MAX_ROWS = 30


class Statistics(NamedTuple):
    """One result, over the seeds for which it is a number."""

    n: int
    mean: float
    ci95: float | None
    """Half the width of the mean's 95% confidence interval, from Student's t."""
    sd: float | None
    p10: float
    median: float
    p90: float

    def __str__(self) -> str:
        if not self.ci95 or self.ci95 < 1e-12 * abs(self.mean):
            return f"{self.mean:.4g}"
        decimals = max(0, 1 - math.floor(math.log10(self.ci95)))
        if abs(self.mean) >= 1 and self.ci95 >= 0.005:
            decimals = min(decimals, 2)
        return f"{self.mean:.{decimals}f} ± {self.ci95:.{decimals}f}"


class VariantSummary(NamedTuple):
    labels: tuple[str, ...]
    status_counts: dict[str, int]
    results: dict[str, Statistics]
    first_message: str


class QuantileCurve(NamedTuple):
    title: str
    labels: tuple[str, ...]
    x: Array
    quantiles: Array
    """The 10th, 50th and 90th percentiles over seeds, as rows."""
    mean: Array
    x_label: str
    y_label: str


@dataclass(frozen=True)
class Summary:
    name: str
    keys: tuple[str, ...]
    variants: list[VariantSummary]
    """In the order of the grid."""
    rank: str | None
    highest: bool

    @property
    def labels(self) -> list[tuple[str, ...]]:
        return [variant.labels for variant in self.variants]

    @cached_property
    def ranked(self) -> list[VariantSummary]:
        """The best first. A mean omits the runs that diverged, so the fraction with a value ranks first."""

        def compute_sort_key(variant: VariantSummary) -> tuple[float, float]:
            fraction = self._compute_valid_fraction(variant)
            mean = variant.results[str(self.rank)].mean if fraction else 0
            return -fraction, -mean if self.highest else mean

        return sorted(self.variants, key=compute_sort_key)

    @cached_property
    def status_counts(self) -> dict[str, int]:
        counts = [variant.status_counts for variant in self.variants]
        return {status: sum(item[status] for item in counts) for status in counts[0]}

    def _compute_valid_fraction(self, variant: VariantSummary) -> float:
        result = variant.results.get(self.rank or "")
        return result.n / sum(variant.status_counts.values()) if result else 0

    def format_counts(self) -> str:
        total = sum(self.status_counts.values())
        others = [f"{count:,} {key}" for key, count in self.status_counts.items() if count and key != "ok"]
        return ", ".join([f"{total:,} run{'s' * (total != 1)}", *others])

    def format_legend(self) -> str:
        has_gaps = any(self._compute_valid_fraction(variant) < 1 for variant in self.variants)
        first_key = "the fraction of runs with a value, then " if has_gaps else ""
        order = f"Ranked by {first_key}the {'highest' if self.highest else 'lowest'} {self.rank}."
        has_means = any(variant.status_counts["ok"] > 1 for variant in self.variants)
        means = " Means over seeds, ± their 95% confidence interval." if has_means else ""
        return (order if self.rank else "Not ranked: no score has a value.") + means

    def list_messages(self, max_count: int) -> list[str]:
        variants = [variant for variant in self.variants if variant.first_message][:max_count]
        return [f"{self.format_title(variant.labels)}: {variant.first_message}" for variant in variants]

    def format_title(self, labels: tuple[str, ...], omitted_index: int | None = None) -> str:
        pairs = [pair for i, pair in enumerate(zip(self.keys, labels, strict=True)) if i != omitted_index]
        title = ", ".join(text if key in ("variant", "input") else f"{key}={text}" for key, text in pairs)
        return title or self.name

    def build_table(self, max_rows: int, max_elements: int = 3) -> list[list[str]]:
        """The header, and the best rows. The ranked result's elements have columns too, if they are few."""
        results = {column: None for variant in self.variants for column in variant.results}
        elements = [column for column in results if column.startswith(f"{self.rank}[")]
        columns = [self.rank, *(elements if len(elements) <= max_elements else ())] if self.rank else []
        has_time_column = self.rank != "seconds"
        rows = [["", *self.keys, *columns, *["seconds"] * has_time_column, "ok"]]
        for position, (labels, counts, statistics, _) in enumerate(self.ranked[:max_rows], 1):
            cells = [str(statistics.get(column, "")) for column in columns]
            if has_time_column:
                cells.append(f"{statistics['seconds'].median:.2g}" if "seconds" in statistics else "")
            runs = f"{counts['ok']}/{sum(counts.values())}"
            rows.append([str(position) if self.rank else "", *labels, *cells, runs])
        return rows

    def convert_to_json(self) -> dict[str, Any]:
        variants = [
            {
                "values": dict(zip(self.keys, variant.labels, strict=True)),
                "runs": variant.status_counts,
                "results": {column: result._asdict() for column, result in variant.results.items()},
            }
            for variant in self.ranked
        ]
        ranking = {"name": self.name, "rank": self.rank, "highest": self.highest}
        return ranking | {"runs": self.status_counts, "variants": variants}


def build_terminal_table(summary: Summary, width: int) -> Table:
    header, *rows = summary.build_table(MAX_ROWS)
    if sum(max(map(len, column)) + 2 for column in zip(header, *rows, strict=True)) > width + 2:
        header, *rows = summary.build_table(MAX_ROWS, max_elements=0)
    omitted_count = len(summary.variants) - len(rows)
    caption = f"and {omitted_count:,} more" if omitted_count else None
    table = Table(box=None, header_style="dim", pad_edge=False, caption=caption)
    for index, name in enumerate(header):
        title, is_label = Text(escape_control_characters(name)), 0 < index <= len(summary.keys)
        table.add_column(
            title, justify="left" if is_label else "right", overflow="fold", no_wrap=not is_label
        )
    for row in rows:
        table.add_row(*(Text(escape_control_characters(cell)) for cell in row))
    return table
