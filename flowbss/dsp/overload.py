"""A bound on the outputs of a node that scales them to unit power, whose gain lags a rise in level."""

from flowbss.arrays import Array
from flowbss.compiler.jit import inline
from flowbss.dsp.vectors import compute_energy

MAX_OUTPUT = 64.0
REDUCED_OUTPUT = 4.0
"""The magnitude of a peak after the gain has been lowered."""
OVERLOAD_LENGTH = 32
"""An overload of fewer samples, beyond the filter's length, is a click."""


@inline
def limit_output(y: Array, overload_count: Array) -> bool:
    """Clip y to `MAX_OUTPUT`, and return whether it was above. `overload_count` is a leaky count of that."""
    is_overloaded = False
    if compute_energy(y) > MAX_OUTPUT**2:
        for i in range(len(y)):
            if abs(y[i]) > MAX_OUTPUT:
                y[i] *= MAX_OUTPUT / abs(y[i])
                is_overloaded = True
    if is_overloaded:
        overload_count[0] += 1
    elif overload_count[0] > 0:
        overload_count[0] -= 1 / 16
    return is_overloaded
