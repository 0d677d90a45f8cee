import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from slotwise.core.model.refusals import Conflict, Unavailable
from tests.support.rig import at, extract, tableau

TASKS = {f"s/{name}": extract() for name in "abcd"}
CHAIN = "s/chain"


def chain(rig, steps, prod=None, schedules=None, tasks=TASKS, **keys):
    rig.apply(tasks, chains={CHAIN: {"steps": steps, **keys}}, prod=prod, schedules=schedules)


def order(rig):
    return "".join(name[2:] for name in rig.world.started())


def test_steps_run_one_after_another_across_environments(rig):
    rig.apply(
        {**TASKS, "s/load": {"environment": "etl", "command": "true"}},
        chains={CHAIN: {"steps": ["load", "a", ["b", "c"], "d"], "schedule": "n"}},
        environments={"etl": {"type": "local", "slots": 1}},
        schedules={"n": {"daily": "05:00"}},
    )
    rig.world.takes_s["s/c"] = 10 * MINUTE
    rig.until("06:00")
    whole, *steps = rig.runs()
    assert [(step.started_at - at("05:00")) / MINUTE for step in steps] == [0, 1, 2, 2, 12]
    assert {(s.trigger, s.parent_id, s.due_at) for s in steps} == {("chain", whole.id, at("05:00"))}
    assert (whole.status, whole.started_at, whole.ended_at) == (
        "succeeded",
        at("05:00"),
        at("05:13"),
    )


def test_a_step_competes_for_the_slot_that_the_one_before_freed(rig):
    chain(rig, ["a", "b"], prod=tableau(slots=1), priority=10)
    rig.trigger(CHAIN, "s/c")
    rig.wait(HOUR)
    assert order(rig) == "abc"


def test_a_failed_step_skips_the_rest_and_retry_resumes_there(rig):
    chain(rig, ["a", ["b", "c"], "d"])
    rig.world.outcomes["s/c"] = [JobState.FAILED]
    failed = rig.trigger(CHAIN)
    rig.wait(HOUR)
    assert rig.states() == [
        *("failed:error", "succeeded", "succeeded", "failed:error", "skipped:upstream_failed")
    ]
    assert "s/c (run 4) failed: the source refused" in rig.why(failed).sentence
    again = rig.retry(failed)
    rig.wait(HOUR)
    assert (order(rig), rig.state(again)) == ("abccd", "succeeded")
    assert rig.notices() == [("failed", CHAIN), ("recovered", CHAIN)]


def test_a_step_that_may_fail_lets_the_rest_run_but_fails_the_chain(rig):
    chain(rig, [{"task": "a", "stop_on_failure": False}, "b"])
    rig.world.outcomes["s/a"] = [JobState.FAILED]
    failed = rig.trigger(CHAIN)
    rig.wait(HOUR)
    assert rig.states() == ["failed:error", "failed:error", "succeeded"]
    rig.retry(failed)
    rig.wait(HOUR)
    assert order(rig) == "abab"


def test_a_chain_cannot_resume_once_its_earlier_steps_have_changed(rig):
    chain(rig, ["a", "b"])
    rig.world.outcomes["s/b"] = [JobState.FAILED]
    failed = rig.trigger(CHAIN)
    rig.wait(HOUR)
    chain(rig, ["c", "a", "b"])
    with pytest.raises(Conflict, match="from the start"):
        rig.retry(failed)


def test_a_chain_continues_at_its_step_after_a_crash(rig):
    chain(rig, ["a", "b", "c"])
    run_id = rig.trigger(CHAIN)
    rig.wait(90)
    rig.crash(until=at("01:00"))
    rig.wait(HOUR)
    assert (order(rig), rig.state(run_id)) == ("abc", "succeeded")


def test_a_running_chain_keeps_its_steps_through_an_edit(rig):
    chain(rig, ["a", "b"])
    rig.trigger(CHAIN)
    chain(rig, ["c", "d"])
    rig.wait(HOUR)
    assert order(rig) == "ab"


def test_a_chain_never_runs_twice_at_once(rig):
    chain(rig, ["a", "b"])
    for _ in range(3):
        rig.trigger(CHAIN)
    assert rig.states(CHAIN) == ["running", "queued:target_busy", "coalesced"]
    rig.wait(HOUR)
    assert order(rig) == "abab"


def test_a_chain_waits_for_the_reason_that_its_first_step_does(rig):
    chain(rig, ["a", "b"], prod=tableau(slots=1))
    _, _, waiting = rig.trigger("s/c", "s/d", CHAIN)
    assert rig.state(waiting) == "queued:slots"
    assert rig.run(rig.run_now(CHAIN)).coalesced_into == waiting
    rig.wait(HOUR)
    assert order(rig) == "cabd"


