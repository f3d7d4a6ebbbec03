"""A running `flowbss edit`, and a user's gestures on its page."""

import json
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, urlencode, urlsplit

from playwright.sync_api import expect

VIEWPORT = {"width": 1366, "height": 768}
RUN_TIMEOUT_MS = 120_000


class Server(NamedTuple):
    url: str
    directory: Path
    pid: int

    @property
    def host(self):
        return urlsplit(self.url).netloc

    @property
    def token(self):
        return parse_qs(urlsplit(self.url).query)["token"][0]

    def build_url(self, path="/", **query):
        return f"http://{self.host}{path}?{urlencode({**query, 'token': self.token})}"

    def call_method(self, method, **arguments):
        headers = {"Origin": f"http://{self.host}"}
        request = urllib.request.Request(
            self.build_url(f"/api/{method}"), json.dumps(arguments).encode(), headers
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.load(response)


@contextmanager
def start_server(directory, *arguments):
    """`directory` is outside the checkout, so this runs the installed package."""
    command = [sys.executable, "-m", "flowbss", "edit", "--no-browser", *arguments]
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, "flowbss edit did not start"
            yield Server(url, directory, process.pid)
        finally:
            process.send_signal(signal.SIGINT)


class Editor:
    def __init__(self, page):
        self.page = page

    def click_button(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def locate_node(self, name):
        return self.page.locator(f".react-flow__node[data-id='{name}']")

    def select_node(self, name):
        self.page.get_by_role("tab", name="Inspector").click()
        self.locate_node(name).locator(".box-header").click()
        expect(self.page.get_by_label("Node name")).to_have_value(name)

    def find_edge_point(self, edge_id):
        path = self.page.locator(f".react-flow__edge[data-id='{edge_id}'] .react-flow__edge-path")
        return path.evaluate(
            """path => {
                const midpoint = path.getPointAtLength(path.getTotalLength() / 2);
                const point = midpoint.matrixTransform(path.getScreenCTM());
                return [point.x, point.y];
            }"""
        )

    def click_edge(self, edge_id):
        self.page.mouse.click(*self.find_edge_point(edge_id))

    def drop_entry(self, name, x, y):
        self.page.get_by_label("Search nodes").fill(name)
        self.page.get_by_label("Palette").get_by_role("button", name=name, exact=True).hover()
        self.page.mouse.down()
        self.page.mouse.move(x, y, steps=3)
        self.page.mouse.move(x, y)
        self.page.mouse.up()
        expect(self.page.locator(".inspector .tag")).to_have_text(name)

    def connect_ports(self, source, target):
        edge_count = self.page.locator(".react-flow__edge").count()
        for reference, side, button in (source, "source", "down"), (target, "target", "up"):
            name, _, port = reference.partition(".")
            port = port or ("output" if side == "source" else "input")
            box = self.locate_node(name).locator(f".{side}[data-handleid='{port}']").bounding_box()
            self.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=2)
            getattr(self.page.mouse, button)()
        expect(self.page.locator(".react-flow__edge")).to_have_count(edge_count + 1)

    def set_field(self, label, value):
        field = self.page.locator(".inspector").get_by_label(label, exact=True)
        with self.page.expect_response("**/edit_graph?*"):
            if field.evaluate("element => element.tagName") == "SELECT":
                field.select_option(str(value))
            else:
                field.fill(str(value))
                field.press("Enter")

    def wait_for_state(self, state):
        expect(self.page.locator(".status")).to_have_attribute("data-state", state, timeout=RUN_TIMEOUT_MS)

    def run_graph(self):
        # A run may end between two polls, so the previous run's state is erased first.
        self.page.locator(".status").evaluate("element => delete element.dataset.state")
        self.click_button("Run")
        self.wait_for_state("finished")

    def read_results(self, key):
        """The baseline's value, if one is pinned, and the current one."""
        header = self.page.get_by_title(key, exact=True)
        return self.page.locator("tr", has=header).locator("td").all_inner_texts()

    def save_graph(self):
        with self.page.expect_response("**/save_graph?*"):
            self.page.keyboard.press("Control+s")
