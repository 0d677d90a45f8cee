"""The executor protocol, on Tableau."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from slotwise.config.environments import TableauEnvironment
from slotwise.config.secrets import MissingSecret
from slotwise.config.work import ExtractWork, FlowWork
from slotwise.core.clock import Instant
from slotwise.core.jobs import RemoteJob, Sighting
from slotwise.core.setup import Kind
from slotwise.executors.protocol import Attempt, Duplicate, ExecutorError, Report, Unreachable
from slotwise.executors.tableau import relaying, starting, wire
from slotwise.executors.tableau.content import Catalog, Target
from slotwise.executors.tableau.errors import NoSuchContent, Rejected
from slotwise.executors.tableau.finding import Finder, covers
from slotwise.executors.tableau.jobs import Jobs
from slotwise.executors.tableau.session import Session, Site
from slotwise.executors.tableau.tracking import FOLLOWED, Tracker
from slotwise.executors.tableau.transport import Transport


class TableauExecutor:
    """Making one sends nothing, so a standby never ends the leader's session.

    `clock` is the one that attempts are stamped by. `sites` gives the sites that have work here,
    on which the token can be tried before any of them has asked for a start.
    """

    def __init__(
        self,
        spec: TableauEnvironment,
        *,
        clock: Callable[[], Instant] = time.time,
        sites: Callable[[], Iterable[str]] = tuple,
        timer: Callable[[], float] = time.monotonic,
    ) -> None:
        self._spec = spec
        self._transport = Transport(spec.url, spec.request_timeout_s, clock)
        self._session = Session(
            self._transport,
            spec.token.name,
            self._read_secret,
            lambda: map(spec.content_url, [*sites(), *spec.sites]),
            timer,
        )
        self._catalog = Catalog(timer)
        self._jobs = Jobs(clock)
        self._finder = Finder(self._jobs)
        self._tracker = Tracker(self._transport, self._jobs, clock)

    def lane(self, site: str | None) -> str:
        return "session"  # a token has one, whatever the site

    def watch(self, tell: Callable[[Sighting], None]) -> None:
        """Tableau tells nothing unasked."""

    def start(self, attempt: Attempt, may_send: Callable[[], bool]) -> Sighting:
        def check_lead() -> None:
            if not may_send():
                raise Unreachable("This node no longer leads, so it started nothing.")

        attempt = replace(attempt, handle={})
        site, work = self._site(attempt.site), _work(attempt)
        target = _target(work)
        if isinstance(work, FlowWork):
            starting.check_flows_can_run(site, work)
            content = self._catalog.find(site, target)
            if work.outputs or work.parameters:
                content = self._catalog.read(site, target, content.id)
            request = starting.flow_request(site, content, work)
        else:
            content = self._catalog.find(site, target)
            request = starting.refresh_request(site, target.type, content, work)
        try:
            job = site.call(request, before=check_lead)
        except Rejected as error:
            duplicate = self._duplicate(error, site, content, attempt)
            raise duplicate or starting.explained(error, work) from None
        self._jobs.note(job).attempt_id = attempt.id
        return self._tracker.sighting(attempt, job)

    def poll(self, attempts: Sequence[Attempt]) -> Report:
        by_site = defaultdict(list)
        for attempt in attempts:
            by_site[attempt.site].append(attempt)
        sightings: list[Sighting] = []
        unfinished: dict[str, list[RemoteJob]] = {}
        for name, its_attempts in by_site.items():
            seen, jobs = self._tracker.poll(self._site(name), its_attempts)
            sightings += seen
            if jobs is not None:
                unfinished[name] = jobs
        return Report(sightings, unfinished)

    def cancel(self, attempt: Attempt) -> None:
        self._tracker.cancel(self._site(attempt.site), attempt)

    def find(self, attempt: Attempt, claimed: Collection[str]) -> Sighting | None:
        attempt = replace(attempt, handle={})
        site, work = self._site(attempt.site), _work(attempt)
        try:
            content = self._catalog.find(site, _target(work))
        except NoSuchContent:  # and a second start would be refused for the same reason
            return None
        if isinstance(work, FlowWork):
            job = self._finder.lost_flow_run(site, content, attempt, claimed)
        else:
            incremental = work.mode == "incremental"
            job = self._finder.lost_refresh(
                site, content, attempt, claimed, incremental=incremental
            )
        if job is None:
            return None
        sighting = self._tracker.sighting(attempt, job)
        if job.unfinished:
            return sighting
        # A list holds no error text.
        return self._tracker.look(site, replace(attempt, job_id=job.id, handle=sighting.handle))

    def logs(self, attempt: Attempt) -> str | None:
        return None

    def forget(self, attempt_ids: Sequence[str]) -> None:
        """Nothing is kept for an attempt."""

    def probe(self) -> None:
        self._session.probe()

    def survey(self, site: str) -> Report:
        return Report(unfinished={site: self._tracker.survey(self._site(site))})

    def consult(self, site: str, question: Mapping[str, Any]) -> Any:
        return relaying.answer(self._site(site), question)

    def close(self) -> None:
        self._transport.close()

    def _site(self, name: str) -> Site:
        return self._session.site(self._spec.content_url(name))

    def _read_secret(self) -> str:
        try:
            return self._spec.token.read()
        except MissingSecret as error:
            raise Unreachable(f"Cannot sign in to Tableau. {error}") from None

    def _duplicate(
        self, error: Rejected, site: Site, content: wire.Content, attempt: Attempt
    ) -> Duplicate | None:
        work, job = _work(attempt), None
        certain = error.code == starting.DUPLICATE
        # The start certainly did nothing, and trouble in this search must not hide that.
        with contextlib.suppress(ExecutorError):
            if isinstance(work, ExtractWork) and certain:
                job = self._finder.refresh_under_way(site, content)
            elif isinstance(work, FlowWork) and error.status in (400, 409):  # no code is documented
                job = self._finder.flow_run_under_way(site, content)
        message = f"Tableau already has a job for '{content.name}' queued or running."
        if job is None:
            return Duplicate(message, None, same_work=False) if certain else None
        sighting = self._tracker.sighting(replace(attempt, handle={FOLLOWED: "yes"}), job)
        # A flow run shows neither its mode, its outputs nor its parameters, so it covers nothing.
        same_work = covers(job, incremental=work.mode == "incremental")
        return Duplicate(message, sighting, same_work=same_work)


def _work(attempt: Attempt) -> ExtractWork | FlowWork:
    model = FlowWork if attempt.kind is Kind.FLOW else ExtractWork
    return model.model_validate(attempt.work)


def _target(work: ExtractWork | FlowWork) -> Target:
    if isinstance(work, FlowWork):
        return Target("flow", work.flow)
    if work.workbook is not None:
        return Target("workbook", work.workbook)
    return Target("datasource", str(work.datasource))
