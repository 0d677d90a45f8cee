"""Records an environment's outages and throttles, and moves its runs when they begin and end.

The cause of an outage may name any site, so it is never written into a run's text or its mail.
"""

from slotwise.core.board import Board
from slotwise.core.lifecycle import attempts, waiting
from slotwise.core.lifecycle.missed_firings import GRACE_S
from slotwise.core.model.clock import MINUTE, Instant, format_duration, format_instant
from slotwise.core.model.notices import Cause, Notice
from slotwise.core.model.runs import Run
from slotwise.core.model.status import SCHEDULED, Reason, Status
from slotwise.core.queue.environment_queue import EnvironmentQueue

NOTIFY_AFTER_S = MINUTE  # a blip is not worth two mails


def mark_down(board: Board, queue: EnvironmentQueue, cause: str, since: Instant) -> None:
    """Record that a probe found the environment down, and hold its waiting runs."""
    name = queue.environment.name
    state = board.environment_state(name)
    if state.down_since is None:
        state = board.change_environment(name)
        state.down_since, state.down_cause = since, cause
        for run in _waiting_runs(queue):
            waiting.place(board, run)
    elif cause != state.down_cause:
        board.change_environment(name).down_cause = cause
    for run in list(queue.running.values()):
        attempts.mark_unconfirmed(board, run, f"{name} is unreachable.")
    if not state.down_told and board.now - state.down_since >= NOTIFY_AFTER_S:
        board.change_environment(name).down_told = True
        detail = f"{name} has been unreachable since {format_instant(state.down_since)}: {cause}"
        board.changes.notices.append(Notice(Cause.ENVIRONMENT_DOWN, board.now, detail, name))


def mark_up(board: Board, queue: EnvironmentQueue) -> None:
    """Record that a probe found the environment up, and release its held runs."""
    name = queue.environment.name
    down_since = board.environment_state(name).down_since
    if down_since is None:
        return
    state = board.change_environment(name)
    was_notified = state.down_told
    state.down_since, state.down_cause, state.down_told = None, "", False
    held = [run for run in _waiting_runs(queue) if run.status is Status.HELD]
    skipped = sum(_release(board, run) for run in held)
    if was_notified:
        detail = (
            f"{name} answers again after {format_duration(board.now - down_since)}. Held runs: "
            f"{len(held) - skipped} queued again, {skipped} skipped as they fire again soon."
        )
        board.changes.notices.append(Notice(Cause.ENVIRONMENT_UP, board.now, detail, name))


def throttle(board: Board, queue: EnvironmentQueue, site: str, wait_s: float) -> None:
    """Note that the environment has asked a site to start nothing for a while."""
    state = board.change_environment(queue.environment.name)
    until = {each: at for each, at in state.throttled_until.items() if at > board.now}
    state.throttled_until = until | {site: max(until.get(site, 0.0), board.now + wait_s)}


def _release(board: Board, run: Run) -> bool:
    """Queue a held run again, or skip it if it fires again soon. Returns whether it skipped."""
    held_s = board.now - max(run.held_since or board.now, run.last_asked_at)
    if (
        run.asked_by <= SCHEDULED
        and held_s > GRACE_S
        and board.fires_again_soon(run.name, board.now)
    ):
        detail = (
            f"It was held for {format_duration(board.now - (run.held_since or board.now))} while "
            f"{run.environment} was unreachable, and {run.name} fires again soon."
        )
        board.end(run, Status.SKIPPED, Reason.SERVER_DOWN, detail)
        return True
    waiting.place(board, run)
    return False


def _waiting_runs(queue: EnvironmentQueue) -> list[Run]:
    return [run for of_site in queue.waiting.values() for run in of_site.values()]
