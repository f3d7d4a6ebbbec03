"""The spatio-temporal decorrelation of Choi, Cichocki and Amari."""

from flowbss.node import Node
from flowbss.nodes.adaptive.fir_decorrelator._natural import NaturalGradient
from flowbss.nodes.adaptive.fir_decorrelator._parameters import Decorrelator
from flowbss.nodes.adaptive.fir_decorrelator._standard import StandardGradient


class FIRDecorrelator(Decorrelator):
    """An adaptive FIR network that removes correlation across channels and time.

    Equation (6) of Choi, Cichocki and Amari, from W_0 = I, with L the order:

        y(k) = sum of W_p x(k-p)

    `standard` is their (17) and (18), where Gamma is the diagonal of phi(y) x' W_0':

        dW_0 = eta (Gamma - phi(y) x' W_0') W_0
        dW_p = -eta phi(y) x(k-p)'

    `natural` is their (26), where Lambda is the diagonal of phi(y) y':

        dW_p = eta (Lambda W_p - phi(y(k-L)) u(k-p)'),  u(k) = sum of W_(L-r)' y(k-r)

    `holonomic` puts I in place of Gamma or Lambda, as in (23). Every output then gets the same power, so
    PCACounter can't count the sources. The result `weights` is the final W_p, as lags x outputs x inputs.
    With `holonomic` and the adaptive step size, y is clipped at 64, and W restarts if that outlasts a click.

    Example:
        samples: 2000
        nodes:
          source: {type: Source, signal: binary, channels: 2}
          channel: {type: FIRChannel, taps: {0: [[1, 0.4], [0.3, 1]], 2: [[0.3, 0], [0.2, -0.4]]}}
          decorrelator: {type: FIRDecorrelator, order: 8}
        edges:
          - source -> channel -> decorrelator -> output
    """

    def select_algorithm(self) -> type[Node]:
        return NaturalGradient if self.rule == "natural" else StandardGradient
