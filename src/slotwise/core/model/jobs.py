"""What an environment says of the jobs in it. All times are on Slotwise's clock."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from slotwise.core.model.clock import Instant
from slotwise.core.model.loads import Report
from slotwise.core.model.setup import DEFAULT_PRIORITY, Kind


class JobState(StrEnum):
    PENDING = "pending"  # accepted, but waiting in the environment's own queue
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    UNREADABLE = "unreadable"  # its state cannot be read just now
    GONE = "gone"  # its outcome can never be learnt


@dataclass(frozen=True, slots=True)
class ContentVersion:
    """The content that a start found."""

    id: str
    changed_at: Instant | None  # by being published, or perhaps by a refresh


@dataclass(frozen=True, slots=True)
class JobStatus:
    """The state of the job behind one attempt."""

    attempt_id: str
    state: JobState
    job_id: str | None = None
    began_at: Instant | None = None  # when it left the environment's own queue
    ended_at: Instant | None = None
    detail: str = ""  # the error text, or why it is unreadable or gone
    output: str | None = None  # with a final state: the masked, capped output
    # Kept with the attempt and handed back to its executor. `link` is a page about the job.
    handle: Mapping[str, str] = field(default_factory=dict)
    adopted: bool = False  # a search found it by its target and time, so it may be another's
    partial: bool = False  # it failed, but some of its work was done or will be
    timed_out: bool = False  # the environment itself stopped it at the attempt's timeout
    exit_status: int | None = None  # of a command that ended by itself; a signal is negative
    content: ContentVersion | None = None  # only in the reply to a start
    # With a command's final state: the loads that it wrote or watched, or why they are unknown.
    report: Report | None = None
    report_problem: str = ""


@dataclass(frozen=True, slots=True)
class RemoteJob:
    """A job in a shared environment, whoever started it."""

    id: str
    kind: Kind | None  # None for work that Slotwise has no kind for
    title: str
    created_at: Instant
    began_at: Instant | None = None  # None while it is pending, or if it never ran
    priority: int = DEFAULT_PRIORITY
    run_id: int | None = None  # the run whose start made it, after that start was given up on
    incremental: bool = False  # known only of a refresh
    content_id: str | None = None  # the job list does not show it, so it is seldom known
    has_title: bool = True  # false: `title` is not its content's name


@dataclass(frozen=True, slots=True)
class JobOutcome:
    """How a job in a shared environment ended, whoever started it."""

    job: RemoteJob
    ended_at: Instant
    result: JobState


@dataclass(frozen=True, slots=True)
class EndedJob:
    """An external job that has left its slot, or is no longer seen."""

    environment: str
    site: str
    job: RemoteJob
    ended_at: Instant
    result: JobState | None = None  # None: a survey found it gone, and `ended_at` is when


class OwnJob(NamedTuple):
    """A job in a shared environment that one of our starts made, or that a run adopted."""

    environment: str
    job_id: str
    claimed_at: Instant
