"""A post-filter for residual crosstalk."""

from typing import ClassVar

from pydantic import Field

from flowbss.arrays import Array
from flowbss.dsp.speech.wiener import apply_wiener_filter
from flowbss.nodes.speech._spectral import SpectralNode, Window
from flowbss.state import State


class WienerFilter(SpectralNode):
    """Moves each talker's residual crosstalk back to that talker's channel.

    A multichannel Wiener filter in each time-frequency bin. Talker n has the power v_n = |y_n|^2, and a
    random component with `leak` times that power leaks to each other channel. So the covariance C of y has
    C_nk = -leak (v_n + v_k), and rows that sum to v_n. The estimate is diag(v) C^-1 y.

    It preserves the sum of the channels, and a talker who speaks alone. It is causal, and does not adapt.

    Example:
        samples: 4000
        sample_rate: 8000
        nodes:
          source: {type: Source, signal: laplace, channels: 2}
          wiener: {type: WienerFilter, leak: 0.05}
        edges:
          - source -> wiener -> output
    """

    adapts = False
    inputs: ClassVar = {"input": "Separated talkers, all projected back to one microphone."}
    outputs: ClassVar = {"output": "The same talkers, with less crosstalk."}
    tunable_parameters = ("leak",)

    window: Window = 0.064
    leak: float = Field(0.01, ge=0, le=1, description="A talker's fraction of power in each other channel.")

    def transform_spectra(self, state: State, spectra: Array) -> Array:
        apply_wiener_filter(spectra, self.leak)
        return spectra
