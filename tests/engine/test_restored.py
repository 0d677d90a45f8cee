"""What the engine makes of a restored database."""

import pytest

from slotwise.core.model.clock import DAY, HOUR
from slotwise.core.model.refusals import Unavailable
from slotwise.core.model.status import Trigger
from slotwise.store.cluster.requests import Start
from tests.support.installations import back_up, restore
from tests.support.rig import at, extract, tableau

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)

SCHEDULES = {"hourly": {"every": "1h"}, "weekly": {"weekly": "05:00", "days": ["mon"]}}
TASKS = {"a/one": extract(), "a/two": extract()}
MISSED = "skipped:missed"


@pytest.fixture
def come_back(rig, tmp_path):
    """Backs up now, and restores at a later time."""

    def come_back(when):
        file = back_up(rig.database, tmp_path)
        rig.now = when
        restore(rig.database, file, replace=True)
        rig.restart(node="b")

    return come_back


def test_it_comes_up_switched_off_and_what_was_waiting_is_missed(rig, come_back):
    rig.apply(TASKS, prod=tableau(slots=1))
    rig.trigger(*TASKS)
    come_back(at("00:00:10"))
    assert rig.states() == ["running", MISSED]
    assert "restored from a backup" in rig.why(rig.runs()[1].id).sentence
    with pytest.raises(Unavailable, match="switched off"):
        rig.trigger("a/two")
    rig.switch(off=False)
    rig.wait(HOUR)
    assert rig.states() == ["succeeded", MISSED]
    assert rig.world.started() == ["a/one"]


def test_what_fell_due_since_is_missed_with_no_catch_up_and_later_firings_run(rig, come_back):
    tasks = {"a/hourly": extract(schedule="hourly"), "a/weekly": extract(schedule="weekly")}
    rig.apply(tasks, schedules=SCHEDULES)
    rig.until("01:30")
    come_back(at("05:30"))
    rig.until("06:30")
    rig.restart()  # it still counts as restored
    rig.until("07:00:05")
    rig.switch(off=False)
    rig.restart()
    rig.until("08:30")
    hourly = [(rig.state(run), run.due_at, run.firings) for run in rig.runs("a/hourly")]
    assert hourly == [
        ("succeeded", at("01:00"), 1),
        (MISSED, at("02:00"), 6),
        ("succeeded", at("08:00"), 1),
    ]
    assert rig.states("a/weekly") == [MISSED]


def test_a_chain_under_way_starts_no_further_step(rig, come_back):
    rig.apply(TASKS, chains={"a/both": {"steps": ["one", "two"]}})
    rig.trigger("a/both")
    come_back(at("01:00"))
    rig.switch(off=False)
    rig.wait(HOUR)
    assert (rig.states("a/one"), rig.states("a/two")) == (["succeeded"], [MISSED])
    assert rig.states("a/both") == ["failed:error"]


def test_a_chain_that_waited_for_its_turn_is_not_begun(rig, come_back):
    rig.apply(TASKS, chains={"a/both": {"steps": ["one", "two"]}})
    rig.trigger("a/both")
    rig.trigger("a/both")
    come_back(at("01:00"))
    rig.switch(off=False)
    rig.wait(HOUR)
    assert rig.world.started() == ["a/one"]


def test_work_put_off_until_the_reset_is_not_queued_again_if_that_has_passed(rig, come_back):
    prod = tableau(limits={"default": {"daily_hours": 1}})
    rig.apply({**TASKS, "a/weekly": extract(schedule="weekly")}, schedules=SCHEDULES, prod=prod)
    rig.world.takes_s["a/one"] = HOUR
    rig.trigger("a/one")
    rig.until("12:00")
    assert rig.states("a/weekly") == ["cancelled:daily_limit"]
    come_back(at("12:00") + DAY)
    rig.switch(off=False)
    rig.wait(HOUR)
    assert rig.world.started() == ["a/one"]


def test_a_start_in_doubt_is_not_sent_again_however_soon_it_is_switched_on(rig, come_back):
    rig.apply(TASKS)
    rig.post(Start(("a/one",), Trigger.API))
    rig.engine.step(rig.now)
    come_back(at("00:00") + 40 * DAY)  # so long after that its job would no longer be listed
    rig.switch(off=False)
    rig.wait(HOUR)
    assert (rig.states(), rig.world.started()) == ([MISSED], [])
