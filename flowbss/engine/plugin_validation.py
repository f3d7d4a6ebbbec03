"""Checks on plug-ins, so that a mistake is an error at its line and not a wrong result."""

import dis
import inspect
import re
import traceback
from typing import Any

import numpy as np

from flowbss.arrays import Array
from flowbss.compiler.jit import get_python_function
from flowbss.errors import InputError, NodeError, RunError, SourceLocation
from flowbss.node import Node, Step
from flowbss.state import SCALAR_TYPES, State


def is_plugin(code: Any) -> bool:
    return not code.__module__.startswith("flowbss.")


def make_read_only(x: Any) -> Array:
    """Other nodes may be reading the same samples."""
    view: Array = x.view()
    view.flags.writeable = False
    return view


def locate_step(step: Step) -> SourceLocation:
    code = get_python_function(step).__code__
    return SourceLocation(code.co_filename, code.co_firstlineno, 1)


def check_state(state: State) -> None:
    for name, value in vars(state).items():
        if isinstance(value, State):
            check_state(value)
        elif not (value is None or name.startswith("_") or isinstance(value, (np.ndarray, *SCALAR_TYPES))):
            raise NodeError(
                f"'{name}' in its state is a {type(value).__name__}. Keep only arrays, numbers and States "
                "there, and draw from context.random."
            )


def check_step(node: Node, step: Step) -> None:
    expected, declared = ["state", *node.inputs, *node.outputs], list(inspect.signature(step).parameters)
    if declared[len(expected) :] not in ([], ["learn"]) or len(declared) < len(expected):
        message = (
            f"this step should be a @staticmethod that takes ({', '.join(expected)}), and optionally learn."
        )
        raise InputError(message, locate_step(step))
    for instruction in dis.get_instructions(get_python_function(step)):
        if instruction.opname == "STORE_ATTR" and instruction.positions:
            raise InputError(
                f"a step can't assign to '{instruction.argval}'. Make it an array, of one element for a "
                f"number, and change that in location: {declared[0]}.{instruction.argval}[0] = ...",
                locate_step(step)._replace(line=instruction.positions.lineno or 1),
            )


def build_unfilled_output_error(step: Step) -> InputError:
    message = (
        "this step left an output unfilled, or gave NaN. Fill each in location: y[:] = ... or y[i] = ..."
    )
    return InputError(message, locate_step(step))


def build_compilation_error(error: Exception, title: str, steps: list[Step]) -> InputError:
    """Numba's long report, reduced to its cause and the line of the step."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    cause = next(
        (line for line in text.splitlines() if line.strip() and not line.startswith("Failed in")), ""
    )
    location = locate_step(steps[0])
    for filename, line in re.findall(r'File "(.+?)", line (\d+)', text):
        if any(locate_step(step).source.endswith(filename.lstrip("./")) for step in steps):
            location = SourceLocation(filename, int(line), 1)
            break
    advice = (
        "A step can use numbers, NumPy arrays, math and functions marked @flowbss.inline. "
        "Other code belongs in process()."
    )
    if " of type State_" in cause:
        cause = f"{cause.partition(' of type State_')[0]} of the state"
        advice = "The state has what initial_state gives it, or else the parameters that are numbers."
    elif re.search(r"setitem\(readonly|modify readonly", text):
        cause, advice = "it changes an input", "Other nodes read the same samples, so write to an output."
    return InputError(
        f"the step of {title} doesn't compile: {cause.strip().rstrip('.:')}. {advice}", location
    )


def locate_plugin_exception(error: Exception) -> RunError | None:
    """An exception as one line at its location, if a plug-in's method raised it."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        node = frame.f_locals.get("self")
        if isinstance(node, Node) and not frame.f_globals.get("__name__", "").startswith(
            ("flowbss.", "pydantic")
        ):
            method = f"{type(node).__name__}.{frame.f_code.co_name}"
            return RunError(
                f"{method} raised {type(error).__name__}: {error}",
                SourceLocation(frame.f_code.co_filename, line, 1),
            )
    return None
