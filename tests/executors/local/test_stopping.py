import psutil
import pytest

from slotwise.core.model.jobs import JobState
from tests.executors.contract import outcome, poll_one, start
from tests.support.waiting import eventually

CHILD = "sh -c 'echo $$; exec sleep 600'"


@pytest.mark.parametrize(
    "escape",
    [
        f"{CHILD} &",
        f"setsid {CHILD} &",
        f"({CHILD} &) &",
        f"(setsid env -i {CHILD} &) &",
        f"(trap '' TERM; setsid {CHILD} &) &",
        f"(prlimit --locks=unlimited {CHILD} &) &",
    ],
)
def test_a_job_is_cancelled_only_once_its_whole_tree_is_gone(harness, escape):
    harness.restart(grace_s=0.1)
    attempt = start(harness.executor, harness.blocked(f"{escape} :"))
    child = psutil.Process(int(harness.first_line(attempt)))
    harness.executor.cancel(attempt)
    assert outcome(harness.executor, attempt).state is JobState.CANCELLED
    assert not child.is_running()


def test_a_command_may_clean_up_during_the_grace(harness):
    harness.restart(grace_s=600)
    clean_up = "trap 'echo cleaning; read _ < $GATE; echo clean; exit 0' TERM"
    attempt = harness.blocked(f"{clean_up}; echo ready; while :; do sleep 1 & wait; done")
    harness.first_line(start(harness.executor, attempt))
    harness.executor.cancel(attempt)
    eventually(lambda: "cleaning" in harness.executor.logs(attempt))
    assert poll_one(harness.executor, attempt).state is JobState.RUNNING
    harness.release(attempt)
    end = outcome(harness.executor, attempt)
    assert end.state is JobState.CANCELLED
    assert end.output.endswith("clean\n")


def test_a_stopped_command_is_woken_to_take_its_signal(harness):
    harness.restart(grace_s=600)
    attempt = start(harness.executor, harness.command("trap exit TERM; kill -STOP $$"))
    command = psutil.Process(int(attempt.handle["pid"]))
    eventually(lambda: command.status() == psutil.STATUS_STOPPED)
    harness.executor.cancel(attempt)
    assert outcome(harness.executor, attempt).state is JobState.CANCELLED


def test_a_cancel_is_seen_through_after_the_server_has_left(harness):
    harness.restart(grace_s=0.1)
    attempt = start(harness.executor, harness.blocked("trap '' TERM; echo ready"))
    harness.first_line(attempt)
    harness.executor.cancel(attempt)
    harness.restart()
    harness.await_no_keeper()
    assert poll_one(harness.executor, attempt).state is JobState.CANCELLED
