"""Finds the tables that a caller may know of: those that their visible work reads or writes."""

from collections.abc import Callable

from slotwise.core.board import Board
from slotwise.core.model.setup import Task
from slotwise.core.model.tables import TableIndex, table_key
from slotwise.services import access, names
from slotwise.services.view_filter import ViewFilter


def visible_tables(board: Board, view_filter: ViewFilter) -> Callable[[str], bool]:
    """Return a test of a table's key. Like any name of a table, it matches on the last parts."""
    if view_filter.site is None and access.sees_everything(view_filter.caller):
        return lambda key: True
    index = TableIndex((key, key) for key in tables_of_work(board, view_filter))
    return lambda key: bool(index.find(key))


def tables_of_work(board: Board, view_filter: ViewFilter) -> set[str]:
    """The keys of the tables that the tasks and chains which the filter covers read or write."""
    keys: set[str] = set()
    with_dbt = set()
    for work in filter(view_filter.covers, names.visible_work(board.setup, view_filter.caller)):
        keys.update(key for it in board.input_map.inputs_of(work.name).known for key in it.tables)
        keys.update(table_key(it) for it in work.reads if "/" in it)  # a cycle may have cut some
        if isinstance(work, Task):
            keys.update(table_key(it) for it in (*work.writes, work.watches) if it)
            if work.writes_dbt:
                with_dbt.add(work.name)
    if with_dbt:
        keys.update(key for key, table in board.tables.by_key.items() if table.writer in with_dbt)
    return keys
