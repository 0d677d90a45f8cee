"""Runs a whole board in virtual time, and plays the part of its environments."""

import heapq
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import count

from slotwise.core import scheduler
from slotwise.core.board import Board
from slotwise.core.lifecycle import attempts, firing, surveys, waiting
from slotwise.core.model.blockers import Blocker
from slotwise.core.model.clock import NEVER, Instant
from slotwise.core.model.jobs import JobState, JobStatus, RemoteJob
from slotwise.core.model.runs import Run
from slotwise.core.model.state import Changes, TaskState
from slotwise.core.queue.environment_queue import EnvironmentQueue

OVERRUN_SHARE = 0.5  # a job past its estimate is expected to need this much of its time again
_FIRING_BATCH = 50


def expected_end(began_at: Instant, takes_s: float, now: Instant) -> Instant:
    """When a job is expected to end. One that is past its estimate still gets more time."""
    end = began_at + takes_s
    return end if end >= now else now + (now - began_at) * OVERRUN_SHARE


def only_connections(states: Iterable[TaskState], start: Instant) -> dict[str, TaskState]:
    """Tasks' states for a board that begins afresh at `start`, but knows what uses each source."""
    return {
        it.name: TaskState(it.name, it.site, start, connections=it.connections)
        for it in states
        if it.connections
    }


class Simulator:
    """Makes passes as the engine would. It changes the board, so give it a copy of its own.

    No source goes down or comes back in it, since nothing here could say how a trial would go.
    """

    def __init__(
        self,
        board: Board,
        takes_s: Callable[[Run], float],
        error_of: Callable[[Run], str | None] = lambda _run: None,
    ) -> None:
        self.board = board
        self.ends_at: dict[int, Instant] = {}  # of the jobs that have begun, by run
        self._takes_s = takes_s
        self._error_of = error_of
        self._attempts = count()
        self._ends: list[tuple[Instant, int, Run]] = []  # a heap
        self._order = count()
        self._pending: list[Run] = []  # sent, and in the environment's own queue
        self._external: dict[str, _ExternalJobSimulator] = {}
        for source in board.source_states():
            source.trial = source.next_trial_at = None
        scheduler.take_over(board, None)
        for name, queue in board.queues.items():
            if board.environment_state(name).down_since is not None:
                continue  # nobody knows when it answers again, so nothing there ends
            if queue.external_jobs.running or queue.external_jobs.pending:
                self._external[name] = _ExternalJobSimulator(board, queue)
            for run in list(queue.running.values()):
                if run.attempt and (run.attempt.began_at is not None or run.attempt.stop):
                    self._begin(run)
                else:
                    self._pending.append(run)

    def next_at(self) -> Instant:
        own_end = self._ends[0][0] if self._ends else NEVER
        others_ends = (external.next_at() for external in self._external.values())
        return max(min(own_end, scheduler.next_at(self.board), *others_ends), self.board.now)

    def add_external_job(self, environment: str, site: str, job: RemoteJob, takes_s: float) -> None:
        """Have someone else queue a job, which the next pass finds."""
        if environment not in self._external:
            queue = self.board.queues[environment]
            self._external[environment] = _ExternalJobSimulator(self.board, queue)
        self._external[environment].add(site, job, takes_s)

    def step(
        self,
        now: Instant,
        may_go_on: Callable[[], bool] = lambda: True,
        requests: Iterable[Callable[[], None]] = (),
    ) -> Changes | None:
        """Make one pass, in which each of `requests` is called to add its run.

        If `may_go_on` breaks the pass off, it returns None and the board is spoilt.
        """
        board = self.board
        board.now = now
        while self._ends and self._ends[0][0] <= now:
            self._end(heapq.heappop(self._ends)[2])
        board.failed_attempts.clear()  # or they would count against their sources
        for external in self._external.values():
            external.end_due()
        self._begin_pending()
        for external in self._external.values():
            external.take_free_slots()
        if not scheduler.make_pass(
            board, partial(self._add_runs, may_go_on, requests), self._start, self._obey
        ):
            return None
        self._begin_pending()
        return board.take_changes()

    def _add_runs(
        self, may_go_on: Callable[[], bool], requests: Iterable[Callable[[], None]]
    ) -> bool:
        for request in requests:
            if not may_go_on():
                return False
            request()
        while may_go_on():
            if firing.next_at(self.board) > self.board.now:
                return True
            firing.fire_due(self.board, _FIRING_BATCH)
            scheduler.follow_up(self.board)
        return False

    def _start(self, run: Run) -> None:
        attempts.begin(self.board, run, f"{next(self._attempts)}-{run.id}")
        self._pending.append(run)

    def _obey(self, board: Board, run: Run, blocker: Blocker) -> None:
        waiting.obey(board, run, blocker)

    def _begin_pending(self) -> None:
        """Begin the runs that were sent. One sent ahead of external jobs waits for a free slot."""
        sent, self._pending = self._pending, []
        for run in sent:
            if self.board.active.get(run.name) is not run:
                continue
            queue = self.board.queue_of(run)
            if (
                queue.free_slots() >= 0
                or not queue.external_jobs.running
                or queue.is_immediate(run)
            ):
                self._begin(run)
            else:
                self._pending.append(run)

    def _begin(self, run: Run) -> None:
        attempt, now = run.attempt, self.board.now
        assert attempt is not None
        attempts.observe(self.board, run, JobStatus(attempt.id, JobState.RUNNING))
        end = expected_end(attempt.began_at or now, self._takes_s(run), now)
        if attempt.stop:
            end = now
        elif attempt.timeout_s is not None:
            end = max(min(end, attempt.sent_at + attempt.timeout_s), now)
        self.ends_at[run.id] = end
        heapq.heappush(self._ends, (end, next(self._order), run))

    def _end(self, run: Run) -> None:
        board, attempt = self.board, run.attempt
        del self.ends_at[run.id]
        if attempt is None or attempt.id not in board.by_attempt:
            return
        if attempt.timeout_s is not None and attempt.sent_at + attempt.timeout_s <= board.now:
            attempts.time_out(board, run)
        if attempt.id in board.by_attempt:
            error = self._error_of(run) or ""
            outcome = JobState.FAILED if error else JobState.SUCCEEDED
            state = JobState.CANCELLED if attempt.stop else outcome
            attempts.observe(board, run, JobStatus(attempt.id, state, detail=error))


