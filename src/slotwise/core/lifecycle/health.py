"""A task's health: who is told when a run ends badly, and whether it is suspended or stale."""

from slotwise.core.board import Board
from slotwise.core.constraints.base import Reader
from slotwise.core.explain import describe_end
from slotwise.core.lifecycle import overdue
from slotwise.core.model.clock import DAY, HOUR, Instant, format_instant
from slotwise.core.model.notices import Cause
from slotwise.core.model.runs import Run
from slotwise.core.model.status import LEFT_TO_TABLEAU, SCHEDULED, WAITING, Reason, Status

SUSPEND_AFTER_FAILURES = 5
STALE_AFTER_FIRINGS = 2
LONGEST_SUSPENSION_S = DAY - HOUR  # so that daily work is tried daily, also when the clocks change

_CAUSES = {
    Reason.DAILY_LIMIT: Cause.DAILY_LIMIT,
    Reason.EXPIRED: Cause.EXPIRED,
    Reason.MISSED: Cause.MISSED,
    Reason.SERVER_DOWN: Cause.MISSED,
}


def on_run_ended(board: Board, run: Run) -> None:
    has_record = board.has_record(run)
    if run.did_work:
        if has_record:
            _note_success(board, run)
        return
    if run.reason is Reason.NOTHING_TO_DO:
        if has_record and (run.found_nothing or run.progress):  # a later step has shown nothing
            _note_working(board, run)
        return
    if has_record and run.reason is Reason.UNCHANGED:
        state = board.change_task(run.name)
        state.unmet_firings = max(state.unmet_firings - run.firings - run.swallowed, 0)
    if has_record and run.reason in (*LEFT_TO_TABLEAU, Reason.UNUSED):  # so the task is not stale
        board.change_task(run.name).unmet_firings = _firings_still_waiting(board, run.name)
    if not chain_will_notify(board, run):
        tell_owner(board, run)
    if has_record and _was_superseded(run):
        _notify_if_stale(board, run)
    count_failure(board, run)


def tell_owner(board: Board, run: Run) -> None:
    """Tell the owner how a run ended, if that is bad news."""
    if cause := _notice_cause(board, run):
        board.notify(cause, run, describe_end(run, Reader.owner_of(run)))
        if board.has_record(run) and cause in (Cause.FAILED, Cause.LOST):
            board.change_task(run.name).failing = True


def chain_will_notify(board: Board, run: Run) -> bool:
    chain_run = board.live.get(run.parent_id or 0)
    return chain_run is not None and run.waiters == 1 and run.owner == chain_run.owner


def count_failure(board: Board, run: Run) -> None:
    if board.has_record(run) and _counts_towards_suspension(run):
        _note_failure(board, run)


def uncount_failure(board: Board, name: str) -> None:
    state = board.change_task(name)
    state.failures = max(state.failures - 1, 0)
    if state.failures < SUSPEND_AFTER_FAILURES:
        state.suspended_at = state.tried_at = None


def forget_failures(board: Board, name: str) -> None:
    state = board.change_task(name)
    state.failures, state.suspended_at, state.tried_at = 0, None, None


def skip_if_suspended(board: Board, run: Run, due_at: Instant) -> bool:
    """Skip a suspended task's firing, unless it is time to try again. Returns whether it did.

    After each try the task waits for as long as it has been suspended. So the delay begins at the
    task's own interval, and doubles.
    """
    state = board.task_state(run.name)
    if state.suspended_at is None:
        return False
    tried_at = state.tried_at or state.suspended_at
    try_at = tried_at + min(tried_at - state.suspended_at, LONGEST_SUSPENSION_S)
    if due_at >= try_at:
        board.change_task(run.name).tried_at = due_at
        return False
    detail = (
        f"{run.name} was suspended at {format_instant(state.suspended_at)}, after "
        f"{SUSPEND_AFTER_FAILURES} failed runs in a row. It is tried again at its first firing "
        f"from {format_instant(try_at)}."
    )
    board.end(run, Status.SKIPPED, Reason.SUSPENDED, detail)
    return True


def lift_suspension(board: Board, name: str) -> None:
    if board.task_state(name).suspended_at is not None:
        forget_failures(board, name)


