import html
import re
import shutil
import string
import subprocess
from io import BytesIO
from itertools import combinations, pairwise

import networkx as nx
import pygraphviz
import pytest
from matplotlib import rc_context
from matplotlib.image import imread

import flowbss
from flowbss.api.graphs import registry
from flowbss.engine.runtime import check_graph
from flowbss.errors import InputError
from flowbss.graph.fingerprint import compute_fingerprint
from flowbss.node import InternalDiagram, Node, Symbol
from flowbss.nodes._diagrams import build_fir_diagram
from flowbss.visualization.diagram import render_diagram
from flowbss.visualization.diagram.builder import build_model
from flowbss.visualization.diagram.drawing import Caption, Circle, Polyline, build_drawing
from flowbss.visualization.diagram.formulas import convert_to_unicode
from flowbss.visualization.diagram.geometry import simplify_path
from flowbss.visualization.diagram.layout import Layout
from flowbss.visualization.diagram.typography import measure_span
from tests.visualization.helpers import MARKUP, build_graph, build_random_graph, list_svg_texts


def build_layout(graph, expand=False):
    return Layout(build_model(graph, {}, expand))


def assert_valid_layout(layout):
    """Boxes are disjoint. Each edge joins its two boxes, crosses no box, and overlaps no other net."""
    areas = {name: set(rect.iterate_points()) for name, rect in layout.rects.items()}
    assert not any(a & b for a, b in combinations(areas.values(), 2))
    box_points, segment_nets, nets = set().union(*areas.values()), {}, {}
    assert len(layout.routes) == len(layout.model.edges)
    for edge, path in layout.routes:
        assert path[0] in nets.setdefault(edge.source, set(areas[edge.source.node]))
        assert path[-1] in areas[edge.target.node]
        assert len(set(path)) == len(path)
        assert box_points.isdisjoint(path[1:-1])
        nets[edge.source].update(path)
        for a, b in pairwise(path):
            assert abs(a[0] - b[0]) + abs(a[1] - b[1]) == 1
            assert segment_nets.setdefault(frozenset((a, b)), edge.source) == edge.source
    for sublayout, _ in layout.sublayouts.values():
        assert_valid_layout(sublayout)


def assert_no_crossing(layout):
    for (edge, path), (other, other_path) in combinations(layout.routes, 2):
        assert edge.source == other.source or set(path).isdisjoint(other_path)


def test_diagram_shows_types_parameters_channel_counts_and_side_ports():
    texts = list_svg_texts(flowbss.load("state-space").render_diagram())
    assert {"demixer", "StateSpaceDemixer", "order = 10", "reference"} <= set(texts)
    unlabeled = flowbss.load(flowbss.load("state-space").document.copy_without("diagram"))
    assert {"innovation", "state"} <= set(list_svg_texts(unlabeled.render_diagram()))
    assert "ar = [11 \N{MULTIPLICATION SIGN} 3 \N{MULTIPLICATION SIGN} 3]" in texts
    assert sorted(text for text in texts if text.isdecimal()) == ["3", "3", "3", "3", "30"]
    assert texts[texts.index("z") + 1] == "\N{MINUS SIGN}1"


def test_formats_need_no_external_program(monkeypatch):
    monkeypatch.setenv("PATH", "")
    graph = flowbss.load("fir-decorrelation")
    pixels = imread(BytesIO(graph.render_diagram("png")))
    assert pixels.shape[1] > 2 * pixels.shape[0] and pixels[..., :3].min() < 0.3
    assert graph.render_diagram("pdf").startswith(b"%PDF")
    assert graph.render_diagram("svg") == graph.render_diagram("svg")
    assert graph.render_diagram("mmd").decode().count("-->") == len(graph.written_edges)
    assert pygraphviz.AGraph(string=graph.render_diagram("dot").decode()).number_of_edges() == len(
        graph.written_edges
    )
    with pytest.raises(InputError, match="'png'"):
        graph.render_diagram("pgn")


@pytest.mark.parametrize("name", registry.graphs)
@pytest.mark.parametrize("expand", [False, True])
def test_bundled_graphs_have_valid_layouts(name, expand):
    assert_valid_layout(build_layout(flowbss.load(name), expand))


