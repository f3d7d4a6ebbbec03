import numpy as np

from flowbss.io import create_recording, open_recording
from flowbss.signals import Signal


def generate_noise(samples=300, channels=3, dtype=float, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.uniform(-0.5, 0.5, (samples, channels))
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.uniform(-0.5, 0.5, values.shape)
    return values.astype(dtype)


def load_recording(path, **options):
    """The samples, the signal and the notes."""
    with open_recording(path, **options) as reader:
        return reader.read_all(), reader.signal, " ".join(reader.notes)


def save_recording(path, samples, signal=None, sample_rate=8000.0, **options):
    """Write in uneven chunks, and return the notes."""
    signal = signal or Signal(samples.shape[1], samples.dtype, sample_rate)
    with create_recording(path, signal, **options) as writer:
        for chunk in np.split(samples, [1, len(samples) // 3 + 1]):
            writer.write(chunk)
    return " ".join(writer.notes)


def truncate_file(path, fraction=0.6):
    content = path.read_bytes()
    path.write_bytes(content[: int(fraction * len(content)) | 1])
