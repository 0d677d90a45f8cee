"""Finds the tables that a caller may know of: those that their visible work reads or writes."""

from collections.abc import Callable

from slotwise.core.board import Board
from slotwise.core.model.tables import TableIndex
from slotwise.services import access
from slotwise.services.view_filter import ViewFilter
from slotwise.services.visible_sources import tables_of_work


def visible_tables(board: Board, view_filter: ViewFilter) -> Callable[[str], bool]:
    """Return a test of a table's key. Like any name of a table, it matches on the last parts."""
    if view_filter.site is None and access.sees_everything(view_filter.caller):
        return lambda key: True
    index = TableIndex((key, key) for key in tables_of_work(board, view_filter))
    return lambda key: bool(index.find(key))
