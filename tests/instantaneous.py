"""Instantaneous mixtures, recording faults and metrics, for tests and benchmarks."""

import numpy as np
from scipy import signal

from flowbss.io import open_recording

GENERATORS = {
    "binary": lambda rng, n: rng.choice([-1.0, 1.0], n),
    "uniform": lambda rng, n: rng.uniform(-1, 1, n),
    "laplace": lambda rng, n: rng.laplace(size=n),
    "gaussian": lambda rng, n: rng.normal(size=n),
    "sparse": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.02),
    "sine": lambda rng, n: np.sin(rng.uniform(0.01, 0.05) * np.arange(n)),
    "qpsk": lambda rng, n: 1j ** rng.integers(4, size=n),
    "complex laplace": lambda rng, n: rng.laplace(size=n) * np.exp(2j * np.pi * rng.random(n)),
}
MIXED_DISTRIBUTIONS = ("binary", "uniform", "laplace")


def generate_mixture(seed, distributions=MIXED_DISTRIBUTIONS, samples=8000, sensors=None, snr_db=None):
    """Sources of unit power, and the sensor signals. The mixing matrix has a condition number of 3."""
    rng, sensors = np.random.default_rng(seed), sensors or len(distributions)
    sources = np.column_stack([GENERATORS[name](rng, samples) for name in distributions])
    sources = sources / sources.std(axis=0)

    def draw_normal(*shape):
        return rng.normal(size=shape) + (1j * rng.normal(size=shape) if np.iscomplexobj(sources) else 0)

    left, _, right = np.linalg.svd(draw_normal(len(distributions), sensors), full_matrices=False)
    x = sources @ (left * np.linspace(1, 1 / 3, len(distributions)) @ right)
    return sources, x if snr_db is None else x + x.std() * 10 ** (-snr_db / 20) * draw_normal(
        samples, sensors
    )


def compute_sinr_db(outputs, sources):
    """The SINR of each source in its most correlated output, with the error powers averaged."""
    outputs = outputs[:, outputs.std(axis=0) > 0]
    coherence = np.abs(np.corrcoef(sources.T, outputs.T)[: sources.shape[1], sources.shape[1] :]) ** 2
    return -10 * np.log10(np.mean(1 / coherence.max(axis=1) - 1) + 1e-15)


def _insert_segment(x, index, segment):
    return np.concatenate([x[:index], segment, x[index:]])


def _generate_noise(x, level):
    return level * x.std() * np.random.default_rng(0).normal(size=x.shape)


def _add_click(x, index):
    x = x.copy()
    x[index, 0] = 1e6
    return x


FAULTS = {
    "scale 1e-6": lambda x: 1e-6 * x,
    "scale 1e6": lambda x: 1e6 * x,
    "one channel in other units": lambda x: x * np.r_[1e-7, np.ones(x.shape[1] - 1)],
    "int16": lambda x: np.round(x / np.abs(x).max() * 30000).astype(np.int16),
    "offset": lambda x: x + 1000 * np.arange(1, x.shape[1] + 1),
    "silence first": lambda x: _insert_segment(x, 0, np.zeros((2 * len(x) + 7, x.shape[1]))),
    "silence in the middle": lambda x: _insert_segment(
        x, len(x) // 2, np.zeros((2 * len(x) + 7, x.shape[1]))
    ),
    "silence and an offset": lambda x: _insert_segment(x + 100, len(x) // 2, 0 * x),
    "faint noise first": lambda x: _insert_segment(x, 0, _generate_noise(x, 1e-5)),
    "faint noise in the middle": lambda x: _insert_segment(x, len(x) // 2, _generate_noise(x, 0.03)),
    "constant channel": lambda x: np.column_stack([np.zeros(len(x)), x]),
    "duplicated channel": lambda x: np.column_stack([x, x[:, 0]]),
    "average reference": lambda x: (
        np.column_stack([x, 0 * x[:, 0]]) - x.sum(1, keepdims=True) / (x.shape[1] + 1)
    ),
    "click at the start": lambda x: _add_click(x, 0),
    "click in the middle": lambda x: _add_click(x, len(x) // 2),
}
"""Each keeps the last samples aligned with the sources."""


def measure_blink_amplitude(lead, reference, rate=128):
    """From trough to peak of the mean blink in one lead. `reference` is Fp1 as recorded, in microvolts."""
    filtered = signal.sosfiltfilt(signal.butter(4, 1, "highpass", fs=rate, output="sos"), reference)
    peaks = signal.find_peaks(filtered[rate:-rate], height=250, distance=rate // 3)[0] + rate
    return np.ptp(np.mean([lead[peak - rate // 4 : peak + rate // 4] for peak in peaks], axis=0))


def read_eeg(path):
    with open_recording(path) as reader:
        return reader.read_all(), reader.signal


def read_fetal_leads(data):
    return np.loadtxt((data / "ecg" / "foetal_ecg.dat").read_text().splitlines())[:, 1:]


def compute_fetal_snr_db(components, rate=250):
    """The best component with the 22 fetal beats: its mean beat's energy over the variance around it."""
    filtered = signal.sosfiltfilt(signal.butter(2, 3, "highpass", fs=rate, output="sos"), components, axis=0)
    best = -np.inf
    for y in np.concatenate([filtered.T, -filtered.T]):
        peaks, _ = signal.find_peaks(y, distance=80, height=0.4 * np.percentile(y, 99.7))
        if len(peaks) == 22 and np.diff(peaks).std() < 4:
            beats = np.array([y[peak - 40 : peak + 70] for peak in peaks if 40 <= peak <= len(y) - 70])
            best = max(best, 10 * np.log10(np.sum(beats.mean(axis=0) ** 2) / beats.var(axis=0).sum()))
    return best
