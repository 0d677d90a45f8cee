"""The jobs that a Tableau ran in a period, and the tasks that they were for."""

from dataclasses import dataclass, field

from slotwise.core.model.clock import Instant
from slotwise.core.model.jobs import JobState
from slotwise.core.model.setup import Kind


@dataclass(frozen=True, slots=True, eq=False)
class PastJob:
    id: str
    site: str
    kind: Kind | None
    state: JobState
    priority: int
    created_at: Instant
    started_at: Instant | None
    ended_at: Instant | None
    tasks: frozenset[str]  # the imported tasks that do its work; several may share one content
    is_matched: bool  # if not, `tasks` are only those that it may have been for
    title: str = ""
    content_id: str | None = None  # if the job was looked up


@dataclass(slots=True)
class JobHistory:
    since: Instant
    until: Instant
    jobs: list[PastJob] = field(default_factory=list)
    has_older_jobs: bool = False  # if not, Tableau may have purged the first of these too
    published_at: dict[str, Instant] = field(default_factory=dict)  # by task, of its content
    unread_tasks: set[str] = field(default_factory=set)  # some of their jobs may be missing
    gaps: list[str] = field(default_factory=list)  # what could not be read or matched
