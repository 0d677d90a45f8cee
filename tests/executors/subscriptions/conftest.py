import itertools
import shutil
from dataclasses import replace

import pytest

from slotwise.background.message_sender import MessageSender
from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.core.model.runs import AttemptRecord, Run
from slotwise.core.model.setup import Kind
from slotwise.core.model.status import Status, Trigger
from slotwise.executors.subscriptions import mailing, sessions
from slotwise.executors.subscriptions.executor import SubscriptionExecutor
from slotwise.messages.subscription_outbox import SubscriptionOutbox
from slotwise.standin import StandIn
from slotwise.store.db.database import Database
from slotwise.store.runs.storage import get_run, save_runs
from slotwise.store.tables.outbox import messages
from slotwise.store.tables.work import definitions
from tests.executors.contract import new_attempt, outcome, start
from tests.support.subscriptions import SubscriptionSite, subscription
from tests.support.waiting import eventually


class Bench:
    """An executor, with the rows that the engine would have written for it."""

    def __init__(self, newsroom, database, smtp):
        self.newsroom, self.database = newsroom, database
        self._ids = itertools.count(1)
        self.executor = None
        self.sender = MessageSender(database, lambda: True)
        self.connect()
        settings = {"notifications": {"mail": smtp.settings()}}
        row = {"section": "settings", "site": "", "name": "", "body": settings, "revision": 1}
        with database.write() as transaction:
            transaction.connection.execute(definitions.insert(), row)

    def connect(self, way="connected_app", **more):
        if self.executor:
            self.executor.close()
        spec = TableauEnvironment.model_validate(self.newsroom.environment(way, **more))
        self.executor = SubscriptionExecutor(spec, SubscriptionOutbox(self.database))

    def attempt(self, site="finance", retry_of=None, **keys):
        attempt = new_attempt(Kind.SUBSCRIPTION, subscription(**keys), site)
        attempt = replace(attempt, run_id=next(self._ids), name=f"{site}/board")
        run = Run(attempt.run_id, attempt.name, site, attempt.kind, "prod", Trigger.API, 0.0)
        run.status, run.attempt = Status.RUNNING, AttemptRecord(attempt.id, attempt.sent_at)
        run.owner, run.retry_of = "owner@example.com", retry_of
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
        return outcome(self.executor, attempt)

    def deliver(self):
        """Waits until the outbox is empty."""
        eventually(lambda: not self._has_mail())

    def _has_mail(self):
        with self.database.read() as connection:
            return connection.execute(messages.select()).first()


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
    return SubscriptionSite(tableau, tmp_path)


@pytest.fixture
def bench(newsroom, database, smtp, monkeypatch):
    monkeypatch.setattr(sessions, "TRY_AGAIN_AFTER_S", 0.0)
    monkeypatch.setattr(mailing, "POLL_EVERY_S", 0.01)
    monkeypatch.setattr("slotwise.background.loop.REST_S", 0.005)
    bench = Bench(newsroom, database, smtp)
    bench.sender.start()
    yield bench
    bench.sender.stop()
    bench.executor.close()
