"""Digital links with uneven loss, and their impairments. None of this uses flowbss's nodes."""

import numpy as np
from scipy.signal import upfirdn

from flowbss.dsp.constellations import build_constellation
from tests.graphs.convolutive import add_noise, apply_channel, compute_mse_db, draw_sources


def draw_complex_gaussian(rng, *shape):
    return draw_sources(rng, "complex gaussian", shape)


def draw_rotation(rng):
    return np.linalg.qr(draw_complex_gaussian(rng, 2, 2))[0]


def draw_loss(rng, max_db):
    return np.diag(rng.permutation([1, 10 ** (-rng.uniform(2, max_db) / 20)]))


def draw_flat_channel(rng):
    """3 to 7 Rayleigh taps of equal power, with one source 2 to 10 dB down."""
    return draw_complex_gaussian(rng, rng.integers(3, 8), 2, 2) @ draw_loss(rng, 10)


def draw_decaying_channel(rng):
    """The same, with each tap 3 to 9 dB below the one before."""
    taps = draw_flat_channel(rng)
    return taps * 10 ** (-rng.uniform(3, 9) / 20 * np.arange(len(taps)))[:, None, None]


def draw_lossy_axis_channel(rng):
    """Flat or decaying taps, with the loss along a random axis after them."""
    taps = draw_complex_gaussian(rng, rng.integers(3, 8), 2, 2)
    taps *= rng.uniform(0.4, 1) ** np.arange(len(taps))[:, None, None]
    return draw_rotation(rng) @ draw_loss(rng, 10) @ draw_rotation(rng) @ taps


def draw_optical_channel(rng):
    """Three spans of fiber, each with a rotation, a delay between polarizations, and 2 to 4 dB of PDL."""
    frequencies = np.fft.fftfreq(64)
    response = draw_rotation(rng)
    for _ in range(3):
        delay = np.exp(1j * np.pi * rng.uniform(0, 0.8) * frequencies[:, None] * [1, -1])
        span = draw_rotation(rng) @ draw_loss(rng, 4) @ draw_rotation(rng)
        response = span @ (delay[:, :, None] * response)
    return np.roll(np.fft.ifft(response, axis=0), 3, axis=0)[:7]


CHANNELS = {
    "flat": draw_flat_channel,
    "decaying": draw_decaying_channel,
    "lossy axis": draw_lossy_axis_channel,
    "optical": draw_optical_channel,
}


def transmit_symbols(rng, name, taps, samples, snr_db=25):
    """Random symbols of a constellation, and what the sensors receive."""
    symbols = rng.choice(build_constellation(name), (samples, taps.shape[2]))
    return symbols, add_noise(rng, apply_channel(taps, symbols), snr_db)


def simulate_link(seed, channel, name, samples):
    rng = np.random.default_rng(seed)
    return transmit_symbols(rng, name, CHANNELS[channel](rng), samples)


def design_pulse(samples_per_symbol, rolloff=0.25, span=12):
    """A root-raised-cosine pulse, from its spectrum."""
    frequencies = np.abs(np.fft.fftfreq(256 * samples_per_symbol, 1 / samples_per_symbol))
    spectrum = np.cos(np.pi / 2 * np.clip((frequencies - 0.5) / rolloff + 0.5, 0, 1))
    length = span * samples_per_symbol
    return np.roll(np.fft.ifft(spectrum).real, length // 2)[: length + 1]


def transmit_waveform(rng, symbols, pulse, samples_per_symbol, tap_count=6):
    """Noise-free pulses through Rayleigh taps that decay by 3 dB a sample, with a sensor for each source."""
    count, sources = symbols.shape
    taps = (
        draw_complex_gaussian(rng, tap_count, sources, sources) * 0.7 ** np.arange(tap_count)[:, None, None]
    )
    return apply_channel(
        taps, upfirdn(pulse, symbols, samples_per_symbol, axis=0)[: count * samples_per_symbol]
    )


def simulate_packets(seed, name, sources, samples, length=500, period=2000, snr_db=25, offset=0.002):
    """Packets at two samples a symbol. The symbols are 0 in a gap, and the SNR is that within a packet."""
    rng = np.random.default_rng(seed)
    is_active = (np.arange(samples) + rng.integers(period)) % period < length
    symbols = rng.choice(build_constellation(name), (samples, sources)) * is_active[:, None]
    x = apply_carrier(transmit_waveform(rng, symbols, design_pulse(2), 2), offset / 2)
    return symbols, add_noise(rng, x, snr_db + 10 * np.log10(length / period))


def measure_packet_error_db(symbols, y, start):
    """The worst source's error over its packets, after one gain and one delay for all of them."""
    errors = []
    for s in symbols.T:
        indices = start + np.flatnonzero(s[start:-40])
        outputs = np.hstack([y[indices + lag] for lag in range(40)])
        powers = np.linalg.norm(s[indices]) * np.linalg.norm(outputs, axis=0) + 1e-30
        errors.append(1 - (np.abs(s[indices].conj() @ outputs) / powers).max() ** 2)
    return 10 * np.log10(max(errors))


def measure_error_db(symbols, y, start, stop=None):
    return compute_mse_db(symbols, y, start, stop, delays=40)


def apply_carrier(x, frequency, linewidth=0.0):
    steps = np.random.default_rng(0).normal(2 * np.pi * frequency, np.sqrt(2 * np.pi * linewidth), len(x))
    return x * np.exp(1j * np.cumsum(steps))[:, None]


def _scale_segment(x, start, stop, gain, noise=0.0):
    x, rng = x.copy(), np.random.default_rng(0)
    x[start:stop] = gain * x[start:stop] + noise * x.std() * draw_complex_gaussian(rng, *x[start:stop].shape)
    return x


def _rotate_polarization(x, angular_frequency):
    phasor = np.exp(1j * angular_frequency * np.arange(len(x)))[:, None]
    return phasor.real * x + phasor.imag * x[:, ::-1] * [-1, 1]


IMPAIRMENTS = {
    "a scale of 1e-6": lambda x: 1e-6 * x,
    "a scale of 1e6": lambda x: 1e6 * x,
    "a DC offset": lambda x: x + 3 * x.std(),
    "a tone as strong as the signal": lambda x: x + x.std() * apply_carrier(np.ones(x.shape), 0.13),
    "silence first": lambda x: _scale_segment(x, 0, 6000, 0),
    "silence in the middle": lambda x: _scale_segment(x, 5000, 9000, 0),
    "noise alone in the middle": lambda x: _scale_segment(x, 5000, 9000, 0, noise=0.05),
    "loud noise in the middle": lambda x: _scale_segment(x, 5000, 7000, 0, noise=1),
    "a click": lambda x: _scale_segment(x, 7000, 7001, 1e6),
    "a gain step of 5 dB": lambda x: _scale_segment(x, 7000, None, 1.8),
    "a gain step of -30 dB": lambda x: _scale_segment(x, 7000, None, 0.03),
    "a dead channel": lambda x: np.column_stack([x, 0 * x[:, 0]]),
    "a repeated channel": lambda x: np.column_stack([x, x[:, 0]]),
    "another channel at first": lambda x: np.vstack([np.roll(x, 3, 0)[:7000] @ [[1, 1j], [1j, 1]], x[7000:]]),
    "a rotation of 2e-5 radians a symbol": lambda x: _rotate_polarization(x, 2e-5),
    "a carrier offset of 0.05": lambda x: apply_carrier(x, 0.05),
    "a linewidth of 2e-5": lambda x: apply_carrier(x, 0.002, 2e-5),
}
"""Each is over, or has begun, by sample 9,000. Frequencies are fractions of the symbol rate."""
