"""What `Result.system` returns."""

from typing import Any

import numpy as np
from scipy.signal import StateSpace, dlti

from flowbss.arrays import Array
from flowbss.dsp.system_analysis import compute_frequency_response, compute_zeros


class LinearSystem(StateSpace, dlti):
    """A `scipy.signal.dlti` whose `poles`, `zeros` and `freqresp` work for several inputs and outputs."""

    @property
    def poles(self) -> Array:
        return np.linalg.eigvals(self.A)

    @property
    def zeros(self) -> Array:
        return compute_zeros(self.A, self.B, self.C, self.D)

    def freqresp(self, w: Any = None, n: int = 10_000, whole: bool = False) -> Any:
        """Radians per sample, and the response as frequencies x outputs x inputs, or a vector for 1 x 1."""
        angles = np.linspace(0, np.pi * (1 + whole), n, endpoint=False) if w is None else np.atleast_1d(w)
        response = compute_frequency_response(self.A, self.B, self.C, self.D, angles)
        return angles, response[:, 0, 0] if self.D.size == 1 else response
