"""A node as a linear system: its matrices, and plots of its poles, zeros and frequency response."""

import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.system_analysis import System, compute_frequency_response, compute_zeros, realize_taps
from flowbss.engine.runtime import RunResult
from flowbss.plots import Curves, Plot, PolesAndZeros

MAX_LAGS = 2**14
MAX_PLOTTED_STATES = 256
MAX_PLOTTED_PATHS = 8
FREQUENCY_COUNT = 512
MIN_GAIN_DB = -100


def find_system(run: RunResult, name: str) -> System | Array | None:
    """The node's A, B, C and D or, without feedback, its taps. None if it is not linear."""
    node, state, context = (
        run.schedule.plan.nodes[name],
        run.schedule.states[name],
        run.schedule.contexts[name],
    )
    if system := node.build_state_space(state, context):
        return system
    if (results := run.nodes.get(name, {})).keys() >= set("ABCD"):
        return results["A"], results["B"], results["C"], results["D"]
    if (taps := node.response(state, context, MAX_LAGS)) is None:
        return None
    magnitudes = abs(taps).max(axis=(1, 2))
    return taps[: np.flatnonzero(magnitudes > 1e-15 * magnitudes.max()).max(initial=0) + 1]


def build_system_plots(run: RunResult, name: str) -> list[Plot]:
    """Nothing for a node without memory, and no poles past `MAX_PLOTTED_STATES`."""
    if (system := find_system(run, name)) is None:
        return []
    state_count = len(system[0]) if isinstance(system, tuple) else (len(system) - 1) * system.shape[2]
    if not state_count or (isinstance(system, tuple) and state_count > MAX_PLOTTED_STATES):
        return []
    is_complex = any(map(np.iscomplexobj, system if isinstance(system, tuple) else [system]))
    angles = np.linspace(-np.pi if is_complex else 0, np.pi, FREQUENCY_COUNT)
    if isinstance(system, tuple):
        response = compute_frequency_response(*system, angles)
    else:
        response = np.tensordot(np.exp(-1j * np.outer(angles, np.arange(len(system)))), system, 1)
    plots: list[Plot] = [_build_gain_plot(response, angles, run.schedule.contexts[name].input.sample_rate)]
    if state_count <= MAX_PLOTTED_STATES:
        matrices = system if isinstance(system, tuple) else realize_taps(system)
        plots.append(
            PolesAndZeros("Poles and zeros", np.linalg.eigvals(matrices[0]), compute_zeros(*matrices))
        )
    return plots


def _build_gain_plot(response: Array, angles: Array, sample_rate: float | None) -> Curves:
    """Each path's gain or, if there are many, the singular values."""
    paths = np.argwhere(response.any(axis=0))
    if len(paths) <= MAX_PLOTTED_PATHS:
        gains, labels = abs(response[:, paths[:, 0], paths[:, 1]]), [f"{j} to {i}" for i, j in paths]
    else:
        gains = np.linalg.svdvals(response)
        labels = [f"singular value {index}" for index in range(gains.shape[1])]
    decibels = 20 * np.log10(gains.clip(10 ** (MIN_GAIN_DB / 20)))
    x_label = "Frequency (Hz)" if sample_rate else "Cycles per sample"
    frequencies = angles / (2 * np.pi) * (sample_rate or 1)
    return Curves("Frequency response", frequencies, decibels, x_label, "Gain (dB)", tuple(labels))
