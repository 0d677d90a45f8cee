"""Tells a workbook's owner when work that feeds it has failed, and when that is over.

They are told when that work's own owner is, so a failure that a source's outage excuses is not
passed on. They hear once, however many tasks fail and however often. The notice names no task,
since they may not be allowed to see it.
"""

from collections import defaultdict
from dataclasses import replace

from slotwise.core.board import Board
from slotwise.core.content_map import ContentMap
from slotwise.core.model.clock import Instant, format_instant
from slotwise.core.model.content import ContentKey, ContentState, ContentType
from slotwise.core.model.notices import Cause, Notice
from slotwise.core.model.setup import Chain, Task
from slotwise.core.readiness import status_of


class DownstreamNotices:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._failed: dict[str, Instant] = {}  # the tasks whose owners have been told, and since
        self._content: ContentMap | None = None  # as it was at the last review

    def review(self) -> None:
        """Call it before each commit."""
        board = self._board
        if not board.content_map.by_key:
            return
        is_remapped = self._content is not board.content_map
        names = board.setup.tasks if is_remapped else board.changes.tasks
        before = self._failed
        self._failed = {} if is_remapped else dict(before)
        for work in filter(None, map(board.setup.find, names)):
            for task in board.setup.tasks_of(work):
                if (since := self._failed_since(task)) is None:
                    self._failed.pop(task.name, None)
                else:
                    self._failed[task.name] = since
        if is_remapped or self._failed.keys() != before.keys():
            self._tell()
        self._content = board.content_map

    def _failed_since(self, task: Task) -> Instant | None:
        board = self._board
        chains = (board.setup.chains[it] for it in board.input_map.chains_of(task.name))
        owned: list[Task | Chain] = [task, *chains]
        since = board.task_state(task.name).refreshes.failed_since
        if since is not None and any(board.task_state(it.name).failing for it in owned):
            return since
        stuck = (it for it in owned if board.task_state(it.name).loads.told_stuck_at is not None)
        tables = (
            it for work in stuck for it in board.input_map.inputs_of(work.name).known if it.tables
        )
        return min(filter(None, (status_of(board, it).failed_since for it in tables)), default=None)

    def _tell(self) -> None:
        board, content = self._board, self._board.content_map
        failed = defaultdict[ContentKey, list[Task]](list)
        for task in (board.setup.tasks[name] for name in self._failed):
            for state in content.downstream_of(self._content_fed_by(task)):
                failed[state.key].append(task)
        changed = {}
        for key, state in content.by_key.items():
            tasks = failed.get(key, [])
            if state.told_failing and not tasks:
                self._notify(
                    Cause.UPSTREAM_RECOVERED, state, "Its data no longer rests on a failure."
                )
                changed[key] = replace(state, told_failing=False)
            elif tasks and not state.told_failing and _has_other_owner(state, tasks):
                since = format_instant(min(self._failed[it.name] for it in tasks))
                self._notify(Cause.UPSTREAM_FAILED, state, f"Work that feeds it failed at {since}.")
                changed[key] = replace(state, told_failing=True)
        board.set_content(changed)

    def _content_fed_by(self, task: Task) -> list[ContentKey]:
        """What the task refreshes, and what the work after it does."""
        board = self._board
        names = [task.name, *board.input_map.downstream_of(task.name)]
        tasks = (it for it in map(board.setup.tasks.get, names) if it and it.target)
        return [it.key for it in map(board.content_map.of_task, tasks) if it]

    def _notify(self, cause: Cause, state: ContentState, detail: str) -> None:
        owner, key = state.listed.owner_email or state.listed.owner, state.key
        self._board.changes.notices.append(
            Notice(
                cause, self._board.now, detail, key.environment, key.site, state.name, owner=owner
            )
        )


def _has_other_owner(state: ContentState, failed: list[Task]) -> bool:
    """Whether it is a workbook whose owner has not heard of the failure as a task's owner."""
    listed = state.listed
    names = {it.casefold() for it in (listed.owner, listed.owner_email) if it}
    has_heard = any(it.owner and it.owner.casefold() in names for it in failed)
    return listed.type is ContentType.WORKBOOK and bool(names) and not has_heard
