"""What the server tells the page about a graph."""

from itertools import combinations

import pytest

import flowbss
from flowbss.api.graphs import registry
from flowbss.editor.catalog import list_entries
from flowbss.editor.completion import list_completions
from flowbss.editor.service import EditorService
from flowbss.editor.workspace import Workspace
from flowbss.errors import SourceLocation
from flowbss.graph.document import convert_to_plain
from flowbss.graph.syntax import parse_document

PAPER_GRAPH = registry.graphs["fir-decorrelation"].read_text()


@pytest.fixture
def service(tmp_path):
    return EditorService(Workspace(tmp_path.resolve()))


def create_draft(text, **fields):
    return {"path": "graph.yaml", "text": text, **fields}


def edit_text(service, text, *actions):
    actions = [{"method": method, "arguments": arguments} for method, *arguments in actions]
    return service.edit_graph(create_draft(text), actions)["text"]


def compute_rect(node):
    return [value + node["origin"][axis % 2] for axis, value in enumerate(node["extent"])]


@pytest.mark.parametrize("name", registry.graphs)
def test_a_bundled_graph_draws_without_errors_or_overlap(service, name):
    view = service.preview_graph(name)
    assert not view["diagnostics"]
    rects = {node["name"]: compute_rect(node) for node in view["diagram"]["nodes"]}
    for a, b in combinations(rects.values(), 2):
        assert a[2] < b[0] or b[2] < a[0] or a[3] < b[1] or b[3] < a[1]
    for edge in view["diagram"]["edges"]:
        assert edge["route"][-1][0] in rects[edge["target"].node][::2]


def test_every_prefix_of_a_graph_has_a_view(service):
    for length in range(0, len(PAPER_GRAPH), 3):
        view = service.analyze_graph(create_draft(PAPER_GRAPH[:length]))
        assert view["diagram"] or view["diagnostics"]


def test_every_palette_entry_can_be_added_to_an_empty_graph(service):
    for entry in list_entries():
        result = service.edit_graph(create_draft(""), [{"method": "add_node", "arguments": [entry["node"]]}])
        assert entry["name"] in [node["label"] for node in result["view"]["diagram"]["nodes"]]


def test_all_errors_have_their_node_and_line(service):
    text = PAPER_GRAPH.replace("snr_db", "snr").replace("ICAStage", "ICAStag")
    view = service.analyze_graph(create_draft(text))
    lines = text.splitlines()
    assert [item["node"] for item in view["diagnostics"]] == ["noise", "ica"]
    assert all(lines[item["line"] - 1].startswith(f"  {item['node']}:") for item in view["diagnostics"])
    assert [edge["label"] for edge in view["diagram"]["edges"][:1]] == ["2 ch"]


def test_replacements_fit_the_edges(service):
    names = [entry["name"] for entry in service.list_replacements(create_draft(PAPER_GRAPH), "decorrelator")]
    assert {"RLSDecorrelator", "deconvolve-live"} <= set(names)
    assert not {"FIRDecorrelator", "Source", "Metric", "AdaptiveFilter"} & set(names)


@pytest.mark.parametrize(
    "actions",
    [
        [("set_value", ["params", "eta"], "1e-3"), ("set_value", ["seed"], "3")],
        [("replace_node", "decorrelator", {"graph": "deconvolve-live"})],
        [("add_node", {"type": "Gain", "gain": 2}), ("insert_node", 2), ("delete_node", "counter")],
        [("set_delay", 1, 2), ("set_value", ["nodes", "noise", "bypass"], "true")],
    ],
)
def test_saved_variants_reproduce_both_graphs(service, actions):
    def describe_graph(text, overrides=None):
        graph = flowbss.load(parse_document(text, SourceLocation("graph")), overrides)
        edges = {(edge.source, edge.target, edge.delay) for edge in graph.edges}
        return convert_to_plain(graph.resolved["nodes"]), edges, graph.seed

    current = edit_text(service, PAPER_GRAPH, *actions)
    saved = service.edit_graph(
        create_draft(current), service.build_variant_actions(create_draft(current), PAPER_GRAPH)
    )
    variants = parse_document(saved["text"], SourceLocation("graph"))["sweep"]["variants"]
    assert describe_graph(current, variants["baseline"]) == describe_graph(PAPER_GRAPH)
    assert describe_graph(current, variants["current"]) == describe_graph(current)


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("", "samples: "),
        ("nodes:\n  a: {type: ", "ICAStage"),
        ("nodes:\n  a: {type: FIRDecorrelator, ", "order: "),
        ("nodes:\n  a:\n    type: FIRDecorrelator\n    rule: ", "natural"),
        ("nodes:\n  a: {graph: unmix, ", "sources: "),
        ("params:\n  eta: 1\nnodes:\n  a: {type: Gain, gain: $", "eta"),
        ("nodes:\n  a: {type: Metric}\nedges:\n  - input -> a.", "reference"),
    ],
)
def test_completion_follows_the_context(before, expected):
    assert expected in list_completions(before, "\n")


def test_saving_requires_the_revision_of_the_file(service, tmp_path):
    revision = service.save_graph(create_draft("first"), None)["revision"]
    assert service.save_graph(create_draft("second"), None)["revision"] is None
    assert (tmp_path / "graph.yaml").read_text() == "first"
    assert service.save_graph(create_draft("third"), revision)["revision"]
    assert [path.name for path in tmp_path.iterdir()] == ["graph.yaml"]
