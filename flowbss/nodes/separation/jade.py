"""Joint approximate diagonalization of fourth-order cumulant matrices."""

from flowbss.arrays import Array
from flowbss.dsp.ica.cumulants import compute_cumulant_matrices
from flowbss.dsp.ica.joint_diagonalization import diagonalize_jointly
from flowbss.errors import NodeError
from flowbss.nodes.separation._orthogonal import NonGaussianSeparator

MAX_COMPONENTS = 40


class JADE(NonGaussianSeparator):
    """Separates sources with nonzero kurtosis, of either sign (Cardoso and Souloumiac).

    The recording is whitened to z. Jacobi rotations then find the unitary W that maximizes the sum of
    |cum(y_i, conj y_i, y_k, conj y_l)|^2 over i, k and l, where y = W z. There is no step size and no initial
    guess. For n components, the cumulants cost n^4 a sample and a sweep of rotations n^5, so n is at most 40.

    Like a batch `ICAStage`, it ignores offset, scale, silence and clicks, and outputs components of zero mean
    and unit power, sorted by their power at the sensors.

    Results: `unmixing`, `mixing`, `mean`, `share` and `strongest`, as for `ICAStage`, and a `warning` if
    every component is Gaussian.

    Example:
        samples: 2000
        nodes:
          source: {type: Source, signal: uniform, channels: 2}
          channel: {type: FIRChannel, taps: [[1, 0.5], [0.3, 1]]}
          ica: {type: JADE}
        edges:
          - source -> channel -> ica -> output
    """

    def find_rotation(self, z: Array) -> tuple[Array, bool]:
        if len(z) > MAX_COMPONENTS:
            raise NodeError(
                f"JADE separates at most {MAX_COMPONENTS} components, since its cost grows as the fifth "
                f"power of their count, and there are {len(z)}. Set sources to {MAX_COMPONENTS} or less, "
                "or use FastICA.",
                parameter="sources",
            )
        return diagonalize_jointly(compute_cumulant_matrices(z), min_angle=0.01 / z.shape[1] ** 0.5)
