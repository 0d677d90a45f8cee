"""Runs a history of jobs through the live queue, in virtual time."""

import heapq
from collections.abc import Callable, Iterable, Mapping, Sequence

from slotwise.core import scheduler
from slotwise.core.board import Board
from slotwise.core.constraints import CONSTRAINTS
from slotwise.core.constraints.locks import TaskLock
from slotwise.core.lifecycle import waiting
from slotwise.core.model.blockers import Blocker
from slotwise.core.model.clock import DAY, NEVER, Instant
from slotwise.core.model.runs import AttemptRecord, Run
from slotwise.core.model.setup import Environment, Setup, Source
from slotwise.core.model.state import StoredState
from slotwise.core.model.status import Reason, Status, Trigger
from slotwise.core.queue.environment_queue import Stage
from slotwise.replay.jobs import HistoryJob, ReplayOutcome

PROGRESS_EVERY = 2000
_LONGEST_STANDSTILL_S = 3650 * DAY

# Two jobs of one task did run side by side if the history says so.
_CONSTRAINTS = [constraint for constraint in CONSTRAINTS if constraint is not TaskLock]


def simulate(
    jobs: Sequence[HistoryJob],
    environment: Environment,
    *,
    sources: Iterable[Source] = (),
    expiry: bool = True,
    progress: Callable[[int], None] | None = None,
) -> list[ReplayOutcome]:
    """Each job's outcome, in the order given. `progress` is told how many have one so far."""
    rows = sorted(range(len(jobs)), key=lambda row: jobs[row].tie_break)
    setup = Setup({environment.name: environment}, sources={it.name: it for it in sources})
    simulation = _Replayer([jobs[row] for row in rows], setup, expiry)
    reported = 0
    while len(simulation.outcomes) < len(jobs):
        simulation.step()
        if progress and len(simulation.outcomes) >= min(reported + PROGRESS_EVERY, len(jobs)):
            reported = len(simulation.outcomes)
            progress(reported)
    return [simulation.outcomes[at] for at in sorted(range(len(jobs)), key=rows.__getitem__)]


class _Replayer:
    """Makes the scheduler's own passes over a board that has one environment and no tasks."""

    def __init__(self, jobs: Sequence[HistoryJob], setup: Setup, expiry: bool) -> None:
        self._board = Board(setup, StoredState(), -NEVER, _CONSTRAINTS)
        [self._queue] = self._board.queues.values()
        self._rows = Rows(self._board, dict(enumerate(jobs)), expiry=expiry)
        self.outcomes = self._rows.outcomes
        self._has_closures = any(it.closed for it in setup.sources.values())
        self._busy_until = self._board.now
        if jobs:
            self._busy_until = self._board.now = self._rows.next_at()

    def step(self) -> None:
        """Go to the next instant at which anything happens, and make a pass."""
        board, rows = self._board, self._rows
        at = min(rows.next_at(), self._queue.next_at())
        board.now = max(self._unless_stuck(at) if self._has_closures else at, board.now)
        if board.now == NEVER:
            raise ValueError("some jobs can never start: there is no slot that they may take")
        rows.end_due()
        scheduler.make_pass(board, self._add_runs, rows.start, rows.obey)

    def _unless_stuck(self, at: Instant) -> Instant:
        """A waiting run's closures recur for ever, even if it can never start."""
        if (next_of_jobs := self._rows.next_at()) != NEVER:
            self._busy_until = next_of_jobs
        return at if at < self._busy_until + _LONGEST_STANDSTILL_S else NEVER

    def _add_runs(self) -> bool:
        self._rows.add_due()
        return True


class Rows:
    """Plays rows of a history on a board that has one environment.

    Every row is a job that happened, so it goes straight into the queue and is never coalesced.
    A run's id is its job's key, so ties go to the lower key. A job that fails says nothing of its
    sources, so none is ever down.
    """

    def __init__(self, board: Board, jobs: Mapping[int, HistoryJob], *, expiry: bool) -> None:
        self.outcomes: dict[int, ReplayOutcome] = {}
        self._board = board
        [self._queue] = board.queues.values()
        self._jobs = jobs
        self._expiry = expiry
        self._arrivals = [(job.submitted_at, row) for row, job in jobs.items()]
        self._arrivals.append((NEVER, -1))
        self._arrivals.sort(reverse=True)
        self._ends = [(NEVER, -1)]  # a heap

    def next_at(self) -> Instant:
        return min(self._ends[0][0], self._arrivals[-1][0])

    def end_due(self) -> None:
        while self._ends[0][0] <= self._board.now:
            self._finish(self._queue.running[heapq.heappop(self._ends)[1]])

    def add_due(self) -> None:
        board, queue = self._board, self._queue
        while self._arrivals[-1][0] <= board.now:
            run = self._new_run(self._arrivals.pop()[1])
            if blocker := board.constraints.check(Stage.PLACEMENT, run, queue):
                self.obey(board, run, blocker)
            else:
                queue.enqueue(run, board.now)

    def _new_run(self, row: int) -> Run:
        job, now = self._jobs[row], self._board.now
        return Run(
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
            sources=job.sources,
        )

    def start(self, run: Run) -> None:
        now, queue = self._board.now, self._queue
        run.started_at = now
        run.attempt = AttemptRecord(str(run.id), now, began_at=now)
        queue.occupy(run)
        if queue.environment.limits.of(run.site).daily_hours is not None:
            queue.usage.start_meter(run, now)  # no other site's hours are ever read
        heapq.heappush(self._ends, (now + self._jobs[run.id].duration_s, run.id))

    def _finish(self, run: Run) -> None:
        job, now = self._jobs[run.id], self._board.now
        self._queue.usage.stop_meter(run, now)
        if job.succeeded:
            self._queue.learn(run, job.duration_s, now)
            self.outcomes[run.id] = ReplayOutcome(run.started_at, now, Status.SUCCEEDED, None)
        else:
            self.outcomes[run.id] = ReplayOutcome(run.started_at, now, Status.FAILED, Reason.ERROR)
        self._queue.release(run)

    def obey(self, board: Board, run: Run, blocker: Blocker) -> None:
        if not blocker.ends_run:
            waiting.stop_counting_wait(run, board.now)
            run.waiting_since = blocker.until
            if blocker.until is None:
                self._queue.set_aside(run)
            else:
                self._queue.enqueue(run, board.now)
        elif self._expiry or blocker.reason is not Reason.EXPIRED:
            self._queue.withdraw(run)
            self.outcomes[run.id] = ReplayOutcome(None, board.now, blocker.status, blocker.reason)
