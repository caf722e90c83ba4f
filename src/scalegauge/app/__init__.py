"""A page on the user's own computer: drop in a file, pick columns, and download the report."""

import os
import socket
import webbrowser
from contextlib import suppress
from importlib.util import find_spec
from threading import Thread

from scalegauge.errors import InputError, missing_extra

LOOPBACK = "127.0.0.1"


def serve(port: int = 8765, open_browser: bool = True) -> None:
    """Serve the page on the loopback address until interrupted. Port 0 takes any free port."""
    if find_spec("shiny") is None:
        raise missing_extra("app", "scalegauge app")
    import uvicorn

    from scalegauge.app.guard import LocalOnly
    from scalegauge.app.session import shiny_app

    try:
        listener = socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError) as error:
        reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else "there is no such port"
        raise InputError(f"Cannot serve on port {port}: {reason}. Choose another with --port.") from None
    with listener, suppress(KeyboardInterrupt):
        port = listener.getsockname()[1]
        address = f"http://{LOOPBACK}:{port}/"
        settings = uvicorn.Config(LocalOnly(shiny_app(), port), log_level="warning", timeout_graceful_shutdown=2)
        print(f"The page is at {address} and your data stay on this computer. Ctrl-C stops it.", flush=True)
        if open_browser:
            Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        uvicorn.Server(settings).run([listener])
