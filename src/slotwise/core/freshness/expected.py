"""When data will be up to date: once each task on its path has run after those before it."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from slotwise.core.freshness import findings
from slotwise.core.freshness.answers import Freshness
from slotwise.core.freshness.findings import Fault, State
from slotwise.core.model.clock import NEVER, Instant
from slotwise.core.model.content import ContentState
from slotwise.core.model.setup import Chain, Task


class Success(NamedTuple):
    """A run that the forecast expects to succeed."""

    start: Instant
    end: Instant


class Expectations:
    """Its answers are None for what is fresh, and for what the forecast does not see put right."""

    def __init__(
        self, freshness: Freshness, successes_of: Callable[[str], Iterable[Success]]
    ) -> None:
        self._freshness = freshness
        self._successes_of = successes_of
        self._fresh_at: dict[str, Instant] = {}

    def of_work(self, name: str) -> Instant | None:
        """Only a success of its own ends its own failure."""
        board, work = self._freshness.board, self._freshness.work(name)
        has_failed = findings.failed_since(board, work) is not None
        return self._of_all([name], self._first_end([work], -NEVER) if has_failed else -NEVER)

    def of_content(self, state: ContentState) -> Instant | None:
        cause = self._freshness.of_content(state).cause
        return self._of_all(self._freshness.shown_by(state).tasks) if cause and cause.work else None

    def _of_all(self, names: list[str], not_before: Instant = -NEVER) -> Instant | None:
        for each in self._freshness.upstream_first(names, self._fresh_at):
            self._fresh_at[each] = self._work_out(each)
        at = max([not_before, *(self._fresh_at[it] for it in names)])
        return max(at, self._freshness.board.now) if -NEVER < at < NEVER else None

    def _work_out(self, name: str) -> Instant:
        freshness = self._freshness
        board, work = freshness.board, freshness.work(name)
        if freshness.as_input(name).state in (State.FRESH, State.UNKNOWN):
            return -NEVER
        upstream = [self._fresh_at[it] for it in freshness.parents_of(name)]
        if isinstance(work, Chain) and max(upstream, default=-NEVER) > -NEVER:
            return max(upstream)  # its last steps are among them
        times = [*upstream, *findings.lacking_loads(board, work).values()]
        for found in findings.findings_of(board, work):
            if found.fault is Fault.LOAD_FAILED and found.input:
                times += [] if board.input_map.makers_of(found.input) else [NEVER]
            elif found.fault is Fault.LACKS_FIRING and found.since and name in board.waiting:
                times.append(found.since)  # so a run at work has not taken the firing on
        return self._first_end(findings.siblings_of(board, work), max(times, default=-NEVER))

    def _first_end(self, work: Iterable[Task | Chain], begun_from: Instant) -> Instant:
        runs = (it for each in work for it in self._successes_of(each.name))
        return min((it.end for it in runs if it.start >= begun_from), default=NEVER)
