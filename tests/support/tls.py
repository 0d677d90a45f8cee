"""A proxy on loopback that terminates TLS, and passes the bytes on to one loopback port."""

import socket
import ssl
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler

import trustme

from tests.support.proxy import relay, serving


class _Relay(BaseRequestHandler):
    def handle(self):
        with (
            suppress(OSError),
            self.server.context.wrap_socket(self.request, server_side=True) as near,
            socket.create_connection(("127.0.0.1", self.server.target_port)) as far,
        ):
            relay(near, far)


@contextmanager
def tls_proxy():
    """Start the proxy. Set its `target_port` before the first request."""
    with serving(_Relay) as server:
        server.url = f"https://localhost:{server.server_address[1]}"
        server.context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        trustme.CA().issue_cert("localhost").configure_cert(server.context)
        yield server
