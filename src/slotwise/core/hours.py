"""What happens as a site uses up its daily hours."""

from slotwise.core.board import Board
from slotwise.core.model.clock import DAY, HOUR, Instant, format_instant
from slotwise.core.model.notices import Cause, Notice
from slotwise.core.model.runs import SCHEDULED, Reason, ResumePoint, Run, Status
from slotwise.core.model.state import Deferral
from slotwise.core.queue.environment_queue import EnvironmentQueue


def review(board: Board, queue: EnvironmentQueue) -> None:
    for site, mark in queue.usage.review(board.now):
        _tell_once(board, queue, site, mark)
        if queue.usage.is_spent(site, board.now):
            for run in list(queue.waiting.get(site, {}).values()):
                cancel(board, run)


def cancel(board: Board, run: Run) -> None:
    queue = board.queue_of(run)
    requeued = defer(board, run, queue.usage.next_reset(board.now))
    board.end(
        run, Status.CANCELLED, Reason.DAILY_LIMIT, _standing(board, queue, run.site) + requeued
    )


def defer(board: Board, run: Run, reset: Instant, resume: ResumePoint | None = None) -> str:
    """Queue rare scheduled work again at the reset, and if so return a sentence that says it."""
    schedule = board.setup.schedule_of(run.name)
    if schedule is None or board.is_orphan(run) or not run.asked_by & SCHEDULED:
        return ""
    if schedule.recurrence.next_after(board.now) - board.now <= DAY:
        return ""
    board.change_task(run.name).deferral = Deferral(run.id, run.due_at, reset, resume)
    board.deferrals.set(run.name, reset)
    return f" {run.name} does not fire again within 24 hours, so it is queued again at the reset."


def _tell_once(board: Board, queue: EnvironmentQueue, site: str, mark: float) -> None:
    name = queue.environment.name
    reset = queue.usage.next_reset(board.now)
    if board.environment_state(name).hours_told.get(site, (0.0, 0.0)) >= (reset, mark):
        return
    board.change_environment(name).hours_told[site] = (reset, mark)
    cause = Cause.HOURS_USED if queue.usage.is_spent(site, board.now) else Cause.HOURS_LOW
    board.changes.notices.append(
        Notice(cause, board.now, _standing(board, queue, site), name, site)
    )


def _standing(board: Board, queue: EnvironmentQueue, site: str) -> str:
    used_h = queue.usage.since_reset_s(site, board.now) / HOUR
    return (
        f"{site} has used {used_h:.1f} of its {queue.environment.limits.of(site).daily_hours} "
        f"daily hours on {queue.environment.name}; they reset at "
        f"{format_instant(queue.usage.next_reset(board.now))}."
    )
