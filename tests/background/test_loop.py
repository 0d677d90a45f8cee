import threading

import pytest

from slotwise.background import loop
from slotwise.core.model.clock import HOUR
from slotwise.store.db.database import DatabaseDown
from tests.support.waiting import eventually

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


class Scripted(loop.BackgroundLoop):
    """Raises each of `faults` in turn, and then waits to be woken."""

    def __init__(self, database, leads=lambda: True, errors=()):
        super().__init__("sweeper", database, leads, idle_s=0, woken_by=["dust"])
        self.errors, self.ticks = list(errors), 0

    def _tick(self):
        if self.errors:
            raise self.errors.pop(0)
        self.ticks += 1
        return HOUR


@pytest.fixture
def start(monkeypatch):
    monkeypatch.setattr(loop, "REST_S", 0.001)
    started = []

    def start(each):
        started.append(each)
        each.start()
        return each

    yield start
    for each in started:
        each.stop()
    assert "sweeper" not in [thread.name for thread in threading.enumerate()]


def test_a_loop_survives_errors_and_logs_a_repeated_one_once(database, start, caplog):
    errors = [KeyError(), KeyError(), DatabaseDown(), ValueError()]
    sweeper = start(Scripted(database, errors=errors))
    eventually(lambda: sweeper.ticks)
    logged = [it.exc_info[0] for it in caplog.records if it.name == loop.log.name and it.exc_info]
    assert logged == [KeyError, ValueError]


def test_a_loop_idles_until_its_node_leads_and_is_then_woken_by_its_topic(database, start):
    asked, leads = [], threading.Event()
    sweeper = start(Scripted(database, lambda: asked.append(1) or leads.is_set()))
    eventually(lambda: len(asked) > 2)
    assert sweeper.ticks == 0
    leads.set()
    eventually(lambda: sweeper.ticks == 1)
    database.notifier.notify_local(["dust"])
    eventually(lambda: sweeper.ticks == 2)
