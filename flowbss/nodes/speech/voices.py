"""Synthetic talkers, for speech separation without a recording."""

from functools import lru_cache
from typing import ClassVar

import numpy as np
from pydantic import Field

from flowbss.arrays import Array
from flowbss.node import Context, Node
from flowbss.nodes.speech._spectral import MAX_TALKERS, require_audio_rate
from flowbss.signals import Signal
from flowbss.state import State

PHRASE_PERIOD_SECONDS = 2.5
PITCHES_HZ = (110, 215, 150, 270)
FORMANTS_HZ = ((730, 1090, 2440), (530, 1840, 2480), (300, 2250, 3000), (570, 840, 2410), (320, 870, 2240))
"""For the vowels a, e, i, o and u."""


class Voices(Node):
    """Synthetic talkers from a source-filter model, each with a different pitch.

    A syllable is a strong or weak fricative, then a pulse train of gliding pitch through a vowel's three
    formants. Pauses separate the phrases. The level is about -26 dBFS. The graph needs a `sample_rate`.

    Example:
        samples: 8000
        sample_rate: 8000
        nodes:
          voices: {type: Voices, talkers: 2}
        edges:
          - voices -> output
    """

    role = "source"
    inputs: ClassVar = {}
    outputs: ClassVar = {"output": "A talker on each channel."}

    talkers: int = Field(2, ge=1, le=MAX_TALKERS, description="The number of talkers.")

    def describe(self, context: Context) -> Signal:
        signal = Signal(self.talkers, sample_rate=context.runtime.sample_rate)
        require_audio_rate(signal)
        return signal

    def initial_state(self, context: Context) -> State:
        return State().add_transient(seed=int(context.random.integers(2**31)))

    def process(self, state: State, context: Context, indices: range) -> Array:
        rate = context.runtime.sample_rate or 0
        period, y = round(PHRASE_PERIOD_SECONDS * rate), np.empty((len(indices), self.talkers))
        for talker in range(self.talkers):
            first_phrase, offset = divmod(indices.start + period * talker // self.talkers, period)
            for index, start in enumerate(range(-offset, len(y), period), first_phrase):
                phrase = _synthesize_phrase(state.seed, talker, index, rate)
                y[max(start, 0) : start + period, talker] = phrase[max(-start, 0) : len(y) - start]
        return y


@lru_cache(MAX_TALKERS)
def _synthesize_phrase(seed: int, talker: int, index: int, rate: float) -> Array:
    rng = np.random.default_rng([seed, talker, index])
    pitch = PITCHES_HZ[talker % len(PITCHES_HZ)] * 1.05 ** (talker // len(PITCHES_HZ))
    phrase, start = np.zeros(round(PHRASE_PERIOD_SECONDS * rate)), 0
    end = rng.uniform(0.6, 0.8) * len(phrase)
    while start < end:
        syllable = _synthesize_syllable(rng, pitch * (1.1 - 0.25 * start / end), rate)
        phrase[start : start + len(syllable)] = syllable
        start += len(syllable) + round(rng.uniform(0, 0.06) * rate)
    return phrase


def _synthesize_syllable(rng: np.random.Generator, pitch: float, rate: float) -> Array:
    length = round(rng.uniform(0.12, 0.3) * rate)
    first, last = rng.uniform(0.88, 1.12, 2)
    cycles = np.cumsum(pitch * np.linspace(first, last, length)) / rate
    pulses = np.diff(np.floor(cycles), prepend=0) + 0.01 * rng.standard_normal(length)
    formants = np.array(FORMANTS_HZ[rng.integers(len(FORMANTS_HZ))]) * (pitch / 110) ** 0.2
    vowel = _filter_excitation(pulses - pulses.mean(), formants, 0.12, rate) * 10 ** rng.uniform(-0.3, 0.15)
    noise = rng.standard_normal(round(0.07 * rate))
    fricative = _filter_excitation(noise, rng.uniform(3000, 6000, 1), 0.3, rate) * rng.choice([0.03, 0.25])
    return 0.08 * np.concatenate([fricative, vowel])


def _filter_excitation(excitation: Array, resonances: Array, bandwidth: float, rate: float) -> Array:
    """Apply parallel resonators of relative `bandwidth`, normalize the power, and taper both ends."""
    s = 1j * np.fft.rfftfreq(len(excitation), 1 / rate)[:, None] / resonances
    response = (1 / (1 + bandwidth * s + s**2)).sum(axis=1)
    y = np.fft.irfft(np.fft.rfft(excitation) * response, len(excitation))
    return np.asarray(y / y.std() * np.sin(np.linspace(0, np.pi, len(y), endpoint=False)) ** 0.7)
