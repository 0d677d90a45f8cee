import json
from contextlib import closing
from itertools import count

import pytest

from slotwise.config.file.reader import read_file
from slotwise.core.model.clock import DAY, HOUR
from slotwise.core.model.runs import AttemptRecord, Run
from slotwise.core.model.setup import Kind
from slotwise.core.model.state import Changes
from slotwise.core.model.status import Status, Trigger
from slotwise.services.backend import Backend
from slotwise.store.definitions import save_documents
from slotwise.store.stored_state import save_changes
from tests.support.server import command_task


class Scenario:
    """Builds stored state without an engine. Times are in seconds before now, which is noon UTC."""

    def __init__(self, database, backend):
        self.backend, self.changes, self.now = backend, Changes(), database.now()
        self._database, self._ids = database, count(1)

    def run(self, name, queued, sent=None, ended=None, **more):
        site, _, task = name.partition("/")
        at = self.now - queued
        run = Run(next(self._ids), name, site, Kind.COMMAND, "etl", Trigger.API, at, owner=task)
        run.arrived_at = run.waiting_since = at
        if sent is not None:
            run.status, run.started_at = Status.RUNNING, self.now - sent
            run.attempt = AttemptRecord(f"a{run.id}", run.started_at, began_at=run.started_at)
            run.attempt.charged_until = run.started_at
        if ended is not None:
            run.status, run.ended_at = Status.SUCCEEDED, self.now - ended
            if run.attempt:
                run.attempt.ended_at = run.ended_at
        for field, value in more.items():
            setattr(run, field, value)
        self.changes.runs[run.id] = run
        return run

    def save(self, slots=2, **environment):
        tasks = {"fin": ["ann", "bob"], "hr": ["payroll"]}
        file = {
            "environments": {"etl": {"type": "local", "slots": slots, **environment}},
            "sites": {
                site: {"tasks": {name: command_task(owner=name) for name in names}}
                for site, names in tasks.items()
            },
        }
        with self._database.write() as transaction:
            save_documents(transaction, read_file(json.dumps(file).encode()).documents, 1)
            save_changes(transaction, self.changes)
        return self.backend


@pytest.fixture
def scenario(database, monkeypatch):
    monkeypatch.setattr(database, "now", lambda: 20_000 * DAY + 12 * HOUR)
    with closing(Backend(database)) as backend:
        yield Scenario(database, backend)
