import itertools
import shutil
import time
from dataclasses import replace

import pytest

from slotwise.config.tableau import TableauEnvironment
from slotwise.core.runs import AttemptRecord, Run, Status, Trigger
from slotwise.core.setup import Kind
from slotwise.executors.subscriptions import sessions
from slotwise.executors.subscriptions.executor import SubscribingExecutor
from slotwise.messages.courier import Courier
from slotwise.messages.mailroom import Mailroom
from slotwise.standin import StandIn
from slotwise.store.database import Database
from slotwise.store.runs import get_run, save_runs
from slotwise.store.tables.work import definitions
from tests.executors.contract import new_attempt, outcome, start
from tests.support.subscriptions import Newsroom, subscription


class Bench:
    """An executor, with the rows that the engine would have written for it."""

    def __init__(self, newsroom, database, smtp):
        self.newsroom, self.database = newsroom, database
        self._ids = itertools.count(1)
        self.executor = None
        self.connect()
        settings = {"notifications": {"mail": smtp.settings()}}
        row = {"section": "settings", "site": "", "name": "", "body": settings, "revision": 1}
        with database.write() as transaction:
            transaction.connection.execute(definitions.insert(), row)

    def connect(self, way="connected_app", **more):
        if self.executor:
            self.executor.close()
        spec = TableauEnvironment.model_validate(self.newsroom.environment(way, **more))
        self.executor = SubscribingExecutor(spec, Mailroom(self.database))

    def attempt(self, site="finance", **keys):
        attempt = new_attempt(Kind.SUBSCRIPTION, subscription(**keys), site)
        attempt = replace(attempt, run_id=next(self._ids), name=f"{site}/board")
        run = Run(attempt.run_id, attempt.name, site, attempt.kind, "prod", Trigger.API, 0.0)
        run.status, run.attempt = Status.RUNNING, AttemptRecord(attempt.id, attempt.sent_at)
        run.owner = "owner@example.com"
        with self.database.write() as transaction:
            save_runs(transaction, [run])
        return attempt

    def change_run(self, attempt, change):
        with self.database.write() as transaction:
            run = get_run(transaction.connection, attempt.run_id)
            change(run)
            save_runs(transaction, [run])

    def run(self, **keys):
        return self.finish(start(self.executor, self.attempt(**keys)))

    def finish(self, attempt):
        end = outcome(self.executor, attempt)
        self.deliver()
        return end

    def deliver(self):
        courier, now = Courier(self.database, lambda: True), time.time()
        courier.step(now)
        courier.step(now + 60)


@pytest.fixture
def database(tmp_path, migrated_file):
    database = Database(f"sqlite:///{shutil.copy(migrated_file, tmp_path / 'slotwise.db')}")
    yield database
    database.close()


@pytest.fixture
def tableau():
    with StandIn() as tableau:
        yield tableau


@pytest.fixture
def newsroom(tableau, tmp_path):
    return Newsroom(tableau, tmp_path)


@pytest.fixture
def bench(newsroom, database, smtp, monkeypatch):
    monkeypatch.setattr(sessions, "TRY_AGAIN_AFTER_S", 0.0)
    bench = Bench(newsroom, database, smtp)
    yield bench
    bench.executor.close()
