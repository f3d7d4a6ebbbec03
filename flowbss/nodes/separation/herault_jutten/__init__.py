"""The recurrent network of Herault and Jutten."""

from flowbss.node import Node
from flowbss.nodes.separation.herault_jutten._adaptive import SelfNormalizingNetwork
from flowbss.nodes.separation.herault_jutten._parameters import NetworkParameters
from flowbss.nodes.separation.herault_jutten._published import PublishedNetwork


class HeraultJutten(NetworkParameters):
    """A recurrent network, y = x - C y, that cancels nonlinear cross-correlations (Herault and Jutten).

    With a `learning_rate` this is the published rule, from C(0) = 0, with f the `score` and g the
    `second_score`:

        y = (I + C)^-1 x,  C_ij += eta f(y_i) conj(g(y_j)) for i != j

    It needs zero-mean input of about unit power, in which each sensor is dominated by its own source. The
    cubic f separates sub-Gaussian sources, and tanh super-Gaussian ones. A sample costs n^3 for n channels.

    Otherwise it runs the network's self-normalizing form, which has none of these conditions and costs n^2.
    C then has a diagonal, and C += eta (I + C) (f(y) y^H - I). The step size, f, the mean and the start adapt
    as in `EASI`, with the same outputs and limits.

    Results: `unmixing`, `mixing` (I + C) and `mean`, as for `ICAStage`. Without a `learning_rate`, also the
    last `step_size`, and a `warning` if every component is Gaussian.

    Example:
        samples: 2000
        nodes:
          source: {type: Source, signal: uniform, channels: 2}
          channel: {type: FIRChannel, taps: [[1, 0.5], [0.3, 1]]}
          ica: {type: HeraultJutten, learning_rate: 0.01}
        edges:
          - source -> channel -> ica -> output
    """

    def select_algorithm(self) -> type[Node]:
        return SelfNormalizingNetwork if self.learning_rate is None else PublishedNetwork
