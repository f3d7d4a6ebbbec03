"""The base of the speech nodes, which process STFT frames and have time-domain signals on every edge."""

from typing import Annotated

from pydantic import Field

from flowbss.arrays import Array
from flowbss.dsp.speech.stft import STFT
from flowbss.errors import NodeError
from flowbss.node import Context, Node
from flowbss.signals import Signal
from flowbss.state import Entries, State, rename_entries

MAX_TALKERS = 16
MAX_MICROPHONES = 64
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 1000, 384_000
FORMAT_1_NAMES = {"stream": "frames", "buffer": "held", "overlap": "tail", "needs_padding": "fresh"}
FORMAT_1_NAMES |= {"buffered_count": "filled", "discard_count": "early", "pending_count": "owed"}

Window = Annotated[float, Field(ge=0.008, le=2, description="The length of the STFT's window, in seconds.")]


class SpectralNode(Node):
    """A node that transforms the spectra of its inputs' concatenated channels."""

    role = "separator"
    chunk_bytes = 2**22

    window: Window

    def transform_spectra(self, state: State, spectra: Array) -> Array:
        """The output spectra, frames x channels x bins. Several threads call it at once."""
        raise NotImplementedError

    def process_frames(self, state: State, context: Context, frames: Array, is_final: bool) -> Array:
        """The output samples that are ready. An override may buffer frames until `is_final`."""
        stft: STFT = state.stft
        return stft.synthesize_samples(
            state.stream,
            len(frames),
            lambda batch: self.transform_spectra(state, stft.compute_spectra(frames[batch])),
        )

    def create_stft(self, context: Context) -> STFT:
        return STFT.from_duration(self.window, require_audio_rate(context.input))

    def describe(self, context: Context) -> Signal:
        require_audio_rate(context.input)
        check_channel_limit(context, "input", MAX_TALKERS, "talkers")
        return context.input

    def initial_state(self, context: Context) -> State:
        stft, input_count = self.create_stft(context), sum(x.channels for x in context.inputs.values())
        stream = stft.create_state(input_count, self.describe(context).channels)
        return State(stream=stream).add_transient(stft=stft)

    def migrate_state(self, entries: Entries, version: int, context: Context) -> Entries:
        return rename_entries(entries, **FORMAT_1_NAMES)

    def latency(self, context: Context) -> int:
        return self.create_stft(context).size - 1

    def process(self, state: State, context: Context, *inputs: Array) -> Array | None:
        frames = state.stft.extract_frames(state.stream, *inputs)
        return self.process_frames(state, context, frames, is_final=False) if len(frames) else None

    def flush(self, state: State, context: Context) -> Array:
        return self.process_frames(state, context, state.stft.extract_final_frames(state.stream), True)


def require_audio_rate(signal: Signal) -> float:
    """The sample rate of a signal that can be audio. Any other signal is rejected."""
    if signal.is_complex:
        raise NodeError("audio is real, but this signal is complex. Try the graph deconvolve.")
    if (rate := signal.sample_rate) is None:
        raise NodeError(
            "there is no sample rate, and this node's parameters are in seconds. "
            "Give --sample-rate HZ, or sample_rate in the graph or in Python."
        )
    if not MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE:
        raise NodeError(
            f"the sample rate is {rate:,g} Hz, and speech needs {MIN_SAMPLE_RATE:,} to "
            f"{MAX_SAMPLE_RATE:,} Hz. If the rate is wrong, give --sample-rate HZ."
        )
    return rate


def check_channel_limit(context: Context, port: str, limit: int, noun: str) -> None:
    if (channel_count := context.inputs[port].channels) > limit:
        raise NodeError(
            f"there are {channel_count:,} {noun}, and the limit is {limit}. Keep fewer with Select or, "
            "if the array is channels x samples, transpose it.",
            port=port,
        )
