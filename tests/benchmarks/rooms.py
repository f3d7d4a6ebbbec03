"""Scenes of real voices in rooms, their SI-SDR, and the ILRMA baseline of the speech benchmarks."""

from itertools import permutations
from typing import NamedTuple

import numpy as np
import soundfile
from scipy.signal import fftconvolve

from tests.conftest import DATA

RATE = 16000


class Scene(NamedTuple):
    name: str
    mixture: np.ndarray
    talkers: np.ndarray
    """Each talker's source image at microphone 0."""


def load_recorded_scenes():
    for directory in sorted((DATA / "rooms").iterdir()):
        yield Scene(
            directory.name, *(soundfile.read(directory / f"{stem}.flac")[0] for stem in ("mix", "refs"))
        )


def load_voices(rng, count, seconds=10):
    """Different talkers at one level, each from a random offset in their recording."""
    paths = rng.choice(sorted((DATA / "speech").iterdir()), count, replace=False)
    recordings = [soundfile.read(path)[0] for path in paths]
    starts = [rng.integers(len(voice) - seconds * RATE) for voice in recordings]
    segments = [
        voice[start : start + seconds * RATE] for voice, start in zip(recordings, starts, strict=True)
    ]
    return [segment / segment.std() for segment in segments]


def load_measured_responses(rng):
    """Two source positions in the measured office, at least 30 degrees apart."""
    angles = [0, 0]
    while abs(angles[0] - angles[1]) < 30:
        angles = rng.choice([-90, -60, -45, -30, -15, 0, 15, 30, 45, 60, 90], 2)
    return [soundfile.read(DATA / "rir" / f"surrey_roomA_az{angle:+03d}.wav")[0] for angle in angles]


def simulate_responses(rng, talkers, microphones):
    """A random room with an RT60 of 0.15 to 0.4 s, a linear array, and talkers 1 to 1.8 m away."""
    import pyroomacoustics

    size = rng.uniform([5, 5, 2.5], [7, 6, 3.2])
    absorption, order = pyroomacoustics.inverse_sabine(rng.uniform(0.15, 0.4), size)
    room = pyroomacoustics.ShoeBox(
        size, RATE, materials=pyroomacoustics.Material(absorption), max_order=order
    )
    center = np.array([*(size[:2] / 2 + rng.uniform(-0.4, 0.4, 2)), 1.3])
    offsets = (np.arange(microphones) - (microphones - 1) / 2) * rng.uniform(0.05, 0.12)
    room.add_microphone_array(center[:, None] + np.outer([1, 0, 0], offsets))
    angles = np.zeros(talkers)
    while np.diff(angles).min(initial=30) < 30:
        angles = np.sort(rng.uniform(-70, 70, talkers))
    for angle in np.radians(angles):
        room.add_source(center + rng.uniform(1, 1.8) * np.array([np.sin(angle), np.cos(angle), 0.1]))
    room.compute_rir()
    length = min(len(response) for row in room.rir for response in row)
    return [np.stack([row[talker][:length] for row in room.rir], 1) for talker in range(talkers)]


def render_scene(name, rng, dry, responses):
    """Convolve the dry voices with the impulse responses, and add noise at an SNR of 40 dB."""
    images = [fftconvolve(v[:, None], h, axes=0)[: len(v)] for v, h in zip(dry, responses, strict=True)]
    mixture = sum(images)
    mixture = mixture + 0.01 * mixture.std() * rng.standard_normal(mixture.shape)
    return Scene(name, mixture, np.stack([image[:, 0] for image in images], 1))


def generate_scene(seed, extra_microphones=0):
    """By `seed % 3`: two talkers in the measured office, two in a simulated room, or three in one."""
    rng = np.random.default_rng(seed)
    talkers = 3 if seed % 3 == 2 else 2
    dry = load_voices(rng, talkers)
    if seed % 3 == 0 and not extra_microphones:
        return render_scene(f"{seed}_office", rng, dry, load_measured_responses(rng))
    microphones = talkers + extra_microphones
    return render_scene(
        f"{seed}_{microphones}x{talkers}", rng, dry, simulate_responses(rng, talkers, microphones)
    )


def add_rotated_copy(circular_array):
    """A second talker for a recording of one: a copy that is delayed, and rotated by three microphones."""
    second = np.roll(circular_array, (len(circular_array) // 2, 3), axis=(0, 1))
    second *= circular_array[:, 0].std() / second[:, 0].std()
    return Scene("array", circular_array + second, np.column_stack([circular_array[:, 0], second[:, 0]]))


def add_noise(scene, snr_db, seed=0):
    """Add white noise to each microphone, `snr_db` below the mixture."""
    noise = np.random.default_rng(seed).standard_normal(scene.mixture.shape)
    return scene._replace(mixture=scene.mixture + 10 ** (-snr_db / 20) * scene.mixture.std() * noise)


def compute_si_sdr(outputs, talkers):
    """In dB, outputs x talkers."""
    coherence = (outputs.T @ talkers) ** 2 / np.outer((outputs**2).sum(0) + 1e-300, (talkers**2).sum(0))
    return 10 * np.log10((coherence + 1e-30) / (1 - coherence))


def find_best_permutation(outputs, talkers):
    """For each talker, the index of their output."""
    scores = compute_si_sdr(outputs, talkers)
    candidates = permutations(range(outputs.shape[1]), talkers.shape[1])
    return max(candidates, key=lambda permutation: scores[list(permutation)].trace())


def compute_improvement(outputs, scene, segment=slice(None)):
    """SI-SDR for the best permutation, minus that of microphone 0, averaged over talkers.

    Microphone 0 stands in for each missing output, so a talker who has none gains 0 dB.
    """
    missing_count = max(scene.talkers.shape[1] - outputs.shape[1], 0)
    outputs = np.hstack([outputs[segment], *[scene.mixture[segment, :1]] * missing_count]).astype(float)
    talkers = scene.talkers[segment]
    output_db = compute_si_sdr(outputs[:, find_best_permutation(outputs, talkers)], talkers).diagonal()
    return output_db.mean() - compute_si_sdr(scene.mixture[segment, :1], talkers).mean()


def run_ilrma(mixture, seed=0):
    """pyroomacoustics' ILRMA: window 4096, hop 1024, 100 iterations."""
    from pyroomacoustics import bss, hann
    from pyroomacoustics.transform import stft

    size, hop = 4096, 1024
    np.random.seed(seed)  # noqa: NPY002 (pyroomacoustics uses the global generator)
    spectra = stft.analysis(np.pad(mixture, ((0, size), (0, 0))), size, hop, win=hann(size))
    window = stft.compute_synthesis_window(hann(size), hop)
    return stft.synthesis(bss.ilrma(spectra, n_iter=100), size, hop, win=window)[size - hop :][: len(mixture)]
