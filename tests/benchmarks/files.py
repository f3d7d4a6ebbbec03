"""The memory and CPU time of converting a recording to each format and back, at two lengths.

Run as `python -m tests.benchmarks.files [FORMAT ...]`, on Linux. Each conversion runs in its own process.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from flowbss.io import create_recording
from flowbss.signals import Signal

FORMATS = ("wav", "flac", "ogg", "npy", "npz", "csv", "edf", "bdf", "sigmf", "cf32", "mat", "mat-7.3")
CHANNELS, BASE_LENGTH = 8, 200_000
CONVERSION = """
import json, re, sys, time, flowbss
graph = {"nodes": {"a": {"type": "FileSource", "path": sys.argv[1]}, "b": json.loads(sys.argv[2])}}
flowbss.run(graph | {"edges": ["a -> b"]}, sample_rate=16000, save=[])
print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024, time.process_time())
"""


def measure_conversion(source, target, hdf5=False):
    """The peak memory in MB, and the CPU time in seconds."""
    sink = json.dumps({"type": "FileSink", "path": str(target), "hdf5": hdf5})
    output = subprocess.check_output([sys.executable, "-c", CONVERSION, str(source), sink])
    return tuple(map(float, output.split()))


def main(formats):
    with tempfile.TemporaryDirectory() as name:
        directory, rng = Path(name), np.random.default_rng(0)
        for multiple in (1, 10):
            with create_recording(directory / f"noise{multiple}.npy", Signal(CHANNELS)) as writer:
                for _ in range(multiple):
                    writer.write(rng.uniform(-0.5, 0.5, (BASE_LENGTH, CHANNELS)))
        print(f"{CHANNELS} channels, {BASE_LENGTH:,} -> {10 * BASE_LENGTH:,} samples")
        for format_name in formats:
            path = directory / f"a.{format_name.removesuffix('-7.3')}"
            writing, reading = [], []
            for multiple in (1, 10):
                writing.append(
                    measure_conversion(
                        directory / f"noise{multiple}.npy", path, hdf5=format_name == "mat-7.3"
                    )
                )
                reading.append(measure_conversion(path, directory / "back.npy"))
            figures = (
                f"{operation} {short[0]:4.0f} -> {long[0]:4.0f} MB, {short[1]:4.1f} -> {long[1]:4.1f} s"
                for operation, (short, long) in (("write", writing), ("read", reading))
            )
            print(f"{format_name:8}", *figures, sep="   ", flush=True)
            path.unlink()


if __name__ == "__main__":
    main(sys.argv[1:] or FORMATS)
