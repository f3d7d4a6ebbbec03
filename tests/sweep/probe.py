"""A plug-in for the tests: a sink that reports on its worker, and can block or kill it."""

import os
import sys
import time
from pathlib import Path
from typing import ClassVar

import numba

from flowbss import Node, State


class Probe(Node):
    """Sums its input."""

    role = "measure"
    outputs: ClassVar = {}

    text: str = ""
    directory: str = ""
    """Where each run leaves its seed and process. A file `block-SEED` there makes that run wait."""
    fault: str = "none"

    def initial_state(self, context):
        return State(total=0.0)

    def process(self, state, context, x):
        state.total += float(x.sum())

    def results(self, state, context):
        seed = context.runtime.seed
        if self.directory:
            with Path(self.directory, "log").open("a") as log:
                log.write(f"{seed} {os.getpid()}\n")
            while Path(self.directory, f"block-{seed}").exists():
                time.sleep(0.02)
        if self.fault == "crash" and seed == 1:
            os._exit(1)
        if self.fault == "exit":
            sys.exit(3)
        if self.fault == "raise" and Path(self.directory, "broken").exists():
            raise OSError("The disk is full")
        if self.fault == "print":
            print("Noise on standard output")
        threads = max(numba.config.NUMBA_NUM_THREADS, int(os.environ.get("OPENBLAS_NUM_THREADS", 99)))
        return {"total": state.total, "threads": threads, "text": self.text}
