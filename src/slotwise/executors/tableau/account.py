"""Starts jobs on Tableau, and finds those whose start had no reply."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace

from cachetools import TTLCache

from slotwise.config.work import ExtractWork, FlowWork
from slotwise.core.model.jobs import ContentVersion, JobStatus
from slotwise.core.model.setup import Kind
from slotwise.executors.protocol import Attempt, Duplicate
from slotwise.executors.tableau.adaptive_timeout import AdaptiveTimeout
from slotwise.executors.tableau.ended_jobs import EndedJobLister
from slotwise.executors.tableau.job_search import MAX_SEARCHES, JobFinder, covers
from slotwise.executors.tableau.jobs import JobReader
from slotwise.executors.tableau.monitor import FOLLOWED, JobMonitor
from slotwise.executors.tableau.task_matching import TaskMatcher
from slotwise.tableau import start_requests, wire
from slotwise.tableau.content import CACHE_S, Catalog, Target, require_content
from slotwise.tableau.errors import NoSuchContent, Rejected, TableauError, TableauUnreachable
from slotwise.tableau.session import Session, SessionSite
from slotwise.tableau.site import Request


class Account:
    """Starts and finds jobs with one set of credentials. Hold `lock` to use it."""

    def __init__(self, session: Session, timer: Callable[[], float]) -> None:
        transport = session.transport
        self.session = session
        # Its caches are not thread-safe. Calls already come one at a time, except just after an
        # edit has moved a site to another lane.
        self.lock = threading.Lock()
        self._catalog = Catalog(timer)
        self._content_by_attempt: TTLCache[str, list[wire.Content]] = TTLCache(
            MAX_SEARCHES, CACHE_S, timer
        )
        self._jobs = JobReader(transport.clock, timer)
        self._finder = JobFinder(self._jobs)
        self.monitor = JobMonitor(transport, self._jobs)
        # By site, since one may be far busier or slower than another.
        self.listers: defaultdict[str, EndedJobLister] = defaultdict(EndedJobLister)
        self.list_timeouts = defaultdict[str, AdaptiveTimeout](lambda: AdaptiveTimeout(timer))
        self.match_timeouts = defaultdict[str, AdaptiveTimeout](lambda: AdaptiveTimeout(timer))
        self.matcher = TaskMatcher(self._catalog, timer)

    def start(
        self,
        site: SessionSite,
        attempt: Attempt,
        may_send: Callable[[], bool],
        *,
        direct_incremental: bool,
    ) -> JobStatus:
        attempt, work = replace(attempt, handle={}), _work(attempt)
        content = self._content(site, work, attempt.content_id)
        version = self.session.version
        request = self._request(site, version, content, work, direct_incremental)

        def check() -> None:
            if self.session.version < version:  # which might ignore what the request asks for
                raise TableauUnreachable(
                    "Tableau's version has just changed, so nothing was started."
                )
            if not may_send():
                raise TableauUnreachable("This node no longer leads, so it started nothing.")

        try:
            job = site.call(request, before=check)
        except Rejected as error:
            duplicate = self._duplicate(error, site, content, attempt)
            raise duplicate or start_requests.explain_rejection(error, work) from None
        self._jobs.remember(job).attempt_id = attempt.id
        changed_at = content.updated_at and self.session.transport.skew.to_local(content.updated_at)
        found = ContentVersion(content.id, changed_at)
        return replace(self.monitor.status_of(attempt, job), content=found)

    def find(
        self, site: SessionSite, attempt: Attempt, claimed: Collection[str]
    ) -> JobStatus | None:
        attempt = replace(attempt, handle={})
        work = _work(attempt)
        if (content := self._content_to_search_for(site, attempt)) is None:
            return None  # and a second start would be refused for the same reason
        if isinstance(work, FlowWork):
            job = self._finder.find_lost_flow_run(site, content, attempt, claimed)
        else:
            incremental = work.mode == "incremental"
            job = self._finder.find_lost_refresh(
                site, content, attempt, claimed, incremental=incremental
            )
        if job is None:
            return None
        status = self.monitor.status_of(attempt, job)
        if not job.unfinished:  # a list holds no error text
            found = replace(attempt, job_id=job.id, handle=status.handle)
            status = self.monitor.read_status(site, found)
        return replace(status, adopted=True)

    def _content_to_search_for(self, site: SessionSite, attempt: Attempt) -> wire.Content | None:
        """The attempt's content, or None if it is missing.

        It is cached because a search is repeated for up to an hour, and looking for missing content
        lists the whole site.
        """
        if (found := self._content_by_attempt.get(attempt.id)) is None:
            try:
                found = [self._catalog.find(site, Target.of(_work(attempt), attempt.content_id))]
            except NoSuchContent:
                found = []
            self._content_by_attempt[attempt.id] = found
        return next(iter(found), None)

    def _content(
        self, site: SessionSite, work: ExtractWork | FlowWork, id: str | None
    ) -> wire.Content:
        target = Target.of(work, id)
        if not isinstance(work, FlowWork):
            return self._catalog.find(site, target)
        start_requests.check_flows_can_run(self.session.version, work)
        flow = self._catalog.find(site, target)
        return require_content(site, target, flow.id) if work.outputs or work.parameters else flow

    def _request(
        self,
        site: SessionSite,
        version: wire.Version,
        content: wire.Content,
        work: ExtractWork | FlowWork,
        direct_incremental: bool,
    ) -> Request[wire.Job]:
        if isinstance(work, FlowWork):
            start_requests.check_flows_can_run(version, work)
            return start_requests.flow_request(version, content, work)
        is_direct = start_requests.has_direct_incremental(version, vouched_for=direct_incremental)
        if work.mode == "full" or is_direct:
            return start_requests.refresh_request(Target.of(work).type, content, work)
        return start_requests.incremental_task_request(
            version, content, start_requests.list_extract_tasks(site)
        )

    def _duplicate(
        self, error: Rejected, site: SessionSite, content: wire.Content, attempt: Attempt
    ) -> Duplicate | None:
        work, job = _work(attempt), None
        certain = error.code == start_requests.DUPLICATE
        # The start certainly did nothing, and a failure of this search must not hide that.
        with contextlib.suppress(TableauError):
            if isinstance(work, ExtractWork) and certain:
                job = self._finder.find_active_refresh(site, content)
            elif isinstance(work, FlowWork) and error.status in (400, 409):  # no code is documented
                job = self._finder.find_active_flow_run(site, content)
        message = f"Tableau already has a job for '{content.name}' queued or running."
        if job is None:
            return Duplicate(message, None, same_work=False) if certain else None
        status = self.monitor.status_of(replace(attempt, handle={FOLLOWED: "yes"}), job)
        # A flow run shows neither its mode, its outputs nor its parameters, so it covers nothing.
        same_work = covers(job, incremental=work.mode == "incremental")
        return Duplicate(message, status, same_work=same_work)


def _work(attempt: Attempt) -> ExtractWork | FlowWork:
    model = FlowWork if attempt.kind is Kind.FLOW else ExtractWork
    return model.model_validate(attempt.work)
