"""Tableau's own queue and the backgrounders that run its jobs. The caller holds the lock."""

import math
from dataclasses import dataclass, field
from enum import StrEnum

from slotwise.standin.estate import Content, Plan, User, new_id
from slotwise.standin.switches import Switches

_TYPE_ORDER = {"run_flow": 0, "increment_extracts": 2, "refresh_extracts": 3}


class Status(StrEnum):
    PENDING = "Pending"
    IN_PROGRESS = "InProgress"
    SUCCESS = "Success"
    FAILED = "Failed"
    CANCELLED = "Cancelled"


@dataclass(eq=False, slots=True)
class Job:
    """A refresh or a flow run. Its times are exact: neither skewed nor cut to whole seconds."""

    content: Content
    plan: Plan
    created_at: float
    priority: int
    run_now: bool = False
    incremental: bool = False
    user: User | None = None  # None: Tableau's own schedule, or somebody else
    outputs: list[str] | None = None  # by name; None for all
    parameters: dict[str, str] = field(default_factory=dict)  # by name
    status: Status = Status.PENDING
    started_at: float | None = None
    ended_at: float | None = None
    cancelled_from: float = math.inf
    queryable: bool = True  # False: only the list shows it, and Query Job gives 400031
    listed_type: str | None = None  # in place of its usual type
    id: str = field(default_factory=new_id)
    flow_run_id: str = field(default_factory=new_id)

    @property
    def type(self) -> str:
        if self.content.type == "flow":
            return "run_flow"
        name = "increment_extracts" if self.incremental else "refresh_extracts"
        return f"{name}_via_bridge" if self.content.bridge else name

    @property
    def runs_until(self) -> float:
        """When it would end if nobody cancelled it."""
        if self.started_at is None or self.plan.held:
            return math.inf
        return self.started_at + self.plan.duration_s

    @property
    def ends_at(self) -> float:
        return min(self.runs_until, self.cancelled_from)


class Backgrounders:
    def __init__(self, count: int, switches: Switches) -> None:
        self.count = count
        self.jobs: dict[str, Job] = {}  # in order of arrival
        self.pending: list[Job] = []
        self.running: list[Job] = []
        self._switches = switches

    def submit(self, job: Job) -> None:
        self.advance(job.created_at)
        self.jobs[job.id] = job
        self.pending.append(job)
        self.advance(job.created_at)

    def cancel(self, job: Job, now: float) -> None:
        if job.status is Status.PENDING and self._switches.cancel_pending_jobs:
            self.pending.remove(job)
            job.status, job.ended_at = Status.CANCELLED, now
        elif job.status is Status.IN_PROGRESS:
            job.cancelled_from = min(job.cancelled_from, now + self._switches.cancel_takes_s)
            self.advance(now)

    def busy_with(self, content: Content) -> bool:
        return any(job.content is content for job in (*self.running, *self.pending))

    def next_end_at(self) -> float:
        return min((job.ends_at for job in self.running), default=math.inf)

    def advance(self, now: float) -> None:
        """Play every end and start up to `now`, each at its own exact time."""
        while True:
            while self.next_end_at() <= now:
                job = min(self.running, key=lambda job: job.ends_at)
                self._end(job)
                self._fill(job.ends_at)
            if not self._fill(now):
                return

    def _end(self, job: Job) -> None:
        self.running.remove(job)
        job.ended_at = job.ends_at
        if job.cancelled_from < job.runs_until:
            job.status = Status.CANCELLED
        else:
            job.status = Status.SUCCESS if job.plan.error is None else Status.FAILED
            job.content.last_run_s = job.plan.duration_s
            if job.status is Status.SUCCESS:
                job.content.refreshed_at = job.ended_at

    def _fill(self, now: float) -> bool:
        """Give work to idle backgrounders, and say whether any took some."""
        before = len(self.running)
        while len(self.running) < self.count:
            busy = {job.content for job in self.running}
            ready = (job for job in self.pending if job.content not in busy)
            if (job := min(ready, key=self._rank, default=None)) is None:
                break
            self.pending.remove(job)
            self.running.append(job)
            job.status, job.started_at = Status.IN_PROGRESS, now
        return len(self.running) > before

    def _rank(self, job: Job) -> tuple[float, ...]:
        """Return a job's sort key. Ties go to the earlier arrival, the order of `pending`."""
        return (
            not job.run_now or job.content.type == "flow",
            job.priority,
            job.content.last_run_s if self._switches.shortest_first else 0,
            int(job.created_at),
            _TYPE_ORDER.get(job.type, 1) if self._switches.order_by_type else 0,
        )
