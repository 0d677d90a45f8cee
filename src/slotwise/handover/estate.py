"""One Tableau, reached site by site, through the leader's session or one of our own."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TypeVar

from slotwise.config.environments import TableauEnvironment
from slotwise.executors.protocol import Refused, Throttled, Unreachable
from slotwise.executors.tableau import timetable, wire
from slotwise.executors.tableau.errors import BadReply
from slotwise.executors.tableau.executor import TableauExecutor
from slotwise.executors.tableau.listing import Item, list_items, list_projects
from slotwise.executors.tableau.relaying import RelayedSite
from slotwise.executors.tableau.session import SiteCalls
from slotwise.executors.tableau.transport import Request

T = TypeVar("T")
_PAUSES_S = (0.2, 1.0, 3.0)  # before each further try of a read
_LONGEST_THROTTLE_S = 120.0
_MOST_HOMES_TRIED = 3


@dataclass(frozen=True)
class Patient(SiteCalls):
    """Tries a read again, so that one bad reply does not end a survey of thousands."""

    content_url: str
    plain: SiteCalls
    sleep: Callable[[float], None]

    def call(self, request: Request[T]) -> T:
        for pause_s in () if request.acts else _PAUSES_S:
            try:
                return self.plain.call(request)
            except Throttled as error:
                self.sleep(min(error.wait_s, _LONGEST_THROTTLE_S))
            except Unreachable:
                self.sleep(pause_s)
        return self.plain.call(request)


class Estate:
    """`known_sites` are Slotwise's names of the sites that are thought to be there."""

    def __init__(
        self,
        spec: TableauEnvironment,
        known_sites: Iterable[str],
        enter: Callable[[str], SiteCalls],
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self.spec = spec
        self.known_sites = list(dict.fromkeys([*known_sites, *spec.sites]))
        self._enter = enter
        self._sleep = sleep

    def site(self, name: str) -> SiteCalls:
        plain = self._enter(name)
        return Patient(plain.content_url, plain, self._sleep)

    def name_of(self, content_url: str) -> str | None:
        """None if the site's natural name is taken by another. Content URLs ignore case."""
        names = (*self.spec.sites, *self.known_sites, content_url or "default")
        wanted = content_url.lower()
        return next((name for name in names if self.spec.content_url(name).lower() == wanted), None)

    @cached_property
    def home(self) -> SiteCalls:
        """Any site that lets us in: even the whole server's calls need a session."""
        # A site's own credentials are less likely to be a server administrator's.
        own = {name for name, site in self.spec.sites.items() if site.own_credentials}
        names = sorted([*self.known_sites[:_MOST_HOMES_TRIED], "default"], key=own.__contains__)
        for name in names:
            try:
                self._enter(name).call(_VERSION)
            except (Refused, Unreachable):
                continue
            return self.site(name)
        return self.site(names[0])

    @cached_property
    def version(self) -> wire.Version:
        return self.home.call(_VERSION)


_VERSION = Request("give its version", "GET", "/serverinfo", wire.read_version, of_site=False)


@contextmanager
def signed_in(
    spec: TableauEnvironment, sites: Iterable[str], sleep: Callable[[float], None] = time.sleep
) -> Iterator[Estate]:
    """On a session of its own. With the same token, that ends a live leader's."""
    with closing(TableauExecutor(spec)) as executor:

        def enter(site: str) -> SiteCalls:
            return RelayedSite(spec.content_url(site), partial(executor.consult, site))

        yield Estate(spec, sites, enter, sleep)


@dataclass
class Directory:
    """The paths and owners on one site. Each list is read when it is first needed."""

    site: SiteCalls
    troubles: list[str] = field(default_factory=list)
    _items: dict[str, dict[str, Item]] = field(default_factory=dict)

    def items(self, type: str) -> dict[str, Item]:
        if type not in self._items:
            found = self._read(lambda site: list_items(site, type, self._projects))
            self._items[type] = {item.id: item for item in found}
        return self._items[type]

    def item(self, task: timetable.Task) -> Item | None:
        return self.items(task.type).get(task.content_id) if task.type else None

    def owner(self, task: timetable.Task) -> timetable.Person | None:
        item = self.item(task)
        return self.people.get(item.owner_id) if item and item.owner_id else None

    @cached_property
    def people(self) -> dict[str, timetable.Person]:
        return {person.id: person for person in self._read(_people)}

    @cached_property
    def refuses_run_now(self) -> bool:
        try:
            settings = self.site.get("show the site's settings", "", wire.read_site)
        except (Refused, BadReply):
            return False
        return settings.run_now_enabled is False

    @cached_property
    def _projects(self) -> dict[str, wire.Project]:
        return list_projects(self.site)

    def _read(self, read: Callable[[SiteCalls], list[T]]) -> list[T]:
        try:
            return read(self.site)
        except (Refused, BadReply) as error:
            self.troubles.append(str(error))
            return []


def _people(site: SiteCalls) -> list[timetable.Person]:
    return list(site.rows("list users", "/users", timetable.read_people, {"fields": "_all_"}))
