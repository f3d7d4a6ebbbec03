"""Blind source separation and deconvolution as block diagrams.

Names load on first use, so that `flowbss --help` doesn't wait for NumPy and Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import Field as Field

    from flowbss.api.graphs import Graph as Graph
    from flowbss.api.graphs import load as load
    from flowbss.api.running import Result as Result
    from flowbss.api.running import run as run
    from flowbss.api.stream import Stream as Stream
    from flowbss.compiler.jit import inline as inline
    from flowbss.errors import DivergedError as DivergedError
    from flowbss.errors import FlowbssError as FlowbssError
    from flowbss.errors import InputError as InputError
    from flowbss.errors import NodeError as NodeError
    from flowbss.errors import RunError as RunError
    from flowbss.node import Context as Context
    from flowbss.node import Node as Node
    from flowbss.signals import Signal as Signal
    from flowbss.state import State as State
    from flowbss.sweep.running import Sweep as Sweep
    from flowbss.sweep.running import run_sweep as run_sweep

__version__ = "0.1.0"

_EXPORTS = {
    "pydantic": ["Field"],
    "flowbss.api.graphs": ["Graph", "load"],
    "flowbss.api.running": ["Result", "run"],
    "flowbss.api.stream": ["Stream"],
    "flowbss.errors": ["DivergedError", "FlowbssError", "InputError", "NodeError", "RunError"],
    "flowbss.compiler.jit": ["inline"],
    "flowbss.node": ["Context", "Node"],
    "flowbss.signals": ["Signal"],
    "flowbss.state": ["State"],
    "flowbss.sweep.running": ["Sweep", "run_sweep"],
}
__all__ = [name for names in _EXPORTS.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            globals()[name] = getattr(import_module(module), name)
            return globals()[name]
    if name in ("kernels", "testing"):
        return import_module(f"flowbss.{name}")
    raise AttributeError(f"module 'flowbss' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
