"""Keeps it known which hosts each refresh and flow connects to, reading one item at a time.

What is due follows from the tasks' stored state, so a new leader carries on where the last stopped.
"""

import logging
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeAlias
from weakref import WeakKeyDictionary

from slotwise.core.board import Board
from slotwise.core.lifecycle import source_use
from slotwise.core.model.clock import DAY, HOUR, MINUTE, NEVER, Instant
from slotwise.core.model.hosts import Connections, ReadFailure
from slotwise.core.model.jobs import ContentVersion
from slotwise.core.model.setup import Chain, Setup, Task
from slotwise.core.queue.environment_queue import EnvironmentQueue
from slotwise.engine.calls import Call, CallResult, Verb
from slotwise.engine.turns import Turns
from slotwise.executors.protocol import ContentHosts, ExecutorError, NoContent, Throttled

POLLS_PER_TURN = 2
LONGEST_REST_S = 10.0  # a long call has mostly waited for the session, which cost Tableau nothing
READ_EVERY_S = DAY
PLAN_EVERY_S = MINUTE  # since it looks at every task
FIRST_RETRY_S = 5 * MINUTE
LONGEST_RETRY_S = 6 * HOUR
FAILURES_BEFORE_PAUSE = 3  # in a row, on one site
SITE_PAUSE_S = 5 * MINUTE
STAMPED_WITHIN_S = MINUTE  # of a refresh's end, if it counts as a change of the content
MAX_CAUSE_CHARS = 500

log = logging.getLogger(__name__)

_Item: TypeAlias = tuple[str | None, str | None]  # a task's target and its content's id


@dataclass(slots=True)
class _Site:
    failures: int = 0  # in a row
    paused_until: Instant = -NEVER


@dataclass(slots=True)
class _Reading:
    """How far the reading of one environment has come."""

    setup: Setup | None = None  # the one that `tasks` are from
    tasks: dict[_Item, list[Task]] = field(default_factory=dict)
    line: deque[_Item] = field(default_factory=deque)  # what was due when it was planned
    planned_at: Instant = -NEVER
    next_due_at: Instant = NEVER  # of the rest
    republished: set[_Item] = field(default_factory=set)
    retry_at: dict[_Item, Instant] = field(default_factory=dict)
    sites: defaultdict[str, _Site] = field(default_factory=lambda: defaultdict(_Site))


