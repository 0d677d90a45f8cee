"""Loads: what is reported, and what the core keeps about each table and each task.

Loads are numbered as Slotwise hears of them, and a task's success takes a number too. A run's
*mark* is the last number given out before it started, so no clock decides which loads it has.

The names and defaults of these fields are stored, so changing one needs a migration.
"""

from dataclasses import dataclass, field
from enum import StrEnum

from slotwise.core.model.blockers import WorkRef
from slotwise.core.model.clock import HOUR, Instant

LONGEST_UNDER_WAY_S = 6 * HOUR


class Outcome(StrEnum):
    LOADED = "loaded"
    FAILED = "failed"
    UNDER_WAY = "under_way"
    TESTED = "tested"  # only in a report; it is recorded as failed or loaded, if it changes that


class Way(StrEnum):
    """How a load was reported."""

    API = "api"
    DBT = "dbt"
    OPENLINEAGE = "openlineage"
    WRITES = "writes"
    WATCHES = "watches"
    VIEW = "view"  # what it selects from was loaded
    TIMEOUT = "timeout"  # it was under way for too long


@dataclass(frozen=True, slots=True)
class Load:
    """What a report says of one table."""

    table: str  # source/table, as the reporter spells it
    outcome: Outcome = Outcome.LOADED
    at: Instant | None = None  # by the reporter's clock, which no rule reads
    version: str | None = None
    failed_tests: tuple[str, ...] = ()  # with any, the load has failed until they pass
    passed_tests: tuple[str, ...] = ()
    # For a view, the tables and views under it, at any depth. It is empty for what is known to be
    # no view, and None if the reporter cannot tell.
    selects_from: tuple[str, ...] | None = None


@dataclass(frozen=True, slots=True)
class Report:
    loads: tuple[Load, ...]
    way: Way = Way.API
    key: str | None = None  # a second report with this key is a repeat


@dataclass(frozen=True, slots=True)
class Reporter:
    """A user or a client, or else a run."""

    actor: str | None = None
    task: str | None = None
    run_id: int | None = None


@dataclass(frozen=True, slots=True)
class LoadRecord:
    id: int
    table: str
    outcome: Outcome
    loaded_at: Instant
    heard_at: Instant
    way: Way
    version: str | None = None
    reporter: Reporter = Reporter()


@dataclass(slots=True)
class LoadStatus:
    """The latest news of a table, of a task as an input of others, or of an input as a whole."""

    report_id: int = 0  # of the latest news of any kind
    is_reported: bool = False  # tests alone do not show that its loads will be heard of
    load_id: int = 0  # of the latest load that did not fail
    loaded_at: Instant | None = None
    heard_at: Instant | None = None
    failed_since: Instant | None = None
    under_way_since: Instant | None = None

    def note(self, outcome: Outcome, number: int, at: Instant, now: Instant) -> None:
        self.report_id, self.is_reported = number, True
        if outcome is Outcome.UNDER_WAY:
            self.under_way_since = self.under_way_since or now
        elif outcome is Outcome.FAILED:
            self.failed_since, self.under_way_since = self.failed_since or now, None
        else:
            self.load_id, self.loaded_at, self.heard_at = number, at, now
            self.failed_since = self.under_way_since = None


@dataclass(slots=True)
class TableState:
    name: str  # source/table, as it was last spelt, without quotes
    status: LoadStatus = field(default_factory=LoadStatus)
    outcome: Outcome | None = None  # of its last report
    version: str | None = None  # likewise
    watched_version: str | None = None  # what `watches` last saw, whatever was reported since
    is_broken: bool = False  # its loading failed, so passing its tests is not enough
    failed_tests: tuple[str, ...] = ()
    selects_from: tuple[str, ...] = ()  # keys
    writer: str | None = None  # the task whose dbt results last named it


@dataclass(slots=True)
class TaskLoads:
    """Where a task or a chain stands with its inputs, and what it is to those after it."""

    output: LoadStatus = field(default_factory=LoadStatus)
    mark: int = 0  # of its last success
    served_at: Instant | None = None  # when it last ran and found nothing to do
    started_at: Instant | None = None  # of its last run, if it has `at_most_every`
    waits_since: Instant | None = None  # when `when` was set
    unknown_since: Instant | None = None  # when a gap in its inputs appeared
    lost_id: int = 0  # a number that stands for the loads that a restore has lost
    due_since: Instant | None = None  # when the loads that it now lacks first met its condition

    # After a run with the trigger `load` has ended without success.
    tried_mark: int = 0
    tries: int = 0
    retry_at: Instant | None = None
    is_out_of_hours: bool = False  # so a new load waits for `retry_at` too
    gave_up_at: Instant | None = None  # if set, only a new load brings another run

    # What its owner has been told.
    told_stuck_at: Instant | None = None
    told_deadline: Instant | None = None
    told_unknown: bool = False
    told_unread: bool = False


class Ground(StrEnum):
    """Why a run that waits for data was let start."""

    LOADS = "loads"
    AGE = "age"
    NO_EVIDENCE = "no_evidence"
    RESTORE = "restore"


@dataclass(frozen=True, slots=True)
class InputRef:
    """An input that a sentence may name."""

    name: str
    at: Instant | None = None
    task: WorkRef | None = None


@dataclass(frozen=True, slots=True)
class StartCause:
    ground: Ground
    inputs: tuple[InputRef, ...] = ()  # those that were loaded, or else have never been reported
    more: int = 0
