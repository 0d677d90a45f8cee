"""A scripted environment in virtual time, behind the executor protocol."""

from collections import defaultdict
from dataclasses import dataclass, replace

from slotwise.core.model.clock import NEVER
from slotwise.core.model.jobs import JobState, JobStatus, RemoteJob
from slotwise.executors.protocol import JobReport, Unanswered, Unreachable

LOSE_REPLY = "lose reply"


@dataclass
class ScriptedJob:
    id: str
    name: str
    attempt_id: str | None
    created_at: float
    begins_at: float
    ends_at: float
    outcome: JobState = JobState.SUCCEEDED
    kind: str | None = None
    priority: int = 50
    exit_status: int | None = None

    @property
    def site(self):
        return self.name.partition("/")[0]

    def status(self, attempt_id, now):
        began_at = self.begins_at if self.begins_at <= min(now, self.ends_at) else None
        if now >= self.ends_at:
            error = "the source refused" if self.outcome is JobState.FAILED else ""
            ended = JobStatus(attempt_id, self.outcome, self.id, began_at, self.ends_at, error)
            return replace(ended, exit_status=self.exit_status)
        state = JobState.PENDING if began_at is None else JobState.RUNNING
        return JobStatus(attempt_id, state, self.id, began_at)


class ScriptedEnvironment:
    """An executor whose jobs do what the test has scripted for each task's name.

    Each start takes the next item from the task's lists in `outcomes` and `start_faults`.
    """

    def __init__(self, clock):
        self.clock = clock
        self.jobs = []
        self.takes_s = defaultdict(lambda: 60.0)
        self.pending_s = defaultdict(float)
        self.outcomes = defaultdict(list)
        self.start_faults = defaultdict(list)  # an error to raise, or LOSE_REPLY
        self.stop_takes_s = 0.0
        self.poll_fault = None
        self.finds_by_target = False  # as on Tableau, where a job does not show who started it
        self.site_faults = {}  # what every call about a site raises
        self.is_down = False
        self.down_cause = "connection refused"
        self.probes = []
        self._by_id = {}
        self._unreported = []

    def started(self):
        return [job.name for job in self.jobs if job.attempt_id]

    def add(self, name, attempt_id=None, *, pending_s=0.0, takes_s=60.0, **particulars):
        now = self.clock()
        begins_at = now + pending_s
        job = ScriptedJob(
            f"job-{len(self.jobs)}", name, attempt_id, now, begins_at, begins_at + takes_s
        )
        vars(job).update(particulars)
        self.jobs.append(job)
        self._by_id[job.id] = job
        self._unreported += [job] if attempt_id else []
        return job

    def next_end_at(self):
        return (
            NEVER
            if self._is_silent()
            else min((j.ends_at for j in self._unreported), default=NEVER)
        )

    def take_ends(self):
        """Report the jobs that have just ended, so that tests see exact times without a poll."""
        ended = (
            [] if self._is_silent() else [j for j in self._unreported if j.ends_at <= self.clock()]
        )
        self._unreported = [job for job in self._unreported if job not in ended]
        return [job.status(job.attempt_id, self.clock()) for job in ended]

    def start(self, attempt, may_send):
        self._raise_if_failing(attempt.site)
        name = attempt.name
        fault = self.start_faults[name].pop(0) if self.start_faults[name] else None
        if isinstance(fault, Exception):
            raise fault
        job = self.add(
            name,
            attempt.id,
            pending_s=self.pending_s[name],
            takes_s=self.takes_s[name],
            outcome=self.outcomes[name].pop(0) if self.outcomes[name] else JobState.SUCCEEDED,
            kind=attempt.kind,
        )
        if isinstance(job.outcome, int):  # a command's exit status
            job.outcome, job.exit_status = JobState.FAILED, job.outcome
        if fault == LOSE_REPLY:
            raise Unanswered("timed out")
        return job.status(attempt.id, self.clock())

    def poll(self, attempts):
        self._raise_if_failing()
        if not attempts:
            return JobReport()
        if self.poll_fault:
            raise self.poll_fault
        statuses = [self._by_id[each.job_id].status(each.id, self.clock()) for each in attempts]
        return JobReport(statuses, self.survey(attempts[0].site).unfinished)

    def survey(self, site):
        self._raise_if_failing(site)
        now = self.clock()
        unfinished = [
            RemoteJob(
                job.id,
                job.kind,
                job.name,
                job.created_at,
                job.begins_at if job.begins_at <= now else None,
                job.priority,
            )
            for job in self.jobs
            if job.site == site and job.ends_at > now
        ]
        return JobReport(unfinished={site: unfinished})

    def cancel(self, attempt):
        self._raise_if_failing()
        job = self._by_id[attempt.job_id]
        if job.ends_at > self.clock() + self.stop_takes_s:
            job.ends_at, job.outcome = self.clock() + self.stop_takes_s, JobState.CANCELLED

    def find(self, attempt, claimed):
        self._raise_if_failing(attempt.site)
        if not self.finds_by_target:
            job = next((job for job in self.jobs if job.attempt_id == attempt.id), None)
            return job and job.status(attempt.id, self.clock())
        for job in self.jobs:
            is_likely = job.name == attempt.name and job.created_at >= attempt.sent_at
            if is_likely and job.id not in claimed:
                return replace(job.status(attempt.id, self.clock()), adopted=True)
        return None

    def logs(self, attempt):
        return None

    def forget(self, attempt_ids):
        pass

    def probe(self):
        self.probes.append(self.clock())
        self._raise_if_failing()

    def _raise_if_failing(self, site=None):
        if self.is_down:
            raise Unreachable(self.down_cause)
        if site in self.site_faults:
            raise self.site_faults[site]

    def _is_silent(self):
        return self.is_down or self.poll_fault
