"""The streaming short-time Fourier transform and its exact inverse: a Hann window, with 75% overlap."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flowbss.arrays import Array, allocate_zeros
from flowbss.compiler.jit import compiled
from flowbss.dsp.parallel import map_ranges
from flowbss.state import State

OVERLAP = 4
FAST_LENGTH_MULTIPLE = (2 * 3 * 5 * 7 * 11) ** 20
"""Every fast FFT length divides this."""
DC_BIN_COUNT = 2
"""The window confines a DC offset to this many frequency bins."""
SPEECH_BANDWIDTH_HZ = 4000
"""The bins below this frequency indicate a talker's activity, at any sample rate."""
BATCH_SAMPLES = 2**17
"""The samples that are transformed at once, so that they stay in the processor's cache."""


@dataclass(frozen=True)
class STFT:
    """Frames are frames x channels x samples, and spectra are frames x channels x bins."""

    hop: int
    sample_rate: float

    @staticmethod
    def from_duration(seconds: float, sample_rate: float) -> STFT:
        """The STFT with the longest window, up to `seconds`, that is a fast FFT length."""
        hops = range(max(round(seconds * sample_rate) // OVERLAP, 1), 0, -1)
        return STFT(next(hop for hop in hops if FAST_LENGTH_MULTIPLE % hop == 0), sample_rate)

    @property
    def size(self) -> int:
        return OVERLAP * self.hop

    @property
    def bin_count(self) -> int:
        return self.size // 2 + 1

    @cached_property
    def window(self) -> Array:
        """Scaled so that its overlapped squares sum to one."""
        hann: Array = np.sin(np.pi * (np.arange(self.size) + 0.5) / self.size) ** 2 / np.sqrt(3 * OVERLAP / 8)
        return hann

    def count_frames(self, seconds: float) -> int:
        return max(round(seconds * self.sample_rate / self.hop), 1)

    def count_bins(self, hertz: float) -> int:
        return int(np.clip(round(hertz * self.size / self.sample_rate), 1, self.bin_count))

    def create_state(self, input_count: int, output_count: int) -> State:
        """Both ends of the signal are padded with the local mean, so that a DC offset causes no step."""
        return State(
            buffer=allocate_zeros((input_count, self.size)),
            buffered_count=self.size - self.hop,
            overlap=allocate_zeros((output_count, OVERLAP - 1, self.hop)),
            discard_count=self.size - self.hop,
            pending_count=0,
            needs_padding=True,
        )

    def extract_frames(self, state: State, *inputs: Array) -> Array:
        """The frames that these samples complete. The channels of the inputs are concatenated."""
        count, offset, samples = len(inputs[0]), state.buffered_count, state.buffer
        if offset + count >= self.size:
            samples = np.empty((len(samples), offset + count))
            samples[:, :offset] = state.buffer[:, :offset]

        def copy_inputs(start: int, stop: int) -> None:
            np.concatenate([x[start:stop].T for x in inputs], out=samples[:, offset + start : offset + stop])

        map_ranges(copy_inputs, count, 1, BATCH_SAMPLES // 4)
        frame_count = max((offset + count - self.size) // self.hop + 1, 0)
        state.pending_count += count
        state.buffered_count += count - frame_count * self.hop
        if frame_count:
            if state.needs_padding:
                padding, state.needs_padding = self.size - self.hop, False
                samples[:, :padding] = samples[:, padding : self.size].mean(axis=1, keepdims=True)
            state.buffer[:, : state.buffered_count] = samples[:, frame_count * self.hop :]
        strides = self.hop * samples.itemsize, *samples.strides
        return np.ndarray((frame_count, len(samples), self.size), float, samples, strides=strides)

    def extract_final_frames(self, state: State) -> Array:
        """The frames that extend past the end of the signal."""
        state.pending_count -= self.size - 1  # The padding has no output.
        mean = state.buffer[:, : state.buffered_count].mean(axis=1)
        return self.extract_frames(state, np.tile(mean, (self.size - 1, 1)))

    def compute_spectra(self, frames: Array, out: Array | None = None) -> Array:
        return np.fft.rfft(np.multiply(frames, self.window, order="C"), out=out)

    def synthesize_samples(self, state: State, count: int, get_spectra: Callable[[slice], Array]) -> Array:
        """The samples that `count` more frames complete, aligned with the input.

        Any thread may request any batch. Each starts a window early, so it rounds as a single thread does.
        """
        y = np.empty((count * self.hop, len(state.overlap)))
        batch_size = self.compute_batch_size(len(state.buffer))

        def synthesize_range(start: int, stop: int) -> Array:
            overlap: Array = state.overlap.copy()
            for first in range(max(start + 1 - OVERLAP, 0), stop, batch_size):
                spectra = get_spectra(slice(first, min(first + batch_size, stop)))
                frames = np.ascontiguousarray(np.fft.irfft(spectra, self.size))
                _overlap_add(y[start * self.hop :], first - start, frames, self.window, overlap)
            return overlap

        state.overlap = map_ranges(synthesize_range, count, 1, max(batch_size // 2, 2 * OVERLAP))[-1]
        y = y[state.discard_count :][: state.pending_count]
        state.discard_count = max(state.discard_count - count * self.hop, 0)
        state.pending_count -= len(y)
        return y

    def compute_batch_size(self, channel_count: int) -> int:
        return max(BATCH_SAMPLES // (channel_count * self.size), 1)


@compiled
def _overlap_add(y: Array, first_hop: int, frames: Array, window: Array, overlap: Array) -> None:
    """Frame i completes hop `first_hop + i` of y. At a negative hop index, it only updates `overlap`."""
    hop = overlap.shape[2]
    for i in range(len(frames)):
        for channel in range(len(overlap)):
            frame, sums = frames[i, channel], overlap[channel]
            if first_hop + i >= 0:
                rows = y[(first_hop + i) * hop :]
                for t in range(hop):
                    rows[t, channel] = sums[0, t] + window[t] * frame[t]
            for part in range(1, OVERLAP):
                weights, samples = window[part * hop :], frame[part * hop :]
                for t in range(hop):
                    sums[part - 1, t] = (sums[part, t] if part + 1 < OVERLAP else 0) + weights[t] * samples[t]
