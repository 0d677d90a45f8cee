"""One pass of the scheduler. Its driver does, in this order:

1. sets `board.now`, and reports what it has learnt (`attempts`, `outages`);
2. calls `advance`, then `firing.fire_due`;
3. makes users' requests (`requests`, `edits`);
4. calls `admit`, stores `board.take_changes()`, and only then starts the admitted runs.
"""

from slotwise.core import hours
from slotwise.core.board import Alarm, Board
from slotwise.core.explain import obstacle
from slotwise.core.lifecycle import attempts, chains, firing, health, outages, overdue, waiting
from slotwise.core.model.clock import MINUTE, NEVER, Instant, format_duration
from slotwise.core.model.runs import Reason, Run, Status
from slotwise.core.queue.environment_queue import EnvironmentQueue

# After a longer gap between leaders, what was running then is not assumed to be running still.
SEAMLESS_GAP_S = MINUTE


def take_over(board: Board, led_until: Instant | None) -> None:
    """Make a board that was built from memory ready to be driven."""
    firing.set_timers(board, [*board.setup.tasks, *board.setup.chains])
    for queue in board.queues.values():
        queue.usage.set_limits(queue.environment.limits)
        outages.lift_throttles(board, queue)
    was_leaderless = led_until is not None and board.now - led_until > SEAMLESS_GAP_S
    if was_leaderless:
        for run in list(board.active.values()):
            attempts.resume_after_downtime(board, run, led_until)
    if was_leaderless or board.switch.restored:
        for run in list(board.waiting.values()):
            waiting.stop_counting_wait(run, led_until or board.now)
            board.mark_changed(run)
            waiting.place(board, run)


def advance(board: Board) -> None:
    """Do what the passing of time calls for."""
    for alarm, key in board.alarms.due(board.now):
        if alarm is Alarm.TIMEOUT:
            attempts.time_out(board, board.by_attempt[key])
        elif alarm is Alarm.OVERDUE:
            overdue.check_duration(board, board.by_attempt[key])
        elif alarm is Alarm.DEADLINE:
            chains.replan_deadlines(board, key)
            if run := board.waiting.get(key):
                waiting.place(board, run)
        elif key in board.queues:
            outages.lift_throttles(board, board.queues[key])
    for queue in board.queues.values():
        hours.review(board, queue)
        for run in queue.advance(board.now):
            waited = format_duration(queue.environment.max_wait_s)
            detail = f"It waited {waited} without starting. {obstacle(board, run, board.now)[1]}."
            board.end(run, Status.CANCELLED, Reason.EXPIRED, detail)
    follow_up(board)


def admit(board: Board, label: str) -> list[Run]:
    """Fill the free slots. `label` is new for each pass, and makes the attempts' ids."""
    admitted: list[Run] = []
    while True:
        for queue in board.queues.values():
            hours.review(board, queue)
        follow_up(board)
        for queue in board.queues.values():
            admitted += _fill(board, queue, label)
        if not board.ended:  # else a run failed at the ceiling, and a chain may go on
            follow_up(board)
            return admitted


def follow_up(board: Board) -> None:
    """Follow up every run that has ended, so that next steps compete for the slots just freed."""
    while board.ended:
        run = board.ended.popleft()
        health.on_run_ended(board, run)
        chains.on_run_ended(board, run)
    while board.changed_chains:
        chains.update_status(board, board.changed_chains.popitem()[1])


def next_at(board: Board) -> Instant:
    """When a pass is next needed if nothing else happens."""
    of_pools = min((queue.next_at(board.now) for queue in board.queues.values()), default=NEVER)
    return min(firing.next_at(board), board.alarms.next_at(), of_pools)


def _fill(board: Board, queue: EnvironmentQueue, label: str) -> list[Run]:
    admitted = []
    while run := queue.choose(board.now):
        if queue.is_past_ceiling(run):
            ceiling = queue.environment.ceiling
            detail = f"{run.environment} is running {ceiling:,} jobs, which is its ceiling."
            board.end(run, Status.FAILED, Reason.START_FAILED, detail)
        else:
            attempts.begin(board, run, f"{label}-{run.id}")
            admitted.append(run)
    return admitted
