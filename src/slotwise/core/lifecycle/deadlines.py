"""Deadlines (`ready_by`): when a run must have ended, and from when it may pass others."""

from datetime import datetime
from functools import lru_cache

from slotwise.core.board import Alarm, Board
from slotwise.core.model.clock import HOUR, MINUTE, NEVER, Instant
from slotwise.core.model.recurrence import Daily
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Chain, Deadline, Task

# The time allowed is the expected time and these margins.
STRETCH = 1.5  # a run may take longer than it usually does
SLOT_WAIT_S = 10 * MINUTE  # for each step: even an urgent run waits for a slot to come free
RESERVE_S = 20 * MINUTE  # many runs share a deadline, and urgent ones get only half the slots
# A run stays urgent this long past its deadline, since a little late is better than very late.
LAPSES_AFTER_S = HOUR


@lru_cache(maxsize=1024)
def next_deadline(deadline: Deadline, instant: Instant) -> Instant:
    """The first deadline after `instant`. Daylight saving is handled as in a daily schedule."""
    return Daily(deadline.zone, frozenset({deadline.at})).next_after(instant)


def counts_from(run: Run) -> Instant:
    """The time that the run's deadline comes after: when it was due, or was asked for.

    A retry keeps the old `due_at`, but counts as a new request.
    """
    if run.deadline_from is not None:
        return run.deadline_from
    return run.queued_at if run.due_at is None or run.retry_of else run.due_at


def deadline_of(board: Board, run: Run) -> Instant | None:
    """The deadline of the run's own task or chain, as it is defined now."""
    definition = board.definition_of(run)
    if definition is None or definition.ready_by is None:
        return None
    return _finite(next_of(board, definition, counts_from(run)))


def next_of(board: Board, work: Task | Chain, instant: Instant) -> Instant:
    """The work's first deadline after `instant`, on a business day if it has a calendar."""
    assert work.ready_by is not None
    at = next_deadline(work.ready_by, instant)
    calendar = None if work.schedule else board.setup.calendars.get(work.load_rule.calendar or "")
    if calendar is None:
        return at
    day = calendar.on_or_after(datetime.fromtimestamp(at, work.ready_by.zone).date())
    if day is None:
        return NEVER
    midnight = datetime.combine(day, datetime.min.time(), work.ready_by.zone).timestamp()
    return max(at, next_deadline(work.ready_by, midnight - 1))


def latest_start(board: Board, work: Task | Chain, deadline: Instant) -> Instant:
    """If the work starts later than this, the deadline is at risk."""
    steps = [step.tasks for step in work.steps] if isinstance(work, Chain) else [(work.name,)]
    at = deadline - RESERVE_S
    for names in steps:
        at = min(_start_by(board, board.setup.tasks[name], at) for name in names)
    return at


def merge(board: Board, run: Run, into: Run) -> None:
    """When two runs are coalesced, keep the earlier deadline, unless it has lapsed."""
    earlier, later = sorted((run, into), key=counts_from)
    deadline = deadline_of(board, earlier)
    has_lapsed = deadline is not None and deadline + LAPSES_AFTER_S <= board.now
    into.deadline_from = counts_from(later if has_lapsed else earlier)


def plan_chain(board: Board, run: Run) -> None:
    """Work out when the current step must end, for the chain and its later steps to be on time."""
    progress = run.progress
    assert progress is not None
    run.ready_by = deadline_of(board, run)
    if progress.step is None:
        return
    end_by, lapses_at = _aim(board, run.ready_by)
    for step in reversed(progress.steps[progress.step + 1 :]):
        start_by = end_by
        for task in filter(None, map(board.setup.tasks.get, step.tasks)):
            own = next_deadline(task.ready_by, counts_from(run)) if task.ready_by else None
            own_end_by, own_lapse = _aim(board, own)
            lapses_at = min(lapses_at, own_lapse)
            start_by = min(start_by, _start_by(board, task, min(end_by, own_end_by)))
        end_by = start_by
    progress.step_end_by = _finite(end_by)
    _note_lapse(board, run, lapses_at)


def plan_task(board: Board, run: Run, task: Task) -> None:
    """Set `start_by` from the run's own deadline, and from every chain that waits on it."""
    run.ready_by = deadline_of(board, run)
    end_by, lapses_at = _aim(board, run.ready_by)
    for chain_run in board.awaited.get(run.id, ()):
        if chain_run.progress and chain_run.progress.step_end_by is not None:
            end_by = min(end_by, chain_run.progress.step_end_by)
    run.start_by = _finite(_start_by(board, task, end_by))
    _note_lapse(board, run, lapses_at)


def _aim(board: Board, deadline: Instant | None) -> tuple[Instant, Instant]:
    """The time to aim for, and the time after which the deadline no longer makes a run urgent."""
    if deadline is None or deadline + LAPSES_AFTER_S <= board.now:
        return NEVER, NEVER
    return deadline - RESERVE_S, deadline + LAPSES_AFTER_S


def _start_by(board: Board, task: Task, end_by: Instant) -> Instant:
    if end_by == NEVER:
        return NEVER
    expected_s = board.queues[task.environment].estimates.expected_s(task.name, task.site)
    return end_by - STRETCH * expected_s - SLOT_WAIT_S


def _note_lapse(board: Board, run: Run, lapses_at: Instant) -> None:
    run.deadline_lapses_at = _finite(lapses_at)
    if lapses_at != NEVER:
        board.alarms.set((Alarm.DEADLINE, run.name), lapses_at)


def _finite(instant: Instant) -> Instant | None:
    return None if instant == NEVER else instant