@pytest.mark.parametrize(("node_count", "seed"), [*((12, seed) for seed in range(8)), (12, 32), (70, 0)])
def test_random_graphs_have_valid_layouts(node_count, seed):
    assert_valid_layout(build_layout(build_random_graph(node_count, seed)))


def test_high_in_degree_layout_keeps_edge_order():
    gains = {f"g{i}": {"type": "Gain", "gain": i} for i in range(20)}
    edges = [f"source -> {name} -> merge" for name in gains]
    layout = build_layout(build_graph({**gains, "merge": {"type": "Merge"}}, *edges, "merge -> output"))
    assert_valid_layout(layout)
    assert sorted(gains, key=lambda name: layout.origins[name][1]) == list(gains)
    assert all(
        edge.ordinal == 1 + int(edge.source.node[1:])
        for edge, _ in layout.routes
        if edge.target.node == "merge"
    )


@pytest.mark.parametrize("expand", [False, True])
def test_main_path_is_straight_with_feedback_below_and_no_crossing(expand):
    layout = build_layout(flowbss.load("state-space"), expand)
    xs, ys = zip(*(layout.origins[name] for name in ("source", "channel", "demixer", "output")), strict=True)
    assert list(xs) == sorted(xs) and len(set(ys)) == 1
    delay = next(name for name, box in layout.model.boxes.items() if box.shape == "delay")
    assert ys[0] < layout.origins["estimator"][1] == layout.origins[delay][1]
    assert layout.origins[delay][0] < layout.origins["estimator"][0]
    assert_no_crossing(layout)


def test_expanded_state_space_system_matches_the_paper():
    channel, _ = build_layout(flowbss.load("state-space"), expand=True).sublayouts["channel"]
    y = {name: origin[1] for name, origin in channel.origins.items()}
    assert y["D"] < y["B"] == y["delay"] == y["C"] < y["A"] == y["L"]
    assert max(len(simplify_path(path)) for _, path in channel.routes) == 3


def test_unconnected_disturbance_is_omitted():
    channel = {"type": "StateSpaceChannel", "ma": {1: [[0.5, 0], [0, 0.5]]}}
    model = build_model(build_graph({"c": channel}, "source -> c -> output"), {}, True).boxes["c"].subdiagram
    assert sorted(box.title for box in model.boxes.values() if box.shape != "port") == [*"++ABCD", "z^-1"]
    assert_valid_layout(Layout(model))


@pytest.mark.parametrize("lags", [[0], [3], [0, 1], [2, 5, 6, 900], [0, 1, 2, 3, 4], [1, 2, 4, 8, 16]])
def test_fir_delays_sum_to_the_last_lag(lags):
    graph = build_graph(
        {"c": {"type": "FIRChannel", "taps": {lag: [[1, 2]] for lag in lags}}}, "source -> c -> output"
    )
    sublayout, _ = build_layout(graph, expand=True).sublayouts["c"]
    assert_valid_layout(sublayout)
    titles = [box.title for box in sublayout.model.boxes.values()]
    assert {f"H_{lags[0]}", f"H_{lags[-1]}"} <= set(titles)
    if len(lags) <= 4:
        assert sum(int(title[3:]) for title in titles if title.startswith("z^-")) == lags[-1]


