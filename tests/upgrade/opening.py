"""Opens what release 0.1.0 stored, in virtual time. Every import of the product's code is here."""

import gzip
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import psycopg

from slotwise.background.message_sender import MessageSender
from slotwise.server.application import create_app
from slotwise.server.http import serve_http
from slotwise.server.startup import listen, url_of
from slotwise.services.backend import Backend
from slotwise.services.people.directory import load_directory
from slotwise.store.cluster import inbox, lease
from slotwise.store.db.database import Database
from slotwise.store.refreshes import find_refreshes
from slotwise.store.schema import migrate
from tests.support.installations import restore
from tests.support.rig import Rig
from tests.support.server import InProcess
from tests.support.waiting import eventually

FIXTURES = Path(__file__).parent.parent / "fixtures" / "release-0.1.0"
MANIFEST = json.loads((FIXTURES / "manifest.json").read_text())
_CLIENTS_TOKEN = "made-up-token"  # of an admin client that the release stored


def unpack_folder(home):
    shutil.copytree(FIXTURES / "folder", home)
    packed = home / "slotwise.db.gz"
    packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    packed.unlink()
    return home / "slotwise.db"


def load_dump(postgres):
    url = postgres.new_database()
    with psycopg.connect(url) as connection:
        connection.execute(gzip.decompress((FIXTURES / "postgresql.sql.gz").read_bytes()))
    return url


@contextmanager
def opened(source, scratch, get_postgres):
    """`source` is `folder`, `postgresql` or `backup`. No node leads until `lead` is called."""
    home = scratch / "home"
    if source == "folder":
        url = f"sqlite:///{unpack_folder(home)}"
    else:
        home.mkdir()
        (home / "token").write_text(_CLIENTS_TOKEN)
        url = load_dump(get_postgres()) if source == "postgresql" else f"sqlite:///{home}/new.db"
    with closing(Database(url)) as database:
        database.now = lambda: MANIFEST["made_at"]
        if source == "backup":
            restore(database, Path(shutil.copy(FIXTURES / "backup.zip", scratch)))
        migrate(database)
        with closing(Backend(database)) as backend, listen("127.0.0.1", 0) as listener:
            (home / "url").write_text(url_of(listener))
            stopping = threading.Event()
            app = create_app(backend, lambda: None, stopping)
            with (
                serve_http(app, listener, (), stopping),
                closing(Upgraded(home, backend)) as server,
            ):
                yield server


class Upgraded(InProcess):
    """The API and the pages, with the rig as their leader. Its own requests are an admin's."""

    rig = None

    def lead(self):
        """Takes over half a minute after the release stopped, and reads the inbox."""
        self.rig = _RigWithOldJobs(self.backend.database, MANIFEST["made_at"] + 30)
        return self.rig

    def request(self, method, path, **options):
        if method == "GET":
            return super().request(method, path, **options)
        lease.renew(self.backend.database, self.rig.term)
        with ThreadPoolExecutor(1) as pool:
            sent = pool.submit(super().request, method, path, **options)
            eventually(lambda: self.rig.settle(read_inbox=True) or sent.done())
        return sent.result()

    def switch_on(self):
        assert self.request("PUT", "/switch", json={"off": False}).status_code == 200

    def runs(self, **query):
        """By id, oldest first."""
        return {run["id"]: run for run in reversed(self.get("/runs", limit=1000, **query))}

    def refreshed_at(self, series):
        with self.backend.database.read() as connection:
            return [it.ended_at for it in find_refreshes(connection, [series], 0.0)]

    def reply_to(self, request_id):
        """What a node that waits for this request gets: the answer, or the refusal."""
        reply = inbox.read_reply(self.backend.database, request_id)
        assert reply is not None, request_id
        return reply.unwrap()

    def send_mail(self, smtp):
        """A new sender sends all that is in the outbox, however long that takes."""
        mail = {"url": "https://slotwise.example.com", "admins": ["admin@example.com"]}
        self.apply(json.dumps({"notifications": {**mail, "mail": smtp.settings()}}), overwrite=True)
        people = partial(load_directory, self.backend)
        sender, now = (
            MessageSender(self.backend.database, lambda: True, None, people),
            self.rig.now,
        )
        while now < self.rig.now + 86400:
            now = sender.step(now)


class _RigWithOldJobs(Rig):
    def __init__(self, database, now):
        self.questions = []
        self._is_new = True
        super().__init__(database, now)

    def settle(self, read_inbox=False):
        if is_new := self._is_new:
            self._is_new = False
            self.world.relay_request = self._consult
            for environment, job_id, name, _kind, began_at, ends_at in MANIFEST["jobs"]:
                times = {"created_at": began_at, "begins_at": began_at, "ends_at": ends_at}
                self.worlds[environment].add(name, id=job_id, **times)
        super().settle(read_inbox or is_new)

    def started(self):
        """The names of the work that was started since the upgrade."""
        return sorted(name for world in self.worlds.values() for name in world.started())

    def _consult(self, site, question):
        self.questions.append((site, question))
        return {"xml": "<tsResponse/>"}
