"""The state that the core keeps about sources.

The names and defaults of these fields are stored, so changing one needs a migration.
"""

from dataclasses import dataclass, field

from slotwise.core.model.blockers import WorkRef
from slotwise.core.model.clock import Instant
from slotwise.core.model.runs import Run


@dataclass(frozen=True, slots=True)
class Reservation:
    """A place in a source that is kept for a waiting run, so that later runs cannot starve it."""

    run: WorkRef
    environment: str
    needs_several: bool
    priority: int
    arrived_at: Instant


@dataclass(slots=True)
class SourceState:
    name: str
    reservations: list[Reservation] = field(default_factory=list)
    # The tasks that had succeeded, and have failed since the source's last success.
    witnesses: list[str] = field(default_factory=list)
    down_since: Instant | None = None
    up_since: Instant | None = None  # the end of its last outage
    # Tasks that failed in that outage, and may be witnesses of a relapse all the same.
    may_witness: list[str] = field(default_factory=list)
    is_relapse: bool = False  # one of those is a witness

    # While it is down, one run at a time is let through as a trial.
    trial: int | None = None
    trial_since: Instant | None = None
    next_trial_at: Instant | None = None  # None: no more are made
    failed_trials: int = 0
    tried_at: dict[str, Instant] = field(default_factory=dict)  # by task


@dataclass(slots=True)
class SuspectFailure:
    """A failure of a task or chain that may have been the fault of a source."""

    at: Instant
    sources: tuple[str, ...]  # those that have not been seen to work since
    attempt_id: str | None = None  # None for a chain
    run: Run | None = None  # once it has no retry left, and until it is queued again
    is_excused: bool = False  # one of the sources was found to be down
    is_left_to_chain: bool = False  # its owner hears of it through its chain
    tell_by: Instant | None = None  # while its owner has not been told, the latest time to do so
