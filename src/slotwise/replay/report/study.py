"""One history, replayed under several policies and numbers of slots."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

from slotwise.core.model.clock import MINUTE
from slotwise.core.model.setup import Environment, Policy
from slotwise.replay.jobs import HistoryJob, ReplayOutcome
from slotwise.replay.replayer import simulate
from slotwise.replay.report.waits import WaitStats, waits_by, waits_of

NOTICEABLE_S = MINUTE

_SLOT_FACTORS = (0.7, 0.85, 1.15, 1.3, 1.6, 2)
_CLOSE_SHARE = 0.1

Progress = Callable[[str, int], None]
"""Is told which replay is at work, and how many jobs it has dealt with."""


@dataclass(frozen=True, slots=True)
class ReplayResult:
    policy: Policy
    slots: int
    outcomes: list[ReplayOutcome]
    waits: WaitStats


@dataclass(frozen=True, slots=True)
class TaskComparison:
    """How one task fares under the baseline, and under the candidate."""

    site: str
    title: str
    incremental: bool
    mean_duration_s: float
    before: WaitStats
    after: WaitStats

    @property
    def added_s(self) -> float:
        both_ran = self.before.started and self.after.started
        return self.after.mean_wait_s - self.before.mean_wait_s if both_ran else 0

    @property
    def added_cancellations(self) -> int:
        return self.after.cancelled - self.before.cancelled

    @property
    def is_slower(self) -> bool:
        return self.added_cancellations > 0 or self.added_s >= NOTICEABLE_S

    @property
    def is_faster(self) -> bool:
        return not self.is_slower and (
            self.added_cancellations < 0 or -self.added_s >= NOTICEABLE_S
        )


@dataclass(frozen=True, slots=True)
class Fidelity:
    """The replay that comes closest to the start times in the history."""

    policy: Policy
    real: WaitStats
    replayed: WaitStats
    close_share: float  # of jobs whose wait is right to a minute or a tenth
    most_at_once: int  # how many jobs really ran side by side


class Study:
    """The baseline is the plainest of the policies, and the candidate the most refined."""

    def __init__(
        self,
        jobs: Sequence[HistoryJob],
        environment: Environment,
        policies: Sequence[Policy],
        *,
        expiry: bool = True,
        progress: Progress = lambda label, done: None,
    ) -> None:
        self.jobs, self.environment, self.expiry = jobs, environment, expiry
        self._progress = progress
        self.replays = [self._replay(it, environment.slots) for it in dict.fromkeys(policies)]
        ranked = sorted(self.replays, key=lambda replay: list(Policy).index(replay.policy))
        self.baseline, self.candidate = ranked[0], ranked[-1]

    @property
    def compared(self) -> list[ReplayResult]:
        return [self.baseline, self.candidate][: len(self.replays)]

    def _replay(self, policy: Policy, slots: int) -> ReplayResult:
        label = f"{policy} (slots: {slots:,})"
        outcomes = simulate(
            self.jobs,
            replace(self.environment, policy=policy, slots=slots),
            expiry=self.expiry,
            progress=lambda done: self._progress(label, done),
        )
        return ReplayResult(
            policy, slots, outcomes, waits_of(zip(self.jobs, outcomes, strict=True))
        )

    def by_slots(self) -> dict[int, list[WaitStats]]:
        """The waits of each compared policy, from somewhat fewer slots to twice as many."""
        slots = self.environment.slots
        counts = {max(round(slots * factor), 1) for factor in _SLOT_FACTORS}
        counts |= {max(slots - 1, 1), slots, slots + 1}
        return {
            count: [
                replay.waits if count == slots else self._replay(replay.policy, count).waits
                for replay in self.compared
            ]
            for count in sorted(counts)
        }

    def comparisons(self) -> list[TaskComparison]:
        """Every task, the one that loses most first."""

        def task_of(job: HistoryJob) -> tuple[str, str]:
            return job.site, job.task

        before = waits_by(self.jobs, self.baseline.outcomes, task_of)
        after = waits_by(self.jobs, self.candidate.outcomes, task_of)
        latest, total_s = {}, dict.fromkeys(before, 0.0)
        for job in self.jobs:
            latest[task_of(job)] = job
            total_s[task_of(job)] += job.duration_s
        comparisons = [
            TaskComparison(
                job.site,
                job.title,
                job.incremental,
                total_s[task] / before[task].jobs,
                before[task],
                after[task],
            )
            for task, job in latest.items()
        ]
        return sorted(comparisons, key=lambda it: (-max(it.added_cancellations, 0), -it.added_s))

    @cached_property
    def fidelity(self) -> Fidelity | None:
        """`fifo` is always tried, as Tableau's own order, and wins a tie."""
        real = {row: job.started_at for row, job in enumerate(self.jobs)}
        starts = {row: started_at for row, started_at in real.items() if started_at is not None}
        if not starts:
            return None
        real_s = {row: max(at - self.jobs[row].submitted_at, 0) for row, at in starts.items()}

        def close_share(replay: ReplayResult) -> float:
            close = 0
            for row, started_at in starts.items():
                replayed_at = replay.outcomes[row].started_at
                error_s = math.inf if replayed_at is None else abs(replayed_at - started_at)
                close += error_s <= max(NOTICEABLE_S, _CLOSE_SHARE * real_s[row])
            return close / len(starts)

        fifo = self.baseline
        if fifo.policy is not Policy.FIFO:
            fifo = self._replay(Policy.FIFO, self.environment.slots)
        closest = max([fifo, *self.replays], key=close_share)
        return Fidelity(
            closest.policy,
            WaitStats.from_waits(real_s.values()),
            waits_of((self.jobs[row], closest.outcomes[row]) for row in starts),
            close_share(closest),
            _peak_concurrency([(at, self.jobs[row].duration_s) for row, at in starts.items()]),
        )


def _peak_concurrency(spans: list[tuple[float, float]]) -> int:
    edges = [(at, 1) for at, _ in spans] + [(round(at + took_s, 3), -1) for at, took_s in spans]
    ordered = sorted((round(at, 3), step) for at, step in edges)
    return max(1, *accumulate(step for _, step in ordered))
