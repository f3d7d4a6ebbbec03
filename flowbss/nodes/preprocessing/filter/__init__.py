"""High-pass, low-pass, band-pass and notch filters."""

from flowbss.node import Node
from flowbss.nodes.preprocessing.filter._causal import CausalFilter
from flowbss.nodes.preprocessing.filter._parameters import FilterParameters
from flowbss.nodes.preprocessing.filter._zero_phase import ZeroPhaseFilter


class Filter(FilterParameters):
    """Filters every channel: high-pass, low-pass, both for a band-pass, and notches.

    The high-pass and low-pass are Butterworth, 3 dB down at the cutoff, and each notch is of second order.
    The filter starts in the steady state of its first sample, so an offset causes no transient. It is causal,
    and so distorts a waveform's phase. `zero_phase` equals filtering forwards and then backwards (6 dB down
    at the cutoff), and adds latency. Names and units are kept.

    Example:
        samples: 2000
        sample_rate: 250
        nodes:
          source: {type: Source, signal: laplace, channels: 2}
          filter: {type: Filter, highpass: 3, lowpass: 100, notch: 50}
        edges:
          - source -> filter -> output
    """

    def select_algorithm(self) -> type[Node]:
        return ZeroPhaseFilter if self.zero_phase else CausalFilter
