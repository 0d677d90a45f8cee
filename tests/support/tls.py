"""A proxy on loopback that ends TLS, and passes the bytes on to one loopback port."""

import select
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import trustme


class _Relay(BaseRequestHandler):
    def handle(self):
        with (
            suppress(OSError),
            self.server.context.wrap_socket(self.request, server_side=True) as near,
            socket.create_connection(("127.0.0.1", self.server.target_port)) as far,
        ):
            other = {near: far, far: near}
            while ready := select.select(list(other), [], [], 60)[0]:
                if not (data := ready[0].recv(65536)):  # more than a TLS record holds
                    return
                other[ready[0]].sendall(data)


@contextmanager
def tls_proxy():
    """Set its `target_port` before the first request."""
    with ThreadingTCPServer(("127.0.0.1", 0), _Relay) as server:
        server.daemon_threads, server.url = True, f"https://localhost:{server.server_address[1]}"
        server.context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        trustme.CA().issue_cert("localhost").configure_cert(server.context)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
