"""The editor in Chromium: the page's load time, an edit's latency on 50 nodes, and four live scopes.

python -m tests.benchmarks.editor [SECONDS]
"""

import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from flowbss.api.graphs import registry
from tests.editor.driver import VIEWPORT, Editor, start_server

SCOPES = {
    "channel.output -> noise.input": "spectrogram",
    "noise.output -> decorrelator.input": "spectrum",
    "decorrelator.output -> ica.input": "histogram",
    "ica.output -> output.input": "waveform",
}
# From the gesture to the animation frame after the canvas shows `expected`.
TIME_EDIT = """async ([selector, expected]) => {
    const startTime = performance.now(), element = document.querySelector(selector);
    element.tagName === "INPUT" ? element.blur() : element.click();
    const canvas = document.querySelector(".react-flow__nodes");
    while (!canvas.textContent.includes(expected)) await new Promise(requestAnimationFrame);
    return performance.now() - startTime;
}"""
COUNT_FRAMES = """() => {
    const reset = CanvasRenderingContext2D.prototype.reset;
    window.frameCounts = {};
    CanvasRenderingContext2D.prototype.reset = function () {
        frameCounts[this.canvas.ariaLabel] = (frameCounts[this.canvas.ariaLabel] ?? 0) + 1;
        reset.call(this);
    };
}"""


def build_large_graph():
    """A source, and seven branches of seven nodes."""
    branches = [[f"noise{row}_{column}" for column in range(7)] for row in range(7)]
    nodes = [f"  {name}: {{type: NoiseAdder, snr_db: 20}}" for branch in branches for name in branch]
    edges = [f"  - source -> {' -> '.join(branch)}" for branch in branches]
    return "\n".join(["samples: 1000", "nodes:", "  source: {type: Source}", *nodes, "edges:", *edges, ""])


def measure_edits(editor, server):
    page = editor.page
    (server.directory / "large.yaml").write_text(build_large_graph())
    page.goto(server.build_url(graph="large.yaml"))
    page.wait_for_selector(".edge-label", state="attached")
    print(f"Page with 50 nodes usable after {page.evaluate('performance.now()'):.0f} ms")
    editor.select_node("noise3_3")
    page.wait_for_timeout(5000)  # The run's process is still importing.
    latencies = {"parameter": [], "rename": [], "new node": []}
    for index in range(9):
        page.get_by_label("snr_db", exact=True).fill(str(30 + index))
        latencies["parameter"].append(page.evaluate(TIME_EDIT, ["input:focus", f"snr_db = {30 + index}"]))
        page.get_by_label("Node name").fill(f"renamed{index}")
        latencies["rename"].append(page.evaluate(TIME_EDIT, ["input:focus", f"renamed{index}"]))
    page.get_by_label("Search nodes").fill("Constant")
    for index in range(1, 10):
        name = f"constant{index if index > 1 else ''}"
        latencies["new node"].append(page.evaluate(TIME_EDIT, [".palette .entry", name]))
    for name, values in latencies.items():
        print(f"Edit, {name}: median {statistics.median(values):.0f} ms, maximum {max(values):.0f} ms")


def measure_scopes(editor, server, duration_seconds):
    page, text = editor.page, registry.graphs["fir-decorrelation"].read_text()
    (server.directory / "long.yaml").write_text(text.replace("samples: 15000", "samples: 100000000"))
    page.goto(server.build_url(graph="long.yaml"))
    for edge_id, kind in SCOPES.items():
        editor.click_edge(edge_id)
        page.get_by_label("Scope kind").last.select_option(kind)
    page.get_by_label("Speed").select_option("10000")
    editor.click_button("Run")
    editor.wait_for_state("running")
    page.evaluate(COUNT_FRAMES)
    session = page.context.new_cdp_session(page)
    for _ in range(5):
        page.evaluate("frameCounts = {}")
        start_time = time.perf_counter()
        page.wait_for_timeout(200 * duration_seconds)
        counts = [
            n for label, n in page.evaluate("frameCounts").items() if label.split()[0] in SCOPES.values()
        ]
        frame_rate = min(counts) / (time.perf_counter() - start_time)
        session.send("HeapProfiler.collectGarbage")
        heap_size = session.send("Runtime.getHeapUsage")["usedSize"]
        processes = [psutil.Process(server.pid), *psutil.Process(server.pid).children()]
        resident_size = sum(process.memory_info().rss for process in processes)
        print(
            f"Slowest of {len(counts)} scopes: {frame_rate:.1f} frames/s. "
            f"Page heap {heap_size / 1e6:.1f} MB, server and run {resident_size / 1e6:.0f} MB",
            flush=True,
        )


def main():
    with (
        tempfile.TemporaryDirectory() as directory,
        start_server(Path(directory)) as server,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        editor = Editor(browser.new_page(viewport=VIEWPORT))
        editor.page.wait_for_timeout(5000)  # Chromium is still starting.
        measure_edits(editor, server)
        measure_scopes(editor, server, float(sys.argv[1]) if sys.argv[1:] else 600)


if __name__ == "__main__":
    main()
