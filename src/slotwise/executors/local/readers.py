"""The keeper's side of a reader: a process that follows a command, and learns what it loaded."""

import math
import os
import selectors
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress

LONGEST_READ_S = 300.0


class Reader:
    """It starts before its command. When its input ends, it prints its answer and exits.

    It is none of the command's processes, so it outlasts a cancel, and like the keeper it ignores
    the signals of a host that shuts down.
    """

    def __init__(
        self,
        selector: selectors.BaseSelector,
        on_exit: Callable[[], None],
        argv: list[str],
        env: dict[str, str],
    ) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            streams = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), fd) for fd in (0, 1)]
            self._pid = os.posix_spawn(argv[0], argv, env, file_actions=streams)
        self._socket.setblocking(False)
        self._selector = selector
        self._on_exit = on_exit
        self._received = bytearray()
        self.is_open = True
        self.give_up_at = math.inf  # monotonic
        selector.register(self._socket, selectors.EVENT_READ, self._receive)

    def ask(self) -> None:
        """Say that the command has ended."""
        self.give_up_at = time.monotonic() + LONGEST_READ_S
        with suppress(OSError):  # it has just died, which `_receive` will find
            self._socket.shutdown(socket.SHUT_WR)

    def answer(self) -> str:
        return self._received.decode(errors="replace")

    def give_up(self) -> None:
        with suppress(ProcessLookupError):
            os.kill(self._pid, signal.SIGKILL)
        self.close()
        self._on_exit()

    def close(self) -> None:
        self.is_open = False
        self._selector.unregister(self._socket)
        self._socket.close()

    def _receive(self) -> None:
        try:
            data = self._socket.recv(1024 * 1024)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if data:
            self._received += data
        else:
            self.close()
            self._on_exit()
