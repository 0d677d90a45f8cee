import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from slotwise.store.db.database import Database
from tests.messages.rig import SenderRig


@pytest.fixture
def rig(database, smtp):
    """A message sender on each type of database in turn."""
    return SenderRig(database, smtp)


@pytest.fixture
def sqlite_rig(tmp_path, migrated_file, smtp):
    """A message sender on SQLite alone, for what does not depend on the database."""
    database = Database(f"sqlite:///{shutil.copy(migrated_file, tmp_path / 'small.db')}")
    yield SenderRig(database, smtp)
    database.close()


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        post = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.answering.wait(30)
        if self.server.status == 200:
            self.server.posts.append(post)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def webhook(monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Hook)
    server.posts, server.status, server.answering = [], 200, threading.Event()
    server.answering.set()
    server.channels = {"ops": {"secret_env": "OPS_HOOK"}}
    monkeypatch.setenv("OPS_HOOK", f"json://127.0.0.1:{server.server_port}/s3cr3t-path")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.answering.set()
    server.shutdown()
    server.server_close()
