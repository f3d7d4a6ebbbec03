"""`unmix` against Picard on 64 channels of EEG: python -m tests.benchmarks.picard_eeg

It needs `pip install python-picard`, and OMP_NUM_THREADS=1 for a fair comparison.
"""

import time

import numpy as np
from scipy import optimize, signal, stats

import flowbss
from tests.conftest import DATA
from tests.instantaneous import read_eeg


def read_filtered_eeg():
    x, description = read_eeg(DATA / "eeg" / "64_channels.edf")
    rate = description.sample_rate
    x = signal.sosfiltfilt(signal.butter(4, 1, "highpass", fs=rate, output="sos"), x, axis=0)
    return np.ascontiguousarray(x - x.mean(axis=0))


def fit_flowbss(x):
    return flowbss.run("unmix", x).nodes["ica"]["unmixing"]


def fit_picard(x, seed=0):
    from picard import picard

    whitening, rotation, _ = picard(x.T, ortho=False, extended=True, random_state=seed)
    return rotation @ whitening


def compute_likelihoods(unmixing, x):
    """In nats a value: with densities that favour neither (spacing estimates), and with Picard's."""
    y = unmixing @ x.T
    log_determinant = np.linalg.slogdet(unmixing / y.std(axis=1, keepdims=True))[1]
    y /= y.std(axis=1, keepdims=True)

    def compute_picard_cost(row):  # Every component of this recording is super-Gaussian.
        def compute_cost(gain):
            return np.mean(np.logaddexp(gain * row, -gain * row)) + gain**2 / 2 - np.log(gain)

        return optimize.minimize_scalar(compute_cost, bounds=(0.3, 2)).fun

    costs = stats.differential_entropy(y, axis=1).sum(), sum(map(compute_picard_cost, y))
    return (log_determinant - np.array(costs)) / len(y)


def measure_fit(method, *arguments):
    start_time = time.process_time()
    unmixing = method(*arguments)
    return time.process_time() - start_time, *compute_likelihoods(unmixing, arguments[0])


def compare_fits():
    """Seconds and both likelihoods, for flowbss and for Picard: medians of three runs."""
    x = read_filtered_eeg()
    fit_flowbss(x)
    return np.median(
        [(measure_fit(fit_flowbss, x), measure_fit(fit_picard, x, seed)) for seed in range(3)], axis=0
    )


if __name__ == "__main__":
    figures = compare_fits()
    for name, (seconds, neutral, picard_likelihood) in zip(("flowbss", "Picard"), figures, strict=True):
        likelihoods = f"{neutral:.4f}; with Picard's density {picard_likelihood:.4f}"
        print(f"{name:8} {seconds:6.2f} s   log-likelihood {likelihoods}")
    print(f"{figures[1, 0] / figures[0, 0]:.1f} times as fast")
