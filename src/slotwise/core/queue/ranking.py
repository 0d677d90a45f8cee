"""The runs that compete by rank, and when their ranks are worked out again.

Ranks drift as time passes and durations are learnt. Working out all of them before each start
would make a start cost as much as the queue is deep, so:

- Like runs of one task stand in a line, and only the oldest is ranked. None could pass it.
- A task is ranked again as soon as its own duration is learnt.
- Everything is ranked again in rounds, once the starts or the time since the last have paid for
  one. So a short queue is exact at every start, and the work for each start and second is bounded.
"""

from bisect import insort
from collections.abc import Callable, Hashable
from operator import attrgetter
from typing import Generic

from slotwise.core.model.clock import MINUTE, Instant
from slotwise.core.model.estimates import Estimates
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Environment, Policy
from slotwise.core.queue import order
from slotwise.core.queue.ranked_queue import Gate, L, RankedQueue

RANKS_PER_START = 24
RANKS_PER_SECOND = 10
STALE_AFTER_S = 15 * MINUTE  # time alone pays for no round sooner than this

_ARRIVAL = attrgetter("arrived_at", "id")


class Ranking(Generic[L]):
    def __init__(
        self, environment: Environment, estimates: Estimates, gate_of: Callable[[L], Gate | None]
    ) -> None:
        self.environment = environment
        self.ladder: RankedQueue[L] = RankedQueue(self.rank, gate_of)
        self._estimates = estimates
        self._lines: dict[str, dict[Hashable, list[Run]]] = {}  # by task, then likeness
        self._likeness: dict[int, Hashable] = {}  # as it was on entering, for a run may be edited
        self._ranked_at = 0.0
        self._starts = 0  # in this round

    def __contains__(self, run: Run) -> bool:
        return run.id in self._likeness

    def rank(self, run: Run) -> order.Rank:
        """As at the start of the round, so that it compares fairly with the others."""
        return order.rank(run, self.environment, self._estimates, self._ranked_at)

    def enter(self, run: Run, lane: L, now: Instant) -> None:
        if not self._likeness:
            self._begin_round(now)
        likeness = self._likeness[run.id] = lane, order.rank_class(run)
        line = self._lines.setdefault(run.name, {}).setdefault(likeness, [])
        insort(line, run, key=_ARRIVAL)
        if line[0] is run:
            if len(line) > 1:
                self.ladder.remove(line[1])
            self.ladder.add(run, lane)

    def leave(self, run: Run) -> None:
        likeness = self._likeness.pop(run.id, None)
        if likeness is None:
            return
        lines = self._lines[run.name]
        line = lines[likeness]
        if len(line) > 1 and line[0] is run:
            self.ladder.add(line[1], self.ladder.lane_of(run))
        self.ladder.remove(run)
        line.remove(run)
        if not line:
            del lines[likeness]
            if not lines:
                del self._lines[run.name]

    def note_start(self) -> None:
        self._starts += 1

    def note_duration(self, name: str) -> None:
        if name in self._lines and self.environment.policy is not Policy.FIFO:
            for line in self._lines[name].values():
                self.ladder.add(line[0], self.ladder.lane_of(line[0]))

    def rank_again_if_due(self, now: Instant) -> bool:
        age_s, ranked = now - self._ranked_at, len(self.ladder)
        if age_s == 0 or ranked == 1 or self.environment.policy is Policy.FIFO:
            return False
        paid_by_time = age_s * RANKS_PER_SECOND if age_s >= STALE_AFTER_S else 0
        if max((self._starts + 1) * RANKS_PER_START, paid_by_time) < ranked:
            return False
        self._begin_round(now)
        self.ladder.rank_again()
        return True

    def _begin_round(self, now: Instant) -> None:
        self._ranked_at, self._starts = now, 0
        self._estimates.refresh_median()
