"""Each firing is made by exactly one side, whatever becomes of the handover."""

import itertools
import math
from dataclasses import replace

import pytest

from slotwise.config.keys import Key
from slotwise.core.model.refusals import Conflict
from slotwise.handover.changes_since import changes_in_slotwise, changes_in_tableau
from slotwise.handover.cutover import is_under_way
from slotwise.handover.journal import CutoverJournal, CutoverStep
from slotwise.standin import Fault
from tests.support.rig import at

HOUR = 3600
HOURLY = {"frequency": "Hourly", "every_minutes": 60, "start": "00:00:00", "end": "23:30:00"}
HABITS = [("moving", True), ("frozen", False)]


class Interrupted(BaseException):
    pass


class Intercepted:
    """Wraps one part of a procedure, and calls `hook` before and after each call to it."""

    def __init__(self, part, hook):
        self._part, self._trip = part, hook

    def __getattr__(self, name):
        if name == "get":
            return self._part.get

        def call(*arguments, **keys):
            self._trip()
            result = getattr(self._part, name)(*arguments, **keys)
            self._trip()
            return result

        return call


def intercepted(procedure, point, act):
    points = itertools.count()

    def hook():
        if next(points) == point:
            act()

    parts = {
        name: Intercepted(getattr(procedure, name), hook)
        for name in ("journal", "tableau", "slotwise")
    }
    return replace(procedure, **parts)


def interrupt():
    raise Interrupted


@pytest.fixture
def hourly(bench):
    bench.wait(HOUR / 2)
    schedule = bench.schedule(**HOURLY)
    bench.refresh(schedule)
    bench.take()
    return schedule


def firings(bench):
    """Every hour that either side dealt with. A missed one is on record, and can be caught up."""
    bench.tableau.jobs()
    theirs = [due for _, due in bench.timetable.firings]
    ours = [run.due_at + n * HOUR for run in bench.rig.runs() for n in range(run.firings)]
    return theirs, ours


def assert_each_hour_once(bench):
    theirs, ours = firings(bench)
    assert sorted(theirs + ours) == list(range(int(at("01:00")), int(bench.now()) + 1, HOUR))


def test_a_cutover_moves_the_firings_here_and_a_rollback_moves_them_back(bench, hourly):
    bench.wait(HOUR)
    assert bench.cut_over()
    assert not hourly.active
    bench.wait(2 * HOUR)
    bench.roll_back(hourly)
    bench.wait(HOUR)

    assert hourly.active
    assert firings(bench) == ([at("01:00"), at("04:00")], [at("02:00"), at("03:00")])
    assert CutoverJournal.open(bench.journal_path).get(hourly.id).step is CutoverStep.ROLLED_BACK


@pytest.mark.parametrize("skew_s", [-50, 0, 50])
def test_a_firing_that_falls_inside_a_handover_is_waited_for(bench, hourly, skew_s):
    bench.tableau.switches.clock_skew_s = skew_s
    for offset_s in (-100, -20, 0, 20):
        for act in (bench.cut_over, lambda: bench.roll_back(hourly)):
            bench.wait(HOUR - bench.now() % HOUR + offset_s)
            act()
            bench.wait(HOUR / 2)
    assert_each_hour_once(bench)
    assert any(line.startswith("Waiting") for line in bench.printed)


@pytest.mark.parametrize(("next_run", "stamps"), HABITS)
def test_either_can_be_interrupted_at_any_step_and_run_again_hours_later(
    bench, hourly, next_run, stamps
):
    bench.timetable.switches.suspended_next_run = next_run
    bench.timetable.switches.stamps_state_changes = stamps
    plan, interruptions = bench.plan(), 0

    def cut_over(procedure):
        procedure.cut_over(plan.model_copy(update={"active": hourly.active}))

    def roll_back(procedure):
        procedure.roll_back(procedure.journal.get(hourly.id))

    for point in range(17):
        for act, ends_active in ((cut_over, False), (roll_back, True)):
            try:
                act(intercepted(bench.procedure(), point, interrupt))
            except Interrupted:
                interruptions += 1
                bench.wait(2 * HOUR)
                act(bench.procedure())
            assert (hourly.active, bench.imported_work().is_cut_over(hourly.id)) == (
                ends_active,
                not ends_active,
            )
            bench.wait(HOUR)
            assert_each_hour_once(bench)
    assert interruptions == 14 + 16, "before and after each of the 7 and the 8 acts"


def test_an_interrupted_cutover_can_be_rolled_back_instead(bench, hourly):
    plan = bench.plan()
    for point in range(2, 14):
        with pytest.raises(Interrupted):
            intercepted(bench.procedure(), point, interrupt).cut_over(plan)
        bench.wait(2 * HOUR)
        if bench.journal_path.exists():
            bench.roll_back(hourly)
        bench.wait(HOUR)
        assert hourly.active
        assert_each_hour_once(bench)


def test_a_process_that_sleeps_through_a_firing_at_any_step_loses_none(bench, hourly):
    bench.timetable.switches.stamps_state_changes = False
    plan = bench.plan()
    for point in range(16):
        intercepted(bench.procedure(), point, lambda: bench.wait(HOUR)).cut_over(plan)
        procedure = intercepted(bench.procedure(), point, lambda: bench.wait(HOUR))
        procedure.roll_back(procedure.journal.get(hourly.id))
        bench.wait(HOUR)
        assert_each_hour_once(bench)


