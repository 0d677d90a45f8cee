"""Recognises the refreshes that Tableau had stopped as unused before their cutover.

Tableau does not say that it has stopped one, but then its firings make no jobs. Such work needs no
warning, and must not be started again just to wait for one.
"""

from collections import defaultdict
from functools import cached_property

from slotwise.core.board import Board
from slotwise.core.model.clock import DAY, NEVER, WEEK, Instant
from slotwise.core.model.setup import Task, UnusedRule
from slotwise.core.use_map import Exemption, TaskUse, UseMap

_SHORTEST_COUNT_S = 14 * DAY  # the shortest period of which Tableau's statistics tell


class StoppedWork:
    def __init__(self, board: Board, uses: UseMap) -> None:
        self._board, self._uses = board, uses

    def includes(self, task: Task, rule: UnusedRule, use: TaskUse) -> bool:
        """If the counts cannot show that it was unused, Tableau's own verdict has to be plain."""
        board, state = self._board, self._board.task_state(task.name)
        if not task.origin or state.succeeded_at or state.last_failed:
            return False
        idle_by = board.now - min(rule.after_s, _SHORTEST_COUNT_S)
        is_used = (use.used_at or -NEVER) + rule.after_s > board.now
        if is_used or self._uses.last_sign_of_use(task) > idle_by:
            return False
        if (jobless_at := self._last_firing_with_no_job(task)) is None:
            return False
        if (use.idle_since or -NEVER) <= idle_by and use.exemption is not Exemption.DIRECT_USE:
            return True
        stops_unused = rule.every_s == NEVER and task.site in board.setup.unused_rules
        return stops_unused and self._last_jobs[task.environment, task.site] > jobless_at

    def _last_firing_with_no_job(self, task: Task) -> Instant | None:
        """None unless the one before it made none either. One is enough if it is weekly."""
        if task.schedule is None:
            return None
        until = self._board.now - DAY  # a later firing's job may still be waiting
        content = self._board.content_map.of_task(task)
        changed_at = content.listed.changed_at if content else None  # as by a job that went unseen
        last_job_at = max(self._last_job_at(task), changed_at or 0.0)
        recurrence = self._board.setup.schedules[task.schedule].recurrence
        last = recurrence.last_until(until)
        if last <= max(last_job_at, until - WEEK):
            return None
        before = recurrence.last_until(last - 1)
        return last if before > last_job_at or before <= until - WEEK else None

    def _last_job_at(self, task: Task) -> Instant:
        last = self._board.task_state(task.name).refreshes
        return max(last.ended_at or 0.0, last.last_failed_at or 0.0)

    @cached_property
    def _last_jobs(self) -> dict[tuple[str, str], Instant]:
        """By site: the last job that is known, which shows until when jobs have been seen."""
        found = defaultdict[tuple[str, str], Instant](float)
        for task in self._board.setup.tasks.values():
            if task.origin:
                place = task.environment, task.site
                found[place] = max(found[place], self._last_job_at(task))
        return found
