"""Whether a task or a chain has the data that it waits for. Nothing here changes the board."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING

from slotwise.core.input_map import Input
from slotwise.core.model.blockers import WorkRef
from slotwise.core.model.clock import HOUR, NEVER, Instant
from slotwise.core.model.loads import LONGEST_UNDER_WAY_S, Ground, InputRef, LoadStatus, StartCause
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Chain, Task, When
from slotwise.core.model.status import AUTOMATIC, Trigger
from slotwise.core.model.table_states import combine

if TYPE_CHECKING:
    from slotwise.core.board import Board

MOST_SETTLES = 10  # or a stream of loads would put a run off for ever
MAX_NAMED = 10
_LONGEST_CACHE_WAIT_S = 6 * HOUR


class WaitKind(StrEnum):
    FAILED = "failed"
    UNDER_WAY = "under_way"
    MISSING = "missing"
    SPACED_OUT = "spaced_out"
    SETTLING = "settling"
    UPSTREAM = "upstream"


@dataclass(frozen=True, slots=True)
class Wait:
    kind: WaitKind
    inputs: tuple[Input, ...] = ()
    since: Instant | None = None
    until: Instant = NEVER  # when time alone ends it
    upstream: str | None = None


def readiness_of(board: "Board", name: str) -> "Readiness | None":
    """None for work that goes by its schedule alone."""
    when = board.input_map.when_of(name)
    work = None if when is When.SCHEDULED else board.setup.find(name)
    return Readiness(board, work, when) if work else None


def readiness_of_run(board: "Board", run: Run) -> "Readiness | None":
    """None for a run that does not wait for data, as when a person or a chain has asked for it."""
    if run.name in board.input_map.asked_for and run.asked_by <= AUTOMATIC:
        return None if board.is_orphan(run) else readiness_of(board, run.name)
    return None


def status_of(board: "Board", wanted: Input) -> LoadStatus:
    if own := wanted.own_writers:
        writers_of = board.input_map.writers_of
        return board.tables.status_of(wanted.tables, lambda it: not own.isdisjoint(writers_of(it)))
    if wanted.tables:
        return board.tables.status_of(wanted.tables)
    return combine([board.task_state(name).loads.output for name in wanted.tasks])


class Readiness:
    """One task's or chain's inputs at this instant."""

    def __init__(self, board: "Board", work: Task | Chain, when: When) -> None:
        self._board = board
        self.work = work
        self.when = when
        self.rule = work.load_rule
        self.inputs = board.input_map.inputs_of(work.name)
        self.statuses = {it: status_of(board, it) for it in self.inputs.known}
        self._task_state = board.task_state(work.name)
        self.state = self._task_state.loads

    # Its inputs.

    @cached_property
    def failed(self) -> list[Input]:
        return [it for it, status in self.statuses.items() if status.failed_since is not None]

    @cached_property
    def under_way(self) -> list[Input]:
        return [it for it, status in self.statuses.items() if status.under_way_since is not None]

    @cached_property
    def unreported(self) -> list[Input]:
        return [it for it, status in self.statuses.items() if not status.is_reported]

    @cached_property
    def missing(self) -> list[Input]:
        """The inputs with no load that its last success lacks."""
        return [it for it, status in self.statuses.items() if status.load_id <= self.state.mark]

    @property
    def newest(self) -> LoadStatus:
        return max(self.statuses.values(), key=lambda it: it.load_id)

    def has_loads_after(self, mark: int) -> bool:
        """Whether its condition would hold if its last success had this mark."""
        is_new = (status.load_id > mark for status in self.statuses.values())
        return self.state.lost_id > mark or (all if self.when is When.ALL_LOADED else any)(is_new)

    @property
    def has_loads(self) -> bool:
        return self.has_loads_after(self.state.mark)

    @property
    def schedule_decides(self) -> bool:
        """Whether its firings run without a load, since one might have gone unheard."""
        return self.work.schedule is not None and bool(self.inputs.gaps or self.unreported)

    @property
    def lacks_data(self) -> bool:
        return not (self.has_loads or self.schedule_decides or self.too_old_at <= self._board.now)

    @property
    def is_on(self) -> bool:
        """Whether loads and age may start it."""
        return self._board.setup.starts_by_itself(self.work)

    @property
    def is_slowed(self) -> bool:
        board = self._board
        return all(board.is_slowed(it.name) for it in board.setup.tasks_of(self.work))

    # Times.

    @property
    def served_at(self) -> Instant | None:
        """When it last succeeded, or ran and found nothing to do."""
        return self.state.served_at or self._task_state.succeeded_at

    @property
    def too_old_at(self) -> Instant:
        """When it runs without a load. If that run is given up, the wait begins again."""
        if self.is_slowed:
            return NEVER
        state = self.state
        at = (self.served_at or state.waits_since or self._board.now) + self.rule.max_age_s
        if state.gave_up_at is not None and state.gave_up_at >= at:
            return state.gave_up_at + self.rule.max_age_s
        return at

    @property
    def quiet_at(self) -> Instant:
        """When its inputs will have settled."""
        latest = (self.state.due_since or self._board.now) + MOST_SETTLES * self.rule.settle_s
        return min((self.newest.heard_at or -NEVER) + self.rule.settle_s, latest)

    @property
    def uncached_at(self) -> Instant:
        """When its environment no longer shows a copy from before a refresh upstream."""
        cached_s = self.work.cached_s if isinstance(self.work, Task) else 0.0
        heard = (status.heard_at for it, status in self.statuses.items() if it.tasks and cached_s)
        latest = (self.state.due_since or self._board.now) + _LONGEST_CACHE_WAIT_S
        return min(max(filter(None, heard), default=-NEVER) + cached_s, latest)

    @property
    def has_untried_loads(self) -> bool:
        return (
            self.has_loads and max(self.newest.load_id, self.state.lost_id) > self.state.tried_mark
        )

    @property
    def due_at(self) -> Instant:
        """When work with no schedule, and no live run, is next queued if nothing else is heard."""
        state = self.state
        if self.has_untried_loads and not self.is_backing_off:
            return self.quiet_at
        is_owed = self.has_untried_loads or (self.has_loads and state.gave_up_at is None)
        if state.retry_at is not None and is_owed:
            return state.retry_at
        if self.failed:
            return NEVER
        return max(self.too_old_at, state.retry_at or -NEVER)

    @property
    def is_backing_off(self) -> bool:
        """Whether even a new load has to wait for the next try."""
        board, work = self._board, self.work
        states = (board.task_state(it.name) for it in board.setup.tasks_of(work))
        is_held = self.state.is_out_of_hours or any(it.suspended_at is not None for it in states)
        return is_held and (self.state.retry_at or -NEVER) > self._board.now

    # Why a run waits.

    def own_wait(self, run: Run | None) -> Wait | None:
        """What a run waits for, apart from the work upstream. With None, what any run would."""
        now, state = self._board.now, self.state
        if self.failed:
            since = min(self.statuses[it].failed_since or now for it in self.failed)
            return Wait(WaitKind.FAILED, tuple(self.failed), since)
        # Loads may overlap for ever, so work that is too old waits only as long as one can last.
        until = max(self.too_old_at, run.queued_at if run else now) + LONGEST_UNDER_WAY_S
        if self.under_way and now < until:
            since = min(self.statuses[it].under_way_since or now for it in self.under_way)
            return Wait(WaitKind.UNDER_WAY, tuple(self.under_way), since, until)
        if self.lacks_data:
            return Wait(WaitKind.MISSING, tuple(self.missing), self.served_at, self.too_old_at)
        if (until := (state.started_at or -NEVER) + self.rule.at_most_every_s) > now:
            return Wait(WaitKind.SPACED_OUT, since=state.started_at, until=until)
        has_settled = run is not None and Trigger.LOAD in run.asked_by
        until = self.uncached_at if has_settled else max(self.quiet_at, self.uncached_at)
        return Wait(WaitKind.SETTLING, until=until) if self.has_loads and until > now else None

    def start_cause(self) -> StartCause:
        if self.state.lost_id > self.state.mark:
            return StartCause(Ground.RESTORE)
        if self.has_loads:
            ground, missing = Ground.LOADS, set(self.missing)
            inputs = [it for it in self.statuses if it not in missing]
        elif self.schedule_decides:
            ground, inputs = Ground.NO_EVIDENCE, self.unreported
        else:
            ground, inputs = Ground.AGE, self.missing
        return StartCause(ground, self.refs(inputs), max(len(inputs) - MAX_NAMED, 0))

    def refs(self, inputs: Iterable[Input]) -> tuple[InputRef, ...]:
        """The first few of these inputs, for a sentence."""
        return tuple(map(self._ref, list(inputs)[:MAX_NAMED]))

    def _ref(self, wanted: Input) -> InputRef:
        task = ref_of(self._board, wanted.name) if wanted.tasks else None
        return InputRef(wanted.name, self.statuses[wanted].loaded_at, task)


def ref_of(board: "Board", name: str) -> WorkRef | None:
    work = board.setup.find(name)
    return WorkRef(work.name, work.site, work.owner) if work else None
