"""Makes every change of a verification, remembers each before it is sent, and puts them back."""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, repeat
from urllib.parse import quote

from slotwise.core.model.clock import MINUTE, Instant
from slotwise.handover.verify.plan import VerifyPlan
from slotwise.handover.verify.report import CALL_ERRORS, NotTried
from slotwise.tableau import scheduled_work, wire
from slotwise.tableau.errors import TableauRefused, TableauThrottled, TableauUnreachable
from slotwise.tableau.jobs import list_jobs, query_job
from slotwise.tableau.scheduled_work import TableauSchedule
from slotwise.tableau.site import Request, SiteClient

ACTS_WITHIN_S = MINUTE  # how long a request without a reply may take to have its effect
PUT_BACK_S = 3 * MINUTE
STAMP_SLACK_S = 5.0  # Tableau's times are in whole seconds, and its clock is known no better
_DID_NOTHING = (TableauRefused, TableauThrottled, TableauUnreachable)
_REFRESHES = (wire.FULL_REFRESH, wire.INCREMENTAL_REFRESH)
_MAX_JOBS_ASKED = 100
_STOP_WITHIN_S = 2.0
_CANNOT_PUT_BACK = (
    "`watch_only` was turned on, so Slotwise may change nothing more in Tableau. Put the rest back "
    "yourself, and turn it off before you verify again."
)


class Stopped(Exception):
    """The admin has asked the verification to stop."""


class NowWatchOnly(Stopped):
    """`watch_only` has been turned on since the plan was made."""


