"""EASI with an adaptive step size."""

from flowbss.arrays import Array
from flowbss.dsp.ica.equivariant import step_network
from flowbss.nodes._adaptation import emit_matrix
from flowbss.nodes.separation._online import AdaptiveStepSeparator
from flowbss.state import State


class AdaptiveStepEASI(AdaptiveStepSeparator):
    @staticmethod
    def step(s: State, x: Array, output: Array, weights: Array, learn: bool) -> None:
        step_network(s, x, output, True, learn)
        emit_matrix(weights, s.U)
