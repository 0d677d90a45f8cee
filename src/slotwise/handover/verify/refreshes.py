"""The checks that start and cancel refreshes of the scratch data source."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from slotwise.config.work import ExtractWork
from slotwise.core.model.clock import MINUTE, Instant, format_duration
from slotwise.core.model.jobs import JobState
from slotwise.core.model.refusals import Unavailable
from slotwise.handover.verify.assumptions import JOBS
from slotwise.handover.verify.plan import JOB_WAIT_S
from slotwise.handover.verify.report import (
    Notes,
    NotTried,
    describe_error,
    describe_skew,
    yes_or_no,
)
from slotwise.handover.verify.scratch import STAMP_SLACK_S, Scratch
from slotwise.tableau import start_requests, wire
from slotwise.tableau.doctor import NOTABLE_SKEW_S
from slotwise.tableau.errors import Rejected, TableauUnreachable
from slotwise.tableau.site import Request
from slotwise.tableau.start_requests import DUPLICATE

_CANCEL_WITHIN_S = MINUTE
_BUSY_WAIT_S = 2 * MINUTE


@dataclass
class RefreshChecks:
    """Runs one job at a time, and starts no more once it has lost track of one."""

    scratch: Scratch
    notes: Notes
    version: wire.Version
    _sent_at: Instant = 0.0  # of the last start

    def run(self) -> None:
        notes = self.notes
        with notes.trying(*JOBS):
            self._check_refresh()
            with notes.trying("direct-incremental"):
                self._check_incremental()
            with notes.trying("cancel-pending", "cancel-running"):
                self._check_cancel()

    def start(self, request: Request[wire.Job]) -> wire.Job:
        """Start a job, waiting a little if someone else's refresh is in the way."""
        if self.scratch.unfinished or self.scratch.lost_start_at is not None:
            raise NotTried("An earlier refresh was not seen to end, so no other was started.")
        for _ in self.scratch.polls(_BUSY_WAIT_S):
            self._sent_at = self.scratch.clock()
            try:
                return self.scratch.start(request)
            except Rejected as error:
                if error.code != DUPLICATE:
                    raise
        raise NotTried("Something else was refreshing the data source.")

    def wait(self, job: wire.Job, until: Callable[[wire.Job], bool] | None = None) -> wire.Job:
        """Return the job once it has ended or meets `until`. Cancel it if that takes too long."""
        job = self._follow(job, until)
        if job.unfinished and not (until and until(job)):
            self._cancel(job)
            raise NotTried(f"A refresh was not seen to end within {format_duration(JOB_WAIT_S)}.")
        return job

    def _follow(self, job: wire.Job, until: Callable[[wire.Job], bool] | None = None) -> wire.Job:
        for _ in self.scratch.polls(JOB_WAIT_S):
            with contextlib.suppress(TableauUnreachable, Unavailable):  # as during a takeover
                job = self.scratch.read(job)
            if not job.unfinished or (until and until(job)):
                break
        return job

    def _check_refresh(self) -> None:
        scratch, notes = self.scratch, self.notes
        scratch.doing = "Refreshing the data source"
        try:
            job = self.start(self._request())
            replied_at = scratch.clock()
            job = self._look_at(job)
        except Rejected as error:
            notes.judge("refresh", False, describe_error(error))
            raise NotTried("A plain refresh could not be started and followed.") from None
        with notes.trying("date-header", "clock"):
            self._check_clocks(job, replied_at)
        with notes.trying("duplicate"):
            self._check_duplicate(job)
        with notes.trying("job-listed"):
            self._check_listed(job)
        job = self.wait(job)
        code = "none" if job.finish_code is None else f"{job.finish_code:d}"
        notes.judge("refresh", job.state is JobState.SUCCEEDED, f"Its finish code is {code}.")
        for duplicate in scratch.unfinished:
            self._cancel(duplicate)
            self.wait(duplicate)
        with notes.trying():
            notes.facts["answer to a late cancel"] = self._cancel(job) or "accepted"

    def _check_clocks(self, job: wire.Job, replied_at: Instant) -> None:
        if job.created_at is None:
            raise NotTried("Tableau does not say when the job was created.")
        created_at = job.created_at - self.scratch.ahead_s
        off_s = created_at - min(max(created_at, self._sent_at), replied_at)
        if abs(off_s) <= STAMP_SLACK_S:
            self.notes.judge("date-header", True)
        else:
            self.notes.judge("date-header", False, f"They differ by {format_duration(abs(off_s))}.")
            self.scratch.ahead_s += off_s  # the header has misled us about Tableau's own clock
        ahead_s = self.scratch.ahead_s
        self.notes.judge("clock", abs(ahead_s) < NOTABLE_SKEW_S, f"It is {describe_skew(ahead_s)}.")

    def _check_duplicate(self, first: wire.Job) -> None:
        too_quick = NotTried("The first refresh ended too soon. Use a slower data source.")
        if not first.unfinished:
            raise too_quick
        try:
            self.scratch.start(self._request())
        except Rejected as error:
            self.notes.judge("duplicate", error.code == DUPLICATE, f"The error is {error.code:d}.")
            return
        if not self.scratch.read(first).unfinished:
            raise too_quick
        self.notes.judge("duplicate", False, "Tableau accepted the second refresh.")

    def _check_listed(self, job: wire.Job) -> None:
        try:
            row = self._row_of(job)
        except Rejected as error:
            self.notes.judge("job-listed", False, describe_error(error))
            return
        self.notes.judge("job-listed", row is not None)
        if row:
            self.notes.facts["priority of a refresh that Slotwise starts"] = f"{row.priority:d}"
            self.notes.facts["the job list has titles"] = yes_or_no(row.title)

    def _check_incremental(self) -> None:
        if not start_requests.has_direct_incremental(self.version, vouched_for=True):
            raise NotTried("Slotwise never asks for one before REST API 3.25.")
        self.scratch.doing = "Refreshing the data source incrementally"
        tasks = start_requests.list_extract_tasks(self.scratch.site)
        job = self.wait(self.start(self._request("incremental")))
        row = self._row_of(job)
        if row is None or not row.type.startswith((wire.FULL_REFRESH, wire.INCREMENTAL_REFRESH)):
            raise NotTried("The job list does not show what kind of refresh it was.")
        if row.type.startswith(wire.INCREMENTAL_REFRESH):
            if job.state is not JobState.SUCCEEDED:
                raise NotTried("It did not succeed. Is the extract set up to be incremental?")
            self.notes.judge("direct-incremental", True)
        elif any(it.incremental and it.target_id == self.scratch.plan.content_id for it in tasks):
            self.notes.judge("direct-incremental", False, "The job list calls it a full refresh.")
        else:
            raise NotTried(
                "It was a full refresh, but the extract may not be set up for any other. Give it "
                "an incremental refresh task in Tableau, and verify again. Until then, do not set "
                "`direct_incremental`."
            )

    def _check_cancel(self) -> None:
        self.scratch.doing = "Cancelling refreshes of the data source"
        job = self._look_at(self.start(self._request()))
        if job.state is JobState.PENDING:
            with self.notes.trying("cancel-pending"):
                self._judge_cancel("cancel-pending", job)
            job = self.start(self._request())
        self.notes.skip("A backgrounder took the job at once.", "cancel-pending")
        job = self.wait(job, lambda job: job.state is JobState.RUNNING)
        self._judge_cancel("cancel-running", job)

    def _judge_cancel(self, id: str, job: wire.Job) -> None:
        too_quick = NotTried("The refresh ended by itself first. Use a slower data source.")
        if not job.unfinished:
            raise too_quick
        refusal = self._cancel(job)
        asked_at, was_unfinished = self.scratch.clock(), self.scratch.read(job).unfinished
        self._follow(job)
        ended = self.scratch.read(job)
        took_s = (ended.ended_at or self.scratch.tableau_now()) - self.scratch.ahead_s - asked_at
        if ended.state is JobState.CANCELLED:
            if job.state is JobState.PENDING and ended.started_at is not None:
                raise NotTried("A backgrounder took the job before it was cancelled.")
            seen = f"It took {format_duration(took_s)}." if took_s > STAMP_SLACK_S else ""
            self.notes.judge(id, True, seen)
        elif refusal and was_unfinished:
            self.notes.judge(id, False, f"Tableau refused with {refusal}.")
        elif took_s > _CANCEL_WITHIN_S or _began_after(ended, asked_at + self.scratch.ahead_s):
            self.notes.judge(id, False, "Tableau accepted the request, but the job went on.")
        else:
            raise too_quick

    def _cancel(self, job: wire.Job) -> str | None:
        """Ask Tableau to cancel a job, and return its error if it refuses."""
        try:
            self.scratch.cancel(job)
        except Rejected as error:
            return f"error {error.code:d}"
        return None

    def _look_at(self, job: wire.Job) -> wire.Job:
        job = self.scratch.read(job)
        if job.state is JobState.PENDING:
            self.notes.facts["a pending job names its content"] = yes_or_no(job.target_id)
        return job

    def _row_of(self, job: wire.Job) -> wire.Job | None:
        rows = self.scratch.listed_since(self._sent_at)
        return next((row for row in rows if row.id == job.id), None)

    def _request(self, mode: str = "full") -> Request[wire.Job]:
        plan = self.scratch.plan
        work = ExtractWork.model_validate({"datasource": plan.content_id, "mode": mode})
        content = wire.Content(plan.content_id, plan.content_name, "", "")
        return start_requests.refresh_request("datasource", content, work)


def _began_after(job: wire.Job, stamp: Instant) -> bool:
    return job.started_at is not None and job.started_at > stamp + STAMP_SLACK_S
