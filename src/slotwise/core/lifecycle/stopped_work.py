"""Recognises the refreshes that Tableau had stopped as unused before their cutover.

Tableau does not say that it has stopped one, but then its firings make no jobs. Such work needs no
warning, and must not be started again just to wait for one.
"""

from collections import defaultdict
from functools import cached_property

from slotwise.core.board import Board
from slotwise.core.model.clock import DAY, NEVER, WEEK, Instant
from slotwise.core.model.content import PERIODS_S, ContentType
from slotwise.core.model.setup import Task, UnusedRule
from slotwise.core.use_map import Exemption, TaskUse, UseMap


class StoppedWork:
    def __init__(self, board: Board, uses: UseMap) -> None:
        self._board, self._uses = board, uses

    def includes(self, task: Task, rule: UnusedRule, use: TaskUse) -> bool:
        """If the counts cannot show that it was unused, Tableau's own verdict has to be plain."""
        board = self._board
        if not self._has_run_only_in_tableau(task):
            return False
        provable_s = max((it for it in PERIODS_S if it <= rule.after_s), default=rule.after_s)
        idle_by = board.now - provable_s
        is_used = (use.used_at or -NEVER) + rule.after_s > board.now
        if is_used or self._uses.last_sign_of_use(task) > idle_by:
            return False
        if (jobless_at := self._last_firing_with_no_job(task)) is None:
            return False
        is_partly_counted = use.exemption in (Exemption.DIRECT_USE, Exemption.NO_LINEAGE)
        if (use.idle_since or -NEVER) <= idle_by and not is_partly_counted:
            return True
        stops_unused = rule.every_s == NEVER and task.site in board.setup.unused_rules
        return stops_unused and self._last_jobs[task.environment, task.site] > jobless_at

    def excuses(self, task: Task, use: TaskUse) -> bool:
        """Whether work that was stopped may stay so despite this doubt, since a view would show.

        Only its own views use a workbook's extract, so its lineage does not matter.
        """
        content = self._board.content_map.of_task(task)
        is_workbook = content is not None and content.listed.type is ContentType.WORKBOOK
        return use.exemption is (Exemption.NO_LINEAGE if is_workbook else Exemption.DIRECT_USE)

    def _last_firing_with_no_job(self, task: Task) -> Instant | None:
        """None unless the one before it made none either. One is enough if it is weekly."""
        if task.schedule is None:
            return None
        taken_over_at = self._board.task_state(task.name).slowing.taken_over_at or self._board.now
        until = taken_over_at - DAY  # a later firing's job may still have been waiting
        content = self._board.content_map.of_task(task)
        changed_at = content.listed.changed_at if content else None  # as by a job that went unseen
        last_job_at = max(self._last_job_at(task), changed_at or 0.0)
        recurrence = self._board.setup.schedules[task.schedule].recurrence
        last = recurrence.last_until(until)
        if last <= max(last_job_at, until - WEEK):
            return None
        before = recurrence.last_until(last - 1)
        return last if before > last_job_at or before <= until - WEEK else None

    def _has_run_only_in_tableau(self, task: Task) -> bool:
        state = self._board.task_state(task.name)
        return bool(task.origin) and not (state.succeeded_at or state.last_failed)

    def _last_job_at(self, task: Task) -> Instant:
        return self._board.task_state(task.name).refreshes.last_result_at

    @cached_property
    def _last_jobs(self) -> dict[tuple[str, str], Instant]:
        """By site: Tableau's last job that is known, which shows until when its jobs were seen."""
        found = defaultdict[tuple[str, str], Instant](float)
        for task in self._board.setup.tasks.values():
            if self._has_run_only_in_tableau(task):
                place = task.environment, task.site
                found[place] = max(found[place], self._last_job_at(task))
        return found
