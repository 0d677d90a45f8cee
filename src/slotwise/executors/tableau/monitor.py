"""Following jobs to their ends, and stopping them.

A poll lists the site's unfinished jobs, and asks about a job by itself only when it is not among
them. So the calls grow with the jobs that end, and not with those that run.
"""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from urllib.parse import quote

from slotwise.core.model.clock import Instant
from slotwise.core.model.jobs import JobState, JobStatus, RemoteJob
from slotwise.core.model.setup import Kind
from slotwise.executors.protocol import Attempt
from slotwise.executors.tableau.jobs import JobReader, as_remote_job
from slotwise.tableau import wire
from slotwise.tableau.errors import BadReply, Rejected, TableauUnreachable
from slotwise.tableau.jobs import NOT_QUERYABLE
from slotwise.tableau.session import SessionSite
from slotwise.tableau.site import Request
from slotwise.tableau.transport import Transport

# The keys of an attempt's handle
CREATED = "created"  # the job's `createdAt`, by which the list can be searched for it
FLOW_RUN = "flow_run"
FOLLOWED = "followed"  # the job was already there, so it is not ours to cancel

_GIVE_UP_AFTER = 3  # with no job list, a poll fails if its first jobs are all unreadable
_FLOW_RUN_OVER = (403135, 404036)  # error codes: it has finished, or is not found


