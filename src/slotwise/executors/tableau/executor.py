"""The executor protocol, on Tableau."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from slotwise.config.environments.registry import EnvironmentSpec
from slotwise.config.environments.tableau import Credentials, TableauEnvironment
from slotwise.core.model.clock import MINUTE, Instant
from slotwise.core.model.jobs import JobStatus, RemoteJob
from slotwise.executors.protocol import Attempt, JobReport
from slotwise.executors.tableau.account import Account
from slotwise.executors.tableau.probe import Prober
from slotwise.executors.tableau.quota import Quota
from slotwise.tableau import relay, wait_budget, wire
from slotwise.tableau.auth import auth_for
from slotwise.tableau.cache import Cache
from slotwise.tableau.errors import BadReply, Rejected
from slotwise.tableau.session import Session, SessionSite, SiteClient
from slotwise.tableau.transport import Transport

LIST_SITES_EVERY_S = 15 * MINUTE


class TableauExecutor:
    """Making one sends nothing, so a standby never ends the leader's session.

    `clock` is the one that attempts are stamped by. `sites` gives the sites that have work here,
    on which the credentials can be tried before any of them has asked for a start.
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
        self._sites = sites
        self._clock = clock
        self._timer = timer
        self._quota = Quota(spec.start_limit, timer)
        self._listed_sites: Cache[None, list[str]] = Cache(1, LIST_SITES_EVERY_S, timer)
        self._signing_in = threading.RLock()
        self._accounts: dict[Credentials, Account] = {}
        self._lanes: dict[Credentials, str] = {}
        self._follow(spec)
        self._prober = Prober(self._accounts[spec.credentials()].session, timer)

    def adjust(self, spec: EnvironmentSpec) -> bool:
        """Its sessions are kept if the route, and all the credentials in use, stay as they are."""
        if not isinstance(spec, TableauEnvironment) or _route(spec) != _route(self._spec):
            return False
        if not self._accounts.keys() <= set(_all_credentials(spec)):
            return False
        self._follow(spec)
        return True

    def lane(self, site: str | None) -> str:
        return self._lanes[self._spec.credentials(site)]

    def watch(self, on_end: Callable[[JobStatus], None]) -> None:
        """Tableau tells nothing unasked."""

    def start(self, attempt: Attempt, may_send: Callable[[], bool]) -> JobStatus:
        with self._calling(attempt.site) as (account, site), self._quota.start_on(site.content_url):
            return account.start(site, attempt, may_send)

    def poll(self, attempts: Sequence[Attempt]) -> JobReport:
        by_site = defaultdict(list)
        for attempt in attempts:
            by_site[attempt.site].append(attempt)
        sightings: list[JobStatus] = []
        unfinished: dict[str, list[RemoteJob]] = {}
        for name, its_attempts in by_site.items():
            with self._calling(name) as (account, site):
                seen, jobs = account.monitor.poll(site, its_attempts)
            sightings += seen
            if jobs is not None:
                unfinished[name] = jobs
        return JobReport(sightings, unfinished)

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
        apart = [self._reach(name)[1] for name in spec.sites if not self._is_common(name)]
        self._prober.probe(apart, has_default_site=not spec.is_cloud)

    def survey(self, site: str) -> JobReport:
        with self._calling(site) as (account, there):
            unfinished = {site: account.monitor.survey(there)}
            others = self._sites_without_work(there) if self._is_common(site) else None
        return JobReport(unfinished=unfinished, sites=others)

    def relay_request(self, site: str, question: Mapping[str, Any]) -> Any:
        with wait_budget.limit(self._spec.request_timeout_s):
            return relay.handle_request(self._reach(site)[1], question)

    def close(self) -> None:
        Session.close_all(self._sessions())

    def _sessions(self) -> list[Session]:
        return [account.session for account in self._accounts.values()]

    def _follow(self, spec: TableauEnvironment) -> None:
        for credentials in _all_credentials(spec):
            if credentials not in self._accounts:
                session = Session(
                    Transport.from_spec(spec, self._clock),
                    auth_for(credentials),
                    self._timer,
                    # A site's own credentials, when refused, must not hold the other sites' work.
                    sites=self._common_sites if credentials == spec.credentials() else None,
                    signing_in=self._signing_in,
                )
                self._accounts[credentials] = Account(session, self._timer)
                self._lanes[credentials] = str(len(self._lanes))
            account = self._accounts[credentials]
            account.session.transport.timeout_s = spec.request_timeout_s
            account.direct_incremental = spec.direct_incremental
        self._quota.per_hour = spec.start_limit
        self._listed_sites.clear()
        self._spec = spec

    @contextmanager
    def _calling(self, name: str) -> Iterator[tuple[Account, SessionSite]]:
        account, site = self._reach(name)
        with self._prober.call_on(site, self._spec.request_timeout_s):
            yield account, site

    def _reach(self, name: str) -> tuple[Account, SessionSite]:
        account = self._accounts[self._spec.credentials(name)]
        return account, account.session.site(self._spec.content_url(name))

    def _is_common(self, site: str) -> bool:
        return self._spec.credentials(site) == self._spec.credentials()

    def _common_sites(self) -> Iterable[str]:
        """The content URLs of the known sites that have no credentials of their own."""
        names = filter(self._is_common, [*self._sites(), *self._spec.sites])
        return map(self._spec.content_url, names)

    def _sites_without_work(self, site: SessionSite) -> list[str] | None:
        """They use backgrounders too. Those that the set-up names count, listed or not."""
        if (listed := self._listed_sites.get(None)) is None:
            try:
                listed = [] if self._spec.is_cloud else list_active_sites(site)
            except Rejected:  # only a server administrator may
                listed = []
            except BadReply:
                return None
            self._listed_sites.put(None, listed)
        spec = self._spec
        with_work = {spec.content_url(name).lower() for name in self._sites()}
        names = dict.fromkeys([*spec.sites, *map(spec.site_for, listed)])
        return [name for name in names if spec.content_url(name).lower() not in with_work]


def _route(spec: TableauEnvironment) -> object:
    return spec.url, spec.ca_file, spec.proxy, spec.credentials()


def _all_credentials(spec: TableauEnvironment) -> Iterable[Credentials]:
    return map(spec.credentials, [None, *spec.sites])


def list_active_sites(site: SiteClient) -> list[str]:
    """Their content URLs. Only a server administrator may ask."""
    rows = site.rows("list sites", "/sites", wire.read_sites, of_site=False)
    return [row.content_url for row in rows if row.active]
