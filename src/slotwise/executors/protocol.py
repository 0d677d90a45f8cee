"""What the engine needs from every type of environment.

Calls block, are made outside any transaction, and are never retried underneath. An executor
keeps nothing that it needs after a restart: an `Attempt` carries all of that.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from slotwise.config.environments.registry import EnvironmentSpec
from slotwise.core.model.clock import Instant
from slotwise.core.model.content import ContentLineage, Count, ListedContent
from slotwise.core.model.hosts import Host
from slotwise.core.model.jobs import JobOutcome, JobStatus, RemoteJob
from slotwise.core.model.lineage import Reading
from slotwise.core.model.setup import Counterpart, Kind, Task


@dataclass(frozen=True, slots=True)
class Attempt:
    """One try at a run."""

    id: str  # unique for ever; letters, digits and hyphens
    run_id: int
    name: str
    site: str
    kind: Kind
    work: Mapping[str, Any]
    sent_at: Instant
    job_id: str | None = None
    handle: Mapping[str, str] = field(default_factory=dict)  # the executor's own stored notes
    timeout_s: float | None = None  # for an environment that can enforce it while no node leads
    content_id: str | None = None  # if set, the path in `work` is used only when this id is gone
    counterparts: Sequence[Counterpart] = ()  # if the environment fires them all: `StoodDown`


@dataclass(frozen=True, slots=True)
class JobReport:
    """What a poll or a survey found."""

    statuses: Sequence[JobStatus] = ()
    # Every unfinished job of each site that the call happened to list, ours included.
    unfinished: Mapping[str, Sequence[RemoteJob]] = field(default_factory=dict)
    # The sites that have no task of ours but use the same slots, if a survey could list them.
    sites: Collection[str] | None = None


@dataclass(frozen=True, slots=True)
class EndedListing:
    """The jobs that ended on a site in one span of time, ours included."""

    sites: tuple[str, ...]  # all our names for that site; its jobs are recorded under the first
    outcomes: Sequence[JobOutcome]
    until: Instant  # where the next span begins, though some later jobs may be here
    has_more: bool = False  # the span stopped well before the present
    is_whole: bool = True  # false if the environment counted more jobs than it gave


@dataclass(frozen=True, slots=True)
class ContentHosts:
    """A task's content, and the hosts that it connects to."""

    content_id: str
    title: str
    hosts: tuple[Host, ...]


@dataclass(frozen=True, slots=True)
class LineageAnswer:
    readings: tuple[Reading, ...]  # one for each task that was asked about
    refusal: str = ""  # why the site gives no lineage at all, in a sentence for any owner


@dataclass(frozen=True, slots=True)
class SiteListing:
    """All of a site's content."""

    items: Sequence[ListedContent]
    gap: str = ""  # why some use of them may go unseen, in a sentence for any owner


@dataclass(frozen=True, slots=True)
class SiteLineage:
    found: Mapping[str, ContentLineage]  # by id
    refusal: str = ""  # why the site gives no lineage at all, in a sentence for any owner


@dataclass(frozen=True, slots=True)
class JobMatch:
    """The tasks whose work an external job did, or tried to do."""

    names: list[str]
    has_failed: bool = False  # whatever the list of jobs says


class ExecutorError(Exception):
    """A call failed. The message is shown to users, so it names the cause and holds no secret."""


class Unreachable(ExecutorError):
    """The call did not get through, and certainly did nothing. `probe` tells if it is an outage."""


class Refused(ExecutorError):
    """The environment answered no, and the call certainly did nothing."""


class NoContent(Refused):
    """The environment has no content that is what the task names."""


class Unanswered(ExecutorError):
    """The call may or may not have taken effect."""


class Throttled(ExecutorError):
    """The call did nothing, and its site should make no more calls for `wait_s`."""

    def __init__(self, message: str, wait_s: float) -> None:
        super().__init__(message)
        self.wait_s = wait_s


class Duplicate(ExecutorError):
    """Nothing was started, because another job is already at work on the target."""

    def __init__(self, message: str, job: JobStatus | None, *, same_work: bool) -> None:
        super().__init__(message)
        self.job = job  # None if it could not be found
        self.same_work = same_work  # it certainly does all that the attempt would have done


class StoodDown(ExecutorError):
    """Nothing was started, because the environment's own schedule does this work."""


