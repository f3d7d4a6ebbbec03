"""The symbols of digital signals, at unit mean power."""

import math
import re
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from flowbss.arrays import Array

ALIASES = {"binary": "pam2", "bpsk": "pam2", "qpsk": "qam4"}
NAMES = "binary, qpsk, or pam, psk or qam with its number of symbols, such as pam4, psk8 or qam16"
MAX_SYMBOLS = 4096


def build_constellation(name: str) -> Array:
    """Real for binary and PAM. QPSK lies on the diagonals; PSK starts at 1; QAM is a square or a cross."""
    normalized = re.sub(r"^(\d+)(\D+)$", r"\2\1", name.lower().replace("-", ""))  # 16-QAM
    match = re.fullmatch(r"(pam|psk|qam)([0-9]{1,5})", ALIASES.get(normalized, normalized))
    if not match:
        raise ValueError(f"it should be {NAMES}")
    family, size = match[1], int(match[2])
    if not 2 <= size <= MAX_SYMBOLS:
        raise ValueError(f"a constellation has 2 to {MAX_SYMBOLS} symbols")
    if family == "psk":
        return np.exp(2j * np.pi * np.arange(size) / size)
    points = _build_levels(size) if family == "pam" else _build_qam_grid(size)
    return np.asarray(points / np.sqrt(np.mean(np.abs(points) ** 2)))


def _build_levels(count: int) -> Array:
    return np.arange(1.0 - count, count, 2)


def _build_qam_grid(size: int) -> Array:
    side, corner = math.isqrt(size), 0
    if side**2 != size:
        corner = math.isqrt(size // 32)
        side = 6 * corner
        if 32 * corner**2 != size:
            raise ValueError("QAM has a square number of symbols (16, 64, ...), or a cross (32, 128, ...)")
    grid = (_build_levels(side)[:, None] + 1j * _build_levels(side)).ravel()
    return np.asarray(grid[np.minimum(abs(grid.real), abs(grid.imag)) < side - 2 * corner])


def _validate_name(name: str) -> str:
    build_constellation(name)
    return name


Constellation = Annotated[str, AfterValidator(_validate_name)]
