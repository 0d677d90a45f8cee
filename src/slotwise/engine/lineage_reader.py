"""Keeps it known what each Tableau task reads, asking about many items of a site in one call."""

import logging
from collections.abc import Hashable
from typing import NamedTuple

from slotwise.core.board import Board
from slotwise.core.input_map import InputMap, lineage_target
from slotwise.core.lifecycle import lineage
from slotwise.core.model.clock import HOUR, NEVER, Instant
from slotwise.core.model.jobs import ContentVersion
from slotwise.core.model.lineage import Reading
from slotwise.core.model.setup import ON_TABLEAU, Setup, Task
from slotwise.core.queue.environment_queue import EnvironmentQueue
from slotwise.engine.calls import Call, CallResult, Verb
from slotwise.engine.content_reader import FIRST_RETRY_S, ContentReader, Progress
from slotwise.executors.protocol import ExecutorError, LineageAnswer, Refused, Throttled

TIME_TO_CATCH_UP_S = HOUR  # after a takeover, before what is stored can be called too old

log = logging.getLogger(__name__)


class _Read(NamedTuple):
    """An item's last reading. The stored time is coarser, to spare writes."""

    at: Instant
    unsure: int  # how many in a row may soon be outdated


class LineageReader(ContentReader):
    verb = Verb.READ_LINEAGE
    every_s = HOUR
    items_per_call = 100

    def __init__(self, board: Board) -> None:
        super().__init__(board)
        self._last: dict[Hashable, _Read] = {}
        self._edited: set[str] = set()  # tasks, since they were read
        self._followed: Setup | None = None
        self._with_when: set[str] = set()
        self._is_wanted = False
        self._ages_at: Instant = NEVER
        self._checked_map: InputMap | None = None  # for cycles

    def next_at(self) -> Instant:
        return min(super().next_at(), self._ages_at)

    def calls(self) -> list[Call]:
        self._follow_setup()
        return super().calls()

    def check_ages(self) -> None:
        """It needs no turn, since an environment that is down gets none."""
        if (now := self._board.now) >= self._ages_at:
            next_at = lineage.note_age(self._board, self._board.setup.tasks.values())
            self._ages_at = min(max(next_at, now + FIRST_RETRY_S), now + lineage.TOO_OLD_S)

    def _follow_setup(self) -> None:
        board, before = self._board, self._followed
        if before is board.setup:
            return
        setup = self._followed = board.setup
        with_when = set(board.input_map.asked_for)
        self._is_wanted = any(map(self._item, setup.tasks.values()))
        self._ages_at = (
            min(self._ages_at, board.now + TIME_TO_CATCH_UP_S) if self._is_wanted else NEVER
        )
        if before and self._is_wanted:
            self._edited |= with_when - self._with_when
            self._edited |= {
                name for name, it in setup.tasks.items() if before.tasks.get(name) != it
            }
            self._edited &= setup.tasks.keys()
            items = set(map(self._item, setup.tasks.values()))
            self._last = {item: it for item, it in self._last.items() if item in items}
        self._with_when = with_when

    def _reads_in(self, queue: EnvironmentQueue) -> bool:
        return self._is_wanted and super()._reads_in(queue)

    def _item(self, task: Task) -> Hashable | None:
        return (task.site, lineage_target(task)) if task.kind in ON_TABLEAU else None

    def _read_at(self, task: Task) -> Instant:
        if task.name in self._edited or (known := lineage.current(self._board, task)) is None:
            return -NEVER
        last = self._last.get(self._item(task))
        return last.at if last else known.read_at

    def _due_at(self, read_at: Instant, item: Hashable) -> Instant:
        last = self._last.get(item)
        return read_at + (self._wait_s(last.unsure) if last and last.unsure else self.every_s)

    def _wait_s(self, tries: int) -> float:
        return min(FIRST_RETRY_S * 2.0 ** min(tries - 1, 10), self.every_s)

    def _is_new(self, found: ContentVersion, task: Task, refreshed_at: Instant) -> bool:
        if (known := lineage.current(self._board, task)) is None:
            return False
        seen_at = max(self._read_at(task), refreshed_at)
        return found.id != known.content_id or (found.changed_at or -NEVER) > seen_at

    def _answered(self, progress: Progress, call: Call, result: CallResult) -> None:
        if result.error:
            self._failed(progress, call, result.error)
            return
        board, answer, site = self._board, result.answer, progress.sites[call.site or ""]
        assert isinstance(answer, LineageAnswer)
        found: dict[str, Reading] = {}
        for asked, reading in zip(call.tasks, answer.readings, strict=True):
            item = self._item(asked)
            found |= {task.name: reading for task in progress.tasks.get(item, ())}
            # Just after publishing, the index may still describe what was there before.
            is_unsure = reading.may_pass or answer.refusal or item in progress.changed
            before = self._last.get(item)
            self._last[item] = _Read(
                board.now, (before.unsure + 1 if before else 1) if is_unsure else 0
            )
            progress.look_again_by(self._due_at(board.now, item))
            progress.changed.discard(item)
            progress.retry_at.pop(item, None)
        self._edited -= found.keys()
        lineage.learn(board, found)
        if answer.refusal:
            tasks = (
                it for tasks in progress.tasks.values() for it in tasks if it.site == call.site
            )
            lineage.note_refusal(board, tasks, answer.refusal)
            self._pause(progress, call, answer.refusal)
        else:
            site.failures, site.halvings = 0, max(site.halvings - 1, 0)
        if self._checked_map is not board.input_map:
            self._checked_map = board.input_map
            lineage.tell_of_cycles(board)

    def _failed(self, progress: Progress, call: Call, error: ExecutorError) -> None:
        """Nothing is stored, since the next try may work. If none does, what is known grows old."""
        now, site = self._board.now, progress.sites[call.site or ""]
        if isinstance(error, Throttled):
            site.paused_until = now + error.wait_s
        elif len(call.tasks) > 1 and not isinstance(error, Refused):
            site.halvings = (self.items_per_call // len(call.tasks)).bit_length()
        else:
            self._pause(progress, call, str(error))
            if len(call.tasks) == 1:  # the fault may be this item's, so the others go first
                progress.retry_at[self._item(call.tasks[0])] = site.paused_until
        progress.look_again_by(max(site.paused_until, now))

    def _pause(self, progress: Progress, call: Call, cause: str) -> None:
        site = progress.sites[call.site or ""]
        site.failures += 1
        site.paused_until = self._board.now + self._wait_s(site.failures)
        if site.failures == 1:
            log.warning("Lineage cannot be read on the site %s: %r", call.site, cause)
