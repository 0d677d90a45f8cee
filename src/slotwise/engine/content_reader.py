"""Keeps something known about each task's content, by reading it in the background.

What is due follows from the tasks' stored state, so a new leader carries on where the last stopped.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import ClassVar
from weakref import WeakKeyDictionary

from slotwise.core.board import Board
from slotwise.core.lifecycle.content import STAMPED_WITHIN_S
from slotwise.core.model.clock import MINUTE, NEVER, Instant
from slotwise.core.model.jobs import ContentVersion
from slotwise.core.model.setup import Chain, Setup, Task
from slotwise.core.queue.environment_queue import EnvironmentQueue
from slotwise.engine.calls import Call, CallResult, Verb
from slotwise.engine.turns import Turns

POLLS_PER_TURN = 2
LONGEST_REST_S = 10.0  # a long call has mostly waited for the session, which cost Tableau nothing
PLAN_EVERY_S = MINUTE  # since it looks at every task
FIRST_RETRY_S = 5 * MINUTE


@dataclass(slots=True)
class SiteProgress:
    failures: int = 0  # in a row
    paused_until: Instant = -NEVER
    halvings: int = 0  # of the number of items in a call


@dataclass(slots=True)
class Progress:
    """How far the reading of one environment has come. An item is what several tasks may share."""

    setup: Setup | None = None  # the one that `tasks` are from
    tasks: dict[Hashable, list[Task]] = field(default_factory=dict)  # by item
    line: dict[Hashable, None] = field(default_factory=dict)  # what was due when it was planned
    planned_at: Instant = -NEVER
    next_due_at: Instant = NEVER  # of the rest
    changed: set[Hashable] = field(default_factory=set)  # since they were read
    retry_at: dict[Hashable, Instant] = field(default_factory=dict)
    sites: defaultdict[str, SiteProgress] = field(default_factory=lambda: defaultdict(SiteProgress))

    def look_again_by(self, at: Instant) -> None:
        self.next_due_at = min(self.next_due_at, at)


class ContentReader(ABC):
    """Decides which items to ask about, and when. A subclass says what is known, and stores it."""

    verb: ClassVar[Verb]
    every_s: ClassVar[float]
    items_per_call: ClassVar[int] = 1  # all of one site

    def __init__(self, board: Board) -> None:
        self._board = board
        self._turns = reading_turns(board)
        self._progress: WeakKeyDictionary[EnvironmentQueue, Progress] = WeakKeyDictionary()
        self._setup: Setup | None = None

    @abstractmethod
    def _item(self, task: Task) -> Hashable | None:
        """What is read for the task, or None if nothing is."""

    @abstractmethod
    def _read_at(self, task: Task) -> Instant:
        """When its item was last read for the task, or `-NEVER`."""

    @abstractmethod
    def _is_new(self, found: ContentVersion, task: Task, refreshed_at: Instant) -> bool:
        """Whether the content that a start found is not what was read."""

    @abstractmethod
    def _answered(self, progress: Progress, call: Call, result: CallResult) -> None:
        """The answer is for the tasks that have the items now, whatever was edited meanwhile."""

    def _due_at(self, read_at: Instant, item: Hashable) -> Instant:
        return read_at + self.every_s

    def next_at(self) -> Instant:
        return self._turns.next_at()

    def calls(self) -> list[Call]:
        if self._setup is not self._board.setup:
            self._setup = self._board.setup
            for queue in filter(self._reads_in, self._board.queues.values()):
                self._turns.plan(queue)
        return self._turns.calls(self._next_call)

    def handle(self, result: CallResult) -> None:
        if (call := result.call) is None:
            return
        if call.verb is self.verb:
            if (queue := self._turns.answered(call)) and not result.outage:
                progress = self._progress_of(queue)
                for task in call.tasks:  # it may have been planned again while it was being read
                    progress.line.pop(self._item(task), None)
                self._answered(progress, call, result)
            return
        queue = self._board.queues.get(call.environment)
        if not queue or not self._reads_in(queue):
            return
        if not self._turns.has_turn(call.environment):  # as after an outage
            self._turns.plan(queue)
        if call.verb is Verb.START and result.report.statuses:
            self._started(queue, call.attempts[0].name, result.report.statuses[0].content)

    def _reads_in(self, queue: EnvironmentQueue) -> bool:
        return has_content(queue)

    def _progress_of(self, queue: EnvironmentQueue) -> Progress:
        """The environment's progress, brought up to date with the set-up."""
        progress, setup = self._progress.setdefault(queue, Progress()), self._board.setup
        if progress.setup is not setup:
            progress.setup, progress.tasks, progress.planned_at = setup, {}, -NEVER
            for task in setup.tasks.values():
                if task.environment == queue.environment.name and (item := self._item(task)):
                    progress.tasks.setdefault(item, []).append(task)
            progress.changed &= progress.tasks.keys()
            progress.retry_at = {
                it: at for it, at in progress.retry_at.items() if it in progress.tasks
            }
        return progress

    def _next_call(self, queue: EnvironmentQueue) -> Call | None:
        if not self._reads_in(queue):
            return None
        progress, now = self._progress_of(queue), self._board.now
        if now >= progress.planned_at + PLAN_EVERY_S:
            self._plan(progress)
        for item in list(progress.line):
            name = progress.tasks[item][0].site
            if (site := progress.sites[name]).paused_until <= now:
                of_site = (it for it in progress.line if progress.tasks[it][0].site == name)
                items = list(islice(of_site, max(self.items_per_call >> site.halvings, 1)))
                for it in items:
                    del progress.line[it]
                tasks = tuple(progress.tasks[it][0] for it in items)
                return Call(self.verb, queue.environment.name, now, name, tasks=tasks)
            del progress.line[item]
            progress.look_again_by(site.paused_until)
        self._turns.plan(queue, max(progress.next_due_at, progress.planned_at + PLAN_EVERY_S))
        return None

    def _plan(self, progress: Progress) -> None:
        """Line up what is due: unknown before known, and what has been failing last."""
        now = self._board.now
        progress.planned_at, progress.next_due_at = now, now + self.every_s
        needed_at, ranked = self._needed_at(), {}
        for item, tasks in progress.tasks.items():
            read_at = -NEVER if item in progress.changed else min(map(self._read_at, tasks))
            read_at = read_at if read_at <= now else -NEVER  # the clock went back
            due_at = max(self._due_at(read_at, item), progress.retry_at.get(item, -NEVER))
            if due_at > now:
                progress.look_again_by(due_at)
                continue
            has_failed = item in progress.retry_at
            ranked[item] = has_failed, read_at, min(needed_at.get(it.name, NEVER) for it in tasks)
        progress.line = dict.fromkeys(sorted(ranked, key=ranked.__getitem__))

    def _needed_at(self) -> dict[str, Instant]:
        """By task: when its live run arrived, or else when it or a chain of it next fires."""
        board, needed_at = self._board, dict[str, Instant]()
        definitions: list[Task | Chain] = [
            *board.setup.tasks.values(),
            *board.setup.chains.values(),
        ]
        for definition in definitions:
            name = definition.name
            run = board.waiting.get(name) or board.active.get(name)
            at = run.arrived_at if run else board.firings.time_of(name)
            at = board.now if name in board.chain_runs else at
            for task in board.setup.tasks_of(definition) if at < NEVER else ():
                needed_at[task.name] = min(at, needed_at.get(task.name, NEVER))
        return needed_at

    def _started(self, queue: EnvironmentQueue, name: str, found: ContentVersion | None) -> None:
        """A start looks its content up, which shows whether that has been published again."""
        task = self._board.setup.tasks.get(name)
        if not (task and found):
            return
        progress, item = self._progress_of(queue), self._item(task)
        if self._is_new(found, task, self._refreshed_at(progress.tasks.get(item, ()))):
            progress.changed.add(item)
            progress.retry_at.pop(item, None)
            progress.look_again_by(self._board.now)
            self._turns.plan(queue)

    def _refreshed_at(self, sharing: Iterable[Task]) -> Instant:
        """The latest time of change that one of these tasks' refreshes may account for."""
        times = (self._board.task_state(it.name).succeeded_at or -NEVER for it in sharing)
        return max(times, default=-NEVER) + STAMPED_WITHIN_S


def reading_turns(board: Board) -> Turns:
    return Turns(board, _turn_s, LONGEST_REST_S)


def has_content(queue: EnvironmentQueue) -> bool:
    return queue.environment.type == "tableau"


def _turn_s(queue: EnvironmentQueue) -> float:
    return min(POLLS_PER_TURN * queue.environment.pace.poll_every_s, LONGEST_REST_S)
