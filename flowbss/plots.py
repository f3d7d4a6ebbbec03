"""The plots that a node returns, as plain data. `visualization` draws them."""

from dataclasses import dataclass

from flowbss.arrays import Array


@dataclass(frozen=True)
class Plot:
    title: str


@dataclass(frozen=True)
class Curves(Plot):
    """Lines over one axis. A sweep shows them with their percentiles over seeds."""

    x: Array
    y: Array  # points x lines
    x_label: str
    y_label: str
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Bars(Plot):
    """A few values side by side. The first `marked` are highlighted."""

    values: Array
    x_label: str
    y_label: str
    marked: int | None = None


@dataclass(frozen=True)
class Responses(Plot):
    """A grid of impulse responses, with a row for each output and a column for each input."""

    taps: Array  # lags x outputs x inputs
    symbol: str = "G"


@dataclass(frozen=True)
class PolesAndZeros(Plot):
    """Points of the z plane, with the unit circle."""

    poles: Array
    zeros: Array


@dataclass(frozen=True)
class Constellations(Plot):
    """Each channel's samples in the complex plane, over the ideal points."""

    samples: Array
    points: Array


@dataclass(frozen=True)
class Components(Plot):
    """Each component's trace, its spectrum, and its weight on each sensor."""

    traces: Array  # samples x components
    sample_rate: float | None
    weights: Array  # sensors x components
    sensors: tuple[str, ...]
