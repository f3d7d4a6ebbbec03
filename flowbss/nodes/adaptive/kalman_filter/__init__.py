"""State estimation for a known linear system."""

from flowbss.node import Node
from flowbss.nodes.adaptive.kalman_filter._filter import CausalKalmanFilter
from flowbss.nodes.adaptive.kalman_filter._parameters import KalmanParameters
from flowbss.nodes.adaptive.kalman_filter._smoother import FixedLagSmoother


class KalmanFilter(KalmanParameters):
    """Estimates the state of a known linear system from noisy measurements.

    The model, with white noises w and v of covariances Q and R:

        x(k+1) = A x(k) + B u(k) + w(k)
        y(k)   = C x(k) + v(k)

    If `control` is not connected, B's input is unknown, and is the process noise: x(k+1) = A x(k) + B w(k).
    A Q of states x states that does not fit B's columns still enters directly. At each sample:

        K = P C' (C P C' + R)^-1
        x += K (y - C x),  P = (I - K C) P     (the output)
        x = A x + B u,     P = A P A' + Q

    With `smoothing_lag: L`, row k estimates x(k) from the measurements up to k + L, or to the end of the
    run. The node then has a latency of L samples, so it can't be in a feedback loop.

    Results: the final `gain` K, and the `covariance` of the output's error, whose diagonal is `variances`.

    Example:
        samples: 1000
        nodes:
          source: {type: Source, signal: autoregressive, poles: 0.9}
          noise: {type: NoiseAdder, variance: 0.5}
          kalman: {type: KalmanFilter, A: 0.9, process_noise: 0.19, measurement_noise: 0.5, smoothing_lag: 5}
        edges:
          - source -> noise -> kalman -> output
    """

    def select_algorithm(self) -> type[Node]:
        return FixedLagSmoother if self.smoothing_lag else CausalKalmanFilter
