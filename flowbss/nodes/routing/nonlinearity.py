"""Memoryless functions of each channel."""

import math
from dataclasses import replace
from typing import Literal, get_args

import numpy as np
from pydantic import Field

from flowbss.arrays import Array
from flowbss.dsp.scores import Score, apply_score
from flowbss.dsp.vectors import compute_power
from flowbss.node import Context, Node, Step
from flowbss.signals import Signal
from flowbss.state import State

Function = Literal[
    Score, "clip", "square", "exp", "conjugate", "abs", "power", "real", "imag", "relu", "sigmoid"
]
CLIP, SQUARE, EXP, CONJUGATE, ABS, POWER, REAL, IMAG, RELU, SIGMOID = range(
    len(get_args(Score)), len(get_args(Function))
)


class Nonlinearity(Node):
    """Applies a function to each sample of each channel.

    | `function` | Output |
    | --- | --- |
    | `linear`, `cubic`, `tanh`, `sign` | The learning rules' scores. For complex x they keep the phase. |
    | `clip` | x, with its magnitude limited to 1 |
    | `square`, `exp`, `conjugate` | x^2, e^x, conj(x) |
    | `abs`, `power`, `real`, `imag` | The magnitude, its square, or one part. The output is real. |
    | `relu`, `sigmoid` | max(x, 0) and 1 / (1 + e^-x), of the real part |

    Example:
        samples: 100
        nodes:
          source: {type: Source, signal: gaussian, channels: 2}
          saturation: {type: Nonlinearity, function: tanh}
        edges:
          - source -> saturation -> output
    """

    adapts = False
    remedy = "Lower the scale of its input."

    function: Function = Field("tanh", description="The function.")

    def _get_code(self) -> int:
        return get_args(Function).index(self.function)

    def describe(self, context: Context) -> Signal:
        dtype = np.finfo(context.input.dtype).dtype if self._get_code() >= ABS else context.input.dtype
        return replace(context.input.mixed(), names=context.input.names, dtype=dtype)

    def initial_state(self, context: Context) -> State:
        return State().add_transient(code=self._get_code())

    def choose_step(self, context: Context) -> Step:
        return step_real_function if self._get_code() >= ABS else step_complex_function


def step_complex_function(s: State, x: Array, y: Array) -> None:
    for i in range(len(x)):
        if s.code == CLIP:
            y[i] = x[i] / max(abs(x[i]), 1.0)
        elif s.code == SQUARE:
            y[i] = x[i] * x[i]
        elif s.code == EXP:
            y[i] = np.exp(x[i])
        else:
            y[i] = x[i].conjugate() if s.code == CONJUGATE else apply_score(s.code, x[i])


def step_real_function(s: State, x: Array, y: Array) -> None:
    for i in range(len(x)):
        if s.code <= POWER:
            y[i] = abs(x[i]) if s.code == ABS else compute_power(x[i])
        elif s.code <= IMAG:
            y[i] = x[i].real if s.code == REAL else x[i].imag
        else:
            y[i] = max(x[i].real, 0.0) if s.code == RELU else 0.5 + 0.5 * math.tanh(0.5 * x[i].real)
