"""Reaches the sites of one Tableau, through the leader's session or one of our own."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeVar

from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.tableau import wire
from slotwise.tableau.environment_sessions import EnvironmentSessions
from slotwise.tableau.errors import TableauRefused, TableauThrottled, TableauUnreachable
from slotwise.tableau.relay import RelayedSite
from slotwise.tableau.site import Request, SiteClient
from slotwise.tableau.versions import VERSION_REQUEST

T = TypeVar("T")
_PAUSES_S = (0.2, 1.0, 3.0)  # before each further try of a read
_MAX_THROTTLE_S = 120.0
_MAX_SITES_TRIED = 3


@dataclass(frozen=True)
class _ReadRetryingSite(SiteClient):
    """Tries a read again, so that one bad reply does not end a survey of thousands."""

    content_url: str
    inner: SiteClient
    sleep: Callable[[float], None]

    def call(self, request: Request[T]) -> T:
        for pause_s in () if request.acts else _PAUSES_S:
            try:
                return self.inner.call(request)
            except TableauThrottled as error:
                self.sleep(min(error.wait_s, _MAX_THROTTLE_S))
            except TableauUnreachable:
                self.sleep(pause_s)
        return self.inner.call(request)


class TableauDeployment:
    """All the sites of one Tableau.

    `known_sites` are Slotwise's names for those expected, and `all_sites` are those of the set-up.
    """

    def __init__(
        self,
        spec: TableauEnvironment,
        known_sites: Iterable[str],
        enter: Callable[[str], SiteClient],
        sleep: Callable[[float], None] = time.sleep,
        all_sites: Sequence[str] = (),
    ) -> None:
        self.spec = spec
        self.known_sites = list(dict.fromkeys([*known_sites, *spec.sites]))
        self._names = list(dict.fromkeys([*spec.sites, *self.known_sites, *all_sites]))
        self._enter = enter
        self._sleep = sleep

    def site(self, name: str) -> SiteClient:
        inner = self._enter(name)
        return _ReadRetryingSite(inner.content_url, inner, self._sleep)

    def name_of(self, content_url: str) -> str | None:
        """Slotwise's name for a site, or None if another has taken it. Content URLs ignore case."""
        return self._first_for(content_url, [*self._names, content_url or "default"])

    def as_named_here(self, typed: Sequence[str]) -> list[str]:
        """Each typed name, or the name that its Tableau site has here already."""
        names = [*self._names, *typed]
        return [
            it if it in self._names else self._first_for(self.spec.content_url(it), names) or it
            for it in typed
        ]

    def _first_for(self, content_url: str, names: Iterable[str]) -> str | None:
        wanted = content_url.lower()
        return next((name for name in names if self.spec.content_url(name).lower() == wanted), None)

    @cached_property
    def home(self) -> SiteClient:
        """Any site that lets us in. Even calls about the whole server need a session on one."""
        # A site's own credentials are less likely to be a server administrator's.
        own = {name for name, site in self.spec.sites.items() if site.own_credentials}
        names = sorted([*self.known_sites[:_MAX_SITES_TRIED], "default"], key=own.__contains__)
        for name in names:
            try:
                self._enter(name).call(VERSION_REQUEST)
            except (TableauRefused, TableauUnreachable):
                continue
            return self.site(name)
        return self.site(names[0])

    @cached_property
    def version(self) -> wire.Version:
        return self.home.call(VERSION_REQUEST)


@contextmanager
def open_deployment(spec: TableauEnvironment, sites: Iterable[str]) -> Iterator[TableauDeployment]:
    """Reach Tableau without a leader. With the same token, this ends a live leader's session."""
    with closing(EnvironmentSessions(spec)) as sessions:

        def enter(site: str) -> SiteClient:
            return RelayedSite(spec.content_url(site), partial(sessions.relay_request, site))

        yield TableauDeployment(spec, sites, enter)
