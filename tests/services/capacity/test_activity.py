"""The timeline, the queue, usage and advice, on stored state with no engine."""

import pytest

from slotwise.core.model.clock import DAY, HOUR
from slotwise.core.model.jobs import RemoteJob
from slotwise.core.model.refusals import NotFound
from slotwise.core.model.state import EnvironmentState, UsageBucket
from slotwise.core.model.status import Reason, Status
from slotwise.services.access import Caller, Role
from slotwise.services.capacity import advice, environments, hours, queue, timeline
from slotwise.services.operations import metrics

ADMIN = Caller("root", is_admin=True)
ANN = Caller("ann", roles={"fin": Role.MEMBER})
VIEWER = Caller("vic", roles={"fin": Role.VIEWER})
OUT_OF_HOURS = {"status": Status.CANCELLED, "reason": Reason.DAILY_LIMIT}


def test_each_bar_takes_the_first_free_lane(scenario):
    scenario.run("fin/ann", 9 * HOUR, 9 * HOUR, 8 * HOUR)
    scenario.run("fin/ann", 900, 900, 600)
    scenario.run("fin/bob", 900, 800, 100, status=Status.FAILED)
    scenario.run("hr/payroll", 900, 600)
    [line] = timeline.list_timelines(scenario.save(), ADMIN, None, 3)
    assert [(bar.name, bar.lane, bar.status) for bar in line.bars] == [
        ("fin/ann", 0, "succeeded"),
        ("fin/bob", 1, "failed"),
        ("hr/payroll", 0, "running"),
    ]
    assert (line.lanes, line.bars[-1].end) == (2, None)


def test_a_wide_environment_gets_a_count_of_busy_slots_instead_of_bars(scenario):
    scenario.run("fin/ann", 1800, 1800, 900)
    scenario.run("fin/bob", 1200, 1200)
    [line] = timeline.list_timelines(scenario.save(slots=1000), ADMIN, None, 1)
    assert line.bars is None
    assert line.busy == [0] * 59 + [1] * 20 + [2] * 10 + [1] * 31


def test_a_timeline_cut_short_starts_where_it_is_complete(scenario, monkeypatch):
    monkeypatch.setattr(timeline, "MAX_ENDED_RUNS", 2)
    for ago in (900, 600, 300):
        scenario.run("fin/ann", ago, ago, ago - 100)
    [line] = timeline.list_timelines(scenario.save(), ADMIN, None, 3)
    assert line.since == scenario.now - 500


def test_a_member_sees_the_work_of_others_only_as_places(scenario):
    scenario.run("hr/payroll", 900, 900)
    for name, ago in (("hr/payroll", 500), ("fin/bob", 400), ("fin/ann", 300)):
        scenario.run(name, ago)
    job = RemoteJob("j", None, "Margins", scenario.now - 60, scenario.now - 50)
    scenario.changes.environments["etl"] = EnvironmentState("etl", outside_jobs={"fin": (job,)})
    backend = scenario.save(policy="fifo")

    [line], [seen] = (
        timeline.list_timelines(backend, ANN, None, 1),
        queue.list_queues(backend, ANN, None, 9),
    )
    assert [(it.place, it.run.name) for it in seen.in_line] == [(3, "fin/ann")]
    assert (seen.running, seen.outside_running, seen.waiting) == (1, 1, 3)
    assert [(bar.outside, bar.run_id, bar.status) for bar in line.bars] == [
        (False, None, None),
        (True, None, None),
    ]
    shown = line.model_dump_json() + seen.model_dump_json()
    assert not any(word in shown for word in ("hr/", "payroll", "bob", "Margins"))

    [seen] = queue.list_queues(backend, VIEWER, "fin", 1)
    assert [(it.place, it.run.name) for it in seen.in_line] == [(2, "fin/bob")]
    assert ([job.name for job in seen.outside], seen.waiting_seen) == (["fin/Margins"], 2)
    with pytest.raises(NotFound):
        queue.list_queues(backend, VIEWER, "hr", 1)


