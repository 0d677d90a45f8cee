"""Tells an owner when data does not come, since no run then fails.

Each function returns the time at which it next has something to say.
"""

from slotwise.core.board import Board
from slotwise.core.constraints.base import Reader
from slotwise.core.constraints.data import WaitingForData, list_inputs
from slotwise.core.lifecycle import deadlines
from slotwise.core.lifecycle.suspect_failures import LONGEST_SILENCE_S
from slotwise.core.model.blockers import WorkRef
from slotwise.core.model.clock import DAY, HOUR, NEVER, Instant, format_instant
from slotwise.core.model.notices import Cause, Notice
from slotwise.core.model.setup import Chain, Task
from slotwise.core.readiness import MAX_NAMED, Readiness, Wait, WaitKind

TELL_AFTER_S = HOUR  # most failed loads are retried sooner
TELL_OF_UPSTREAM_AFTER_S = 6 * HOUR
LATE_FOR_S = 6 * HOUR  # a success this soon after a deadline is late for it, not early for the next
_OF_DATA = (WaitKind.FAILED, WaitKind.UNDER_WAY, WaitKind.MISSING)
_MAX_GAPS_TOLD = 5


def review(board: Board, name: str, ready: Readiness | None, wait: Wait | None) -> Instant:
    """`wait` is that of the work's waiting run, if it has one."""
    work = board.setup.find(name)
    if work is None or name not in board.input_map.asked_for or board.setup.watched(work):
        return NEVER
    if ready is None:
        return _tell_of_unknown_inputs(board, work, None)
    if not ready.is_on:
        return NEVER
    own = ready.own_wait(None)
    return min(
        _tell_of_unknown_inputs(board, work, ready),
        _tell_of_stuck_input(board, ready, wait if wait and wait.upstream else own),
        _tell_of_deadline(board, ready, own if own and own.kind in _OF_DATA else None),
    )


def _tell_of_unknown_inputs(board: Board, work: Task | Chain, ready: Readiness | None) -> Instant:
    """Work with no schedule has nothing to fall back on but its age."""
    state, inputs = board.task_state(work.name), board.input_map.inputs_of(work.name)
    if work.schedule is not None or not work.enabled or board.setup.is_tableaus(work):
        return NEVER
    tell_at, causes, lineage = NEVER, inputs.gaps[:_MAX_GAPS_TOLD], state.lineage
    if inputs.is_from_tableau and not (inputs.known or inputs.gaps):
        causes = ["Tableau names nothing that it reads."]
    if causes:  # most gaps close by themselves, as when content is published again
        tell_at = (state.loads.unknown_since or board.now) + TELL_AFTER_S
    if lineage and lineage.problem in inputs.gaps:
        tell_at = lineage.complete_at + DAY if lineage.complete_at else board.now
    if ready and ready.unreported:
        tell_at = min(tell_at, (state.loads.waits_since or board.now) + ready.rule.max_age_s)
        more = max(len(ready.unreported) - MAX_NAMED, 0)
        names = list_inputs(ready.refs(ready.unreported), more, _owner(work), "or")
        causes.append(f"No load of {names} has ever been reported.")
    if state.loads.told_unknown:
        if tell_at == NEVER:
            board.change_task(work.name).loads.told_unknown = False
        return NEVER
    if board.now < tell_at:
        return tell_at
    board.note_on_task(work.name).loads.told_unknown = True
    effect = "it may miss loads" if ready else "nothing starts it"
    causes.append(f"It has no schedule, so {effect}.")
    _notify(board, Cause.INPUTS_UNKNOWN, work, " ".join(causes))
    return NEVER


def _tell_of_stuck_input(board: Board, ready: Readiness, wait: Wait | None) -> Instant:
    """Tell once, and again each `max_age`, since age releases no run meanwhile."""
    name, told_at = ready.work.name, ready.state.told_stuck_at
    if wait is None or wait.since is None or wait.kind in (WaitKind.MISSING, WaitKind.SPACED_OUT):
        if told_at is not None:
            board.change_task(name).loads.told_stuck_at = None
        return NEVER
    again_s = max(ready.rule.max_age_s, DAY)
    since = wait.since
    if wait.kind is WaitKind.UNDER_WAY and (run := board.unstarted_run(name)):
        # Several loads may hold a run in turn.
        since = min(since, max(run.queued_at, ready.state.due_since or NEVER))
    tell_at = since + _grace_s(board, wait) if told_at is None else told_at + again_s
    if board.now < tell_at:
        return tell_at
    board.note_on_task(name).loads.told_stuck_at = board.now
    _notify(board, Cause.INPUT_STUCK, ready.work, _describe(board, ready, wait))
    return board.now + again_s


def _grace_s(board: Board, wait: Wait) -> float:
    if wait.upstream:
        return TELL_OF_UPSTREAM_AFTER_S
    suspects = [board.suspects.get(name) for it in wait.inputs for name in it.tasks or ("",)]
    is_outage = all(it and it.is_excused for it in suspects)  # of which the admins have heard
    return LONGEST_SILENCE_S if is_outage else TELL_AFTER_S


def _tell_of_deadline(board: Board, ready: Readiness, wait: Wait | None) -> Instant:
    work, now = ready.work, board.now
    if work.ready_by is None:
        return NEVER
    if work.schedule is None:
        deadline = _first_unmet_deadline(board, ready)
    elif (run := board.unstarted_run(work.name)) and wait:
        deadline = deadlines.deadline_of(board, run) or NEVER
    else:
        return NEVER
    if deadline == NEVER or deadline == ready.state.told_deadline:
        return deadline if deadline > now else NEVER
    if now < (tell_at := deadlines.latest_start(board, work, deadline)):
        return tell_at
    if wait and (work.schedule or not _is_running(board, work.name)):
        board.note_on_task(work.name).loads.told_deadline = deadline
        detail = (
            f"It should be ready by {format_instant(deadline)}. {_describe(board, ready, wait)}"
        )
        _notify(board, Cause.DATA_LATE, work, detail)
    return deadline if deadline > now else NEVER


def _first_unmet_deadline(board: Board, ready: Readiness) -> Instant:
    """The next deadline, or the one after it if the last success has met the next."""
    deadline = deadlines.next_of(board, ready.work, board.now)
    if ready.served_at is None:
        return deadline
    met = deadlines.next_of(board, ready.work, ready.served_at - LATE_FOR_S)
    return deadlines.next_of(board, ready.work, deadline) if met == deadline else deadline


def _is_running(board: Board, name: str) -> bool:
    return board.is_live(name) and board.unstarted_run(name) is None


def _describe(board: Board, ready: Readiness, wait: Wait) -> str:
    blocker = WaitingForData(board).blocker(ready, wait)
    return f"{WaitingForData.describe(blocker, _owner(ready.work))}."


def _owner(work: Task | Chain) -> Reader:
    return Reader.owner_of(WorkRef(work.name, work.site, work.owner))


def _notify(board: Board, cause: Cause, work: Task | Chain, detail: str) -> None:
    run, environment = board.unstarted_run(work.name), getattr(work, "environment", None)
    run_id = run.id if run else None
    board.changes.notices.append(
        Notice(cause, board.now, detail, environment, work.site, work.name, run_id, work.owner)
    )