def test_blocks_expand_and_a_bypassed_node_is_dashed(tmp_path):
    (tmp_path / "inner.yaml").write_text(
        "nodes: {half: {type: Gain, gain: 0.5}}\nedges: [input -> half -> output]"
    )
    (tmp_path / "outer.yaml").write_text(
        "nodes: {deep: {graph: inner.yaml}}\nedges: [input -> deep -> z^-2 -> output]"
    )
    (tmp_path / "tone.yaml").write_text(
        "nodes: {sine: {type: Source, signal: sine}}\nedges: [sine -> output]"
    )
    (tmp_path / "identity.yaml").write_text("edges: [input -> output]")
    nodes = {name: {"graph": str(tmp_path / f"{name}.yaml")} for name in ("outer", "tone", "identity")}
    nodes |= {"off": {"type": "Gain", "bypass": True}, "merge": {"type": "Merge"}}
    graph = build_graph(nodes, "source -> outer -> off -> merge -> output", "tone -> identity -> merge")
    collapsed, expanded = (
        set(list_svg_texts(graph.render_diagram(expand=expand))) for expand in (False, True)
    )
    assert {"outer", "outer.yaml", "bypassed", "2", "3"} <= collapsed
    assert "1" not in collapsed  # A scalar edge has no channel count.
    assert expanded - collapsed >= {"deep", "half", "0.5", "sine", "z"}
    assert graph.render_diagram().count(b"stroke-dasharray") == 1
    assert_valid_layout(build_layout(graph, expand=True))
    dot = pygraphviz.AGraph(string=graph.render_diagram("dot", expand=True).decode())
    assert len(dot.subgraphs()) == 3 and all(dot.degree(node) for node in dot)


def test_internal_diagram_needs_no_grid():
    class Twice(Node):
        def process(self, state, context, x):
            return 2 * x

        def build_internal_diagram(self):
            return InternalDiagram({"g": ("gain", "2")}, [("input", "g", ""), ("g", "output", "y")])

    graph = flowbss.load({"edges": ["input -> output"]})
    graph = graph.attach_nodes({"twice": Twice()}, {"twice": graph.written_edges[0].source})
    assert {"2", "y"} <= set(list_svg_texts(render_diagram(graph, {}, "svg", True)))


def test_user_text_is_escaped():
    graph = build_graph({"end": {"type": "Select", "exclude": MARKUP}}, "source -> end -> output")
    expected = f"exclude = {MARKUP}"
    assert expected in list_svg_texts(render_diagram(graph, {}, "svg", False))
    dot = pygraphviz.AGraph(string=render_diagram(graph, {}, "dot", False).decode())
    assert expected in list_svg_texts(dot.draw(format="svg", prog="dot"))
    label = re.search(r'exclude[^"]*', render_diagram(graph, {}, "mmd", False).decode())[0]
    assert not set(label) & set("<>$`\\|&")
    assert html.unescape(label.replace("#", "&#")) == expected


def build_filter(**diagram):
    """A second-order recursive filter."""
    nodes = {
        "source": {"type": "Source", "signal": "gaussian", "channels": 1},
        "sum": {"type": "Sum", "weights": [1, -1, 0.5]},
        "first": {"type": "Gain", "gain": -0.9},
        "second": {"type": "Gain", "gain": 0.25},
        "last": {"type": "Gain", "gain": [[1], [2]]},
    }
    edges = ["source -> sum -> last -> output", "sum -> z^-1 -> first -> sum", "sum -> second -> z^-2 -> sum"]
    return flowbss.load({"samples": 10, "nodes": nodes, "edges": edges, "diagram": diagram})


def test_sum_is_a_circle_with_the_weight_of_each_edge_at_its_arrow():
    layout = build_layout(build_filter())
    elements = build_drawing(layout).elements
    assert [e.center for e in elements if isinstance(e, Circle) and e.radius > 1] == [
        complex(*layout.origins["sum"])
    ]
    arrows = {edge.sign: (edge, complex(*path[-2])) for edge, path in layout.routes if edge.sign}
    assert {sign: layout.model.boxes[edge.source.node].title for sign, (edge, _) in arrows.items()} == {
        "+": "source",
        "-": "-0.9",
        "+0.5": "z^-2",
    }
    centers = {text.text: complex(x, y) for text, x, y in layout.labels}
    for sign in arrows:
        assert min(arrows, key=lambda other: abs(arrows[other][1] - centers[sign])) == sign


def test_gains_are_triangles_that_point_along_the_signal():
    layout = build_layout(build_filter())
    assert_valid_layout(layout)
    assert_no_crossing(layout)
    elements = build_drawing(layout).elements
    tips = {e.points[1] for e in elements if isinstance(e, Polyline) and e.style.fill and e.style.stroke}
    starts = {edge.source.node: complex(*path[0]) for edge, path in layout.routes}
    assert tips == {starts[name] for name in ("first", "second", "last")}
    assert (
        starts["first"].real < layout.origins["first"][0] and starts["last"].real > layout.origins["last"][0]
    )
    assert {"-0.9", "0.25", "last"} <= {e.text.text for e in elements if isinstance(e, Caption)}


