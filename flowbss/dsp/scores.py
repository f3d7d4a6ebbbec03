"""Score functions, phi(y) = -d log p(y) / dy. For complex y they act on |y| and keep the phase."""

import math
from typing import Any, Literal, get_args

from flowbss.compiler.jit import inline
from flowbss.dsp.vectors import compute_power

Score = Literal["linear", "cubic", "tanh", "sign"]
LINEAR, CUBIC, TANH, SIGN = range(4)


def get_score_code(name: Score) -> int:
    """The integer that identifies a score in a step, so that changing it compiles nothing."""
    return get_args(Score).index(name)


@inline
def apply_score(code: int, y: Any) -> Any:
    if code == LINEAR:  # Gaussian sources: decorrelation only
        return y
    if code == CUBIC:  # sub-Gaussian sources
        return compute_power(y) * y
    magnitude = abs(y)  # super-Gaussian sources
    if magnitude == 0:
        return y
    return y * ((math.tanh(magnitude) if code == TANH else 1.0) / magnitude)
