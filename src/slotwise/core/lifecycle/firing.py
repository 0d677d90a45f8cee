"""Turns the firings of schedules into runs.

Each task has a cursor: the time up to which its firings have been handled. The cursor is stored in
the same commit as the runs, so each firing is made once.
"""

from dataclasses import replace
from itertools import islice
from math import ulp

from slotwise.core.board import Board
from slotwise.core.constraints.controls import MAY_HAVE_RUN, WatchOnly
from slotwise.core.constraints.data import WaitingForData
from slotwise.core.constraints.unused import Unused
from slotwise.core.lifecycle import chains, health, missed_firings, waiting
from slotwise.core.model.clock import NEVER, Instant, format_duration, format_instant
from slotwise.core.model.runs import ResumePoint, Run
from slotwise.core.model.setup import Chain, Task
from slotwise.core.model.status import Reason, Status, Trigger
from slotwise.core.readiness import WaitKind, readiness_of_run

# Tasks on one schedule mostly share a cursor, so what is due is worked out once for them all.
DueCache = dict[tuple[str, Instant], missed_firings.DueFirings]


def set_timers(board: Board, names: list[str]) -> None:
    """Set the timers of these tasks and chains from their cursors."""
    nexts: dict[tuple[str, Instant], Instant] = {}
    for name in names:
        schedule, state = board.setup.schedule_of(name), board.task_state(name)
        definition = board.setup.find(name)
        if schedule is None or definition is None or board.setup.turned_off(definition):
            board.firings.clear(name)
            board.deferrals.clear(name)
            continue
        key = (schedule.name, state.cursor)
        if key not in nexts:
            nexts[key] = schedule.recurrence.next_after(state.cursor)
        board.firings.set(name, nexts[key])
        board.deferrals.set(name, state.deferral.until if state.deferral else NEVER)


def fire_due(board: Board, max_runs: int) -> None:
    """Fire what is due, and stop early once about `max_runs` have been made."""
    if board.switch.off:
        return
    last_run_id = board.last_run_id + max_runs
    for name in islice(board.deferrals.due(board.now), max_runs):
        submit_deferred(board, name)
    cache: DueCache = {}
    for name in board.firings.due(board.now):
        fire(board, name, cache)
        if board.last_run_id >= last_run_id:
            break


def next_at(board: Board) -> Instant:
    return NEVER if board.switch.off else min(board.firings.next_at(), board.deferrals.next_at())


def fire(board: Board, name: str, cache: DueCache) -> None:
    """Handle every firing of one task or chain up to now."""
    schedule, definition = board.setup.schedule_of(name), board.setup.find(name)
    if schedule is None or definition is None:
        return
    state = board.change_task(name)
    key = (schedule.name, state.cursor)
    if key not in cache:
        sort = missed_firings.all_missed if board.switch.restored else missed_firings.split_firings
        cache[key] = sort(schedule, state.cursor, max(board.now, state.cursor))
    due = cache[key]
    state.cursor = max(state.cursor, board.now)
    board.firings.set(name, due.next_at)
    if due.missed:
        _miss(board, definition, due.missed)
    if due.catch_up is not None:
        _run(board, definition, due.catch_up, Trigger.CATCH_UP)
    for due_at in due.on_time:
        _run(board, definition, due_at, Trigger.SCHEDULE)


def submit(
    board: Board, run: Run, definition: Task | Chain, resume: ResumePoint | None = None
) -> None:
    if blocker := WatchOnly(board).check_work(run, definition):
        run.blocker = blocker
        board.end(run, blocker.status, blocker.reason)
    elif isinstance(definition, Chain):
        chains.submit(board, run, definition, resume)
    else:
        waiting.submit(board, run)


def _run(board: Board, definition: Task | Chain, due_at: Instant, trigger: Trigger) -> None:
    _skip_if_without_data(board, definition.name)
    run = board.new_run(definition, trigger)
    run.due_at, run.firings = _unique(board, run, due_at), 1
    if board.setup.watched(definition) or not health.skip_if_suspended(board, run, due_at):
        submit(board, run, definition)
    health.count_firing(board, run)


def _skip_if_without_data(board: Board, name: str) -> None:
    """End the last firing's run if its data has not come, as the next one takes its place."""
    run = board.unstarted_run(name)
    ready = readiness_of_run(board, run) if run and not run.earlier_attempts else None
    if run is None or ready is None:
        return
    if (wait := ready.own_wait(run)) and (wait.kind is WaitKind.FAILED or ready.lacks_data):
        reason = Reason.UPSTREAM_FAILED if wait.kind is WaitKind.FAILED else Reason.UNCHANGED
        blocker = WaitingForData(board).blocker(ready, wait)
        run.blocker = replace(blocker, status=Status.SKIPPED, reason=reason)
        board.end(run, Status.SKIPPED, reason, "The next firing took its place.")


def _miss(board: Board, definition: Task | Chain, missed: missed_firings.FiringRange) -> None:
    run = board.new_run(definition, Trigger.SCHEDULE)
    run.due_at = _unique(board, run, missed.first)
    run.firings, run.last_due_at = missed.count, missed.last
    if missed.count == 1:
        what = f"The firing of {format_instant(missed.first)} was missed"
    else:
        what = (
            f"{missed.count:,} firings, from {format_instant(missed.first)} to "
            f"{format_instant(missed.last)}, were missed"
        )
    if board.switch.restored:
        detail = f"{what}. {MAY_HAVE_RUN}."
    else:
        late = format_duration(board.now - missed.last)
        detail = f"{what}: Slotwise was down or switched off, and came to it {late} late."
    tasks = (it.name for it in board.setup.tasks_of(definition))
    unused = Unused(board).check_tasks(run, tasks, missed.last)
    run.blocker = WatchOnly(board).check_work(run, definition) or unused  # it would not have run
    board.end(run, Status.SKIPPED, run.blocker.reason if run.blocker else Reason.MISSED, detail)
    health.count_firing(board, run)


def _unique(board: Board, run: Run, due_at: Instant) -> Instant:
    """A due time that no earlier run of this task has, since the store refuses a repeat.

    A clock that was ahead may already have made this firing. So after a cursor has been moved back,
    due times are shifted by a fraction of a microsecond.
    """
    return due_at + board.task_state(run.name).rewinds * ulp(due_at)


def submit_deferred(board: Board, name: str) -> None:
    """Queue the work that was put off until the daily reset."""
    schedule, definition = board.setup.schedule_of(name), board.setup.find(name)
    state = board.change_task(name)
    deferral, state.deferral = state.deferral, None
    if deferral and schedule and definition:
        run = board.new_run(definition, Trigger.CATCH_UP)
        run.due_at, run.retry_of = deferral.due_at, deferral.run_id
        submit(board, run, definition, deferral.resume)
