"""Waiting runs in rank order, kept so that runs which cannot start cost nothing.

Runs that the same things can block share a lane, which is a heap. A second heap holds the head of
each open lane. A lane found blocked is shut behind the gate that blocked it, and is not looked at
again until that gate opens, however deep it is.
"""

import heapq
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeAlias, TypeVar

from slotwise.core.model.runs import Run
from slotwise.core.queue.order import Rank

L = TypeVar("L", bound=Hashable)
Gate: TypeAlias = Hashable


@dataclass(slots=True, eq=False)
class _Lane(Generic[L]):
    key: L
    ranking: int  # the round of ranking that its heap is from
    runs: dict[int, Run] = field(default_factory=dict)
    heap: list[Rank] = field(default_factory=list)  # may hold ranks that are no longer current
    gate: Gate | None = None


class RankedQueue(Generic[L]):
    def __init__(self, rank: Callable[[Run], Rank], gate_of: Callable[[L], Gate | None]) -> None:
        self._rank = rank
        self._gate_of = gate_of
        self._ranks: dict[int, Rank] = {}
        self._lane_of: dict[int, _Lane[L]] = {}
        self._lanes: dict[L, _Lane[L]] = {}
        self._heads: list[Rank] = []  # every open lane's head, and perhaps former ones
        self._shut: dict[Gate, dict[L, _Lane[L]]] = {}
        self._ranking = 0

    def __len__(self) -> int:
        return len(self._ranks)

    def add(self, run: Run, key: L) -> None:
        self.remove(run)
        lane = self._lanes.get(key)
        if lane is None:
            lane = self._lanes[key] = _Lane(key, self._ranking)
        rank = self._ranks[run.id] = self._rank(run)
        self._lane_of[run.id] = lane
        lane.runs[run.id] = run
        heapq.heappush(lane.heap, rank)
        if lane.heap[0] is rank:
            self._offer(lane)

    def remove(self, run: Run) -> None:
        lane = self._lane_of.pop(run.id, None)
        if lane is None:
            return
        rank = self._ranks.pop(run.id)
        del lane.runs[run.id]
        if not lane.runs:
            del self._lanes[lane.key]
            if lane.gate is not None:
                del self._shut[lane.gate][lane.key]
        elif lane.heap[0] is rank:
            while self._ranks.get(lane.heap[0][-1]) is not lane.heap[0]:
                heapq.heappop(lane.heap)
            self._offer(lane)
        elif len(lane.heap) > 2 * len(lane.runs) + 16:
            lane.heap = sorted(self._ranks[run_id] for run_id in lane.runs)

    def lane_of(self, run: Run) -> L:
        return self._lane_of[run.id].key

    def first(self) -> Run | None:
        """The best run in a lane that nothing blocks."""
        while self._heads:
            rank = self._heads[0]
            lane = self._lane_of.get(rank[-1])
            if lane is not None and lane.gate is None and lane.heap[0] is rank:
                lane.gate = self._gate_of(lane.key)
                if lane.gate is None:
                    return lane.runs[rank[-1]]
                self._shut.setdefault(lane.gate, {})[lane.key] = lane
            heapq.heappop(self._heads)
        return None

    def open(self, gate: Gate) -> None:
        if lanes := self._shut.pop(gate, None):
            for lane in lanes.values():
                lane.gate = None
                if lane.ranking != self._ranking:
                    self._rank_lane(lane)
                self._offer(lane)

    def open_all(self) -> None:
        for gate in list(self._shut):
            self.open(gate)

    def rank_again(self) -> None:
        """Recompute the ranks: now for open lanes, and for shut ones when they open."""
        self._ranking += 1
        for lane in self._lanes.values():
            if lane.gate is None:
                self._rank_lane(lane)
        self._gather_heads()

    def _rank_lane(self, lane: _Lane[L]) -> None:
        lane.heap = [self._rank(run) for run in lane.runs.values()]
        self._ranks.update(zip(lane.runs, lane.heap, strict=True))
        heapq.heapify(lane.heap)
        lane.ranking = self._ranking

    def _offer(self, lane: _Lane[L]) -> None:
        if lane.gate is None:
            heapq.heappush(self._heads, lane.heap[0])
            if len(self._heads) > 2 * len(self._lanes) + 64:
                self._gather_heads()

    def _gather_heads(self) -> None:
        self._heads = [lane.heap[0] for lane in self._lanes.values() if lane.gate is None]
        heapq.heapify(self._heads)
