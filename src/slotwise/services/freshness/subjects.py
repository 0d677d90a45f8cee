"""The tasks, chains and content that a caller may ask about."""

from typing import TypeAlias

from slotwise.config.errors import quoted
from slotwise.core.board import Board
from slotwise.core.model.content import ContentState, ContentType
from slotwise.core.model.refusals import NotFound
from slotwise.core.model.setup import Chain, Kind, Task
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.snapshots import Snapshot
from slotwise.services.view_filter import ViewFilter

Subject: TypeAlias = Task | Chain | ContentState


def sees_content(board: Board, caller: Caller, state: ContentState) -> bool:
    tasks = (board.setup.tasks[it] for it in board.content_map.tasks_of(state.key))
    return access.sees_content(caller, state, tasks)


def is_own(board: Board, caller: Caller, subject: Subject) -> bool:
    """Content is also the caller's own if a task of theirs refreshes it."""
    if not isinstance(subject, ContentState):
        return access.is_owner(caller, subject.owner)
    tasks = (board.setup.tasks[it] for it in board.content_map.tasks_of(subject.key))
    return access.owns_content(caller, subject) or any(is_own(board, caller, it) for it in tasks)


def listed(board: Board, view_filter: ViewFilter) -> list[Subject]:
    """Every workbook and data source, and each task that none of those stands for."""
    found: list[Subject] = [
        it
        for it in board.content_map.by_key.values()
        if it.listed.type is not ContentType.FLOW
        and view_filter.site in (None, it.site)
        and sees_content(board, view_filter.caller, it)
    ]
    found += [
        task
        for task in board.setup.tasks.values()
        if task.kind is not Kind.SUBSCRIPTION
        and view_filter.covers(task)
        and not (task.kind is Kind.EXTRACT and board.content_map.of_task(task))
    ]
    return found


def find(snapshot: Snapshot, caller: Caller, typed: str) -> list[Subject]:
    """What a name stands for. It is at least one thing."""
    board = snapshot.board
    if (work := board.setup.find(typed)) and access.sees(caller, work):
        return [work]
    content = (it for it in board.content_map.by_key.values() if it.name == typed)
    found: list[Subject] = [it for it in content if sees_content(board, caller, it)]
    if not found:
        raise NotFound(f"There is no task, workbook or data source {quoted(typed)}.")
    return found
