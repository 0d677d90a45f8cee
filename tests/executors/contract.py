"""What every executor must do.

Subclass `ExecutorContract` as `Test...`, beside a fixture `harness` that gives a `Harness`.
"""

import time
import uuid
from dataclasses import replace
from typing import Protocol

import pytest

from slotwise.core.model.jobs import JobState
from slotwise.executors.protocol import Attempt, Executor, Unreachable
from tests.support.waiting import eventually

UNDER_WAY = {JobState.PENDING, JobState.RUNNING}
FINAL = {JobState.SUCCEEDED, JobState.FAILED, JobState.CANCELLED, JobState.GONE}


class Harness(Protocol):
    """Each call for work gives a new attempt, not yet started, on a target of its own."""

    executor: Executor

    def restart(self) -> None:
        """Close `executor` and put a fresh one in its place."""

    def succeeding(self) -> Attempt: ...

    def failing(self, text: str) -> Attempt:
        """Work that fails, with `text` in its error."""

    def blocked(self) -> Attempt:
        """Work that runs until it is released, and then succeeds. Two can run at once."""

    def release(self, attempt: Attempt) -> None: ...


def new_attempt(kind, work, site="finance"):
    return Attempt(
        id=str(uuid.uuid4()),
        run_id=1,
        name="nightly",
        site=site,
        kind=kind,
        work=work,
        sent_at=time.time(),
    )


def adopt(attempt, status):
    """The attempt as the engine stores it once its job has been seen."""
    return replace(attempt, job_id=status.job_id, handle=status.handle)


def start(executor, attempt):
    return adopt(attempt, executor.start(attempt, lambda: True))


def poll_one(executor, attempt):
    (status,) = executor.poll([attempt]).statuses
    return status


def wait_for(executor, attempt, states):
    def reached():
        status = poll_one(executor, attempt)
        return status if status.state in states else None

    return eventually(reached)


def outcome(executor, attempt):
    return wait_for(executor, attempt, FINAL)


def start_blocked(harness):
    attempt = start(harness.executor, harness.blocked())
    assert wait_for(harness.executor, attempt, FINAL | {JobState.RUNNING}).state is JobState.RUNNING
    return attempt


class ExecutorContract:
    def test_a_healthy_environment_passes_the_probe(self, harness):
        assert harness.executor.probe() is None

    def test_started_work_is_followed_to_its_success(self, harness):
        attempt = start(harness.executor, harness.succeeding())
        end = outcome(harness.executor, attempt)
        assert attempt.job_id
        assert (end.attempt_id, end.job_id) == (attempt.id, attempt.job_id)
        assert end.state is JobState.SUCCEEDED
        assert end.began_at <= end.ended_at

    def test_a_failure_comes_with_its_text(self, harness):
        attempt = start(harness.executor, harness.failing("the warehouse is closed"))
        end = outcome(harness.executor, attempt)
        assert end.state is JobState.FAILED
        assert "the warehouse is closed" in end.detail

    def test_work_is_running_until_it_ends(self, harness):
        attempt = start_blocked(harness)
        assert poll_one(harness.executor, attempt).ended_at is None
        harness.release(attempt)
        assert outcome(harness.executor, attempt).state is JobState.SUCCEEDED

    def test_a_cancel_stops_that_job_and_no_other(self, harness):
        doomed, spared = start_blocked(harness), start_blocked(harness)
        harness.executor.cancel(doomed)
        assert outcome(harness.executor, doomed).state is JobState.CANCELLED
        assert poll_one(harness.executor, spared).state is JobState.RUNNING

    def test_a_repeated_cancel_is_harmless(self, harness):
        attempt = start_blocked(harness)
        harness.executor.cancel(attempt)
        harness.executor.cancel(attempt)
        assert outcome(harness.executor, attempt).state is JobState.CANCELLED
        harness.executor.cancel(attempt)
        assert poll_one(harness.executor, attempt).state is JobState.CANCELLED

    def test_a_late_cancel_leaves_the_result_as_it_was(self, harness):
        attempt = start(harness.executor, harness.succeeding())
        outcome(harness.executor, attempt)
        harness.executor.cancel(attempt)
        assert poll_one(harness.executor, attempt).state is JobState.SUCCEEDED

    def test_one_poll_reports_on_many_attempts(self, harness):
        good = start(harness.executor, harness.succeeding())
        bad = start(harness.executor, harness.failing("no"))
        outcome(harness.executor, good)
        outcome(harness.executor, bad)
        busy = start_blocked(harness)
        statuses = harness.executor.poll([good, bad, busy]).statuses
        assert len(statuses) == 3
        assert {status.attempt_id: status.state for status in statuses} == {
            good.id: JobState.SUCCEEDED,
            bad.id: JobState.FAILED,
            busy.id: JobState.RUNNING,
        }

    def test_a_fresh_executor_follows_work_that_an_earlier_one_started(self, harness):
        attempt = start_blocked(harness)
        harness.restart()
        assert poll_one(harness.executor, attempt).state is JobState.RUNNING
        harness.release(attempt)
        assert outcome(harness.executor, attempt).state is JobState.SUCCEEDED

    def test_a_fresh_executor_cancels_work_that_an_earlier_one_started(self, harness):
        attempt = start_blocked(harness)
        harness.restart()
        harness.executor.cancel(attempt)
        assert outcome(harness.executor, attempt).state is JobState.CANCELLED

    def test_a_start_whose_reply_was_lost_is_found(self, harness):
        attempt = harness.blocked()
        lost = harness.executor.start(attempt, lambda: True)
        harness.restart()
        found = eventually(lambda: harness.executor.find(attempt, claimed=()))
        assert (found.attempt_id, found.job_id) == (attempt.id, lost.job_id)
        assert found.state in UNDER_WAY
        attempt = adopt(attempt, found)
        harness.release(attempt)
        assert outcome(harness.executor, attempt).state is JobState.SUCCEEDED

    def test_an_attempt_that_was_never_started_is_not_found(self, harness):
        start_blocked(harness)
        assert harness.executor.find(harness.blocked(), claimed=()) is None

    def test_a_node_that_no_longer_leads_starts_nothing(self, harness):
        attempt = harness.blocked()
        with pytest.raises(Unreachable):
            harness.executor.start(attempt, lambda: False)
        assert harness.executor.find(attempt, claimed=()) is None
