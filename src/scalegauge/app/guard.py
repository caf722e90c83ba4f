"""Keeps other web sites from reaching the page, and the page from reaching them."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from scalegauge.data import limits


class LocalOnly:
    """Answers only requests that name the loopback address and that no other site has started.

    Any site can make a browser open a socket to 127.0.0.1 (its Origin gives it away), or point its own name at that
    address (its Host does).
    """

    def __init__(self, app: ASGIApp, port: int) -> None:
        self._app = app
        suffix = "" if port == 80 else f":{port}"
        self._hosts = {f"127.0.0.1{suffix}", f"localhost{suffix}"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        host = headers.get("host")
        if host not in self._hosts or headers.get("origin", f"http://{host}") != f"http://{host}":
            refusal = PlainTextResponse("This page answers only to its own address.", 403)
            await (refusal if scope["type"] == "http" else WebSocketClose())(scope, receive, send)
            return
        if int(headers.get("content-length", 0)) > limits.FILE_BYTES:
            await PlainTextResponse(f"The limit is {limits.FILE_BYTES:,} bytes.", 413)(scope, receive, send)
            return

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_policy(host))
            await send(message)

        await self._app(scope, receive, send_with_policy)


def _policy(host: str) -> dict[str, str]:
    # Shiny needs its inline scripts, and reports carry their own styles and pictures.
    sources = (
        f"default-src 'self'; connect-src 'self' ws://{host}; "
        "script-src 'self' 'unsafe-eval' 'unsafe-inline'; script-src-attr 'none'; "
        "style-src 'self' 'unsafe-inline'; img-src 'self' data:; font-src 'self' data:; "
        "frame-ancestors 'none'; form-action 'none'; base-uri 'none'"
    )
    return {"Content-Security-Policy": sources, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin"}
