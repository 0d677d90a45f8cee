import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from tests.support.rig import at, extract, tableau

TASKS = {f"a/t{n}": extract(f"Source {n}") for n in range(4)}


def limited(rig, tasks=TASKS, slots=8, schedules=None, reset_timezone="UTC", **default):
    limits = {"default": default, "reset_timezone": reset_timezone}
    rig.apply(tasks, prod=tableau(slots, limits=limits, poll_every="1h"), schedules=schedules)


def test_each_kind_has_its_own_limit_and_a_site_may_have_an_exception(rig):
    tasks = {
        **{f"{site}/e{n}": extract() for site in "ab" for n in range(3)},
        **{f"a/f{n}": {"environment": "prod", "flow": f"Flow {n}"} for n in range(3)},
    }
    limits = {
        "default": {"concurrent": {"extract": 1, "flow": 2}},
        "sites": {"b": {"concurrent": {"extract": 3}}},
    }
    rig.apply(tasks, prod=tableau(limits=limits))
    rig.trigger(*tasks)
    assert rig.world.started() == ["a/e0", "b/e0", "b/e1", "b/e2", "a/f0", "a/f1"]


def test_jobs_still_pending_in_the_environment_count_against_the_limit(rig):
    limited(rig, concurrent={"extract": 2})
    rig.world.pending_s.update(dict.fromkeys(TASKS, HOUR))
    rig.trigger(*TASKS)
    rig.wait(30 * MINUTE)
    assert rig.states() == ["running"] * 2 + ["queued:site_limit"] * 2


def test_a_changed_limit_applies_at_once_and_stops_nothing(rig):
    limited(rig, concurrent={"extract": 1})
    rig.trigger(*TASKS)
    limited(rig, concurrent={"extract": 3})
    assert len(rig.world.started()) == 3
    limited(rig, concurrent={"extract": 1})
    assert rig.states() == ["running"] * 3 + ["queued:site_limit"]


def test_running_time_counts_as_it_passes_and_is_split_at_the_reset(rig):
    limited(rig, daily_hours=10, reset_timezone="Asia/Kathmandu")  # midnight is 18:15 UTC
    rig.until("17:15")
    rig.world.takes_s["a/t0"] = 3 * HOUR
    rig.world.outcomes["a/t0"] = [JobState.FAILED]
    rig.trigger("a/t0")
    rig.until("17:45")
    assert rig.used_s("a") == 30 * MINUTE
    rig.until("23:00")
    assert rig.used_s("a") == 2 * HOUR
    assert rig.board().queues["prod"].usage.last_day_s("a", rig.now) == 3 * HOUR


def test_used_hours_let_running_jobs_finish_and_cancel_the_rest_until_the_reset(rig):
    limited(rig, slots=2, daily_hours=1)
    rig.world.takes_s.update(dict.fromkeys(TASKS, HOUR))
    ids = rig.trigger(*TASKS)
    rig.until("00:28")
    assert rig.notices() == [("hours_low", "a")]
    rig.until("02:00")
    assert rig.states() == ["succeeded"] * 2 + ["cancelled:daily_limit"] * 2
    assert rig.run(ids[2]).ended_at == pytest.approx(at("00:30"), abs=0.01)
    assert "has used 1.0 of its 1 daily hours" in rig.why(ids[2]).sentence
    rig.restart()
    assert rig.state(rig.run_now("a/t0")) == "cancelled:daily_limit"
    assert [cause for cause, _ in rig.notices()] == ["hours_low", "hours_used"] + [
        "daily_limit"
    ] * 3
    rig.wait(DAY)
    assert rig.state(rig.trigger("a/t0")) == "running"


def test_raising_the_hours_lets_work_start_again(rig):
    limited(rig, daily_hours=1)
    rig.world.takes_s["a/t0"] = HOUR
    rig.trigger("a/t0")
    rig.wait(2 * HOUR)
    limited(rig, daily_hours=2)
    assert rig.state(rig.trigger("a/t1")) == "running"


def test_rare_work_cancelled_at_the_limit_is_queued_again_at_the_reset(rig):
    tasks = {**TASKS, "a/weekly": extract(schedule="w"), "a/daily": extract(schedule="d")}
    schedules = {"w": {"weekly": "05:00", "days": ["mon"]}, "d": {"daily": "05:00"}}
    limited(rig, tasks, schedules=schedules, daily_hours=1)
    rig.world.takes_s["a/t0"] = HOUR
    rig.trigger("a/t0")
    rig.until("12:00")
    rig.restart()
    rig.until(at("01:00") + DAY)
    lost, again = rig.runs("a/weekly")
    assert (again.trigger, again.status, again.retry_of) == ("catch_up", "succeeded", lost.id)
    assert (again.queued_at, again.due_at) == (at("00:00") + DAY, at("05:00"))
    assert rig.states("a/daily") == ["cancelled:daily_limit"]


def test_jobs_that_ended_while_slotwise_was_down_are_charged_only_their_true_time(rig):
    limited(rig, slots=2, daily_hours=2)
    rig.trigger(*TASKS)
    rig.world.poll_fault = TimeoutError()  # so the first step is made before any news of them
    rig.crash(until=at("10:00"))
    rig.world.poll_fault = None
    rig.until("12:00")
    assert rig.states() == ["succeeded"] * 4
    assert rig.used_s("a") == 4 * MINUTE


def test_a_run_expires_after_twelve_hours_and_says_what_held_it_back(rig):
    limited(rig, slots=1)
    rig.world.takes_s["a/t0"] = DAY
    _, waiting = rig.trigger("a/t0", "a/t1")
    rig.wait(13 * HOUR)
    assert (rig.state(waiting), rig.run(waiting).ended_at) == ("cancelled:expired", at("12:00"))
    assert "1 of 1 slots" in rig.why(waiting).sentence
    assert rig.notices() == [("overdue", "a/t0"), ("expired", "a/t1")]


@pytest.mark.parametrize("how", ["paused", "switched off", "down"])
def test_time_in_which_it_could_not_start_does_not_count_towards_expiry(rig, how):
    limited(rig, slots=1)
    rig.world.takes_s["a/t0"] = 3 * DAY
    _, waiting = rig.trigger("a/t0", "a/t1")
    rig.until("02:00")
    if how == "paused":
        rig.pause("environment", "prod")
        rig.until("07:00")
        rig.resume("environment", "prod")
    elif how == "switched off":
        rig.switch(off=True)
        assert rig.state(waiting) == "queued:switched_off"
        rig.until("07:00")
        rig.switch(off=False)
    else:
        rig.crash(until=at("07:00"))
    rig.wait(DAY)
    assert rig.run(waiting).ended_at == at("17:00")


def test_a_run_begun_before_the_firing_does_not_stand_in_for_it_at_the_reset(rig):
    tasks = {"a/rare": extract(schedule="w")}
    limited(rig, tasks, schedules={"w": {"weekly": "02:00", "days": ["mon"]}}, daily_hours=1)
    rig.world.takes_s["a/rare"] = 3 * HOUR
    rig.trigger("a/rare")
    rig.wait(2 * DAY)
    assert rig.states() == ["succeeded", "cancelled:daily_limit", "succeeded"]
