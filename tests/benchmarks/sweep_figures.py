"""The table and plots of docs/sweeps.md: `python -m tests.benchmarks.sweep_figures [JOBS]`."""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import flowbss

IMAGES = Path(__file__).parents[2] / "docs" / "images"

if __name__ == "__main__":
    jobs = int(sys.argv[1]) if sys.argv[1:] else None
    with TemporaryDirectory() as scratch:
        methods = flowbss.run_sweep("compare-methods", out=Path(scratch, "methods"), jobs=jobs)
        shutil.copyfile(methods.output_directory / "curves-1.svg", IMAGES / "sweep-methods.svg")
        print(methods.summary.format_counts())
        for variant in methods.summary.variants:
            values = [variant.results[column] for column in ("mse.db[0]", "mse.db[1]", "mse.db")]
            print("|", " | ".join(map(str, [*variant.labels, *values])), f"| {values[-1].median:.2f} |")
        noise = flowbss.run_sweep("compare-snr", out=Path(scratch, "noise"), jobs=jobs)
        shutil.copyfile(noise.output_directory / "trend-2.svg", IMAGES / "sweep-snr.svg")
        print(noise.summary.format_counts())
