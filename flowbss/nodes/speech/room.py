"""A simulated room."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from flowbss.arrays import Array, allocate_zeros
from flowbss.dsp.convolution import convolve_chunk, create_convolver
from flowbss.node import Context, Node, PortResponses
from flowbss.nodes.speech._spectral import MAX_TALKERS, check_channel_limit, require_audio_rate
from flowbss.signals import Signal
from flowbss.state import State

ROOM_SIZE = np.array([6.0, 5.0, 3.0])
ARRAY_CENTER = np.array([2.9, 2.2, 1.3])
TALKER_DISTANCE = 1.3
SPEED_OF_SOUND = 343.0
DELAY_OVERSAMPLING = 8


class Room(Node):
    """Talkers in a room of 6 x 5 x 3 m, with a linear microphone array near its center.

    Each input channel is a talker, 1.3 m away. It uses the image-source method (Allen and Berkley, 1979),
    with the wall absorption that Sabine's formula gives for `rt60`. For measured responses, use FIRChannel.

    Example:
        samples: 4000
        sample_rate: 8000
        nodes:
          voices: {type: Voices, talkers: 2}
          room: {type: Room, rt60: 0.15, microphones: 3}
        edges:
          - voices -> room -> output
    """

    role = "channel"
    inputs: ClassVar = {"input": "A talker on each channel."}
    outputs: ClassVar = {
        "output": "The microphones.",
        "talkers": "Each talker's source image at microphone 0.",
    }

    rt60: float = Field(0.3, ge=0.12, le=1, description="The reverberation time: seconds to decay by 60 dB.")
    microphones: int | None = Field(None, ge=1, le=16, description="Their count. By default, one a talker.")
    spacing: float = Field(0.08, gt=0, le=0.15, description="Between adjacent microphones, in metres.")
    angles: list[Annotated[float, Field(ge=-180, le=180)]] | None = Field(
        None, min_length=1, description="Each talker's, in degrees from broadside. By default, -50 to 40."
    )

    def describe(self, context: Context) -> tuple[Signal, Signal]:
        require_audio_rate(context.input)
        check_channel_limit(context, "input", MAX_TALKERS, "talkers")
        if self.angles:
            because = f"'{context.name}' has {len(self.angles)} angles. Give it one for each talker."
            context.expect("input", len(self.angles), because)
        return context.input.mixed(self.microphones), context.input.mixed()

    def initial_state(self, context: Context) -> State:
        rate, talker_count = require_audio_rate(context.input), context.input.channels
        count = self.microphones or talker_count
        microphones = ARRAY_CENTER + np.outer(np.arange(count) - (count - 1) / 2, [self.spacing, 0, 0])
        # The filter's outputs are the microphones, and then the source images.
        taps = allocate_zeros((round(self.rt60 * rate), count + talker_count, talker_count))
        for n, angle in enumerate(np.radians(self.angles or np.linspace(-50, 40, talker_count))):
            talker = ARRAY_CENTER + TALKER_DISTANCE * np.array([np.sin(angle), np.cos(angle), 0.1])
            for m, microphone in enumerate(microphones):
                taps[:, m, n] = _compute_impulse_response(talker, microphone, self.rt60, rate)
            taps[:, count + n, n] = taps[:, 0, n]
        return State(filter=create_convolver(taps, float))

    def process(self, state: State, context: Context, x: Array) -> tuple[Array, Array]:
        y, talker_count = convolve_chunk(state.filter, x), context.input.channels
        return y[:, :-talker_count], y[:, -talker_count:]

    def response(self, state: State, context: Context, lags: int) -> Array:
        return np.asarray(state.filter.taps[:lags, : -context.input.channels])

    def compute_port_responses(self, state: State, context: Context, lags: int) -> PortResponses:
        images = state.filter.taps[:lags, -context.input.channels :]
        return super().compute_port_responses(state, context, lags) | {("talkers", "input"): images}


def _compute_impulse_response(talker: Array, microphone: Array, rt60: float, rate: float) -> Array:
    length, absorption = round(rt60 * rate), 0.161 / (2 * (1 / ROOM_SIZE).sum() * rt60)
    squared_distances, reflection_counts = np.zeros(1), np.zeros(1)
    for side, source, receiver in zip(ROOM_SIZE, talker, microphone, strict=True):
        max_order = int(SPEED_OF_SOUND * rt60 / side) + 1
        orders = np.arange(-max_order, max_order + 1)
        images = orders * side + np.where(orders % 2, side - source, source)
        squared_distances = np.add.outer(squared_distances, (images - receiver) ** 2)
        reflection_counts = np.add.outer(reflection_counts, np.abs(orders))
    distances = np.sqrt(squared_distances.ravel())
    amplitudes = (1 - absorption) ** (reflection_counts.ravel() / 2) / distances
    delays = np.rint(distances / SPEED_OF_SOUND * rate * DELAY_OVERSAMPLING).astype(int)
    oversampled = np.bincount(delays, amplitudes)[: length * DELAY_OVERSAMPLING]
    spectrum = np.fft.rfft(oversampled, 2 * length * DELAY_OVERSAMPLING)[: length + 1]
    # All reflections are positive, so they add up near DC. A real microphone has a high-pass response.
    s = 1j * np.fft.rfftfreq(2 * length, 1 / rate) / 50
    return np.fft.irfft(spectrum * (s / (1 + s)) ** 2)[:length]
