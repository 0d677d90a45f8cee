import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest
from sqlalchemy import event

from slotwise.config.file.reader import read_file
from slotwise.services import snapshots
from slotwise.services.backend import Backend
from slotwise.services.snapshots import SnapshotCache
from slotwise.store.db.database import DatabaseDown
from slotwise.store.definitions import save_documents, setup_revision
from tests.support.server import command_task, site_file
from tests.support.waiting import eventually


def add_task(database, name):
    with database.write() as transaction:
        documents = read_file(site_file("fin", {name: command_task()}).encode()).documents
        save_documents(transaction, documents, setup_revision(transaction.connection) + 1)


class Spy:
    """Records the calls to a function of `snapshots`, and holds each until it is released."""

    def __init__(self, monkeypatch, name):
        self.calls, self.released = [], threading.Event()
        self._function = getattr(snapshots, name)
        monkeypatch.setattr(snapshots, name, self)

    def __call__(self, *args):
        self.calls.append(args)
        assert self.released.wait(60)
        return self._function(*args)


@pytest.mark.parametrize("slow_build_s", [0.0, 3600.0])
def test_a_snapshot_catches_up_with_an_edit_and_the_definitions_are_never_behind(
    database, slow_build_s
):
    cache = SnapshotCache(database, slow_build_s)
    assert not cache.latest().setup.tasks
    add_task(database, "load")
    assert "fin/load" in cache.definitions().setup.tasks
    assert eventually(lambda: cache.latest().setup.tasks, 0 if slow_build_s else 30)


def test_no_thread_has_a_lock_and_a_connection_at_once(database, monkeypatch):
    held, overlaps = threading.local(), []

    def count(what, change):
        vars(held)[what] = vars(held).get(what, 0) + change
        if vars(held).get("lock") and vars(held).get("connection"):
            overlaps.append(what)

    class CountedLock:
        def __init__(self):
            self._lock = threading.Lock()

        def __enter__(self):
            count("lock", 1)
            self._lock.acquire()

        def __exit__(self, *error):
            self._lock.release()
            count("lock", -1)

    counted = SimpleNamespace(Lock=CountedLock, Thread=threading.Thread)
    monkeypatch.setattr(snapshots, "threading", counted)
    event.listen(database.engine, "checkout", lambda *_: count("connection", 1))
    event.listen(database.engine, "checkin", lambda *_: count("connection", -1))
    with closing(Backend(database)) as backend:
        add_task(database, "one")
        assert "fin/one" in backend.snapshots.definitions().setup.tasks
        add_task(database, "two")
        assert "fin/two" in backend.snapshots.latest().setup.tasks
        add_task(database, "three")
        assert backend.forecasts.latest(60)
    assert overlaps == []


def test_requests_share_one_reload_and_wait_for_it_without_a_connection(database, monkeypatch):
    add_task(database, "load")
    cache, returned = SnapshotCache(database), []
    resolve = Spy(monkeypatch, "resolve_changed")
    event.listen(database.engine, "checkin", lambda *_: returned.append(1))
    with ThreadPoolExecutor(4) as threads:
        results = [threads.submit(cache.definitions) for _ in range(4)]
        eventually(lambda: len(returned) == 4 and resolve.calls)
        assert database.engine.pool.checkedout() == 1
        resolve.released.set()
    assert all(result.result() is cache.definitions() for result in results)
    assert cache.latest().documents is cache.definitions().documents
    assert len(resolve.calls) == 1


def test_a_reload_that_began_before_an_edit_is_not_taken_for_current(database, monkeypatch):
    add_task(database, "early")
    cache, returned = SnapshotCache(database), []
    resolve = Spy(monkeypatch, "resolve_changed")
    with ThreadPoolExecutor(2) as threads:
        threads.submit(cache.definitions)
        eventually(lambda: resolve.calls)
        add_task(database, "late")
        event.listen(database.engine, "checkin", lambda *_: returned.append(1))
        after_edit = threads.submit(cache.definitions)
        eventually(lambda: returned)
        resolve.released.set()
    assert "fin/late" in after_edit.result().setup.tasks


def test_a_failed_rebuild_is_raised_and_the_next_one_works(database, monkeypatch):
    def fail(*_):
        raise DatabaseDown

    add_task(database, "load")
    cache = SnapshotCache(database)
    with monkeypatch.context() as patch, pytest.raises(DatabaseDown):
        patch.setattr(snapshots, "reload_documents", fail)
        cache.latest()
    assert "fin/load" in cache.latest().setup.tasks
