"""The editor as its users see it, in Chromium."""

import json
import re

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from flowbss.api.graphs import registry
from tests.cli.conftest import Command
from tests.editor.driver import VIEWPORT, Editor, start_server

TAPS = (
    "{0: [[-0.9239, 0.9924], [-0.8228, -0.9845], [0.7987, -0.3449]], "
    "5: [[-0.4465, 0.5576], [0.4386, -0.5137], [0.5345, -0.5119]], "
    "10: [[-0.0768, -0.1865], [-0.2917, -0.0029], [-0.1011, -0.0511]]}"
)
PLUGIN = """\
import flowbss

class Negator(flowbss.Node):
    def process(self, state, context, x):
        return -x
"""
GRAPH = """\
name: <img src=x onerror=alert(1)>
samples: 100000   # Enough to watch.
nodes:
  source: {type: Source, signal: binary, channels: 2}
  gain:   {type: Gain, gain: [[1, 0.5], [0.3, 1]]}  # The mixture.
  ica:    {type: ICAStage, learning_rate: 1e-3}
edges:
  - source -> gain -> ica -> output
"""


def open_graph(editor, server, name, text=GRAPH):
    path = server.directory / name
    path.write_bytes(text.encode())
    editor.page.goto(server.build_url(graph=name))
    expect(editor.page.locator(".edge-label").first).to_be_attached()
    return path


def test_a_new_user_builds_runs_and_compares_the_graph_of_paper_2(editor, server):
    page = editor.page
    page.goto(server.url)
    editor.click_button("New empty graph")
    editor.set_field("samples", 15000)
    nodes = {
        "source": ("Source", 260, 130, {"signal": "binary", "channels": 2}),
        "channel": ("FIRChannel", 480, 130, {"taps": TAPS}),
        "decorrelator": ("FIRDecorrelator", 330, 300, {"order": 20, "learning_rate": "5e-4"}),
        "ica": ("ICAStage", 620, 300, {"score": "cubic", "learning_rate": "5e-4"}),
        "mse": ("Metric", 870, 300, {"measure": "mse", "window": 50, "start": 10000}),
    }
    for name, (node_type, x, y, parameters) in nodes.items():
        editor.drop_entry(node_type, x, y)
        if name != "source":
            editor.set_field("Node name", name)
            expect(editor.locate_node(name)).to_be_visible()
        for key, value in parameters.items():
            editor.set_field(key, value)
    for edge in (
        "source channel",
        "channel decorrelator",
        "decorrelator ica",
        "ica mse",
        "source mse.reference",
    ):
        editor.connect_ports(*edge.split())
    editor.drop_entry("NoiseAdder", *editor.find_edge_point("channel.output -> decorrelator.input"))
    editor.set_field("Node name", "noise")
    expect(editor.locate_node("noise")).to_be_visible()
    editor.set_field("snr_db", 20)
    expect(page.get_by_label("Problems")).to_have_count(0)

    curves = []
    page.expose_function("recordEvent", lambda event: curves.extend(event.get("curves", ())))
    page.evaluate("""() => {
        const parse = JSON.parse;
        JSON.parse = text => (text.includes('"curves"') && recordEvent(parse(text)), parse(text));
    }""")
    editor.run_graph()
    expect(page.get_by_label("Learning curves")).to_be_visible()
    assert len({len(curve["x"]) for curve in curves}) > 2
    errors_db = np.array(curves[-1]["y"], float)
    assert errors_db[-20:].mean() < errors_db[:5].mean() - 8

    editor.click_button("Pin as baseline")
    page.get_by_label("Speed").select_option("Full speed")
    editor.select_node("decorrelator")
    editor.click_button("Replace with…")
    page.get_by_role("dialog").get_by_role("button", name="RLSDecorrelator").click()
    expect(editor.locate_node("decorrelator")).to_contain_text("RLSDecorrelator")
    editor.run_graph()
    baseline, current = editor.read_results("mse.db")
    assert baseline != current
    editor.click_button("Save as sweep")
    editor.click_button("Sweep")
    expect(page.get_by_role("dialog").locator("tbody tr")).to_have_count(2, timeout=120_000)
    editor.click_button("Close")
    editor.save_graph()

    command = Command(server.directory)
    for graph, shown in ("untitled.yaml", current), ("fir-decorrelation", baseline):
        expected = json.loads(command("run", graph, "--json")[0])["mse"]["db"]
        assert np.array(re.findall(r"-?[\d.]+", shown), float) == pytest.approx(expected, abs=0.0051)


