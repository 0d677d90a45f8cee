"""Tells the owner about a run that does not end, since no failure would ever tell them."""

from slotwise.core.board import Alarm, Board
from slotwise.core.constraints import describe
from slotwise.core.constraints.base import Reader
from slotwise.core.constraints.data import WaitingForData
from slotwise.core.explain import blocker_of
from slotwise.core.model.clock import HOUR, format_duration
from slotwise.core.model.notices import Cause
from slotwise.core.model.runs import MIN_OVERDUE_S, Run
from slotwise.core.model.status import UNTIL_SOMEONE_ACTS, WAITING, Reason

TIMES_USUAL = 3
ALLOWED_IF_UNKNOWN_S = 6 * HOUR  # for a task that has never succeeded, or a job that has not begun
MAX_COALESCED_FIRINGS = 2
USUAL_MARGIN = 1.5
_NO_SURPRISE = UNTIL_SOMEONE_ACTS | {Reason.SOURCE_CLOSED}


def check_duration(board: Board, run: Run) -> None:
    """Tell the owner if an attempt takes far longer than usual, or set a time to check again."""
    attempt, usual_s = run.attempt, _usual_s(board, run)
    assert attempt is not None
    if usual_s is None or attempt.began_at is None:
        usually, allowed_s = "", ALLOWED_IF_UNKNOWN_S
    else:
        usually = f", and usually takes {format_duration(usual_s)}"
        allowed_s = max(TIMES_USUAL * usual_s, usual_s + MIN_OVERDUE_S)
    since = attempt.began_at or attempt.sent_at
    is_up = board.environment_state(run.environment or "").down_since is None
    if board.now < since + allowed_s:  # a job that is pending may begin, and so be due sooner
        look_at = since + allowed_s if attempt.began_at else board.now + MIN_OVERDUE_S
        board.alarms.set((Alarm.OVERDUE, attempt.id), look_at)
    elif attempt.unconfirmed_since is None:
        _notify_once(
            board, run, f"It has not ended after {format_duration(board.now - since)}{usually}."
        )
    elif (unread_s := board.now - attempt.unconfirmed_since) >= MIN_OVERDUE_S and is_up:
        unread = format_duration(unread_s)
        _notify_once(board, run, f"Its state has been unknown for {unread}: {run.detail}")
    else:  # it may have ended long ago, during downtime or an outage
        board.alarms.set((Alarm.OVERDUE, attempt.id), board.now + MIN_OVERDUE_S)


def count_coalesced_firing(board: Board, run: Run) -> None:
    """Count a later firing that was coalesced into this run, and tell the owner of too many."""
    waits = [blocker_of(board, each) for each in _waiting_work(board, run)]
    if any(blocker.reason in _NO_SURPRISE for blocker in waits):
        return
    if run is board.unstarted_run(run.name) and WaitingForData(board).check_work(run):
        return  # the owner is told of data that does not come
    run.swallowed += 1
    board.mark_changed(run)
    if run.swallowed < MAX_COALESCED_FIRINGS or _is_as_slow_as_ever(board, run):
        return
    detail = (
        f"It has not ended {format_duration(board.now - run.queued_at)} after it was queued, and "
        f"{run.swallowed} later firings have been coalesced into it."
    )
    if waits and not run.progress:
        detail += f" {describe(waits[0], Reader.owner_of(run))}."
    _notify_once(board, run, detail)


def _usual_s(board: Board, run: Run) -> float | None:
    known = None if board.is_orphan(run) else board.queue_of(run).estimates.known.get(run.name)
    return max(known.recent_s, known.mean_s) if known else None


def _is_as_slow_as_ever(board: Board, run: Run) -> bool:
    """Whether the work always outlasts two firings. Its owner was then told the first time."""
    work = _current_work(board, run)
    return bool(work) and all(_is_within_usual_time(board, each) for each in work)


def _is_within_usual_time(board: Board, run: Run) -> bool:
    began_at, usual_s = run.attempt and run.attempt.began_at, _usual_s(board, run)
    return bool(began_at and usual_s and board.now - began_at <= USUAL_MARGIN * usual_s)


def _waiting_work(board: Board, run: Run) -> list[Run]:
    return [each for each in _current_work(board, run) if each.status in WAITING]


def _current_work(board: Board, run: Run) -> list[Run]:
    """The run itself or, for a chain, the current step of the chain's active run."""
    return board.task_runs_of(board.chain_runs[run.name][0] if run.progress else run)


def _notify_once(board: Board, run: Run, detail: str) -> None:
    if not run.told_overdue:
        run.told_overdue = True
        board.mark_changed(run)
        board.notify(Cause.OVERDUE, run, detail)
