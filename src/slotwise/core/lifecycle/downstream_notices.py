"""Tells a workbook's owner when work that feeds it has failed, and when that is over.

They are told when that work's own owner is, so a failure that a source's outage excuses is not
passed on. They hear once, however many tasks fail and however often. The notice names no task,
since they may not be allowed to see it.
"""

from collections import defaultdict
from collections.abc import Iterable

from slotwise.core.board import Board
from slotwise.core.content_map import ContentMap
from slotwise.core.freshness import findings, relations
from slotwise.core.freshness.answers import Freshness
from slotwise.core.model.clock import Instant, format_instant
from slotwise.core.model.content import ContentKey, ContentState, ContentType
from slotwise.core.model.notices import Cause, Notice
from slotwise.core.model.setup import Task
from slotwise.core.readiness import status_of


class DownstreamNotices:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._content: ContentMap | None = None  # as it was at the last review
        self._held_up: dict[str, list[ContentKey]] = {}  # workbooks, by the task that has failed
        self._failures = defaultdict[ContentKey, dict[str, Instant]](dict)  # the other way round
        self._replaceable: set[str] = set()  # failed tasks that another's success may make up for

    def review(self) -> None:
        """Call it before each commit. Unless the content has changed, it looks only at the news."""
        board = self._board
        if not board.content_map.by_key:
            return
        if self._content is board.content_map:
            replaceable = self._replaceable if board.changes.runs else ()
            keys, tasks = [], self._tasks_touched([*board.changes.tasks, *replaceable])
        else:
            self._held_up.clear()
            self._failures.clear()
            self._replaceable.clear()
            keys = [key for key, it in board.content_map.by_key.items() if it.told_failing]
            told = (it.name for it in board.task_states() if it.failing or it.loads.told_stuck_at)
            tasks = self._tasks_touched(told)
        freshness = Freshness(board)
        keys += [key for task in tasks for key in self._review_task(task, freshness)]
        for key in dict.fromkeys(keys):
            self._tell(board.content_map.by_key[key])
        self._content = board.content_map

    def _tasks_touched(self, names: Iterable[str]) -> list[Task]:
        board, setup = self._board, self._board.setup
        tasks = (it for work in filter(None, map(setup.find, names)) for it in setup.tasks_of(work))
        siblings = (it.name for task in tasks for it in relations.siblings_of(board, task))
        return [setup.tasks[it] for it in dict.fromkeys(siblings)]

    def _review_task(self, task: Task, freshness: Freshness) -> list[ContentKey]:
        """Returns the workbooks that it has begun or ceased to hold up."""
        name, since = task.name, self._failed_since(task)
        if (since is not None) == (name in self._held_up):
            return []
        if since is None:
            self._replaceable.discard(name)
            for key in self._held_up[name]:
                del self._failures[key][name]
            return self._held_up.pop(name)
        self._held_up[name] = self._workbooks_fed_by(task, freshness)
        if self._held_up[name] and not relations.is_regular(self._board, name):
            self._replaceable.add(name)
        for key in self._held_up[name]:
            self._failures[key][name] = since
        return self._held_up[name]

    def _failed_since(self, task: Task) -> Instant | None:
        """When it or a table that it reads began to fail, if its owner or a chain's has heard."""
        board = self._board
        states = [board.task_state(it.name) for it in relations.drivers_of(board, task)]
        times = []
        if any(it.failing for it in states) and not relations.is_replaced(board, task.name):
            times.append(findings.failed_as_input_since(board, task))
        if any(it.loads.told_stuck_at for it in states):
            tables = (it for it in relations.inputs_of(board, task) if it.tables)
            times += (status_of(board, it).failed_since for it in tables)
        return min(filter(None, times), default=None)

    def _workbooks_fed_by(self, task: Task, freshness: Freshness) -> list[ContentKey]:
        """Those that show its data, or that of work after it, and so count as failing."""
        board, content = self._board, self._board.content_map
        names = board.input_map.downstream_of(task.name)
        refreshed = (content.of_task(it) for it in map(board.setup.tasks.get, names) if it)
        return [
            it.key
            for it in content.downstream_of(it.key for it in refreshed if it)
            if it.listed.type is ContentType.WORKBOOK
            and not names.isdisjoint(freshness.shown_by(it).tasks)
            and freshness.of_content(it).state is findings.State.FAILING
        ]

    def _tell(self, state: ContentState) -> None:
        failures = self._failures.get(state.key)
        if state.told_failing and not failures:
            self._notify(Cause.UPSTREAM_RECOVERED, state, "No failure holds its data up now.")
        elif failures and not state.told_failing and self._has_other_owner(state, failures):
            detail = f"Its data could not be refreshed at {format_instant(min(failures.values()))}."
            self._notify(Cause.UPSTREAM_FAILED, state, detail)

    def _has_other_owner(self, state: ContentState, failed: Iterable[str]) -> bool:
        """Whether it has an owner who has not heard of the failure as the work's owner."""
        board, listed = self._board, state.listed
        names = {it.casefold() for it in (listed.owner, listed.owner_email) if it}
        work = (
            it for name in failed for it in relations.drivers_of(board, board.setup.tasks[name])
        )
        return bool(names) and names.isdisjoint(it.owner.casefold() for it in work if it.owner)

    def _notify(self, cause: Cause, state: ContentState, detail: str) -> None:
        owner, key = state.listed.owner_email or state.listed.owner, state.key
        self._board.set_told_failing(key, cause is Cause.UPSTREAM_FAILED)
        self._board.changes.notices.append(
            Notice(
                cause, self._board.now, detail, key.environment, key.site, state.name, owner=owner
            )
        )
