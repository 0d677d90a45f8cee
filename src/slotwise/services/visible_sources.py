"""Finds the sources that a caller may know of: those that work which they may see uses."""

from collections import defaultdict

from slotwise.core.board import Board
from slotwise.core.model.setup import Task
from slotwise.services import access
from slotwise.services.view_filter import ViewFilter


def visible_sources(board: Board, view_filter: ViewFilter) -> dict[str, list[Task]]:
    """Return each source by name, with those of its tasks that the filter covers."""
    if not board.setup.sources:
        return {}
    tasks = defaultdict(list)
    for task in filter(view_filter.covers, board.setup.tasks.values()):
        for name in board.source_map.of_task(task):
            tasks[name].append(task)
    shows_all = view_filter.site is None and access.sees_everything(view_filter.caller)

    def has_run(name: str) -> bool:  # such as one of content that has no task
        return any(map(view_filter.covers, (*board.running_on(name), *board.waiting_on(name))))

    return {
        name: tasks[name]
        for name in sorted(board.setup.sources)
        if shows_all or name in tasks or has_run(name)
    }
