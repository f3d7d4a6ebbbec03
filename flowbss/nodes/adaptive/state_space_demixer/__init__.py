"""The demixing model of Zhang and Cichocki."""

from flowbss.nodes.adaptive.state_space_demixer._batch import BatchDemixer
from flowbss.nodes.adaptive.state_space_demixer._online import OnlineDemixer
from flowbss.nodes.adaptive.state_space_demixer._parameters import DemixerBase


class StateSpaceDemixer(DemixerBase):
    """A state-space system that learns to make its outputs independent.

    `rule: online` learns C and D, by these equations of Zhang and Cichocki:

        x(k+1) = A x(k) + B u(k)                   (4)
        y(k)   = C x(k) + D u(k)                   (5)
        dC = eta ((I - phi(y) y') C - phi(y) x')   (20)
        dD = eta (I - phi(y) y') D                 (21)
        r  = dC x + dD u                           (25)

    With `order: N`, the state is the last N inputs, newest first. An estimator can supply the state instead:
    `demixer.innovation -> estimator -> z^-1 -> demixer.state`. The results are A, B, C and D.
    With the adaptive step size, y is clipped at 64, and learning restarts if that outlasts a click.

    `rule: batch` fits A and B too, on a recording with no offset, and has `order` x sources states. It
    extracts the sources as an `FIRDeconvolver` of four times the order does, with that node's results and
    memory use, and then learns poles by Gauss-Newton steps, within a radius of 0.995.

    Example:
        samples: 1000
        nodes:
          source: {type: Source, signal: uniform, channels: 2}
          channel: {type: FIRChannel, taps: {0: [[1, 0.4], [0.3, 1]], 1: [[0.3, 0], [0.2, -0.4]]}}
          demixer: {type: StateSpaceDemixer, order: 4}
        edges:
          - source -> channel -> demixer -> output
    """

    def select_algorithm(self) -> type[DemixerBase]:
        return BatchDemixer if self.rule == "batch" else OnlineDemixer
