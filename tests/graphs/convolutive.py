"""Convolutive mixtures, and the metrics of their deconvolution. None of this uses flowbss."""

from pathlib import Path

import numpy as np
import yaml
from scipy.optimize import linear_sum_assignment

GRAPHS = Path(__file__).resolve().parents[2] / "graphs"
DISTRIBUTIONS = ("binary", "uniform", "laplace")
SHAPES = ((2, 1), (2, 2), (3, 1), (3, 2), (3, 3), (4, 1), (4, 2), (4, 3))


def draw_sources(rng, distribution, shape):
    """White sources of unit power."""
    if distribution == "binary":
        return rng.choice([-1.0, 1.0], shape)
    if distribution == "uniform":
        return rng.uniform(-(3**0.5), 3**0.5, shape)
    if distribution == "laplace":
        return rng.laplace(0, 0.5**0.5, shape)
    if distribution == "gaussian":
        return rng.normal(size=shape)
    real_distribution = distribution.removeprefix("complex ")
    return (
        draw_sources(rng, real_distribution, shape) + 1j * draw_sources(rng, real_distribution, shape)
    ) / 2**0.5


def apply_channel(taps, s):
    x = np.zeros((len(s), taps.shape[1]), np.result_type(taps, s))
    for lag in np.flatnonzero(taps.any(axis=(1, 2))):
        x[lag:] += s[: len(s) - lag] @ taps[lag].T
    return x


def add_noise(rng, x, snr_db=20):
    distribution = "complex gaussian" if np.iscomplexobj(x) else "gaussian"
    return x + 10 ** (-snr_db / 20) * x.std(axis=0) * draw_sources(rng, distribution, x.shape)


def generate_mixture(seed, sensors, sources, distribution, samples=40_000, snr_db=20, taps="gaussian"):
    """Sources, and the sensors after a random channel of five taps."""
    rng = np.random.default_rng(seed)
    s = draw_sources(rng, distribution, (samples, sources))
    return s, add_noise(rng, apply_channel(draw_sources(rng, taps, (5, sensors, sources)), s), snr_db)


def _load_channel_taps(name, key):
    taps = yaml.safe_load((GRAPHS / f"{name}.yaml").read_text())["nodes"]["channel"][key]
    dense = np.zeros((max(taps) + 1, *np.shape(taps[max(taps)])))
    dense[list(taps)] = list(taps.values())
    return dense


PAPER_2_TAPS = _load_channel_taps("fir-decorrelation", "taps")
ALTERNATE_TAPS = PAPER_2_TAPS[:, [1, 2, 0]] * (-1.0) ** np.arange(11)[:, None, None]
"""The end point of a jump or drift: the sensors are permuted, and odd lags change sign."""


def simulate_paper_2(seed, samples=15_000, crossfade=0.0):
    """The experiment of Choi, Cichocki and Amari. `crossfade` weights `ALTERNATE_TAPS` at each sample."""
    rng = np.random.default_rng(seed)
    s = draw_sources(rng, "binary", (samples, 2))
    weight = np.reshape(crossfade, (-1, 1))
    return s, add_noise(
        rng, (1 - weight) * apply_channel(PAPER_2_TAPS, s) + weight * apply_channel(ALTERNATE_TAPS, s)
    )


def simulate_example_1(seed, samples, variance):
    """The experiment of Zhang and Cichocki, with a disturbance of this variance."""
    rng = np.random.default_rng(seed)
    s, v = rng.uniform(-1, 1, (samples, 3)), rng.normal(0, variance**0.5, (samples, 3))
    size = samples + 2000
    A, B = (
        np.eye(3) + np.fft.rfft(_load_channel_taps("state-space", key), size, axis=0) for key in ("ar", "ma")
    )
    S, V = (np.fft.rfft(signal, size, axis=0)[..., None] for signal in (s, v))
    return s, np.fft.irfft(np.linalg.solve(A, B @ S + V)[..., 0], size, axis=0)[:samples]


def delay_signal(x, lag, start, stop):
    """x(k - lag) for k from start to stop, with zeros before the beginning."""
    return np.pad(x[max(start - lag, 0) : stop - lag], ((max(lag - start, 0), 0), (0, 0)))


def compute_mse_db(s, y, start=0, stop=None, delays=40):
    """Each source's error in its matched output, after the best gain and delay. A missed source has 0 dB."""
    stop = stop or len(y)
    y = y[start:stop].astype(np.result_type(y, float))
    explained = np.zeros((s.shape[1], y.shape[1]))
    for lag in range(delays):
        shifted = delay_signal(s, lag, start, stop)
        powers = np.outer((abs(shifted) ** 2).sum(axis=0), (abs(y) ** 2).sum(axis=0))
        explained = np.maximum(explained, abs(shifted.T @ y.conj()) ** 2 / (powers + 1e-300))
    errors = np.ones(s.shape[1])
    rows, columns = linear_sum_assignment(explained, maximize=True)
    errors[rows] -= explained[rows, columns]
    return 10 * np.log10(errors.clip(1e-15))


def compute_supervised_mse_db(s, x, order, start=0, stop=None):
    """Each source's error under supervised least squares, at the best delay."""
    stop = stop or len(x)
    X = np.hstack([delay_signal(x, lag, start, stop) for lag in range(order + 1)])
    S = np.hstack([delay_signal(s, lag, start, stop) for lag in range(order + 11)])
    cross = X.conj().T @ S
    explained = (cross.conj() * np.linalg.lstsq(X.conj().T @ X, cross)[0]).real.sum(axis=0)
    errors = 1 - explained / (abs(S) ** 2).sum(axis=0)
    return 10 * np.log10(errors.reshape(-1, s.shape[1]).min(axis=0).clip(1e-15))


def _insert_silence(x, index, level=0.0):
    silence = level * np.random.default_rng(0).normal(size=(len(x), x.shape[1]))
    return np.vstack([x[:index], silence, x[index:]])


def _add_click(x, amplitude=1e6):
    x = x.copy()
    x[len(x) // 4, 0] += amplitude
    return x


FAULTS = {
    "scale 1e-6": lambda x: 1e-6 * x,
    "scale 1e6": lambda x: 1e6 * x,
    "int16": lambda x: np.round(x * 30_000 / abs(x).max()).astype(np.int16),
    "offset": lambda x: x + 100 * np.arange(1, x.shape[1] + 1),
    "silence first": lambda x: _insert_silence(x, 0),
    "silence in the middle": lambda x: _insert_silence(x, len(x) // 3),
    "silence and an offset": lambda x: _insert_silence(x + 3, len(x) // 3),
    "only noise in the middle": lambda x: _insert_silence(x, len(x) // 3, 0.1 * x.std()),
    "dead channel": lambda x: np.insert(x, 1, 0, axis=1),
    "repeated channel": lambda x: np.hstack([x, x[:, :1]]),
    "average reference": lambda x: (
        np.pad(x, ((0, 0), (0, 1))) - x.sum(axis=1, keepdims=True) / (x.shape[1] + 1)
    ),
    "click": _add_click,
    "small click": lambda x: _add_click(x, 10 * x.std()),
}
"""Faults of real recordings. None loses information, and the signal still ends where the recording does."""