class Executor(Protocol):
    """Starts, follows and stops the jobs of one environment."""

    def lane(self, site: str | None) -> str:
        """Name the lane for a site's calls. A lane is a queue of calls, and there are only a few.

        The calls in one lane are made one at a time, grouped by site.
        """

    def watch(self, on_end: Callable[[JobStatus], None]) -> None:
        """Call `on_end`, from any thread, when a job is known to have ended before a poll asks.

        It replaces any earlier callback.
        """

    def start(self, attempt: Attempt, may_send: Callable[[], bool]) -> JobStatus:
        """Start the job, or raise.

        `may_send` says whether this node still leads. It is asked after any signing in and
        looking up, just before the one request that starts work; if not, raise `Unreachable`.
        """

    def poll(self, attempts: Sequence[Attempt]) -> JobReport:
        """Report the status of each attempt. An error makes them all unreadable."""

    def cancel(self, attempt: Attempt) -> None:
        """Ask the job to stop; a later poll confirms it. Harmless when repeated or late."""

    def find(self, attempt: Attempt, claimed: Collection[str]) -> JobStatus | None:
        """The job of an attempt whose start had no reply, other than the `claimed` job ids.

        None means that no such job can be seen; raise if that is not certain.
        """

    def logs(self, attempt: Attempt) -> str | None:
        """The masked, capped output so far, or None where the environment gives none."""

    def forget(self, attempt_ids: Sequence[str]) -> None:
        """The outcomes of these attempts are stored, so what was kept for them may go."""

    def probe(self) -> None:
        """Raise if no work could be started now, on any site. This alone decides an outage."""

    def survey(self, site: str) -> JobReport:
        """List the site's unfinished jobs, if the environment can have external jobs."""

    def close(self) -> None:
        """Sign out and let go of connections, soon, even while a call is under way. Jobs go on."""


@runtime_checkable
class RelayingExecutor(Protocol):
    """An executor whose session others need, and may use only through the leader."""

    def relay_request(self, site: str, question: Mapping[str, Any]) -> Any:
        """Answer another node's request. Both are JSON.

        It makes one short call, since the calls for runs wait behind it.
        """


@runtime_checkable
class RecordingExecutor(Protocol):
    """An executor that can tell how jobs ended. Its calls are short, since runs' calls wait."""

    def list_ended(self, site: str, since: Instant) -> EndedListing:
        """List the jobs that ended from `since` on, or as many of the first as is quick."""

    def match(self, site: str, jobs: Sequence[RemoteJob], tasks: Sequence[Task]) -> list[JobMatch]:
        """For the first job, and as many more as is quick, name the tasks whose work it did.

        An error is the first job's.
        """


@runtime_checkable
class ContentExecutor(Protocol):
    """An executor whose work is on content that connects to other systems.

    These calls are made one at a time, outside the lanes. However long one takes, it must keep no
    other call waiting, and its failure must leave them as they were.
    """

    def read_connections(self, task: Task) -> ContentHosts:
        """Find the task's content, and read what it connects to."""

    def read_lineage(self, site: str, tasks: Sequence[Task]) -> LineageAnswer:
        """Find each task's content, and read what it reads. After an error, fewer may work."""

    def identify(self, site: str, job_id: str) -> str | None:
        """The id of the content that a job is on, or None if the environment will not say."""


@runtime_checkable
class SiteExecutor(Protocol):
    """An executor that can tell of all of a site's content, whether or not a task works on it.

    These calls may be long. They are made one at a time on a thread of their own, and must keep no
    other call waiting. One that fails in part raises, so that it is never taken for a whole answer.
    """

    def list_content(self, site: str) -> SiteListing: ...

    def describe_content(self, site: str, items: Sequence[ListedContent]) -> SiteLineage:
        """After an error, fewer may work."""

    def count_uses(self, site: str, items: Sequence[ListedContent]) -> Mapping[str, Count | None]:
        """By id. An item's totals do not depend on which others are asked about."""


@runtime_checkable
class Adjustable(Protocol):
    """An executor that can keep its sessions when its environment is edited."""

    def adjust(self, spec: EnvironmentSpec) -> bool:
        """Follow an edited definition, or return false if it connects in another way.

        It sends nothing and waits for nothing, and calls may be under way.
        """
