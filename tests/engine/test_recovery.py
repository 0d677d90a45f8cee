import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.jobs import JobState, JobStatus
from slotwise.core.model.status import Trigger
from slotwise.executors.protocol import Refused, Unanswered
from slotwise.store.cluster import inbox, lease
from slotwise.store.cluster.requests import ReportStatuses, Start
from tests.support.rig import at, extract, tableau
from tests.support.scripted_environment import LOSE_REPLY

TASKS = {"a/one": extract(), "a/two": extract()}
COMMANDS = {name: {"environment": "prod", "command": "true"} for name in TASKS}
LOCAL = {"type": "local", "slots": 1}


def commit_a_start(rig):
    rig.post(Start(tuple(TASKS), Trigger.API))
    return rig.engine.step(rig.now)


def test_running_work_is_picked_up_with_its_true_result(rig):
    rig.apply(TASKS)
    rig.world.outcomes["a/two"] = [JobState.FAILED]
    rig.trigger(*TASKS)
    rig.restart(node="b")
    rig.wait(HOUR)
    assert rig.states() == ["succeeded", "failed:error"]
    assert rig.runs()[1].detail == "the source refused"
    assert rig.world.started() == list(TASKS)


def test_a_crash_after_the_call_adopts_the_job(rig):
    rig.apply(TASKS, prod=tableau(slots=1))
    rig.make(commit_a_start(rig))
    rig.restart()
    assert rig.states() == ["running", "queued:slots"]
    rig.wait(HOUR)
    assert rig.world.started() == list(TASKS)


def test_a_crash_before_the_call_starts_the_job_within_a_minute_but_not_at_once(rig):
    rig.apply(TASKS, prod=tableau(slots=1))
    commit_a_start(rig)
    rig.restart()
    rig.wait(44)
    assert rig.states() == ["starting:unconfirmed", "queued:slots"]
    rig.wait(16)
    assert rig.world.started() == ["a/one"]
    rig.wait(HOUR)
    assert rig.states() == ["succeeded"] * 2


def test_a_start_that_a_former_leader_sends_late_is_adopted_and_not_repeated(rig):
    rig.apply(TASKS, prod=tableau(slots=1))
    delayed = commit_a_start(rig)
    rig.restart(node="b")
    rig.wait(40)
    rig.make(delayed)
    rig.wait(HOUR)
    assert rig.world.started() == list(TASKS)


def test_a_command_that_was_never_started_starts_at_once_after_a_crash(rig):
    rig.apply(COMMANDS, prod=LOCAL)
    commit_a_start(rig)
    rig.restart()
    assert rig.world.started() == ["a/one"]


def test_a_start_whose_reply_was_lost_is_not_sent_again(rig):
    rig.apply(TASKS)
    rig.world.start_faults["a/one"] = [LOSE_REPLY]
    run_id = rig.trigger("a/one")
    rig.wait(HOUR)
    assert (rig.state(run_id), rig.world.started()) == ("succeeded", ["a/one"])


def test_starts_that_keep_coming_to_nothing_fail_with_their_cause(rig):
    rig.apply(TASKS)
    rig.world.start_faults["a/one"] = [Unanswered("HTTP 500")] * 9
    run_id = rig.trigger("a/one")
    rig.wait(HOUR)
    assert rig.state(run_id) == "failed:start_failed"
    assert "HTTP 500" in rig.why(run_id).sentence


def test_a_start_without_a_reply_counts_once_however_often_that_is_heard(rig):
    rig.apply(TASKS, prod=tableau(slots=1))
    rig.world.start_faults["a/one"] = [Unanswered("HTTP 500")]
    search = rig.engine.step(rig.now, rig.make(commit_a_start(rig)) * 3)
    rig.engine.step(rig.now, rig.make(search))
    rig.wait(HOUR)
    assert rig.states() == ["succeeded"] * 2


def test_a_refused_start_fails_with_the_refusal(rig):
    rig.apply(TASKS)
    rig.world.start_faults["a/one"] = [Refused("No such data source.")]
    run_id = rig.trigger("a/one")
    assert rig.state(run_id) == "failed:start_failed"
    assert rig.why(run_id).sentence == "No such data source."


def test_a_failed_status_check_is_not_a_failed_job(rig):
    rig.apply(TASKS, prod=tableau(slots=1))
    rig.world.poll_fault = Refused("Not allowed to read jobs")
    first, _ = rig.trigger(*TASKS)
    rig.wait(HOUR)
    assert rig.states() == ["running:unconfirmed", "queued:slots"]
    assert "Not allowed to read jobs" in rig.why(first).sentence
    rig.world.poll_fault = None
    rig.wait(HOUR)
    assert rig.states() == ["succeeded"] * 2


def test_a_run_unconfirmed_for_six_hours_is_lost_and_never_run_again(rig):
    rig.apply({"a/one": extract(retries=3)})
    rig.world.poll_fault = Refused("Not allowed")
    run_id = rig.trigger("a/one")
    rig.wait(DAY)
    assert (rig.state(run_id), rig.run(run_id).ended_at) == ("lost", at("06:01"))
    assert (rig.world.started(), rig.notices()[-1]) == (["a/one"], ("lost", "a/one"))


def test_a_former_leader_cannot_write(rig):
    rig.apply({"a/one": extract(schedule="s")}, schedules={"s": {"daily": "05:00"}})
    rig.until("04:59:50")
    frozen = rig.engine
    rig.restart(node="b")
    rig.until("05:01:30")
    with pytest.raises(lease.Deposed):
        frozen.step(rig.now)
    assert (rig.states(), rig.world.started()) == (["succeeded"], ["a/one"])


def test_a_command_on_another_node_is_left_to_that_node_to_report(rig):
    rig.apply(COMMANDS, prod=LOCAL)
    rig.world.takes_s["a/one"] = DAY
    first, _ = rig.trigger(*COMMANDS)
    rig.restart(node="b")
    rig.wait(MINUTE)
    assert rig.states() == ["running:unconfirmed", "queued:slots"]
    assert "Its node, a, is silent" in rig.why(first).sentence
    rig.ask(ReportStatuses((JobStatus(rig.run(first).attempt.id, JobState.SUCCEEDED),)))
    assert rig.states() == ["succeeded", "running"]


def test_downtime_does_not_lose_a_command_before_its_node_can_report_it(rig):
    rig.apply(COMMANDS, prod=LOCAL)
    rig.world.takes_s["a/one"] = DAY
    run_id = rig.trigger("a/one")
    rig.restart(node="b")
    rig.wait(MINUTE)
    rig.restart(at=at("12:00"), node="b")
    assert rig.state(run_id) == "running:unconfirmed"


def test_a_letter_that_breaks_a_step_is_answered_and_spares_the_next_term(rig, monkeypatch):
    rig.apply(TASKS)
    monkeypatch.setattr("slotwise.core.requests.start", lambda *_: 1 / 0)
    request_id = rig.post(Start(("a/one",), Trigger.API))
    with pytest.raises(ZeroDivisionError):
        rig.settle(read_inbox=True)
    assert "fault of its own" in inbox.read_reply(rig.database, request_id).value
    rig.restart()
    rig.settle(read_inbox=True)
    assert rig.runs() == []