class JobMonitor:
    """Turns what Tableau shows of jobs into the statuses of attempts, and cancels jobs."""

    def __init__(self, transport: Transport, jobs: JobReader) -> None:
        self._transport = transport
        self._jobs = jobs
        self._hung_lists: set[str] = set()  # sites whose list got no reply when last polled

    def poll(
        self, site: SessionSite, attempts: Sequence[Attempt]
    ) -> tuple[list[JobStatus], list[RemoteJob] | None]:
        """The attempts' statuses, and the site's unfinished jobs if they could all be listed."""
        # A list that hangs leaves no time to ask about our jobs afterwards.
        read = self._one_by_one(site, attempts) if site.content_url in self._hung_lists else None
        self._hung_lists.discard(site.content_url)
        try:
            unfinished = self._jobs.unfinished(site)
        except (Rejected, BadReply):  # only administrators may list jobs
            return read or self._one_by_one(site, attempts), None
        except TableauUnreachable:
            self._hung_lists.add(site.content_url)
            if read is None:
                raise
            return read, None
        statuses = read or [
            self.status_of(attempt, unfinished[attempt.job_id])
            if attempt.job_id in unfinished
            else self.read_status(site, attempt, is_missing=True)
            for attempt in attempts
        ]
        return statuses, self._as_remote_jobs(unfinished)

    def survey(self, site: SessionSite) -> list[RemoteJob]:
        return self._as_remote_jobs(self._jobs.unfinished(site))

    def read_status(
        self, site: SessionSite, attempt: Attempt, *, is_missing: bool = False
    ) -> JobStatus:
        """Ask about one job. `is_missing` says that the list of unfinished jobs lacks it."""
        try:
            return self._read_status(site, attempt, is_missing=is_missing)
        except BadReply as error:
            return _status_without_job(attempt, JobState.UNREADABLE, str(error))

    def cancel(self, site: SessionSite, attempt: Attempt) -> None:
        if attempt.job_id is None or FOLLOWED in attempt.handle:
            return
        run_id = attempt.handle.get(FLOW_RUN)
        path = "/flows/runs/" if run_id else "/jobs/"
        path += quote(run_id or attempt.job_id, safe="")
        try:
            site.call(Request("cancel a job", "PUT", path, lambda _: None, acts=True))
        except Rejected as error:
            if error.code in _FLOW_RUN_OVER:
                return
            # The code for "it has already ended" is not documented, so ask.
            state = self.read_status(site, attempt).state
            if state in (JobState.PENDING, JobState.RUNNING, JobState.UNREADABLE):
                raise

    def status_of(self, attempt: Attempt, job: wire.Job) -> JobStatus:
        handle = dict(attempt.handle)
        if job.created_at is not None:
            handle[CREATED] = str(int(job.created_at))
        if job.flow_run_id is not None:
            handle[FLOW_RUN] = job.flow_run_id
        began_at, ended_at = self._times(attempt, job)
        detail = self._transport.redact(self._detail(attempt, job))
        return JobStatus(attempt.id, job.state, job.id, began_at, ended_at, detail, handle=handle)

    def _one_by_one(self, site: SessionSite, attempts: Sequence[Attempt]) -> list[JobStatus]:
        """Ask about each job. Raises if none can be read, since Tableau may then be down."""
        statuses: list[JobStatus] = []
        failures = 0
        for attempt in attempts:
            try:
                statuses.append(self._read_status(site, attempt))
            except BadReply as error:
                statuses.append(_status_without_job(attempt, JobState.UNREADABLE, str(error)))
                failures += 1
                all_failed = failures == len(statuses)
                if all_failed and failures == min(len(attempts), _GIVE_UP_AFTER):
                    raise
        return statuses

    def _read_status(
        self, site: SessionSite, attempt: Attempt, *, is_missing: bool = False
    ) -> JobStatus:
        if attempt.job_id is None:
            return _status_without_job(attempt, JobState.UNREADABLE, "The job's id is not known.")
        try:
            job = self._jobs.query(site, attempt.job_id)
        except (Rejected, BadReply) as error:
            return self._read_status_elsewhere(site, attempt, attempt.job_id, error)
        return self.status_of(
            attempt, self._confirmed_by_list(site, attempt, job, is_missing=is_missing)
        )

    def _confirmed_by_list(
        self, site: SessionSite, attempt: Attempt, job: wire.Job, *, is_missing: bool
    ) -> wire.Job:
        """Check a doubtful result of Query Job against the job's row in the list."""
        known = self._jobs.remember(job)
        # Through Bridge, code 0 may only mean that a client has taken it.
        has_code_0 = job.state is JobState.SUCCEEDED and job.finish_code == 0
        may_be_bridge = _is_bridge(job, known.listed_type) or (
            known.listed_type is None and attempt.kind is Kind.EXTRACT
        )
        is_odd = job.state is JobState.UNREADABLE or (is_missing and job.unfinished)
        row = None
        if is_odd or (has_code_0 and may_be_bridge):
            with contextlib.suppress(Rejected, BadReply):
                row = self._row(site, attempt, job.id, job.created_at)
        with_bridge = has_code_0 and _is_bridge(job, known.listed_type)
        if row is None or row.state is JobState.UNREADABLE:
            return replace(job, state=JobState.UNREADABLE) if with_bridge else job
        if job.unfinished and not row.unfinished:
            job = self._jobs.query(site, job.id)  # it may have ended since, with an error text
            if not job.unfinished:
                return self._confirmed_by_list(site, attempt, job, is_missing=False)
        return (
            replace(job, state=row.state, ended_at=row.ended_at) if with_bridge or is_odd else job
        )

    def _read_status_elsewhere(
        self, site: SessionSite, attempt: Attempt, job_id: str, cause: Rejected | BadReply
    ) -> JobStatus:
        """After Query Job has failed, try to get the result from the flow run or the list."""
        code = cause.code if isinstance(cause, Rejected) else 0
        unknown_there = code // 1000 == 404
        if run_id := attempt.handle.get(FLOW_RUN):
            with contextlib.suppress(Rejected, BadReply):
                job = self._jobs.flow_run(site, run_id)
                return self.status_of(attempt, _without_notes(job, cause))
        try:
            row = self._row(site, attempt, job_id)
        except Rejected:
            gone = unknown_there
        except BadReply:
            gone = False
        else:
            if row is not None:
                return self.status_of(attempt, _without_notes(row, cause))
            gone = unknown_there or code == NOT_QUERYABLE
        if gone:
            detail = f"Tableau no longer has the job, so its result is unknown. {cause}"
            return _status_without_job(attempt, JobState.GONE, detail)
        if isinstance(cause, BadReply):
            raise cause
        return _status_without_job(attempt, JobState.UNREADABLE, str(cause))

    def _row(
        self, site: SessionSite, attempt: Attempt, job_id: str, created_at: Instant | None = None
    ) -> wire.Job | None:
        if created := created_at or attempt.handle.get(CREATED):
            return self._jobs.row(site, job_id, float(created))
        since = wire.format_time(self._transport.skew.earliest_stamp(attempt.sent_at))
        rows = self._jobs.listed(site, f"createdAt:gte:{since}")
        return next((row for row in rows if row.id == job_id), None)

    def _times(self, attempt: Attempt, job: wire.Job) -> tuple[Instant | None, Instant | None]:
        """When the job began and ended, on our clock.

        Neither is put before the start was sent, as Tableau's whole seconds could suggest.
        """
        now = self._transport.clock()
        earliest = 0.0 if FOLLOWED in attempt.handle else attempt.sent_at

        def to_local(stamp: Instant | None) -> Instant:
            return max(
                earliest, now if stamp is None else min(self._transport.skew.to_local(stamp), now)
            )

        if job.state in (JobState.PENDING, JobState.UNREADABLE):
            return None, None
        started_at = self._jobs.remember(job).started_at
        if started_at is None and job.state in (JobState.RUNNING, JobState.SUCCEEDED):
            began_at: Instant | None = to_local(job.created_at)
        else:
            began_at = None if started_at is None else to_local(started_at)
        return began_at, None if job.unfinished else to_local(job.ended_at)

    def _detail(self, attempt: Attempt, job: wire.Job) -> str:
        if job.state is JobState.FAILED:
            return job.notes or "Tableau gave no reason."
        if job.state is JobState.CANCELLED:
            return job.notes
        if job.state is JobState.UNREADABLE and job.finish_code == 0:
            return (
                "Tableau gives this Bridge refresh finish code 0, which may only mean that a "
                "Bridge client has taken it, and the job list does not show its result."
            )
        if job.state is JobState.UNREADABLE:
            return f"Tableau shows the job in an unknown state (finish code {job.finish_code})."
        asked_incremental = attempt.work.get("mode") == "incremental"
        ran_full = (self._jobs.remember(job).listed_type or "").startswith(wire.FULL_REFRESH)
        if asked_incremental and ran_full and FOLLOWED not in attempt.handle:
            return "An incremental refresh was asked for, but Tableau lists the job as a full one."
        return ""

    def _as_remote_jobs(self, unfinished: Mapping[str, wire.Job]) -> list[RemoteJob]:
        return [as_remote_job(job, self._transport) for job in unfinished.values()]


def _is_bridge(job: wire.Job, listed_type: str | None) -> bool:
    return "bridge" in f"{job.type} {listed_type}".lower()


def _without_notes(job: wire.Job, cause: Exception) -> wire.Job:
    if job.state is not JobState.FAILED:
        return job
    return replace(job, notes=f"The job failed, and its error text cannot be read. {cause}")


def _status_without_job(attempt: Attempt, state: JobState, detail: str) -> JobStatus:
    return JobStatus(attempt.id, state, attempt.job_id, detail=detail, handle=attempt.handle)
