"""Zhang and Cichocki's rule for C and D."""

import math
from typing import Any

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import inline
from flowbss.compiler.simd import copy_padded
from flowbss.dsp.overload import OVERLOAD_LENGTH, limit_output
from flowbss.dsp.simd_kernels import axpby, axpby_conjugate, dot
from flowbss.dsp.structured import compute_next_state
from flowbss.dsp.systems import build_shift_register
from flowbss.dsp.vectors import compute_energy, copy_vector
from flowbss.errors import NodeError
from flowbss.node import Context
from flowbss.nodes._adaptation import (
    add_step_size_entries,
    advance_step_size,
    create_step_size,
    emit_matrix,
    is_adaptive,
)
from flowbss.nodes._state_space import MAX_STATES, check_shapes, check_stability, check_state_count
from flowbss.nodes.adaptive.state_space_demixer._parameters import DemixerBase, compute_output, fill_record
from flowbss.state import Entries, State, rename_entries

INITIAL_STEP_SIZE, FINAL_STEP_SIZE, TIME_CONSTANT, CALIBRATION_LENGTH = 4e-3, 2e-4, 1000, 100


class OnlineDemixer(DemixerBase):
    state_version = 3

    def build_system(self, context: Context) -> tuple[Array, Array, Array, Array]:
        A, B, m = self.A, self.B, context.input.channels
        if (A is None) != (B is None):
            raise NodeError("give both A and B, or neither.", parameter="A" if B is None else "B")
        check_state_count(self.order * m if A is None else len(A), MAX_STATES, "order", "Lower its order.")
        if A is None or B is None:
            A, B = build_shift_register(self.order, m)
        context.expect("input", B.shape[1], f"B of '{context.name}' takes {B.shape[1]}. Make them agree.")
        output_count = next((len(matrix) for matrix in (self.D, self.C) if matrix is not None), m)
        C = np.zeros((output_count, len(A))) if self.C is None else self.C
        D = np.eye(output_count, m) if self.D is None else self.D
        check_shapes(A=A, B=B, C=C, D=D)
        return A, B, C, D

    def initial_state(self, context: Context) -> State:
        if self.A is not None:
            check_stability(self.A, "A")
        state = super().initial_state(context)
        state.sample_count, state.input_power = np.zeros(1, np.int64), np.ones(1)
        state.calibrates_gain = np.array([self.C is None and self.D is None])
        state.step_size, state.overload_count = create_step_size(self.learning_rate), np.zeros(1)
        _, B, _, _ = self.build_system(context)
        state.add_transient(initial_W=state.W.copy(), max_click_length=OVERLOAD_LENGTH + len(B) // B.shape[1])
        return state.add_transient(v=copy_padded(state.xu, state.xu.dtype))

    def migrate_state(self, entries: Entries, version: int, context: Context) -> Entries:
        if version == 0:
            entries["calibrates_gain"] = np.array([entries["settling"] > 0 and entries["eta"] < 0])
            entries = rename_entries(entries, next_state="ahead", sample_count="heard", input_power="level")
        return add_step_size_entries(entries) | {"overload_count": np.zeros(1)}

    @staticmethod
    def step(
        s: State, u: Array, estimate: Array, output: Array, innovation: Any, weights: Array, learn: bool
    ) -> None:
        learn = learn and (not is_adaptive(s.step_size) or _track_input_power(s, u))
        x, y, phi = compute_output(s, u, estimate, output), s.y, s.phi  # (5)
        if learn and is_adaptive(s.step_size) and limit_output(output, s.overload_count):
            learn = False
            if s.overload_count[0] > s.max_click_length:
                _restart_calibration(s)
        eta, x_weight = _choose_step_size(s, x) if learn else (0.0, 0.0)
        if eta:  # With v = y' W + [x' 0], equations (20) and (21) are dW = eta (W - phi v).
            for i in range(len(y)):
                axpby(s.v, 1.0 if i else 0.0, y[i].conjugate(), s.W[i])
            axpby_conjugate(s.v, 1.0, x_weight, x)
        if len(innovation.r):
            fill_record(innovation, s, x, u, eta)
            v_xu = dot(s.v, s.xu)
            for i in range(len(y)):
                innovation.r[i] = eta * (y[i] - phi[i] * v_xu)  # (25)
        if eta:
            for i in range(len(y)):
                axpby(s.W[i], 1 + eta, -eta * phi[i], s.v)  # (20) and (21)
        if not len(estimate):
            compute_next_state(s.next_state, s.A, x, s.B, u)  # (4)
        emit_matrix(weights, s.W)


@inline
def _track_input_power(s: State, u: Array) -> bool:
    """False in silence. During calibration, W follows the power so that the outputs have about 1."""
    power, previous = compute_energy(u) / len(u), s.input_power[0]
    if power == 0:
        return False
    s.sample_count[0] = count = s.sample_count[0] + 1
    s.input_power[0] = power if count == 1 else previous + (power - previous) / min(count, TIME_CONSTANT)
    if count <= CALIBRATION_LENGTH and s.calibrates_gain[0]:
        for row in s.W:
            for j in range(len(row)):
                row[j] *= math.sqrt(previous / s.input_power[0])
    return True


@inline
def _restart_calibration(s: State) -> None:
    """Discard a W that was learned at a far lower level, most likely from noise."""
    for i in range(len(s.W)):
        copy_vector(s.W[i], s.initial_W[i])
    s.sample_count[0], s.input_power[0], s.calibrates_gain[0], s.overload_count[0] = 0, 1.0, True, 0


@inline
def _choose_step_size(s: State, x: Array) -> tuple[float, float]:
    """eta, and the weight of x in (20). An adaptive step size decays, and is normalized to not overshoot."""
    if not is_adaptive(s.step_size):
        s.calibrates_gain[0] = False  # A later change to the adaptive step size must not rescale W.
        return advance_step_size(s.step_size), 1.0
    eta = FINAL_STEP_SIZE + INITIAL_STEP_SIZE / (1 + s.sample_count[0] / TIME_CONSTANT)
    y_energy, x_weight = compute_energy(s.y), 1 / s.input_power[0]
    gain = math.sqrt(compute_energy(s.phi) / y_energy) if y_energy > 0 else 0.0
    return eta / (1 + eta * gain * (y_energy + x_weight * compute_energy(x))), x_weight
