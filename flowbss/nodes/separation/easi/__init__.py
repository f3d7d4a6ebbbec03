"""Equivariant adaptive separation via independence."""

from flowbss.node import Node
from flowbss.nodes.separation._online import OnlineSeparator
from flowbss.nodes.separation.easi._adaptive import AdaptiveStepEASI
from flowbss.nodes.separation.easi._published import PublishedEASI


class EASI(OnlineSeparator):
    """Whitens and separates in one serial update for each sample (Cardoso and Laheld).

    With a `learning_rate` this is the published rule, from U(0) = I and with the `score` g:

        y = U x,  U -= eta (y y^H - I + g(y) y^H - y g(y)^H) U

    It needs zero-mean input of about unit power. The cubic separates sub-Gaussian sources, and tanh
    super-Gaussian ones.

    Otherwise the node adapts its step size: it decreases while the mixture is fixed, and rises when that
    changes. Each output's g gets the sign and gain that suit its distribution, so sub- and super-Gaussian
    sources can be mixed. The mean is removed, and U starts by whitening the first 64 samples, or 8 a channel
    if more. The outputs have unit power, and are limited to 50 while it learns. They are zero before that
    start and beyond the input's rank. A lasting overload or a change of rank restarts it.

    Results: `unmixing`, `mixing` and `mean`, as for `ICAStage`. Without a `learning_rate`, also the last
    `step_size`, and a `warning` if every component is Gaussian.

    Example:
        samples: 2000
        nodes:
          source: {type: Source, signal: uniform, channels: 2}
          channel: {type: FIRChannel, taps: [[1, 0.5], [0.3, 1]]}
          ica: {type: EASI}
        edges:
          - source -> channel -> ica -> output
    """

    def select_algorithm(self) -> type[Node]:
        return AdaptiveStepEASI if self.learning_rate is None else PublishedEASI
