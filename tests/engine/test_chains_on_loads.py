"""Chains with no schedule that run on loads."""

from dataclasses import replace

import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from slotwise.executors.protocol import Duplicate
from tests.support.loads import command, set_up, starts
from tests.support.rig import at, extract, tableau


def begin(rig, *steps, more=None, **sections):
    tasks = {"a/refresh": extract(reads="erp"), "a/command": command(), "a/hog": extract()}
    chain = {"steps": list(steps), "reads": "dw/orders", "when": "any_loaded", "settle": 0}
    set_up(rig, tasks | (more or {}), chains={"a/c": chain}, **sections)


@pytest.mark.parametrize("restarts", [False, True])
def test_it_is_tried_again_from_the_refresh_that_failed(rig, restarts):
    begin(rig, "command", "refresh")
    rig.world.outcomes["a/refresh"] = [JobState.FAILED] * 2
    rig.loaded("dw/orders")
    rig.wait(4 * MINUTE)
    if restarts:
        rig.restart()
    rig.wait(DAY)
    assert rig.states("a/c") == ["failed:error", "failed:error", "succeeded"]
    assert rig.states("a/command") == ["succeeded"]


def test_a_new_load_runs_it_from_the_start(rig):
    begin(rig, "command", "refresh")
    rig.world.outcomes["a/refresh"] = [JobState.FAILED]
    rig.loaded("dw/orders")
    rig.until("00:04")
    rig.loaded("dw/orders")
    rig.wait(DAY)
    assert starts(rig, "a/command") == ["00:00", "00:04"]


def test_a_command_that_failed_is_repeated_only_by_a_person_or_a_load(rig):
    begin(rig, "refresh", "command")
    rig.worlds["etl"].outcomes["a/command"] = [JobState.FAILED]
    rig.loaded("dw/orders")
    rig.wait(DAY)
    assert rig.states("a/c") == ["failed:error"]
    rig.retry(rig.runs("a/c")[0].id)
    rig.wait(DAY)
    assert (rig.states("a/c")[1:], rig.states("a/refresh")) == (["succeeded"], ["succeeded"])


def test_after_the_daily_limit_it_goes_on_at_the_reset(rig):
    begin(rig, "command", "refresh", prod=tableau(limits={"default": {"daily_hours": 1}}))
    rig.world.takes_s["a/hog"] = HOUR
    rig.trigger("a/hog")
    rig.until("02:00")
    rig.loaded("dw/orders")
    rig.wait(DAY)
    assert starts(rig, "a/command") == ["02:00"]
    assert rig.runs("a/refresh")[-1].started_at == at("00:00") + DAY


def test_a_suspended_step_slows_it_until_that_step_is_resumed(rig):
    begin(rig, "refresh", more={"a/refresh": extract()})
    rig.world.outcomes["a/refresh"] = [JobState.FAILED] * 5
    for _ in range(8):
        rig.loaded("dw/orders")
        rig.wait(3 * MINUTE)
    assert rig.states("a/c") == ["failed:error"] * 5
    rig.resume("name", "a/refresh")
    assert rig.states("a/c")[5:] == ["running"]


@pytest.mark.parametrize("release", ["load", "run_now"])
def test_its_first_step_does_not_start_on_a_load_that_failed_while_it_waited(rig, release):
    begin(rig, "refresh", prod=tableau(slots=1))
    rig.trigger("a/hog")
    rig.loaded("dw/orders")
    rig.loaded("dw/orders", outcome="failed")
    rig.until("02:00")
    assert rig.states("a/c") == ["queued:waiting_for_data"]
    assert rig.notices() == [("input_stuck", "a/c")]
    rig.loaded("dw/orders") if release == "load" else rig.run_now("a/c")
    rig.wait(HOUR)
    assert starts(rig, "a/refresh") == ["02:00"]


def test_it_runs_once_though_a_step_first_followed_an_older_job(rig):
    begin(rig, "refresh", "command")
    theirs = rig.world.add("a/theirs", takes_s=20 * MINUTE)
    rig.wait(10 * MINUTE)
    job = theirs.status("", rig.now)

    def refuse_once(attempt, may_send):
        del rig.world.start
        raise Duplicate("409093", replace(job, attempt_id=attempt.id), same_work=True)

    rig.world.start = refuse_once
    rig.loaded("dw/orders")
    rig.wait(HOUR)
    assert starts(rig, "a/command") == ["00:21"]


def test_it_runs_once_though_a_sources_outage_stopped_it_halfway(rig):
    others = {f"a/t{n}": extract(reads="erp") for n in range(3)}
    begin(rig, "command", "refresh", more=others)
    rig.trigger(*others, "a/refresh")
    rig.until("01:00")
    rig.world.outcomes.update({name: [JobState.FAILED] * 99 for name in [*others, "a/refresh"]})
    rig.loaded("dw/orders")
    rig.wait(90)
    rig.trigger(*others)
    rig.wait(HOUR)
    rig.world.outcomes.clear()
    rig.wait(2 * HOUR)
    assert (starts(rig, "a/command"), rig.states("a/c")[-1]) == (["01:00"], "succeeded")
