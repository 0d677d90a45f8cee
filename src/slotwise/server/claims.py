"""What only one server can hold: a state folder, and a port."""

import errno
import fcntl
import os
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager

from slotwise.server.folder import StateFolder


class CannotStart(Exception):
    """The message is one line, for the admin."""


class FolderInUse(CannotStart):
    """A server holds the state folder."""


@contextmanager
def hold_folder(folder: StateFolder) -> Iterator[None]:
    try:
        folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.path.stat().st_mode & stat.S_ISVTX:  # such as /tmp, which must stay open to all
            raise PermissionError(errno.EPERM, "it is shared with other users")
        folder.path.chmod(0o700)
        lock = os.open(folder.path / "server.lock", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise CannotStart(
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
        raise CannotStart(
            f"The state folder {folder.path} cannot be written: {error.strerror}."
        ) from error


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, TypeError) as error:  # the latter for a host name that cannot be encoded
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise CannotStart(
                f"Port {port} on {host} is already in use. Choose another with --port."
            ) from None
        raise CannotStart(f"Cannot listen on port {port} of {host}: {error}") from None
    # Connections inherit this. Without it, each reply waits 40 ms between its head and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    """How an admin would name it, on whichever machine."""
    host, port = listener.getsockname()[:2]
    return (
        f"http://{socket.gethostname()}:{port}" if host in ("0.0.0.0", "::") else url_of(listener)
    )


def url_of(listener: socket.socket) -> str:
    """How this machine reaches it."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
