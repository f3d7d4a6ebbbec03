"""The structures that a layout sets apart: the main path, return paths, and rows of sinks."""

from collections import Counter, defaultdict

import networkx as nx

from flowbss.graph.model import Port
from flowbss.visualization.diagram.model import DiagramEdge, DiagramModel, is_main_port

BAR_THRESHOLD = 3
"""A box has three free sides. With more incoming edges it becomes a bar, so that they can run straight."""


class Topology:
    def __init__(self, model: DiagramModel) -> None:
        self.incoming: dict[str, list[DiagramEdge]] = defaultdict(list)
        self.outgoing: dict[str, list[DiagramEdge]] = defaultdict(list)
        for edge in model.edges:
            self.outgoing[edge.source.node].append(edge)
            self.incoming[edge.target.node].append(edge)
        self.return_paths = self._find_return_paths(model)
        self.return_boxes = {edge.target.node for path in self.return_paths for edge in path[:-1]}
        self.return_edges = {edge for path in self.return_paths for edge in path}
        self.sink_rows = self._find_sink_rows(model)
        self.row_sinks = {name for row in self.sink_rows.values() for name in row}
        self.bus_edges = self._find_bus_edges(model)
        self.main_path = self._find_main_path(model)

    def has_one_output(self, name: str) -> bool:
        """Whether all its edges start at one port, which then takes the position of the main output."""
        return len({edge.source for edge in self.outgoing[name]}) == 1

    def _find_return_paths(self, model: DiagramModel) -> list[list[DiagramEdge]]:
        """Each feedback edge, extended both ways through the boxes with one edge in and one edge out."""

        def can_extend(name: str, next_edges: list[DiagramEdge], path: list[DiagramEdge]) -> bool:
            return len(self.incoming[name]) == len(self.outgoing[name]) == 1 and next_edges[0] not in path

        paths: list[list[DiagramEdge]] = []
        for edge in model.edges:
            if edge.is_feedback and not any(edge in path for path in paths):
                path = [edge]
                while can_extend(name := path[-1].target.node, self.outgoing[name], path):
                    path += self.outgoing[name]
                while can_extend(name := path[0].source.node, self.incoming[name], path):
                    path[:0] = self.incoming[name]
                paths.append(path)
        return paths

    def _find_sink_rows(self, model: DiagramModel) -> dict[Port, list[str]]:
        """The sinks of each signal, if several have a second input, such as a metric's reference.

        Side by side, with the signal below and the references above, their edges don't cross.
        """
        rows = defaultdict(list)
        for edge in model.edges:
            name, box = edge.target.node, model.boxes[edge.target.node]
            is_sink = box.shape == "node" and not box.subdiagram and not self.outgoing[name]
            if is_sink and is_main_port(edge.target) and model.in_degrees[edge.target] == 1:
                rows[edge.source].append(name)
        counts = Counter(port for port, row in rows.items() for name in row if len(self.incoming[name]) > 1)
        return {port: row for port, row in rows.items() if counts[port] > 1}

    def is_reference(self, edge: DiagramEdge) -> bool:
        """Whether it leads to a sink's second input."""
        return not is_main_port(edge.target) and not self.outgoing.get(edge.target.node)

    def _find_bus_edges(self, model: DiagramModel) -> set[DiagramEdge]:
        """The references to the sinks of parallel branches, which reach them from the right."""
        references = [e for e in model.edges if self.is_reference(e) and e.target.node not in self.row_sinks]
        if len(references) < 2:
            return set()
        dag: nx.DiGraph[str] = nx.DiGraph(
            (edge.source.node, edge.target.node) for edge in model.edges if edge not in self.return_edges
        )
        bus_edges: set[DiagramEdge] = set()
        for names in nx.topological_generations(dag):
            edges = [edge for edge in references if edge.target.node in names]
            # A source with only references needs them to determine its position.
            edges = [e for e in edges if not all(map(self.is_reference, self.outgoing[e.source.node]))]
            bus_edges.update(edges if len({edge.target.node for edge in edges}) > 1 else ())
        return bus_edges

    def _find_main_path(self, model: DiagramModel) -> set[DiagramEdge]:
        """The edges through main inputs to `output`, or else the longest such path to a sink."""
        sinks = [name for name in model.boxes if not self.outgoing[name]]
        paths = map(self._trace_main_inputs, ["output"] if "output" in sinks else sinks)
        return {edge for edge in max(paths, key=len, default=[]) if edge.target.node not in self.row_sinks}

    def _trace_main_inputs(self, name: str) -> list[DiagramEdge]:
        """The edges upstream of `name`, through each first main input, as far as a source or a bar."""
        path: list[DiagramEdge] = []
        while True:
            edges = [edge for edge in self.incoming[name] if is_main_port(edge.target)]
            edge = next((edge for edge in edges if edge not in self.return_edges), None)
            if not edge or edge in path or len(edges) > BAR_THRESHOLD:
                return path
            path.append(edge)
            name = edge.source.node
