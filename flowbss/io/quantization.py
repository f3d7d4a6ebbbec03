"""Converting a signal to integers without clipping, overflow or underflow."""

import math

import numpy as np

from flowbss.arrays import Array
from flowbss.io.base import OutputFile, Reader

TARGET_PEAK = 10 ** (-1 / 20)
"""-1 dBFS, which leaves headroom for a lossy codec's overshoot."""


def view_as_real(block: Array) -> Array:
    return block.view(block.real.dtype)


def measure_peak(recording: Reader) -> float:
    peaks = (float(np.abs(view_as_real(block)).max()) for block in recording.read_blocks())
    return max(peaks, default=0.0) if recording.shared_peak is None else recording.shared_peak


def compute_gain(file: OutputFile, recording: Reader, bits: int) -> float:
    """One gain for all channels. It is 1 unless the signal would clip, or would lose half of the bits."""
    peak, full_scale = measure_peak(recording), 2.0 ** (bits - 1)
    needs_rounding = ((view_as_real(block) * full_scale % 1).any() for block in recording.read_blocks())
    if peak <= 1 and not (0 < peak < 2.0 ** -(bits // 2) and any(needs_rounding)):
        return 1.0
    gain = TARGET_PEAK / peak
    direction, effect = ("lowered", "clip") if peak > 1 else ("raised", "be lost in rounding")
    change = f"{direction} by {abs(20 * math.log10(gain)):.1f} dB (times {gain:.6g})"
    file.add_note(f"the level was {change}, as a peak of {peak:.3g} would {effect}.")
    return gain


def quantize_block(block: Array, gain: float, bits: int) -> Array:
    """Signed integers of `bits` bits. A sample of exactly +1 becomes the maximum."""
    scaled = np.multiply(view_as_real(block), gain * 2 ** (bits - 1), dtype=np.float64)
    return np.asarray(np.minimum(np.rint(scaled), 2 ** (bits - 1) - 1), np.int32)
