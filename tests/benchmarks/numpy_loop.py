"""The whole `fir-decorrelation` graph against the loop that one would write in NumPy.

python -m tests.benchmarks.numpy_loop
"""

import timeit
from functools import partial

import numpy as np
from scipy.signal import lfilter

import flowbss

ORDER, ETA, START = 20, 5e-4, 10_000


def run_numpy_pipeline(taps, samples, seed=0):
    """Channel, noise and scores on whole arrays. Only the two learning rules loop, on small matrices."""
    random = np.random.default_rng(seed)
    s = random.choice([-1.0, 1.0], (samples, 2))
    x = np.array([sum(lfilter(taps[:, i, j], 1, s[:, j]) for j in range(2)) for i in range(3)]).T
    x = x + 0.1 * x.std(axis=0) * random.standard_normal(x.shape)
    x = np.vstack([np.zeros((ORDER, 3)), x])
    y, u, z = np.zeros_like(x), np.zeros_like(x), np.zeros_like(x)
    W, U, identity = np.eye(3, 3 * (ORDER + 1)).reshape(3, ORDER + 1, 3)[:, ::-1].copy(), np.eye(3), np.eye(3)
    for k in range(ORDER, len(x)):
        past = slice(k - ORDER, k + 1)  # W runs from W_L to W_0, to meet the oldest sample first.
        y[k] = W.reshape(3, -1) @ x[past].ravel()
        u[k] = np.einsum("ipj,pi->j", W, y[past][::-1])
        W += ETA * ((y[k] ** 2)[:, None, None] * W - y[k - ORDER, :, None, None] * u[past])
        z[k] = U @ y[k]
        U += ETA * (identity - np.outer(z[k] ** 3, z[k])) @ U
    np.linalg.eigvalsh(np.cov(y[START:].T))
    coherence = np.corrcoef(z[ORDER + START :].T, s[START:].T)[:3, 3:] ** 2
    return 10 * np.log10(1 - coherence.max(axis=0))


def compare_pipelines(taps, samples, repetitions):
    """Both errors, and both best times. The runs are interleaved, so that other load slows both."""
    run_numpy = partial(run_numpy_pipeline, taps, samples)
    run_flowbss = partial(flowbss.run, "fir-decorrelation", samples=samples)
    errors = run_numpy().mean(), run_flowbss().nodes["mse"]["db"].mean()
    times = [
        (timeit.timeit(run_numpy, number=1), min(timeit.repeat(run_flowbss, number=1, repeat=10)))
        for _ in range(repetitions)
    ]
    return *errors, *np.min(times, axis=0)


def main():
    taps = flowbss.load("fir-decorrelation").nodes["channel"].taps
    print("| Samples | NumPy loop | flowbss | Ratio | Mean MSE of each |\n| --- | --- | --- | --- | --- |")
    for samples, repetitions in (15_000, 15), (100_000, 3), (1_000_000, 1):
        numpy_db, flowbss_db, numpy_time, flowbss_time = compare_pipelines(taps, samples, repetitions)
        assert abs(flowbss_db - numpy_db) < 1, "the MSEs differ by 1 dB or more"
        print(
            f"| {samples:,} | {numpy_time / samples * 1e9:,.0f} ns | {flowbss_time / samples * 1e9:.0f} ns "
            f"| {numpy_time / flowbss_time:.0f}x | {numpy_db:.1f}, {flowbss_db:.1f} dB |"
        )


if __name__ == "__main__":
    main()