def count_firing(board: Board, run: Run) -> None:
    """Count a firing as unmet until a run succeeds. Call it after the firing's run is placed."""
    board.change_task(run.name).unmet_firings += run.firings or 1
    taker = board.live.get(run.coalesced_into or 0)
    if taker and (run.due_at or 0.0) > taker.queued_at:  # else both fired together, after downtime
        overdue.count_coalesced_firing(board, taker)


def has_coalesced_firing(run: Run) -> bool:
    """Whether someone's own run also does a firing's work, which cancelling it would lose."""
    return run.trigger not in SCHEDULED and bool(run.asked_by & SCHEDULED)


def is_stale(board: Board, name: str) -> bool:
    """Whether the last two firings had no success. One that may yet succeed is not counted."""
    return board.task_state(name).unmet_firings - board.is_live(name) >= STALE_AFTER_FIRINGS


def _note_success(board: Board, run: Run) -> None:
    _note_working(board, run)
    state = board.change_task(run.name)
    if state.failing:
        board.notify(Cause.RECOVERED, run, f"{run.name} has succeeded again.")
    state.failing, state.succeeded_at = False, run.ended_at


def _note_working(board: Board, run: Run) -> None:
    """Note that the task ran as it should, whether or not it had anything to do."""
    forget_failures(board, run.name)
    state = board.change_task(run.name)
    state.last_failed = False
    state.unmet_firings = _firings_still_waiting(board, run.name)
    if state.deferral and (run.started_at or 0.0) >= (state.deferral.due_at or 0.0):
        state.deferral = None  # a run begun earlier would have older data


def _firings_still_waiting(board: Board, name: str) -> int:
    runs = [board.waiting[name]] if name in board.waiting else board.chain_runs.get(name, [])
    return sum(
        run.swallowed + (run.due_at is not None and run.retry_of is None)
        for run in runs
        if run.status in WAITING
    )


def _was_superseded(run: Run) -> bool:
    """Whether its attempt failed, and a newer run then replaced its retry."""
    return run.status is Status.COALESCED and bool(run.earlier_attempts)


def _notify_if_stale(board: Board, run: Run) -> None:
    """Tell the owner when every retry is replaced by the next firing, as no run then fails."""
    if is_stale(board, run.name) and not board.task_state(run.name).failing:
        board.change_task(run.name).failing = True
        detail = "Its last firings have all failed, and each retry gave way to the next firing"
        board.notify(Cause.FAILED, run, f"{detail}: {run.earlier_attempts[-1].detail}")


def _counts_towards_suspension(run: Run) -> bool:
    """Whether the work itself failed.

    A start that failed in an outage does not count. Nor does a partial failure, since skipping
    firings would lose the part that works.
    """
    gave_way = _was_superseded(run)
    if not (gave_way or (run.status is Status.FAILED and run.attempt)):
        return False
    last = run.earlier_attempts[-1] if gave_way else run.attempts[-1]
    is_outage = last.reason is Reason.START_FAILED and last.unconfirmed_since is not None
    return not (is_outage or last.partial)


def _note_failure(board: Board, run: Run) -> None:
    state = board.change_task(run.name)
    state.failures += 1
    if state.failures >= SUSPEND_AFTER_FAILURES and state.suspended_at is None:
        state.suspended_at, state.failing = board.now, True
        detail = (
            f"{run.name} has failed {state.failures} times in a row. It is tried less and less "
            "often, with up to a day between tries, until it succeeds or is resumed."
        )
        if run.status is not Status.FAILED:  # so no other notice gives the error
            detail += f" The last error: {run.attempts[-1].detail}"
        board.notify(Cause.SUSPENDED, run, detail)


def _notice_cause(board: Board, run: Run) -> Cause | None:
    if run.status is Status.LOST:
        return Cause.LOST
    if run.status is Status.FAILED:
        reason = run.progress.failure if run.progress else None
        if reason is Reason.SUSPENDED and board.task_state(run.name).failing:
            return None  # nothing new since the failures that led to it
        return _CAUSES.get(reason or Reason.ERROR, Cause.FAILED)
    if run.reason is Reason.USER and run.attempt and run.attempt.stop is None:
        return Cause.FAILED  # it was cancelled outside Slotwise
    if run.reason is Reason.USER and has_coalesced_firing(run):
        return Cause.FAILED
    return _CAUSES.get(run.reason or Reason.ERROR)
