"""What is kept of a task's refreshes, whoever started them, and of its pace if it is unused.

The names and defaults of these fields are stored, so changing one needs a migration.
"""

from dataclasses import dataclass

from slotwise.core.model.clock import Instant


@dataclass(frozen=True, slots=True)
class Lack:
    """The first load that a task has lacked since its last success."""

    heard_at: Instant
    since: Instant  # earlier, if that load is a success of work that had itself been behind


@dataclass(frozen=True, slots=True)
class Refreshes:
    data_as_of: Instant | None = None  # the start of the last success
    ended_at: Instant | None = None  # of that success
    failed_since: Instant | None = None  # the first failure after it
    last_failed_at: Instant | None = None
    lack: Lack | None = None
    met_until: Instant | None = None  # no firing up to then is lacked, even if it began no success
    series: str | None = None  # the key of its records, which goes with it through a rename

    @property
    def last_result_at(self) -> Instant:
        """When it last succeeded or failed, or 0."""
        return max(self.ended_at or 0.0, self.last_failed_at or 0.0)


@dataclass(frozen=True, slots=True)
class RefreshRecord:
    """One success, for the history of delays and of hours."""

    series: str
    started_at: Instant
    ended_at: Instant
    behind_since: Instant | None = None  # None if it made up for no load and no firing


@dataclass(frozen=True, slots=True)
class Slowing:
    """Where a refresh stands under the rule for unused content."""

    taken_over_at: Instant | None = None  # for imported work; later firings are not Tableau's
    was_stopped: bool = False  # by Tableau, before the cutover
    told_at: Instant | None = None
    slowed_at: Instant | None = None
    ran_at: Instant | None = None  # when its last run was due
    skipped_at: Instant | None = None  # of the last run that would otherwise have taken a slot
    skipped_mark: int = 0
    saved_s: float = 0.0
    is_owed: bool = False  # its content is in use again, and it has not run since
