"""`validate_graph` reports every error, and keeps what can be drawn."""

import random
import re
from pathlib import Path

import pytest
import yaml

from flowbss.api.graphs import registry
from flowbss.api.validation import validate_graph
from flowbss.graph.model import Port
from flowbss.visualization.diagram import render_diagram

BROKEN = """\
sample: 100
nodes:
  source: {type: Source, channels: 2}
  w: {type: FIRDecorrelator, ordr: 4, score: cubik}
  what: {type: Nothing}
  channel: {type: FIRChannel, taps: [[1, 0, 0]]}
  gain: {type: Gain, gain: $missing}
  alone: {type: Metric}
edges:
  - source -> w -> what.side
  - source -> channel -> gain -> nowhere
"""


def test_every_error_has_its_line_and_node():
    graph, signals, diagnostics = validate_graph(BROKEN, Path("g.yaml"))
    actual = {(item.location.line, item.node) for item in diagnostics}
    assert actual >= {
        (1, None),
        (4, "w"),
        (5, "what"),
        (7, None),
        (8, "alone"),
        (11, "channel"),
        (11, "nowhere"),
    }
    assert [item.node for item in diagnostics].count("w") == 2
    assert signals[Port("source", "output")].channels == 2
    assert b"Nothing" in render_diagram(graph, signals, "mmd")


@pytest.mark.parametrize("name", registry.graphs)
def test_a_bundled_graph_has_no_diagnostic(name):
    assert not validate_graph(registry.graphs[name].read_text(encoding="utf-8"), Path("g.yaml")).diagnostics


def test_an_empty_text_is_an_empty_graph():
    graph, _, diagnostics = validate_graph("", Path("g.yaml"))
    assert not graph.nodes
    assert ["edges" in item.message for item in diagnostics] == [True]


def test_any_typo_leaves_a_graph_that_draws_or_a_syntax_error():
    generator = random.Random(0)
    typos = [
        "",
        "[]",
        "{}",
        "~",
        "-1",
        "x",
        "$x",
        "true",
        "[[1]]",
        "{a: 1}",
        "{type: Sum, bypass: true}",
        "output",
    ]
    for _ in range(400):
        text = registry.graphs[generator.choice(["radio-link", "state-space", "clean"])].read_text(
            encoding="utf-8"
        )
        start, end = generator.choice(
            [word.span() for word in re.finditer(r"[\w.$^-]+|\{.*?\}|\[.*\]", text)]
        )
        text = text[:start] + generator.choice(typos) + text[end:]
        graph, signals, diagnostics = validate_graph(text, Path("g.yaml"))
        if graph:
            assert render_diagram(graph, signals, "mmd")
        else:
            assert diagnostics
            with pytest.raises(yaml.YAMLError):
                yaml.safe_load(text)


def test_a_bypassed_node_without_an_input_is_reported_and_drawn():
    text = "nodes:\n  sum: {type: Sum, bypass: true}\nedges:\n  - sum -> output\n"
    graph, signals, diagnostics = validate_graph(text, Path("g.yaml"))
    assert [diagnostic.node for diagnostic in diagnostics] == ["sum"]
    assert b"bypassed" in render_diagram(graph, signals, "mmd")
