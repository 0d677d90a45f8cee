"""Waiting runs in rank order, kept so that blocked runs cost nothing.

Runs that are blocked together share a group, which is a heap. A second heap holds the best run of
each group that is not blocked. A blocked group is not looked at again until it is unblocked,
however many runs it has.
"""

import heapq
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from slotwise.core.model.blockers import BlockerKey
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Kind
from slotwise.core.queue.order import Rank


class GroupKey(NamedTuple):
    site: str | None  # None: several sites' runs, which only `blocked_on` has stopped
    kind: Kind
    blocked_on: frozenset[BlockerKey] = frozenset()  # what has blocked each of its runs before
    only: int | None = None  # a run that has a group to itself


@dataclass(slots=True, eq=False)
class _Group:
    key: GroupKey
    round: int  # the round of ranking that its heap is from
    runs: dict[int, Run] = field(default_factory=dict)
    heap: list[Rank] = field(default_factory=list)  # may hold ranks that are no longer current
    blocked_by: BlockerKey | None = None


class RankedQueue:
    def __init__(self, rank: Callable[[Run], Rank]) -> None:
        self._rank = rank
        self._ranks: dict[int, Rank] = {}
        self._group_of: dict[int, _Group] = {}
        self._groups: dict[GroupKey, _Group] = {}
        self._heads: list[Rank] = []  # the best of each unblocked group, and perhaps stale ones
        self._blocked: dict[BlockerKey, dict[GroupKey, _Group]] = {}
        self._round = 0

    def __len__(self) -> int:
        return len(self._ranks)

    def __contains__(self, run: Run) -> bool:
        return run.id in self._ranks

    def add(self, run: Run, key: GroupKey) -> None:
        self.remove(run)
        group = self._groups.get(key)
        if group is None:
            group = self._groups[key] = _Group(key, self._round)
        rank = self._ranks[run.id] = self._rank(run)
        self._group_of[run.id] = group
        group.runs[run.id] = run
        heapq.heappush(group.heap, rank)
        if group.heap[0] is rank:
            self._push_head(group)

    def remove(self, run: Run) -> None:
        group = self._group_of.pop(run.id, None)
        if group is None:
            return
        rank = self._ranks.pop(run.id)
        del group.runs[run.id]
        if not group.runs:
            del self._groups[group.key]
            if group.blocked_by is not None:
                del self._blocked[group.blocked_by][group.key]
        elif group.heap[0] is rank:
            while self._ranks.get(group.heap[0][-1]) is not group.heap[0]:
                heapq.heappop(group.heap)
            self._push_head(group)
        elif len(group.heap) > 2 * len(group.runs) + 16:
            group.heap = sorted(self._ranks[run_id] for run_id in group.runs)

    def group_of(self, run: Run) -> GroupKey:
        return self._group_of[run.id].key

    def first(self) -> Run | None:
        """The best run whose group is not blocked."""
        while self._heads:
            rank = self._heads[0]
            group = self._group_of.get(rank[-1])
            if group is not None and group.blocked_by is None and group.heap[0] is rank:
                return group.runs[rank[-1]]
            heapq.heappop(self._heads)
        return None

    def block(self, run: Run, key: BlockerKey) -> None:
        """Pass over the run's whole group until `key` is unblocked."""
        group = self._group_of[run.id]
        if group.blocked_by is None:
            group.blocked_by = key
            self._blocked.setdefault(key, {})[group.key] = group

    def unblock(self, key: BlockerKey) -> None:
        if groups := self._blocked.pop(key, None):
            for group in groups.values():
                group.blocked_by = None
                if group.round != self._round:
                    self._rank_group(group)
                self._push_head(group)

    def unblock_all(self) -> None:
        for key in list(self._blocked):
            self.unblock(key)

    def rank_again(self) -> None:
        """Recompute the ranks. A blocked group's are left until it is unblocked."""
        self._round += 1
        for group in self._groups.values():
            if group.blocked_by is None:
                self._rank_group(group)
        self._rebuild_heads()

    def _rank_group(self, group: _Group) -> None:
        group.heap = [self._rank(run) for run in group.runs.values()]
        self._ranks.update(zip(group.runs, group.heap, strict=True))
        heapq.heapify(group.heap)
        group.round = self._round

    def _push_head(self, group: _Group) -> None:
        if group.blocked_by is None:
            heapq.heappush(self._heads, group.heap[0])
            if len(self._heads) > 2 * len(self._groups) + 64:
                self._rebuild_heads()

    def _rebuild_heads(self) -> None:
        self._heads = [group.heap[0] for group in self._groups.values() if group.blocked_by is None]
        heapq.heapify(self._heads)
