from unittest.mock import Mock

import pytest

from slotwise.core.model.clock import DAY, MINUTE
from slotwise.core.model.jobs import JobState, JobStatus
from slotwise.core.model.loads import Load, Report, Way
from slotwise.core.model.status import Trigger
from slotwise.engine.cluster.relay import Relay
from slotwise.executors.protocol import JobReport
from slotwise.store.cluster.requests import Start

TASK = "a/one"


@pytest.fixture
def relay(rig, monkeypatch):
    """Of the node `a`, which leads at first."""
    monkeypatch.setattr("slotwise.engine.clock_offset.machine_is_behind_s", lambda _: 0.0)
    local = {"type": "local", "slots": 1, "lost_after": "2m"}
    rig.apply({TASK: {"environment": "prod", "command": "true"}}, prod=local)
    return Relay(rig.database, "a", rig.world)


def commit_a_start(rig):
    rig.post(Start((TASK,), Trigger.API))
    return rig.engine.step(rig.now)


def test_a_relay_that_has_not_heard_that_its_node_leads_disowns_none_of_its_starts(rig, relay):
    starts = commit_a_start(rig)
    relay.step(leads=False)
    rig.settle(read_inbox=True)
    rig.engine.step(rig.now, rig.make(starts))
    rig.wait(5 * MINUTE)
    assert (rig.states(), rig.world.started()) == (["succeeded"], [TASK])


def test_a_former_leader_reports_the_start_that_it_never_made(rig, relay):
    commit_a_start(rig)
    rig.restart(node="b")
    for _ in range(2):
        relay.step(leads=False)
    rig.settle(read_inbox=True)
    assert (rig.run(1).attempt.node, rig.world.started()) == ("b", [TASK])


def test_a_released_command_on_a_node_that_does_not_lead_is_asked_to_stop(rig, relay):
    rig.world.takes_s[TASK] = DAY
    run_id = rig.trigger(TASK)
    rig.restart(node="b")
    relay.step(leads=False)
    rig.cancel(run_id, release=True)
    relay.step(leads=False)
    assert [job.outcome for job in rig.world.jobs] == ["cancelled"]


def test_a_command_that_was_given_up_as_lost_is_left_to_finish(rig, relay):
    rig.world.takes_s[TASK] = DAY
    run_id = rig.trigger(TASK)
    rig.restart(node="b")
    relay.step(leads=False)
    rig.wait(3 * MINUTE)
    relay.step(leads=False)
    assert (rig.state(run_id), rig.world.jobs[0].outcome) == ("lost", "succeeded")


def test_the_loads_of_a_command_on_a_node_that_does_not_lead_reach_the_leader(rig, relay):
    reader = {"environment": "prod", "command": "true", "reads": ["dw/v"], "when": "any_loaded"}
    tasks = {TASK: {"environment": "prod", "command": "true"}, "a/reader": reader}
    rig.apply(tasks, prod={"type": "local", "slots": 1}, sources={"dw": {}})
    rig.world.takes_s[TASK] = DAY
    run = rig.run(rig.trigger(TASK))
    rig.restart(node="b")
    report = Report((Load("dw/v", at=rig.now, selects_from=("dw/t",)),), Way.DBT, "dbt/dw/1")
    ended = JobStatus(run.attempt.id, JobState.FAILED, "job", exit_status=1, report=report)
    relay = Relay(rig.database, "a", Mock(poll=lambda _: JobReport([ended]), logs=lambda _: ""))
    for _ in range(2):
        relay.step(leads=False)
    rig.settle(read_inbox=True)
    rig.wait(5 * MINUTE)
    assert (rig.state(run.id), rig.world.started()) == ("failed:error", [TASK, "a/reader"])