def test_a_step_gets_the_result_of_the_run_it_was_coalesced_into(rig):
    chain(rig, ["a", "b"], prod=tableau(slots=1))
    rig.world.outcomes["s/a"] = [JobState.FAILED]
    *_, run_id = rig.trigger("s/c", "s/a", CHAIN)
    rig.wait(HOUR)
    assert (order(rig), rig.state(run_id)) == ("ca", "failed:error")


def test_cancelling_a_chain_stops_its_step_and_skips_the_rest(rig):
    chain(rig, ["a", "b"])
    rig.cancel(rig.trigger(CHAIN))
    assert rig.states() == ["cancelled:user", "cancelled:user", "skipped:upstream_failed"]


@pytest.mark.parametrize("asked", [("s/a", CHAIN), (CHAIN, "s/a")])
def test_cancelling_a_chain_spares_a_step_that_something_else_waits_on(rig, asked):
    chain(rig, ["a", "b"], prod=tableau(slots=1))
    rig.trigger("s/c", *asked)
    rig.cancel(rig.runs(CHAIN)[0].id)
    rig.wait(HOUR)
    assert order(rig) == "ca"


def test_a_paused_chain_starts_no_further_step(rig):
    chain(rig, ["a", "b"])
    rig.trigger(CHAIN)
    rig.pause("name", CHAIN)
    rig.wait(DAY)
    assert rig.states() == ["running", "succeeded", "queued:paused"]
    rig.resume("name", CHAIN)
    assert order(rig) == "ab"


def test_a_chain_is_held_through_an_outage_and_its_firings_fold_into_it(rig):
    chain(rig, ["a", "b"], schedule="h", schedules={"h": {"every": "1h"}})
    rig.world.is_down = True
    rig.until("03:30")
    assert rig.states(CHAIN) == ["held:server_down", "coalesced", "coalesced"]
    rig.world.is_down = False
    rig.until("03:50")
    assert order(rig) == "ab"


def test_a_rare_chain_that_ran_out_of_hours_resumes_at_the_reset(rig):
    prod = tableau(limits={"default": {"daily_hours": 1}})
    weekly = {"w": {"weekly": "05:00", "days": ["mon"]}}
    chain(rig, ["a", "b", "c"], prod=prod, schedule="w", schedules=weekly)
    rig.world.takes_s["s/a"] = HOUR
    rig.wait(2 * DAY)
    assert rig.states(CHAIN) == ["failed:error", "succeeded"]
    assert (order(rig), rig.runs(CHAIN)[1].queued_at) == ("abc", at("00:00") + DAY)
    assert ("daily_limit", CHAIN) in rig.notices()


def test_a_step_with_an_owner_of_its_own_tells_that_owner_too(rig):
    tasks = {"s/a": extract(owner="task@example.com")}
    chain(rig, ["a"], tasks=tasks, owner="chain@example.com")
    rig.world.outcomes["s/a"] = [JobState.FAILED]
    rig.trigger(CHAIN)
    rig.wait(HOUR)
    assert rig.notices() == [("failed", "s/a"), ("failed", CHAIN)]
    assert rig.notice_details("failed") == ["the source refused", "s/a (run 2) failed."]


def test_a_step_that_only_paused_chains_want_does_not_start(rig):
    rig.apply(TASKS, chains={"s/one": {"steps": ["a", "b"]}, "s/two": {"steps": ["a"]}})
    for name in ("s/one", "s/two"):
        rig.pause("name", name)
        rig.trigger(name)
    assert order(rig) == ""
    rig.resume("name", "s/two")
    rig.wait(HOUR)
    assert order(rig) == "a"


def test_a_chain_is_off_while_an_environment_that_it_needs_is(rig):
    def apply(enabled):
        daily = {"d": {"daily": "05:00"}}
        chain(rig, ["a"], prod=tableau(enabled=enabled), schedule="d", schedules=daily)

    apply(enabled=True)
    apply(enabled=False)
    with pytest.raises(Unavailable, match="prod is disabled"):
        rig.trigger(CHAIN)
    rig.until("18:00")
    apply(enabled=True)
    assert rig.states() == ["skipped:missed"]


def test_resuming_a_chain_lifts_the_suspension_of_its_steps(rig):
    chain(rig, ["a"], schedule="h", schedules={"h": {"every": "1h"}})
    rig.world.outcomes["s/a"] = [JobState.FAILED] * 8
    rig.until("10:30")
    rig.resume("name", CHAIN)
    rig.until("11:30")
    assert rig.states("s/a")[-2:] == ["skipped:suspended", "succeeded"]
