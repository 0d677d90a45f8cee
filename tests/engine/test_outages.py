from itertools import pairwise

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.executors.protocol import Throttled
from tests.support.rig import at, extract, tableau

TASKS = {f"a/t{n}": extract(priority=90 - n) for n in range(6)}


def test_held_runs_start_in_order_and_within_limits_when_it_answers(rig):
    rig.apply(TASKS, prod=tableau(limits={"default": {"concurrent": {"extract": 2}}}))
    rig.world.is_down = True
    ids = rig.trigger(*TASKS)
    rig.wait(13 * HOUR)
    assert rig.states() == ["held:server_down"] * 6
    assert rig.why(ids[0]).sentence == "prod has been unreachable since 2027-01-04 00:00:00 UTC."
    rig.world.is_down = False
    rig.wait(15)
    assert rig.world.started() == ["a/t5", "a/t4"]
    rig.wait(HOUR)
    assert rig.states() == ["succeeded"] * 6
    assert rig.notices() == [("environment_down", "prod"), ("environment_up", "prod")]


def test_one_probe_backs_off_to_fifteen_seconds_and_outlasts_a_restart(rig):
    rig.apply(TASKS)
    rig.world.is_down = True
    rig.trigger(*TASKS)
    rig.wait(MINUTE)
    assert [b - a for a, b in pairwise(sorted(set(rig.world.probes)))] == [1, 2, 4, 8, 15, 15, 15]
    rig.restart()
    rig.world.is_down = False
    rig.wait(15)
    assert rig.states() == ["running"] * 6


def test_a_blip_tells_nobody(rig):
    rig.apply(TASKS)
    rig.world.is_down = True
    rig.trigger("a/t0")
    rig.wait(10)
    rig.world.is_down = False
    rig.wait(HOUR)
    assert (rig.states(), rig.notices()) == (["succeeded"], [])


def test_run_now_is_neither_held_nor_coalesced(rig):
    rig.apply(TASKS)
    rig.world.is_down = True
    assert rig.state(rig.run_now("a/t0")) == "failed:start_failed"
    held = rig.trigger("a/t1")
    for _ in range(6):
        assert rig.state(rig.run_now("a/t1")) == "failed:start_failed"
    assert rig.state(held) == "held:server_down"
    assert rig.board().task_state("a/t1").suspended_at is None


def test_a_long_held_firing_is_skipped_only_if_the_next_is_near_and_nobody_else_asked(rig):
    tasks = {"a/hourly": "h", "a/asked": "h", "a/daily": "d"}
    schedules = {"h": {"every": "1h"}, "d": {"daily": "01:00"}}
    rig.apply({name: extract(schedule=s) for name, s in tasks.items()}, schedules=schedules)
    rig.world.is_down = True
    rig.until("03:10")
    rig.trigger("a/asked")
    rig.until("03:30")
    rig.world.is_down = False
    rig.until("03:50")
    assert rig.states("a/hourly") == ["skipped:server_down", "coalesced", "coalesced"]
    assert sorted(rig.world.started()) == ["a/asked", "a/daily"]


def test_running_jobs_keep_their_slots_through_an_outage_and_use_no_hours_up(rig):
    rig.apply(TASKS, prod=tableau(slots=2, limits={"default": {"daily_hours": 1}}))
    rig.trigger("a/t0", "a/t1", "a/t2")
    rig.world.is_down = True
    rig.until("05:00")
    assert rig.states() == ["held:server_down"] + ["running:unconfirmed"] * 2
    rig.world.is_down = False
    rig.until("06:00")
    assert (rig.states(), rig.used_s("a")) == (["succeeded"] * 3, 3 * MINUTE)


def test_throttling_stops_one_site_for_as_long_as_asked_and_spends_no_attempt(rig):
    rig.apply({"a/t": extract(), "b/t": extract()})
    rig.world.start_faults["a/t"] = [Throttled("429", 29 * MINUTE)]
    slowed = rig.trigger("a/t")
    rig.restart()
    assert (rig.state(slowed), rig.state(rig.trigger("b/t"))) == ("queued:throttled", "running")
    rig.wait(DAY)
    run = rig.run(slowed)
    assert (run.status, run.started_at, len(run.attempts)) == ("succeeded", at("00:29"), 1)
