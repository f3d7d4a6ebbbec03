"""The impulse response between two signals of a running graph, with every node frozen as it is now.

Each stage is reduced to responses from its incoming edges to its output ports, and these are cascaded and
summed in execution order. Signals that don't depend on the first one, such as noise, count as zero.
"""

from collections.abc import Callable, Hashable
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

import networkx as nx
import numpy as np

from flowbss.arrays import Array
from flowbss.dsp.difference_equations import Term, solve_impulse_response
from flowbss.dsp.systems import add_filters, cascade_filters, count_significant_lags, delay_filter
from flowbss.engine.loop_response import count_loop_states, measure_loop_response
from flowbss.engine.stages import Stage
from flowbss.errors import NodeError
from flowbss.graph.model import Edge, Graph, Port
from flowbss.node import Node, PortResponses

if TYPE_CHECKING:
    from flowbss.engine.schedule import Schedule

FIRST_LAGS, FIRST_VALUES = 2**16, 2**22
"""The size of the first request for a whole response. It is large, since taps may follow a run of zeros."""
MAX_LAGS, MAX_VALUES = 2**20, 2**25
MIN_LAGS = 256
MAX_TAIL_ENERGY = 1e-6
"""A response that is cut at the size limit may have this fraction of its energy in its last quarter."""


class Branch(NamedTuple):
    """One summand of the signal at `port`: the signal on `edge`, filtered by `taps`."""

    port: Port
    edge: Edge
    taps: Array


class Link(NamedTuple):
    """The position of a branch's taps in a node's or a loop's response."""

    port: Port
    edge: Edge
    rows: slice
    columns: slice


class LoopLayout(NamedTuple):
    """A feedback loop's variables: the channels of its incoming edges, then those of its ports."""

    offsets: list[tuple[int, int, int]]
    """The row, column and delay of each branch."""
    input_count: int
    output_rows: Array
    links: list[Link]