def test_delay_on_the_forward_path_of_a_loop_stays_on_the_main_row():
    nodes = {
        "sum": {"type": "Sum"},
        "plant": {"type": "Gain", "gain": 2},
        "back": {"type": "Gain", "gain": 0.1},
    }
    layout = build_layout(
        build_graph(nodes, "source -> sum -> z^-1 -> plant -> output", "plant -> back -> sum")
    )
    assert [name for name, (_, y) in layout.origins.items() if y != layout.origins["sum"][1]] == ["back"]


def test_plugin_declares_its_symbol():
    class Mixer(Node):
        inputs = {"input": "", "carrier": ""}  # noqa: RUF012

        def process(self, state, context, x, carrier):
            return x * carrier

        def describe_symbol(self):
            return Symbol("product")

    graph = build_graph({"mixer": Mixer()}, "source -> mixer -> output", "source -> mixer.carrier")
    layout = build_layout(graph)
    assert_valid_layout(layout)
    center = complex(*layout.origins["mixer"])
    lines = [e.points for e in build_drawing(layout).elements if isinstance(e, Polyline)]
    assert sum(len(points) == 2 and abs(sum(points) / 2 - center) < 1e-9 for points in lines) == 2


@pytest.mark.parametrize(
    ("name", "expected"),
    [("fir-decorrelation", {"decorrelator", "ica"}), ("state-space", {"demixer"}), ("deconvolve-iir", set())],
)
def test_only_adaptive_nodes_have_the_diagonal_arrow(name, expected):
    layout = build_layout(flowbss.load(name))
    lines = [
        e.points for e in build_drawing(layout).elements if isinstance(e, Polyline) and len(e.points) == 2
    ]
    centers = [(a + b) / 2 for a, b in lines if min(abs((b - a).real), abs((b - a).imag)) > 3]
    assert {
        n for n, origin in layout.origins.items() for c in centers if abs(c - complex(*origin)) < 1
    } == expected


@pytest.mark.parametrize("last_edge", ["ica -> output", "ica -> gain -> output", None])
@pytest.mark.parametrize("metric_count", [2, 3, 5])
def test_metrics_on_one_signal_have_no_crossing(metric_count, last_edge):
    metrics = {
        f"m{i}": {"type": "Metric", "measure": "mse", **({"start": 5} if i == 1 else {})}
        for i in range(metric_count)
    }
    nodes = {"ica": {"type": "ICAStage"}, **metrics}
    nodes |= {"gain": {"type": "Gain", "gain": 2}} if "gain" in str(last_edge) else {}
    edges = [edge for name in metrics for edge in (f"ica -> {name}", f"source -> {name}.reference")]
    layout = build_layout(build_graph(nodes, "source -> ica", *edges, *filter(None, [last_edge])))
    assert_valid_layout(layout)
    assert_no_crossing(layout)


def test_expanded_state_loop_passes_through_the_estimator():
    def list_titles(model, name):
        return {box.title for box in model.boxes[name].subdiagram.boxes.values() if box.shape != "port"}

    model = build_model(flowbss.load("state-space"), {}, True)
    assert list_titles(model, "demixer").isdisjoint(["A", "B", "z^-1"])
    assert list_titles(model, "estimator") == {*"KAB+"}
    demixer = model.boxes["demixer"].subdiagram
    network = nx.DiGraph((edge.source.node, edge.target.node) for edge in demixer.edges)
    assert "C" in nx.shortest_path(network, "state", "innovation")
    assert {box.title for box in demixer.boxes.values() if box.is_adaptive} == {"C", "D"}
    without_estimator = build_model(flowbss.load("state-space", {"estimator": None}), {}, True)
    assert list_titles(without_estimator, "demixer") == {*"ABCD+", "z^-1"}


