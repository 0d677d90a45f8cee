import pytest

from slotwise.core.constraints.base import Reader
from slotwise.core.explain import explain_end
from slotwise.core.lifecycle import health
from slotwise.core.model.clock import DAY, HOUR
from slotwise.core.model.jobs import JobState, JobStatus
from slotwise.replay.forecast import forecast
from slotwise.store.cluster.requests import ReportStatuses
from tests.support.rig import extract

CHAIN, SKIPPED = "s/chain", "skipped:nothing_to_do"
LOAD = {"environment": "etl", "command": "load", "skip_on_exit": [99]}
SECTIONS = {
    "environments": {"etl": {"type": "local", "slots": 4}},
    "schedules": {"hourly": {"cron": "0 * * * *"}, "daily": {"daily": "05:00"}},
}


def task(rig, exits, **keys):
    rig.apply({"s/load": LOAD | keys}, **SECTIONS)
    rig.worlds["etl"].outcomes["s/load"] = list(exits)


def chain(rig, steps, exits, **keys):
    tasks = {"s/load": LOAD, "s/other": LOAD, "s/a": extract(), "s/b": extract()}
    rig.apply(tasks, chains={CHAIN: {"steps": steps, **keys}}, **SECTIONS)
    rig.worlds["etl"].outcomes.update({f"s/{name}": list(it) for name, it in exits.items()})


def test_a_skip_uses_no_retry_tells_nobody_and_teaches_no_duration(rig):
    task(rig, [99], retries=3)
    run = rig.trigger("s/load")
    rig.wait(HOUR)
    assert (rig.states(), len(rig.run(run).attempts), rig.notices()) == ([SKIPPED], 1, [])
    assert rig.why(run).sentence.startswith("It found nothing to do.")
    assert "s/load" not in rig.board().queues["etl"].estimates.known


def test_any_other_status_fails_and_a_retry_may_then_skip(rig):
    task(rig, [98, 99], retries=1)
    run = rig.trigger("s/load")
    rig.wait(HOUR)
    assert (rig.state(run), len(rig.run(run).attempts)) == (SKIPPED, 2)


def test_an_attempt_keeps_the_statuses_that_it_began_with_through_an_edit_and_a_crash(rig):
    task(rig, [99])
    run = rig.trigger("s/load")
    rig.apply({"s/load": LOAD | {"skip_on_exit": [3]}}, **SECTIONS)
    rig.crash(until=rig.now + HOUR)
    assert rig.state(run) == SKIPPED


def test_another_node_can_report_a_skip(rig):
    task(rig, [])
    run = rig.trigger("s/load")
    ended = JobStatus(rig.run(run).attempt.id, JobState.FAILED, exit_status=99)
    rig.ask(ReportStatuses((ended,)))
    assert rig.state(run) == SKIPPED


def test_a_skip_lifts_a_suspension_in_silence_and_the_next_success_is_told(rig):
    task(rig, [1] * 5 + [99], schedule="hourly")
    rig.until("05:30")
    told = rig.notices()
    assert rig.board().task_state("s/load").suspended_at
    rig.until("06:30")
    board = rig.board()
    state = board.task_state("s/load")
    assert (state.suspended_at, state.failures, state.succeeded_at) == (None, 0, None)
    assert not health.is_stale(board, "s/load")
    assert rig.notices() == told
    rig.until("07:30")
    assert rig.notices() == [*told, ("recovered", "s/load")]


def test_a_week_of_skips_leaves_a_chain_and_its_steps_neither_stale_nor_late(rig):
    steps = [{"task": "load", "stop_on_failure": False}, ["a", "b"]]
    chain(rig, steps, {"load": [99] * 7}, schedule="daily", ready_by="07:00")
    rig.wait(6 * DAY + 6 * HOUR)
    assert (rig.states(), rig.notices(), rig.world.started()) == ([SKIPPED] * 28, [], [])
    board = rig.board()
    assert not any(health.is_stale(board, name) for name in (CHAIN, "s/load", "s/a", "s/b"))
    assert [run.late for run in forecast(board, DAY).runs if run.ready_by] == [False]


def test_a_later_step_that_was_failing_stays_so(rig):
    chain(rig, ["load", "other"], {"other": [1] * 5}, schedule="daily")
    rig.wait(5 * DAY)
    rig.worlds["etl"].outcomes["s/load"] = [99]
    rig.wait(DAY)
    board = rig.board()
    assert rig.states("s/other")[-1] == SKIPPED
    assert health.is_stale(board, "s/other")
    assert board.task_state("s/other").suspended_at


@pytest.mark.parametrize(
    ("other", "stops", "whole", "later"),
    [
        ([99], True, SKIPPED, SKIPPED),
        ([], True, "succeeded", "succeeded"),
        ([1], True, "failed:error", "skipped:upstream_failed"),
        ([1], False, "failed:error", "succeeded"),
    ],
)
def test_tasks_side_by_side_end_a_chain_only_if_all_skip(rig, other, stops, whole, later):
    steps = [{"task": ["load", "other"], "stop_on_failure": stops}, "a"]
    chain(rig, steps, {"load": [99], "other": other})
    rig.trigger(CHAIN)
    rig.wait(HOUR)
    assert (rig.states(CHAIN), rig.states("s/a")) == ([whole], [later])


def test_a_skip_does_not_hide_an_earlier_failure(rig):
    steps = [{"task": "other", "stop_on_failure": False}, "load", "a"]
    chain(rig, steps, {"load": [99], "other": [1]})
    rig.trigger(CHAIN)
    rig.wait(HOUR)
    assert rig.states() == ["failed:error", "failed:error", SKIPPED, SKIPPED]
    assert rig.notices() == [("failed", CHAIN)]


def test_a_later_step_names_its_chain_only_to_those_who_see_it(rig):
    chain(rig, ["load", "a"], {"load": [99]})
    whole = rig.trigger(CHAIN)
    rig.wait(HOUR)
    [step] = rig.runs("s/a")
    assert f"{CHAIN}, run {whole}, found nothing to do" in rig.why(step.id).sentence
    hidden = explain_end(step, rig.board().setup, Reader(lambda work: work.name != CHAIN))
    assert hidden.sentence == "An earlier step of its chain found nothing to do."


def test_a_repeated_key_looks_again_after_a_skip(rig):
    task(rig, [99])
    first = rig.trigger("s/load", key="k")
    rig.wait(HOUR)
    assert rig.trigger("s/load", key="k") != first
