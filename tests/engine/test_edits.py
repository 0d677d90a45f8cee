import pytest

from slotwise.core.model.clock import HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from slotwise.core.model.refusals import Conflict
from slotwise.core.model.setup import Kind, Task
from slotwise.store.cluster.requests import StartAdHoc
from tests.support.rig import extract, tableau

SPARE = {"environment": "spare", "command": "true"}
ONE_HOUR = {"spare": {"type": "local", "slots": 1, "limits": {"default": {"daily_hours": 1}}}}


def test_deleting_an_environment_and_adding_it_again_gives_a_site_no_fresh_hours(rig):
    rig.apply({"a/one": SPARE}, environments=ONE_HOUR)
    rig.worlds["spare"].takes_s["a/one"] = HOUR
    rig.trigger("a/one")
    rig.wait(2 * HOUR)
    rig.apply({"a/other": extract()})
    rig.apply({"a/one": SPARE}, environments=ONE_HOUR)
    assert rig.state(rig.trigger("a/one")) == "cancelled:daily_limit"


def test_hours_that_end_in_the_step_that_deletes_their_environment_are_stored(rig):
    rig.apply({"a/one": SPARE}, environments=ONE_HOUR)
    rig.trigger("a/one")
    rig.post(rig.edit_for({"a/other": extract()}))
    rig.now += 60
    rig.settle(read_inbox=True)
    rig.apply({"a/one": SPARE}, environments=ONE_HOUR)
    assert rig.used_s("a", "spare") == 60


@pytest.mark.parametrize("fired", ["tasks", "chains"])
def test_a_waiting_run_follows_its_schedule_into_and_out_of_serial(rig, fired):
    def apply(serial):
        own = {"tasks": {}, "chains": {}} | {fired: {"schedule": "s"}}
        rig.apply(
            {f"a/{name}": extract(name, **own["tasks"]) for name in "xy"},
            chains={f"a/{name}s": {"steps": [name], **own["chains"]} for name in "xy"},
            schedules={"s": {"daily": "01:00", "serial": serial}},
        )

    apply(serial=False)
    rig.pause("site", "a")
    rig.until("01:00")
    apply(serial=True)
    rig.resume("site", "a")
    assert rig.states("a/x") + rig.states("a/y") == ["running", "queued:serial"]
    apply(serial=False)
    assert rig.states("a/y") == ["running"]


def fail_once(rig, **keys):
    rig.apply({"a/t": extract("t", **keys)})
    rig.world.outcomes["a/t"] = [JobState.FAILED]
    run_id = rig.trigger("a/t")
    rig.wait(2 * MINUTE)
    assert rig.state(run_id) == "queued:retry_wait"
    return run_id


def test_a_pending_retry_ends_with_its_last_error_when_retries_are_taken_away(rig):
    run_id = fail_once(rig, retries=3, retry_delay="1h")
    rig.apply({"a/t": extract("t", retries=0)})
    assert (rig.state(run_id), rig.notice_details("failed")) == (
        "failed:error",
        ["the source refused"],
    )
    assert len(rig.run(run_id).attempts) == 1


def test_a_pending_retry_follows_a_new_delay(rig):
    run_id = fail_once(rig, retries=1, retry_delay="1h")
    rig.apply({"a/t": extract("t", retries=1, retry_delay="4m")})
    rig.wait(2 * MINUTE)
    assert rig.state(run_id) == "queued:retry_wait"
    rig.wait(4 * MINUTE)
    assert rig.state(run_id) == "succeeded"


STEPS = {name: extract(name) for name in ("a/x", "a/y", "a/z")}


@pytest.mark.parametrize("steps", [["x", "z"], ["z", "y"], ["y"]])
def test_a_chain_that_has_not_started_follows_its_new_steps(rig, steps):
    rig.apply(STEPS, chains={"a/chain": {"steps": ["x", "y"]}})
    rig.pause("site", "a")
    run_id = rig.trigger("a/chain")
    kept = {name: body for name, body in STEPS.items() if name[2:] in steps}
    rig.apply(kept, chains={"a/chain": {"steps": steps}})
    rig.resume("site", "a")
    rig.wait(HOUR)
    assert (rig.state(run_id), rig.world.started()) == ("succeeded", [f"a/{it}" for it in steps])


def test_a_waiting_step_follows_its_chain_s_priority_and_owner(rig):
    def apply(**keys):
        rig.apply(STEPS, chains={"a/chain": {"steps": ["z"], **keys}}, prod=tableau(slots=1))

    apply(priority=90, owner="ann")
    rig.trigger("a/x", "a/y", "a/chain")
    apply(priority=10, owner="bob")
    rig.wait(HOUR)
    assert rig.world.started() == ["a/x", "a/z", "a/y"]
    assert [run.owner for run in rig.runs("a/chain") + rig.runs("a/z")] == ["bob", "bob"]


def test_an_edit_of_one_site_s_limit_writes_only_the_runs_that_it_starts(rig):
    tasks = {f"{site}/t{n}": extract(f"{n}") for site in "ab" for n in range(5)}

    def apply(limit):
        limits = {"default": {"concurrent": {"extract": 1}}}
        limits["sites"] = {"b": {"concurrent": {"extract": limit}}}
        rig.apply(tasks, chains={"a/chain": {"steps": ["t4"]}}, prod=tableau(limits=limits))

    apply(1)
    rig.trigger(*tasks, "a/chain")
    written = rig.written_runs(lambda: apply(2))
    assert [rig.run(run_id).name for run_id in written] == ["b/t1"]


def test_a_site_is_not_deleted_while_it_has_a_run_with_no_task(rig):
    kept = {"b/t": extract()}
    rig.apply({"a/t": extract(), **kept})
    rig.ask(StartAdHoc(Task("a/ad-hoc", "a", "prod", Kind.EXTRACT)))
    with pytest.raises(Conflict, match="a has runs of content with no task"):
        rig.apply(kept)
    rig.wait(HOUR)
    rig.apply(kept)
    assert rig.board().setup.sites == {"b"}


def test_a_deleted_site_s_estimate_goes_with_it(rig):
    rig.apply({"a/t": extract()})
    rig.trigger("a/t")
    rig.wait(HOUR)
    assert "a" in rig.board().queues["prod"].estimates.known
    rig.apply({"b/t": extract()})
    assert "a" not in rig.board().queues["prod"].estimates.known
