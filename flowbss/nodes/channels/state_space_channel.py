"""The mixing model of Zhang and Cichocki."""

from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, PlainValidator, model_validator

from flowbss.arrays import Array
from flowbss.dsp.structured import add_product, compress_matrix, compute_next_state
from flowbss.dsp.systems import compute_impulse_response, convert_arma_to_state_space, count_unstable_poles
from flowbss.dsp.vectors import copy_vector
from flowbss.errors import NodeError, ParameterConflictError
from flowbss.node import Context, InternalDiagram, Node, PortResponses
from flowbss.nodes._diagrams import build_state_space_diagram
from flowbss.nodes._state_space import MAX_POLE_RADIUS, check_shapes, check_stability, check_state_count
from flowbss.parameters import Matrix, Taps, format_shape, parse_taps
from flowbss.plots import Plot, Responses
from flowbss.signals import Signal
from flowbss.state import State

MAX_STATES, SIZE_REMEDY = 2048, "Use FIRChannel for long responses."
MAX_DENSE_STATES, MIN_WINDING_LAGS = 256, 32
"""With more states and lags in `ar`, a winding number tests stability faster than eigenvalues do."""


def _parse_polynomial(value: Any) -> Array:
    """Taps whose lag 0 is the identity unless it is given."""
    taps = parse_taps(value)
    if isinstance(value, dict) and "0" not in map(str, value):
        taps[0] = np.eye(*taps.shape[1:])
    return taps


Polynomial = Annotated[Taps, PlainValidator(_parse_polynomial)]


