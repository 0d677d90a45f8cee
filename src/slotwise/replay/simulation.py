"""Drives the live `Pool` through a history. The rules are the pool's; only the clock is here."""

import heapq
from collections.abc import Callable, Sequence

from slotwise.core.clock import NEVER
from slotwise.core.estimates import Estimates
from slotwise.core.pool import Pool
from slotwise.core.runs import Reason, Run, Status, Trigger
from slotwise.core.setup import Environment
from slotwise.core.turns import Turn, Turns
from slotwise.replay.jobs import Job, Outcome

PROGRESS_EVERY = 2000


def simulate(
    jobs: Sequence[Job],
    environment: Environment,
    *,
    expiry: bool = True,
    progress: Callable[[int], None] | None = None,
) -> list[Outcome]:
    """Each job's outcome, in the order given. `progress` is told how many have one so far."""
    rows = sorted(range(len(jobs)), key=lambda row: jobs[row].turn)
    simulation = _Simulation([jobs[row] for row in rows], environment, expiry)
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


class _Simulation:
    """A run's id is its job's row, so ties go to the earlier row."""

    def __init__(self, jobs: Sequence[Job], environment: Environment, expiry: bool) -> None:
        self.outcomes: dict[int, Outcome] = {}
        self._jobs = jobs
        self._expiry = expiry
        self._pool = Pool(environment, Estimates(), _NoTurns())
        self._now = -NEVER
        self._arrivals = [(job.submitted_at, row) for row, job in enumerate(jobs)]
        self._arrivals.append((NEVER, -1))
        self._arrivals.sort(reverse=True)
        self._ends = [(NEVER, -1)]  # a heap

    def step(self) -> None:
        """Go to the next instant at which anything happens, and do as a live pass does."""
        pool, arrivals, ends = self._pool, self._arrivals, self._ends
        now = max(min(ends[0][0], arrivals[-1][0], pool.next_at(self._now)), self._now)
        if now == NEVER:
            raise ValueError("some jobs can never start: there is no slot that they may take")
        self._now = now
        while ends[0][0] <= now:
            self._end(pool.running[heapq.heappop(ends)[1]])
        for site, _ in pool.usage.review(now):
            if pool.usage.is_spent(site, now):
                for run in list(pool.waiting.get(site, {}).values()):
                    self._drop(run, Status.CANCELLED, Reason.DAILY_LIMIT)
        for run in pool.advance(now):
            if self._expiry:
                self._drop(run, Status.CANCELLED, Reason.EXPIRED)
        while arrivals[-1][0] <= now:
            self._arrive(arrivals.pop()[1])
        while chosen := pool.choose(now):
            if pool.is_past_ceiling(chosen):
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
            self._pool.environment.name,
            Trigger.MANUAL if job.run_now else Trigger.SCHEDULE,
            now,
            arrived_at=now,
            run_now_at=now if job.run_now else None,
            priority=job.priority,
            incremental=job.incremental,
            waiting_since=now,
        )
        if self._pool.usage.is_spent(job.site, now):
            self._drop(run, Status.CANCELLED, Reason.DAILY_LIMIT)
        else:
            self._pool.enqueue(run, now)

    def _start(self, run: Run) -> None:
        run.started_at = self._now
        self._pool.occupy(run)
        if self._pool.environment.limits.of(run.site).daily_hours is not None:
            self._pool.usage.start_meter(run, self._now)  # no other site's hours are ever read
        heapq.heappush(self._ends, (self._now + self._jobs[run.id].duration_s, run.id))

    def _end(self, run: Run) -> None:
        job, now = self._jobs[run.id], self._now
        self._pool.usage.stop_meter(run, now)
        if job.succeeded:
            self._pool.learn(run, job.duration_s, now)
            self.outcomes[run.id] = Outcome(run.started_at, now, Status.SUCCEEDED, None)
        else:
            self.outcomes[run.id] = Outcome(run.started_at, now, Status.FAILED, Reason.ERROR)
        self._pool.release(run)

    def _drop(self, run: Run, status: Status, reason: Reason) -> None:
        self._pool.withdraw(run)
        self.outcomes[run.id] = Outcome(None, self._now, status, reason)
