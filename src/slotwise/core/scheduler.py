"""One pass of the scheduler, in the order that the engine, the forecast and replay all share."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

from slotwise.core.board import Alarm, Board
from slotwise.core.explain import blocker_of
from slotwise.core.lifecycle import (
    attempts,
    chains,
    firing,
    health,
    load_runs,
    loads,
    overdue,
    pausing,
    slowing,
    source_outages,
    suspect_failures,
    waiting,
)
from slotwise.core.model.blockers import Blocker
from slotwise.core.model.clock import MINUTE, Instant
from slotwise.core.model.runs import Run
from slotwise.core.model.status import Reason, Status
from slotwise.core.queue.environment_queue import EnvironmentQueue

# After a longer gap between leaders, what was running then is not assumed to be running still.
SEAMLESS_GAP_S = MINUTE

Obey: TypeAlias = Callable[[Board, Run, Blocker], None]


def take_over(board: Board, led_until: Instant | None) -> None:
    """Get a newly loaded board ready for its first pass."""
    firing.set_timers(board, [*board.setup.tasks, *board.setup.chains])
    pausing.take_over(board)
    loads.take_over(board)
    board.review_all()
    for queue in board.queues.values():
        queue.usage.set_limits(queue.environment.limits)
    was_leaderless = led_until is not None and board.now - led_until > SEAMLESS_GAP_S
    if was_leaderless:
        for run in list(board.active.values()):
            attempts.resume_after_downtime(board, run, led_until)
    if was_leaderless or board.switch.restored:
        for run in list(board.waiting.values()):
            waiting.stop_counting_wait(run, led_until or board.now)
            board.mark_changed(run)
            waiting.place(board, run)


def make_pass(
    board: Board,
    add_runs: Callable[[], bool],
    start: Callable[[Run], None],
    obey: Obey = waiting.obey,
) -> bool:
    """Decide what happens at `board.now`. The caller has already reported the jobs that ended.

    First the timers that are due take effect. Then `add_runs` fires schedules and takes in
    requests. If it returns true, the free slots are filled by calls of `start`. `obey` must end a
    blocked run or set it aside, as its blocker says. Returns what `add_runs` returned.
    """
    _act_on_alarms(board)
    for queue in board.queues.values():
        _review(board, queue, obey)
        for run, delay in queue.advance(board.now):
            obey(board, run, delay or _expiry(board, run))
    follow_up(board)
    may_start = add_runs()
    _review_readiness(board)
    if may_start:
        _admit(board, start, obey)
    return may_start


def follow_up(board: Board) -> None:
    """Act on the runs that have ended, so that next steps compete for the slots just freed."""
    while board.failed_attempts or board.ended:
        if board.failed_attempts:
            source_outages.on_attempt_failed(board, *board.failed_attempts.popleft())
            continue
        run = board.ended.popleft()
        loads.on_run_ended(board, run)
        slowing.on_run_ended(board, run)
        load_runs.on_run_ended(board, run)
        source_outages.on_run_ended(board, run)
        if not suspect_failures.on_run_ended(board, run):
            health.on_run_ended(board, run)
        chains.on_run_ended(board, run)
    while board.changed_chains:
        chains.update_status(board, board.changed_chains.popitem()[1])


def next_at(board: Board) -> Instant:
    """When a pass is next needed if nothing else happens."""
    if board.to_review:
        return board.now
    of_queues = [queue.next_at() for queue in board.queues.values()]
    return min(firing.next_at(board), board.alarms.next_at(), *of_queues)


def _expiry(board: Board, run: Run) -> Blocker:
    return replace(blocker_of(board, run), status=Status.CANCELLED, reason=Reason.EXPIRED)


def _act_on_alarms(board: Board) -> None:
    for alarm, key in board.alarms.due(board.now):
        if alarm is Alarm.TIMEOUT:
            attempts.time_out(board, board.by_attempt[key])
        elif alarm is Alarm.OVERDUE:
            overdue.check_duration(board, board.by_attempt[key])
        elif alarm is Alarm.PAUSES:
            pausing.review(board)
        elif alarm is Alarm.DATA:
            board.review(key)
        elif alarm is Alarm.LOAD:
            loads.time_out(board, key)
        elif alarm is Alarm.DEADLINE:
            chains.replan_deadlines(board, key)
            if run := board.waiting.get(key):
                waiting.place(board, run)


def _review(board: Board, queue: EnvironmentQueue, obey: Obey) -> None:
    for run, blocker in board.constraints.review(queue):
        obey(board, run, blocker)


def _review_readiness(board: Board) -> None:
    follow_up(board)
    while board.to_review:
        load_runs.review_next(board)
        follow_up(board)


def _admit(board: Board, start: Callable[[Run], None], obey: Obey) -> None:
    while True:
        for queue in board.queues.values():
            _review(board, queue, obey)  # an edit may have lowered a limit
        _review_readiness(board)
        source_outages.choose_trials(board)
        has_obeyed = False
        for queue in board.queues.values():
            while chosen := queue.choose(board.now):
                run, blocker = chosen
                if blocker:
                    obey(board, run, blocker)
                    has_obeyed = True
                else:
                    start(run)
        # A run that has left the queue may move its chain on, or free a place that was kept.
        has_ended = bool(board.ended)
        follow_up(board)
        if not (has_obeyed or has_ended or board.to_review):
            suspect_failures.review(board)
            return
