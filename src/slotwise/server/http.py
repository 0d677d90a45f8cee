"""Runs the HTTP server on its own thread, leaving the main thread to start and stop the node."""

import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

_FINISH_REQUESTS_S = 5


@contextmanager
def serve_http(
    app: ASGIApp, listener: socket.socket, trusted_proxies: Sequence[str], stopping: threading.Event
) -> Iterator[None]:
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=bool(trusted_proxies),
        forwarded_allow_ips=list(trusted_proxies),
        ws="none",
        timeout_graceful_shutdown=_FINISH_REQUESTS_S,
    )
    server = uvicorn.Server(config)

    def run() -> None:
        try:
            server.run([listener])
        finally:
            stopping.set()  # a node that cannot be reached is better restarted

    thread = threading.Thread(target=run, name="http")
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        server.should_exit = True
        thread.join()