def test_hours_are_split_at_midnight_in_the_reset_zone(scenario):
    midnight_in_tokyo = int(scenario.now - 21 * HOUR)
    scenario.changes.usage_s = {
        UsageBucket("etl", "fin", midnight_in_tokyo - 900): 2 * HOUR,
        UsageBucket("etl", "fin", midnight_in_tokyo): HOUR,
        UsageBucket("etl", "hr", midnight_in_tokyo): 5 * HOUR,
    }
    scenario.run("fin/ann", 1800, 1800)
    limits = {
        "reset_timezone": "Asia/Tokyo",
        "default": {"daily_hours": 9, "concurrent": {"command": 1}},
        "sites": {"fin": {"daily_hours": 4}},
    }
    backend = scenario.save(limits=limits)
    [[fin]] = [it.sites for it in hours.list_hours(backend, ANN, None, None, 25)]
    assert fin.hours_by_day == [0] * 12 + [2, 1.5]
    assert (fin.limits.daily_hours, fin.limits.concurrent) == (4, {"command": 1})
    assert fin.custom == ["daily_hours"]
    [after_fin] = hours.list_hours(backend, ADMIN, None, "fin", 25)
    assert [it.site for it in after_fin.sites] == ["hr"]


def test_the_usage_the_hours_and_the_metrics_give_the_same_figures(scenario):
    scenario.changes.usage_s = {UsageBucket("etl", "fin", int(scenario.now - 2 * HOUR)): HOUR}
    scenario.run("fin/ann", 1800, 1800)
    scenario.run("fin/bob", 60)
    backend = scenario.save()
    [usage] = environments.list_usage(backend, ADMIN, "fin")
    [[fin]] = [it.sites for it in hours.list_hours(backend, ADMIN, "fin", None, 1)]
    gauges = {it.name: it.values.get(("etl", "fin")) for it in metrics.gauges(backend, ADMIN, "")}
    assert usage.hours_since_reset == fin.hours_by_day[-1] == gauges["site_hours_used"] == 1.5
    assert usage.running == fin.running == {"command": gauges["site_slots_used"]} == {"command": 1}
    assert usage.waiting == gauges["site_queue_depth"] == 1


def test_advice_names_a_site_cancelled_early_and_a_kind_that_always_waits(scenario):
    for days in (9, 3, 2, 1):
        ago = days * DAY + 2 * HOUR
        scenario.run("hr/payroll", ago + HOUR, ago + HOUR, ago)
        scenario.run("hr/payroll", ago, ended=ago, **OUT_OF_HOURS)
    scenario.run("fin/ann", DAY, ended=DAY, **OUT_OF_HOURS)  # once is too rare for advice
    for _ in range(10):
        scenario.run("fin/bob", 900, 300, 200)
    backend = scenario.save(limits={"default": {"daily_hours": 1, "concurrent": {"command": 1}}})

    early, waits = advice.advise(backend, ADMIN, None)
    assert early.finding == (
        "hr ran out of hours on 3 days of the last week, usually by 10:00 UTC, "
        "and 3 runs were cancelled."
    )
    assert "hr/payroll, with 100%" in early.mend
    assert waits.finding == "10 of 10 command runs of fin waited over 5m; the median wait was 10m."
    assert "It may run 1 at once, on 2 slots" in waits.mend
    assert advice.advise(backend, VIEWER, None) == [waits]
    assert advice.advise(backend, ANN, None) == []


def test_the_heaviest_task_is_the_one_that_ran_longest_and_not_the_one_left_pending(scenario):
    for days in (3, 2, 1):
        scenario.run("fin/ann", days * DAY, ended=DAY * days, **OUT_OF_HOURS)
    scenario.run("fin/ann", 2 * HOUR, 2 * HOUR, 0).attempt.began_at = scenario.now - 600
    scenario.run("fin/bob", 1800, 1800, 0)
    [found] = advice.advise(scenario.save(limits={"default": {"daily_hours": 1}}), ADMIN, None)
    assert found.mend.endswith("The heaviest task is fin/bob, with 75% of the time.")
