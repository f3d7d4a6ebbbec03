"""Times flowbss against each peer that is installed, on one thread: `python -m tests.benchmarks`.

Further arguments go to `equalizer_peers`, to name the interpreters that have its peers.
"""

import os
import subprocess
import sys
from importlib.util import find_spec

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
BENCHMARKS = [
    (["numpy_loop"], "numpy"),
    (["equalizer_peers", *sys.argv[1:]], "numpy"),
    (["speech", "speed"], "pyroomacoustics"),
    (["picard_eeg"], "picard"),
    (["fast_ica"], "sklearn"),
    (["supervised", "adaptive"], "padasip"),
    (["supervised", "kalman"], "statsmodels"),
    (["start_up"], "numpy"),
]

for (name, *arguments), peer in BENCHMARKS:
    print(f"\n{name}", flush=True)
    if find_spec(peer):
        command = [sys.executable, "-m", f"tests.benchmarks.{name}", *arguments]
        subprocess.run(command, env=os.environ | ONE_THREAD, check=True)
    else:
        print(f"{peer} is not installed.")
