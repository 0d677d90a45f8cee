"""HTTP on loopback, with keep-alive, that can drop its connections as a crashed server does."""

import contextlib
import itertools
import socket
import ssl
import sys
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from slotwise.standin.wire import ApiReply, ApiRequest

_connection_numbers = itertools.count(1)


class LoopbackServer(ThreadingHTTPServer):
    """Listens from the moment it is made. It hangs up when `answer` returns None."""

    request_queue_size = 128

    def __init__(
        self,
        port: int,
        answer: Callable[[ApiRequest], ApiReply | None],
        clock: Callable[[], float],
        tls: ssl.SSLContext | None,
    ) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        if tls:  # each connection shakes hands on its own thread
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.answer = answer
        self.clock = clock
        self._connections: set[socket.socket] = set()
        self._stopping = False
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def stop(self) -> None:
        """Stop at once. The inherited `shutdown` would wait for `serve_forever` to poll."""
        self._stopping = True
        socket.create_connection(("127.0.0.1", self.server_port)).close()
        self._listener.join()
        self.server_close()
        self.drop_connections()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return not self._stopping

    def drop_connections(self) -> None:
        for connection in self._connections.copy():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def process_request(self, request: Any, client_address: Any) -> None:
        self._connections.add(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError | ssl.SSLError):  # a client may give up
            super().handle_error(request, client_address)

    def _listen(self) -> None:
        while not self._stopping:
            self.handle_request()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: LoopbackServer

    def setup(self) -> None:
        super().setup()
        self._number = next(_connection_numbers)

    def _serve(self) -> None:
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(url.query))
        key = self.headers.get("X-Tableau-Auth")
        reply = self.server.answer(
            ApiRequest(self.command, url.path, query, body, key, self._number)
        )
        if reply is None:
            self.close_connection = True
            return
        self.send_response_only(reply.status)
        self.send_header("Date", self.date_time_string(self.server.clock()))
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(reply.body)))
        for name, value in reply.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    do_GET = do_POST = do_PUT = do_DELETE = _serve
