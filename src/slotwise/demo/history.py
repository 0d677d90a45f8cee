"""Makes the demo's history, which ends while a burst of triggered runs is still queued."""

from collections import deque
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from random import Random

from slotwise.config.environments.tableau import tableau_environments
from slotwise.config.keys import Documents
from slotwise.config.resolve import resolve
from slotwise.core import requests
from slotwise.core.board import Board
from slotwise.core.lifecycle import loads, refreshes
from slotwise.core.lifecycle.slowing import WARNING_S, SlowingReview
from slotwise.core.lifecycle.source_use import learn_connections
from slotwise.core.model.clock import DAY, HOUR, MINUTE, NEVER, Instant
from slotwise.core.model.hosts import Connections
from slotwise.core.model.loads import Report, Reporter
from slotwise.core.model.runs import Run
from slotwise.core.model.state import Changes, StoredState
from slotwise.core.model.status import Trigger
from slotwise.demo import pipelines
from slotwise.demo.content import BOARD_PACK_TASKS, DemoContent
from slotwise.demo.external_jobs import past_jobs
from slotwise.demo.readings import Readings
from slotwise.demo.sample import BROKEN_ERROR, BROKEN_TASK, ON_LOADS_SITE, host_of
from slotwise.replay.estate import Estate
from slotwise.replay.simulator import Simulator
from slotwise.standin import Plan, StandIn
from slotwise.standin.estate import Content
from slotwise.store import definitions, stored_state
from slotwise.store.cluster import lease
from slotwise.store.db.database import Database

_DAYS = 30
_WEEK_AGO_S = 7 * DAY
# Frequent work begins late, or the history would take long to make. An extract's full refresh
# begins with its incremental one, which would otherwise seem to have been behind since then.
_BEGINS_AGO_S = {"hourly": _WEEK_AGO_S, "sunday": _WEEK_AGO_S, "live": pipelines.QUICK_FOR_S}
# When use is counted: as the owners are warned, as the rule takes effect, and lately.
_COUNTS_AGO_S = (_WEEK_AGO_S, _WEEK_AGO_S - WARNING_S, 5 * HOUR)
_RUSH_AGO_S = 25 * MINUTE
_RUSH_TASKS = 90
_LONG_RUNS_AGO_S = 12 * MINUTE
_LONG_RUN_S = 35 * MINUTE
_SITES_WITH_LONG_RUNS = ("finance", "operations", "marketing")
_BROKEN_FOR_S = 0.5 * HOUR
_FAILING_SHARE = 0.01
_TRANSIENT_ERRORS = (
    "The connection to warehouse.example.com was reset.",
    "Deadlock found when trying to get a lock; the query was cancelled.",
    "Another session holds an exclusive lock on the table.",
)


class _RecordingBoard(Board):
    """Keeps what freshness needs, as the engine does before each commit."""

    def take_changes(self) -> Changes:
        refreshes.note_changes(self)
        return super().take_changes()


