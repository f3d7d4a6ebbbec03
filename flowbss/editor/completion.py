"""Completion in the YAML pane. The text is rarely valid while it is typed, so this matches patterns."""

import re

from flowbss.api.graphs import registry
from flowbss.editor.catalog import Parameter, list_parameters, list_params
from flowbss.graph.loader import GraphFile
from flowbss.graph.sweep import SweepFile
from flowbss.visualization.declarations import get_summary


def list_completions(before: str, after: str) -> dict[str, str]:
    """The words that may stand between these texts, with their help. `before` ends where the word starts."""
    text, line = before + after, before.rpartition("\n")[2]
    section = ["", *re.findall(r"^(\w+):", before, re.M)][-1]
    if "#" in line:
        return {}
    if not line:
        return _describe_keys(list_parameters(GraphFile))
    if line.endswith("$"):
        return dict.fromkeys(_split_entries(text, "params"), "")
    if section == "sweep" and line.isspace():
        return _describe_keys(list_parameters(SweepFile))
    nodes = _split_entries(text, "nodes")
    if section == "edges":
        if not (match := re.search(r"(\w+)\.$", line)):
            return {name: _find_value(body, "type|graph") for name, body in nodes.items()} | {
                "output" if "->" in line else "input": ""
            }
        node_type = registry.types.get(_find_value(nodes.get(match[1], ""), "type"))
        return {**node_type.inputs, **node_type.outputs} if node_type else {}
    if section == "nodes" and (names := list(_split_entries(before, "nodes"))):
        return _complete_node(nodes.get(names[-1], ""), line)
    return {}


def _complete_node(body: str, line: str) -> dict[str, str]:
    node_type, graph = registry.types.get(_find_value(body, "type")), _find_value(body, "graph")
    parameters = [Parameter("type"), Parameter("graph")]
    if node_type:
        parameters = list_parameters(node_type)
    elif graph in registry.graphs:
        parameters = list_params(registry.graphs[graph].read_text(encoding="utf-8"))
    if not (match := re.search(r"(\w+):\s+$", line)):
        is_key = re.search(r"(^|[{,])\s*$", line) and line.count("[") == line.count("]")
        return _describe_keys([p for p in parameters if not _find_value(body, p.name)]) if is_key else {}
    if match[1] == "type":
        return {name: get_summary(item) for name, item in registry.types.items()}
    if match[1] == "graph":
        return dict.fromkeys(registry.graphs, "")
    return {choice: "" for item in parameters if item.name == match[1] for choice in item.choices}


def _describe_keys(parameters: list[Parameter]) -> dict[str, str]:
    return {f"{parameter.name}: ": parameter.help for parameter in parameters}


def _split_entries(text: str, section: str) -> dict[str, str]:
    """The text of each entry of a top-level mapping in block style."""
    body = re.search(rf"^{section}:.*((?:\n(?!\w).*)*)", text, re.M)
    if not (body and (indent := re.search(r"^( +)\w", body[1], re.M))):
        return {}
    parts = re.split(rf"\n{indent[1]}([\w-]+):", body[1])
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def _find_value(body: str, key_pattern: str) -> str:
    return match[1] if (match := re.search(rf"\b(?:{key_pattern}): *([^\s,}}]+)", body)) else ""
