"""Commands with `watches` or `writes: {dbt}`."""

from pathlib import Path

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slotwise.core.model.jobs import JobState
from slotwise.core.model.loads import Load, Report, Way
from slotwise.executors.local import client
from slotwise.executors.local.dbt_reader import Follower, stamp_of
from slotwise.executors.local.loads import found_in
from slotwise.executors.local.output import LastLine
from slotwise.executors.protocol import Refused
from tests.executors.contract import outcome, poll_one, start
from tests.support.dbt import node, summary, write_target
from tests.support.waiting import eventually

TABLE = "warehouse/orders"
ORDERS, TEST = "model.p.orders", "test.p.unique"
NODES = [node(ORDERS), node(TEST, ORDERS)]
COPY = "cp -r made target"


def test_the_version_is_the_last_line_of_standard_output_however_much_follows(harness):
    harness.restart(extra_secrets=lambda: ["mail-password"])
    script = "echo 1; echo ' 2 mail-password '; echo; seq 100000 >&2; echo ' '"
    end = harness.run(script, watches=TABLE)
    assert end.report == Report((Load(TABLE, version="2 ***"),), Way.WATCHES)
    assert "100000" in end.output and "cut]" in end.output and "mail-password" not in end.output
    failed = harness.run("echo 3; echo no >&2; exit 1", watches=TABLE)
    assert (failed.report, failed.report_problem) == (None, "")
    assert sorted(failed.output.split()) == ["3", "no"]


def test_a_version_waits_for_the_next_server(harness):
    attempt = harness.blocked(after="printf 7")
    attempt.work["watches"] = TABLE
    start(harness.executor, attempt)
    harness.restart()
    harness.release(attempt)
    harness.await_no_keeper()
    assert poll_one(harness.executor, attempt).report.loads[0].version == "7"


@settings(max_examples=60)
@given(st.lists(st.text("ab \r\n", max_size=6)))
def test_the_last_line_is_the_same_however_the_output_is_split(chunks):
    last = LastLine()
    for chunk in chunks:
        last.add(chunk)
    assert last.text() == ["", *"".join(chunks).strip().splitlines()][-1].strip()


def watched(line):
    return found_in({"state": "succeeded", "loads": {"watches": TABLE, "line": line}})


@pytest.mark.parametrize(
    ("line", "cause"),
    [("", "printed no version"), ("(1 row)", "not a version"), ("x" * 65_537, "more than 65,536")],
    ids=["none", "row count", "too long"],
)
def test_a_line_that_is_no_version_is_a_problem(line, cause):
    report, problem = watched(line)
    assert report is None and cause in problem


def test_long_versions_are_shortened_but_stay_apart():
    versions = {watched("x" * 900 + end)[0].loads[0].version for end in "ab"}
    assert [len(it) for it in versions] == [200, 200]


@pytest.fixture
def dbt_command(harness, tmp_path):
    write_target(tmp_path / "made", NODES, {ORDERS: "success"}, "one")

    def make(before, after=":", folder="target"):
        attempt = harness.blocked(before, after, env={"HOME": str(tmp_path)})
        attempt.work.update(cwd=str(tmp_path), writes={"dbt": folder, "source": "wh"})
        return start(harness.executor, attempt)

    return make


@pytest.mark.slow
def test_the_results_of_a_failed_command_are_kept_for_the_next_server(
    harness, dbt_command, tmp_path
):
    attempt = dbt_command(COPY, "exit 1", folder="~/target")
    harness.restart()
    harness.release(attempt)
    harness.await_no_keeper()
    write_target(tmp_path / "target", NODES, {ORDERS: "error"})
    end = poll_one(harness.executor, attempt)
    assert (end.state, end.report.key, end.report_problem) == (JobState.FAILED, "dbt/wh/one", "")
    assert summary(end.report) == ["orders loaded"]


def reader_of(attempt):
    keeper = psutil.Process(int(attempt.handle["pid"])).parent()
    (reader,) = [it for it in keeper.children() if it.pid != int(attempt.handle["pid"])]
    return reader


@pytest.mark.slow
def test_a_slow_reader_holds_up_only_its_own_command_whose_result_stands(harness, dbt_command):
    heard = []
    harness.executor.watch(heard.append)
    attempt = dbt_command(COPY)
    reader = reader_of(attempt)
    reader.suspend()
    harness.release(attempt)
    eventually(lambda: not psutil.pid_exists(int(attempt.handle["pid"])))
    assert harness.run("true").state is JobState.SUCCEEDED
    harness.executor.cancel(attempt)
    assert poll_one(harness.executor, attempt).state is JobState.RUNNING
    reader.resume()
    (end,) = eventually(lambda: [it for it in heard if it.attempt_id == attempt.id])
    assert (end.state, summary(end.report)) == (JobState.SUCCEEDED, ["orders loaded"])