@dataclass
class Scratch:
    """The scratch data source and schedule. Times are on our clock, unless they say otherwise."""

    plan: VerifyPlan
    site: SiteClient
    clock: Callable[[], Instant]
    sleep: Callable[[float], None]
    checkpoint: Callable[[str], None]  # is told what goes on, and may raise `Stopped`
    is_watch_only: Callable[[], bool]  # now, whatever the plan found
    ahead_s: float = 0.0  # of Tableau's clock
    doing: str = "Reading Tableau"
    jobs: dict[str, wire.Job] = field(default_factory=dict)  # that we started, as last seen
    lost_start_at: Instant | None = None  # of a start whose reply never came
    _may_be_suspended: bool = False
    _settled_at: Instant = -math.inf  # until then, a suspension may still be on its way

    @property
    def unfinished(self) -> list[wire.Job]:
        return [job for job in self.jobs.values() if job.unfinished]

    def tableau_now(self) -> Instant:
        return self.clock() + self.ahead_s

    def check_in(self) -> None:
        """Say what goes on. Raises `Stopped` if the verification must end."""
        self.checkpoint(self.doing)
        if self._has_become_watch_only():
            raise NowWatchOnly

    def _has_become_watch_only(self) -> bool:
        with contextlib.suppress(*CALL_ERRORS):
            return not self.plan.watch_only and self.is_watch_only()
        return False

    def pause(self, seconds: float) -> None:
        until = self.clock() + seconds
        self.check_in()
        while (left_s := until - self.clock()) > 0:
            self.sleep(min(left_s, _STOP_WITHIN_S))
            self.check_in()

    def polls(self, most_s: float, pause: Callable[[float], None] | None = None) -> Iterator[None]:
        """Yield at once, and then after each of a growing series of pauses, until `most_s`."""
        deadline = self.clock() + most_s
        for pause_s in chain((1.0, 2.0, 4.0, 8.0), repeat(15.0)):
            yield
            if (left_s := deadline - self.clock()) <= 0:
                return
            (pause or self.pause)(min(pause_s, left_s))

    # Jobs

    def start(self, request: Request[wire.Job]) -> wire.Job:
        self.check_in()
        earlier, self.lost_start_at = self.lost_start_at, self.lost_start_at or self.clock()
        try:
            job = self.site.call(request)
        except _DID_NOTHING:
            self.lost_start_at = earlier
            raise
        self.jobs[job.id], self.lost_start_at = job, earlier
        return job

    def read(self, job: wire.Job) -> wire.Job:
        self.jobs[job.id] = query_job(self.site, job.id)
        return self.jobs[job.id]

    def cancel(self, job: wire.Job) -> None:
        assert job.id in self.jobs
        path = f"/jobs/{quote(job.id, safe='')}"
        self.site.call(Request("cancel a job", "PUT", path, lambda _: None, acts=True))

    def listed_since(self, instant: Instant) -> list[wire.Job]:
        since = wire.format_time(instant + self.ahead_s - STAMP_SLACK_S)
        return list(list_jobs(self.site, f"createdAt:gte:{since}"))

    def other_refreshes(self, since: Instant) -> list[wire.Job]:
        """The data source's refreshes since then, less those that are known to be ours."""
        rows = [
            row
            for row in self.listed_since(since)
            if row.id not in self.jobs
            and row.type.startswith(_REFRESHES)
            and row.title in ("", self.plan.content_name)
        ]
        if len(rows) > _MAX_JOBS_ASKED:
            raise NotTried("The site has too many new jobs to tell which content each is for.")
        jobs = [query_job(self.site, row.id) for row in rows]
        found = [job for job in jobs if job.target_id == self.plan.content_id]
        if not found and any(job.target_id is None for job in jobs):
            raise NotTried("Tableau does not say which content a new job is for.")
        return found

    # The schedule

    def read_schedule(self) -> TableauSchedule:
        assert self.plan.schedule
        return scheduled_work.query_schedule(self.site, self.plan.schedule.id)

    def suspend(self) -> TableauSchedule:
        """Suspend the schedule, and return it as it is once the request has had its effect."""
        assert self.plan.schedule
        self.check_in()
        self._may_be_suspended = True
        try:
            scheduled_work.set_state(self.site, self.plan.schedule.id, active=False)
        except _DID_NOTHING:
            self._may_be_suspended = False
            raise
        except CALL_ERRORS:
            self._settled_at = self.clock() + ACTS_WITHIN_S
            if all(self.read_schedule().active for _ in self.polls(ACTS_WITHIN_S)):
                raise
            self._settled_at = -math.inf
        return self.read_schedule()

    def resume(self) -> None:
        """Resume the schedule, and make sure that it is active."""
        assert self.plan.schedule
        with contextlib.suppress(*CALL_ERRORS):  # only a reading shows whether it worked
            scheduled_work.set_state(self.site, self.plan.schedule.id, active=True)
        if not self.read_schedule().active:
            raise NotTried("Tableau did not resume the schedule when it was asked to.")
        self._may_be_suspended = self.clock() < self._settled_at

    # Putting back

    def put_back(self) -> list[str]:
        """Undo what is still changed. Returns what may be left, and how to undo it."""
        for _ in self.polls(PUT_BACK_S, self.sleep):
            if self._may_be_suspended:
                with contextlib.suppress(NotTried, *CALL_ERRORS):
                    self.resume()
            for job in self.unfinished:
                with contextlib.suppress(*CALL_ERRORS):
                    self.cancel(job)
                with contextlib.suppress(*CALL_ERRORS):
                    self.read(job)
            with contextlib.suppress(NotTried, *CALL_ERRORS):
                self._look_for_lost_start()
            if not any(self._left()):
                break
            if self._has_become_watch_only():
                return [_CANNOT_PUT_BACK, *self._left()]
        return list(self._left())

    def _look_for_lost_start(self) -> None:
        """Its job is only waited for, since nothing shows that it is not someone else's."""
        sent_at = self.lost_start_at
        if sent_at is not None and self.clock() >= sent_at + ACTS_WITHIN_S:
            is_running = any(job.unfinished for job in self.other_refreshes(sent_at))
            self.lost_start_at = sent_at if is_running else None

    def _left(self) -> Iterator[str]:
        plan, undo = self.plan, "Let it end, or cancel it on Tableau's Jobs page."
        if self._may_be_suspended and plan.schedule:
            yield f"The schedule '{plan.schedule.name}' may be suspended. Resume it in Tableau."
        for job in self.unfinished:
            yield f"The refresh of '{plan.path}', job {job.id}, was not seen to end. {undo}"
        if self.lost_start_at is not None:
            yield f"A refresh of '{plan.path}' whose reply was lost may be under way. {undo}"
