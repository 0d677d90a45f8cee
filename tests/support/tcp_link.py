"""A TCP connection between two loopback ports, which a test can cut or block."""

import socket
import threading
from contextlib import suppress


class TcpLink:
    """Forwards each connection that is made to `port` on to the target port."""

    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets = set()
        self._is_cut = False
        self._flowing = threading.Event()
        self._flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Close every connection, and close new ones at once, until `restore`."""
        self._is_cut = True
        _shut_down(*self._sockets.copy())

    def block(self):
        """Hold all traffic and leave the connections open. It is delivered after `restore`."""
        self._flowing.clear()

    def restore(self):
        self._is_cut = False
        self._flowing.set()

    def close(self):
        self.cut()
        self._flowing.set()
        _shut_down(self._listener)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                threading.Thread(target=self._connect, args=[near], daemon=True).start()

    def _connect(self, near):
        self._flowing.wait()
        with near, suppress(OSError), socket.create_connection(self._target) as far:
            self._sockets.update((near, far))
            if not self._is_cut:
                back = threading.Thread(target=self._forward, args=[far, near], daemon=True)
                back.start()
                self._forward(near, far)
                back.join()
            self._sockets.difference_update((near, far))

    def _forward(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                self._flowing.wait()
                sink.sendall(data)
        self._flowing.wait()
        _shut_down(source, sink)


def _shut_down(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
