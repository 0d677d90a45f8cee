"""Starts a node's parts in order, and stops them in the reverse."""

import logging
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from slotwise.engine.node import Node
from slotwise.executors.local.executor import LocalExecutor
from slotwise.messages.courier import Courier
from slotwise.server.application import create_app
from slotwise.server.claims import hold_folder, listen, url_of
from slotwise.server.door import Door
from slotwise.server.http import serving
from slotwise.server.settings import Settings
from slotwise.server.shelf import remember_settings, shelf_of
from slotwise.server.startup_file import StartupFile
from slotwise.server.wiring import make_executor
from slotwise.services.backend import Backend
from slotwise.services.clients import admit_folder_token
from slotwise.services.directory import directory
from slotwise.services.drift_watcher import DriftWatcher
from slotwise.services.forecast_watcher import Watcher
from slotwise.services.housekeeper import Housekeeper
from slotwise.services.links import first_admin_path
from slotwise.services.rechecking import Rechecker
from slotwise.services.tokens import new_token
from slotwise.store.database import Database
from slotwise.store.nodes import Identity
from slotwise.store.schema import migrate

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

log = logging.getLogger(__name__)


def serve(
    settings: Settings,
    file_data: bytes | None,
    announce: Callable[[Backend, str], None] | None = None,
) -> None:
    """Run a node until SIGTERM or SIGINT. Work that is running goes on without it."""
    file = None if file_data is None else StartupFile(file_data, settings.node)
    _log_to_stderr()
    if (
        settings.public_url
        and settings.public_url.scheme == "https"
        and not settings.trusted_proxies
    ):
        log.warning(
            "With no --trusted-proxy, all who sign in seem to come from the proxy's address."
        )
    stopping = _stop_on_signals()
    with running(settings, file, stopping, announce or _invite_first_admin):
        stopping.wait()
        log.info("Stopping. Work that is running goes on, and is picked up at the next start.")


@contextmanager
def running(
    settings: Settings,
    file: StartupFile | None,
    stopping: threading.Event,
    announce: Callable[[Backend, str], None] = lambda _backend, _url: None,
) -> Iterator[Backend]:
    folder = settings.folder
    with ExitStack() as stack:
        stack.enter_context(hold_folder(folder))
        folder.remove("url")  # after a crash it names a port that anyone may take
        listener = stack.enter_context(listen(settings.host, settings.port))
        database = stack.enter_context(closing(Database(settings.database_url)))
        shelf = shelf_of(settings, database)
        backend = Backend(database, shelf)
        stack.callback(backend.close)
        migrate(database, shelf)
        if file and not file.is_new(backend):
            log.info("The file is unchanged since this node applied it, so it is left alone.")
            file = None
        if file:
            file.check(backend)
        node = _start_node(stack, settings, backend)
        remember_settings(folder, shelf)

        applied = threading.Event()

        def trouble() -> str | None:
            if stopping.is_set():
                return "The node is stopping."
            return node.trouble() if applied.is_set() else "The file is not applied yet."

        public = settings.public_url
        app = create_app(backend, trouble, stopping, demo=settings.demo)
        door = Door(app, public, settings.allowed_hosts)
        stack.enter_context(serving(door, listener, settings.trusted_proxies, stopping))
        own_url = url_of(listener) + (public.prefix if public else "")
        url = str(public or own_url)
        folder.write("url", own_url)
        stack.callback(folder.remove, "url")
        if file:
            file.apply(backend, stopping)
        announce(backend, url)
        applied.set()

        # It needs the file's mail settings.
        courier = Courier(backend.database, lambda: node.leads, url, partial(directory, backend))
        courier.start()
        stack.callback(courier.stop)
        watcher = Watcher(backend, lambda: node.leads)
        watcher.start()
        stack.callback(watcher.stop)
        drift = DriftWatcher(backend, lambda: node.leads)
        drift.start()
        stack.callback(drift.stop)
        rechecker = Rechecker(backend, lambda: node.leads)
        rechecker.start()
        stack.callback(rechecker.stop)
        housekeeper = Housekeeper(database, shelf, lambda: node.leads)
        housekeeper.start()
        stack.callback(housekeeper.stop)
        log.info("Node %s is at %s, with its state in %s.", settings.node, url, folder.path)
        yield backend


def _start_node(stack: ExitStack, settings: Settings, backend: Backend) -> Node:
    folder, database = settings.folder, backend.database
    identity = Identity(settings.node, folder.read_or_make("id", lambda: uuid.uuid4().hex))
    token = folder.read_or_make("token", new_token)
    own_secrets = [secret for secret in (token, database.url.password) if secret]
    local = LocalExecutor(folder.path / "commands", lambda: own_secrets)
    stack.callback(local.close)
    node = Node(database, identity, partial(make_executor, database, local), local)
    node.start()
    stack.callback(node.stop)
    admit_folder_token(backend, token, identity.keeper)
    return node


def _invite_first_admin(backend: Backend, url: str) -> None:
    """Printed and not logged, since it is a secret until it is used."""
    if path := first_admin_path(backend):
        print(
            f"There is no admin yet. To become one, open this within a day:\n{url}{path}",
            flush=True,
        )


def _stop_on_signals() -> threading.Event:
    stopping = threading.Event()

    def stop(_number: int, _frame: object) -> None:
        # From another thread, since this one may have been interrupted inside the event's lock.
        threading.Thread(target=stopping.set).start()
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)  # a second one does not wait

    for number in _STOP_SIGNALS:
        signal.signal(number, stop)
    return stopping


def _log_to_stderr() -> None:
    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("slotwise").setLevel(logging.INFO)
