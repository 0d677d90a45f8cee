"""`starts_per_hour` is a constraint, so the forecast knows it and a takeover keeps its count."""

import pytest

from slotwise.core.model.clock import HOUR, MINUTE
from slotwise.core.model.status import Trigger
from slotwise.executors.protocol import Duplicate, Refused, Throttled, Unanswered, Unreachable
from slotwise.replay.forecast import forecast
from slotwise.store.cluster.requests import Start
from tests.support.rig import at, extract, tableau
from tests.support.scripted_environment import LOSE_REPLY

SIX = [f"a/t{n}" for n in range(6)]
NIGHTLY = {"nightly": {"daily": "05:00"}}


def limit(rig, per_hour, names=SIX, **keys):
    rig.apply({name: extract() for name in names}, prod=tableau(starts_per_hour=per_hour, **keys))


def minutes_of_starts(rig):
    return [(job.created_at - at("00:00")) / MINUTE for job in rig.world.jobs]


def test_six_refreshes_at_two_an_hour_are_forecast_over_two_hours_and_then_start_so(rig):
    tasks = {name: extract(schedule="nightly") for name in SIX}
    rig.apply(tasks, schedules=NIGHTLY, prod=tableau(starts_per_hour=2))
    times = [at(time) for time in ("05:00", "05:00", "06:00", "06:00", "07:00", "07:00")]
    assert [run.start for run in forecast(rig.board(), 12 * HOUR).runs] == times
    rig.until("05:30")
    assert [run.start for run in forecast(rig.board(), 12 * HOUR).runs] == times[2:]
    why = rig.why(rig.runs()[-1].id)
    assert why.reason == "throttled"
    assert (
        why.sentence == "prod takes no more starts from a for 30m, as it may have 2 starts an hour."
    )
    rig.until("08:00")
    assert [run.started_at for run in rig.runs()] == times


@pytest.mark.parametrize("takes_s", [MINUTE, 3 * HOUR], ids=["ended", "running"])
def test_the_count_survives_a_takeover(rig, takes_s):
    limit(rig, 2)
    rig.world.takes_s.update(dict.fromkeys(SIX, takes_s))
    rig.trigger(*SIX)
    for _ in range(9):
        rig.wait(15 * MINUTE)
        rig.restart(node="b")
    assert minutes_of_starts(rig) == [0, 0, 60, 60, 120, 120]


def test_the_count_is_for_each_tableau_site_and_holds_no_other(rig):
    sites = {"b": {"content_url": "A"}, "c": {"content_url": ""}}
    names = ["a/t", "b/t", "c/t", "default/t", "d/t"]
    limit(rig, 1, names, sites=sites)
    rig.trigger(*names)
    assert rig.world.started() == ["a/t", "c/t", "d/t"]
    rig.wait(HOUR)
    assert rig.world.started()[3:] == ["b/t", "default/t"]


@pytest.mark.parametrize(
    "fault",
    [
        Refused("no such content"),
        Unreachable("no route"),
        Throttled("slow down", 5),
        Duplicate("busy", None, same_work=False),
    ],
    ids=lambda fault: type(fault).__name__,
)
def test_a_start_that_certainly_did_nothing_does_not_count(rig, fault):
    limit(rig, 1)
    rig.world.start_faults["a/t0"] = [fault]
    rig.trigger("a/t0", "a/t1")
    rig.wait(30 * MINUTE)
    assert len(rig.world.jobs) == 1


@pytest.mark.parametrize(("fault", "jobs"), [(Unanswered("timed out"), 0), (LOSE_REPLY, 1)])
def test_a_start_with_no_reply_counts(rig, fault, jobs):
    limit(rig, 1)
    rig.world.start_faults["a/t0"] = [fault]
    rig.trigger("a/t0", "a/t1")
    rig.wait(59 * MINUTE)
    assert len(rig.world.jobs) == jobs
    rig.wait(2 * MINUTE)
    assert len(rig.world.jobs) == jobs + 1


def test_the_hour_runs_from_when_a_slow_start_arrived(rig):
    limit(rig, 1)
    start = rig.world.start

    def start_slowly(attempt, may_send):
        rig.world.start, rig.now = start, rig.now + 30
        return start(attempt, may_send)

    rig.world.start = start_slowly
    rig.trigger("a/t0", "a/t1")
    rig.wait(2 * HOUR)
    assert minutes_of_starts(rig) == [0.5, 60.5]


def test_a_start_that_is_released_before_its_reply_counts(rig):
    limit(rig, 1)
    rig.post(Start(("a/t0", "a/t1"), Trigger.API))
    rig.make(rig.engine.step(rig.now))
    rig.cancel(1, release=True)
    rig.wait(2 * HOUR)
    assert minutes_of_starts(rig) == [0, 60]


@pytest.mark.parametrize(("down_minutes", "next_minute"), [(50, 60), (180, 180)])
def test_a_start_that_a_later_leader_finds_counts_from_its_own_time(rig, down_minutes, next_minute):
    limit(rig, 1)
    rig.post(Start(("a/t0", "a/t1"), Trigger.API))
    rig.make(rig.engine.step(rig.now))
    rig.crash(until=rig.now + down_minutes * MINUTE)
    rig.wait(2 * HOUR)
    assert minutes_of_starts(rig) == [0, next_minute]


def test_following_someone_elses_job_is_no_start(rig):
    limit(rig, 1)
    theirs = rig.world.add("a/t0", takes_s=50 * MINUTE)
    start = rig.world.start

    def refuse_as_duplicate(attempt, may_send):
        rig.world.start = start
        raise Duplicate("busy", theirs.status(attempt.id, rig.now), same_work=True)

    rig.world.start = refuse_as_duplicate
    rig.trigger("a/t0", "a/t1")
    assert rig.world.started() == ["a/t1"]


def test_raising_the_limit_starts_more_at_once(rig):
    limit(rig, 1)
    rig.trigger(*SIX)
    rig.wait(10 * MINUTE)
    limit(rig, 3)
    assert minutes_of_starts(rig) == [0, 10, 10]


@pytest.mark.parametrize("by_s", [-5 * HOUR, 5 * HOUR])
def test_a_jump_of_the_clock_neither_lengthens_nor_shortens_the_hour(rig, by_s):
    limit(rig, 1)
    rig.trigger("a/t0", "a/t1")
    rig.wait(10 * MINUTE)
    rig.set_clock(by_s)
    rig.settle()
    rig.wait(2 * HOUR)
    first, second = minutes_of_starts(rig)
    assert second - first == 60