class DemoHistory:
    """Runs the real scheduling rules in virtual time, and stores the runs that result."""

    def __init__(self, sample: Estate, documents: Documents, now: Instant) -> None:
        self._sample = sample
        self._documents = documents
        self._now = now
        self._random = Random(1)
        start = now - _DAYS * DAY
        self._changes = Changes(ended_jobs=list(past_jobs(now - _WEEK_AGO_S, now)))
        self._reports = deque(pipelines.reports(now, start, now))
        self._board = board = _RecordingBoard(resolve(documents), StoredState(), start)
        for name in (*board.setup.tasks, *board.setup.chains):
            board.change_task(name)  # so that it fires from this time on
        for task in board.setup.tasks.values():
            if task.schedule in _BEGINS_AGO_S:
                board.change_task(task.name).cursor = now - _BEGINS_AGO_S[task.schedule]
        self._simulator = Simulator(board, self._duration_s, self._error_of)

    def learn_connections(self, contents: Mapping[str, Content]) -> None:
        """Know from the start what a real installation would have read from Tableau by now."""
        found = {}
        for task in self._board.setup.tasks.values():
            content, hosts = contents[task.name], (host_of(task.site),)
            found[task.name] = Connections(
                hosts, task.target or "", content.id, content.name, self._now
            )
        learn_connections(self._board, found)

    def play(self, content: DemoContent, database: Database) -> None:
        [spec] = tableau_environments(self._documents).values()
        slowing = SlowingReview(self._board)
        with closing(Readings(self._board, database, spec)) as readings:
            readings.learn_inputs()
            for ago_s in _COUNTS_AGO_S:
                self._play_until(self._now - ago_s)
                content.use(self._board.now)
                readings.learn_sites()
                slowing.review()
                self._step(self._board.now)
            self._play_rush()
            readings.learn_inputs()  # or they would be too old to trust
        self._step(self._now)

    def submit_running_jobs(self, tableau: StandIn, contents: Mapping[str, Content]) -> None:
        """Give the stand-in the jobs that are running, for the live engine to adopt."""
        for run in self._board.active.values():
            assert run.attempt is not None
            left_s = self._simulator.ends_at[run.id] - self._now
            plan = Plan(left_s, self._error_of(run))
            job = tableau.submit(
                contents[run.name], plan, incremental=run.incremental, run_now=True
            )
            run.attempt.job_id = job.id

    def save(self, database: Database) -> None:
        term = lease.acquire(database, "demo", "demo")
        assert term is not None
        with lease.fenced(database, term, last_run_id=self._board.last_run_id) as transaction:
            definitions.save_documents(transaction, self._documents, 1)
            stored_state.save_changes(transaction, self._changes)

    def _play_rush(self) -> None:
        self._play_until(self._now - _RUSH_AGO_S)
        board = self._board
        tasks = (it for it in board.setup.tasks.values() if not board.is_slowed(it.name))
        nightly = [it for it in tasks if it.schedule == "nightly" and it.site != ON_LOADS_SITE]
        for task in self._random.sample(nightly, min(_RUSH_TASKS, len(nightly))):
            requests.start(self._board, task, Trigger.API, "warehouse")
        self._step(self._board.now)
        self._play_until(self._now - _LONG_RUNS_AGO_S)
        self._start_long_runs()
        self._play_until(self._now)

    def _start_long_runs(self) -> None:
        """Start a few long runs. In a rush short work goes first, so little would last."""
        usual_s = self._sample.usual_s
        by_length = sorted(usual_s, key=lambda name: abs(usual_s[name] - _LONG_RUN_S))
        nearest_of_site = {name.partition("/")[0]: name for name in reversed(by_length)}
        for site in _SITES_WITH_LONG_RUNS:
            task = self._board.setup.tasks[nearest_of_site[site]]
            requests.start(self._board, task, Trigger.MANUAL, f"{site}-bi@example.com")
        self._step(self._board.now)

    def _play_until(self, end: Instant) -> None:
        while (at := min(self._simulator.next_at(), self._next_report_at())) < end:
            self._step(at)
        self._step(end)

    def _next_report_at(self) -> Instant:
        return self._reports[0][0] if self._reports else NEVER

    def _record(self, report: Report) -> None:
        loads.record(self._board, report, Reporter(pipelines.REPORTER))

    def _step(self, at: Instant) -> None:
        due = []
        while self._next_report_at() <= at:
            due.append(partial(self._record, self._reports.popleft()[1]))
        changes, kept = self._simulator.step(at, requests=due), self._changes
        assert changes is not None
        kept.runs |= changes.runs
        kept.tasks |= changes.tasks
        kept.sources |= changes.sources
        kept.tables |= changes.tables
        kept.environments |= changes.environments
        kept.content |= changes.content
        kept.refreshes += changes.refreshes
        kept.loads += changes.loads
        kept.durations |= changes.durations
        for bucket, seconds in changes.usage_s.items():
            kept.usage_s[bucket] = kept.usage_s.get(bucket, 0.0) + seconds

    def _duration_s(self, run: Run) -> float:
        return self._sample.takes_s(run.name, run.queued_at)

    def _error_of(self, run: Run) -> str | None:
        if run.name == BROKEN_TASK and run.queued_at > self._now - _BROKEN_FOR_S:
            return BROKEN_ERROR
        if run.name in BOARD_PACK_TASKS:  # it is to be behind, and never failing
            return None
        fails = self._random.random() < _FAILING_SHARE
        return self._random.choice(_TRANSIENT_ERRORS) if fails else None
