"""The wall-clock time of the command: for help, with a warm compile cache, and with a cold one.

python -m tests.benchmarks.start_up
"""

import os
import subprocess
import sys
import tempfile
import time


def time_python(*arguments, repeat_count=7, **environment):
    def time_one_run():
        start_time = time.perf_counter()
        subprocess.run(
            [sys.executable, *arguments], env=os.environ | environment, check=True, capture_output=True
        )
        return time.perf_counter() - start_time

    return min(time_one_run() for _ in range(repeat_count))


def main():
    print(f"flowbss --help: {time_python('-m', 'flowbss', '--help'):.2f} s")
    import_seconds = time_python("-c", "import numba, networkx")
    for graph in "fir-decorrelation", "state-space":
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (
                time_python("-m", "flowbss", "run", graph, repeat_count=n, FLOWBSS_CACHE=cache)
                for n in (1, 7)
            )
        print(
            f"flowbss run {graph}: {cold:.1f} s cold, {warm:.2f} s warm, "
            f"which is {warm / import_seconds:.1f}x 'import numba, networkx' ({import_seconds:.2f} s)"
        )


if __name__ == "__main__":
    main()
