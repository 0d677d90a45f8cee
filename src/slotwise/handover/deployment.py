"""One Tableau, reached site by site, through the leader's session or one of our own."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TypeVar

from slotwise.config.environments.registry import TableauEnvironment
from slotwise.tableau import scheduled_work, wire
from slotwise.tableau.environment_sessions import EnvironmentSessions
from slotwise.tableau.errors import BadReply, TableauRefused, TableauThrottled, TableauUnreachable
from slotwise.tableau.listing import ContentItem, list_items, list_projects
from slotwise.tableau.relay import RelayedSite
from slotwise.tableau.session import SiteClient
from slotwise.tableau.transport import Request

T = TypeVar("T")
_PAUSES_S = (0.2, 1.0, 3.0)  # before each further try of a read
_LONGEST_THROTTLE_S = 120.0
_MAX_HOMES_TRIED = 3


@dataclass(frozen=True)
class RetryingSiteCalls(SiteClient):
    """Tries a read again, so that one bad reply does not end a survey of thousands."""

    content_url: str
    plain: SiteClient
    sleep: Callable[[float], None]

    def call(self, request: Request[T]) -> T:
        for pause_s in () if request.acts else _PAUSES_S:
            try:
                return self.plain.call(request)
            except TableauThrottled as error:
                self.sleep(min(error.wait_s, _LONGEST_THROTTLE_S))
            except TableauUnreachable:
                self.sleep(pause_s)
        return self.plain.call(request)


class TableauDeployment:
    """`known_sites` are Slotwise's names of the sites that are thought to be there."""

    def __init__(
        self,
        spec: TableauEnvironment,
        known_sites: Iterable[str],
        enter: Callable[[str], SiteClient],
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self.spec = spec
        self.known_sites = list(dict.fromkeys([*known_sites, *spec.sites]))
        self._enter = enter
        self._sleep = sleep

    def site(self, name: str) -> SiteClient:
        plain = self._enter(name)
        return RetryingSiteCalls(plain.content_url, plain, self._sleep)

    def name_of(self, content_url: str) -> str | None:
        """None if the site's natural name is taken by another. Content URLs ignore case."""
        names = (*self.spec.sites, *self.known_sites, content_url or "default")
        wanted = content_url.lower()
        return next((name for name in names if self.spec.content_url(name).lower() == wanted), None)

    @cached_property
    def home(self) -> SiteClient:
        """Any site that lets us in: even the whole server's calls need a session."""
        # A site's own credentials are less likely to be a server administrator's.
        own = {name for name, site in self.spec.sites.items() if site.own_credentials}
        names = sorted([*self.known_sites[:_MAX_HOMES_TRIED], "default"], key=own.__contains__)
        for name in names:
            try:
                self._enter(name).call(_VERSION)
            except (TableauRefused, TableauUnreachable):
                continue
            return self.site(name)
        return self.site(names[0])

    @cached_property
    def version(self) -> wire.Version:
        return self.home.call(_VERSION)


_VERSION = Request("give its version", "GET", "/serverinfo", wire.read_version, of_site=False)


@contextmanager
def open_deployment(
    spec: TableauEnvironment, sites: Iterable[str], sleep: Callable[[float], None] = time.sleep
) -> Iterator[TableauDeployment]:
    """On a session of its own. With the same token, that ends a live leader's."""
    with closing(EnvironmentSessions(spec)) as sessions:

        def enter(site: str) -> SiteClient:
            return RelayedSite(spec.content_url(site), partial(sessions.relay_request, site))

        yield TableauDeployment(spec, sites, enter, sleep)


@dataclass
class SiteCatalog:
    """The paths and owners on one site. Each list is read when it is first needed."""

    site: SiteClient
    errors: list[str] = field(default_factory=list)
    _items: dict[str, dict[str, ContentItem]] = field(default_factory=dict)

    def items(self, type: str) -> dict[str, ContentItem]:
        if type not in self._items:
            found = self._read(lambda site: list_items(site, type, self._projects))
            self._items[type] = {item.id: item for item in found}
        return self._items[type]

    def item(self, task: scheduled_work.TableauTask) -> ContentItem | None:
        return self.items(task.type).get(task.content_id) if task.type else None

    def owner(self, task: scheduled_work.TableauTask) -> scheduled_work.UserContact | None:
        item = self.item(task)
        return self.people.get(item.owner_id) if item and item.owner_id else None

    @cached_property
    def people(self) -> dict[str, scheduled_work.UserContact]:
        return {person.id: person for person in self._read(_people)}

    @cached_property
    def refuses_run_now(self) -> bool:
        try:
            settings = self.site.get("show the site's settings", "", wire.read_site)
        except (TableauRefused, BadReply):
            return False
        return settings.run_now_enabled is False

    @cached_property
    def _projects(self) -> dict[str, wire.Project]:
        return list_projects(self.site)

    def _read(self, read: Callable[[SiteClient], list[T]]) -> list[T]:
        try:
            return read(self.site)
        except (TableauRefused, BadReply) as error:
            self.errors.append(str(error))
            return []


def _people(site: SiteClient) -> list[scheduled_work.UserContact]:
    return list(site.rows("list users", "/users", scheduled_work.read_users, {"fields": "_all_"}))
