"""The checks that every request and WebSocket passes, before any routing."""

import secrets
from dataclasses import dataclass

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

RESPONSE_HEADERS = {
    # CodeMirror writes its styles into the page.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "connect-src 'self'; img-src data:; media-src blob:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Referrer-Policy": "strict-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@dataclass
class AccessControl:
    """The token is in each URL. A cookie would also go to every other port of this host."""

    app: ASGIApp
    token: str
    port: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(RESPONSE_HEADERS)
            await send(message)

        app = self.app
        if not self.is_authorized(HTTPConnection(scope)):
            message = "Access denied. Open the URL that 'flowbss edit' printed, with its token."
            app = PlainTextResponse(message, 403) if scope["type"] == "http" else WebSocketClose()
        await app(scope, receive, send_with_headers)

    def is_authorized(self, connection: HTTPConnection) -> bool:
        host, origin = connection.headers.get("host"), connection.headers.get("origin")
        return (
            host in (f"127.0.0.1:{self.port}", f"localhost:{self.port}")
            # Browsers omit Origin only on a GET.
            and (origin == f"http://{host}" or (origin is None and connection.scope.get("method") == "GET"))
            and secrets.compare_digest(connection.query_params.get("token", "").encode(), self.token.encode())
        )
