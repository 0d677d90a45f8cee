"""What a node needs before it starts: the lock on its state folder, its port and its database."""

import errno
import fcntl
import logging
import os
import socket
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from slotwise.server.state_folder import StateFolder
from slotwise.store.db.database import Database, DatabaseDown, DatabaseFull

_RETRY_EVERY_S = 1.0

log = logging.getLogger(__name__)


class StartupError(Exception):
    """The node cannot start. The message is one line, for the admin."""


class FolderInUse(StartupError):
    """A server holds the state folder."""


class StoppedEarly(Exception):
    """The node was told to stop before it had started."""


@contextmanager
def lock_folder(folder: StateFolder) -> Iterator[None]:
    try:
        folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.path.stat().st_mode & stat.S_ISVTX:  # such as /tmp, which must stay open to all
            raise PermissionError(errno.EPERM, "it is shared with other users")
        folder.path.chmod(0o700)
        lock = os.open(folder.path / "server.lock", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise StartupError(
            f"The state folder {folder.path} cannot be used: {error.strerror}. "
            "Set SLOTWISE_HOME to a folder that this user owns."
        ) from error
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FolderInUse(
                f"Another Slotwise server is already running in {folder.path}. "
                "Stop it, or give this one its own SLOTWISE_HOME."
            ) from None
        yield
    finally:
        os.close(lock)


@contextmanager
def writing_to(folder: StateFolder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StartupError(
            f"The state folder {folder.path} cannot be written: {error.strerror}."
        ) from error


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, TypeError) as error:  # the latter for a host name that cannot be encoded
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise StartupError(
                f"Port {port} on {host} is already in use. Choose another with --port."
            ) from None
        raise StartupError(f"Cannot listen on port {port} of {host}: {error}") from None
    # Connections inherit this. Without it, each reply waits 40 ms between its head and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    """The node's address, as an admin on any machine would write it."""
    host, port = listener.getsockname()[:2]
    return (
        f"http://{socket.gethostname()}:{port}" if host in ("0.0.0.0", "::") else url_of(listener)
    )


def url_of(listener: socket.socket) -> str:
    """The URL at which this machine reaches the node."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class DatabaseWaiter:
    """Retries the steps of a start while the database is down."""

    def __init__(self, database: Database, stopping: threading.Event) -> None:
        self._database = database
        self._stopping = stopping
        self.cause: str | None = None  # why it is waiting, if it is

    def retry_until_up(self, step: Callable[[], object]) -> None:
        while True:
            try:
                step()
            except DatabaseDown as error:
                if self._database.is_sqlite and not isinstance(error, DatabaseFull):
                    raise  # waiting will not fix a file that cannot be read
                if self.cause != str(error):
                    log.warning("Waiting to start. %s", error)
                self.cause = str(error)
            else:
                self.cause = None
                return
            if self._stopping.wait(_RETRY_EVERY_S):
                raise StoppedEarly
