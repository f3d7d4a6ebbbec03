"""`FastICA` against scikit-learn's, on 24 x 200,000: python -m tests.benchmarks.fast_ica

It needs `pip install scikit-learn`, and OMP_NUM_THREADS=1 for a fair comparison.
"""

import time

import numpy as np
from sklearn.decomposition import FastICA

from tests.helpers import run_node
from tests.instantaneous import MIXED_DISTRIBUTIONS, compute_sinr_db, generate_mixture

METHODS = {
    "flowbss": lambda x: run_node(x, "FastICA"),
    "scikit-learn": lambda x: FastICA(random_state=0).fit_transform(x),
    "scikit-learn, whiten_solver=eigh": lambda x: FastICA(random_state=0, whiten_solver="eigh").fit_transform(
        x
    ),
}


def measure_separation(method, sources, x):
    """CPU seconds from the mixture to its components, as the best of three, and their SINR."""
    seconds = []
    for _ in range(3):
        start_time = time.process_time()
        components = method(x)
        seconds.append(time.process_time() - start_time)
    return min(seconds), compute_sinr_db(components, sources)


if __name__ == "__main__":
    for distributions in MIXED_DISTRIBUTIONS * 8, ("laplace",) * 24:
        mixtures = (generate_mixture(seed, distributions, 200_000) for seed in range(3))
        rows = [[measure_separation(method, *mixture) for method in METHODS.values()] for mixture in mixtures]
        figures = np.median(rows, axis=0)
        print(", ".join(dict.fromkeys(distributions)))
        for name, (seconds, sinr_db) in zip(METHODS, figures, strict=True):
            print(f"  {name:34}{seconds:6.3f} s  {sinr_db:5.2f} dB  {seconds / figures[0, 0]:4.1f} times")