class ResponseSolver:
    """Responses from the signal at `origin`, up to `lags` or, with None, until they have decayed."""

    def __init__(self, graph: Graph, origin: Port, lags: int | None) -> None:
        self.origin, self.lags, network = origin, lags, graph.build_network(graph.edges)
        readers = {edge.target.node for edge in graph.edges if edge.source == origin}
        self._driven_nodes = readers.union(*(nx.descendants(network, name) for name in readers))
        self._sufficient_lags: dict[Hashable, int] = {}
        # These depend only on the edges and channel counts, which a schedule never changes.
        self._links: dict[tuple[Port, str], list[Link]] = {}
        self._layouts: dict[Hashable, LoopLayout] = {}

    def compute_response(self, schedule: Schedule, end: Edge, is_initial: bool) -> Array:
        """To the target of `end`. It includes the latency, and raises NodeError if there is no response."""
        ports, branches = {end.source}, list[Branch]()
        for stage in reversed(schedule.stages):
            if stage.name in self._driven_nodes and (
                outputs := sorted([p for p in ports if p.node in stage.component and p != self.origin])
            ):
                branches[:0] = stage_branches = self._reduce_stage(schedule, stage, outputs)
                ports.update([branch.edge.source for branch in stage_branches])
        signals = {self.origin: (np.eye(schedule.plan.signals[self.origin].channels)[None], 0)}
        for port, edge, taps in branches:
            if edge.source in signals:
                signal, latency = signals[edge.source]
                signal, node = delay_filter(signal, edge.delay), schedule.plan.nodes[port.node]
                if not (is_initial and _is_bypassed_initially(node, port, edge, taps)):
                    is_impulse = edge.source == self.origin and not edge.delay
                    signal = (
                        taps if is_impulse else cascade_filters(_resize_outputs(signal, taps.shape[2]), taps)
                    )
                    latency += node.latency(schedule.contexts[port.node])
                if port in signals:  # The engine aligns the branches, whatever their latencies.
                    other, other_latency = signals[port]
                    signal = add_filters(
                        delay_filter(_resize_outputs(signal, taps.shape[1]), other_latency - latency),
                        delay_filter(_resize_outputs(other, taps.shape[1]), latency - other_latency),
                    )
                    latency = max(latency, other_latency)
                signals[port] = signal[: self.lags], latency
        if end.source not in signals:
            raise NodeError(f"no path leads from '{self.origin}' to '{end.source}'")
        response = delay_filter(signals[end.source][0], end.delay)[: self.lags]
        if not np.isfinite(response).all():
            raise NodeError(f"the response from '{self.origin}' diverges")
        return response

    def _is_driven(self, edge: Edge) -> bool:
        return edge.source == self.origin or edge.source.node in self._driven_nodes

    def _reduce_stage(self, schedule: Schedule, stage: Stage, outputs: list[Port]) -> list[Branch]:
        """The branches from a stage's incoming edges to `outputs`."""
        branches: list[Branch] = []
        responses: dict[str, PortResponses] = {}
        ports, is_loop = list(outputs), False
        for port in ports:
            if port.node not in responses:
                responses[port.node] = self._get_node_responses(schedule, port.node)
            pairs = [pair for pair in responses[port.node] if pair[0] == port.name]
            if not pairs:
                reads_record = any(signal.fields for signal in schedule.plan.inputs[port.node].values())
                if reads_record and len(stage.component) > 1 and self.origin.node not in stage.component:
                    return self._measure_loop(schedule, stage, outputs)
                raise NodeError(f"'{port}' lies on the path from '{self.origin}', and has no linear response")
            for pair in pairs:
                for _, edge, _, columns in self._get_links(schedule, port, pair[1]):
                    branches.append(Branch(port, edge, responses[port.node][pair][:, :, columns]))
                    if edge.source.node in stage.component and edge.source != self.origin:
                        is_loop = True
                        if edge.source not in ports:
                            ports.append(edge.source)
        if not is_loop:
            return branches
        branches.sort(key=lambda branch: stage.component.index(branch.port.node))
        return self._solve_loop(schedule, stage, branches, ports, outputs)

    def _get_links(self, schedule: Schedule, port: Port, input_name: str) -> list[Link]:
        """From the driven edges at one input of the port's node."""
        if (key := (port, input_name)) not in self._links:
            links = _list_links(schedule, schedule.graph.get_incoming_edges(port.node, input_name), [port])
            self._links[key] = [link for link in links if self._is_driven(link.edge)]
        return self._links[key]

    def _get_node_responses(self, schedule: Schedule, name: str) -> PortResponses:
        node, state, context = schedule.plan.nodes[name], schedule.states[name], schedule.contexts[name]
        output = schedule.plan.signals[Port(name, next(iter(node.outputs)))]
        return self._request_responses(
            name,
            lambda lags: node.compute_port_responses(state, context, lags),
            output.channels * context.input.channels,
            2 * node.latency(context),
        )

    def _solve_loop(
        self, schedule: Schedule, stage: Stage, branches: list[Branch], ports: list[Port], outputs: list[Port]
    ) -> list[Branch]:
        key = *outputs, *[(port, edge.position) for port, edge, _ in branches]
        if key not in self._layouts:
            self._layouts[key] = _lay_out_loop(schedule, branches, ports, outputs)
        offsets, input_count, rows, links = self._layouts[key]
        if not links:
            return []
        terms = [Term(*offset, branch.taps) for offset, branch in zip(offsets, branches, strict=True)]
        taps = self._request_responses(
            (stage.name, "loop"),
            lambda lags: {0: solve_impulse_response(terms, input_count, rows, lags)},
            len(rows) * input_count,
            sum([term.delay + len(term.taps) for term in terms]) * 4,
        )[0]
        return _split_response(taps, links)

    def _measure_loop(self, schedule: Schedule, stage: Stage, outputs: list[Port]) -> list[Branch]:
        edges = list(filter(self._is_driven, stage.edges))
        self._sufficient_lags.setdefault(key := (stage.name, "loop"), MIN_LAGS + 4 * count_loop_states(stage))
        input_count = sum(schedule.plan.signals[edge.source].channels for edge in edges)
        taps = self._request_responses(
            key,
            lambda lags: {0: measure_loop_response(schedule, stage, edges, outputs, lags)},
            input_count * sum(schedule.plan.signals[port].channels for port in outputs),
        )[0]
        return _split_response(taps, _list_links(schedule, edges, outputs))

    def _request_responses[Key](
        self, key: Hashable, request: Callable[[int], dict[Key, Array]], path_count: int, min_lags: int = 0
    ) -> dict[Key, Array]:
        """Raise the requested lags until each response is shorter, or has decayed in its second half."""
        if self.lags:
            return request(self.lags)
        max_lags = max(min(MAX_LAGS, MAX_VALUES // path_count), MIN_LAGS) + min_lags
        lags = self._sufficient_lags.get(key) or min(FIRST_LAGS, FIRST_VALUES // path_count + 1) + min_lags
        while True:
            responses = request(lags)
            if max(map(len, responses.values()), default=0) < lags:
                return responses
            responses = {pair: taps[: count_significant_lags(taps)] for pair, taps in responses.items()}
            length = max(map(len, responses.values()))
            self._sufficient_lags[key] = min(max(4 * length, MIN_LAGS + min_lags), max_lags)
            is_finite = all(np.isfinite(taps).all() for taps in responses.values())
            if not is_finite or 2 * length <= lags or lags >= max_lags:
                break
            lags = self._sufficient_lags[key]
        for energies in (abs(taps) ** 2 for taps in responses.values()):
            if not is_finite or energies[lags * 3 // 4 :].sum() > MAX_TAIL_ENERGY * energies.sum():
                raise NodeError(f"the response does not decay within {lags:,} lags, and 'lags' is not set")
        return responses


def _list_spans(lengths: list[int]) -> list[slice]:
    """Consecutive slices of these lengths."""
    return [slice(stop - length, stop) for length, stop in zip(lengths, accumulate(lengths), strict=True)]


def _list_links(schedule: Schedule, edges: list[Edge], ports: list[Port]) -> list[Link]:
    """For a response that has these edges side by side as its columns, and these ports as its rows."""
    rows = _list_spans([schedule.plan.signals[port].channels for port in ports])
    columns = _list_spans([schedule.plan.signals[edge.source].channels for edge in edges])
    return [
        Link(port, edge, row_span, column_span)
        for port, row_span in zip(ports, rows, strict=True)
        for edge, column_span in zip(edges, columns, strict=True)
    ]


def _split_response(taps: Array, links: list[Link]) -> list[Branch]:
    return [Branch(port, edge, taps[:, rows, columns]) for port, edge, rows, columns in links]


def _lay_out_loop(
    schedule: Schedule, branches: list[Branch], ports: list[Port], outputs: list[Port]
) -> LoopLayout:
    edges = list(dict.fromkeys(branch.edge for branch in branches if branch.edge.source not in ports))
    signals = [schedule.plan.signals[port] for port in [*(edge.source for edge in edges), *ports]]
    spans = dict(zip([*edges, *ports], _list_spans([s.channels for s in signals]), strict=True))
    offsets = [
        (spans[port].start, spans[edge].start, 0)
        if edge in spans
        else (spans[port].start, spans[edge.source].start, edge.delay)
        for port, edge, _ in branches
    ]
    rows = np.concatenate([np.arange(spans[port].start, spans[port].stop) for port in outputs])
    return LoopLayout(offsets, spans[ports[0]].start, rows, _list_links(schedule, edges, outputs))


def _is_bypassed_initially(node: Node, port: Port, edge: Edge, taps: Array) -> bool:
    """Whether the branch passes all channels on: it is the identity, or has no weights before learning."""
    if edge.target.name != "input" or port.name != next(iter(node.outputs)) or node.accepts_multiple_edges:
        return False
    return node.fits or (node.adapts and not taps.any()) or np.array_equal(taps, np.eye(taps.shape[1])[None])


def _resize_outputs(taps: Array, count: int) -> Array:
    """Past a bypassed node, the next one gets the leading channels."""
    return taps if taps.shape[1] == count else np.eye(count, taps.shape[1]) @ taps
