"""The fixed-point algorithm for independent component analysis."""

from typing import Literal

from pydantic import Field

from flowbss.arrays import Array
from flowbss.dsp.ica.fixed_point import find_fixed_point
from flowbss.nodes.separation._orthogonal import NonGaussianSeparator


class FastICA(NonGaussianSeparator):
    """Separates sub- and super-Gaussian sources by Hyvarinen's symmetric fixed-point iteration.

    The recording is whitened to z. With y = W z and the score g, each iteration is
    W <- E[g(y) z^H] - diag(E[g'(y)]) W, and then W <- (W W^H)^(-1/2) W. For complex signals g acts on |y|,
    and a term in the pseudo-covariance E[z z^T] is subtracted too, so sources may be noncircular, as BPSK is.

    Like a batch `ICAStage`, it ignores offset, scale, silence and clicks, and outputs components of zero mean
    and unit power, sorted by their power at the sensors.

    Results: `unmixing`, `mixing`, `mean`, `share` and `strongest`, as for `ICAStage`, and a `warning` if
    every component is Gaussian.

    Example:
        samples: 2000
        nodes:
          source: {type: Source, signal: laplace, channels: 2}
          channel: {type: FIRChannel, taps: [[1, 0.5], [0.3, 1]]}
          ica: {type: FastICA}
        edges:
          - source -> channel -> ica -> output
    """

    score: Literal["tanh", "cubic"] = Field(
        "tanh", description="g: tanh for log cosh, or cubic for kurtosis."
    )
    max_iterations: int = Field(200, ge=1, le=10**6, description="The iteration limit.")
    tolerance: float = Field(
        1e-6, ge=1e-12, lt=1, description="It stops when 1 - |cos| of each row's rotation is below this."
    )

    def find_rotation(self, z: Array) -> tuple[Array, bool]:
        return find_fixed_point(z, self.score, self.max_iterations, self.tolerance)
