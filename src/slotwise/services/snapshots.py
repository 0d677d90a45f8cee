"""Read-only copies of the definitions and of the live state, shared by all requests on a node."""

import logging
import threading
import time
from dataclasses import dataclass, replace

from slotwise.config.keys import Documents
from slotwise.config.resolve import resolve_changed
from slotwise.core.board import Board
from slotwise.core.explain import Explainer
from slotwise.core.model.clock import Instant
from slotwise.core.model.setup import Setup
from slotwise.core.model.state import StoredState
from slotwise.store.db.database import Connection, Database, DatabaseDown
from slotwise.store.definitions import reload_documents, setup_revision
from slotwise.store.stored_state import reload_state, state_revision

SLOW_BUILD_S = 0.2  # of processor time, which a busy machine does not stretch
_KEEP_S = 1.0  # waits and hours move with the clock, even when nothing is committed
# A slow picture's age, counted in the time that it took to build.
_RENEW_AT_BUILDS = 3  # any sooner, and building would crowd out the scheduler
_REFUSE_AT_BUILDS = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Definitions:
    revision: int
    documents: Documents
    setup: Setup


@dataclass(frozen=True, slots=True)
class Snapshot:
    documents: Documents
    setup: Setup
    board: Board
    explainer: Explainer
    now: Instant
    revisions: tuple[int, int]
    begun_at: float  # by the monotonic clock
    build_s: float
    is_slow: bool


class SnapshotCache:
    """One thread rebuilds at a time. Where that is slow, the rest read the last picture."""

    def __init__(self, database: Database, slow_build_s: float = SLOW_BUILD_S) -> None:
        self._database = database
        self._slow_build_s = slow_build_s
        self._definitions = Definitions(-1, {}, Setup())
        self._resolving = threading.Lock()
        self._snapshot: Snapshot | None = None
        self._building = threading.Lock()
        self._remembered = StoredState(), -1  # with its revision; no board is given it to change

    def definitions(self) -> Definitions:
        """Never out of date, since changes are checked against them."""
        with self._resolving, self._database.read() as connection:
            return self._definitions_in(connection)

    def setup_in(self, connection: Connection) -> Setup:
        """As it is in this view of the database."""
        with self._resolving:
            return self._definitions_in(connection).setup

    def cached(self) -> Snapshot:
        return self._snapshot or self.latest()

    def latest(self) -> Snapshot:
        asked_at = time.monotonic()
        if snapshot := self._snapshot:
            age_s = asked_at - snapshot.begun_at
            with self._database.read() as connection:
                unchanged = snapshot.revisions == _revisions(connection)
            if unchanged and age_s < _KEEP_S + snapshot.build_s:
                return snapshot
            if snapshot.is_slow and age_s < _REFUSE_AT_BUILDS * snapshot.build_s:
                is_due = age_s >= _RENEW_AT_BUILDS * snapshot.build_s
                if is_due and self._building.acquire(blocking=False):
                    threading.Thread(
                        target=self._build_behind, name="snapshot", daemon=True
                    ).start()
                return snapshot
        with self._building:
            if self._snapshot is None or self._snapshot.begun_at < asked_at:
                self._snapshot = self._build()
            return self._snapshot

    def _build_behind(self) -> None:
        try:
            self._snapshot = self._build()
        except DatabaseDown as error:
            log.debug("No new picture of the live state: %s", error)
        finally:
            self._building.release()

    def _build(self) -> Snapshot:
        begun_at, begun_cpu_s = time.monotonic(), time.thread_time()
        now = self._database.now()
        with self._database.read() as connection:
            with self._resolving:
                defined = self._definitions_in(connection)
            revisions = _revisions(connection)
            memory = reload_state(connection, now, *self._remembered)
        self._remembered = memory, revisions[1]
        board = Board(defined.setup, replace(memory, usage_s=dict(memory.usage_s)), now)
        build_s = time.monotonic() - begun_at
        is_slow = time.thread_time() - begun_cpu_s >= self._slow_build_s
        explainer = Explainer(board, now)
        return Snapshot(
            defined.documents,
            board.setup,
            board,
            explainer,
            now,
            revisions,
            begun_at,
            build_s,
            is_slow,
        )

    def _definitions_in(self, connection: Connection) -> Definitions:
        old, revision = self._definitions, setup_revision(connection)
        if revision != old.revision:
            # A view may be older than the last that was read.
            known = (old.documents, old.revision) if revision > old.revision else ({}, -1)
            documents = reload_documents(connection, *known)
            changed = [key for key, body in documents.items() if body != old.documents.get(key)]
            changed += old.documents.keys() - documents.keys()
            setup = resolve_changed(documents, old.setup, changed)
            self._definitions = Definitions(revision, documents, setup)
        return self._definitions


def _revisions(connection: Connection) -> tuple[int, int]:
    return setup_revision(connection), state_revision(connection)