def test_both_views_edit_one_text_with_one_history(editor, server):
    page, text = editor.page, GRAPH.replace("\n", "\r\n")
    path = open_graph(editor, server, "views.yaml", text)
    editor.select_node("gain")
    editor.set_field("gain row 1 column 0", 0.25)
    editor.set_field("Node name", "mixer")
    expect(editor.locate_node("mixer")).to_be_visible()
    editor.save_graph()
    edited = text.replace("0.3", "0.25").replace("  gain: ", "  mixer: ").replace("> gain", "> mixer")
    assert path.read_bytes().decode() == edited

    page.get_by_role("tab", name="YAML").click()
    page.locator(".cm-line", has_text="ICAStage").click()
    page.keyboard.press("Control+End")
    for _ in range(len(edited[edited.rindex("}") :].replace("\r", ""))):
        page.keyboard.press("ArrowLeft")
    page.keyboard.type(", sco")
    page.get_by_role("option", name="score").click()
    page.keyboard.type("cubik")
    expect(editor.locate_node("ica").locator(".has-error")).to_be_visible()
    expect(page.get_by_label("Problems")).to_contain_text("line 6")
    expect(page.locator(".cm-lintRange-error")).to_have_text("cubik")

    undo = page.get_by_role("button", name="Undo")
    while undo.is_enabled():
        page.keyboard.press("Control+z")
    expect(editor.locate_node("gain")).to_be_visible()
    editor.locate_node("ica").drag_to(page.locator(".react-flow__pane"), target_position={"x": 500, "y": 340})
    editor.save_graph()
    assert path.read_bytes().decode() == text
    assert "ica" in json.loads(path.with_suffix(".layout.json").read_text())
    expect(page.locator("img")).to_have_count(0)


def test_unsaved_work_survives_a_reload_and_never_overwrites_an_outside_edit(editor, server):
    page, path = editor.page, open_graph(editor, server, "conflict.yaml")
    path.write_text(GRAPH.replace("ica", "first"))
    editor.select_node("first")
    editor.set_field("Node name", "mine")
    expect(editor.locate_node("mine")).to_be_visible()
    page.reload()
    expect(editor.locate_node("mine")).to_be_visible()

    path.write_text(outside_text := GRAPH.replace("ica", "theirs"))
    editor.save_graph()
    assert path.read_text() == outside_text
    editor.click_button("Show the difference")
    expect(page.get_by_role("dialog")).to_contain_text("+  mine:")
    editor.click_button("Close")
    editor.click_button("Load the file")
    expect(editor.locate_node("theirs")).to_be_visible()
    editor.click_button("Undo")
    expect(editor.locate_node("mine")).to_be_visible()


def test_a_run_is_stepped_watched_and_tuned_and_divergence_marks_the_node(editor, server):
    page = editor.page
    open_graph(editor, server, "watch.yaml")
    editor.click_button("Step")
    expect(page.locator(".status")).to_contain_text("paused 100 of", timeout=120_000)
    editor.click_edge("ica.output -> output.input")
    images = set()
    for kind in "waveform", "spectrum", "spectrogram", "histogram", "constellation":
        page.get_by_label("Scope kind").select_option(kind)
        canvas = page.get_by_label(f"{kind} of ica")
        for _ in range(300):
            if (image := canvas.evaluate("canvas => canvas.toDataURL()")) not in images:
                break
            page.wait_for_timeout(50)
        images.add(image)
    assert len(images) == 5

    editor.select_node("ica")
    page.get_by_label("learning_rate slider").fill("300")
    expect(page.get_by_label("learning_rate", exact=True)).to_have_value("0.01")
    editor.click_button("Step")
    expect(page.locator(".status")).to_contain_text("paused 200 of")
    editor.set_field("learning_rate", 1000)
    editor.click_button("Resume")
    editor.wait_for_state("failed")
    expect(editor.locate_node("ica").locator(".has-error")).to_be_visible()