class _ExternalJobSimulator:
    """Runs one environment's external jobs. By default each takes as long as a new task."""

    def __init__(self, board: Board, queue: EnvironmentQueue) -> None:
        self._board = board
        self._queue = queue
        self._ends: list[tuple[Instant, str, str]] = []  # a heap; with the site and the job's id
        self._jobs: dict[str, dict[str, RemoteJob]] = {}
        self._pending: list[tuple[int, Instant, str, str]] = []  # a heap, best first
        self._takes_s: dict[str, float] = {}  # by job
        for site, jobs in board.environment_state(queue.environment.name).outside_jobs.items():
            self._jobs[site] = {job.id: job for job in jobs}
            for job in jobs:
                if job.began_at is None:
                    heapq.heappush(self._pending, (job.priority, job.created_at, site, job.id))
                else:
                    self._expect_end(site, job.id, job.began_at)

    def next_at(self) -> Instant:
        return self._ends[0][0] if self._ends else NEVER

    def add(self, site: str, job: RemoteJob, takes_s: float) -> None:
        self._jobs.setdefault(site, {})[job.id] = replace(job, began_at=None)
        self._takes_s[job.id] = takes_s
        heapq.heappush(self._pending, (job.priority, job.created_at, site, job.id))
        self._report(site)

    def end_due(self) -> None:
        while self.next_at() <= self._board.now:
            _, site, job_id = heapq.heappop(self._ends)
            del self._jobs[site][job_id]
            self._report(site)

    def take_free_slots(self) -> None:
        now = self._board.now
        while self._pending and self._queue.free_slots() > 0:
            _, _, site, job_id = heapq.heappop(self._pending)
            self._jobs[site][job_id] = replace(self._jobs[site][job_id], began_at=now)
            self._expect_end(site, job_id, now)
            self._report(site)

    def _expect_end(self, site: str, job_id: str, began_at: Instant) -> None:
        guess_s = self._queue.estimates.expected_s(f"{site}/", site)  # as a task never seen
        takes_s = self._takes_s.pop(job_id, guess_s)
        heapq.heappush(self._ends, (expected_end(began_at, takes_s, self._board.now), site, job_id))

    def _report(self, site: str) -> None:
        surveys.update_site(self._board, self._queue, site, list(self._jobs[site].values()))
