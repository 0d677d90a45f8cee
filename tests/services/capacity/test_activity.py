"""The timeline, the queue and usage, mostly on stored state with no engine."""

from contextlib import closing

import pytest

from slotwise.core.model.clock import HOUR
from slotwise.core.model.jobs import JobState, RemoteJob
from slotwise.core.model.refusals import NotFound
from slotwise.core.model.state import EnvironmentState, UsageBucket
from slotwise.core.model.status import Status
from slotwise.services.access import Caller, Role
from slotwise.services.backend import Backend
from slotwise.services.capacity import environments, hours, queue, timeline
from slotwise.services.operations import metrics
from tests.support.rig import Rig, at, extract, tableau

ADMIN = Caller("root", is_admin=True)
ANN = Caller("ann", roles={"fin": Role.MEMBER})
VIEWER = Caller("vic", roles={"fin": Role.VIEWER})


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


def test_a_running_job_counts_on_each_day_that_it_ran_and_once_after_it_ends(database):
    def hours_by_day():
        [[fin]] = [it.sites for it in hours.list_hours(backend, ADMIN, "fin", None, 1)]
        return fin.hours_by_day[-4:]

    rig = Rig(database, at("13:00"))  # 22:00 in Tokyo
    prod = tableau(limits={"reset_timezone": "Asia/Tokyo"}, poll_every="1h")
    rig.apply({"fin/long": extract()}, prod=prod)
    rig.world.takes_s["fin/long"] = 54 * HOUR
    rig.trigger("fin/long")
    with closing(Backend(database)) as backend:
        rig.wait(53 * HOUR)
        assert hours_by_day() == [2, 24, 24, 3]
        rig.wait(2 * HOUR)
        assert hours_by_day() == [2, 24, 24, 4]


def test_a_failed_attempt_stays_failed_while_its_run_waits_and_once_it_is_cancelled(database):
    def statuses():
        [line] = timeline.list_timelines(backend, ADMIN, None, 1)
        return [bar.status for bar in line.bars]

    rig = Rig(database)
    rig.apply({"fin/load": extract(retries=1, retry_delay="30m")})
    rig.world.outcomes["fin/load"] = [JobState.FAILED]
    run = rig.trigger("fin/load")
    with closing(Backend(database)) as backend:
        rig.wait(300)
        assert statuses() == ["failed"]
        rig.cancel(run)
        assert statuses() == ["failed"]


def test_an_external_job_keeps_its_bar_after_it_ends(database):
    rig = Rig(database)
    rig.world.add("fin/Margins", takes_s=600)
    rig.apply({"fin/load": extract()})
    rig.wait(1800)
    with closing(Backend(database)) as backend:
        [line] = timeline.list_timelines(backend, ADMIN, None, 1)
    [bar] = line.bars
    assert bar.outside and 600 <= bar.end - bar.start <= 900  # the next survey finds it gone
