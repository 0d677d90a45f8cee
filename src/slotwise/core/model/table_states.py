"""Every table that has been reported, found by any spelling of its name."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

from slotwise.core.model.loads import LoadStatus, TableState
from slotwise.core.model.tables import TableIndex


class Tables:
    def __init__(self, states: dict[str, TableState]) -> None:
        self.by_key = states

    def keys_matching(self, key: str) -> list[str]:
        return self._index.find(key)

    def matching(self, key: str) -> list[TableState]:
        return [self.by_key[it] for it in self.keys_matching(key)]

    def views_of(self, key: str) -> list[str]:
        """The keys of the views that select from a table."""
        return self._views.find(key)

    def status_of(
        self, keys: Iterable[str], is_left_out: Callable[[str], bool] = lambda key: False
    ) -> LoadStatus:
        """One status for all that match. A load of any counts, and so does trouble with any.

        A view is in trouble while a table under it is. If one of those is left out, the others
        stand for the view.
        """
        found, under_views = [], []
        matches = (it for key in keys for it in self.keys_matching(key))
        for table in (self.by_key[it] for it in matches if not is_left_out(it)):
            under = [it for name in table.selects_from for it in self.keys_matching(name)]
            kept = [self.by_key[it].status for it in under if not is_left_out(it)]
            found += kept if len(kept) < len(under) else [table.status]
            under_views += kept
        if len(found) == 1 and not under_views:
            return found[0]
        every = [*found, *under_views]
        return replace(
            combine(found),
            failed_since=min(filter(None, (it.failed_since for it in every)), default=None),
            under_way_since=min(filter(None, (it.under_way_since for it in every)), default=None),
        )

    def add(self, key: str, state: TableState) -> None:
        self._index.add(key, key)
        self.by_key[key] = state

    def set_selects_from(self, state: TableState, keys: tuple[str, ...]) -> None:
        state.selects_from = keys
        self.__dict__.pop("_views", None)

    @cached_property
    def _index(self) -> TableIndex[str]:
        return TableIndex((key, key) for key in self.by_key)

    @cached_property
    def _views(self) -> TableIndex[str]:
        views = self.by_key.items()
        return TableIndex((under, key) for key, view in views for under in view.selects_from)


def combine(statuses: list[LoadStatus]) -> LoadStatus:
    """One status for several: any load counts, and the latest news says whether it has failed."""
    loaded = max(statuses, key=lambda it: it.load_id, default=LoadStatus())
    return replace(
        max(statuses, key=lambda it: it.report_id, default=loaded),
        is_reported=any(it.is_reported for it in statuses),
        load_id=loaded.load_id,
        loaded_at=loaded.loaded_at,
        heard_at=loaded.heard_at,
    )
