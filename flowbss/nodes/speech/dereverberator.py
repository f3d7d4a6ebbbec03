"""Dereverberation of separated talkers."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from flowbss.arrays import Array, allocate_zeros
from flowbss.dsp.parallel import map_frequency_bins
from flowbss.dsp.speech.dereverberation import count_history_frames, dereverberate_spectra
from flowbss.dsp.speech.spectra import analyze_frames, store_frames
from flowbss.dsp.speech.stft import STFT
from flowbss.errors import NodeError
from flowbss.node import Context
from flowbss.nodes.speech._spectral import MAX_MICROPHONES, SpectralNode, Window, check_channel_limit
from flowbss.signals import Signal
from flowbss.state import State


class Dereverberator(SpectralNode):
    """Removes each talker's reverberation from the other talkers' channels.

    Most of the crosstalk that IVA leaves is reverberation longer than its window. In each frequency bin, a
    talker is predicted from the microphones' past frames and the other talkers' current frame, weighted by
    the talker's inverse power (WPE, weighted prediction error: Nakatani and others, 2010). The error is the
    dry talker. For projection back, the reference microphone, denoised as in IVA, is fitted by recent frames
    of all dry talkers. A talker's output is their terms of that fit or, with `dry`, only the first lags.

    That fit also reproduces noise. With `denoise`, a time-frequency bin with r times the power of the noise
    floor gets the gain max(1 - 0.7 / r, 0.2). Unless `dry` is set, the fit is also shrunk towards the input
    in a noisy or short block, and skipped for a sole talker, who has no crosstalk.

    Each `block` has its own filters, so they track small movements. The talkers keep the order of the input.
    The node buffers at most 1.5 blocks, which is also its latency.

    Example:
        samples: 12000
        sample_rate: 4000
        nodes:
          source: {type: Source, signal: laplace, channels: 2}
          room: {type: FIRChannel, taps: {0: [[1, 0.6], [0.5, 1]], 400: [[0.2, 0.1], [-0.1, 0.2]]}}
          dereverb: {type: Dereverberator, block: 2}
        edges:
          - source -> dereverb -> output
          - source -> room -> dereverb.microphones
    """

    adapts = False
    inputs: ClassVar = {
        "input": "Partly separated talkers, all projected back to one microphone.",
        "microphones": "The recording that they were separated from.",
    }
    outputs: ClassVar = {"output": "The talkers, projected back to the same microphone."}
    tunable_parameters = ("rounds", "dry", "denoise")

    window: Window = 0.128
    taps: int = Field(4, ge=1, le=16, description="The predictor's length in frames. A long RT60 needs more.")
    rounds: int = Field(3, ge=1, le=100, description="The iterations of reweighting and prediction.")
    block: float = Field(12, ge=1, le=120, description="The seconds of audio that share one set of filters.")
    dry: bool = Field(False, description="Also reduce each talker's own late reverberation.")
    denoise: bool = Field(False, description="Attenuate stationary noise, and keep the input at a low SNR.")

    def describe(self, context: Context) -> Signal:
        output = super().describe(context)
        check_channel_limit(context, "microphones", MAX_MICROPHONES, "microphones")
        if context.inputs["microphones"].is_complex:
            raise NodeError("audio is real, but the microphones are complex.", port="microphones")
        return output

    def _compute_capacity(self, stft: STFT) -> int:
        """In frames. Half a block must follow each block, so that the last one is never short."""
        return count_history_frames(self.taps) + 3 * stft.count_frames(self.block) // 2 + 1

    def latency(self, context: Context) -> int:
        stft = self.create_stft(context)
        return super().latency(context) + self._compute_capacity(stft) * stft.hop

    def initial_state(self, context: Context) -> State:
        state = super().initial_state(context)
        capacity = self._compute_capacity(state.stft)
        state.spectra = allocate_zeros((state.stft.bin_count, len(state.stream.buffer), capacity), complex)
        state.powers, state.buffered_count = np.zeros(capacity), count_history_frames(self.taps)
        return state

    def process_frames(self, state: State, context: Context, frames: Array, is_final: bool) -> Array:
        block, capacity = state.stft.count_frames(self.block), len(state.powers)
        outputs = [np.empty((0, context.input.channels))]
        while len(frames):
            new_frames, frames = np.split(frames, [capacity - state.buffered_count])
            indices = state.buffered_count + np.arange(len(new_frames))
            spectra, state.powers[indices] = analyze_frames(state.stft, new_frames)
            map_frequency_bins(store_frames, len(state.spectra), 1, state.spectra, indices, spectra)
            state.buffered_count += len(new_frames)
            if state.buffered_count == capacity:
                outputs.append(self._process_block(state, context, count_history_frames(self.taps) + block))
                state.buffered_count -= block
                indices, remaining = np.arange(state.buffered_count), state.spectra.T[block:]
                map_frequency_bins(store_frames, len(state.spectra), 1, state.spectra, indices, remaining)
                state.powers[indices] = state.powers[block:]
                state.spectra[:, :, -block:] = 0  # Zeros take no space in a compressed checkpoint.
        if is_final:
            outputs.append(self._process_block(state, context, state.buffered_count))
        return outputs[-1] if len(outputs) <= 2 else np.concatenate(outputs)

    def _process_block(self, state: State, context: Context, frame_count: int) -> Array:
        """The samples of the first `frame_count` buffered frames, without the history frames."""
        stft: STFT = state.stft
        powers, talkers = state.powers[:frame_count], context.input.channels
        y = dereverberate_spectra(
            state.spectra, powers, stft, talkers, self.taps, self.rounds, self.dry, self.denoise
        )
        y = y[count_history_frames(self.taps) :]
        return stft.synthesize_samples(state.stream, len(y), lambda batch: np.ascontiguousarray(y[batch]))