class ConnectionReader:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._turns = Turns(board, _turn_s, LONGEST_REST_S)
        self._readings: WeakKeyDictionary[EnvironmentQueue, _Reading] = WeakKeyDictionary()
        self._setup: Setup | None = None

    def next_at(self) -> Instant:
        return self._turns.next_at()

    def calls(self) -> list[Call]:
        if self._setup is not self._board.setup:
            self._setup = self._board.setup
            for queue in filter(_has_content, self._board.queues.values()):
                self._turns.plan(queue)
        return self._turns.calls(self._next_call)

    def handle(self, result: CallResult) -> None:
        if (call := result.call) is None:
            return
        if call.verb is Verb.READ_CONNECTIONS:
            if (queue := self._turns.answered(call)) and not result.outage:
                self._answered(self._reading(queue), call.tasks[0], result)
            return
        queue = self._board.queues.get(call.environment)
        if not queue or not _has_content(queue):
            return
        if not self._turns.has_turn(call.environment):  # as after an outage
            self._turns.plan(queue)
        if call.verb is Verb.START and result.report.statuses:
            self._started(queue, call.attempts[0].name, result.report.statuses[0].content)

    def _reading(self, queue: EnvironmentQueue) -> _Reading:
        """The environment's reading, brought up to date with the set-up."""
        reading, setup = self._readings.setdefault(queue, _Reading()), self._board.setup
        if reading.setup is not setup:
            reading.setup, reading.tasks, reading.planned_at = setup, {}, -NEVER
            for task in setup.tasks.values():
                if task.target and task.environment == queue.environment.name:
                    reading.tasks.setdefault(_item(task), []).append(task)
            reading.republished &= reading.tasks.keys()
            reading.retry_at = {
                it: at for it, at in reading.retry_at.items() if it in reading.tasks
            }
        return reading

    def _next_call(self, queue: EnvironmentQueue) -> Call | None:
        reading, now = self._reading(queue), self._board.now
        if now >= reading.planned_at + PLAN_EVERY_S:
            self._plan(reading)
        while reading.line:
            task = reading.tasks[reading.line.popleft()][0]
            if (paused_until := reading.sites[task.site].paused_until) <= now:
                return Call(Verb.READ_CONNECTIONS, task.environment, now, task.site, tasks=(task,))
            reading.next_due_at = min(reading.next_due_at, paused_until)
        self._turns.plan(queue, max(reading.next_due_at, reading.planned_at + PLAN_EVERY_S))
        return None

    def _plan(self, reading: _Reading) -> None:
        """Line up what is due: unknown before known, and what has been failing last."""
        now = self._board.now
        reading.planned_at, reading.next_due_at = now, now + READ_EVERY_S
        needed_at, ranked = self._needed_at(), {}
        for item, tasks in reading.tasks.items():
            read_at = -NEVER if item in reading.republished else min(map(self._read_at, tasks))
            due_at = max(read_at + READ_EVERY_S, reading.retry_at.get(item, -NEVER))
            if due_at > now:
                reading.next_due_at = min(reading.next_due_at, due_at)
                continue
            has_failed = item in reading.retry_at
            ranked[item] = has_failed, read_at, min(needed_at.get(it.name, NEVER) for it in tasks)
        reading.line = deque(sorted(ranked, key=ranked.__getitem__))

    def _read_at(self, task: Task) -> Instant:
        known = self._board.task_state(task.name).connections
        if known is None or (known.target, known.asked_id) != _item(task):
            return -NEVER
        return known.read_at if known.read_at <= self._board.now else -NEVER  # the clock went back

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
        reading, item = self._reading(queue), _item(task)
        if self._is_new(found, task, reading.tasks.get(item, ())):
            reading.republished.add(item)
            reading.retry_at.pop(item, None)
            reading.next_due_at = self._board.now
            self._turns.plan(queue)

    def _is_new(self, found: ContentVersion, task: Task, sharing: Iterable[Task]) -> bool:
        state = self._board.task_state(task.name)
        if failure := state.connections_failure:
            return failure.is_missing
        if (known := state.connections) is None:
            return False
        refreshed_at = (self._board.task_state(it.name).succeeded_at or -NEVER for it in sharing)
        seen_at = max(known.read_at, max(refreshed_at, default=-NEVER) + STAMPED_WITHIN_S)
        return found.id != known.content_id or (found.changed_at or -NEVER) > seen_at

    def _answered(self, reading: _Reading, asked: Task, result: CallResult) -> None:
        """The answer is for the tasks that have this content now, whatever was edited meanwhile."""
        item = _item(asked)
        if not (names := [it.name for it in reading.tasks.get(item, ())]):
            return
        if item in reading.line:  # it was planned again while the call was under way
            reading.line.remove(item)
        if result.error:
            self._failed(reading, asked, names, result.error)
            return
        board, found = self._board, result.answer
        assert isinstance(found, ContentHosts) and asked.target
        reading.sites[asked.site].failures = 0
        reading.republished.discard(item)
        reading.retry_at.pop(item, None)
        new = Connections(
            found.hosts, asked.target, found.content_id, found.title, board.now, asked.content_id
        )
        for name in names:
            board.note_on_task(name).connections_failure = None
        source_use.learn_connections(board, dict.fromkeys(names, new))

    def _failed(
        self, reading: _Reading, asked: Task, names: list[str], error: ExecutorError
    ) -> None:
        """Note the cause. The item waits as long as it has been failing, so the wait doubles."""
        board, now, site = self._board, self._board.now, reading.sites[asked.site]
        earlier = board.task_state(asked.name).connections_failure
        since, is_missing = earlier.since if earlier else now, isinstance(error, NoContent)
        failure = ReadFailure(since, str(error)[:MAX_CAUSE_CHARS], is_missing)
        for name in names:
            if board.task_state(name).connections_failure != failure:
                board.note_on_task(name).connections_failure = failure
        retry_at = now + min(max(now - since, FIRST_RETRY_S), LONGEST_RETRY_S)
        is_retry = _item(asked) in reading.retry_at
        reading.retry_at[_item(asked)] = retry_at
        reading.next_due_at = min(reading.next_due_at, retry_at)
        if isinstance(error, Throttled):
            site.paused_until = now + error.wait_s
        elif not (is_missing or is_retry):  # those say nothing about the site's other content
            site.failures += 1
            if site.failures >= FAILURES_BEFORE_PAUSE:
                site.paused_until = now + SITE_PAUSE_S
            elif site.failures == 1:
                log.warning("The connections of %s cannot be read: %r", asked.name, failure.cause)


def _item(task: Task) -> _Item:
    return task.target, task.content_id


def _has_content(queue: EnvironmentQueue) -> bool:
    return queue.environment.type == "tableau"


def _turn_s(queue: EnvironmentQueue) -> float:
    return min(POLLS_PER_TURN * queue.environment.pace.poll_every_s, LONGEST_REST_S)
