"""A TCP connection between two loopback ports, which a test can cut or block."""

import socket
import threading
from contextlib import suppress


class Cable:
    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._ends = set()
        self._is_cut = False
        self._flowing = threading.Event()
        self._flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Both sides see their connections end, and new ones end at once."""
        self._is_cut = True
        _end(*self._ends.copy())

    def block(self):
        """Neither side is told anything. What they send arrives after `mend`."""
        self._flowing.clear()

    def mend(self):
        self._is_cut = False
        self._flowing.set()

    def close(self):
        self.cut()
        self._flowing.set()
        _end(self._listener)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                threading.Thread(target=self._join, args=[near], daemon=True).start()

    def _join(self, near):
        self._flowing.wait()
        with near, suppress(OSError), socket.create_connection(self._target) as far:
            self._ends.update((near, far))
            if not self._is_cut:
                back = threading.Thread(target=self._carry, args=[far, near], daemon=True)
                back.start()
                self._carry(near, far)
                back.join()
            self._ends.difference_update((near, far))

    def _carry(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                self._flowing.wait()
                sink.sendall(data)
        self._flowing.wait()
        _end(source, sink)


def _end(*ends):
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