def test_labels_appear_once_in_every_text_format():
    graph = build_filter(labels={"source": "s(k)", "sum": "w(k)", "first.input": "v(k)", "output": "y(k)"})
    for format in "svg", "dot", "mmd", "tikz":
        text = graph.render_diagram(format).decode()
        counts = [text.count(label) for label in ("s(k)", "v(k)", "y(k)", "w(k)")]
        assert counts == [1, 1, 1, 1 if format in ("svg", "tikz") else 3]


@pytest.mark.parametrize("expand", [False, True])
@pytest.mark.parametrize("name", registry.graphs)
def test_labels_overlap_no_box_edge_or_label(name, expand):
    graph = flowbss.load(name)
    layout = Layout(build_model(graph, check_graph(graph).signals, expand))
    areas = [(x - text.width / 2, y - 0.45, x + text.width / 2, y + 0.45) for text, x, y in layout.labels]
    obstacles = [*layout.rects.values(), *((*point, *point) for _, path in layout.routes for point in path)]
    for index, (left, top, right, bottom) in enumerate(areas):
        for other in [*areas[:index], *obstacles]:
            assert right < other[0] or other[2] < left or bottom < other[1] or other[3] < top


def test_scripts_need_a_number_a_letter_or_braces():
    assert convert_to_unicode("x_12(k) z^-1 far_end x_{3}") == "x₁₂(k) z⁻¹ far_end x₃"
    graph = build_filter(labels={"source": "x_{ref}^2(k) far_end"})
    assert {"x", "ref", "2", "(k) far_end"} <= set(list_svg_texts(graph.render_diagram()))
    assert r"$x_{\textrm{ref}}{}^{2}(k)\:\textrm{far\_end}$" in graph.render_diagram("tikz").decode()


def test_parameters_can_be_hidden():
    def list_parameters(graph, **options):
        return [text for text in list_svg_texts(graph.render_diagram(**options)) if " = " in text]

    assert list_parameters(build_filter(parameters=["source"])) == ["signal = gaussian", "channels = 1"]
    assert not list_parameters(build_filter(parameters=["sum"]))
    assert not list_parameters(build_filter(parameters=False))
    assert not list_parameters(build_filter(), hide_parameters=True)
    assert "0.25" in list_svg_texts(build_filter(parameters=False).render_diagram())


@pytest.mark.parametrize(
    ("diagram", "message"),
    [
        ("{labels: {sorce: s}}", r"g.yaml:4:20: .*Did you mean 'source'"),
        ("{labels: {source.outptu: s}}", "Did you mean 'output'"),
        ("{labels: {output.x: s}}", "no port 'x'"),
        ("{lables: {}}", "Did you mean 'labels'"),
        ("{parameters: [sorce]}", "Did you mean 'source'"),
        ("{labels: [s]}", "'labels'"),
        ("[s]", "should hold 'labels'"),
    ],
)
def test_typo_in_the_diagram_section_is_an_error(tmp_path, diagram, message):
    path = tmp_path / "g.yaml"
    lines = ["samples: 9", "nodes: {source: {type: Source, signal: sine}}", "edges: [source -> output]"]
    path.write_text("\n".join([*lines, f"diagram: {diagram}"]))
    with pytest.raises(InputError, match=message):
        flowbss.load(path, {"source.channels": 2})


@pytest.mark.parametrize(
    "overrides",
    [
        {"estimator": None},
        {"estimator.bypass": True},
        {"demixer": {"graph": "deconvolve"}},
        {"demixer": {"type": "FIRDecorrelator"}},
    ],
)
def test_labels_of_removed_nodes_and_ports_are_ignored(tmp_path, overrides):
    graph = flowbss.load("state-space", overrides)
    (tmp_path / "saved.yaml").write_text(graph.to_yaml())
    for loaded in graph, flowbss.load(graph, {"seed": 1}), flowbss.load(tmp_path / "saved.yaml"):
        text = loaded.render_diagram("mmd").decode()
        assert "y(k)" in text and "r(k)" not in text


def test_label_reaches_into_a_block():
    document = flowbss.load("radio-link").document | {"diagram": {"labels": {"receiver/conditioner": "c(k)"}}}
    assert "c(k)" in flowbss.load(document).render_diagram("mmd", expand=True).decode()


