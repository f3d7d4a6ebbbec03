"""A graph file's `diagram`. It changes only how the graph is drawn."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from flowbss.errors import InputError, SourceLocation, suggest_name
from flowbss.graph.document import LocatedMapping
from flowbss.graph.model import Graph, Port
from flowbss.graph.validation import validate_model


class DiagramFile(BaseModel):
    """How `flowbss draw` and the report show the graph."""

    model_config = ConfigDict(extra="forbid", defer_build=True, coerce_numbers_to_str=True)

    labels: dict[str, str] = Field(
        {}, description="The label of the signal at each node or node.port, such as 'source: s_1(k)'."
    )
    parameters: bool | list[str] = Field(
        True, description="Whether to show parameters, or the list of the nodes that show theirs."
    )


def read_diagram(document: LocatedMapping) -> DiagramFile:
    section = document.get("diagram") or LocatedMapping(document.location)
    if not isinstance(section, LocatedMapping):
        raise InputError("'diagram' should hold 'labels' or 'parameters'.", document.locate_value("diagram"))
    return validate_model(DiagramFile, section, "the diagram", "key")


def find_labeled_port(graph: Graph, key: str, location: SourceLocation) -> Port:
    """The input or output that `node.port` means. `node` means its main output, or else its main input."""
    name, _, port = key.partition(".")
    if name in graph.nodes:
        ports = [*graph.nodes[name].outputs, *graph.nodes[name].inputs]
    elif name in graph.junctions or name in graph.blocks:
        ports = ["output", "input"]
    else:
        hint = suggest_name(name, [*graph.nodes, *graph.blocks])
        raise InputError(f"the diagram refers to '{name}', but there is no such node. {hint}", location)
    # A bypassed node's other ports are unknown here, and have no edges.
    if port and port not in ports and name not in graph.junctions:
        raise InputError(f"'{name}' has no port '{port}' to label. {suggest_name(port, ports)}", location)
    return Port(name, port or ports[0])


def check_diagram(graph: Graph, written: LocatedMapping) -> None:
    """Reject unknown names, and delete from `graph` those that overrides removed from the `written` file."""
    if not graph.document.get("diagram"):
        return
    section = graph.document["diagram"].copy_without()
    original_nodes = {"input": None, "output": None} | (written.get("nodes") or {})

    def is_present(key: str, location: SourceLocation) -> bool:
        try:
            find_labeled_port(graph, key, location)
        except InputError:
            name = key.replace("/", ".").partition(".")[0]
            if name in original_nodes and _is_replaced(graph, name, original_nodes[name]):
                return False
            raise
        return True

    if labels := section.get("labels"):
        removed_keys = [key for key in labels if not is_present(key, labels.locate_key(key))]
        section["labels"] = labels.copy_without(*removed_keys)
    if isinstance(names := section.get("parameters"), list):
        section["parameters"] = [n for n in names if is_present(str(n), section.locate_value("parameters"))]
    graph.document["diagram"] = graph.resolved["diagram"] = section


def _is_replaced(graph: Graph, name: str, original: Any) -> bool:
    """Whether the node `name` may lack a port or an inner node that the file's `original` has."""
    if name not in graph.resolved["nodes"]:
        return name not in graph.nodes
    if not isinstance(original, LocatedMapping):  # A node made in Python.
        return type(graph.nodes.get(name)) is not type(original)
    if name in graph.blocks:
        return graph.document["nodes"][name] is not original or original["graph"] != graph.blocks[name]
    return name in graph.junctions or original.get("type") != type(graph.nodes[name]).__name__
