from contextlib import closing

import pytest

from slotwise.background.deadlines import DeadlineWatcher
from slotwise.core.model.clock import HOUR
from slotwise.services.backend import Backend
from slotwise.store.notifications import outbox
from tests.support.rig import Rig, extract, tableau

NIGHTLY = {"nightly": {"daily": "05:00"}}


@pytest.fixture
def rig(database):
    return Rig(database)


def learn_duration(rig, name, takes_s):
    rig.world.takes_s[name] = takes_s
    rig.trigger(name)
    rig.wait(takes_s)


def warnings(rig, leads=True):
    """Run the watcher as a newly started node would, and return the warnings that it queues."""
    backend = Backend(rig.database)
    DeadlineWatcher(backend, lambda: leads).run_once()
    backend.close()
    with rig.database.write() as transaction:
        taken = outbox.take_notices(transaction.connection, 100)
    return [each.notice for each in taken if each.notice.cause == "late"]


def test_an_owner_is_warned_once_for_each_deadline_before_the_firing(rig):
    chain = {"schedule": "nightly", "ready_by": "06:30", "owner": "ann", "steps": ["a"]}
    tasks = {
        "fin/first": extract(schedule="nightly", priority=1, ready_by="08:00"),
        "fin/a": extract(),
    }
    rig.apply(tasks, chains={"fin/c": chain}, schedules=NIGHTLY, prod=tableau(1))
    learn_duration(rig, "fin/first", HOUR)
    learn_duration(rig, "fin/a", HOUR)

    assert warnings(rig, leads=False) == []
    [warning] = warnings(rig)
    assert (warning.name, warning.owner, warning.run_id) == ("fin/c", "ann", None)
    assert warning.detail.startswith(
        "fin/c should be ready by 2027-01-04 06:30 UTC, but is expected"
    )
    assert warning.detail.endswith(
        "30m late: it takes 2h from being queued, of which it waits 1h to start."
    )
    for hour in ("02:30", "05:30", "06:45", "12:00"):
        rig.until(hour)
        rig.restart(node="b")
        assert warnings(rig) == []
    rig.until("13:00")
    assert ["2027-01-05 06:30" in each.detail for each in warnings(rig)] == [True]


def test_the_owner_of_a_paused_run_is_warned(rig):
    rig.apply({"fin/a": extract(ready_by="07:00")})
    rig.pause("site", "fin")
    run_id = rig.trigger("fin/a")
    [warning] = warnings(rig)
    assert warning.run_id == run_id
    assert warning.detail.endswith("no time can be promised: it is paused.")


def test_an_outage_warns_of_held_work_and_not_of_firings_hours_away(rig):
    tasks = {
        "fin/a": extract(ready_by="07:00"),
        "fin/b": extract(ready_by="07:00", schedule="nightly"),
    }
    rig.apply(tasks, schedules=NIGHTLY)
    rig.world.is_down = True
    rig.trigger("fin/a")
    assert [each.name for each in warnings(rig)] == ["fin/a"]
    rig.until("04:30")
    assert [each.name for each in warnings(rig)] == ["fin/b"]


def test_with_no_deadline_the_watcher_makes_no_forecast(rig):
    rig.apply({"fin/a": extract(schedule="nightly")}, schedules=NIGHTLY)
    with closing(Backend(rig.database)) as backend:
        DeadlineWatcher(backend, lambda: True).run_once()
    assert backend.forecasts.cached() is None


def test_nobody_is_warned_of_watched_work_even_if_its_chain_is_under_way(rig):
    tasks = {
        "fin/load": extract("Load"),
        "fin/a": extract("Orders", schedule="nightly", ready_by="06:00"),
    }
    chains = {"fin/c": {"ready_by": "06:30", "steps": ["load", "a"]}}
    rig.apply(tasks, chains=chains, schedules=NIGHTLY)
    rig.trigger("fin/c")
    rig.apply(tasks, chains=chains, schedules=NIGHTLY, prod=tableau(watch_only=True))
    assert warnings(rig) == []
