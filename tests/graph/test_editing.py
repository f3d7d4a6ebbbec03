"""Canvas actions change the graph as they say, and no other text."""

import difflib
import random

import pytest

from flowbss.api.graphs import registry
from flowbss.errors import InputError, SourceLocation
from flowbss.graph.document import convert_to_plain
from flowbss.graph.edges import parse_chain
from flowbss.graph.editing.document import GraphDocument

IRREGULAR = """\
# Größe 😀
params: {a: 2}
nodes:
    a:   &base {type: Gain, gain: $a}   # first
    b: *base

    # between
    c:
        type: FIRChannel   # its type
        taps:
        - 1
        - 0.5
    d: {type: "Sum",}
edges: ["input->a", 'a -> b -> c', c -> d -> output,
        a -> z^-2 -> d]  # last
sweep:
  rank: a.gain
  vary: {a: [1], "a.gain, b.gain": [[1, 2]]}
  variants: {x: {a.bypass: true, disconnect: [a -> d]}}"""
TEXTS = {name: path.read_text(encoding="utf-8") for name, path in registry.graphs.items()}
TEXTS |= {"irregular": IRREGULAR, "windows": "\ufeff" + TEXTS["state-space"].replace("\n", "\r\n")}


def read_structure(document):
    content = document.parse_content()
    links = [link for chain in content["edges"] for link in parse_chain(chain, SourceLocation(""))]
    return convert_to_plain(content["nodes"]), [(str(a), str(b), delay) for a, b, delay in links]


def rename_reference(reference, old, new):
    node, dot, port = reference.partition(".")
    return (new if node == old else node) + dot + port


def apply_random_action(document, generator):
    """Returns the expected nodes and edges, and a word that each changed line of the old text contains."""
    nodes, edges = read_structure(document)
    name, index = generator.choice([key for key in nodes if key != "a"]), generator.randrange(len(edges))
    source, target, delay = edges[index]
    match generator.choice(["add", "duplicate", "rename", "set", "delete", "delay", "insert", "cut"]):
        case "add":
            node = {"type": "Gain", "gain": [[1, 0.5]]}
            return nodes | {document.add_node(node): node}, edges, "nodes:"
        case "duplicate":
            return nodes | {document.duplicate_node(name): nodes[name]}, edges, "nodes:"
        case "rename":
            document.rename_node(name, new := f"n{generator.randrange(10**6)}")
            edges = [(rename_reference(a, name, new), rename_reference(b, name, new), d) for a, b, d in edges]
            return {new if key == name else key: node for key, node in nodes.items()}, edges, name
        case "set":
            value = generator.choice([1e-05, "no: #", True, None, "12", {"0": [[1, -2]]}, "é"])
            document.set_value(["nodes", name, "extra"], value)
            return nodes | {name: nodes[name] | {"extra": value}}, edges, (name, "extra", "{type:")
        case "delete" if len(nodes) > 2 and len(edges) > 5:
            document.delete_node(name)
            edges = [edge for edge in edges if name not in (edge[0].split(".")[0], edge[1].split(".")[0])]
            return {key: node for key, node in nodes.items() if key != name}, edges, ""
        case "insert":
            document.insert_node(index, name)
            edges[index : index + 1] = (source, name, 0), (name, target, delay)
        case "cut" if len(edges) > 2:
            document.delete_edge(index)
            del edges[index]
        case _:
            document.set_delay(index, delay + 1)
            edges[index] = source, target, delay + 1
    return nodes, edges, target


@pytest.mark.parametrize("name", TEXTS)
def test_random_actions_have_their_effect_and_keep_all_other_lines(name):
    document, generator = GraphDocument(TEXTS[name], registry), random.Random(name)
    for _ in range(25):
        before = document.text.splitlines()
        nodes, edges, words = apply_random_action(document, generator)
        assert read_structure(document) == (nodes, edges)
        after = document.text.splitlines()
        for line in (line[2:] for line in difflib.ndiff(before, after) if line.startswith("- ")):
            assert any(word in line for word in ([words] if isinstance(words, str) else words)), line
        assert [line for line in after if line.strip().startswith("#")] == [
            line for line in before if line.strip().startswith("#")
        ]
        assert document.text.count("\r") == document.text.count("\n") * (name == "windows")


@pytest.mark.parametrize("name", TEXTS)
def test_an_action_and_its_inverse_restore_every_byte(name):
    document = GraphDocument(TEXTS[name], registry)
    for node in read_structure(document)[0].keys() - {"b"}:
        document.rename_node(node, "renamed")
        document.rename_node("renamed", node)
        document.set_value(["nodes", node, "bypass"], True)
        document.clear_value(["nodes", node, "bypass"])
        document.delete_node(document.duplicate_node(node))
        assert document.text == TEXTS[name]


def test_a_rename_reaches_edges_and_sweep_keys_but_not_a_param():
    document = GraphDocument(IRREGULAR, registry)
    document.rename_node("a", "amp")
    expected = IRREGULAR.replace("    a:  ", "    amp:  ").replace("a.", "amp.").replace("->a", "->amp")
    assert document.text == expected.replace("a -> ", "amp -> ")


@pytest.mark.parametrize("start", ["", "# mine\n", "samples: 9", "nodes: {}\nedges: []\n"])
def test_a_graph_is_built_from_nothing(start):
    document = GraphDocument(start, registry)
    names = [document.add_node({"type": node_type}) for node_type in ("Source", "Sum", "FIRDecorrelator")]
    for source, target in zip(names, [*names[1:], "output"], strict=True):
        document.connect_ports(source, target)
    document.connect_ports("fir_decorrelator", "sum")
    chains = ["source -> sum -> fir_decorrelator -> output", "fir_decorrelator -> z^-1 -> sum"]
    assert document.parse_content()["edges"] == chains
    assert start.startswith("nodes") or document.text.startswith(start)


def test_a_replacement_drops_what_served_the_old_node():
    document = GraphDocument(TEXTS["state-space"], registry)
    assert document.replace_node("demixer", {"graph": "deconvolve"})
    nodes, edges = read_structure(document)
    assert nodes["demixer"] == {"graph": "deconvolve"} and "estimator" not in nodes
    assert ("demixer", "output", 0) in edges


@pytest.mark.parametrize("new_name", ["b", "output", "two words", ""])
def test_a_name_must_be_valid_and_new(new_name):
    with pytest.raises(InputError, match=f"'{new_name}'"):
        GraphDocument(IRREGULAR, registry).rename_node("a", new_name)
