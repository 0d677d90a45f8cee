"""Every table that has been reported, found by any spelling of its name."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from slotwise.core.model.loads import LoadStatus, TableState
from slotwise.core.model.tables import TableIndex


class Tables:
    def __init__(self, states: dict[str, TableState]) -> None:
        self.by_key = states

    def matching(self, key: str) -> list[TableState]:
        return self._index.find(key)

    def views_of(self, key: str) -> list[str]:
        """The keys of the views that select from a table."""
        return self._views.find(key)

    def status_of(self, keys: Iterable[str]) -> LoadStatus:
        """The status of the tables that match. A view is in trouble while what is under it is."""
        found = [table for key in keys for table in self.matching(key)]
        status = combine([table.status for table in found])
        for under in {key for table in found for key in table.selects_from}:
            base = combine([table.status for table in self.matching(under)])
            status = replace(
                status,
                failed_since=status.failed_since or base.failed_since,
                under_way_since=status.under_way_since or base.under_way_since,
            )
        return status

    def add(self, key: str, state: TableState) -> None:
        self._index.add(key, state)
        self.by_key[key] = state

    def set_selects_from(self, state: TableState, keys: tuple[str, ...]) -> None:
        if keys != state.selects_from:
            state.selects_from = keys
            self.__dict__.pop("_views", None)

    @cached_property
    def _index(self) -> TableIndex[TableState]:
        return TableIndex(self.by_key.items())

    @cached_property
    def _views(self) -> TableIndex[str]:
        views = self.by_key.items()
        return TableIndex((under, key) for key, view in views for under in view.selects_from)


def combine(statuses: list[LoadStatus]) -> LoadStatus:
    """One status for all that stand for one input: any load counts, and the latest news holds."""
    if len(statuses) < 2:
        return statuses[0] if statuses else LoadStatus()
    loaded = max(statuses, key=lambda it: it.load_id)
    latest = max(statuses, key=lambda it: it.report_id)
    return replace(
        latest,
        is_reported=any(it.is_reported for it in statuses),
        load_id=loaded.load_id,
        loaded_at=loaded.loaded_at,
        heard_at=loaded.heard_at,
    )