@pytest.mark.slow
def test_the_results_of_a_cancelled_command_are_read(harness, dbt_command):
    attempt = dbt_command(f"{COPY}; echo copied")
    harness.first_line(attempt)
    harness.executor.cancel(attempt)
    end = outcome(harness.executor, attempt)
    assert (end.state, summary(end.report)) == (JobState.CANCELLED, ["orders loaded"])


@pytest.mark.slow
@pytest.mark.parametrize(("status", "is_told"), [(0, True), (1, False)])
def test_an_earlier_runs_results_are_not_read(harness, dbt_command, tmp_path, status, is_told):
    attempt = dbt_command(":", f"exit {status}", folder="made")
    harness.release(attempt)
    end = outcome(harness.executor, attempt)
    problem = f"The command wrote no {tmp_path}/made/run_results.json."
    assert (end.report, end.report_problem) == (None, problem if is_told else "")


def test_a_reader_that_dies_is_told_of(harness, dbt_command):
    attempt = dbt_command(COPY)
    reader_of(attempt).kill()
    harness.release(attempt)
    end = outcome(harness.executor, attempt)
    assert (end.state, end.report) == (JobState.SUCCEEDED, None)
    assert "was killed" in end.report_problem


@pytest.mark.slow
def test_a_keeper_that_is_killed_during_the_reading_leaves_the_result(harness, dbt_command):
    attempt = dbt_command(COPY)
    reader = reader_of(attempt)
    reader.suspend()
    harness.release(attempt)
    eventually(lambda: not psutil.pid_exists(int(attempt.handle["pid"])))
    harness.kill_keeper()
    reader.resume()
    end = outcome(harness.executor, attempt)
    assert end.state is JobState.SUCCEEDED and "was killed" in end.report_problem
    eventually(lambda: not reader.is_running() or reader.status() == psutil.STATUS_ZOMBIE)


def test_a_reader_that_hangs_is_given_up_on(harness, dbt_command, monkeypatch):
    impatient = "import slotwise.executors.local.readers as it; it.LONGEST_READ_S = 0; main()"
    monkeypatch.setattr(client, "KEEPER_PROGRAM", client.KEEPER_PROGRAM[:-6] + impatient)
    attempt = dbt_command(COPY)
    reader = reader_of(attempt)
    reader.suspend()
    harness.release(attempt)
    assert "took too long" in outcome(harness.executor, attempt).report_problem
    eventually(lambda: not reader.is_running())


def follow(folder: Path, *calls):
    follower = Follower(folder, stamp_of(folder))
    for number, (which, statuses) in enumerate(calls):
        write_target(folder, NODES, statuses, "i" * (number + 1), which=which)
        follower.look()
    return follower


def test_the_results_of_each_call_count_in_their_order(tmp_path):
    calls = [
        ("run", {ORDERS: "success"}),
        ("test", {TEST: "fail"}),
        ("generate", {ORDERS: "success"}),
    ]
    answer = follow(tmp_path, *calls).answer("wh")
    loads = [(it.outcome, it.failed_tests) for it in answer.report.loads]
    assert loads == [("loaded", ()), ("tested", (TEST,))]
    assert answer.report.key not in ("dbt/wh/i", "dbt/wh/ii", "dbt/wh/iii")
    assert not (answer.problem or answer.if_it_succeeded)


def test_results_that_only_compile_are_a_problem(tmp_path):
    answer = follow(tmp_path, ("compile", {ORDERS: "success"})).answer("wh")
    assert "build nothing" in answer.if_it_succeeded


def test_half_written_results_are_a_problem_only_if_they_stay_so(tmp_path):
    follower = follow(tmp_path)
    (tmp_path / "run_results.json").write_text('{"metadata"')
    assert "not whole, valid JSON" in follower.answer("wh").problem
    write_target(tmp_path, NODES, {ORDERS: "success"})
    assert summary(follower.answer("wh").report) == ["orders loaded"]
    (tmp_path / "manifest.json").unlink()
    assert "There is no" in follower.answer("wh").problem


def test_a_command_with_both_keys_is_refused(harness):
    with pytest.raises(Refused, match="cannot have both"):
        harness.run("true", watches=TABLE, writes={"dbt": "target", "source": "wh"})
