"""Plug-ins as the 0.1.0 manual describes them. Stored checkpoints refer to them, so they never change."""

import numpy as np

from flowbss import Field, Node, State


class Smoother(Node):
    """A one-pole low-pass filter."""

    pole: float = Field(0.9, description="The pole.")

    def initial_state(self, context):
        return State(a=self.pole, last=np.zeros(context.input.channels, context.input.double))

    @staticmethod
    def step(s, x, y):
        for i in range(len(x)):
            y[i] = s.last[i] = s.a * s.last[i] + (1 - s.a) * x[i]


class Dither(Node):
    """Adds noise and the first sample. Its state grows, changes type and gains an entry."""

    def initial_state(self, context):
        return State(history=np.zeros((1, context.input.channels)), first=None, inner=State(total=0))

    def process(self, state, context, x):
        state.first = x[0].copy() if state.first is None else state.first
        state.history = np.concatenate([state.history, x])
        state.inner.total += float(x.sum())
        return x + state.first + context.random.random(x.shape)

    def results(self, state, context):
        return {"rows": len(state.history), "total": state.inner.total}
