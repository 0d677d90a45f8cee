"""Finds the content of many tasks of one site, and reads its lineage."""

import contextlib
from collections.abc import Callable, Sequence
from functools import partial

from cachetools import TTLCache

from slotwise.core.model.clock import DAY, MINUTE
from slotwise.core.model.lineage import Reading, needs_lineage
from slotwise.core.model.setup import Kind, Task
from slotwise.executors.protocol import LineageAnswer
from slotwise.tableau.content import Catalog, Inventory, Target
from slotwise.tableau.errors import NoSuchContent
from slotwise.tableau.lineage import Item, Subject, read_lineage
from slotwise.tableau.metadata import MetadataRefused
from slotwise.tableau.site import SiteClient
from slotwise.tableau.views import find_view

NOT_FOUND = "Its content was not found in Tableau."
MAX_LOOKUPS = 5  # for more tasks, the site's content is listed
_LISTS_KEPT = 6
_LIST_KEPT_S = 10 * MINUTE
_VIEWS_KEPT = 20_000


class LineageReader:
    """Shares no cache with starts, so none has to wait for it. Not thread-safe."""

    def __init__(self, timer: Callable[[], float]) -> None:
        self._catalog = Catalog(timer)
        self._lists: TTLCache[tuple[str, str], Inventory] = TTLCache(
            _LISTS_KEPT, _LIST_KEPT_S, timer
        )
        self._workbook_by_view: TTLCache[str, str] = TTLCache(_VIEWS_KEPT, DAY, timer)

    def read(self, site: SiteClient, tasks: Sequence[Task]) -> LineageAnswer:
        find = partial(self._look_up, site)
        if len(tasks) > MAX_LOOKUPS:
            find = partial(self._find_listed, site, set())
        subjects = [self._subject(site, find, task) for task in tasks]
        wanted = {
            it for task, it in zip(tasks, subjects, strict=True) if it and needs_lineage(task)
        }
        try:
            found, refusal = read_lineage(site, wanted), ""
        except MetadataRefused as error:
            refusal = str(error)
            found = {it: Reading(it.item.id, problem=refusal) for it in wanted}

        def reading(task: Task, subject: Subject | None) -> Reading:
            if subject is None:
                return Reading(None, problem=NOT_FOUND)
            return found[subject] if needs_lineage(task) else Reading(subject.item.id)

        return LineageAnswer(tuple(map(reading, tasks, subjects)), refusal)

    def _subject(
        self, site: SiteClient, find: Callable[[Target], str], task: Task
    ) -> Subject | None:
        try:
            if task.kind is not Kind.SUBSCRIPTION:
                target = Target.of_task(task)
                return Subject(Item(target.type, find(target)))
            shown = task.work["subscription"]
            if view := shown.get("view"):
                id = self._workbook_of(site, find, view)
            else:
                id = find(Target("workbook", shown["workbook"], task.content_id))
            return Subject(Item("workbook", id), is_shown=True)
        except NoSuchContent:
            return None

    def _workbook_of(self, site: SiteClient, find: Callable[[Target], str], view: str) -> str:
        if not Target("workbook", view).is_id:
            with contextlib.suppress(NoSuchContent):  # as when the view's own name has a slash
                return find(Target("workbook", view.rpartition("/")[0]))
            return find_view(site, view).workbook_id
        if (id := self._workbook_by_view.get(view)) is None:
            id = self._workbook_by_view[view] = find_view(site, view).workbook_id
        return id

    def _look_up(self, site: SiteClient, target: Target) -> str:
        self._lists.pop((site.content_url, target.type), None)  # or it could undo what this finds
        return self._catalog.find(site, target).id

    def _find_listed(self, site: SiteClient, fresh: set[str], target: Target) -> str:
        """`fresh` has the types that this reading has listed. An older list may lack the item."""
        key = site.content_url, target.type
        if listed := self._lists.get(key):
            try:
                return listed.find(target).id
            except NoSuchContent:
                if target.type in fresh:
                    raise
        listed = self._lists[key] = self._catalog.inventory(site, target.type)
        fresh.add(target.type)
        return listed.find(target).id
