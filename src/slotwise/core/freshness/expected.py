"""When data will be up to date: once each task on its path has run after those before it."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from slotwise.core.freshness import findings
from slotwise.core.freshness.answers import Freshness
from slotwise.core.freshness.findings import Fault, State
from slotwise.core.model.clock import NEVER, Instant
from slotwise.core.model.content import ContentState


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
        return self._of_all([name])

    def of_content(self, state: ContentState) -> Instant | None:
        cause = self._freshness.of_content(state).cause
        return self._of_all(self._freshness.shown_by(state).tasks) if cause and cause.work else None

    def _of_all(self, names: list[str]) -> Instant | None:
        for each in self._freshness.upstream_first(names, self._fresh_at):
            self._fresh_at[each] = self._work_out(each)
        at = max((self._fresh_at[it] for it in names), default=NEVER)
        return max(at, self._freshness.board.now) if -NEVER < at < NEVER else None

    def _work_out(self, name: str) -> Instant:
        freshness = self._freshness
        board, work = freshness.board, freshness.work(name)
        if freshness.of_work(name).state in (State.FRESH, State.UNKNOWN):
            return -NEVER
        times = [self._fresh_at[it] for it in freshness.parents_of(name)]
        times += findings.lacking_loads(board, work).values()
        for found in findings.findings_of(board, work):
            if found.fault is Fault.LOAD_FAILED and found.input:
                times += [] if board.input_map.makers_of(found.input) else [NEVER]
        after = max(times, default=-NEVER)
        runs = (
            it for each in findings.siblings_of(board, work) for it in self._successes_of(each.name)
        )
        return min((it.end for it in runs if it.start >= after), default=NEVER)
