"""The time and memory of a sweep: `python -m tests.benchmarks.sweep_speed [RUNS...]`."""

import subprocess
import sys
import time
from contextlib import suppress
from tempfile import TemporaryDirectory

import psutil


def measure_sweep(runs, jobs):
    """Wall and CPU seconds of the whole command, and the peak megabytes of the parent and of a worker."""
    start, cpu = time.perf_counter(), sum(psutil.Process().cpu_times()[2:4])
    peaks = {}
    with TemporaryDirectory() as out:
        arguments = ["sweep", "fir-decorrelation", "--seeds", str(runs), "--jobs", str(jobs), "--out", out]
        streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        parent = psutil.Popen([sys.executable, "-m", "flowbss", *arguments], **streams)
        while parent.poll() is None:
            with suppress(psutil.NoSuchProcess):
                for process in parent, *parent.children():
                    peaks[process.pid] = max(peaks.get(process.pid, 0), process.memory_info().rss / 1e6)
            time.sleep(0.1)
        assert parent.returncode == 0
    cpu = sum(psutil.Process().cpu_times()[2:4]) - cpu
    return time.perf_counter() - start, cpu, peaks.pop(parent.pid), max(peaks.values())


if __name__ == "__main__":
    measure_sweep(2, 1)  # Compiles.
    print("| Runs | Workers | Seconds | CPU seconds | Parent, MB | A worker, MB |\n" + "| --- " * 6 + "|")
    cases = [(int(runs), 2) for runs in sys.argv[1:]] or [(1000, 1), (1000, 2), (5000, 1), (5000, 2)]
    for runs, jobs in cases:
        row = "| {:,} | {} | {:.1f} | {:.1f} | {:.0f} | {:.0f} |".format(
            runs, jobs, *measure_sweep(runs, jobs)
        )
        print(row, flush=True)
