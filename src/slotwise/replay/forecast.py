"""What is expected to happen: the live rules, run forward from the live state."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from slotwise.core.board import Board
from slotwise.core.explain import blocker_of
from slotwise.core.lifecycle import deadlines
from slotwise.core.model.clock import HOUR, Instant
from slotwise.core.model.notices import Cause
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Kind
from slotwise.core.model.state import Changes
from slotwise.core.model.status import ACTIVE, ENDED, UNTIL_SOMEONE_ACTS, Reason, Status
from slotwise.replay.as_if import not_cut_over
from slotwise.replay.simulator import Simulator

MAX_RUNS = 30_000  # made-up runs, beyond the live ones
RUN_ON_S = 12 * HOUR  # past its horizon, to see what becomes of the last runs
_LASTING = UNTIL_SOMEONE_ACTS | {Reason.SOURCE_CLOSED}  # the waits that a chain gives as its own


@dataclass(slots=True)
class ExpectedRun:
    """What is expected of one run. A time is None if it is not expected within the forecast."""

    id: int | None  # None for a run that is still to come
    name: str
    site: str
    kind: Kind
    environment: str | None
    owner: str | None
    chain: str | None
    queued_at: Instant
    ready_by: Instant | None
    status: Status = Status.QUEUED  # how it ends, or where it is left
    reason: Reason | None = None
    start: Instant | None = None
    next_start: Instant | None = None  # of a waiting run; later than `start` if it is a retry
    end: Instant | None = None
    is_done: bool = False  # its work is done, by it or by the run that it is coalesced into
    is_coalesced: bool = False  # so its times are another run's
    late: bool = False
    steps: list["ExpectedRun"] = field(default_factory=list)  # of a chain, those not yet ended

    @property
    def wait_s(self) -> float | None:
        return None if self.start is None else max(self.start - self.queued_at, 0.0)


class OutOfHours(NamedTuple):
    environment: str
    site: str
    at: Instant
    until: Instant  # the reset


@dataclass(frozen=True, slots=True)
class Forecast:
    made_at: Instant
    until: Instant  # short of the horizon, if there was too much to work out
    runs: Sequence[ExpectedRun]  # in order of arrival
    by_id: Mapping[int, ExpectedRun]
    out_of_hours: Sequence[OutOfHours]
    not_cut_over: Sequence[str]  # the imported tasks and chains that Tableau still fires


def forecast(
    board: Board,
    horizon_s: float,
    *,
    takes_s: Callable[[Run], float] | None = None,
    may_go_on: Callable[[], bool] = lambda: True,
    max_runs: int = MAX_RUNS,
) -> Forecast:
    """Predict starts and ends by running the rules forward. Changes the board, so pass a copy.

    `may_go_on` is asked between small pieces of work, and can cut the forecast short.
    """
    made_at, last_run_id = board.now, board.last_run_id + max_runs
    horizon = made_at + horizon_s
    recorder = _ForecastRecorder(board, horizon)
    simulator = Simulator(board, takes_s or estimator(board))
    now = known_until = made_at
    while now <= horizon or (recorder.unfinished and now <= horizon + RUN_ON_S):
        changes = simulator.step(now, lambda: board.last_run_id <= last_run_id and may_go_on())
        if changes is None:
            break
        recorder.record(changes)
        now = simulator.next_at()
        known_until = min(now, horizon + RUN_ON_S)
    runs = recorder.conclude(simulator.ends_at, known_until)
    by_id = {run.id: run for run in runs if run.id is not None}
    until = min(known_until, horizon)
    return Forecast(made_at, until, runs, by_id, recorder.out_of_hours, not_cut_over(board.setup))


def estimator(board: Board) -> Callable[[Run], float]:
    """Each task's expected duration. It is fixed, or the board would learn from made-up runs."""
    known_s: dict[str, float] = {}

    def takes_s(run: Run) -> float:
        if run.name not in known_s:
            known_s[run.name] = board.queue_of(run).estimates.expected_s(run.name, run.site)
        return known_s[run.name]

    return takes_s


class _ForecastRecorder:
    """Follows each run that is live now, or arrives before the horizon."""

    def __init__(self, board: Board, horizon: Instant) -> None:
        self.unfinished: set[int] = set()
        self.out_of_hours: list[OutOfHours] = []
        self._board = board
        self._horizon = horizon
        self._last_real_id = board.last_run_id
        self._runs: dict[int, Run] = {}
        self._expected: dict[int, ExpectedRun] = {}
        for name in board.queues:
            board.change_environment(name).hours_told.clear()  # so that the notices come again
        for run in board.live.values():
            self._follow(run)

    def record(self, changes: Changes) -> None:
        now = self._board.now
        for run in changes.runs.values():
            if run.id not in self._runs:
                self._follow(run)
            expected = self._expected.get(run.id)
            if run.status in ENDED:
                self.unfinished.discard(run.id)
            elif expected and run.attempt and expected.next_start is None:
                expected.next_start = run.attempt.sent_at
        for notice in changes.notices:
            if notice.cause is Cause.HOURS_USED and notice.environment and notice.site:
                reset = self._board.queues[notice.environment].usage.next_reset(now)
                self.out_of_hours.append(OutOfHours(notice.environment, notice.site, now, reset))

    def conclude(self, ends_at: Mapping[int, Instant], known_until: Instant) -> list[ExpectedRun]:
        for run_id, expected in self._expected.items():
            run = work = self._runs[run_id]
            while work.coalesced_into in self._runs:
                work = self._runs[work.coalesced_into]
            expected.status = run.status if work.did_work else work.status
            expected.is_coalesced = work is not run
            expected.reason = self._reason(work)
            expected.start, expected.is_done = work.started_at, work.did_work
            expected.next_start = expected.next_start or work.started_at
            if not (run.progress or work is not run or run.attempt or expected.is_done):
                expected.next_start = None  # a retry that never starts
            expected.end = work.ended_at or ends_at.get(work.id)
            if (ready_by := expected.ready_by) is not None:
                given_up = work.status in ENDED and not work.did_work
                is_past = expected.end > ready_by if expected.end else known_until > ready_by
                expected.late = given_up or is_past
        return list(self._expected.values())

    def _follow(self, run: Run) -> None:
        self._runs[run.id] = run
        parent = self._expected.get(run.parent_id or 0)
        if run.reason is Reason.WATCH_ONLY or (run.queued_at > self._horizon and parent is None):
            return
        self.unfinished.add(run.id)
        expected = self._expected[run.id] = ExpectedRun(
            id=run.id if run.id <= self._last_real_id else None,
            name=run.name,
            site=run.site,
            kind=run.kind,
            environment=run.environment,
            owner=run.owner,
            chain=run.chain,
            queued_at=run.queued_at,
            ready_by=deadlines.deadline_of(self._board, run),
        )
        if parent:
            parent.steps.append(expected)

    def _reason(self, run: Run) -> Reason | None:
        """Why it ends as it does, or what it is left waiting for."""
        board = self._board
        if run.status in ENDED:
            return (run.progress and run.progress.failure) or run.reason
        if run.progress:
            steps = board.task_runs_of(board.chain_runs.get(run.name, [run])[0])
            return next((it for it in map(self._reason, steps) if it in _LASTING), None)
        if run.status in ACTIVE:
            is_down = board.environment_state(run.environment or "").down_since is not None
            return Reason.SERVER_DOWN if is_down else None
        return blocker_of(board, run).reason
