"""What becomes of imported work that Tableau's lists no longer have.

It may be gone, published again under a new id, handed over on Cloud, or only missing from a list
that came short.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from slotwise.config.imported import digest_of
from slotwise.config.keys import Body, Key
from slotwise.config.work import WORK_BY_KIND_KEY, kind_key_of
from slotwise.core.model.setup import Kind
from slotwise.handover.drafts import TaskDrafter, addresses_of, content_tie, owner_key
from slotwise.handover.imported_work import ImportedWork
from slotwise.handover.merging import TABLEAUS_KEYS
from slotwise.handover.reconciler import Reconciler, Version
from slotwise.handover.survey import Survey, is_shared

_Fingerprint: TypeAlias = tuple[str | None, str, str]


class UnlistedWork:
    def __init__(
        self,
        keys: Iterable[Key],
        survey: Survey,
        imported_work: ImportedWork,
        reconciler: Reconciler,
    ) -> None:
        self._survey, self._imported_work, self._reconciler = survey, imported_work, reconciler
        self._stored = imported_work.documents
        self._keys: dict[_Fingerprint, list[Key]] = defaultdict(list)
        for key in keys:
            if imported_work.id_of(key) not in survey.listed and key.site in survey.catalogs:
                self._keys[_fingerprint(key.site, self._stored[key])].append(key)

    def find_republished(self, site: str, body: Body) -> Key | None:
        """The task that did the same work on the same schedule, and whose id is gone."""
        return next(filter(self.is_gone, self._keys.get(_fingerprint(site, body), ())), None)

    def forget(self, key: Key) -> None:
        self._keys[_fingerprint(key.site, self._stored[key])].remove(key)

    def merge(self, site: str, drafter: TaskDrafter) -> Iterator[Key]:
        """Merge what can be learnt of a site's unlisted work. Yields that which is disabled."""
        for key in (key for keys in self._keys.values() for key in keys if key.site == site):
            body = self._stored[key]
            if is_shared(self._imported_work.schedule_id(key)) or "subscription" in body:
                if self._imported_work.runs_as_tableaus(key) and self.is_gone(key):
                    self._reconciler.disable(key)
                    yield key
            elif self._kind(key) in (Kind.EXTRACT, Kind.FLOW):  # it was deleted to hand it over
                self._follow_content(key, drafter)

    def is_gone(self, key: Key) -> bool:
        return self._survey.is_gone(key.site, self._kind(key), self._imported_work.id_of(key))

    def _follow_content(self, key: Key, drafter: TaskDrafter) -> None:
        """Take the path and the owner from the content that a start would find."""
        stored, catalog = self._stored[key], self._survey.catalogs[key.site or ""]
        type, tie = kind_key_of(stored), stored["imported"]
        id, path = tie.get("content_id"), tie.get("path", stored[type])
        item = catalog.items(type).get(id or path)
        if item is None and (newcomer := catalog.at_path(type, path)):
            item = newcomer if id is None or catalog.is_gone(type, id) else None
        if item is None or (draft := drafter.content(type, item.id)).unknown:
            return
        owner = catalog.owner(item)
        body = draft.body | owner_key(owner)
        body["imported"] = tie | content_tie(body[type], item.id)
        unknown = TABLEAUS_KEYS - body.keys()
        self._reconciler.update(key, Version(body, unknown, addresses_of(owner)))

    def _kind(self, key: Key) -> Kind:
        is_chain = key.section == "chain"
        return Kind.CHAIN if is_chain else WORK_BY_KIND_KEY[kind_key_of(self._stored[key])].kind


def _fingerprint(site: str | None, body: Body) -> _Fingerprint:
    what = ("datasource", "workbook", "flow", "mode", "steps", "subscription")
    return site, body["imported"]["schedule"], digest_of({key: body.get(key) for key in what})
