"""The least-mean-squares rule of Widrow and Hoff."""

from flowbss.arrays import Array
from flowbss.dsp.delay_line import push_sample
from flowbss.dsp.simd_kernels import axpby_conjugate
from flowbss.node import Context
from flowbss.nodes._adaptation import advance_step_size, create_step_size, emit_taps
from flowbss.nodes.adaptive.adaptive_filter._parameters import AdaptiveFilterParameters, apply_filter
from flowbss.state import State


class LMS(AdaptiveFilterParameters):
    def initial_state(self, context: Context) -> State:
        state = super().initial_state(context)
        state.step_size = create_step_size(self.learning_rate)
        return state

    @staticmethod
    def step(s: State, x: Array, d: Array, y: Array, error: Array, weights: Array, learn: bool) -> None:
        u = push_sample(s.past, x)
        apply_filter(s, u, d, y, error)
        if learn:
            mu = advance_step_size(s.step_size)
            for i in range(len(y)):
                axpby_conjugate(s.W[i], 1.0, mu * s.e[i], u)  # W += mu e u'
        emit_taps(weights, s.W, len(x))
