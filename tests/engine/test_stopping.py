import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.refusals import Conflict, NotFound, Unavailable
from slotwise.core.model.status import Trigger
from slotwise.store.cluster.requests import Cancel, Start
from tests.support.rig import at, extract, tableau

TASKS = {f"a/t{n}": extract() for n in range(4)}


def test_the_slot_of_a_cancelled_run_is_freed_once_the_stop_is_confirmed(rig):
    rig.apply(TASKS, prod=tableau(limits={"default": {"concurrent": {"extract": 1}}}))
    rig.world.stop_takes_s = 20
    first, second, *_ = rig.trigger(*TASKS)
    rig.cancel(first)
    rig.wait(19)
    assert (rig.state(first), rig.state(second)) == ("running", "queued:site_limit")
    rig.wait(1)
    assert (rig.state(first), rig.state(second)) == ("cancelled:user", "running")
    assert rig.why(first).sentence == "Cancelled by tester."
    assert rig.notices() == []


def test_a_job_that_succeeds_before_it_can_be_stopped_has_succeeded(rig):
    rig.apply(TASKS)
    rig.world.stop_takes_s = HOUR
    run_id = rig.trigger("a/t0")
    rig.cancel(run_id)
    rig.wait(HOUR)
    assert rig.state(run_id) == "succeeded"


def test_releasing_frees_the_slot_at_once_and_still_asks_the_job_to_stop(rig):
    rig.apply(TASKS, prod=tableau(slots=1))
    rig.world.stop_takes_s = 30
    first, second = rig.trigger("a/t0", "a/t1")
    rig.cancel(first, release=True)
    assert (rig.state(first), rig.state(second)) == ("cancelled:user", "running")
    assert rig.world.jobs[0].outcome == "cancelled"


def test_a_cancel_that_comes_while_the_start_is_on_its_way_stops_the_job(rig):
    rig.apply(TASKS)
    rig.post(Start(("a/t0",), Trigger.API))
    starts = rig.engine.step(rig.now)
    rig.post(Cancel(1))
    assert rig.engine.step(rig.now) == []
    rig.make(rig.engine.step(rig.now, rig.make(starts)))
    rig.settle()
    assert rig.states() == ["cancelled:user"]


def test_a_release_that_comes_while_the_start_is_on_its_way_still_asks_the_job_to_stop(rig):
    rig.apply(TASKS)
    rig.post(Start(("a/t0",), Trigger.API))
    starts = rig.engine.step(rig.now)
    rig.cancel(1, release=True)
    rig.make(rig.engine.step(rig.now, rig.make(starts)))
    assert rig.states() == ["cancelled:user"]
    assert [job.outcome for job in rig.world.jobs] == ["cancelled"]


def test_a_cancel_outlasts_a_restart(rig):
    rig.apply(TASKS)
    run_id = rig.trigger("a/t0")
    rig.post(Cancel(run_id))
    rig.engine.step(rig.now)
    rig.restart()
    assert rig.state(run_id) == "cancelled:user"


def test_a_job_still_pending_at_its_timeout_is_cancelled_and_costs_no_hours(rig):
    rig.apply({"a/t": extract(timeout="45m")})
    rig.world.pending_s["a/t"] = DAY
    run_id = rig.trigger("a/t")
    rig.wait(HOUR)
    assert (rig.state(run_id), rig.run(run_id).ended_at) == ("failed:timeout", at("00:45"))
    assert (rig.world.jobs[0].outcome, rig.used_s("a")) == ("cancelled", 0)


def test_a_job_that_ended_in_time_while_slotwise_was_down_has_not_timed_out(rig):
    rig.apply({"a/t": extract(timeout="45m")})
    run_id = rig.trigger("a/t")
    rig.crash(until=at("03:00"))
    assert (rig.state(run_id), rig.run(run_id).ended_at) == ("succeeded", at("00:01"))


def test_deleting_a_task_cancels_its_waiting_run_and_lets_its_running_one_end(rig):
    rig.apply(TASKS, prod=tableau(slots=1))
    rig.trigger("a/t0", "a/t1")
    rig.apply({"a/t3": TASKS["a/t3"]}, prod=tableau(slots=1))
    rig.restart()
    rig.wait(MINUTE)
    assert rig.states() == ["succeeded", "cancelled:user"]


def test_an_environment_with_work_running_cannot_be_deleted(rig):
    etl = {"etl": {"type": "local", "slots": 1}}
    rig.apply({"a/t": {"environment": "etl", "command": "true"}}, environments=etl)
    rig.trigger("a/t")
    with pytest.raises(Conflict, match="etl has 1 run"):
        rig.apply(TASKS)
    rig.wait(MINUTE)
    rig.apply(TASKS)
    rig.wait(MINUTE)
    assert list(rig.board().queues) == ["prod"]


def test_an_edit_checked_against_an_older_set_up_is_refused(rig):
    stale = rig.edit_for({"a/one": extract()})
    rig.apply({"a/two": extract()})
    with pytest.raises(Conflict, match="changed meanwhile"):
        rig.ask(stale)


def test_a_request_with_one_unknown_name_starts_nothing(rig):
    rig.apply(TASKS)
    with pytest.raises(NotFound, match="a/nope"):
        rig.trigger("a/t0", "a/nope")
    assert rig.runs() == []


def test_switched_off_it_starts_nothing_and_still_follows_running_work(rig):
    rig.apply(TASKS, prod=tableau(slots=1))
    rig.trigger("a/t0", "a/t1")
    rig.switch(off=True)
    rig.restart()
    with pytest.raises(Unavailable, match="switched off"):
        rig.run_now("a/t2")
    rig.wait(HOUR)
    assert rig.states() == ["succeeded", "queued:switched_off"]
    rig.switch(off=False)
    assert rig.states() == ["succeeded", "running"]