def test_firings_that_tableau_made_before_someone_else_suspended_it_are_not_made_again(
    bench, hourly
):
    with pytest.raises(Interrupted):
        intercepted(bench.procedure(), 3, interrupt).cut_over(bench.plan())
    bench.wait(2 * HOUR)
    bench.timetable.set_active(hourly, False)
    bench.wait(2 * HOUR)

    assert is_under_way(bench.procedure().journal, bench.plan())
    bench.cut_over()

    assert_each_hour_once(bench)
    assert bench.printed[-1].startswith("Firings while this was interrupted: 2.")


@pytest.mark.parametrize("acts", [True, False])
def test_a_lost_reply_is_settled_by_reading_back(bench, hourly, acts):
    for act, ends_active in ((bench.cut_over, False), (lambda: bench.roll_back(hourly), True)):
        bench.tableau.inject(Fault("update_schedule", lose_reply=True, acts=acts))
        act()
        assert hourly.active is ends_active
        bench.wait(HOUR)
    assert_each_hour_once(bench)


@pytest.mark.parametrize("refusal", [{"code": 403004}, {"body": b"<tsResponse/>", "acts": False}])
def test_when_tableau_will_not_change_the_side_that_fired_goes_on(bench, hourly, refusal):
    for act, ends_active in ((bench.cut_over, False), (lambda: bench.roll_back(hourly), True)):
        fault = bench.tableau.inject(Fault("update_schedule", times=math.inf, **refusal))
        with pytest.raises(Conflict):
            act()
        bench.wait(HOUR)
        assert_each_hour_once(bench)
        fault.clear()
        act()
        assert hourly.active is ends_active


def test_a_schedule_that_was_found_suspended_stays_so(bench):
    off = bench.schedule(active=False)
    bench.refresh(off)
    bench.take()
    assert bench.plan().doubts == []
    bench.cut_over()
    bench.wait(86400)
    bench.roll_back(off)
    assert (off.active, bench.tableau.counts["update_schedule"], bench.rig.runs()) == (False, 0, [])


def test_a_rollback_without_the_server_leaves_it_to_be_stopped_later(bench, hourly):
    bench.cut_over()
    bench.roll_back(hourly, with_server=False)
    record = CutoverJournal.open(bench.journal_path).get(hourly.id)
    assert hourly.active
    assert (record.is_open(with_server=False), record.is_open(with_server=True)) == (False, True)

    bench.roll_back(hourly)
    bench.wait(HOUR)
    assert firings(bench) == ([at("01:00")], [])


def test_a_second_journal_cannot_claim_a_schedule(bench, hourly, tmp_path):
    bench.cut_over()
    bench.journal_path = tmp_path / "other.json"
    with pytest.raises(Conflict, match="another journal"):
        bench.cut_over()


def test_each_thing_that_was_made_or_changed_since_is_listed_once(bench, hourly):
    names = ("Changed", "Moved", "Again", "Gone", "Deleted")
    tasks = {name: bench.refresh(hourly, f"Finance/{name}") for name in names}
    bench.take()
    bench.cut_over()
    tasks["Changed"].priority = 9
    bench.timetable.work[tasks["Moved"]] = bench.schedule("Noon", start="12:00:00")
    for name in ("Again", "Gone"):
        bench.timetable.remove(tasks[name])
    bench.timetable.refresh(hourly, tasks["Again"].content)
    bench.refresh(hourly, "Finance/Late")
    bench.change_task("finance/Orders", retries=1)
    bench.edit(Key("task", "finance/Deleted"), None)
    bench.sync()
    record = CutoverJournal.open(bench.journal_path).get(hourly.id)
    plans = {plan.id: plan for plan in bench.preview().plans}
    work = {id: plan.work for id, plan in plans.items()}

    listed = [*changes_in_tableau(record, work), *changes_in_slotwise(record, plans)]

    assert [line.replace("finance: the full refresh of ", "") for line in listed] == [
        "Changed in Tableau: 'Finance/Changed'",
        "Moved to another schedule in Tableau: 'Finance/Moved'",
        "Published again in Tableau: 'Finance/Again'",
        "Gone from Tableau: 'Finance/Gone'",
        "New in Tableau: 'Finance/Late'",
        "Changed in Slotwise, and not in Tableau: finance/Orders",
        "Deleted in Slotwise, and still in Tableau: 'Finance/Deleted'",
    ]


def test_on_cloud_slotwise_fires_only_once_the_manual_steps_are_seen_done(bench):
    bench.tableau.switches.cloud, bench.known_sites = True, ["finance"]
    own = [bench.schedule(inline=True, every_minutes=1440, end="05:00:00") for _ in range(2)]
    tasks = [
        bench.refresh(schedule, f"Finance/{name}") for schedule, name in zip(own, "AB", strict=True)
    ]
    name = "finance daily 05:00"
    assert bench.take().notes == []
    assert bench.names("schedule") == [name]
    assert (bench.plan(name).blockers, bench.plan(name).doubts) == ([], [])

    for task in tasks:
        assert not bench.cut_over(name)
        bench.timetable.remove(task)
    assert [finding.key.split("/")[0] for finding in bench.drift()] == ["neither"]
    assert bench.cut_over(name)
    bench.wait(86400)

    assert (len(bench.rig.runs()), bench.tableau.jobs(), bench.drift()) == (2, [], [])
    (record,) = CutoverJournal.open(bench.journal_path).contents.schedules.values()
    assert (len(record.work), record.format_times()) == (2, "daily at 05:00 (UTC)")
    assert bench.read().notes == []
