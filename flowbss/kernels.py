"""The functions from which the built-in steps are made, for a plug-in's `initial_state` and `step`.

They don't check indices. `docs/extending.md` lists them.
"""

from flowbss.compiler.array_views import flatten_array, slice_last_axis, swap_axes
from flowbss.compiler.simd import allocate_padded, copy_padded
from flowbss.dsp import kalman
from flowbss.dsp import simd_kernels as simd
from flowbss.dsp.cholesky import factorize_cholesky, solve_lower, solve_upper
from flowbss.dsp.constellations import Constellation, build_constellation
from flowbss.dsp.delay_line import create_delay_line, get_window, push_rows, push_sample
from flowbss.dsp.radio.symbols import find_nearest_point
from flowbss.dsp.rng import draw_gaussian, draw_index, draw_laplace, draw_uniform, export_generator_state
from flowbss.dsp.scores import Score, apply_score, get_score_code
from flowbss.dsp.structured import add_product, compress_matrix, compute_next_state
from flowbss.dsp.vectors import (
    add_scaled,
    add_scaled_conjugate,
    compute_energy,
    compute_power,
    copy_vector,
    dot,
    dot_conjugate,
    matvec,
    scale_by_real,
    symmetrize_matrix,
)
from flowbss.nodes._adaptation import advance_step_size, create_step_size, emit_matrix, emit_taps, is_adaptive

__all__ = [
    "Constellation",
    "Score",
    "add_product",
    "add_scaled",
    "add_scaled_conjugate",
    "advance_step_size",
    "allocate_padded",
    "apply_score",
    "build_constellation",
    "compress_matrix",
    "compute_energy",
    "compute_next_state",
    "compute_power",
    "copy_padded",
    "copy_vector",
    "create_delay_line",
    "create_step_size",
    "dot",
    "dot_conjugate",
    "draw_gaussian",
    "draw_index",
    "draw_laplace",
    "draw_uniform",
    "emit_matrix",
    "emit_taps",
    "export_generator_state",
    "factorize_cholesky",
    "find_nearest_point",
    "flatten_array",
    "get_score_code",
    "get_window",
    "is_adaptive",
    "kalman",
    "matvec",
    "push_rows",
    "push_sample",
    "scale_by_real",
    "simd",
    "slice_last_axis",
    "solve_lower",
    "solve_upper",
    "swap_axes",
    "symmetrize_matrix",
]
