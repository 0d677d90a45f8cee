import os
import pickle
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from slotwise.core.model.jobs import JobState
from slotwise.executors.local.journal import SLACK_BYTES
from slotwise.executors.local.processes import boot_id
from slotwise.executors.protocol import Unreachable
from tests.executors.contract import outcome, poll_one, start, start_blocked
from tests.support.keepers import is_keeper_alive
from tests.support.waiting import eventually

SERVER = """
import pickle, resource, signal, sys
from slotwise.executors.local.executor import LocalExecutor
signal.signal(signal.SIGINT, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_NOFILE, (64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
folder, attempts = pickle.load(sys.stdin.buffer)
executor = LocalExecutor(folder)
for attempt in attempts:
    executor.start(attempt, lambda: True)
print("started", flush=True)
sys.stdin.read()
"""


@contextmanager
def server_starting(harness, attempts):
    """Another process, which may open only 64 files."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", SERVER], start_new_session=True, **pipes
    ) as server:
        pickle.dump((harness.folder, attempts), server.stdin)
        server.stdin.flush()
        assert server.stdout.readline() == b"started\n"
        yield server


def pretend_to_reboot(harness):
    journal = harness.folder / "journal"
    journal.write_text(journal.read_text().replace(boot_id(), "an-earlier-boot"))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_command_outlives_its_server_and_its_outcome_outlives_the_keeper(harness, number):
    attempt = harness.blocked("echo before", "echo after; exit 5")
    with server_starting(harness, [attempt]) as server:
        os.killpg(server.pid, number)
        assert server.stdout.read() == b""  # the keeper does not hold the server's files
    harness.release(attempt)
    harness.await_no_keeper()
    end = poll_one(harness.executor, attempt)
    assert (end.detail, end.output) == ("Exit status 5: after", "before\nafter\n")
    harness.executor.forget([attempt.id])
    assert "after" not in (harness.folder / "journal").read_text()
    assert not is_keeper_alive(harness.folder)


def test_more_commands_can_run_than_the_server_may_open_files(harness):
    sleepers = [harness.command(["sleep", "600"]) for _ in range(100)]
    last = harness.command("ulimit -Sn")
    with server_starting(harness, [*sleepers, last]):
        assert outcome(harness.executor, last).output == "64\n"
    assert {s.state for s in harness.executor.poll(sleepers).statuses} == {JobState.RUNNING}


@pytest.mark.parametrize("new_keeper", [False, True])
def test_an_orphan_is_running_while_it_lives_and_never_a_success(harness, new_keeper):
    attempt = start_blocked(harness)
    harness.kill_keeper()
    if new_keeper:
        harness.restart()
        harness.run(["true"])
    assert poll_one(harness.executor, attempt).state is JobState.RUNNING
    harness.release(attempt)
    end = outcome(harness.executor, attempt)
    assert end.state is JobState.GONE
    assert "unknown" in end.detail


def test_an_orphan_can_be_cancelled_with_its_tree(harness):
    attempt = start(harness.executor, harness.blocked("(setsid sleep 600 & echo $!)"))
    child = psutil.Process(int(harness.first_line(attempt)))
    harness.kill_keeper()
    harness.restart()
    harness.executor.cancel(attempt)
    assert outcome(harness.executor, attempt).state is JobState.CANCELLED
    with suppress(psutil.NoSuchProcess):  # it is the host that reaps an orphan, in its own time
        assert child.status() in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)


def test_a_stranger_with_an_orphans_pid_is_not_taken_for_it(harness):
    attempt = start_blocked(harness)
    harness.kill_keeper()
    harness.release(attempt)
    journal = harness.folder / "journal"
    recycled = journal.read_text().replace(f"[[{attempt.handle['pid']},", f"[[{os.getpid()},")
    assert recycled != journal.read_text()
    journal.write_text(recycled)
    assert outcome(harness.executor, attempt).state is JobState.GONE


def test_after_a_power_cut_nothing_unrecorded_is_said_to_be_unstarted(harness):
    running, unrecorded = start_blocked(harness), harness.succeeding()
    harness.kill_keeper()
    pretend_to_reboot(harness)
    assert poll_one(harness.executor, running).state is JobState.GONE
    assert harness.executor.find(unrecorded, ()).state is JobState.GONE
    assert harness.executor.find(harness.succeeding(), ()) is None
    harness.release(running)


def test_a_reboot_after_the_keeper_left_casts_no_doubt(harness):
    done, unstarted = start(harness.executor, harness.succeeding()), harness.succeeding()
    harness.restart()
    harness.await_no_keeper()
    pretend_to_reboot(harness)
    assert poll_one(harness.executor, done).state is JobState.SUCCEEDED
    assert harness.executor.find(unstarted, ()) is None


def test_a_torn_last_line_loses_nothing_before_it(harness):
    done = start(harness.executor, harness.succeeding())
    outcome(harness.executor, done)
    harness.kill_keeper()
    with (harness.folder / "journal").open("ab") as journal:
        journal.write(b'{"id": "torn\0\0')
    assert poll_one(harness.executor, done).state is JobState.SUCCEEDED


def test_a_full_disk_stops_new_starts_and_loses_no_result(harness):
    attempt = start(harness.executor, harness.blocked(after="echo precious"))
    keeper = harness.keeper()
    usual = keeper.rlimit(resource.RLIMIT_FSIZE)
    keeper.rlimit(resource.RLIMIT_FSIZE, (10, usual[1]))  # its writes now fail part of the way
    try:
        harness.release(attempt)
        assert outcome(harness.executor, attempt).output == "precious\n"
        with pytest.raises(Unreachable, match="Cannot write to the state folder"):
            start(harness.executor, harness.succeeding())
        with pytest.raises(Unreachable):
            harness.executor.probe()
        harness.restart()
        assert poll_one(harness.executor, attempt).output == "precious\n"
        harness.restart()
    finally:
        keeper.rlimit(resource.RLIMIT_FSIZE, usual)
    harness.await_no_keeper()
    assert poll_one(harness.executor, attempt).output == "precious\n"


def test_the_journal_does_not_grow_with_forgotten_work(harness):
    for _ in range(30):
        harness.executor.forget([harness.run("yes abcdefghi | head -c 250000").attempt_id])
    assert (harness.folder / "journal").stat().st_size < SLACK_BYTES + 1_000_000


def test_the_keeper_stays_for_a_server_and_leaves_after_it(harness):
    keeper = harness.keeper()
    assert os.getsid(keeper.pid) != os.getsid(0)
    assert harness.keeper() == keeper
    harness.executor.close()
    eventually(lambda: not is_keeper_alive(harness.folder))
