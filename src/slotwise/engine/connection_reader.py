"""Keeps it known which hosts each refresh and flow connects to, reading one item at a time."""

import logging
from collections.abc import Hashable

from slotwise.core.lifecycle import source_use
from slotwise.core.model.clock import DAY, HOUR, MINUTE, NEVER, Instant
from slotwise.core.model.hosts import Connections, ReadFailure
from slotwise.core.model.jobs import ContentVersion
from slotwise.core.model.setup import Task
from slotwise.engine.calls import Call, CallResult, Verb
from slotwise.engine.content_reader import FIRST_RETRY_S, ContentReader, Progress
from slotwise.executors.protocol import ContentHosts, ExecutorError, NoContent, Throttled

LONGEST_RETRY_S = 6 * HOUR
FAILURES_BEFORE_PAUSE = 3  # in a row, on one site
SITE_PAUSE_S = 5 * MINUTE
MAX_CAUSE_CHARS = 500

log = logging.getLogger(__name__)


class ConnectionReader(ContentReader):
    verb = Verb.READ_CONNECTIONS
    every_s = DAY

    def _item(self, task: Task) -> Hashable | None:
        return (task.target, task.content_id) if task.target else None

    def _read_at(self, task: Task) -> Instant:
        known = self._board.task_state(task.name).connections
        is_current = known and (known.target, known.asked_id) == self._item(task)
        return known.read_at if known and is_current else -NEVER

    def _is_new(self, found: ContentVersion, task: Task, refreshed_at: Instant) -> bool:
        state = self._board.task_state(task.name)
        if failure := state.connections_failure:
            return failure.is_missing
        if (known := state.connections) is None:
            return False
        seen_at = max(known.read_at, refreshed_at)
        return found.id != known.content_id or (found.changed_at or -NEVER) > seen_at

    def _answered(self, progress: Progress, call: Call, result: CallResult) -> None:
        [asked] = call.tasks
        item = self._item(asked)
        if not (names := [it.name for it in progress.tasks.get(item, ())]):
            return
        if result.error:
            self._failed(progress, asked, names, result.error)
            return
        board, found = self._board, result.answer
        assert isinstance(found, ContentHosts) and asked.target
        progress.sites[asked.site].failures = 0
        progress.changed.discard(item)
        progress.retry_at.pop(item, None)
        new = Connections(
            found.hosts, asked.target, found.content_id, found.title, board.now, asked.content_id
        )
        for name in names:
            board.note_on_task(name).connections_failure = None
        source_use.learn_connections(board, dict.fromkeys(names, new))

    def _failed(
        self, progress: Progress, asked: Task, names: list[str], error: ExecutorError
    ) -> None:
        """Note the cause. The item waits as long as it has been failing, so the wait doubles."""
        board, now, site = self._board, self._board.now, progress.sites[asked.site]
        earlier = board.task_state(asked.name).connections_failure
        since, is_missing = earlier.since if earlier else now, isinstance(error, NoContent)
        failure = ReadFailure(since, str(error)[:MAX_CAUSE_CHARS], is_missing)
        for name in names:
            if board.task_state(name).connections_failure != failure:
                board.note_on_task(name).connections_failure = failure
        retry_at = now + min(max(now - since, FIRST_RETRY_S), LONGEST_RETRY_S)
        is_retry = self._item(asked) in progress.retry_at
        progress.retry_at[self._item(asked)] = retry_at
        progress.look_again_by(retry_at)
        if isinstance(error, Throttled):
            site.paused_until = now + error.wait_s
        elif not (is_missing or is_retry):  # those say nothing about the site's other content
            site.failures += 1
            if site.failures >= FAILURES_BEFORE_PAUSE:
                site.paused_until = now + SITE_PAUSE_S
            elif site.failures == 1:
                log.warning("The connections of %s cannot be read: %r", asked.name, failure.cause)
