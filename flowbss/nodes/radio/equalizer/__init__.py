"""Blind equalization of digital signals."""

from flowbss.node import Node
from flowbss.nodes.radio.equalizer._gradient import GradientEqualizer
from flowbss.nodes.radio.equalizer._parameters import EqualizerParameters
from flowbss.nodes.radio.equalizer._receiver import ReceiverEqualizer


class Equalizer(EqualizerParameters):
    """Recovers digital signals from an unknown channel, with any number of sensors and sources.

    Each output is y(k) = sum_p W_p x(k - p), derotated by a second-order phase-locked loop.
    The rules differ in the error that W learns from:

    - `cma`: e = y (R - |y|^2), with R = E|s|^4 / E|s|^2 (Godard, 1980).
    - `radius`: the same, with R the squared radius of the nearest ring (Ready and Gooch, 1990).
    - `decision`: e = decision - y. Past decisions are fed back, through weights that learn likewise.

    By default it finds each source by its kurtosis, whatever the input's scale, and moves it to its best
    delay. It then takes Newton steps, on the error of `cma` until the output has the SNR for its rule.
    No two outputs track one source: a spare one carries what no source explains. It searches again when it
    loses a source. Short packets are pooled, and get a linear filter. It learns in blocks, so it can't sit
    in a feedback loop.

    With a `learning_rate` mu it is exactly the published rule, and far faster: W starts as a unit impulse at
    lag `order // 2`, and W_p += mu e(k) conj(x(k - p)). The input should then have about unit power.

    Results, for each output: `snr_db` about the symbols, `carrier_offset` in cycles a symbol, and, without a
    `learning_rate`, its `stage`: searching, blind or deciding. The offset is known only modulo
    `carrier_ambiguity`, unless that is 0: without a `learning_rate`, an oversampled spectrum resolves it.

    Example:
        samples: 3000
        nodes:
          source: {type: Source, signal: qpsk, channels: 1}
          channel: {type: FIRChannel, taps: [0.4, 1, 0.3j]}
          noise: {type: NoiseAdder, snr_db: 25}
          equalizer: {type: Equalizer, constellation: qpsk, order: 10}
        edges:
          - source -> channel -> noise -> equalizer -> output
    """

    def select_algorithm(self) -> type[Node]:
        return ReceiverEqualizer if self.learning_rate is None else GradientEqualizer
