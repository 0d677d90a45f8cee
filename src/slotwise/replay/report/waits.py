"""Statistics of waits. Only jobs that started have a wait, so the others are counted too."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

from slotwise.core.model.clock import HOUR
from slotwise.core.model.status import Reason
from slotwise.replay.jobs import HistoryJob, ReplayOutcome

LONG_WAIT_S = 12 * HOUR

Group = TypeVar("Group", bound=Hashable)


@dataclass(frozen=True, slots=True)
class WaitStats:
    """The waits of some jobs. Percentiles are nearest-rank. If no job started, all are 0."""

    jobs: int
    started: int
    cancelled: int
    expired: int
    daily_limit: int
    mean_wait_s: float
    median_wait_s: float
    p95_wait_s: float
    p99_wait_s: float
    longest_wait_s: float
    over_12h: int

    @classmethod
    def from_waits(
        cls, waits_s: Iterable[float], cancellations: Sequence[Reason | None] = ()
    ) -> Self:
        ordered = sorted(waits_s)

        def percentile(percent: int) -> float:
            return round(ordered[math.ceil(len(ordered) * percent / 100) - 1], 3) if ordered else 0

        return cls(
            jobs=len(ordered) + len(cancellations),
            started=len(ordered),
            cancelled=len(cancellations),
            expired=cancellations.count(Reason.EXPIRED),
            daily_limit=cancellations.count(Reason.DAILY_LIMIT),
            mean_wait_s=round(math.fsum(ordered) / max(len(ordered), 1), 3),
            median_wait_s=percentile(50),
            p95_wait_s=percentile(95),
            p99_wait_s=percentile(99),
            longest_wait_s=percentile(100),
            over_12h=sum(wait_s > LONG_WAIT_S for wait_s in ordered),
        )


def waits_of(pairs: Iterable[tuple[HistoryJob, ReplayOutcome]]) -> WaitStats:
    waits_s, cancellations = [], []
    for job, outcome in pairs:
        if outcome.started_at is None:
            cancellations.append(outcome.reason)
        else:
            waits_s.append(outcome.started_at - job.submitted_at)
    return WaitStats.from_waits(waits_s, cancellations)


def waits_by(
    jobs: Sequence[HistoryJob],
    outcomes: Sequence[ReplayOutcome],
    group_of: Callable[[HistoryJob], Group],
) -> dict[Group, WaitStats]:
    groups = defaultdict(list)
    for job, outcome in zip(jobs, outcomes, strict=True):
        groups[group_of(job)].append((job, outcome))
    return {group: waits_of(pairs) for group, pairs in groups.items()}
