"""What the adaptive nodes share: the step size that a `learning_rate` gives, and the output `weights`."""

import math

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import inline
from flowbss.parameters import Schedule
from flowbss.state import Entries, State

ADAPTIVE, CONSTANT, INVERSE_TIME, EXPONENTIAL = range(4)


def create_step_size(learning_rate: float | Schedule | None) -> State:
    """A nested State for `advance_step_size`. A checkpoint stores only the schedule's update count."""
    law, initial, final, time_constant = ADAPTIVE if learning_rate is None else CONSTANT, 0.0, 0.0, 1.0
    if isinstance(learning_rate, Schedule):
        law = EXPONENTIAL if learning_rate.schedule == "exponential" else INVERSE_TIME
        initial, final, time_constant = (
            learning_rate.initial,
            learning_rate.final,
            learning_rate.time_constant,
        )
    elif learning_rate is not None:
        initial = float(learning_rate)
    state = State(update_count=np.zeros(1))
    return state.add_transient(law=law, initial=initial, final=final, time_constant=time_constant)


def add_step_size_entries(entries: Entries) -> Entries:
    """For `migrate_state`: the entries of a State named `step_size`, which an older version lacks."""
    return {"step_size.update_count": np.zeros(1)} | entries


@inline
def is_adaptive(step_size: State) -> bool:
    """Whether `learning_rate` is left out, so that the node chooses its step size."""
    return bool(step_size.law == ADAPTIVE)


@inline
def advance_step_size(step_size: State) -> float:
    """The step size of this update. Call it once for each sample that the node learns from."""
    if step_size.law <= CONSTANT:
        return float(step_size.initial)
    time = step_size.update_count[0] / step_size.time_constant
    step_size.update_count[0] += 1
    decay = math.exp(-time) if step_size.law == EXPONENTIAL else 1 / (1 + time)
    return float(step_size.final + (step_size.initial - step_size.final) * decay)


@inline
def emit_matrix(weights: Array, W: Array) -> None:
    """Fill `weights`, if it is read, with the rows of W one after another, without their padding."""
    if len(weights):
        column_count = len(weights) // len(W)
        for i in range(len(W)):
            for j in range(column_count):
                weights[i * column_count + j] = W[i, j]


@inline
def emit_taps(weights: Array, W: Array, input_count: int) -> None:
    """Fill `weights`, if it is read, as lags x outputs x inputs. A row of W is lags x inputs."""
    if len(weights):
        for p in range(len(weights) // (len(W) * input_count)):
            for i in range(len(W)):
                for j in range(input_count):
                    weights[(p * len(W) + i) * input_count + j] = W[i, p * input_count + j]
