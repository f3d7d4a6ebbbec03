import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from flowbss.editor.server import ASSET_DIRECTORY
from tests.editor.driver import VIEWPORT, Editor, start_server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not (ASSET_DIRECTORY / "editor.js").exists():
        pytest.skip("the editor's page is not built")
    with start_server(tmp_path_factory.mktemp("editor").resolve()) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    if not (executable := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def editor(browser, server):
    """Any test also fails on a script error, or on a request to another host."""
    with browser.new_context(viewport=VIEWPORT) as context:
        errors, urls = [], []
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("request", lambda request: urls.append(request.url))
        yield Editor(context.new_page())
        assert not errors
        assert all(url.removeprefix("blob:").startswith(f"http://{server.host}/") for url in urls)
