"""What a site's tasks refer to: its content, people and custom views."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar
from xml.etree.ElementTree import Element

from slotwise.handover.names import printable_line
from slotwise.tableau import scheduled_work, wire
from slotwise.tableau.content import list_projects, query_content
from slotwise.tableau.errors import BadReply, Rejected, TableauRefused
from slotwise.tableau.listing import ContentItem, list_items, query_site_settings
from slotwise.tableau.scheduled_work import CustomView, TableauTask
from slotwise.tableau.site import Row, SiteClient
from slotwise.tableau.users import SiteUser, list_users

T = TypeVar("T")


@dataclass
class SiteCatalog:
    """The paths and owners on one site. Each list is read when it is first needed."""

    site: SiteClient
    errors: list[str] = field(default_factory=list)
    _items: dict[str, dict[str, ContentItem]] = field(default_factory=dict)
    _by_path: dict[str, dict[str, list[ContentItem]]] = field(default_factory=dict)
    _flows: dict[str, wire.Content | None] = field(default_factory=dict)

    def items(self, type: str) -> dict[str, ContentItem]:
        if type not in self._items:
            listed = self._read(lambda site: list_items(site, type, self._projects))
            self._items[type] = {item.id: item for item in listed}
        return self._items[type]

    def item(self, task: TableauTask) -> ContentItem | None:
        return self.items(task.type).get(task.content_id) if task.type else None

    def at_path(self, type: str, path: str) -> ContentItem | None:
        """The item that a task with this path would find, unless there are several."""
        if type not in self._by_path:
            by_path = self._by_path[type] = defaultdict(list)
            for item in self.items(type).values():
                by_path[_as_stored(item.path)].append(item)
        found = self._by_path[type].get(_as_stored(path), [])
        return found[0] if len(found) == 1 else None

    def name_in_task(self, type: str, id: str) -> str:
        """The item's path, or its id if the path would not do. A path survives republishing."""
        path = item.path if (item := self.items(type).get(id)) else ""
        is_usable = "/" in path and printable_line(path) == path and self.at_path(type, path)
        return path if is_usable else id

    def owner(self, item: ContentItem | None) -> SiteUser | None:
        return self.people.get(item.owner_id) if item and item.owner_id else None

    def is_gone(self, type: str, id: str) -> bool:
        """Whether Tableau itself says so. A list proves nothing, since it may have come short."""
        try:
            query_content(self.site, type, id)
        except (TableauRefused, BadReply) as error:
            return isinstance(error, Rejected) and error.status == 404
        return False

    def flow(self, id: str) -> wire.Content | None:
        """A flow with its outputs and parameters, if it can be read."""
        if id not in self._flows:
            try:
                self._flows[id] = query_content(self.site, "flow", id)
            except (TableauRefused, BadReply):
                self._flows[id] = None
        return self._flows[id]

    @cached_property
    def custom_views(self) -> dict[str, list[CustomView]] | None:
        """The custom views by the id of their view, or None if Tableau does not list them all."""
        try:
            listed, total = list_counted(
                self.site, "custom views", "/customviews", scheduled_work.read_custom_views
            )
        except (TableauRefused, BadReply):
            return None
        by_view = defaultdict(list)
        for custom in listed:
            by_view[custom.view_id].append(custom)
        return by_view if len(listed) >= total else None

    @cached_property
    def people(self) -> dict[str, SiteUser]:
        return {person.id: person for person in self._read(list_users)}

    @cached_property
    def refuses_run_now(self) -> bool:
        try:
            settings = query_site_settings(self.site)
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


def list_counted(
    site: SiteClient,
    noun: str,
    path: str,
    read: Callable[[Element], list[Row]],
    *,
    of_site: bool = True,
) -> tuple[list[Row], int]:
    """The rows of a paged list, and how many Tableau says that it has."""
    totals = [0]

    def read_page(root: Element) -> list[Row]:
        totals.append(scheduled_work.read_total(root))
        return read(root)

    rows = list(site.rows(f"list {noun}", path, read_page, of_site=of_site))
    return rows, totals[-1]


def _as_stored(path: str) -> str:
    return unicodedata.normalize("NFC", path)
