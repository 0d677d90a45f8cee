"""When data will be up to date: once each task on its path has run after those before it."""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from slotwise.core.freshness import findings, relations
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
        cause, shown = self._freshness.of_content(state).cause, self._freshness.shown_by(state)
        is_in_hand = cause and cause.work and all(shown.extracts.values())
        return self._of_all(shown.tasks) if is_in_hand else None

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
        parents = () if isinstance(work, Chain) else freshness.parents_of(name)
        loads = [it.end for each in parents for it in self._successes_of(each)]
        siblings = relations.siblings_of(board, work)
        return self._first_end(siblings, max(times, default=-NEVER), loads)

    def _first_end(
        self, work: Iterable[Task | Chain], begun_from: Instant, loads: Collection[Instant] = ()
    ) -> Instant:
        """A run during which a load comes is behind again as it ends."""
        runs = (it for each in work for it in self._successes_of(each.name))
        later = sorted((it.end, it.start) for it in runs if it.start >= begun_from)
        whole = (end for end, start in later if not any(start < at <= end for at in loads))
        return next(whole, NEVER)
