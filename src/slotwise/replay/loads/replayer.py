"""Runs tasks on their loads through the live core, in the same slots as a history's other rows."""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from math import nextafter

from slotwise.core.board import Board
from slotwise.core.constraints import CONSTRAINTS
from slotwise.core.constraints.locks import TaskLock
from slotwise.core.input_map import lineage_target
from slotwise.core.lifecycle import firing, loads
from slotwise.core.model.blockers import Blocker
from slotwise.core.model.clock import DAY, MINUTE, NEVER, Instant
from slotwise.core.model.lineage import Lineage
from slotwise.core.model.loads import Load, Report, Reporter
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Environment
from slotwise.core.model.state import StoredState, TaskState
from slotwise.core.model.status import ENDED, Reason, Trigger
from slotwise.core.model.tables import TableIndex, table_key
from slotwise.core.queue.environment_queue import EnvironmentQueue
from slotwise.core.readiness import readiness_of
from slotwise.replay.history.loads import PastLoad
from slotwise.replay.jobs import HistoryJob, ReplayOutcome
from slotwise.replay.loads.selection import Selection
from slotwise.replay.replayer import Rows
from slotwise.replay.simulator import Simulator

SAME_LOAD_WITHIN_S = MINUTE
LONGEST_TAIL_S = 35 * DAY  # after the last row or load; enough for a monthly schedule to fire


@dataclass(frozen=True, slots=True)
class ReplayedRun:
    task: str | None  # set for a task of the selection
    job: HistoryJob  # its row; for a run on loads, one that is made from the row that it is like
    outcome: ReplayOutcome


def loads_to_report(
    past: Sequence[PastLoad], selection: Selection, jobs: Sequence[HistoryJob]
) -> list[PastLoad]:
    """The loads that some task reads, apart from those that a row makes again by its `writes`."""
    keys = (key for inputs in selection.inputs.values() for it in inputs for key in it.tables)
    read = TableIndex((key, key) for key in set(keys))
    written: TableIndex[list[Instant]] = TableIndex()
    for name, task in selection.setup.tasks.items():
        rows = (jobs[row] for row in selection.rows[name])
        ends = sorted((it.started_at or it.submitted_at) + it.duration_s for it in rows)
        for table in task.writes:
            written.add(table_key(table), ends)

    def is_wanted(load: PastLoad) -> bool:
        key, span = table_key(load.table), SAME_LOAD_WITHIN_S
        return bool(read.find(key)) and not any(
            bisect_left(ends, load.at - span) < bisect_right(ends, load.at + span)
            for ends in written.find(key)
        )

    return list(filter(is_wanted, past))


def simulate(
    jobs: Sequence[HistoryJob],
    past: Sequence[PastLoad],
    selection: Selection,
    environment: Environment,
    *,
    expiry: bool = True,
    progress: Callable[[float], None] = lambda share: None,
) -> list[ReplayedRun]:
    """Every run, in order of arrival. `progress` is told what share of the time has passed."""
    replayer = _Replayer(jobs, past, selection, environment, expiry)
    board = replayer.board
    start, end = board.now, max(it.submitted_at for it in jobs)
    end = max(end, past[-1].at) if past else end
    shown_at = start
    while (at := replayer.next_at()) < end + LONGEST_TAIL_S:
        if at > end and not replayer.is_owed(end):
            break
        replayer.advance(at)
        if shown_at + DAY < at <= end:
            shown_at = at
            progress((at - start) / (end - start))
    return sorted(replayer.runs(), key=lambda it: it.job.submitted_at)


class _LockOfTasks(TaskLock):
    """Leaves out the rows, two of which may overlap."""

    def on_start(self, run: Run, queue: EnvironmentQueue) -> None:
        if run.id in self.board.live:
            super().on_start(run, queue)


_CONSTRAINTS = [_LockOfTasks if it is TaskLock else it for it in CONSTRAINTS]