def test_a_click_drops_a_component_of_a_recording(editor, server):
    page, rng = editor.page, np.random.default_rng(0)
    sources = np.column_stack([rng.laplace(size=8000), rng.uniform(-1, 1, 8000)])
    soundfile.write(server.directory / "sensors.wav", 0.05 * sources @ [[1, 0.5], [0.4, 1]], 8000, "FLOAT")
    page.goto(server.url)
    page.get_by_role("button", name="Clean a recording").click()
    page.get_by_label("recording", exact=True).select_option("sensors.wav")
    assert (server.directory / "clean.yaml").read_text() == registry.graphs["clean"].read_text()
    page.get_by_label("output file").fill("cleaned.wav")
    editor.run_graph()
    editor.click_button("Component 0")
    expect(page.get_by_label("Component 0")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("tr", has_text="dropped").locator("td")).to_have_text("0")
    editor.wait_for_state("finished")
    singular_values = np.linalg.svdvals(np.cov(soundfile.read(server.directory / "cleaned.wav")[0].T))
    assert singular_values[1] < 1e-6 * singular_values[0]

    page.get_by_role("article", name="after").get_by_label("Listen").click()
    expect(page.locator("audio")).to_have_js_property("duration", 1)
    with page.expect_download() as download:
        page.get_by_label("Export").select_option("svg")
    assert b"<svg" in download.value.path().read_bytes()


def test_canvas_actions_change_only_their_own_text(editor, server):
    page, path = editor.page, open_graph(editor, server, "actions.yaml")
    editor.click_edge("source.output -> gain.input")
    editor.set_field("delay", 2)
    editor.select_node("gain")
    editor.click_button("Bypass")
    expect(editor.locate_node("gain").locator(".bypassed")).to_be_visible()
    editor.select_node("ica")
    page.keyboard.press("Control+d")
    editor.select_node("ica2")
    page.keyboard.press("Delete")
    expect(editor.locate_node("ica2")).to_have_count(0)
    editor.click_edge("ica.output -> output.input")
    page.keyboard.press("Delete")
    editor.save_graph()
    expected = GRAPH.replace("]]}", "]], bypass: true}").replace(
        "-> gain -> ica -> output", "-> z^-2 -> gain -> ica"
    )
    assert path.read_text() == expected

    page.get_by_label("Palette").get_by_role("button", name="unmix", exact=True).click()
    with page.context.expect_page() as opened:
        editor.click_button("Open")
    expect(Editor(opened.value).locate_node("counter")).to_be_visible()


def test_a_plug_in_is_offered_and_unsaved_work_survives_a_restart(browser, server, tmp_path):
    (tmp_path / "plugin.py").write_text(PLUGIN)
    arguments = "new.yaml", "--plugin", "plugin.py"
    editor = Editor(browser.new_page(viewport=VIEWPORT))
    with start_server(tmp_path, *arguments) as first:
        editor.page.goto(first.url)
        editor.drop_entry("Negator", 500, 200)
    expect(editor.page.get_by_role("alert")).to_contain_text("connection")
    with start_server(tmp_path, *arguments) as second:
        editor.page.goto(second.url)
        expect(editor.locate_node("negator")).to_be_visible()
        editor.save_graph()
    assert "negator: {type: Negator}" in (tmp_path / "new.yaml").read_text()


def test_a_run_is_paused_swapped_and_stopped_and_a_crash_marks_its_node(browser, server, tmp_path):
    editor = Editor(page := browser.new_page(viewport=VIEWPORT))
    (tmp_path / "plugin.py").write_text(PLUGIN.replace("return -x", "__import__('os')._exit(3)"))
    with start_server(tmp_path.resolve(), "--plugin", "plugin.py") as plugin_server:
        open_graph(editor, plugin_server, "swap.yaml", GRAPH.replace("100000", "1000000000"))
        editor.click_button("Run")
        editor.wait_for_state("running")
        editor.select_node("gain")
        editor.click_button("Bypass")
        editor.click_button("Pause")
        editor.wait_for_state("paused")
        expect(page.locator(".status")).not_to_contain_text("paused 0 of")
        editor.click_button("Stop")
        editor.wait_for_state("stopped")
        editor.drop_entry("Negator", *editor.find_edge_point("ica.output -> output.input"))
        editor.click_button("Run")
        editor.wait_for_state("failed")
        expect(editor.locate_node("negator").locator(".has-error")).to_be_visible()
