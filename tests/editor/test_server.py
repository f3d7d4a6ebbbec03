"""Who may use the server, and which files it touches."""

import http.client
import json
import struct
from urllib.error import HTTPError

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from flowbss.editor import server as server_module
from flowbss.errors import InputError

ROUTES = [("GET", "/"), ("GET", "/static/editor.js"), ("POST", "/api/get_catalog")]


def send_request(server, method, path, token, **headers):
    connection = http.client.HTTPConnection(server.host)
    connection.request(method, f"{path}?token={token}", "{}" if method == "POST" else None, headers)
    response = connection.getresponse()
    response.read()
    connection.close()
    return response


def connect_websocket(server, token, origin):
    return connect(f"ws://{server.host}/run?token={token}", origin=origin, proxy=None)


@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_every_route_needs_the_token_and_the_right_host_and_origin(server, method, path):
    origin = f"http://{server.host}"
    accepted = send_request(server, method, path, server.token, Origin=origin)
    assert server.host.startswith("127.0.0.1:")
    assert accepted.status == 200
    assert "default-src 'none'" in accepted.headers["Content-Security-Policy"]
    for token, headers in [
        ("", {"Origin": origin}),
        (server.token[:-1], {"Origin": origin}),
        (server.token, {"Origin": "http://other.invalid"}),
        (server.token, {"Origin": "null"}),
        (server.token, {"Origin": "http://other.invalid", "Host": "other.invalid"}),
    ]:
        assert send_request(server, method, path, token, **headers).status == 403


def test_the_websocket_needs_the_token_and_the_right_origin(server):
    for token, origin in ("", f"http://{server.host}"), (server.token, "null"), (server.token, None):
        with pytest.raises(InvalidStatus, match="403"):
            connect_websocket(server, token, origin)


def test_files_outside_the_directory_are_neither_read_nor_written(server, tmp_path):
    outside = tmp_path / "outside.yaml"
    outside.write_text(text := "edges: [input -> output]\n")
    (server.directory / "link.yaml").symlink_to(outside)
    for path in str(outside), "../new.yaml", "link.yaml", "script.py":
        for method, arguments in [
            ("read_graph", {"path": path}),
            ("save_graph", {"draft": {"path": path, "text": "changed"}, "revision": None}),
        ]:
            with pytest.raises(HTTPError, match="400"):
                server.call_method(method, **arguments)
    assert outside.read_text() == text

    for node in f"{{graph: '{outside}'}}", f"{{type: Gain, gain: '{outside}'}}":
        draft = {"path": "a.yaml", "text": f"nodes:\n  a: {node}\nedges: [input -> a -> output]"}
        assert "outside the editor's directory" in str(server.call_method("analyze_graph", draft=draft))
    with connect_websocket(server, server.token, f"http://{server.host}") as websocket:
        websocket.send(json.dumps({"type": "start", "text": text, "path": "a.yaml", "output": str(outside)}))
        message = websocket.recv(30)
        assert "outside" in json.loads(message[4 : 4 + struct.unpack_from("<I", message)[0]])["message"]


def test_missing_assets_are_explained(tmp_path, monkeypatch):
    monkeypatch.setattr(server_module, "ASSET_DIRECTORY", tmp_path)
    (tmp_path / "build-error.txt").write_text("npm was not found.")
    with pytest.raises(InputError, match=r"npm was not found\.\nInstall Node\.js 26"):
        server_module.check_assets()
