"""The internal diagrams of linear systems, as in Figure 1 of each of the two papers."""

from itertools import pairwise
from typing import Any

from flowbss.node import InternalDiagram


def build_state_space_diagram(disturbance: bool = False) -> InternalDiagram:
    parts: dict[str, Any] = {name: ("gain", name) for name in "ABCDL"}
    parts |= dict.fromkeys(("noise", "next", "out"), ("sum", "+")) | {"delay": ("delay", "z^-1")}
    main_path = ["input", "B", *["noise"] * disturbance, "next", "delay", "C", "out", "output"]
    links = [(a, b, {"next": "x(k+1)", "delay": "x(k)"}.get(a, "")) for a, b in pairwise(main_path)]
    links += [("delay", "A", ""), ("A", "next", ""), ("input", "D", ""), ("D", "out", "")]
    links += [("disturbance", "L", ""), ("L", "noise", "")] * disturbance
    empty, noise = ". . " * disturbance, "noise . " * disturbance
    grid = [
        f".           . . . {empty} .    . . D",
        f"input       . B . {noise} next . . delay . C . out output",
        f"disturbance . L . {empty} .    . . A",
    ]
    return InternalDiagram(parts, links, grid, fixed_parts=("A", "B", "L"))


def build_demixer_diagram() -> InternalDiagram:
    """An estimator at the port `state` replaces A, B and the delay, and closes the loop from `innovation`."""
    parts: dict[str, Any] = {"C": ("gain", "C"), "D": ("gain", "D"), "out": ("sum", "+")}
    parts["update"] = ("gain", "r = ΔC x + ΔD u")
    paths = ["input", "D", "out", "output"], ["state", "C", "out", "update", "innovation"]
    grid = ["input . D . out . . . .      . . . output", "state . C . .   . . . update . . . innovation"]
    links = [(a, b, "") for path in paths for a, b in pairwise(path)]
    with_estimator = InternalDiagram(parts, links, grid, fixed_parts=("update",))
    return build_state_space_diagram()._replace(alternatives={"state": with_estimator})


def build_estimator_diagram(gain: str, error: str) -> InternalDiagram:
    """x(k+1) = A (x + `gain` `error`) + B u, from the fields of a demixer's innovation."""
    parts: dict[str, Any] = {"gain": ("gain", gain), "A": ("gain", "A"), "B": ("gain", "B")}
    parts |= dict.fromkeys(("corrected", "next"), ("sum", "+"))
    links = [("input", "corrected", "x(k)"), ("input", "gain", error), ("input", "B", "u(k)")]
    links += [(a, b, "") for a, b in pairwise(["gain", "corrected", "A", "next", "output"])]
    grid = [
        ".     . . . gain",
        "input . . . .    . corrected . A . next output",
        ".     . . . B",
    ]
    return InternalDiagram(parts, [*links, ("B", "next", "")], grid)


def build_fir_diagram(symbol: str, lags: list[int]) -> InternalDiagram:
    """A tapped delay line. A long one shows its first two taps, an ellipsis, and its last tap."""
    visible_lags = lags if len(lags) <= 4 else [*lags[:2], lags[-1]]
    parts: dict[str, Any] = {}
    links, columns = [], [("input", ".", "."), (".", ".", ".")]
    delayed, partial_sum, previous_lag = "input", "", 0
    for lag in visible_lags:
        delay, tap, adder = f"delay{lag}", f"tap{lag}", f"sum{lag}"
        if lag == lags[-1] and visible_lags != lags:
            parts["gap"] = parts["other_taps"] = ("gap", "\N{MIDDLE DOT}" * 3)
            links += [(delayed, "gap", ""), (partial_sum, "other_taps", "")]
            columns += [("gap", ".", "other_taps"), (".", ".", ".")]
            delayed, partial_sum, previous_lag = "gap", "other_taps", lags[-2]
        if lag > previous_lag:
            parts[delay] = ("delay", f"z^-{lag - previous_lag}")
            links.append((delayed, delay, ""))
            columns.append((delay, ".", "."))
            delayed, previous_lag = delay, lag
        parts[tap] = ("gain", f"{symbol}_{lag}")
        links.append((delayed, tap, ""))
        if partial_sum:
            parts[adder] = ("sum", "+")
            links += [(tap, adder, ""), (partial_sum, adder, "")]
        columns.append((".", tap, adder if partial_sum else "."))
        partial_sum = adder if partial_sum else tap
    grid = [" ".join(row) for row in zip(*columns, (".", ".", "."), ("output", ".", "."), strict=True)]
    diagram = InternalDiagram(parts, [*links, (partial_sum, "output", "")], grid)
    return diagram._replace(alternatives={"error": _add_error_sum(diagram, partial_sum, len(columns))})


def _add_error_sum(diagram: InternalDiagram, estimate: str, column: int) -> InternalDiagram:
    """error = desired - `estimate`, in a new row, for a filter that has those ports."""
    parts: dict[str, Any] = {**diagram.parts, "difference": ("sum", "\N{GREEK CAPITAL LETTER SIGMA}")}
    links = [("desired", "difference", "+"), (estimate, "difference", "-"), ("difference", "error", "")]
    row = " ".join(["desired", *"." * (column - 1), "difference", "error"])
    return InternalDiagram(parts, [*diagram.links, *links], [*diagram.grid, row])