def test_diagram_section_is_not_in_the_fingerprint():
    labeled = build_filter(labels={"source": "$s"}, parameters=False)
    assert compute_fingerprint(labeled) == compute_fingerprint(build_filter())


def test_layout_ignores_the_font_settings():
    expected = build_layout(flowbss.load("state-space"))
    measure_span.cache_clear()
    with rc_context({"font.family": "monospace", "font.size": 30}):
        layout = build_layout(flowbss.load("state-space"))
    assert (layout.rects, layout.routes, layout.labels) == (expected.rects, expected.routes, expected.labels)


def test_label_stays_text():
    graph = build_filter(labels={"source": MARKUP, "sum": r"\input{x}%"})
    assert MARKUP in list_svg_texts(graph.render_diagram())
    dot = pygraphviz.AGraph(string=graph.render_diagram("dot").decode())
    assert f"{MARKUP} +" in list_svg_texts(dot.draw(format="svg", prog="dot"))
    assert not re.search(r"\\input|\\N|[^\\][#&]", graph.render_diagram("tikz").decode())


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_tikz_compiles_to_one_page(tmp_path):
    labels = {
        "source": MARKUP,
        "sum": "ŝ_1^2(k) ξ̂ y'^2 é",
        "first": string.punctuation,
        "last": "a^b^c_d_e}{",
    }
    build_filter(labels=labels).draw(tmp_path / "filter.tex")
    flowbss.load("state-space").draw(tmp_path / "paper.tex", expand=True)
    selector = {"type": "Select", "exclude": '#$%&_{}~^\\<>|"`'}
    (tmp_path / "text.tex").write_bytes(
        render_diagram(build_graph({"a_b": selector}, "source -> a_b -> output"), {}, "tex")
    )
    for name in "filter", "paper", "text":
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", name]
        output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
        assert "(1 page" in output and "Warning" not in output and "Overfull" not in output


class Canceller(Node):
    inputs = {"input": "", "desired": ""}  # noqa: RUF012
    outputs = {"output": "", "error": ""}  # noqa: RUF012

    def process(self, state, context, x, desired):
        return x, desired - x

    def build_internal_diagram(self):
        return build_fir_diagram("W", [0, 1])


@pytest.mark.parametrize("expand", [False, True])
def test_noise_canceller_has_no_crossing_and_shows_its_error_sum(expand):
    nodes = {"speech": {"type": "Source", "signal": "laplace", "channels": 2}, "filter": Canceller()}
    nodes |= {
        "path": {"type": "Gain", "gain": 2},
        "mic": {"type": "Sum"},
        "mse": {"type": "Metric", "measure": "mse"},
    }
    edges = ["speech -> mic -> filter.desired", "source -> path -> mic", "source -> filter"]
    graph = build_graph(
        nodes, *edges, "filter.error -> output", "filter.error -> mse", "speech -> mse.reference"
    )
    layout = build_layout(graph, expand)
    assert_valid_layout(layout)
    if expand:
        signs = {e.source.node: e.sign for e in layout.model.boxes["filter"].subdiagram.edges if e.sign}
        assert signs == {"desired": "+", "sum1": "-"}
    else:
        assert_no_crossing(layout)


def test_metrics_of_parallel_branches_have_no_crossing():
    nodes = {f"ica{i}": {"type": "ICAStage"} for i in range(3)}
    nodes |= {f"mse{i}": {"type": "Metric", "measure": "mse"} for i in range(3)}
    edges = [e for i in range(3) for e in (f"mixer -> ica{i} -> mse{i}", f"source -> mse{i}.reference")]
    layout = build_layout(
        build_graph({**nodes, "mixer": {"type": "Gain", "gain": 2}}, "source -> mixer", *edges)
    )
    assert_valid_layout(layout)
    assert_no_crossing(layout)


@pytest.mark.parametrize("key", ["source", "sum", "first", "first.input", "second", "last", "output"])
def test_long_label_has_a_valid_layout(key):
    assert_valid_layout(build_layout(build_filter(labels={key: "a long label " * 9})))
