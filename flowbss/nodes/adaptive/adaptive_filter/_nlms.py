"""The normalized least-mean-squares rule."""

from flowbss.arrays import Array
from flowbss.dsp.delay_line import push_sample
from flowbss.dsp.simd_kernels import axpby_conjugate
from flowbss.dsp.vectors import compute_energy
from flowbss.node import Context
from flowbss.nodes._adaptation import advance_step_size, create_step_size, emit_taps
from flowbss.nodes.adaptive.adaptive_filter._parameters import AdaptiveFilterParameters, apply_filter
from flowbss.state import State


class NLMS(AdaptiveFilterParameters):
    def initial_state(self, context: Context) -> State:
        state = super().initial_state(context)
        state.step_size = create_step_size(self.learning_rate)
        return state.add_transient(delta=self.regularization or 0.0)

    @staticmethod
    def step(s: State, x: Array, d: Array, y: Array, error: Array, weights: Array, learn: bool) -> None:
        u = push_sample(s.past, x)
        apply_filter(s, u, d, y, error)
        if learn:
            mu, energy = advance_step_size(s.step_size), s.delta + compute_energy(u)
            for i in range(len(y) if energy > 0 else 0):
                axpby_conjugate(s.W[i], 1.0, mu / energy * s.e[i], u)  # W += mu e u' / (delta + u' u)
        emit_taps(weights, s.W, len(x))
