"""Replays one history under several policies and numbers of slots, and compares the results."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

from slotwise.core.model.clock import MINUTE
from slotwise.core.model.setup import Environment, Policy, Source
from slotwise.replay.jobs import HistoryJob, ReplayOutcome
from slotwise.replay.replayer import simulate
from slotwise.replay.report.waits import WaitStats, waits_by, waits_of

NOTICEABLE_S = MINUTE

_SLOT_FACTORS = (0.7, 0.85, 1.15, 1.3, 1.6, 2)
_CLOSE_SHARE = 0.1

Progress = Callable[[str, int], None]
"""Is called with the label of the current replay, and the number of jobs done so far."""


@dataclass(frozen=True, slots=True)
class ReplayResult:
    """The outcome of one replay, under one policy and number of slots."""

    policy: Policy
    slots: int
    outcomes: list[ReplayOutcome]
    waits: WaitStats
    lifted: frozenset[str]  # the sources whose limits and closures it leaves out


@dataclass(frozen=True, slots=True)
class TaskComparison:
    """One task's waits under the baseline policy and under the candidate."""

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
    """How well the closest replay reproduces the real start times in the history."""

    policy: Policy
    real: WaitStats
    replayed: WaitStats
    close_share: float  # the share of waits that are right to within a minute or a tenth
    most_at_once: int  # how many jobs really ran side by side
    is_without_sources: bool  # the history seems to be from before their rules were set


class Study:
    """Replays a history under each policy.

    The simplest of the policies is the baseline, and the most refined is the candidate.
    """

    def __init__(
        self,
        jobs: Sequence[HistoryJob],
        environment: Environment,
        policies: Sequence[Policy],
        *,
        sources: Iterable[Source] = (),
        expiry: bool = True,
        progress: Progress = lambda label, done: None,
    ) -> None:
        self.jobs, self.environment, self.expiry = jobs, environment, expiry
        self.sources = {it.name: it for it in sources}
        # The sources that can make a difference.
        self.ruling = frozenset(
            name
            for name in {name for job in jobs for name in job.sources}
            if self.sources[name].concurrent or self.sources[name].closed
        )
        self._progress = progress
        self._without_rules: dict[tuple[Policy, frozenset[str]], ReplayResult] = {}
        self.replays = [self._replay(it, environment.slots) for it in dict.fromkeys(policies)]
        ranked = sorted(self.replays, key=lambda replay: list(Policy).index(replay.policy))
        self.baseline, self.candidate = ranked[0], ranked[-1]

    @property
    def compared(self) -> list[ReplayResult]:
        return [self.baseline, self.candidate][: len(self.replays)]

    def without_rules(self, replay: ReplayResult, sources: Collection[str]) -> ReplayResult:
        """The same replay, without the limits and closures of these sources."""
        if not (lifted := self.ruling.intersection(sources)):
            return replay
        key = replay.policy, lifted
        if key not in self._without_rules:
            self._without_rules[key] = self._replay(replay.policy, replay.slots, lifted)
        return self._without_rules[key]

    def _replay(
        self, policy: Policy, slots: int, lifted: frozenset[str] = frozenset()
    ) -> ReplayResult:
        label = f"{policy} (slots: {slots:,})"
        if lifted:
            label = f"{policy} without {min(lifted) if len(lifted) == 1 else 'sources'}"
        outcomes = simulate(
            self.jobs,
            replace(self.environment, policy=policy, slots=slots),
            sources=[self.sources[name] for name in sorted(self.ruling - lifted)],
            expiry=self.expiry,
            progress=lambda done: self._progress(label, done),
        )
        waits = waits_of(zip(self.jobs, outcomes, strict=True))
        return ReplayResult(policy, slots, outcomes, waits, lifted)

    def by_slots(self) -> dict[int, list[WaitStats]]:
        """Returns each compared policy's waits, from somewhat fewer slots to twice as many."""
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
        """Compares every task, starting with the one that loses most."""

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
        """Finds the closest replay. `fifo`, Tableau's own order, is always tried and wins ties."""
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
        before_sources = (self.without_rules(it, self.ruling) for it in (fifo, self.candidate))
        closest = max([fifo, *self.replays, *before_sources], key=close_share)
        return Fidelity(
            closest.policy,
            WaitStats.from_waits(real_s.values()),
            waits_of((self.jobs[row], closest.outcomes[row]) for row in starts),
            close_share(closest),
            peak_concurrency([(at, self.jobs[row].duration_s) for row, at in starts.items()]),
            bool(closest.lifted),
        )


def peak_concurrency(spans: list[tuple[float, float]]) -> int:
    """The most jobs that ran at once, given each one's start and duration."""
    edges = [(at, 1) for at, _ in spans] + [(round(at + took_s, 3), -1) for at, took_s in spans]
    ordered = sorted((round(at, 3), step) for at, step in edges)
    return max(1, *accumulate(step for _, step in ordered)) if spans else 0
