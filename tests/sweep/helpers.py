import csv
import subprocess
import sys
import time
from pathlib import Path

import yaml

PROBE = Path(__file__).with_name("probe.py")
ROOT = Path(__file__).parents[2]


def build_noise_graph(**sweep):
    """A graph with nothing to compile, whose error is minus its SNR."""
    return {
        "samples": 2000,
        "nodes": {
            "source": {"type": "Source", "signal": "binary", "channels": 2},
            "noise": {"type": "NoiseAdder", "snr_db": 20},
            "mse": {"type": "Metric", "measure": "mse", "max_delay": 4},
        },
        "edges": ["source -> noise -> mse", "source -> mse.reference"],
    } | ({"sweep": sweep} if sweep else {})


def build_probe_graph(**parameters):
    return {
        "samples": 100,
        "nodes": {
            "source": {"type": "Source", "signal": "gaussian"},
            "probe": {"type": "Probe", **parameters},
        },
        "edges": ["source -> probe"],
    }


def save_graph(graph, directory):
    path = directory / "graph.yaml"
    path.write_text(yaml.safe_dump(graph, sort_keys=False))
    return path


def read_table(directory, excluded=("seconds",)):
    with (directory / "results.csv").open(encoding="utf-8", newline="") as file:
        return [
            {key: cell for key, cell in row.items() if key not in excluded} for row in csv.DictReader(file)
        ]


def start_sweep(*arguments):
    command = [sys.executable, "-m", "flowbss", "sweep", *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def read_probe_log(directory):
    """The seed and process of each run of a Probe so far."""
    log = directory / "log"
    return [tuple(map(int, line.split())) for line in log.read_text().splitlines()] if log.exists() else []


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result
