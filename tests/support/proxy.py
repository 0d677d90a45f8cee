"""A proxy on loopback that tunnels to one loopback port, and to nowhere else."""

import os
import select
import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer


class _Tunnel(StreamRequestHandler):
    def handle(self):
        asked = self.rfile.readline().decode().split()[:2]
        while self.rfile.readline().strip():
            pass
        if asked != ["CONNECT", f"{self.server.host}:{self.server.target_port}"]:
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
            return
        self.server.tunnels += 1
        target = ("127.0.0.1", self.server.target_port)
        with socket.create_connection(target) as far, suppress(ConnectionError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            relay(self.connection, far)


def relay(near, far):
    """Copy bytes both ways until either socket closes, or both are silent for a minute."""
    other = {near: far, far: near}
    while ready := select.select(list(other), [], [], 60)[0]:
        if not (data := ready[0].recv(65536)):  # more than a TLS record holds
            return
        other[ready[0]].sendall(data)


@contextmanager
def serving(handler):
    """Serve connections on a free loopback port, each on its own thread."""
    with ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def without_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@contextmanager
def proxy_to(port, host="127.0.0.1"):
    """Start a proxy that accepts only CONNECT to `host:port`, and tunnels that to loopback."""
    with serving(_Tunnel) as server:
        server.host, server.target_port, server.tunnels = host, port, 0
        server.url = f"http://127.0.0.1:{server.server_address[1]}"
        yield server
