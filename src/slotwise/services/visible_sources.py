"""Finds the sources that a caller may know of: those that their visible work uses or loads."""

from collections import defaultdict

from slotwise.core.board import Board
from slotwise.core.model.setup import Task
from slotwise.core.model.tables import source_of, table_key
from slotwise.services import access, names
from slotwise.services.view_filter import ViewFilter


def visible_sources(board: Board, view_filter: ViewFilter) -> dict[str, list[Task]]:
    """Return each source by name, with those of the tasks that use it that the filter covers."""
    if not board.setup.sources:
        return {}
    tasks = defaultdict(list)
    for task in filter(view_filter.covers, board.setup.tasks.values()):
        for name in board.source_map.of_task(task):
            tasks[name].append(task)
    shows_all = view_filter.site is None and access.sees_everything(view_filter.caller)
    named = set() if shows_all else _named_by_work(board, view_filter)

    def has_run(name: str) -> bool:  # such as one of content that has no task
        return any(map(view_filter.covers, (*board.running_on(name), *board.waiting_on(name))))

    return {
        name: tasks[name]
        for name in sorted(board.setup.sources)
        if shows_all or name in tasks or name in named or has_run(name)
    }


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


def _named_by_work(board: Board, view_filter: ViewFilter) -> set[str]:
    """The sources of the tables that visible work reads or writes, and those that chains read."""
    chains = filter(view_filter.covers, board.setup.chains.values())
    reads = (it for chain in chains for it in chain.reads)
    return set(map(source_of, (*tables_of_work(board, view_filter), *reads)))
