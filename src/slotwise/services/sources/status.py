"""Each source's use and state. The pages, the API and the metrics all read it here."""

from enum import StrEnum

from slotwise.core.board import Board
from slotwise.core.constraints.source_limit import SourceLimit
from slotwise.core.model.clock import HOUR, NEVER
from slotwise.core.model.closures import timetable
from slotwise.core.model.state import Pause, Scope
from slotwise.services.capacity.usage import backlog
from slotwise.services.views import Time, View

CLOSING_WITHIN_S = HOUR


class Condition(StrEnum):
    """In order of how much each holds up."""

    DOWN = "down"
    PAUSED = "paused"
    CLOSED = "closed"
    AT_LIMIT = "at_limit"
    CLOSING = "closing"
    OPEN = "open"  # only if none of the others holds


class SourceStatus(View):
    """The counts cover everyone's work, and name none of it."""

    name: str
    states: list[Condition]
    concurrent: int | None
    in_use: int
    outside_running: int  # how many of `in_use` are external jobs
    waiting: int  # for anything but data
    waiting_since: Time | None  # when the oldest joined the queue
    waiting_for_data: int
    closes_at: Time | None  # the start of the closure that is under way, or else of the next
    opens_at: Time | None  # the end of that closure
    down_since: Time | None
    on_trial: bool  # a run has been let through to see whether it is back
    next_trial_at: Time | None  # None if one is under way, or goes as soon as a run can


def source_status(board: Board, name: str) -> SourceStatus:
    source, state, now = board.setup.sources[name], board.source_state(name), board.now
    limit = next(it for it in board.constraints if isinstance(it, SourceLimit))
    external, waiting = limit.external_jobs()[name], backlog(board.waiting_on(name))
    in_use = len(board.running_on(name)) + external
    closure = timetable((source,), now).next_span(now) if source.closed else None
    closes_in_s = closure.start - now if closure else NEVER
    conditions = {
        Condition.DOWN: state.down_since is not None,
        Condition.PAUSED: Pause(Scope.SOURCE, name) in board.pauses,
        Condition.CLOSED: closes_in_s <= 0,
        Condition.AT_LIMIT: source.concurrent is not None and in_use >= source.concurrent,
        Condition.CLOSING: 0 < closes_in_s <= CLOSING_WITHIN_S,
    }
    is_backing_off = state.trial is None and (state.next_trial_at or now) > now
    return SourceStatus(
        name=name,
        states=[it for it, holds in conditions.items() if holds] or [Condition.OPEN],
        concurrent=source.concurrent,
        in_use=in_use,
        outside_running=external,
        waiting=len(waiting),
        waiting_since=min((run.in_line_since for run in waiting), default=None),
        waiting_for_data=len(board.waiting_on(name)) - len(waiting),
        closes_at=closure.start if closure else None,
        opens_at=closure.end if closure else None,
        down_since=state.down_since,
        on_trial=state.trial is not None,
        next_trial_at=state.next_trial_at if is_backing_off else None,
    )
