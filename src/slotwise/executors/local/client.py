"""The server's side of the keeper: connects to it, starts one, or reads its files directly."""

import fcntl
import json
import os
import queue
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import slotwise
from slotwise.executors.local.registry import CommandRegistry
from slotwise.executors.local.wire import SOCKET_NAME, VERSION, Message, encode
from slotwise.executors.protocol import ExecutorError, Refused, Unanswered, Unreachable

TIMEOUT_S = 30.0
RETRY_S = 0.01
KEEPER_PROGRAM = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from slotwise.executors.local.keeper import main; main()"
)


def error_in(answer: Message) -> ExecutorError | None:
    if "refused" in answer:
        return Refused(answer["refused"])
    return Unreachable(answer["unable"]) if "unable" in answer else None


class KeeperConnection:
    """A connection to the keeper, for one request at a time.

    A thread reads the replies, and the notices of ended commands that come between them.
    """

    def __init__(self, connected: socket.socket, on_end: Callable[[Message], None]) -> None:
        self.open = True
        self.version = VERSION  # the keeper's, which is lower if it is from before an upgrade
        self._sent_secrets: frozenset[str] | None = None
        self._socket = connected
        self._on_end = on_end
        self._answers: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        threading.Thread(target=self._read, name="keeper-reader", daemon=True).start()

    def ask(self, request: Message) -> Any:
        try:
            self._socket.sendall(encode(request))
        except OSError as error:  # the keeper acts only on a whole line
            self.close()
            raise Unreachable(f"Cannot reach the keeper of commands: {error}.") from error
        return self.reply()

    def mask_secrets(self, secrets: frozenset[str]) -> None:
        """Have the keeper mask these in the output of every command, running or yet to start."""
        if secrets != self._sent_secrets and self.version > 1:
            self.ask({"do": "hide", "secrets": list(secrets)})
            self._sent_secrets = secrets

    def reply(self) -> Any:
        answer = None
        with suppress(queue.Empty):
            answer = self._answers.get(timeout=TIMEOUT_S)
        if answer is None:
            self.close()
            raise Unanswered("The keeper of commands did not answer.")
        if error := error_in(answer):
            raise error
        return answer["reply"]

    def close(self) -> None:
        self.open = False
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _read(self) -> None:
        try:
            with suppress(OSError, ValueError), self._socket.makefile("rb") as lines:
                for message in map(json.loads, lines):
                    if "ended" in message:
                        self._on_end(message["ended"])
                    else:
                        self._answers.put(message)
        finally:
            self.open = False
            self._answers.put(None)
            self._socket.close()


class KeeperClient:
    """Reaches the keeper of one state folder. Not thread-safe."""

    def __init__(self, folder: Path, on_end: Callable[[Message], None]) -> None:
        self._folder = folder
        self._on_end = on_end
        self._connection: KeeperConnection | None = None

    @property
    def connection(self) -> KeeperConnection | None:
        """The connection that is open now, if any."""
        return self._connection if self._connection and self._connection.open else None

    def keeper(self) -> KeeperConnection:
        """A connection to the keeper, which is started if need be."""
        for _ in _tries():
            with self._reach() as reached:
                if isinstance(reached, KeeperConnection):
                    return reached
                if reached is not None:
                    self._greet(_launch(reached))
                    if self._connection is None:
                        log = self._folder / "keeper.log"
                        raise Unreachable(f"The keeper of commands did not start; see {log}.")
                    return self._connection
        raise Unreachable("The keeper of commands does not answer.")

    def ask(self, request: Message) -> Any:
        """Make a request that is safe to repeat. With no keeper, it is answered from the disk."""
        for _ in _tries():
            with self._reach() as reached:
                if isinstance(reached, int):
                    return _ask_disk(_path_of(reached), request)
                if reached is not None:
                    try:
                        return reached.ask(request)
                    except (Unanswered, Unreachable):
                        if reached.open:
                            raise
        raise Unanswered("The keeper of commands does not answer.")

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    @contextmanager
    def _reach(self) -> Iterator[KeeperConnection | int | None]:
        """Yield a connection, or the locked folder's descriptor if there is no keeper.

        While a keeper is exiting there is neither, and this yields None.
        """
        if connection := self.connection:
            yield connection
            return
        self._connection = None
        try:
            with _opened(self._folder) as folder_fd:
                if _lock(folder_fd):
                    yield folder_fd
                    return
                with suppress(ConnectionError, FileNotFoundError):
                    self._greet(_connect(folder_fd))
        except OSError as error:
            cause = error.strerror or error
            raise Unreachable(f"Cannot keep commands in {self._folder}: {cause}.") from error
        yield self._connection

    def _greet(self, connected: socket.socket) -> None:
        connection = KeeperConnection(connected, self._on_end)
        with suppress(Unanswered):
            connection.version = connection.reply() or 1
            self._connection = connection


def _tries() -> Iterator[None]:
    deadline = time.monotonic() + TIMEOUT_S
    while time.monotonic() < deadline:
        yield
        time.sleep(RETRY_S)


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder_fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fchmod(folder_fd, 0o700)
        yield folder_fd
    finally:
        os.close(folder_fd)


def _lock(folder_fd: int) -> bool:
    try:
        fcntl.flock(folder_fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _path_of(folder_fd: int) -> Path:
    """A name for the folder that fits a socket address, however long its real path."""
    return Path(f"/proc/self/fd/{folder_fd}")


def _connect(folder_fd: int) -> socket.socket:
    connected = socket.socket(socket.AF_UNIX)
    try:
        connected.connect(str(_path_of(folder_fd) / SOCKET_NAME))
    except OSError:
        connected.close()
        raise
    return connected


def _launch(folder_fd: int) -> socket.socket:
    """Start a keeper, handing it the folder's lock and a socket that we are already waiting on."""
    address = _path_of(folder_fd) / SOCKET_NAME
    address.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener, address.with_suffix(".log").open("ab") as log:
        listener.bind(str(address))
        address.chmod(0o600)
        listener.listen()
        connected = _connect(folder_fd)
        fds = (folder_fd, listener.fileno())
        python = [sys.executable, "-I", "-S", "-X", "utf8"]
        subprocess.run(
            [*python, "-c", KEEPER_PROGRAM, Path(slotwise.__file__).parents[1], *map(str, fds)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
            cwd="/",
            # Some builds of Python cannot load without this.
            env={name: os.environ[name] for name in os.environ.keys() & {"LD_LIBRARY_PATH"}},
            pass_fds=fds,
            start_new_session=True,
            check=False,  # a failure closes the connection
        )
    return connected


def _ask_disk(folder: Path, request: Message) -> Any:
    """Answer from the journal, as a keeper would. The caller holds the folder's lock."""
    registry = CommandRegistry(folder)
    if request["do"] == "probe":
        registry.journal.save(keep_open=False)
        return None
    for job in registry.sweep():
        registry.end(job)
    answer = registry.answer(request)
    if registry.journal.unsaved:
        with suppress(OSError):  # the answer is right all the same
            registry.journal.save(keep_open=False)
    return answer["reply"]
