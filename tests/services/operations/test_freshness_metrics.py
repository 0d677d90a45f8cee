from contextlib import closing
from dataclasses import replace

import pytest

from slotwise.core.model.clock import HOUR
from slotwise.core.model.jobs import JobState
from slotwise.core.model.refreshes import Slowing
from slotwise.core.model.state import Changes
from slotwise.services.backend import Backend
from slotwise.services.operations import metrics
from slotwise.store.stored_state import save_changes
from tests.support.editing import ADMIN
from tests.support.loads import set_up
from tests.support.rig import Rig, extract, tableau


@pytest.fixture
def rig(database):
    rig = Rig(database)
    tasks = {
        "fin/old": extract(reads=["dw/a"]),
        "fin/fine": extract(),
        "hr/urgent": extract(priority="critical"),
        "ops/new": extract(),
    }
    set_up(rig, tasks, prod=tableau(unused={"after": "32d", "every": "7d"}))
    rig.trigger("fin/old", "fin/fine")
    rig.until("01:00")
    rig.loaded("dw/a")
    rig.until("01:59")
    rig.world.outcomes["hr/urgent"] = [JobState.FAILED]
    rig.trigger("hr/urgent")
    rig.until("03:00")
    return rig


def read(rig):
    with closing(Backend(rig.database)) as backend:
        return {it.name: it.values for it in metrics.gauges(backend, ADMIN, "")}


def test_delay_and_state(rig):
    found = read(rig)
    assert set(found["freshness_tasks"].values()) == {1}
    assert found["site_freshness_tasks"]["fin", "behind"] == 1
    assert found["site_freshness_tasks"]["fin", "failing"] == 0
    assert found["site_longest_behind_seconds"] == {("fin",): 2 * HOUR, ("hr",): HOUR, ("ops",): 0}
    assert found["task_behind_seconds"] == {
        ("fin", "fin/old", "behind"): 2 * HOUR,
        ("hr", "hr/urgent", "failing"): HOUR,
    }


def test_series_are_limited_to_the_worst_sites_and_the_urgent_tasks(rig, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_BEHIND_TASKS", 1)
    monkeypatch.setattr(metrics, "MAX_FRESHNESS_SITES", 1)
    found = read(rig)
    assert list(found["task_behind_seconds"]) == [("hr", "hr/urgent", "failing")]
    assert {site for site, _ in found["site_freshness_tasks"]} == {"fin"}
    assert sum(found["freshness_tasks"].values()) == 4


def test_a_slowed_task_is_counted_apart(rig):
    slowing = Slowing(slowed_at=rig.now, saved_s=90.0)
    state = replace(rig.board().task_state("fin/old"), slowing=slowing)
    with rig.database.write() as transaction:
        save_changes(transaction, Changes(tasks={"fin/old": state}))
    found = read(rig)
    assert found["slowed_tasks"] == {("prod",): 1, ("etl",): 0}
    assert found["unused_saved_seconds"]["prod",] == 90
    assert found["freshness_tasks"]["behind",] == 0
