"""Runs a history of jobs through the live queue, in virtual time."""

import heapq
from collections.abc import Callable, Sequence

from slotwise.core.model.clock import NEVER
from slotwise.core.model.estimates import Estimates
from slotwise.core.model.runs import Reason, Run, Status, Trigger
from slotwise.core.model.setup import Environment
from slotwise.core.queue.environment_queue import EnvironmentQueue
from slotwise.core.turns import Turn, Turns
from slotwise.replay.jobs import HistoryJob, ReplayOutcome

PROGRESS_EVERY = 2000


def simulate(
    jobs: Sequence[HistoryJob],
    environment: Environment,
    *,
    expiry: bool = True,
    progress: Callable[[int], None] | None = None,
) -> list[ReplayOutcome]:
    """Each job's outcome, in the order given. `progress` is told how many have one so far."""
    rows = sorted(range(len(jobs)), key=lambda row: jobs[row].turn)
    simulation = _Replayer([jobs[row] for row in rows], environment, expiry)
    told = 0
    while len(simulation.outcomes) < len(jobs):
        simulation.step()
        if progress and len(simulation.outcomes) >= min(told + PROGRESS_EVERY, len(jobs)):
            told = len(simulation.outcomes)
            progress(told)
    return [simulation.outcomes[at] for at in sorted(range(len(jobs)), key=rows.__getitem__)]


class _NoTurns(Turns):
    """Every row is a job that happened, so two of one task may run side by side."""

    def take(self, run: Run) -> None:
        pass

    def give_up(self, run: Run) -> list[Turn]:
        return []


class _Replayer:
    """A run's id is its job's row, so ties go to the earlier row."""

    def __init__(self, jobs: Sequence[HistoryJob], environment: Environment, expiry: bool) -> None:
        self.outcomes: dict[int, ReplayOutcome] = {}
        self._jobs = jobs
        self._expiry = expiry
        self._queue = EnvironmentQueue(environment, Estimates(), _NoTurns())
        self._now = -NEVER
        self._arrivals = [(job.submitted_at, row) for row, job in enumerate(jobs)]
        self._arrivals.append((NEVER, -1))
        self._arrivals.sort(reverse=True)
        self._ends = [(NEVER, -1)]  # a heap

    def step(self) -> None:
        """Go to the next instant at which anything happens, and do as a live pass does."""
        queue, arrivals, ends = self._queue, self._arrivals, self._ends
        now = max(min(ends[0][0], arrivals[-1][0], queue.next_at(self._now)), self._now)
        if now == NEVER:
            raise ValueError("some jobs can never start: there is no slot that they may take")
        self._now = now
        while ends[0][0] <= now:
            self._end(queue.running[heapq.heappop(ends)[1]])
        for site, _ in queue.usage.review(now):
            if queue.usage.is_spent(site, now):
                for run in list(queue.waiting.get(site, {}).values()):
                    self._drop(run, Status.CANCELLED, Reason.DAILY_LIMIT)
        for run in queue.advance(now):
            if self._expiry:
                self._drop(run, Status.CANCELLED, Reason.EXPIRED)
        while arrivals[-1][0] <= now:
            self._arrive(arrivals.pop()[1])
        while chosen := queue.choose(now):
            if queue.is_past_ceiling(chosen):
                self._drop(chosen, Status.FAILED, Reason.START_FAILED)
            else:
                self._start(chosen)

    def _arrive(self, row: int) -> None:
        job, now = self._jobs[row], self._now
        run = Run(
            row,
            f"{job.site}/{len(job.site)}/{job.task}",  # either may hold a slash of its own
            job.site,
            job.kind,
            self._queue.environment.name,
            Trigger.MANUAL if job.run_now else Trigger.SCHEDULE,
            now,
            arrived_at=now,
            run_now_at=now if job.run_now else None,
            priority=job.priority,
            incremental=job.incremental,
            waiting_since=now,
        )
        if self._queue.usage.is_spent(job.site, now):
            self._drop(run, Status.CANCELLED, Reason.DAILY_LIMIT)
        else:
            self._queue.enqueue(run, now)

    def _start(self, run: Run) -> None:
        run.started_at = self._now
        self._queue.occupy(run)
        if self._queue.environment.limits.of(run.site).daily_hours is not None:
            self._queue.usage.start_meter(run, self._now)  # no other site's hours are ever read
        heapq.heappush(self._ends, (self._now + self._jobs[run.id].duration_s, run.id))

    def _end(self, run: Run) -> None:
        job, now = self._jobs[run.id], self._now
        self._queue.usage.stop_meter(run, now)
        if job.succeeded:
            self._queue.learn(run, job.duration_s, now)
            self.outcomes[run.id] = ReplayOutcome(run.started_at, now, Status.SUCCEEDED, None)
        else:
            self.outcomes[run.id] = ReplayOutcome(run.started_at, now, Status.FAILED, Reason.ERROR)
        self._queue.release(run)

    def _drop(self, run: Run, status: Status, reason: Reason) -> None:
        self._queue.withdraw(run)
        self.outcomes[run.id] = ReplayOutcome(None, self._now, status, reason)
