"""`--set`, `--connect` and `--disconnect`, applied to a document."""

from typing import Any

from pydantic import BaseModel, ValidationError

from flowbss.errors import InputError, ParameterConflictError, suggest_name
from flowbss.graph.document import LocatedMapping, attach_location
from flowbss.graph.params import substitute_params
from flowbss.graph.registry import Registry
from flowbss.graph.rewiring import Rewiring
from flowbss.node import Node

SETTINGS = ("samples", "seed", "sample_rate")
EDGE_KEYS = ("connect", "disconnect")


def apply_overrides(
    document: LocatedMapping, overrides: LocatedMapping, registry: Registry
) -> tuple[LocatedMapping, list[str]]:
    """A copy of the document with the overrides applied in order, and notes on what followed from them."""
    document = document.copy_without()
    params = document["params"] = (document.get("params") or LocatedMapping(document.location)).copy_without()
    nodes = document["nodes"] = (document.get("nodes") or LocatedMapping(document.location)).copy_without()
    nodes.update({name: _convert_to_mapping(node, nodes) for name, node in nodes.items()})
    original_names = list(nodes)
    overridden: dict[str, set[str]] = {}
    structural = LocatedMapping(overrides.location)
    for key, value in overrides.items():
        name, _, parameter = key.replace("/", ".").partition(".")
        location, value = overrides.locate_key(key), _convert_to_mapping(value, overrides)
        is_node = isinstance(value, LocatedMapping) and ("type" in value or "graph" in value)
        if key in params and not (key in nodes and isinstance(value, LocatedMapping)):
            params.copy_entry(overrides, key)
        elif parameter and isinstance(nodes.get(name), LocatedMapping):
            nodes[name] = _set_parameter(nodes[name], parameter, overrides, key)
            overridden.setdefault(name, set()).add(parameter)
            if parameter in ("type", "graph"):
                structural.set_entry(name, nodes[name], location)
        elif key in nodes and value is None:
            structural.set_entry(key, None, location)
        elif (key in nodes and isinstance(value, LocatedMapping)) or (is_node and not parameter):
            nodes.set_entry(key, value, location)
            structural.set_entry(key, value, location)
        elif key in nodes:
            example = f"'{key}={{type: TYPE}}', remove it with '{key}=null', or set '{key}.NAME=VALUE'"
            raise InputError(f"'{key}' is a node. Replace it with {example}.", location)
        elif key in SETTINGS or key in EDGE_KEYS:
            (document if key in SETTINGS else structural).copy_entry(overrides, key)
        else:
            hint = suggest_name(name, [*params, *nodes])
            raise InputError(f"the graph has no param or node '{name}'. {hint}", location)
    notes = [
        note for name, keys in overridden.items() for note in _clear_conflicts(document, name, keys, registry)
    ]
    if structural and isinstance(document.get("edges"), list):
        notes += _rewire_document(document, structural, original_names, registry)
    return document if params else document.copy_without("params"), notes


def find_node_type(document: LocatedMapping, name: str, registry: Registry) -> type[Node]:
    """A block, an endpoint, or a node that the loader will reject, has the ports of `Node`."""
    params = document.get("params", LocatedMapping(document.location))
    written = substitute_params(document["nodes"].get(name), params)
    if isinstance(written, LocatedMapping) and "type" in written:
        return registry.get_node_type(written["type"], written.locate_value("type"))
    return Node


def _rewire_document(
    document: LocatedMapping, changes: LocatedMapping, original_names: list[str], registry: Registry
) -> list[str]:
    rewiring = Rewiring(document, lambda name: find_node_type(document, name, registry))
    names = [name for name in changes if name in document["nodes"]]
    chains = {key: changes[key] or [] for key in EDGE_KEYS if key in changes and key not in names}
    chains = {key: value if isinstance(value, list) else [value] for key, value in chains.items()}
    rewiring.disconnect_chains(chains.get("disconnect", []), changes.locate_key("disconnect"))
    written_links = list(rewiring.links)
    rewiring.connect_chains(chains.get("connect", []), changes.locate_key("connect"))
    for name in names:
        if name not in document["nodes"]:  # It went with a node that was replaced before it.
            continue
        if changes[name] is None:
            rewiring.remove_node(name)
        elif name in original_names:
            rewiring.cut_missing_ports(name, written_links, [name])
        elif not any(name in (link.source.node, link.target.node) for link in rewiring.links):
            hint = f"{suggest_name(name, original_names)} A new node needs its edges, from --connect."
            raise InputError(f"the graph has no param or node '{name}'. {hint}", changes.locate_key(name))
    rewiring.write_edges()
    return rewiring.notes


def _clear_conflicts(
    document: LocatedMapping, name: str, overridden: set[str], registry: Registry
) -> list[str]:
    """Clear the file's parameters that the overridden ones exclude. The loader reports any other error."""
    nodes, node_type = document["nodes"], find_node_type(document, name, registry)
    try:
        node_type.model_validate(
            substitute_params(nodes[name].copy_without("type", "bypass"), document["params"])
        )
    except ValidationError as error:
        if isinstance(conflict := error.errors()[0].get("ctx", {}).get("error"), ParameterConflictError):
            for group, others in conflict.groups, conflict.groups[::-1]:
                cleared = [
                    key
                    for key in others
                    if key in nodes[name] and not node_type.model_fields[key].is_required()
                ]
                if cleared and (causes := overridden.intersection(group)) and overridden.isdisjoint(cleared):
                    nodes[name] = nodes[name].copy_without(*cleared)
                    note = f"Setting {name}.{min(causes)} clears {' and '.join(cleared)}."
                    return [note, *_clear_conflicts(document, name, overridden, registry)]
    return []


def _convert_to_mapping(node: Any, owner: LocatedMapping) -> Any:
    """A node made in Python, as it would be written. Anything else stays as it is."""
    if not isinstance(node, BaseModel):
        return node
    return attach_location({"type": type(node).__name__, **_get_explicit_fields(node)}, owner.location)


def _get_explicit_fields(model: BaseModel) -> dict[str, Any]:
    explicit = {key: value for key, value in model if key in model.model_fields_set}
    return {
        key: _get_explicit_fields(value) if isinstance(value, BaseModel) else value
        for key, value in explicit.items()
    }


def _set_parameter(
    mapping: LocatedMapping, parameter: str, overrides: LocatedMapping, key: str
) -> LocatedMapping:
    """A copy with one parameter set. `a.b` reaches into a mapping, except in a block, which passes it on."""
    mapping = mapping.copy_without()
    outer, _, inner = parameter.partition(".")
    if inner and "graph" not in mapping and isinstance(mapping.get(outer), LocatedMapping):
        mapping[outer] = _set_parameter(mapping[outer], inner, overrides, key)
    else:
        mapping.set_entry(parameter, overrides[key], overrides.locate_key(key), overrides.locate_value(key))
    return mapping
