import random
from xml.etree import ElementTree

import flowbss

MARKUP = '<b>$x^$&lt;"\\N`#1;|'
"""Markup in HTML, SVG, DOT, Mermaid and matplotlib."""


def list_svg_texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def build_graph(nodes, *edges):
    return flowbss.load(
        {
            "samples": 10,
            "nodes": {"source": {"type": "Source", "signal": "binary", "channels": 2}, **nodes},
            "edges": list(edges),
        }
    )


def build_random_graph(node_count, seed, max_distance=6):
    """Each Sum takes two earlier ones, at most `max_distance` back. One in eight has a feedback edge."""
    randrange, edges = random.Random(seed).randrange, ["source -> n0", f"n{node_count - 1} -> output"]
    for i in range(1, node_count):
        edges += [f"n{j} -> n{i}" for j in sorted({randrange(max(0, i - max_distance), i) for _ in range(2)})]
        edges += [f"n{i} -> z^-1 -> n{randrange(max(0, i - max_distance), i + 1)}"] * (randrange(8) == 0)
    return build_graph({f"n{i}": {"type": "Sum"} for i in range(node_count)}, *edges)
