"""What the keeper does while no server is connected."""

import os
import signal
from dataclasses import replace

import psutil
import pytest

from slotwise.core.model.clock import DAY
from slotwise.core.model.jobs import JobState
from tests.executors.contract import outcome, poll_one, start
from tests.support.waiting import eventually


def start_with_timeout(harness, attempt, timeout_s):
    return start(harness.executor, replace(attempt, timeout_s=timeout_s))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_keeper_that_is_told_to_stop_stays_to_record_its_commands_ends(harness, number):
    finishing = start(harness.executor, harness.blocked(after="echo done"))
    stopped = start(harness.executor, harness.command(["sleep", "600"]))
    keeper = harness.keeper()
    harness.restart()
    keeper.send_signal(number)
    os.kill(int(stopped.handle["pid"]), number)
    harness.release(finishing)
    harness.await_no_keeper()
    finished, killed = poll_one(harness.executor, finishing), poll_one(harness.executor, stopped)
    assert (finished.state, finished.output) == (JobState.SUCCEEDED, "done\n")
    assert (killed.state, killed.detail) == (JobState.FAILED, f"Killed by {number.name}")


def test_each_command_is_stopped_at_its_own_timeout(harness):
    patient = start_with_timeout(harness, harness.blocked(), 3650 * DAY)
    overdue = [start_with_timeout(harness, harness.blocked(), after_s) for after_s in (0.3, 0.1)]
    harness.restart()
    for attempt in overdue:
        eventually(lambda attempt=attempt: not psutil.pid_exists(int(attempt.handle["pid"])))
    harness.release(patient)
    harness.await_no_keeper()
    ends = [poll_one(harness.executor, attempt) for attempt in (patient, *overdue)]
    assert [(end.state, end.timed_out) for end in ends] == [
        (JobState.SUCCEEDED, False),
        (JobState.CANCELLED, True),
        (JobState.CANCELLED, True),
    ]
    assert ends[1].ended_at - ends[1].began_at >= 0.3


@pytest.mark.parametrize("on_term", ["", "exit 0"])
def test_a_command_past_its_timeout_is_no_success_however_it_takes_the_signal(harness, on_term):
    harness.restart(grace_s=0.05)
    attempt = harness.command(f"trap '{on_term}' TERM; while :; do sleep 1; done")
    end = outcome(harness.executor, start_with_timeout(harness, attempt, 0.2))
    assert (end.state, end.timed_out) == (JobState.CANCELLED, True)


def test_a_cancelled_command_is_not_said_to_have_timed_out(harness):
    attempt = start_with_timeout(harness, harness.blocked(), DAY)
    harness.executor.cancel(attempt)
    assert not outcome(harness.executor, attempt).timed_out


def test_the_next_keeper_holds_an_orphan_to_its_timeout(harness):
    keeper = harness.keeper()
    attempt = start_with_timeout(harness, harness.blocked(), 1.0)
    keeper.kill()
    harness.await_no_keeper()
    harness.restart()
    harness.run(["true"])
    assert outcome(harness.executor, attempt).timed_out
