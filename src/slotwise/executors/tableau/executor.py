"""Implements the executor protocol for Tableau's extract refreshes and flows."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from cachetools import TTLCache

from slotwise.config.environments.registry import EnvironmentSpec
from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.core.model.clock import MINUTE, Instant
from slotwise.core.model.content import Count, ListedContent
from slotwise.core.model.jobs import JobStatus, RemoteJob
from slotwise.core.model.setup import Task
from slotwise.executors.protocol import (
    Attempt,
    ContentHosts,
    EndedListing,
    JobMatch,
    JobReport,
    LineageAnswer,
    SiteLineage,
    SiteListing,
)
from slotwise.executors.tableau.account import Account
from slotwise.executors.tableau.content_reader import ContentReader
from slotwise.executors.tableau.counterparts import stand_down_if_fired
from slotwise.executors.tableau.errors import as_executor_errors
from slotwise.executors.tableau.lineage_reader import LineageReader
from slotwise.executors.tableau.probe import Prober
from slotwise.executors.tableau.site_reader import SiteReader
from slotwise.tableau.environment_sessions import EnvironmentSessions
from slotwise.tableau.errors import BadReply, Rejected
from slotwise.tableau.listing import list_active_sites
from slotwise.tableau.session import BackgroundSite, Session, SessionSite

LIST_SITES_EVERY_S = 15 * MINUTE


class TableauExecutor:
    """Runs jobs on one Tableau. Creating it sends nothing, so a standby ends no session.

    `clock` is the one that attempts are stamped by. `sites` gives the sites that have work here, on
    which the credentials can be tried before any of them has asked for a start.
    """

    def __init__(
        self,
        spec: TableauEnvironment,
        *,
        clock: Callable[[], Instant] = time.time,
        sites: Callable[[], Iterable[str]] = tuple,
        timer: Callable[[], float] = time.monotonic,
    ) -> None:
        self._sessions = EnvironmentSessions(spec, clock=clock, sites=sites, timer=timer)
        self._sites = sites
        self._timer = timer
        self._listed_sites: TTLCache[None, list[str]] = TTLCache(1, LIST_SITES_EVERY_S, timer)
        self._accounts: dict[Session, Account] = {}
        self._prober = Prober(self._sessions.session(), timer)
        self._content_reader = ContentReader(timer)
        self._lineage_reader = LineageReader(timer)
        self._site_reader = SiteReader(timer)

    @property
    def _spec(self) -> TableauEnvironment:
        return self._sessions.spec

    def adjust(self, spec: EnvironmentSpec) -> bool:
        if not isinstance(spec, TableauEnvironment) or not self._sessions.adjust(spec):
            return False
        # Replaced and not cleared, since a survey may be using it on another thread.
        self._listed_sites = TTLCache(1, LIST_SITES_EVERY_S, self._timer)
        return True

    def lane(self, site: str | None) -> str:
        return str(list(self._sessions.by_credentials).index(self._spec.credentials(site)))

    def watch(self, on_end: Callable[[JobStatus], None]) -> None:
        """Tableau reports the end of a job only when it is asked."""

    def start(self, attempt: Attempt, may_send: Callable[[], bool]) -> JobStatus:
        self._stand_down_if_fired(attempt)
        with self._calling(attempt.site) as (account, site):
            return account.start(
                site, attempt, may_send, direct_incremental=self._spec.direct_incremental
            )

    def poll(self, attempts: Sequence[Attempt]) -> JobReport:
        by_site = defaultdict(list)
        for attempt in attempts:
            by_site[attempt.site].append(attempt)
        statuses: list[JobStatus] = []
        unfinished: dict[str, list[RemoteJob]] = {}
        for name, its_attempts in by_site.items():
            with self._calling(name) as (account, site):
                seen, jobs = account.monitor.poll(site, its_attempts)
            statuses += seen
            if jobs is not None:
                unfinished[name] = jobs
        return JobReport(statuses, unfinished)

    def cancel(self, attempt: Attempt) -> None:
        with self._calling(attempt.site) as (account, site):
            account.monitor.cancel(site, attempt)

    def find(self, attempt: Attempt, claimed: Collection[str]) -> JobStatus | None:
        with self._calling(attempt.site) as (account, site):
            return account.find(site, attempt, claimed)

    def logs(self, attempt: Attempt) -> str | None:
        return None

    def forget(self, attempt_ids: Sequence[str]) -> None:
        """Nothing is kept for an attempt."""

    def probe(self) -> None:
        spec = self._spec
        with_own_credentials = [
            self._sessions.site(name)
            for name in spec.sites
            if not self._sessions.uses_common_credentials(name)
        ]
        with as_executor_errors():
            self._prober.probe(with_own_credentials, has_default_site=not spec.is_cloud)

    def survey(self, site: str) -> JobReport:
        with self._calling(site) as (account, client):
            unfinished = {site: account.monitor.survey(client)}
            is_common = self._sessions.uses_common_credentials(site)
            others = self._sites_without_work(client) if is_common else None
        return JobReport(unfinished=unfinished, sites=others)

    def list_ended(self, site: str, since: Instant) -> EndedListing:
        with (
            self._calling(site) as (account, client),
            account.list_timeouts[client.content_url].limit(),
        ):
            return account.listers[client.content_url].read(client, self._names_of(site), since)

    def match(self, site: str, jobs: Sequence[RemoteJob], tasks: Sequence[Task]) -> list[JobMatch]:
        with (
            self._calling(site) as (account, client),
            account.match_timeouts[client.content_url].limit(),
        ):
            return account.matcher.match(client, jobs, tasks, is_cloud=self._spec.is_cloud)

    def read_connections(self, task: Task) -> ContentHosts:
        with as_executor_errors():
            return self._content_reader.read_connections(self._in_background(task.site), task)

    def read_lineage(self, site: str, tasks: Sequence[Task]) -> LineageAnswer:
        with as_executor_errors():
            return self._lineage_reader.read(self._in_background(site), tasks)

    def identify(self, site: str, job_id: str) -> str | None:
        with as_executor_errors():
            return self._content_reader.identify(self._in_background(site), job_id)

    def list_content(self, site: str) -> SiteListing:
        with as_executor_errors():
            return self._site_reader.list_content(self._in_background(site))

    def describe_content(self, site: str, items: Sequence[ListedContent]) -> SiteLineage:
        with as_executor_errors():
            return self._site_reader.describe(self._in_background(site), items)

    def count_uses(self, site: str, items: Sequence[ListedContent]) -> Mapping[str, Count | None]:
        with as_executor_errors():
            return self._site_reader.count(self._in_background(site), items)

    def relay_request(self, site: str, question: Mapping[str, Any]) -> Any:
        return self._sessions.relay_request(site, question)

    def close(self) -> None:
        Session.close_all(self._all_sessions())

    def _stand_down_if_fired(self, attempt: Attempt) -> None:
        if attempt.counterparts:
            with self._calling(attempt.site) as (_, site):
                stand_down_if_fired(site, attempt.counterparts, is_cloud=self._spec.is_cloud)

    def _in_background(self, site: str) -> BackgroundSite:
        return BackgroundSite(self._sessions.session(site), self._spec.content_url(site))

    def _names_of(self, site: str) -> tuple[str, ...]:
        """Our sites that stand for the same Tableau site as this one, those with work first."""
        spec = self._spec
        url = spec.content_url(site).lower()
        names = dict.fromkeys([*sorted(self._sites()), *sorted(spec.sites), site])
        return tuple(name for name in names if spec.content_url(name).lower() == url)

    def _all_sessions(self) -> list[Session]:
        return list(self._sessions.by_credentials.values())

    @contextmanager
    def _calling(self, name: str) -> Iterator[tuple[Account, SessionSite]]:
        site = self._sessions.site(name)
        if (account := self._accounts.get(site.session)) is None:
            account = self._accounts.setdefault(site.session, Account(site.session, self._timer))
        with (
            account.lock,
            as_executor_errors(),
            self._prober.call_on(site, self._spec.request_timeout_s),
        ):
            yield account, site

    def _sites_without_work(self, site: SessionSite) -> list[str] | None:
        """The sites that have no work here but share the backgrounders, or None if not known.

        Sites that the set-up names are included, whether or not Tableau lists them.
        """
        cache = self._listed_sites
        if (listed := cache.get(None)) is None:
            try:
                listed = [] if self._spec.is_cloud else list_active_sites(site)
            except Rejected:  # only a server administrator may
                listed = []
            except BadReply:
                return None
            cache[None] = listed
        spec = self._spec
        with_work = {spec.content_url(name).lower() for name in self._sites()}
        names = dict.fromkeys([*spec.sites, *map(spec.site_for, listed)])
        return [name for name in names if spec.content_url(name).lower() not in with_work]
