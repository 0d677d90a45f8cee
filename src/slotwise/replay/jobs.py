"""What goes into a replay, and what comes out of it."""

from dataclasses import dataclass

from slotwise.core.model.clock import Instant
from slotwise.core.model.setup import Kind
from slotwise.core.model.status import Reason, Status


@dataclass(frozen=True, slots=True)
class HistoryJob:
    """One row of a history."""

    site: str
    task: str  # its identity within the site; any text
    title: str  # how it is shown
    submitted_at: Instant
    duration_s: float
    kind: Kind = Kind.EXTRACT
    priority: int | None = None
    incremental: bool = False
    run_now: bool = False
    started_at: Instant | None = None  # what really happened, if the history says
    succeeded: bool = True  # a failed job takes its slot and its hours, but teaches no duration
    tie_break: int = 0  # among jobs that arrive at one instant; the row breaks ties
    hosts_cell: str = ""  # these two are as the history has them
    sources_cell: str = ""
    sources: tuple[str, ...] = ()  # those of the set-up that it uses, sorted


@dataclass(frozen=True, slots=True)
class ReplayOutcome:
    """What became of a job in a replay."""

    started_at: Instant | None  # None if it never started
    ended_at: Instant
    status: Status
    reason: Reason | None
