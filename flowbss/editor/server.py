"""The HTTP routes, and the server on the loopback interface."""

import secrets
import socket
import threading
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import uvicorn
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.websockets import WebSocket

from flowbss.editor.run_channel import serve_runs
from flowbss.editor.security import AccessControl
from flowbss.editor.service import EditorService
from flowbss.errors import FlowbssError, InputError
from flowbss.filesystem import restrict_paths

ASSET_DIRECTORY = Path(__file__).with_name("static")
PORTS = range(20000, 30000)
PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>flowbss</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="static/editor.css?token={token}">
<script type="module" src="static/editor.js?token={token}"></script>
<div id="root"></div>
</html>"""


def check_assets() -> None:
    if not (ASSET_DIRECTORY / "editor.js").exists():
        log = ASSET_DIRECTORY / "build-error.txt"
        reason = log.read_text(encoding="utf-8").strip() if log.exists() else "This is a source checkout."
        raise InputError(
            f"the editor's page was not built when flowbss was installed. {reason}\n"
            "Install Node.js 26 or later, then run 'pip install .' in the clone, or install from the git URL "
            "with '--force-reinstall --no-cache-dir'. A wheel that was built with Node.js does not need it."
        )


def create_app(service: EditorService, plugins: Sequence[Path], token: str, port: int) -> AccessControl:
    workspace = service.workspace
    lock = threading.Lock()  # Graphviz is not thread-safe, and a save checks the file before it writes.

    def call_method(method: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        with lock, restrict_paths(workspace.directory, workspace.extra_files):
            return method(**arguments)

    async def get_page(_: Request) -> Response:
        return HTMLResponse(PAGE.format(token=token))

    async def handle_call(request: Request) -> Response:
        name = request.path_params["method"]
        if name.startswith("_") or name not in vars(EditorService) or not callable(getattr(service, name)):
            return JSONResponse({"error": f"there is no request '{name}'."}, 404)
        try:
            result = await run_in_threadpool(call_method, getattr(service, name), await request.json())
        except (FlowbssError, OSError, ValidationError) as error:
            return JSONResponse({"error": str(error)}, 400)
        if isinstance(result, bytes):
            return Response(result, media_type="application/octet-stream")
        return Response(to_json(result, inf_nan_mode="null"), media_type="application/json")

    async def handle_websocket(websocket: WebSocket) -> None:
        await serve_runs(websocket, workspace, plugins)

    routes = [
        Route("/", get_page),
        Route("/api/{method}", handle_call, methods=["POST"]),
        WebSocketRoute("/run", handle_websocket),
        Mount("/static", StaticFiles(directory=ASSET_DIRECTORY, check_dir=False)),
    ]
    return AccessControl(Starlette(routes=routes), token, port)


def _open_listener(port: int | None, directory: Path) -> socket.socket:
    """A directory prefers one port, because the browser stores unsaved work by port."""
    if port is None:
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", PORTS[zlib.crc32(bytes(directory)) % len(PORTS)]))
    try:
        return socket.create_server(("127.0.0.1", port or 0))
    except OSError as error:
        raise InputError(f"port {port} is in use or reserved. Choose another --port.") from error


def serve_editor(
    service: EditorService,
    plugins: Sequence[Path],
    port: int | None,
    query: dict[str, str],
    on_listening: Callable[[str], None],
) -> None:
    """Serve until interrupted. `on_listening` gets the URL, with the token and `query`."""
    listener = _open_listener(port, service.workspace.directory)
    # Accepted connections inherit it. Without it, a response's body waits 40 ms for an acknowledgment.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
    config = uvicorn.Config(
        create_app(service, plugins, token, port),
        lifespan="off",
        log_level="error",
        ws="websockets-sansio",
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=3,
    )
    service.get_catalog()  # Imports every node type, so that the first request is quick.
    on_listening(f"http://127.0.0.1:{port}/?{urlencode({**query, 'token': token})}")
    uvicorn.Server(config).run([listener])
