"""Supervised adaptive FIR filters."""

from flowbss.node import Node
from flowbss.nodes.adaptive.adaptive_filter._lms import LMS
from flowbss.nodes.adaptive.adaptive_filter._nlms import NLMS
from flowbss.nodes.adaptive.adaptive_filter._parameters import AdaptiveFilterParameters
from flowbss.nodes.adaptive.adaptive_filter._rls import RLS
from flowbss.nodes.adaptive.adaptive_filter._variable_step import VariableStepLMS


class AdaptiveFilter(AdaptiveFilterParameters):
    """An FIR filter that learns to turn its input into a desired signal: LMS, NLMS or RLS.

    With u(k) the input's channels at lags 0 to `order`, W from zero, and delta the `regularization`:

        y = W u,  e = d - y
        lms:   W += mu e u'
        nlms:  W += mu e u' / (delta + u' u)
        rls:   g = P u / (lambda + u' P u),  W += e g',  P = (P - g u' P) / lambda,  from P = I / delta

    Without a `learning_rate` mu, `lms` and `nlms` are one filter that suits any scale: each output's
    normalized step size descends the gradient of |e|^2 too (Benveniste's method). It falls as the filter
    converges, and rises when the system changes.

    `rls` keeps the diagonal of P below 1e8 over the recent peak of u' u, so silence and narrowband inputs
    don't make it diverge. It restarts from zero if a far louder input takes that past 1e11.

    To equalize, delay the desired signal: `source -> z^-8 -> filter.desired`. The result `weights` is the
    final W, as lags x outputs x inputs.

    Example:
        samples: 1000
        nodes:
          source: {type: Source, signal: gaussian, channels: 2}
          system: {type: FIRChannel, taps: random, order: 3}
          filter: {type: AdaptiveFilter, rule: rls, order: 3}
        edges:
          - source -> filter -> output
          - source -> system -> filter.desired
    """

    def select_algorithm(self) -> type[Node]:
        if self.rule == "rls":
            return RLS
        return VariableStepLMS if self.learning_rate is None else LMS if self.rule == "lms" else NLMS