class StateSpaceChannel(Node):
    """A stable linear system that mixes sources, as matrices or as an ARMA equation.

    Equations (1) and (2) of Zhang and Cichocki, where v is the disturbance:

        x(k+1) = A x(k) + B s(k) + L v(k)
        u(k)   = C x(k) + D s(k)

    Or, as in their Example 1, with `{lag: matrix}` for `ar` and `ma`, whose lag 0 is I unless it is given:

        u(k) + sum of ar_i u(k-i) = s(k) + sum of ma_i s(k-i) + v(k)

    A list of matrices or numbers starts at lag 0, as in SciPy's `lfilter`. A NoiseAdder adds sensor noise.

    Example:
        samples: 1000
        nodes:
          source: {type: Source, signal: uniform, channels: 2}
          channel:
            type: StateSpaceChannel
            A: [[0.5, 0.2], [0, -0.4]]
            B: [[1, 0], [0.3, 1]]
            C: [[0.4, 0], [0.2, 0.5]]
            D: [[1, 0.5], [-0.3, 1]]
        edges:
          - source -> channel -> output
    """

    role = "channel"
    inputs: ClassVar = {"input": "The sources s.", "disturbance": "The process noise v."}
    outputs: ClassVar = {"output": "The sensors u."}
    optional = ("disturbance",)

    A: Matrix | None = Field(None, description="States x states.")
    B: Matrix | None = Field(None, description="States x sources.")
    C: Matrix | None = Field(None, description="Sensors x states.")
    D: Matrix | None = Field(None, description="Sensors x sources. Zero by default.")
    L: Matrix | None = Field(None, description="States x disturbances. The identity by default.")
    ar: Polynomial | None = Field(None, description="The autoregressive part: sensors x sensors at each lag.")
    ma: Polynomial | None = Field(None, description="The moving-average part: sensors x sources at each lag.")

    @model_validator(mode="after")
    def _check_system(self) -> Self:
        provided = {name for name, value in self if value is not None}
        if not (provided in ({"ar"}, {"ma"}, {"ar", "ma"}) or {*"ABC"} <= provided <= {*"ABCDL"}):
            message = "give either A, B and C (with D and L if needed), or 'ar' and 'ma'"
            raise ParameterConflictError(message, "ABCDL", ["ar", "ma"])
        A = self._system[0]
        if self.ar is None:
            check_stability(A, "A")
        elif (count := (len(self.ar) - 1) * self.ar.shape[1]) <= MAX_DENSE_STATES or len(
            self.ar
        ) < MIN_WINDING_LAGS:
            check_stability(A[:count, :count], "ar")  # A longer `ma` adds only poles at zero.
        elif count := count_unstable_poles(self.ar, MAX_POLE_RADIUS):
            message = f"ar is unstable, with {count:,} of its poles on or outside the unit circle."
            raise NodeError(f"{message} Move them inside.", parameter="ar")
        return self

    @cached_property
    def _system(self) -> tuple[Array, ...]:
        """A, B, C, D and L, and E, the disturbance's direct path to the sensors."""
        if self.A is not None and self.B is not None and self.C is not None:
            check_state_count(len(self.A), MAX_STATES, "A", SIZE_REMEDY)
            D = np.zeros((len(self.C), self.B.shape[1])) if self.D is None else self.D
            L = np.eye(len(self.A)) if self.L is None else self.L
            check_shapes(A=self.A, B=self.B, C=self.C, D=D, L=L)
            return self.A, self.B, self.C, D, L, np.zeros((len(self.C), L.shape[1]))
        m = next(taps.shape[1] for taps in (self.ma, self.ar) if taps is not None)
        identity = np.eye(m)[None]
        ar, ma = (identity if taps is None else taps for taps in (self.ar, self.ma))
        if ar.shape[1:] != (m, m):
            raise NodeError(f"'ar' is {format_shape(ar[0])}, but should be {m} x {m}", parameter="ar")
        if np.linalg.matrix_rank(ar[0]) < m:
            raise NodeError("lag 0 of 'ar' can't be singular. Omit it, or make it I", parameter="ar")
        order, parameter = (len(ar) - 1, "ar") if len(ar) > len(ma) else (len(ma) - 1, "ma")
        check_state_count(order * m, MAX_STATES, parameter, SIZE_REMEDY)
        ma = np.concatenate([ma, np.pad(identity, [(0, len(ma) - 1), (0, 0), (0, 0)])], axis=2)
        A, B, C, D = convert_arma_to_state_space(np.linalg.solve(ar[0], ar), np.linalg.solve(ar[0], ma))
        return A, B[:, :-m], C, D[:, :-m], B[:, -m:], D[:, -m:]

    def describe(self, context: Context) -> Signal:
        _, _, _, D, L, _ = system = self._system
        context.expect("input", D.shape[1], f"'{context.name}' mixes {D.shape[1]} sources. Make them agree.")
        because = f"the disturbance of '{context.name}' has {L.shape[1]}. Make them agree, or give another L."
        context.expect("disturbance", L.shape[1], because)
        return context.input.mixed(len(D), *system, *(np.zeros(0, s.dtype) for s in context.inputs.values()))

    def initial_state(self, context: Context) -> State:
        A, B, C, D, L, E = map(compress_matrix, self._system)
        output = self.describe(context)
        x, u = np.zeros(len(self._system[0]), output.double), np.zeros(output.channels, output.double)
        return State(x=x).add_transient(A=A, B=B, C=C, D=D, L=L, E=E, next_state=x.copy(), u=u)

    @staticmethod
    def step(s: State, source: Array, v: Array, u: Array) -> None:
        s.u.fill(0)
        add_product(s.u, s.C, s.x)
        add_product(s.u, s.D, source)  # (2)
        compute_next_state(s.next_state, s.A, s.x, s.B, source)  # (1)
        if len(v):
            add_product(s.u, s.E, v)
            add_product(s.next_state, s.L, v)
        copy_vector(u, s.u)
        copy_vector(s.x, s.next_state)

    def response(self, state: State, context: Context, lags: int) -> Array:
        return self._get_response(lags, False)

    def compute_port_responses(self, state: State, context: Context, lags: int) -> PortResponses:
        return {("output", port): self._get_response(lags, port == "disturbance") for port in context.inputs}

    @cached_property
    def _responses(self) -> dict[tuple[int, bool], Array]:
        """The system is constant, and a learning curve needs its response at each point."""
        return {}

    def _get_response(self, lags: int, is_disturbance: bool) -> Array:
        if (key := (lags, is_disturbance)) not in self._responses:
            A, B, C, D, L, E = self._system
            B, D = (L, E) if is_disturbance else (B, D)
            self._responses[key] = compute_impulse_response(A, B, C, D, lags).copy(order="F")
        return self._responses[key]

    def build_state_space(self, state: State, context: Context) -> tuple[Array, Array, Array, Array]:
        A, B, C, D, *_ = self._system
        return A, B, C, D

    def plots(self, state: State, context: Context) -> list[Plot]:
        return [Responses("The channel H(z)", self.response(state, context, 51), "H")]

    def build_internal_diagram(self) -> InternalDiagram:
        return build_state_space_diagram(disturbance=True)