class _Replayer(Simulator):
    """A row of a task that is upstream asks for a live run, so that others can wait for it."""

    def __init__(
        self,
        jobs: Sequence[HistoryJob],
        past: Sequence[PastLoad],
        selection: Selection,
        environment: Environment,
        expiry: bool,
    ) -> None:
        self._jobs, self._expiry = jobs, expiry
        start = min(job.submitted_at for job in jobs)
        board = _new_board(selection, environment, start, last_run_id=len(jobs))
        super().__init__(board, lambda run: self._job_of(run).duration_s, self._error_of_row)
        self._others = _other_rows(jobs, selection)
        self._rows = Rows(board, dict(enumerate(self._others)), expiry=expiry)
        self._successes = {
            name: [jobs[row] for row in selection.rows[name] if jobs[row].succeeded]
            for name in selection.inputs
        }
        self._requests = deque(sorted(self._plan(past, selection, start), key=lambda it: it[0]))
        self._asked_for: dict[int, HistoryJob] = {}  # by run
        self._ended: dict[int, Run] = {}
        # A server knows how long its tasks take, from the time when they ran by the clock.
        for name, successes in self._successes.items():
            task = board.setup.tasks[name]
            board.queues[environment.name].learn(task, successes[0].duration_s, start)

    def next_at(self) -> Instant:
        next_request = self._requests[0][0] if self._requests else NEVER
        return max(min(super().next_at(), self._rows.next_at(), next_request), self.board.now)

    def advance(self, now: Instant) -> None:
        self.board.now = now
        self._rows.end_due()
        due = [self._rows.add_due]
        while self._requests and self._requests[0][0] <= now:
            due.append(self._requests.popleft()[1])
        changes = self.step(now, requests=due)
        assert changes is not None
        self._ended |= {run.id: run for run in changes.runs.values() if run.status in ENDED}

    def is_owed(self, end: Instant) -> bool:
        """Whether work from before `end` is unfinished, or a task has loads to run on."""
        board = self.board
        if len(self._rows.outcomes) < len(self._others):
            return True
        for run in board.live.values():
            if run.queued_at <= end and (run.attempt or run.waiting_since is not None):
                return True
        all_ready = (readiness_of(board, name) for name in self._successes)
        return any(it and it.has_loads and not it.failed for it in all_ready)

    def runs(self) -> Iterator[ReplayedRun]:
        for run_id, outcome in sorted(self._rows.outcomes.items()):
            yield ReplayedRun(None, self._others[run_id], outcome)
        for _, run in sorted(self._ended.items()):
            job = replace(self._job_of(run), site=run.site)
            if run.id not in self._asked_for:
                job = replace(job, submitted_at=run.queued_at, started_at=None)
            assert run.ended_at is not None
            outcome = ReplayOutcome(run.started_at, run.ended_at, run.status, run.reason)
            yield ReplayedRun(run.name, job, outcome)

    def _plan(
        self, past: Sequence[PastLoad], selection: Selection, start: Instant
    ) -> Iterator[tuple[Instant, Callable[[], None]]]:
        """Loads from before the start are heard of then, as no task has had them yet."""
        for at, together in groupby(past, key=lambda it: max(it.at, start)):
            latest = {it.table: Load(it.table, at=it.at) for it in together}
            yield at, partial(self._report, Report(tuple(latest.values())))
        for name, rows in selection.rows.items():
            if name not in selection.inputs:
                for job in (self._jobs[row] for row in rows):
                    yield job.submitted_at, partial(self._ask_for, name, job)

    def _report(self, report: Report) -> None:
        loads.record(self.board, report, Reporter())

    def _ask_for(self, name: str, job: HistoryJob) -> None:
        task = self.board.setup.tasks[name]
        run = self.board.new_run(task, Trigger.MANUAL if job.run_now else Trigger.SCHEDULE)
        self._asked_for[run.id] = job
        firing.submit(self.board, run, task)

    def _job_of(self, run: Run) -> HistoryJob:
        """A run on loads is like its task's latest success in the history, or else its first."""
        if run.id in self._asked_for:
            return self._asked_for[run.id]
        successes = self._successes[run.name]
        at = run.queued_at if run.started_at is None else run.started_at
        return successes[max(bisect_right(successes, at, key=lambda it: it.submitted_at) - 1, 0)]

    def _error_of_row(self, run: Run) -> str | None:
        return None if self._job_of(run).succeeded else "It failed in the history."

    def _start(self, run: Run) -> None:
        (super()._start if run.id in self.board.live else self._rows.start)(run)

    def _obey(self, board: Board, run: Run, blocker: Blocker) -> None:
        if run.id not in board.live:
            self._rows.obey(board, run, blocker)
        elif self._expiry or blocker.reason is not Reason.EXPIRED:
            super()._obey(board, run, blocker)


def _other_rows(jobs: Sequence[HistoryJob], selection: Selection) -> list[HistoryJob]:
    """A site takes its name in the set-up, or its rows and its tasks would each have its limits."""
    tasks = selection.setup.tasks
    taken = {row: tasks[name].site for name, rows in selection.rows.items() for row in rows}
    sites = {jobs[row].site: site for row, site in taken.items()}
    others = (job for row, job in enumerate(jobs) if row not in taken)
    renamed = (replace(job, site=sites.get(job.site, job.site)) for job in others)
    return sorted(renamed, key=lambda job: job.tie_break)


def _new_board(
    selection: Selection, environment: Environment, start: Instant, last_run_id: int
) -> Board:
    """The set-up's inputs are taken to be all that there are, as if Tableau had named no others."""
    setup = selection.setup
    states = {
        name: TaskState(
            name, task.site, nextafter(start, 0), lineage=Lineage(lineage_target(task), start)
        )
        for name, task in setup.tasks.items()
    }
    running = replace(environment, enabled=True, watch_only=False)
    setup = replace(setup, environments={running.name: running})
    return Board(setup, StoredState(last_run_id, tasks=states), start, _CONSTRAINTS)
