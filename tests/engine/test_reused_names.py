"""A run belongs to one task, and never to a later one of the same name."""

from contextlib import closing

import pytest

from slotwise.core.model.clock import HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from slotwise.core.model.refusals import Conflict
from slotwise.core.model.status import Trigger
from slotwise.executors.protocol import Throttled
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.runs import actions, history
from slotwise.services.setup import tasks
from slotwise.store.cluster.requests import Start
from tests.support.rig import at, extract

ADMIN = Caller("root", is_admin=True)
OTHER = {"a/other": extract()}
HOURLY = {"s": {"every": "1h"}}


def make_again(rig, **keys):
    rig.apply(OTHER, schedules=HOURLY)
    rig.apply({"a/t": extract("new", owner="bob", **keys)}, schedules=HOURLY)
    rig.restart()


def test_a_deleted_task_s_run_does_not_retry_its_namesake(rig):
    rig.apply({"a/t": extract("old", owner="ann")})
    rig.world.outcomes["a/t"] = [JobState.FAILED]
    old = rig.trigger("a/t")
    make_again(rig, retries=1)
    rig.wait(HOUR)
    run = rig.run(old)
    assert (run.status, run.owner, len(run.attempts)) == ("failed", "ann", 1)
    assert not rig.board().task_state("a/t").failing
    with pytest.raises(Conflict, match="an earlier a/t, which was deleted"):
        rig.retry(old)


def test_a_deleted_task_s_success_is_not_its_namesake_s(rig):
    rig.apply({"a/t": extract("old", owner="ann")})
    rig.trigger("a/t")
    rig.wait(5 * MINUTE)
    rig.trigger("a/t", key="monday")
    make_again(rig)
    rig.wait(5 * MINUTE)
    with closing(Backend(rig.database)) as backend:
        task = tasks.describe_task(backend, ADMIN, "a/t")
        assert (task.succeeded_at, task.last_run) == (None, None)
        assert history.past_durations(backend, ADMIN, "a/t", 10) == []
    assert "a/t" not in rig.board().queues["prod"].estimates.known
    assert rig.state(rig.trigger("a/t", key="monday")) == "running"


def test_a_firing_is_not_coalesced_into_a_deleted_task_s_run(rig):
    rig.apply({"a/t": extract("old", owner="ann")})
    rig.world.takes_s["a/t"] = 70 * MINUTE
    rig.trigger("a/t")
    make_again(rig, schedule="s")
    rig.until("01:05")
    assert rig.why(2).sentence == "Run 1 is at work on an earlier task of this name."


def test_a_start_that_did_nothing_is_not_coalesced_into_the_namesake_s_run(rig):
    rig.apply({"a/t": extract("old", owner="ann")})
    rig.post(Start(("a/t",), Trigger.API))
    start = rig.engine.step(rig.now)
    rig.apply(OTHER)
    rig.apply({"a/t": extract("new", owner="bob")})
    rig.trigger("a/t")
    rig.world.start_faults["a/t"] = [Throttled("429", 1)]
    rig.engine.step(rig.now, rig.make(start))
    assert rig.why(1).sentence == "Its task was deleted."


def test_what_a_deleted_task_missed_is_not_caught_up_by_its_namesake(rig):
    rig.apply({"a/t": extract("old", schedule="s")}, schedules=HOURLY)
    rig.crash(until=at("01:30"))
    make_again(rig)
    with closing(Backend(rig.database)) as backend:
        assert (rig.states(), actions.preview_catch_up(backend, ADMIN)) == (["skipped:missed"], [])


def test_a_running_chain_does_not_start_the_namesake_of_a_deleted_step(rig):
    rig.apply({**OTHER, "a/t": extract("old")}, chains={"a/chain": {"steps": ["other", "t"]}})
    chain = rig.trigger("a/chain")
    make_again(rig)
    rig.wait(HOUR)
    assert (rig.world.started(), rig.why(chain).sentence) == (["a/other"], "a/t no longer exists.")


def test_a_retry_for_a_new_owner_is_a_run_of_their_own(rig):
    rig.apply({"a/t": extract("same", owner="ann", retries=1)})
    rig.world.outcomes["a/t"] = [JobState.FAILED]
    rig.trigger("a/t")
    rig.apply({"a/t": extract("same", owner="bob", retries=1)})
    rig.wait(HOUR)
    assert [(run.owner, run.status, len(run.attempts)) for run in rig.runs()] == [
        ("ann", "coalesced", 1),
        ("bob", "succeeded", 1),
    ]


def test_a_step_s_retry_for_a_new_owner_is_still_cancelled_with_its_chain(rig):
    def apply(owner):
        step = extract("same", owner=owner, retries=1, retry_delay="10m")
        rig.apply({"a/t": step}, chains={"a/chain": {"steps": ["t"]}})

    apply("ann")
    rig.world.outcomes["a/t"] = [JobState.FAILED]
    chain = rig.trigger("a/chain")
    rig.pause("name", "a/chain")
    rig.wait(2 * MINUTE)
    apply("bob")
    assert rig.states("a/t") == ["coalesced", "queued:paused"]
    rig.cancel(chain)
    assert rig.states("a/t") == ["coalesced", "cancelled:user"]
