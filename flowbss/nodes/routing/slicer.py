"""Hard decisions."""

from dataclasses import replace
from typing import ClassVar

from pydantic import Field

from flowbss.arrays import Array
from flowbss.dsp.constellations import Constellation, build_constellation
from flowbss.dsp.radio.symbols import find_nearest_point
from flowbss.node import Context, Node
from flowbss.signals import Signal
from flowbss.state import State


class Slicer(Node):
    """Replaces each sample by the nearest symbol of a constellation of unit mean power.

    Example:
        samples: 100
        nodes:
          source: {type: Source, signal: qam16}
          noise: {type: NoiseAdder, snr_db: 20}
          slicer: {type: Slicer, constellation: qam16}
        edges:
          - source -> noise -> slicer -> output
    """

    adapts = False
    outputs: ClassVar = {"output": "The decisions."}

    constellation: Constellation | None = Field(
        None, description="Such as pam4 or qam16. Left out: binary for a real signal, qpsk for a complex one."
    )

    def _build_points(self, signal: Signal) -> Array:
        return build_constellation(self.constellation or ("qpsk" if signal.is_complex else "binary"))

    def describe(self, context: Context) -> Signal:
        return replace(
            context.input.mixed(None, self._build_points(context.input)), names=context.input.names
        )

    def initial_state(self, context: Context) -> State:
        return State().add_transient(points=self._build_points(context.input))

    @staticmethod
    def step(s: State, x: Array, y: Array) -> None:
        for i in range(len(x)):
            y[i] = find_nearest_point(s.points, x[i])
