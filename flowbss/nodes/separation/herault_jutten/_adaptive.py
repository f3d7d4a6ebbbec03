"""The self-normalizing network, with an adaptive step size."""

from flowbss.arrays import Array
from flowbss.dsp.ica.equivariant import step_network
from flowbss.nodes.separation._online import AdaptiveStepSeparator
from flowbss.nodes.separation.herault_jutten._parameters import NetworkParameters
from flowbss.state import State


class SelfNormalizingNetwork(AdaptiveStepSeparator, NetworkParameters):
    @staticmethod
    def step(s: State, x: Array, output: Array, weights: Array, learn: bool) -> None:
        step_network(s, x, output, False, learn)
        for index in range(len(weights)):  # I + C is the mixing matrix.
            i, j = divmod(index, len(output))
            weights[index] = s.At[j, i] - (i == j)
