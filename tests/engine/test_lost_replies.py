"""A job that is found after a lost reply may be another's, and one that is not may yet come."""

from contextlib import closing

import pytest

from slotwise.core.model.clock import HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from slotwise.core.model.setup import Kind
from slotwise.executors.protocol import Unanswered
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.capacity.queue import list_queues
from tests.support.rig import extract, tableau


def lose_a_start(rig, **keys):
    tasks = {"a/t": extract(**keys), "a/next": extract()}
    rig.apply(tasks, prod=tableau(slots=1, poll_every="5s"))
    rig.world.finds_by_target = True
    rig.world.start_faults["a/t"] = [Unanswered("timed out")]
    return rig.trigger("a/t")


@pytest.mark.parametrize("how", ["cancel", "release", "timeout", "cancel before it is found"])
def test_an_adopted_job_is_never_cancelled_and_still_counts(rig, how):
    run_id = lose_a_start(rig, timeout="5m")
    theirs = rig.world.add("a/t", takes_s=HOUR, kind=Kind.EXTRACT)
    waiting = rig.trigger("a/next")
    if how == "cancel before it is found":
        rig.cancel(run_id)
    rig.wait(MINUTE)
    rig.restart()
    assert f"it adopted job {theirs.id}" in rig.why(run_id).sentence
    if how in ("cancel", "release"):
        rig.cancel(run_id, release=how == "release")
    rig.wait(10 * MINUTE)
    assert rig.state(run_id) == ("failed:timeout" if how == "timeout" else "cancelled:user")
    assert f"Job {theirs.id} was left running" in rig.why(run_id).sentence
    assert (theirs.outcome, rig.state(waiting)) == (JobState.SUCCEEDED, "queued:slots")


def test_a_start_that_arrives_after_its_run_has_ended_is_counted_as_ours_and_told_of(rig):
    run_id = lose_a_start(rig)
    rig.wait(5 * MINUTE)
    assert (rig.state(run_id), rig.notices()) == ("succeeded", [])
    assert "had no reply, and was given up" in rig.why(run_id).sentence
    rig.restart()
    late = rig.world.add("a/t", takes_s=2 * HOUR, kind=Kind.EXTRACT)
    rig.wait(15)
    waiting = rig.trigger("a/next")
    assert f"Job {late.id} has since shown on prod" in rig.notice_details("late_start")[0]
    rig.wait(90 * MINUTE)
    assert "1 of 1 slots in use (1 from a start that arrived late)" in rig.why(waiting).sentence
    with closing(Backend(rig.database)) as backend:
        [[job]] = (queue.outside for queue in list_queues(backend, Caller("root", True), None, 10))
    assert (job.name, job.late_start_of) == ("a/t", run_id)
    rig.wait(35 * MINUTE)
    assert (rig.state(waiting), rig.notices()) == ("succeeded", [("late_start", "a/t")])
    assert rig.board().environment_state("prod").given_up == {}


def test_later_runs_jobs_are_not_taken_for_a_late_start_and_the_search_ends(rig):
    lose_a_start(rig)
    for _ in range(3):
        rig.wait(21 * MINUTE)
        rig.trigger("a/t")
    assert (rig.notices(), rig.board().environment_state("prod").given_up) == ([], {})


def test_an_adopted_job_that_succeeded_during_downtime_has_not_timed_out(rig):
    run_id = lose_a_start(rig, timeout="10m")
    rig.world.add("a/t", kind=Kind.EXTRACT)
    rig.wait(10)
    rig.crash(until=rig.now + 20 * MINUTE)
    assert rig.state(run_id) == "succeeded"
