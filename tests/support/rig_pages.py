"""The real pages on loopback, showing what a rig does in virtual time."""

import threading
from contextlib import closing, contextmanager

from slotwise.server.application import create_app
from slotwise.server.http import serve_http
from slotwise.server.middleware import HostMiddleware
from slotwise.server.startup import listen, url_of
from slotwise.services.backend import Backend
from slotwise.services.snapshots import SnapshotCache
from slotwise.store.db.database import Database
from tests.support.databases import create_migrated_sqlite
from tests.support.rig import Rig
from tests.support.server import InProcess


def read_afresh(backend):
    """Needed after a write that bypasses the leader. No snapshot lags, however slow the machine."""
    backend.snapshots = SnapshotCache(backend.database, slow_build_s=float("inf"))


@contextmanager
def pages_of(rig, folder):
    """Serve the pages and the API. The server's `rig` leads."""
    stopping = threading.Event()
    with closing(Backend(rig.database)) as backend, listen("127.0.0.1", 0) as listener:
        read_afresh(backend)
        app = create_app(backend, lambda: None, stopping)
        server = InProcess(folder, backend)
        server.rig = rig
        server.folder.write("url", url_of(listener))
        served = HostMiddleware(app, None, (), lambda: None)
        with serve_http(served, listener, (), stopping), closing(server):
            yield server


@contextmanager
def rig_with_pages(folder, now=None):
    url = create_migrated_sqlite(folder / "slotwise.db")
    with closing(Database(url)) as database, pages_of(Rig(database, now), folder) as server:
        yield server
