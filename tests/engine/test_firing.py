from slotwise.core.model.clock import DAY, HOUR
from slotwise.engine.engine import FIRING_BATCH
from tests.support.rig import at, extract, tableau

TASK = "finance/orders"


def scheduled(rig, pattern, **keys):
    rig.apply({TASK: extract("Orders", schedule="s", **keys)}, schedules={"s": pattern})


def dues(rig):
    return [run.due_at for run in rig.runs(TASK)]


def test_a_schedule_fires_once_at_each_of_its_times(rig):
    scheduled(rig, {"daily": "05:00"})
    rig.wait(2 * DAY)
    assert dues(rig) == [at("05:00"), at("05:00") + DAY]
    assert [(run.trigger, run.started_at) for run in rig.runs()] == [
        ("schedule", due_at) for due_at in dues(rig)
    ]
    assert rig.states() == ["succeeded"] * 2


def test_a_restart_inside_the_repeated_hour_does_not_fire_again(rig):
    rig.until("2027-11-07 00:00")
    scheduled(rig, {"daily": "01:30", "timezone": "America/New_York"})
    rig.until("2027-11-07 06:00")
    rig.restart()
    rig.until("2027-11-07 12:00")
    assert dues(rig) == [at("2027-11-07 05:30")]


def test_a_schedule_enabled_in_the_afternoon_waits_for_tomorrow(rig):
    scheduled(rig, {"daily": "05:00", "enabled": False})
    rig.until("14:00")
    scheduled(rig, {"daily": "05:00"})
    rig.wait(DAY)
    assert dues(rig) == [at("05:00") + DAY]


def test_edits_around_a_firing_through_two_nodes_make_one_run(rig):
    scheduled(rig, {"daily": "05:00"})
    for node, when, zone in (
        ("b", "04:59:59", "Etc/UTC"),
        ("a", "05:00", "UTC"),
        ("b", "05:01", "GMT"),
    ):
        rig.until(when)
        rig.restart(node=node)
        scheduled(rig, {"daily": "05:00", "timezone": zone})
    rig.until("23:00")
    assert dues(rig) == [at("05:00")]


def test_a_task_deleted_and_made_again_at_its_firing_does_not_fire_twice(rig):
    scheduled(rig, {"daily": "05:00"})
    rig.until("05:00")
    rig.apply({"finance/other": extract()})
    scheduled(rig, {"daily": "05:00"})
    rig.until("23:00")
    assert dues(rig) == [at("05:00")]


def test_a_firing_due_before_an_edit_follows_the_old_definition(rig):
    scheduled(rig, {"daily": "05:00"})
    rig.switch(off=True)
    rig.until("05:02")
    scheduled(rig, {"daily": "04:00"})
    rig.switch(off=False)
    rig.wait(DAY)
    assert dues(rig) == [at("05:00"), at("04:00") + DAY]


def test_a_clock_jumped_does_not_repeat_a_firing(rig):
    scheduled(rig, {"daily": "05:00"})
    rig.until("05:10")
    rig.restart(at=at("04:50"))
    rig.until("06:00")
    assert dues(rig) == [at("05:00")]


def test_a_firing_five_minutes_late_is_simply_late(rig):
    scheduled(rig, {"every": "1h"})
    rig.crash(until=at("01:05"))
    assert [(run.trigger, run.status) for run in rig.runs()] == [("schedule", "running")]


def test_a_firing_under_an_hour_old_is_caught_up_if_the_next_is_far_off(rig):
    scheduled(rig, {"daily": "05:00"})
    rig.crash(until=at("05:50") + DAY)
    missed, caught = rig.runs()
    assert (rig.state(missed), missed.due_at) == ("skipped:missed", at("05:00"))
    assert (caught.trigger, caught.due_at) == ("catch_up", at("05:00") + DAY)
    assert rig.notices() == [("missed", TASK)]


def test_a_firing_is_missed_if_it_is_too_old_or_the_next_is_near(rig):
    tasks = {"a/old": extract(schedule="daily"), "a/near": extract(schedule="often")}
    rig.apply(tasks, schedules={"daily": {"daily": "05:00"}, "often": {"every": "3h"}})
    rig.crash(until=at("06:10"))
    assert rig.states() == ["skipped:missed"] * 2
    assert rig.world.started() == []


def test_a_schedule_sets_its_own_catch_up(rig):
    scheduled(rig, {"every": "3h", "catch_up": {"within": "2h", "unless_next_within": "30m"}})
    rig.crash(until=at("04:30"))
    assert [run.trigger for run in rig.runs()] == ["catch_up"]


def test_a_weekend_of_downtime_does_not_cost_the_month_end(rig):
    scheduled(rig, {"monthly": "18:00", "days": ["last"]})
    rig.crash(until=at("2027-02-03 09:00"))
    assert [(run.trigger, run.due_at) for run in rig.runs()] == [
        ("catch_up", at("2027-01-31 18:00"))
    ]


def test_a_day_of_twenty_five_hours_does_not_make_daily_work_rare(rig):
    rig.until("2027-10-30 00:00")
    scheduled(rig, {"daily": "05:00", "timezone": "Europe/Berlin"})
    rig.crash(until=at("2027-10-30 09:00"))
    assert rig.states() == ["skipped:missed"]


def test_a_month_of_downtime_leaves_one_record_for_each_task(rig):
    names = [f"site{n % 7}/task{n}" for n in range(300)]
    rig.apply({name: extract(schedule="s") for name in names}, schedules={"s": {"every": "15m"}})
    rig.crash(until=rig.now + 30 * DAY + 600)
    runs = rig.runs()
    assert sorted(run.name for run in runs) == sorted(names)
    assert {(run.reason, run.firings) for run in runs} == {("missed", 30 * 96)}
    assert "2,880 firings" in runs[0].detail
    assert rig.world.started() == []


def test_firings_while_paused_fold_into_the_one_run_that_waits(rig):
    rig.until("04:05")
    scheduled(rig, {"every": "10m"})
    rig.pause("site", "finance")
    rig.until("09:05")
    first, *rest = rig.runs()
    assert rig.state(first) == "queued:paused"
    assert [run.coalesced_into for run in rest] == [first.id] * 29
    assert len({run.due_at for run in rest}) == 29
    rig.resume("site", "finance")
    assert rig.world.started() == [TASK]


def test_the_best_run_goes_first_when_more_are_due_than_one_commit_takes(rig, monkeypatch):
    monkeypatch.setattr("slotwise.engine.engine.FIRING_BATCH", FIRING_BATCH // 400)
    tasks = {f"a/task{n:02}": extract(schedule="s", priority=90 - n) for n in range(20)}
    rig.apply(tasks, schedules={"s": {"daily": "05:00"}}, prod=tableau(slots=1))
    rig.until("05:00")
    assert rig.world.started() == ["a/task19"]


def test_firings_while_switched_off_are_judged_when_it_is_switched_on(rig):
    scheduled(rig, {"every": "1h"})
    rig.switch(off=True)
    rig.wait(3.5 * HOUR)
    assert rig.runs() == []
    rig.switch(off=False)
    assert [(rig.state(run), run.firings) for run in rig.runs()] == [("skipped:missed", 3)]


def test_an_environment_turned_off_fires_nothing_until_it_is_turned_on(rig):
    def apply(enabled):
        tasks, schedules = {TASK: extract("Orders", schedule="s")}, {"s": {"daily": "05:00"}}
        rig.apply(tasks, schedules=schedules, prod=tableau(enabled=enabled))

    apply(enabled=False)
    rig.until("05:30")
    assert rig.runs() == []
    apply(enabled=True)
    assert [run.trigger for run in rig.runs()] == ["catch_up"]
